package server

import (
	"context"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/coder/websocket"
	"github.com/go-json-experiment/json"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/auditlake/auditlake/internal/api/rpc"
	"github.com/auditlake/auditlake/internal/api/wire"
	"github.com/auditlake/auditlake/schema"
)

// patience is how long a test waits for what must happen.
const patience = 20 * time.Second

// parent is a read token that is long enough to sign others.
const parent = "0123456789abcdef0123456789abcdef"

// rig is a running server with these methods: size answers with the length of its parameters,
// fill with a string as long as its parameter says, and hold once release is closed.
type rig struct {
	t       testing.TB
	url     string
	log     syncedText
	calls   atomic.Int64
	held    chan struct{}
	release chan struct{}
	stop    context.CancelFunc
	wait    func() error
}

type syncedText struct {
	sync.Mutex
	text strings.Builder
}

func (s *syncedText) Write(p []byte) (int, error) {
	s.Lock()
	defer s.Unlock()
	return s.text.Write(p)
}

func (s *syncedText) String() string {
	s.Lock()
	defer s.Unlock()
	return s.text.String()
}

func start(t testing.TB, adjust func(*limits, *Config)) *rig {
	listener, err := Listen("127.0.0.1:0", TLS{})
	require.NoError(t, err)
	return startOn(t, listener, adjust)
}

func startOn(t testing.TB, listener *Listener, adjust func(*limits, *Config)) *rig {
	r := &rig{t: t, url: listener.URL(), held: make(chan struct{}, 16), release: make(chan struct{})}
	config := Config{Version: "1.2.3", Log: slog.New(slog.NewTextHandler(&r.log, nil))}
	var err error
	config.RPC, err = rpc.NewHandler(rpc.Config{
		Tokens:  rpc.Tokens{Read: []string{"read", parent}, Write: []string{"write"}},
		Methods: map[string]rpc.Method{"size": r.size, "fill": fill, "hold": r.hold, schema.MethodRecord: r.size},
		Log:     config.Log,
	})
	require.NoError(t, err)
	if adjust != nil {
		adjust(&listener.limits, &config)
	}
	ctx, stop := context.WithCancel(t.Context())
	r.stop, r.wait = stop, sync.OnceValue(func() error { return listener.Serve(ctx, config) })
	go r.wait() //nolint:errcheck // the cleanup checks it
	t.Cleanup(func() { assert.NoError(t, r.wait()) })
	return r
}

func (r *rig) size(_ context.Context, dst, params []byte) ([]byte, error) {
	r.calls.Add(1)
	return strconv.AppendInt(dst, int64(len(params)), 10), nil
}

var filler = strings.Repeat("x", 8<<20)

func fill(_ context.Context, dst, params []byte) ([]byte, error) {
	n, err := strconv.Atoi(string(params))
	return append(append(append(dst, '"'), filler[:n]...), '"'), err
}

func (r *rig) hold(ctx context.Context, dst, _ []byte) ([]byte, error) {
	r.held <- struct{}{}
	select {
	case <-r.release:
		return append(dst, "true"...), nil
	case <-ctx.Done():
		return nil, ctx.Err()
	}
}

func frame(method, params string) string {
	return string(wire.AppendRequest(nil, "1", method, []byte(params)))
}

// frameOfSize returns a call of size that is n bytes long.
func frameOfSize(n int) string {
	return frame("size", `"`+filler[:n-len(frame("size", `""`))]+`"`)
}

func decode(t testing.TB, data []byte) (response wire.Response) {
	require.NoError(t, json.Unmarshal(data, &response), "%s", data)
	return response
}

type reply struct {
	status int
	header http.Header
	body   []byte
}

func (r *rig) send(method, path, token string, body io.Reader) reply {
	request, err := http.NewRequest(method, r.url+path, body)
	require.NoError(r.t, err)
	if token != "" {
		request.Header.Set("Authorization", "bearer "+token)
	}
	answer, err := http.DefaultClient.Do(request)
	require.NoError(r.t, err)
	defer answer.Body.Close()
	data, err := io.ReadAll(answer.Body)
	require.NoError(r.t, err)
	return reply{answer.StatusCode, answer.Header, data}
}

func (r *rig) post(token, frame string) reply {
	return r.send(http.MethodPost, "/rpc", token, strings.NewReader(frame))
}

func (r *rig) get(path string) reply { return r.send(http.MethodGet, path, "", nil) }

func (r *rig) reachable() bool {
	answer, err := http.Get(r.url + "/healthz")
	return err == nil && answer.Body.Close() == nil
}

type peer struct {
	*websocket.Conn
	t         testing.TB
	ctx       context.Context
	challenge wire.Response
}

func (r *rig) dial() *peer {
	ctx, cancel := context.WithTimeout(context.Background(), patience)
	r.t.Cleanup(cancel)
	ws, _, err := websocket.Dial(ctx, r.url, nil) //nolint:bodyclose // Dial closes it
	require.NoError(r.t, err)
	r.t.Cleanup(func() { _ = ws.CloseNow() })
	ws.SetReadLimit(-1)
	p := &peer{Conn: ws, t: r.t, ctx: ctx}
	p.challenge = p.next()
	return p
}

func connect(token, scopes string) string {
	return frame("connect", fmt.Sprintf(`{"minProtocol":3,"maxProtocol":5,"client":{"id":"cli","version":"1","platform":"linux","mode":"cli"},`+
		`"role":"operator","scopes":%s,"auth":{"token":%q},"device":{"id":"ignored"}}`, scopes, token))
}

func (r *rig) connected() *peer {
	p := r.dial()
	require.True(r.t, p.call(connect("read", `["operator.read"]`)).OK)
	return p
}

func (p *peer) send(frame string) {
	require.NoError(p.t, p.Write(p.ctx, websocket.MessageText, []byte(frame)))
}

func (p *peer) next() wire.Response {
	_, data, err := p.Read(p.ctx)
	require.NoError(p.t, err)
	return decode(p.t, data)
}

func (p *peer) call(frame string) wire.Response {
	p.send(frame)
	for {
		if response := p.next(); response.Type == "res" {
			return response
		}
	}
}

// closed reads until the server ends the connection. It returns the close code, or -1 if there was none.
func (p *peer) closed() websocket.StatusCode {
	for {
		if _, _, err := p.Read(p.ctx); err != nil {
			require.NoError(p.t, p.ctx.Err(), "the server never closed the connection")
			return websocket.CloseStatus(err)
		}
	}
}
