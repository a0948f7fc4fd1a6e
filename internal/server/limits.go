package server

import (
	"errors"
	"io"
	"net"
	"sync"
	"time"

	"golang.org/x/sync/semaphore"

	"github.com/auditlake/auditlake/internal/rpc"
)

const (
	maxHeaderBytes  = 32 << 10
	maxConnectBytes = 64 << 10
	// A request of up to smallBytes is bounded by the number of calls. A larger one draws on limits.largeBytes.
	smallBytes = 64 << 10
	// maxPooledBytes keeps the buffer of a full page, and lets that of a rare huge answer go.
	maxPooledBytes = 1 << 20
)

// limits holds the bounds that tests make smaller.
type limits struct {
	connections int64
	calls       int64
	largeBytes  int64
	// greeting is the time for a request's headers, and for the WebSocket handshake.
	greeting time.Duration
	// transfer is the time for a client to send a request, or to take an answer from a WebSocket.
	transfer time.Duration
	// answer is the time from the headers of an HTTP request to the end of its answer.
	answer time.Duration
	// idle is how long an HTTP connection is kept between requests.
	idle time.Duration
	tick time.Duration
	// silentTicks is how many ticks a WebSocket may let pass without a request or a pong.
	silentTicks int32
	// grace is how long a stop waits for calls in flight.
	grace time.Duration
	// readiness is how long the result of a readiness check stands, and how long the check may take.
	readiness time.Duration
}

func standardLimits() limits {
	return limits{
		connections: 1024,
		calls:       256,
		largeBytes:  32 << 20,
		greeting:    10 * time.Second,
		transfer:    30 * time.Second,
		answer:      2 * time.Minute,
		idle:        time.Minute,
		tick:        30 * time.Second,
		silentTicks: 10,
		grace:       5 * time.Second,
		readiness:   5 * time.Second,
	}
}

var (
	errBusy     = errors.New("no room for the request")
	errTooLarge = errors.New("the request is too large")
)

// capacity is the room for requests in flight, which both transports share.
type capacity struct {
	calls, largeBytes *semaphore.Weighted
	exchanges         sync.Pool
}

func newCapacity(limits limits) *capacity {
	c := &capacity{calls: semaphore.NewWeighted(limits.calls), largeBytes: semaphore.NewWeighted(limits.largeBytes)}
	c.exchanges.New = func() any { return &exchange{capacity: c, small: make([]byte, 0, smallBytes)} }
	return c
}

// exchange holds the buffers of one request, and its share of the capacity.
type exchange struct {
	capacity        *capacity
	small           []byte
	request, answer []byte
	admitted        bool
	reserved        int64
}

// open returns an exchange, which the caller must close.
func (c *capacity) open() *exchange {
	e := c.exchanges.Get().(*exchange)
	e.request, e.admitted = e.small, c.calls.TryAcquire(1)
	return e
}

// read takes in the request. After errBusy that holds the start of the frame, where its id usually is.
func (e *exchange) read(body io.Reader) error {
	for {
		n, err := body.Read(e.request[len(e.request):cap(e.request)])
		e.request = e.request[:len(e.request)+n]
		full := len(e.request) == cap(e.request)
		switch {
		case len(e.request) > rpc.MaxFrameBytes:
			return errTooLarge
		case err != nil && !errors.Is(err, io.EOF):
			return err
		case !e.admitted && (err != nil || full):
			return errBusy
		case err != nil:
			return nil
		case full && !e.grow():
			return errBusy
		}
	}
}

func (e *exchange) grow() bool {
	size := int64(2 * len(e.request))
	if size >= rpc.MaxFrameBytes {
		size = rpc.MaxFrameBytes + 1 // the spare byte shows a frame to be too large
	}
	if !e.capacity.largeBytes.TryAcquire(size - e.reserved) {
		return false
	}
	e.reserved, e.request = size, append(make([]byte, 0, size), e.request...)
	return true
}

func (e *exchange) close() {
	if e.admitted {
		e.capacity.calls.Release(1)
	}
	if e.reserved > 0 {
		e.capacity.largeBytes.Release(e.reserved)
	}
	if cap(e.answer) > maxPooledBytes {
		e.answer = nil
	}
	e.request, e.answer, e.reserved = nil, e.answer[:0], 0
	e.capacity.exchanges.Put(e)
}

// limitedListener closes connections past the limit at once, where netutil.LimitListener would leave them waiting.
type limitedListener struct {
	*net.TCPListener
	room    *semaphore.Weighted
	refused *rpc.QuietLog
}

func (l limitedListener) Accept() (net.Conn, error) {
	for {
		conn, err := l.AcceptTCP()
		if err != nil {
			return nil, err
		}
		if l.room.TryAcquire(1) {
			return &countedConn{conn, sync.OnceFunc(func() { l.room.Release(1) })}, nil
		}
		l.refused.Warn()
		_ = conn.Close()
	}
}

// countedConn embeds the concrete type, which keeps its vectored writes.
type countedConn struct {
	*net.TCPConn
	release func()
}

func (c *countedConn) Close() error {
	c.release()
	return c.TCPConn.Close()
}
