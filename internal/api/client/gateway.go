package client

import (
	"context"
	"errors"
	"net/http"
	"net/url"
	"runtime"
	"strconv"
	"sync"

	"github.com/coder/websocket"
	"github.com/go-json-experiment/json"
	"golang.org/x/sync/semaphore"

	"github.com/auditlake/auditlake/internal/api/wire"
	"github.com/auditlake/auditlake/schema"
)

// gateway keeps a WebSocket for each scope in use, so that a reader never asks OpenClaw for a scope that it does not know.
type gateway struct {
	endpoint *url.URL
	token    string
	web      *http.Client

	dialing *semaphore.Weighted // guards sockets
	sockets map[wire.Scope]*socket
}

func newGateway(endpoint *url.URL, token string, web *http.Client) *gateway {
	return &gateway{endpoint, token, web, semaphore.NewWeighted(1), map[wire.Scope]*socket{}}
}

func (g *gateway) call(ctx context.Context, method string, params []byte) ([]byte, error) {
	socket, err := g.socket(ctx, wire.ScopeOf(method))
	if err != nil {
		return nil, err
	}
	return socket.call(ctx, method, params)
}

// callWith makes a connection for the one call, since a connection keeps the token that opened it.
func (g *gateway) callWith(ctx context.Context, token, method string, params []byte) ([]byte, error) {
	other := newGateway(g.endpoint, token, g.web)
	defer other.close()
	return other.call(ctx, method, params)
}

func (g *gateway) methods(ctx context.Context) ([]string, error) {
	socket, err := g.socket(ctx, wire.ScopeRead)
	if err != nil {
		return nil, err
	}
	return socket.methods, nil
}

func (g *gateway) close() {
	_ = g.dialing.Acquire(context.Background(), 1) // it fails only when its context ends
	defer g.dialing.Release(1)
	for _, socket := range g.sockets {
		_ = socket.ws.Close(websocket.StatusNormalClosure, "")
	}
	clear(g.sockets)
	g.web.CloseIdleConnections()
}

// socket returns an open connection, and makes a new one if the last has ended.
func (g *gateway) socket(ctx context.Context, scope wire.Scope) (*socket, error) {
	if err := g.dialing.Acquire(ctx, 1); err != nil {
		return nil, err
	}
	defer g.dialing.Release(1)
	if open := g.sockets[scope]; open != nil && open.alive.Err() == nil {
		return open, nil
	}
	ws, answer, err := websocket.Dial(ctx, g.endpoint.String(), &websocket.DialOptions{HTTPClient: g.web}) //nolint:bodyclose // Dial closes it
	if err != nil && answer != nil {
		return nil, statusError(g.endpoint.Host, answer.StatusCode)
	} else if err != nil {
		return nil, err
	}
	ws.SetReadLimit(maxAnswerBytes)
	opened := &socket{ws: ws, waiting: map[string]chan *wire.Response{}}
	opened.alive, opened.end = context.WithCancelCause(context.Background())
	if err := opened.connect(ctx, g.token, scope); err != nil {
		opened.fail(err)
		return nil, err
	}
	g.sockets[scope] = opened
	return opened, nil
}

// socket matches answers to calls by id. It reads between calls too, since that is what answers pings.
type socket struct {
	ws      *websocket.Conn
	methods []string
	alive   context.Context
	end     context.CancelCauseFunc

	mu      sync.Mutex
	lastID  int
	waiting map[string]chan *wire.Response
}

func (s *socket) connect(ctx context.Context, token string, scope wire.Scope) error {
	if first, err := s.read(ctx); err != nil {
		return err
	} else if first.Event != wire.EventChallenge {
		return wire.Invalid("the endpoint does not speak OpenClaw's Gateway protocol")
	}
	go s.deliver() //nolint:gosec // the connection outlives the call that opened it

	// OpenClaw lets this id and mode keep their scopes on loopback without a paired device.
	params := wire.ConnectParams{
		MinProtocol: wire.Protocol, MaxProtocol: wire.Protocol, Role: wire.RoleOperator, Scopes: []wire.Scope{scope},
		Client: wire.ClientInfo{ID: "gateway-client", Mode: "backend", DisplayName: "auditlake", Version: "1", Platform: runtime.GOOS},
	}
	params.Auth.Token = token
	encoded, err := json.Marshal(params, schema.Lenient)
	if err != nil {
		return err
	}
	payload, err := s.call(ctx, wire.MethodConnect, encoded)
	if err != nil {
		return err
	}
	var hello struct {
		Features wire.Features `json:"features"`
	}
	err = json.Unmarshal(payload, &hello, schema.Lenient)
	s.methods = hello.Features.Methods
	return err
}

func (s *socket) read(ctx context.Context) (*wire.Response, error) {
	_, frame, err := s.ws.Read(ctx)
	if err != nil {
		return nil, err
	}
	var response wire.Response
	if json.Unmarshal(frame, &response, schema.Lenient) != nil {
		return nil, errors.New("the endpoint sent a message that is no frame")
	}
	return &response, nil
}

func (s *socket) deliver() {
	for {
		response, err := s.read(context.Background())
		if err != nil {
			s.fail(err)
			return
		}
		if waiter := s.forget(response.ID); waiter != nil {
			waiter <- response
		}
	}
}

func (s *socket) fail(err error) {
	s.end(err)
	_ = s.ws.CloseNow()
}

func (s *socket) call(ctx context.Context, method string, params []byte) ([]byte, error) {
	id, answered := s.expect()
	defer s.forget(id)
	frame, err := requestFrame(id, method, params)
	if err != nil {
		return nil, err
	}
	if err := s.ws.Write(ctx, websocket.MessageText, frame); err != nil {
		return nil, err
	}
	select {
	case response := <-answered:
		return payloadOf(response)
	case <-s.alive.Done():
		if len(answered) > 0 { // a refusal comes just before the close
			return payloadOf(<-answered)
		}
		return nil, context.Cause(s.alive)
	case <-ctx.Done():
		if errors.Is(ctx.Err(), context.DeadlineExceeded) {
			s.fail(ctx.Err()) // the connection may be dead without having said so
		}
		return nil, ctx.Err()
	}
}

func (s *socket) expect() (string, chan *wire.Response) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.lastID++
	id := strconv.Itoa(s.lastID)
	s.waiting[id] = make(chan *wire.Response, 1)
	return id, s.waiting[id]
}

func (s *socket) forget(id string) chan *wire.Response {
	s.mu.Lock()
	defer s.mu.Unlock()
	waiter := s.waiting[id]
	delete(s.waiting, id)
	return waiter
}
