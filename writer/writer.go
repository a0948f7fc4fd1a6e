package writer

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/semaphore"

	"github.com/auditlake/auditlake/internal/ledger/retention"
	"github.com/auditlake/auditlake/internal/relay"
)

// closeTimeout bounds a Close whose context has no deadline.
const closeTimeout = time.Minute

// Writer records into one ledger. It is safe for concurrent use.
type Writer struct {
	config      Config
	destination destination
	// keeper is nil for a writer that has no store, and hangUp does nothing for one that has.
	keeper         *retention.Keeper
	hangUp         func()
	keys           atomic.Pointer[keys]
	sourceSequence atomic.Int64
	queue          *queue

	// connected is closed once the ledger has been prepared.
	connecting *semaphore.Weighted
	connected  chan struct{}
	// leaseLeft says that the committer stopped without removing its lease.
	leaseLeft bool

	// closing ends the hourly maintenance after its current pass; abort interrupts all background work.
	closing    chan struct{}
	abort      context.CancelFunc
	committing sync.WaitGroup
	maintained chan struct{}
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
		w.queue.leaveOut(left.LeftOut)
		return nil
	}
	w.queue.turnAway(w.config.Origin, in)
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
	origin, now := w.originOf(ctx, origin), w.config.Now()
	positions := map[string]string{}
	for i := 0; i < len(inputs) && err == nil; i++ {
		e, verdict := w.prepare(inputs[i], origin, now)
		switch left, isLeftOut := errors.AsType[*leftOut](verdict); {
		case isLeftOut:
			unqueued.LeftOut.Add(left.LeftOut)
		case verdict != nil:
			w.queue.turnAway(origin, inputs[i])
			unqueued.Rejected = append(unqueued.Rejected, Rejection{i, verdict})
		case e.position != nil:
			if positions[relay.PositionKey(w.config.Origin, e.position.Name)] = e.position.Value; w.keeper != nil && e.position.Value == "" {
				positions[e.position.Name] = "" // as format 1 kept it
			}
		default:
			if len(filling.entries) == partSize {
				sent, err = w.sendAfter(ctx, sent, filling, &result)
				filling = newRequest()
			}
			e.index, e.Origin = i, w.originOf(ctx, e.Origin)
			filling.entries = append(filling.entries, e)
		}
	}
	if w.queue.leaveOut(unqueued.LeftOut); len(unqueued.Rejected) == 0 {
		filling.positions = positions
	}
	if err == nil && len(filling.entries)+len(filling.positions) > 0 {
		sent, err = w.sendAfter(ctx, sent, filling, &result)
	}
	if err == nil {
		err = w.await(ctx, sent, &result)
	}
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

// Position returns the value last stored under a name by any writer of [Config.Origin], or "".
func (w *Writer) Position(ctx context.Context, name string) (string, error) {
	state, err := w.Recall(ctx, relay.Query{})
	if err != nil || w.keeper == nil {
		return state.Positions[name], err
	}
	return relay.Position(w.keeper.Latest(), state.Origin, name), nil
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
// deadline, and then returns an [*UnstoredError] if records are left. Those
// are lost unless there is a spool. Later calls do nothing.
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
	defer w.hangUp()
	err := w.queue.drain(ctx)
	select {
	case <-w.maintained:
	case <-ctx.Done():
	}
	w.abort()
	w.committing.Wait()
	<-w.maintained
	if err := w.queue.abandon(err, w.leaseLeft); err != nil {
		return err
	}
	if w.keeper != nil && w.queue.hasCommitted() && ctx.Err() == nil {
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
