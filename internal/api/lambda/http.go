package lambda

import (
	"bytes"
	"context"
	"encoding/base64"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strings"
	"unicode/utf8"

	"github.com/aws/aws-lambda-go/events"
	"github.com/go-json-experiment/json"
)

// maxResponse is the size of the largest buffered response that Lambda passes on.
const maxResponse = 6 << 20

// httpEvents answers Function URL and HTTP API (payload 2.0) events with an HTTP handler.
type httpEvents struct{ handler http.Handler }

// Invoke implements lambda.Handler.
func (h httpEvents) Invoke(ctx context.Context, payload []byte) ([]byte, error) {
	ctx, cancel := beforeDeadline(ctx)
	defer cancel()
	request, err := decodeRequest(ctx, payload)
	if err != nil {
		return nil, err
	}
	response := newBuffer()
	h.handler.ServeHTTP(response, request)
	encoded, err := response.encode()
	if len(encoded) > maxResponse {
		response = newBuffer()
		http.Error(response, "the answer is larger than the 6 MB that Lambda can return: ask for less", http.StatusUnprocessableEntity)
		return response.encode()
	}
	return encoded, err
}

func decodeRequest(ctx context.Context, payload []byte) (*http.Request, error) {
	var event events.LambdaFunctionURLRequest
	// The decoder's error is left out: it may quote the event, which holds a token.
	if json.Unmarshal(payload, &event) != nil || event.RequestContext.HTTP.Method == "" {
		return nil, errors.New("the event is no Function URL or HTTP API (payload format 2.0) request")
	}
	body := []byte(event.Body)
	if event.IsBase64Encoded {
		var err error
		if body, err = base64.StdEncoding.DecodeString(event.Body); err != nil {
			return nil, fmt.Errorf("decode the event's body: %w", err)
		}
	}
	request := &http.Request{
		Method: event.RequestContext.HTTP.Method,
		URL:    &url.URL{Path: event.RawPath, RawQuery: event.RawQueryString},
		Proto:  "HTTP/1.1", ProtoMajor: 1, ProtoMinor: 1,
		Host:          event.RequestContext.DomainName,
		RemoteAddr:    event.RequestContext.HTTP.SourceIP,
		Header:        http.Header{},
		Body:          io.NopCloser(bytes.NewReader(body)),
		ContentLength: int64(len(body)),
	}
	for name, value := range event.Headers {
		request.Header.Set(name, value)
	}
	return request.WithContext(ctx), nil
}

// buffer is an [http.ResponseWriter] that keeps the whole response.
type buffer struct {
	bytes.Buffer
	header http.Header
	status int
}

func newBuffer() *buffer { return &buffer{header: http.Header{}, status: http.StatusOK} }

func (b *buffer) Header() http.Header    { return b.header }
func (b *buffer) WriteHeader(status int) { b.status = status }

func (b *buffer) encode() ([]byte, error) {
	response := events.LambdaFunctionURLResponse{StatusCode: b.status, Headers: map[string]string{}, Body: b.String()}
	if !utf8.ValidString(response.Body) {
		response.Body, response.IsBase64Encoded = base64.StdEncoding.EncodeToString(b.Bytes()), true
	}
	for name, values := range b.header {
		response.Headers[name] = strings.Join(values, ", ")
	}
	return json.Marshal(response)
}
