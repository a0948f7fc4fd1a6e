package objstore

import (
	"context"
	"errors"
	"io"
	"net/http"
	"sync/atomic"
	"time"
)

const (
	// progressBytes is the least that counts as progress, so that a trickle cannot keep a request alive.
	progressBytes = 1 << 10
	// An upload looks finished while up to bufferedBytes of it are still in socket
	// buffers. The wait for its answer grows by one patience for each drainBytes of those.
	bufferedBytes = 8 << 20
	drainBytes    = 256 << 10
)

// errStalled ends a request that has stopped making progress.
var errStalled = errors.New("the request stalled")

// transport sends a bucket's requests, and notes what their answers say about the store.
type transport struct {
	client *http.Client
	// heard counts the answers, and the pieces of answers, that have arrived.
	heard atomic.Int64
	last  atomic.Pointer[dated]
}

// dated is the Date header of an answer, and the local time at which it came.
type dated struct{ date, received time.Time }

// now counts on from the last answer by the monotonic clock, so setting the local clock does not move it.
func (t *transport) now() time.Time {
	if last := t.last.Load(); last != nil {
		return last.date.Add(time.Since(last.received))
	}
	return time.Time{}
}

// attempt is an HTTP client that ends a request which makes no progress for the length of its patience.
// A limit on the whole request would be either too long for a stall or too short for a slow link.
type attempt struct {
	*transport
	patience time.Duration
	stalled  atomic.Bool
}

func (a *attempt) Do(request *http.Request) (*http.Response, error) {
	ctx, cancel := context.WithCancelCause(request.Context())
	watchdog := time.AfterFunc(a.patience, func() {
		a.stalled.Store(true)
		cancel(errStalled)
	})
	finish := func() {
		watchdog.Stop()
		cancel(nil)
	}
	request = request.WithContext(ctx)
	if request.ContentLength > 0 {
		request.Body = &watchedBody{ReadCloser: request.Body, progress: func(sent int64) {
			watchdog.Reset(a.patience + a.patience*time.Duration(min(sent, bufferedBytes))/drainBytes)
		}}
	}
	response, err := a.client.Do(request) //nolint:gosec // the operator chose the endpoint
	if err != nil {
		finish()
		return nil, err
	}
	if date, err := http.ParseTime(response.Header.Get("Date")); err == nil {
		a.last.Store(&dated{date, time.Now()})
	}
	hear := func(int64) {
		a.heard.Add(1)
		watchdog.Reset(a.patience)
	}
	hear(0)
	response.Body = &watchedBody{ReadCloser: response.Body, progress: hear, closed: finish}
	return response, nil
}

// watchedBody reports how many bytes have been read from it.
type watchedBody struct {
	io.ReadCloser
	progress       func(total int64)
	closed         func()
	read, reported int64
}

func (b *watchedBody) Read(p []byte) (int, error) {
	n, err := b.ReadCloser.Read(p)
	if b.read += int64(n); b.read-b.reported >= progressBytes {
		b.reported = b.read
		b.progress(b.read)
	}
	return n, err
}

func (b *watchedBody) Close() error {
	if b.closed != nil {
		defer b.closed()
	}
	return b.ReadCloser.Close()
}
