package export

import (
	"context"
	"iter"
	"slices"

	"github.com/auditlake/auditlake/internal/ledger"
	"github.com/auditlake/auditlake/internal/query"
	"github.com/auditlake/auditlake/schema"
)

// Batch is some events, oldest first.
type Batch struct {
	// Events passes on a record that is only valid until the next.
	Events iter.Seq[*schema.Record]
	// Ledger is the ledger that the events come from. Its id is empty if it has none yet.
	Ledger schema.LedgerState
	// Through is a sequence up to which there is no other match.
	Through int64
	// Gone bounds the events after the source's starting point that no longer exist: a repair or a lapse also skips sequences. Only its first batch says so.
	Gone int64
	// Cutoff is the time before which events have expired, if the source knows. Hides says that it may have passed over some that are not deleted yet.
	Cutoff schema.Millis
	Hides  bool

	// hidden is what the position is to remember of those.
	hidden []hidden
}

// Source passes on the matches after a sequence, up to the newest that there is when it is called. Unless it fails, there is a batch.
type Source func(ctx context.Context, filters schema.Filters, after int64, emit func(Batch)) error

// window is how many sequences are read at a time.
const window = 16_384

// FromLedger reads every retained match. It reads each row once, so the engine needs no memory for tables.
func FromLedger(engine *query.Engine) Source {
	l := engine.Ledger()
	return func(ctx context.Context, filters schema.Filters, after int64, emit func(Batch)) error {
		q := query.ActivityQuery(filters)
		q.Above = after
		for head := int64(-1); head < 0 || q.Above < head; {
			var batch Batch
			if err := engine.WithView(ctx, func(v *ledger.View) (err error) {
				if q.Above == after {
					head = v.Heads[schema.Activity]
					if batch.Gone, err = gone(ctx, l, v, after); err != nil {
						return err
					}
				}
				batch.Ledger = schema.LedgerState{ID: v.ID, Head: v.Heads[schema.Activity]}
				if batch.Events, batch.Through, err = nextWindow(ctx, engine, v, q, head); err != nil {
					return err
				}
				batch.Cutoff = v.Cutoff()
				expired, err := v.Parts(ctx, schema.Activity, ledger.Scope{To: batch.Cutoff - 1, First: q.Above + 1, Last: batch.Through})
				batch.Hides = len(expired) > 0
				return err
			}); err != nil {
				return err
			}
			emit(batch)
			q.Above = batch.Through
		}
		return nil
	}
}

// nextWindow skips the sequences that no part can match, such as all those that have expired.
func nextWindow(ctx context.Context, engine *query.Engine, v *ledger.View, q query.Query, head int64) (iter.Seq[*schema.Record], int64, error) {
	start := head
	parts, err := engine.Candidates(ctx, v, q)
	if err != nil {
		return nil, 0, err
	}
	for _, p := range parts {
		start = min(start, p.First-1)
	}
	through := min(max(start, q.Above)+window, head)
	q.Below = through + 1
	hits, err := engine.Select(ctx, v, q)
	return func(yield func(*schema.Record) bool) {
		var r schema.Record
		for _, hit := range slices.Backward(hits) {
			if hit.Read(&r); !yield(&r) {
				return
			}
		}
	}, through, err
}

// gone counts the sequences after a position that have no retained row. Sequences are dense, so those have expired or been erased.
func gone(ctx context.Context, l *ledger.Ledger, v *ledger.View, after int64) (int64, error) {
	if after == 0 {
		return 0, nil // a first export misses nothing
	}
	missing, cutoff := v.Heads[schema.Activity]-after, v.Cutoff()
	var straddling []*ledger.Part
	parts, err := v.Parts(ctx, schema.Activity, ledger.Scope{From: cutoff, To: schema.MaxSafeInteger, First: after + 1, Last: v.Heads[schema.Activity]})
	if err != nil {
		return 0, err
	}
	for _, p := range parts {
		if p.First > after && p.Oldest >= cutoff {
			missing -= int64(p.Rows)
		} else if p.Last > after {
			straddling = append(straddling, p)
		}
	}
	err = l.Scan(ctx, straddling, func(_ *ledger.Part, r *schema.Record) {
		if r.Sequence > after && r.OccurredAt >= cutoff {
			missing--
		}
	})
	return missing, err
}
