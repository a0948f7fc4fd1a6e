// Package client calls a remote auditlake endpoint, or an OpenClaw gateway.
package client

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"time"
	"unicode"

	"github.com/go-json-experiment/json"

	"github.com/auditlake/auditlake/internal/access"
	"github.com/auditlake/auditlake/internal/api/wire"
	"github.com/auditlake/auditlake/internal/retry"
	"github.com/auditlake/auditlake/schema"
)

const (
	maxAttempts    = 9
	attemptTimeout = time.Minute
	// maxAnswerBytes is above the largest frame of an OpenClaw gateway, 25 MiB.
	maxAnswerBytes = 32 << 20
)

// A transport makes one attempt at a call. An error that is no [*wire.Error] is a fault of the network.
type transport interface {
	call(ctx context.Context, method string, params []byte) (payload []byte, err error)
	// callWith is call with another token.
	callWith(ctx context.Context, token, method string, params []byte) (payload []byte, err error)
	close()
}

// Client calls one endpoint. It is safe for concurrent use.
//
// It repeats a call that fails with a retryable error, for about six seconds of pauses in all.
// The error of a failed call is an [*wire.Error], or that of its context.
type Client struct {
	host, token string
	transport   transport
	limit       retry.Limit
	impatient   bool
}

// New returns a client of an http(s):// or ws(s):// address. It connects when it is first used.
func New(address, token string) (*Client, error) {
	endpoint, err := url.Parse(address)
	if err != nil || endpoint.Host == "" {
		return nil, errAddress
	}
	if endpoint.User != nil {
		return nil, errors.New("the URL must hold no user or password; the token is a setting of its own")
	}
	if token = strings.TrimSpace(token); token == "" || strings.ContainsFunc(token, unicode.IsControl) {
		return nil, fmt.Errorf("%s needs a token, on one line", endpoint.Host)
	}
	connections := http.DefaultTransport.(*http.Transport).Clone()
	connections.MaxIdleConnsPerHost = connections.MaxIdleConns
	// Following a redirect would send the token to an address that the user never gave.
	web := &http.Client{Transport: connections, CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }}

	client := &Client{host: endpoint.Host, token: token, limit: retry.Limit{Attempts: maxAttempts, Within: 2 * attemptTimeout}}
	switch endpoint.Scheme {
	case "http", "https":
		if !strings.HasSuffix(endpoint.Path, "/rpc") {
			endpoint = endpoint.JoinPath("rpc")
		}
		client.transport = &poster{endpoint, token, web}
	case "ws", "wss":
		client.transport = newGateway(endpoint, token, web)
	default:
		return nil, errAddress
	}
	return client, nil
}

// NewGateway is [New] for an OpenClaw gateway, which has only the WebSocket.
func NewGateway(address, token string) (*Client, error) {
	if scheme, _, _ := strings.Cut(strings.ToLower(address), "://"); scheme != "ws" && scheme != "wss" {
		return nil, errors.New("the gateway's URL must start with ws:// or wss://")
	}
	return New(address, token)
}

var errAddress = errors.New("the URL must start with http://, https://, ws:// or wss:// and name a host")

// Impatient returns a client with the same connections, for which an address that takes no connection is a final error.
func (c *Client) Impatient() *Client {
	other := *c
	other.impatient = true
	return &other
}

// Close ends the client's connections.
func (c *Client) Close() { c.transport.close() }

// Call sends params as JSON, and decodes the answer into result. Either may be a jsontext.Value.
func (c *Client) Call(ctx context.Context, method string, params, result any) error {
	encoded, err := json.Marshal(params, schema.Lenient)
	if err != nil {
		return wire.Invalid(fmt.Sprintf("encode the parameters of %s: %v", method, err))
	}
	payload, err := c.call(ctx, method, encoded)
	if err != nil {
		return err
	}
	if err := json.Unmarshal(payload, result, schema.Lenient); err != nil {
		return &wire.Error{Code: wire.CodeUnavailable, Message: fmt.Sprintf("%s gave an answer to %s that cannot be read: %v", c.host, method, err)}
	}
	return nil
}

// Method is what a server can answer with.
type Method = func(ctx context.Context, dst, params []byte) ([]byte, error)

// Forward returns a method that passes its calls on to the endpoint's method of that name. That of a bound caller goes with a token that is bound alike.
func (c *Client) Forward(name string) Method {
	return func(ctx context.Context, dst, params []byte) ([]byte, error) {
		payload, err := c.call(ctx, name, params)
		if failure, ok := errors.AsType[*wire.Error](err); ok {
			switch failure.DetailCode() {
			case wire.DetailTokenMismatch, wire.DetailTokenMissing, wire.DetailMissingScope:
				// Passed on as it is, this would blame the caller's token, which was good.
				return nil, &wire.Error{Code: wire.CodeUnavailable, Message: fmt.Sprintf("%s refused this server's token: %v", c.host, failure)}
			}
		}
		return append(dst, payload...), err
	}
}

// ReadMethods forwards each of the read methods.
func (c *Client) ReadMethods() map[string]Method {
	methods := map[string]Method{}
	for _, name := range schema.ReadMethods {
		methods[name] = c.Forward(name)
	}
	return methods
}

// Has reports whether the endpoint has one of auditlake's own methods, which an OpenClaw gateway lacks. That speaks no HTTP.
func (c *Client) Has(ctx context.Context, method string) (bool, error) {
	if _, overHTTP := c.transport.(*poster); overHTTP {
		return true, nil
	}
	methods, err := c.Methods(ctx)
	return slices.Contains(methods, method), err
}

// Methods returns the methods that a WebSocket endpoint advertises.
func (c *Client) Methods(ctx context.Context) ([]string, error) {
	gateway, ok := c.transport.(*gateway)
	if !ok {
		return nil, wire.Invalid("only a ws:// or wss:// endpoint advertises its methods")
	}
	return repeat(ctx, c, gateway.methods)
}

func (c *Client) call(ctx context.Context, method string, params []byte) ([]byte, error) {
	origins := access.Origins(ctx)
	if origins == nil {
		return repeat(ctx, c, func(ctx context.Context) ([]byte, error) { return c.transport.call(ctx, method, params) })
	}
	token, err := wire.SignToken(c.token, wire.ScopeOf(method), origins, time.Time{})
	if err != nil {
		return nil, &wire.Error{Code: wire.CodeUnavailable, Message: fmt.Sprintf("this server cannot pass a bound token on to %s: %v", c.host, err)}
	}
	return repeat(ctx, c, func(ctx context.Context) ([]byte, error) { return c.transport.callWith(ctx, token, method, params) })
}

func repeat[T any](ctx context.Context, c *Client, attempt func(context.Context) (T, error)) (T, error) {
	return retry.Call(ctx, c.limit, func() (T, error) {
		ctx, cancel := context.WithTimeout(ctx, attemptTimeout)
		defer cancel()
		result, err := attempt(ctx)
		if err != nil {
			return result, c.errorOf(err)
		}
		return result, nil
	})
}
