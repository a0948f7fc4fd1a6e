package writer

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/auditlake/auditlake/internal/ledger"
	"github.com/auditlake/auditlake/internal/ledger/retention"
	"github.com/auditlake/auditlake/internal/objstore"
)

// closeTimeout bounds a Close whose context has no deadline.
const closeTimeout = time.Minute

// Writer records into one ledger. It is safe for concurrent use.
type Writer struct {
	config         Config
	ledger         *retention.Keeper
	keys           atomic.Pointer[keys]
	sourceSequence atomic.Int64
	queue          *queue

	// closing ends the hourly maintenance after its current pass; abort interrupts all background work.
	closing    chan struct{}
	abort      context.CancelFunc
	committing sync.WaitGroup
	maintained chan struct{}
}

// Open starts a writer, and makes the ledger if the store has none. The context
// bounds only the opening. The writer must be closed.
//
// If the settings need pseudonyms, Open loads the key, or makes one for a ledger
// that has none yet. A writer that lacks the ledger's key still opens: it logs
// that, rejects messages and identities with [ErrWrongKey], and stores the rest.
func Open(ctx context.Context, config Config) (*Writer, error) {
	backdated := config.Now != nil
	err := config.normalize()
	if err == nil && config.Backend == nil {
		config.Backend, err = objstore.Open(ctx, config.Store)
	}
	if err != nil {
		return nil, err
	}
	w := &Writer{
		config: config,
		ledger: retention.New(ledger.New(config.Backend, ledger.Options{
			Now: config.Now, Backdated: backdated, PublishAfter: config.PublishAfter, Log: config.Logger,
		}), retention.Options{Retention: config.Retention}),
		queue:   newQueue(config.QueueSize),
		closing: make(chan struct{}), maintained: make(chan struct{}),
	}
	w.config.Now = w.ledger.Now // the store's clock takes over from one that is wrong
	if err := w.ledger.Prepare(ctx); err != nil {
		return nil, err
	}
	if config.needsKey() {
		if err := w.adoptLedgerKey(ctx); err != nil {
			return nil, err
		}
	}
	background, abort := context.WithCancel(context.Background())
	w.abort = abort
	w.committing.Go(func() { (&committer{Writer: w}).run(background) })
	go w.maintain(background)
	return w, nil
}

func (w *Writer) adoptLedgerKey(ctx context.Context) error {
	view, err := w.ledger.View(ctx)
	if err != nil {
		return err
	}
	keys, err := loadKeys(&w.config, view.KeyID)
	if err != nil {
		return err
	}
	if keys.err != nil {
		w.config.Logger.Error("messages and identities are not recorded", "error", keys.err)
	}
	w.keys.Store(keys)
	return nil
}

// Record redacts and checks an input, queues it, and returns without waiting for
// the store. The record is committed within about a second, and while the store
// is down it is retried until Close.
//
// The error says that the input is not valid, or is [ErrQueueFull], [ErrWrongKey]
// or [ErrClosed]. An input that a setting leaves out is counted and is no error.
func (w *Writer) Record(in Input) error {
	e, err := w.prepare(in, w.config.Origin, w.config.Now())
	switch {
	case err == nil && e.position == nil:
		return w.queue.push(e)
	case err == nil:
		err = errors.New("a Position needs Append, since Record may drop the records before it")
	}
	if left, ok := errors.AsType[*leftOut](err); ok {
		w.queue.count(left.LeftOut, 0)
		return nil
	}
	w.queue.count(LeftOut{}, 1)
	return err
}

// Append stores the valid inputs in order, and returns once they are durable.
// Concurrent calls share a commit. Bad inputs are in the result, and are no error.
//
// An error means that the store failed or the context ended. The result then
// counts only what is known; more may have been stored. Repeating the call is safe
// if each [Event] has a SourceID.
func (w *Writer) Append(ctx context.Context, inputs ...Input) (Result, error) {
	return w.AppendFrom(ctx, "", inputs...)
}

// AppendFrom is [Writer.Append] on behalf of another gateway: origin, unless empty, replaces [Config.Origin].
func (w *Writer) AppendFrom(ctx context.Context, origin string, inputs ...Input) (Result, error) {
	var (
		result   Result
		unqueued Result
		// One part is redacted while the part before it is committed.
		filling, sent = newRequest(), (*request)(nil)
		err           error
	)
	origin, now := cmp.Or(origin, w.config.Origin), w.config.Now()
	positions := map[string]string{}
	for i := 0; i < len(inputs) && err == nil; i++ {
		e, verdict := w.prepare(inputs[i], origin, now)
		switch left, isLeftOut := errors.AsType[*leftOut](verdict); {
		case isLeftOut:
			unqueued.LeftOut.Add(left.LeftOut)
		case verdict != nil:
			unqueued.Rejected = append(unqueued.Rejected, Rejection{i, verdict})
		case e.position != nil:
			positions[e.position.Name] = e.position.Value
		default:
			if len(filling.entries) == partSize {
				sent, err = w.sendAfter(ctx, sent, filling, &result)
				filling = newRequest()
			}
			e.index = i
			filling.entries = append(filling.entries, e)
		}
	}
	if len(unqueued.Rejected) == 0 {
		filling.positions = positions
	}
	if err == nil && len(filling.entries)+len(filling.positions) > 0 {
		sent, err = w.sendAfter(ctx, sent, filling, &result)
	}
	if err == nil {
		err = w.await(ctx, sent, &result)
	}
	w.queue.count(unqueued.LeftOut, len(unqueued.Rejected))
	result.LeftOut, result.Rejected = unqueued.LeftOut, append(result.Rejected, unqueued.Rejected...)
	slices.SortFunc(result.Rejected, func(a, b Rejection) int { return a.Index - b.Index })
	return result, err
}

// sendAfter queues next once previous is durable, so that a failure leaves no gap.
func (w *Writer) sendAfter(ctx context.Context, previous, next *request, result *Result) (*request, error) {
	if err := cmp.Or(w.await(ctx, previous, result), ctx.Err()); err != nil {
		return nil, err
	}
	if slices.ContainsFunc(result.Rejected, func(r Rejection) bool { return !errors.Is(r.Err, ErrConflict) }) {
		next.positions = nil
	}
	return next, w.queue.submit(next)
}

func (w *Writer) await(ctx context.Context, r *request, result *Result) error {
	if r == nil {
		return nil
	}
	if err := w.queue.wait(ctx, r); err != nil {
		return err
	}
	for _, e := range r.entries {
		if err := e.tally(&result.Counts); err != nil {
			result.Rejected = append(result.Rejected, Rejection{e.index, err})
		}
		e.release()
	}
	return nil
}

// Position returns the value last stored under a name by any writer of the ledger, or "".
func (w *Writer) Position(ctx context.Context, name string) (string, error) {
	view, err := w.ledger.View(ctx)
	if err != nil {
		return "", err
	}
	return view.Positions[name], nil
}

// Stats returns the writer's counts at one instant.
func (w *Writer) Stats() Stats { return w.queue.snapshot(w.config.Now()) }

// Flush commits what is queued at once, and returns when that is durable and no
// checkpoint is being written. If the context ends first, it returns an
// [*UnstoredError], and the records stay queued.
func (w *Writer) Flush(ctx context.Context) error {
	r := newFlush()
	if err := w.queue.submit(r); err != nil {
		return err
	}
	return w.queue.unstored(w.queue.wait(ctx, r), r)
}

// Close stops taking records, stores those that are queued, and writes a
// checkpoint. It gives up when the context ends, or after a minute if that has no
// deadline, and then returns an [*UnstoredError] if records were lost.
// Later calls do nothing.
func (w *Writer) Close(ctx context.Context) error {
	if !w.queue.close() {
		return nil
	}
	if _, bounded := ctx.Deadline(); !bounded {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, closeTimeout)
		defer cancel()
	}
	close(w.closing)
	err := w.queue.drain(ctx)
	select {
	case <-w.maintained:
	case <-ctx.Done():
	}
	w.abort()
	w.committing.Wait()
	<-w.maintained
	if err := w.queue.abandon(err); err != nil {
		return err
	}
	if w.queue.hasCommitted() && ctx.Err() == nil {
		// The records are safe in the log, so only the next reader's speed is at stake.
		w.warn(ctx, "the closing checkpoint failed", w.publish(ctx))
	}
	return nil
}

func (w *Writer) warn(ctx context.Context, message string, err error) {
	if err != nil && ctx.Err() == nil {
		w.config.Logger.Warn(message, "error", err)
	}
}
