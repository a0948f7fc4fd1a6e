package writer

import (
	"maps"
	"slices"

	"github.com/auditlake/auditlake/internal/ledger"
)

// group is the work of one commit.
type group struct {
	recorded []*entry
	requests []*request
	// drops is how many dropped records no admin record counts yet.
	drops int64
	// rejected holds, by origin, the numbers of the rejections that no sign is known to have told of.
	rejected map[string]ledger.Sequences
	// signs says that it carries a sign of life, and last that it leaves a closed queue empty.
	signs, last bool
}

// notes returns those of the requests that have no refused entry.
func (g group) notes() notes {
	n := notes{map[string]string{}, map[string]ledger.Sign{}}
	for _, r := range g.requests {
		if !slices.ContainsFunc(r.entries, (*entry).refused) {
			maps.Copy(n.positions, r.positions)
			for origin, sign := range r.signs {
				n.sign(origin, sign)
			}
		}
	}
	return n
}

// take chooses the work of the next commit. It stays in the queue until settle.
func (q *queue) take() group {
	q.mu.Lock()
	defer q.mu.Unlock()
	g, room := group{drops: q.drops, rejected: maps.Clone(q.rejected)}, partSize
	for _, r := range q.requests {
		if int(max(r.after-q.settled, 0))+len(r.entries) > room {
			break
		}
		r.taken, room = true, room-len(r.entries)
		g.requests = append(g.requests, r)
	}
	g.recorded = q.recorded[:min(len(q.recorded), room)]
	g.last = q.closed && len(g.recorded) == len(q.recorded)
	return g
}

// beginTelling notes for a successor that a record of so many drops is about to be sent. It returns how many came before them.
func (q *queue) beginTelling(drops int64) (told int64) {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.claim.telling = drops
	q.claim.note(q.drops)
	return q.claim.told
}

// settle removes a committed group and answers its Appends. Reported is how many drops its commit recorded.
func (q *queue) settle(g group, wrote bool, reported int64) {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.failure, q.committed, q.drops = nil, q.committed || wrote, q.drops-reported
	q.claim.told, q.claim.telling = q.claim.told+reported, 0
	for origin, told := range g.rejected {
		if all := q.rejected[origin]; all == told {
			delete(q.rejected, origin)
		} else {
			q.rejected[origin] = ledger.Sequences{First: told.Last + 1, Last: all.Last}
		}
	}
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
	if q.claim.spools {
		q.claim.release(q.settled)
		q.claim.note(q.drops)
	}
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
		q.reject(e.Origin, e.accounted)
	}
	if err != nil || e.outcome == ledger.Expired {
		q.stats.Accepted--
	}
}

// fail gives a commit's error to every Append. Recorded entries stay for the next attempt, and so do flushes that wait for any.
func (q *queue) fail(err error) {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.failure = err
	q.dismiss(err, func(r *request) bool {
		r.taken = false
		return !r.flush
	})
	if len(q.recorded) == 0 && q.drops == 0 {
		q.dismiss(nil, func(*request) bool { return true })
	}
}
