package simulation

import (
	"math"

	"github.com/auditlake/auditlake/internal/ledger"
	"github.com/auditlake/auditlake/schema"
)

// instant is where the store stood, and what a process's clock called expired.
type instant struct {
	moment
	cutoff schema.Millis
	// owed is the oldest time that must be retained. It is later than cutoff if the clock is far behind.
	owed schema.Millis
}

// during bounds an operation. Its answer must be true of some instant in between.
type during struct{ start, end instant }

func (d during) mustShow(r *row) bool {
	return r.committed <= d.start.moment && !r.erasedBy(d.end.moment) && r.OccurredAt >= d.end.owed
}

func (d during) mayShow(r *row) bool {
	return !r.erasedBy(d.start.moment) && r.OccurredAt >= d.start.cutoff
}

func (w *witness) checkAcknowledged(d during, records []schema.Record, outcomes []ledger.Outcome) {
	w.mu.Lock()
	defer w.mu.Unlock()
	for i, record := range records {
		switch r := w.byID[idOf(&record)]; {
		case outcomes[i] == ledger.Expired && record.OccurredAt < d.end.owed:
		case outcomes[i] == ledger.Expired || outcomes[i] == ledger.Conflict:
			w.object("%s was refused, with outcome %d", record.EventID, outcomes[i])
		case r == nil:
			w.object("%s was acknowledged and never committed", record.EventID)
		case outcomes[i] == ledger.Stored && r.committed <= d.start.moment:
			w.object("the repeat of %s was called new", r)
		}
	}
}

// page is the newest records of a family below a cursor. Zero is no cursor, and as next it means that there are no more.
type page struct {
	family       schema.Family
	cursor, next int64
	records      []*schema.Record
}

// checkPage also demands every row below the newest that is shown, since sequences become visible in order.
func (w *witness) checkPage(d during, p page) {
	w.mu.Lock()
	defer w.mu.Unlock()
	shown, below, newest := map[*row]bool{}, p.cursor, int64(0)
	if below == 0 {
		below = math.MaxInt64
	}
	previous := below
	for _, record := range p.records {
		r := w.committed("a page", record)
		if r == nil {
			return
		}
		if r.Sequence >= previous {
			w.object("a page repeats %s, or has it out of order", r)
		} else if !d.mayShow(r) {
			w.object("a page shows %s, which is erased or expired", r)
		}
		shown[r], previous, newest = true, r.Sequence, max(newest, r.Sequence)
	}
	for _, r := range w.rows[p.family] {
		asSeen := d
		if r.Sequence < newest {
			asSeen.start.moment = r.committed
		}
		if r.Sequence < below && r.Sequence >= p.next && asSeen.mustShow(r) && !shown[r] {
			w.object("a page skips %s", r)
		}
	}
}

// checkCounts takes the statistics by agent, where each record has an agent of its own.
// A record that is erased, or that lifecycle rules removed before its day was sealed, is in none.
func (w *witness) checkCounts(d during, counts map[string]int64, lifecycle bool) {
	w.mu.Lock()
	defer w.mu.Unlock()
	for id, count := range counts {
		switch r := w.byID[id]; {
		case r != nil && count == 1 && !r.erasedBy(d.start.moment):
		case r != nil && count == 0 && r.erasedBy(d.end.moment):
		default:
			w.object("rollups count %s %d times", id, count)
		}
	}
	if !lifecycle {
		d.end.owed = 0
	}
	for _, r := range w.rows[schema.Activity] {
		if d.mustShow(r) && counts[r.id()] == 0 {
			w.object("rollups do not count %s", r)
		}
	}
}

func (w *witness) checkErasure(d during, run run) {
	w.locked(func() {
		for _, family := range auditFamilies {
			for _, r := range w.rows[family] {
				if r.run() == run && d.mustShow(r) {
					w.object("the erasure of its run left %s", r)
				}
			}
		}
	})
	w.checkGone(d, func(r *row) bool { return r.run() == run && r.committed <= d.start.moment })
}

// checkGone looks for erased rows in every object. The one excuse is a write by
// a stalled process that landed after both the erasure and the operation's start.
func (w *witness) checkGone(d during, chosen func(*row) bool) {
	w.mu.Lock()
	defer w.mu.Unlock()
	for key, object := range w.objects {
		for _, record := range object.records {
			if r := w.byID[idOf(record)]; r != nil && r.erased != 0 && chosen(r) && object.written <= max(r.erased, d.start.moment) {
				w.object("%s still holds the erased %s", key, r)
			}
		}
	}
}
