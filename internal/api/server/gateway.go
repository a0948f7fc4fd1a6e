package server

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"sync"
	"sync/atomic"
	"time"

	"github.com/coder/websocket"

	"github.com/auditlake/auditlake/internal/api/wire"
	"github.com/auditlake/auditlake/internal/telemetry"
)

// closeWait is how long a client has to answer a close frame.
const closeWait = 250 * time.Millisecond

// unwatched is for reads and writes that end when the connection is closed. A context that can end would cost each a callback.
var unwatched = context.Background()

// gateway serves the WebSockets of one listener.
type gateway struct {
	config   Config
	limits   limits
	capacity *capacity
	stopping context.Context
	started  time.Time
	sockets  sync.WaitGroup
}

// socket answers one connection's requests in order, on the goroutine that reads them. A
// request sets no timer and wakes no other goroutine: the heartbeat finds clients that are stuck.
type socket struct {
	*gateway
	ws    *websocket.Conn
	conn  net.Conn
	grant wire.Grant
	// silence counts the ticks since the last request or pong.
	silence atomic.Int32
	// arriving holds the start of a frame that is still being read, and so takes room that others could use.
	arriving atomic.Pointer[time.Time]

	// answering is held from a request's arrival until its answer is written, and guards stopped.
	answering sync.Mutex
	stopped   bool
}

func (g *gateway) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	g.sockets.Add(1)
	defer g.sockets.Done()
	s := &socket{gateway: g, conn: r.Context().Value(connKey{}).(net.Conn)}
	// Accept refuses an Origin that is not the request's Host, and leaves compression off.
	ws, err := websocket.Accept(w, r, &websocket.AcceptOptions{
		OnPongReceived: func(context.Context, []byte) { s.silence.Store(0) },
	})
	if err != nil {
		return
	}
	defer ws.CloseNow() //nolint:errcheck // there is nobody left to tell
	s.ws = ws

	ctx, hangUp := context.WithCancel(r.Context())
	defer hangUp()
	context.AfterFunc(ctx, func() { _ = s.conn.Close() })
	defer context.AfterFunc(g.stopping, s.stop)()
	if !s.greet(ctx) {
		return
	}
	go func() {
		defer hangUp()
		s.beat(ctx)
	}()
	for s.serveRequest(ctx) == nil {
		s.silence.Store(0)
	}
}

// connKey finds a request's connection in its context. The WebSocket library cannot end a closing handshake that a client stalls.
type connKey struct{}

func withConn(ctx context.Context, conn net.Conn) context.Context {
	return context.WithValue(ctx, connKey{}, conn)
}

// wait returns when every WebSocket has closed, or with an error when ctx ends.
func (g *gateway) wait(ctx context.Context) error {
	closed := make(chan struct{})
	go func() {
		g.sockets.Wait()
		close(closed)
	}()
	select {
	case <-closed:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

func (s *socket) serveRequest(ctx context.Context) error {
	_, frame, err := s.ws.Reader(unwatched)
	if err != nil {
		return err
	}
	exchange := s.capacity.open()
	defer exchange.close()
	arrived := time.Now()
	s.arriving.Store(&arrived)
	err = exchange.read(frame)
	busy := errors.Is(err, errBusy)
	if busy {
		_, err = io.Copy(io.Discard, frame)
	}
	s.arriving.Store(nil)
	if errors.Is(err, errTooLarge) {
		s.close(websocket.StatusMessageTooBig, wire.TooLarge().Message)
	}
	if err != nil {
		return err
	}

	s.answering.Lock()
	defer s.answering.Unlock()
	if s.stopped {
		return net.ErrClosed
	}
	if s.grant.Expired() {
		request, _ := wire.ParseRequest(exchange.request)
		s.dismiss(ctx, request.ID, s.config.RPC.Expired(ctx))
		return wire.ErrExpiredToken
	}
	if busy {
		return s.turnAway(ctx, exchange.request)
	}
	err = exchange.serve(ctx, s.config.RPC, s.grant, "", s)
	if errors.Is(err, errCut) {
		s.close(websocket.StatusInternalError, err.Error())
	}
	return err
}

func (s *socket) whole(answer []byte, _ telemetry.Outcome) error {
	return s.ws.Write(unwatched, websocket.MessageText, answer)
}

func (s *socket) inPieces() (io.WriteCloser, error) {
	return s.ws.Writer(unwatched, websocket.MessageText)
}

// turnAway refuses the request that starts with the given bytes.
func (s *socket) turnAway(ctx context.Context, start []byte) error {
	refusal := s.config.RPC.Busy(ctx)
	request, _ := wire.ParseRequest(start)
	if request.ID == wire.UnknownID { // the client would wait for ever for an answer with its id
		s.close(websocket.StatusTryAgainLater, refusal.Message)
		return errBusy
	}
	return s.ws.Write(ctx, websocket.MessageText, wire.AppendError(nil, request.ID, refusal))
}

// beat sends ticks and pings. It returns when the client is too slow to send or to read, or silent for too long.
func (s *socket) beat(ctx context.Context) {
	ticker := time.NewTicker(s.limits.tick)
	defer ticker.Stop()
	for seq := 1; ; seq++ {
		select {
		case <-ctx.Done():
			return
		case now := <-ticker.C:
			start := s.arriving.Load()
			trickling := start != nil && now.Sub(*start) > s.limits.transfer
			if trickling || s.silence.Add(1) > s.limits.silentTicks || s.tick(ctx, seq, now) != nil {
				return
			}
		}
	}
}

func (s *socket) tick(ctx context.Context, seq int, now time.Time) error {
	event := fmt.Appendf(nil, `{"type":"event","event":%q,"payload":{"ts":%d},"seq":%d}`, wire.EventTick, now.UnixMilli(), seq)
	writing, cancel := context.WithTimeout(ctx, s.limits.transfer)
	defer cancel()
	if err := s.ws.Write(writing, websocket.MessageText, event); err != nil {
		return err
	}
	go func() {
		pinging, cancel := context.WithTimeout(ctx, s.limits.transfer)
		defer cancel()
		_ = s.ws.Ping(pinging) // a pong ends the silence, however late it is read
	}()
	return nil
}

// stop closes the connection once the call in flight has been answered.
func (s *socket) stop() {
	s.answering.Lock()
	defer s.answering.Unlock()
	s.stopped = true
	s.close(websocket.StatusGoingAway, "the server is stopping")
}

func (s *socket) close(code websocket.StatusCode, reason string) {
	_ = s.conn.SetReadDeadline(time.Now().Add(closeWait))
	_ = s.ws.Close(code, reason)
}
