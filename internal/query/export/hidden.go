package export

import (
	"context"
	"slices"
	"time"

	"github.com/auditlake/auditlake/schema"
)

// A shorter policy or a wrong clock hides events for a week before it deletes them. A feed
// goes on past those, remembers where they are, and comes back for them if they are retained again.

// hidden is the events with sequences after one and up to another, whose times are before a cutoff.
type hidden struct {
	After   int64         `json:"after"`
	Through int64         `json:"through"`
	Before  schema.Millis `json:"before"`
}

const (
	mostHidden = 32
	// cutoffDrift is how far cutoffs differ with no change of policy, by the clocks of two hosts or while a pass goes on.
	cutoffDrift = time.Hour
)

// noteHidden adds what a batch, which came after a sequence, has passed over.
func noteHidden(all []hidden, after int64, b Batch) []hidden {
	if !b.Hides {
		return all
	}
	more := hidden{after, b.Through, b.Cutoff}
	if last := len(all) - 1; last >= 0 && all[last].Through == after && all[last].Before <= b.Cutoff && b.Cutoff < all[last].Before.Add(cutoffDrift) {
		more.After, all = all[last].After, all[:last]
	}
	return append(slices.Clone(all[max(0, len(all)-mostHidden+1):]), more)
}

// readRestored emits the hidden events that are retained under a cutoff, and returns those that are still hidden. Its batches do not move the position.
func (e *Export) readRestored(ctx context.Context, filters schema.Filters, all []hidden, last Batch, emit func(Batch)) ([]hidden, error) {
	for i, h := range all {
		if last.Cutoff == 0 || last.Cutoff.Add(cutoffDrift) >= h.Before {
			continue
		}
		older := filters
		if older.Before == nil || *older.Before >= h.Before {
			older.Before = new(h.Before - 1)
		}
		if err := e.Source(ctx, older, h.After, func(b Batch) {
			events := func(yield func(*schema.Record) bool) {
				for r := range b.Events {
					if r.Sequence <= h.Through && !yield(r) {
						return
					}
				}
			}
			emit(Batch{Events: events, Ledger: b.Ledger, Through: last.Through, hidden: all})
		}); err != nil {
			return all, err
		}
		all = slices.Clone(all)
		all[i].Before = last.Cutoff
		emit(Batch{Events: func(func(*schema.Record) bool) {}, Ledger: last.Ledger, Through: last.Through, hidden: all})
	}
	return all, nil
}
