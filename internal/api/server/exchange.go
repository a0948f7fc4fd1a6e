package server

import (
	"context"
	"errors"
	"io"
	"sync"

	"golang.org/x/sync/semaphore"

	"github.com/auditlake/auditlake/internal/api/rpc"
	"github.com/auditlake/auditlake/internal/api/wire"
	"github.com/auditlake/auditlake/internal/telemetry"
)

var (
	errBusy     = errors.New("no room for the request")
	errTooLarge = errors.New("the request is too large")
	errCut      = errors.New("the answer was cut short")
)

// capacity is the room for requests in flight, which both transports share.
type capacity struct {
	calls, largeBytes, answerBytes *semaphore.Weighted
	exchanges                      sync.Pool
}

func newCapacity(limits limits) *capacity {
	c := &capacity{
		calls: semaphore.NewWeighted(limits.calls), largeBytes: semaphore.NewWeighted(limits.largeBytes),
		answerBytes: semaphore.NewWeighted(limits.answerBytes),
	}
	c.exchanges.New = func() any { return &exchange{capacity: c, small: make([]byte, 0, smallBytes)} }
	return c
}

// exchange holds the buffers of one request, and its share of the capacity.
type exchange struct {
	capacity        *capacity
	small           []byte
	request, answer []byte
	admitted        bool
	// reserved is its share of largeBytes, and sending that of answerBytes.
	reserved, sending int64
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
		case len(e.request) > wire.MaxFrameBytes:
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
	if size >= wire.MaxFrameBytes {
		size = wire.MaxFrameBytes + 1 // the extra byte shows a frame to be too large
	}
	if !e.capacity.largeBytes.TryAcquire(size - e.reserved) {
		return false
	}
	e.reserved, e.request = size, append(make([]byte, 0, size), e.request...)
	return true
}

// replier sends an answer on one of the transports.
type replier interface {
	whole(answer []byte, outcome telemetry.Outcome) error
	// inPieces starts an answer of unknown length, which has succeeded unless it is left unclosed.
	inPieces() (io.WriteCloser, error)
}

// serve runs the call and sends its answer. After an error the connection must be closed.
func (e *exchange) serve(ctx context.Context, handler *rpc.Handler, grant wire.Grant, traceparent string, reply replier) error {
	var pieces io.WriteCloser
	streaming := rpc.WithStream(ctx, func(piece []byte) (err error) {
		if pieces == nil {
			if !e.startSending(piece) {
				return wire.Unavailable("the server is busy sending large answers; try again shortly, or ask for less")
			}
			pieces, err = reply.inPieces()
		}
		if err == nil {
			_, err = pieces.Write(piece)
		}
		if err != nil {
			return context.Canceled // a reader that has gone is no fault to log
		}
		return nil
	})
	var outcome telemetry.Outcome
	e.answer, outcome = handler.Handle(streaming, e.answer, e.request, grant, traceparent)
	if pieces == nil {
		e.startSending(e.answer) // if that fails, a short answer is still sent, and counts as a call until then
		return reply.whole(e.answer, outcome)
	}
	if outcome != telemetry.OutcomeOK {
		return errCut
	}
	if _, err := pieces.Write(e.answer); err != nil {
		return err
	}
	return pieces.Close()
}

// startSending moves a call from the limit on calls to the limit on answers' bytes, so that slow readers keep no other call out.
func (e *exchange) startSending(buffer []byte) bool {
	if !e.capacity.answerBytes.TryAcquire(int64(cap(buffer))) {
		return false
	}
	e.sending, e.admitted = int64(cap(buffer)), false
	e.capacity.calls.Release(1)
	return true
}

func (e *exchange) close() {
	if e.admitted {
		e.capacity.calls.Release(1)
	}
	if e.reserved > 0 {
		e.capacity.largeBytes.Release(e.reserved)
	}
	e.capacity.answerBytes.Release(e.sending)
	if cap(e.answer) > maxPooledBytes {
		e.answer = nil
	}
	e.request, e.answer, e.reserved, e.sending = nil, e.answer[:0], 0, 0
	e.capacity.exchanges.Put(e)
}
