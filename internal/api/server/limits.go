package server

import (
	"net"
	"sync"
	"time"

	"golang.org/x/sync/semaphore"

	"github.com/auditlake/auditlake/internal/telemetry"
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
	// answerBytes is for the buffers of answers that are waiting for their readers.
	answerBytes int64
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
		answerBytes: 192 << 20,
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

// limitedListener closes connections past the limit at once, where netutil.LimitListener would leave them waiting.
type limitedListener struct {
	*net.TCPListener
	room    *semaphore.Weighted
	refused *telemetry.QuietLog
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
