package writer

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/auditlake/auditlake/internal/ledger"
	"github.com/auditlake/auditlake/internal/relay"
	"github.com/auditlake/auditlake/schema"
)

// partSize is the most records of one commit, not counting the writer's own notices.
const partSize = ledger.MaxBatch - 1

// request is a caller who waits for a commit: a part of an Append, or a Flush.
type request struct {
	entries []*entry
	notes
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

// queue holds what is not durable yet, and the counts, under one lock so that they always agree.
type queue struct {
	limit int
	// arrived tells the committer of work, and hurry of work that should not linger.
	arrived, hurry chan struct{}

	// syncing is held during a sync of the spool, and guards syncFailed.
	syncing    sync.Mutex
	syncFailed bool

	mu       sync.Mutex
	recorded []*entry
	// settled is how many entries have left recorded.
	settled   int64
	requests  []*request
	drops     int64
	rejected  map[string]ledger.Sequences
	claim     *claim
	stats     Stats
	failure   error
	committed bool
	closed    bool
	nextSync  *time.Timer
}

func newQueue(limit int, claim *claim) *queue {
	return &queue{limit: limit, claim: claim, rejected: map[string]ledger.Sequences{}, arrived: make(chan struct{}, 1), hurry: make(chan struct{}, 1)}
}

func signal(c chan struct{}) {
	select {
	case c <- struct{}{}:
	default:
	}
}

// push queues an entry of Record.
func (q *queue) push(e *entry) error {
	line := q.claim.line(e)
	q.mu.Lock()
	defer q.mu.Unlock()
	if q.closed {
		return ErrClosed
	}
	if len(q.recorded) >= q.limit {
		q.drop(1)
		e.release()
		return ErrQueueFull
	}
	q.add(e, line)
	return nil
}

func (q *queue) drop(n int64) {
	q.stats.Accepted += n
	q.stats.Dropped += n
	if q.drops += n; q.claim.spools {
		q.claim.note(q.drops)
		q.syncSoon()
	}
}

func (q *queue) add(e *entry, line []byte) {
	q.accept(1)
	q.claim.add(line)
	q.syncSoon()
	q.recorded = append(q.recorded, e)
	if len(q.recorded) == 1 {
		signal(q.arrived)
	}
	if len(q.recorded) == q.burst() {
		signal(q.hurry)
	}
}

// burst is the number of queued records that is committed without lingering.
func (q *queue) burst() int { return min(partSize, (q.limit+3)/4) }

func (q *queue) leaveOut(left LeftOut) {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.stats.LeftOut.Add(left)
}

// turnAway counts an input that was rejected before it was queued.
func (q *queue) turnAway(origin string, in Input) {
	q.mu.Lock()
	defer q.mu.Unlock()
	switch in.(type) {
	case Mirrored, *Mirrored:
		q.reject(origin, true)
	default:
		q.reject(origin, false)
	}
}

// reject numbers a rejection for the origin's next sign, unless the rejection is accounted for otherwise.
func (q *queue) reject(origin string, accounted bool) {
	q.stats.Rejected++
	var c schema.Check
	if relay.CheckOrigin(&c, "", origin); c.Err() == nil && !accounted {
		numbers, untold := q.rejected[origin]
		if numbers.Last++; !untold { // the count of all origins is past any number that this one has had
			numbers = ledger.Sequences{First: q.stats.Rejected, Last: q.stats.Rejected}
		}
		q.rejected[origin] = numbers
	}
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

// unstored adds to the error of a flush how many of its records are still pending. If none is, there is no error.
func (q *queue) unstored(err error, flush *request) error {
	q.mu.Lock()
	defer q.mu.Unlock()
	if left := flush.after - q.settled; err != nil && left > 0 {
		return &UnstoredError{left, err}
	}
	return nil
}

// abandon ends the queue once the committer has stopped. What is left is dropped, unless the spool has it.
// The claim stays if a successor has anything to store, or a lease to remove.
func (q *queue) abandon(cause error, leased bool) error {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.dismiss(ErrClosed, func(*request) bool { return true })
	if q.nextSync != nil {
		q.nextSync.Stop()
	}
	left := int64(len(q.recorded))
	keep := leased || q.drops+left > 0
	if q.recorded = nil; !q.claim.spools {
		q.stats.Pending -= left
		q.stats.Dropped += left
		q.claim.boot = synced // there is only the count, and a state that loses it says unspooled
		q.claim.write(q.drops + left)
	} else if keep && syncAll(q.claim.files()) == nil {
		q.claim.boot = synced
		q.claim.note(q.drops)
		_ = syncAll([]string{q.claim.path(stateSuffix)}) // or else a successor tells of an interruption
	}
	if q.claim.end(keep); left == 0 {
		return nil
	}
	return &UnstoredError{left, cause}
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
