package writer

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/auditlake/auditlake/internal/ledger"
)

// partSize is the most records of one commit. It leaves room for a notice of drops.
const partSize = ledger.MaxBatch - 1

// request is a caller who waits for a commit: a part of an Append, or a Flush.
type request struct {
	entries   []*entry
	positions map[string]string
	// flush marks a Flush, which outlasts failed commits and also waits for the compaction after its own.
	flush bool
	// after is how many entries Record had queued before this request, all of which go first.
	after int64
	// taken says that the request is part of the commit in progress.
	taken bool
	done  chan error
}

func newRequest() *request { return &request{done: make(chan error, 1)} }

func newFlush() *request { return &request{flush: true, done: make(chan error, 1)} }

// group is the work of one commit.
type group struct {
	recorded []*entry
	requests []*request
	// drops is how many dropped records no admin record counts yet.
	drops int64
}

// queue holds what is not durable yet, and the counts, under one lock so that they always agree.
type queue struct {
	limit int
	// arrived tells the committer of work, and hurry of work that should not linger.
	arrived, hurry chan struct{}

	mu       sync.Mutex
	recorded []*entry
	// settled is how many entries have left recorded.
	settled   int64
	requests  []*request
	drops     int64
	stats     Stats
	failure   error
	committed bool
	closed    bool
}

func newQueue(limit int) *queue {
	return &queue{limit: limit, arrived: make(chan struct{}, 1), hurry: make(chan struct{}, 1)}
}

func signal(c chan struct{}) {
	select {
	case c <- struct{}{}:
	default:
	}
}

// push queues an entry of Record.
func (q *queue) push(e *entry) error {
	q.mu.Lock()
	defer q.mu.Unlock()
	if q.closed {
		return ErrClosed
	}
	q.stats.Accepted++
	if len(q.recorded) >= q.limit {
		q.stats.Dropped++
		q.drops++
		e.release()
		return ErrQueueFull
	}
	q.stats.Pending++
	q.recorded = append(q.recorded, e)
	if len(q.recorded) == 1 {
		signal(q.arrived)
	}
	if len(q.recorded) == q.burst() {
		signal(q.hurry)
	}
	return nil
}

// burst is the number of queued records that is committed without lingering.
func (q *queue) burst() int { return min(partSize, (q.limit+3)/4) }

func (q *queue) count(left LeftOut, rejected int) {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.stats.LeftOut.Add(left)
	q.stats.Rejected += int64(rejected)
}

func (q *queue) submit(r *request) error {
	q.mu.Lock()
	defer q.mu.Unlock()
	if q.closed {
		return ErrClosed
	}
	q.enqueue(r)
	return nil
}

// close refuses further work. It reports whether the queue was open.
func (q *queue) close() (wasOpen bool) {
	q.mu.Lock()
	defer q.mu.Unlock()
	wasOpen, q.closed = !q.closed, true
	return wasOpen
}

// drain waits until a closed queue is empty and every drop is counted in an admin record.
func (q *queue) drain(ctx context.Context) error {
	for {
		last := newFlush()
		q.mu.Lock()
		q.enqueue(last)
		q.mu.Unlock()
		if err := q.wait(ctx, last); err != nil {
			return err
		}
		if work, _ := q.state(); !work {
			return nil
		}
	}
}

func (q *queue) enqueue(r *request) {
	r.after = q.settled + int64(len(q.recorded))
	q.requests = append(q.requests, r)
	q.accept(len(r.entries))
	signal(q.arrived)
	signal(q.hurry)
}

// accept adds pending records, or takes them back if n is negative.
func (q *queue) accept(n int) {
	q.stats.Accepted += int64(n)
	q.stats.Pending += int64(n)
}

// wait returns the request's answer. If the context ends first, it withdraws the request unless a commit has it.
func (q *queue) wait(ctx context.Context, r *request) error {
	select {
	case err := <-r.done:
		return err
	case <-ctx.Done():
	}
	q.mu.Lock()
	defer q.mu.Unlock()
	q.dismiss(ctx.Err(), func(other *request) bool { return other == r && !r.taken })
	if q.failure != nil {
		return fmt.Errorf("%w; the store's last error was: %w", ctx.Err(), q.failure)
	}
	return ctx.Err()
}

// dismiss answers the chosen requests with an error.
func (q *queue) dismiss(err error, chosen func(*request) bool) {
	q.requests = slices.DeleteFunc(q.requests, func(r *request) bool {
		if !chosen(r) {
			return false
		}
		q.accept(-len(r.entries))
		r.done <- err
		return true
	})
}

// state says whether there is anything to commit, and whether it should not linger.
func (q *queue) state() (work, urgent bool) {
	q.mu.Lock()
	defer q.mu.Unlock()
	select {
	case <-q.hurry: // a signal that is left over would cut the next pause short
	default:
	}
	urgent = len(q.requests) > 0 || len(q.recorded) >= q.burst()
	return urgent || len(q.recorded) > 0 || q.drops > 0, urgent
}

// take chooses the work of the next commit. It stays in the queue until settle.
func (q *queue) take() group {
	q.mu.Lock()
	defer q.mu.Unlock()
	g, room := group{drops: q.drops}, partSize
	for _, r := range q.requests {
		if int(max(r.after-q.settled, 0))+len(r.entries) > room {
			break
		}
		r.taken, room = true, room-len(r.entries)
		g.requests = append(g.requests, r)
	}
	g.recorded = q.recorded[:min(len(q.recorded), room)]
	return g
}

// settle removes a committed group and answers its Appends. Reported is how many drops its commit recorded.
func (q *queue) settle(g group, wrote bool, reported int64) {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.failure, q.committed, q.drops = nil, q.committed || wrote, q.drops-reported
	for i, e := range g.recorded {
		if e.refusal != nil {
			q.stats.Pending--
			q.stats.Dropped++
			q.drops++
		} else {
			q.tally(e)
		}
		e.release()
		q.recorded[i] = nil
	}
	q.recorded, q.settled = q.recorded[len(g.recorded):], q.settled+int64(len(g.recorded))
	for _, r := range g.requests {
		for _, e := range r.entries {
			q.tally(e)
		}
		if !r.flush {
			r.done <- nil
		}
	}
	q.requests = slices.DeleteFunc(q.requests, func(r *request) bool { return r.taken })
}

func (q *queue) tally(e *entry) {
	q.stats.Pending--
	err := e.tally(&q.stats.Counts)
	if err != nil {
		q.stats.Rejected++
	}
	if err != nil || e.outcome == ledger.Expired {
		q.stats.Accepted--
	}
}

// fail gives a commit's error to every Append. Recorded entries and flushes stay for the next attempt.
func (q *queue) fail(err error) {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.failure = err
	q.dismiss(err, func(r *request) bool {
		r.taken = false
		return !r.flush
	})
}

// unstored adds to the error of a flush how many of its records are still pending. If none is, there is no error.
func (q *queue) unstored(err error, flush *request) error {
	q.mu.Lock()
	defer q.mu.Unlock()
	if left := flush.after - q.settled; err != nil && left > 0 {
		return &UnstoredError{left, err}
	}
	return nil
}

// abandon drops what is left once the committer has stopped.
func (q *queue) abandon(cause error) error {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.dismiss(ErrClosed, func(*request) bool { return true })
	lost := int64(len(q.recorded))
	if lost == 0 {
		return nil
	}
	q.recorded = nil
	q.stats.Pending -= lost
	q.stats.Dropped += lost
	return &UnstoredError{lost, cause}
}

func (q *queue) hasCommitted() bool {
	q.mu.Lock()
	defer q.mu.Unlock()
	return q.committed
}

func (q *queue) snapshot(now time.Time) Stats {
	q.mu.Lock()
	defer q.mu.Unlock()
	stats := q.stats
	age := func(entries []*entry) {
		if len(entries) > 0 {
			stats.OldestPending = max(stats.OldestPending, now.Sub(entries[0].received))
		}
	}
	age(q.recorded)
	for _, r := range q.requests {
		age(r.entries)
	}
	return stats
}
