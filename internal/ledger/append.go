package ledger

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	"github.com/auditlake/auditlake/internal/parallel"
	"github.com/auditlake/auditlake/schema"
)

// Batch is what one commit is to store.
type Batch struct {
	// Records must be valid. The ledger numbers and pairs them in place, and keeps them: the caller must not use them again.
	Records []schema.Record
	// KeyID names the key that made pseudonyms in the records, if any did.
	KeyID string
	// Positions are resume points to store with the records, by name. An empty one removes its name.
	Positions map[string]string
	// Signs says that origins are alive. A record that is stored says so too.
	Signs map[string]Sign
}

// Outcome is what became of a record.
type Outcome uint8

// Outcomes.
const (
	Stored Outcome = iota
	// Duplicate means that the ledger has, or has erased, a record with the same id.
	Duplicate
	// Expired means that the record is older than the retention, or of a day whose records have been deleted.
	Expired
	// Conflict means that the ledger has another context under the same execution id.
	Conflict
)

// ErrWrongKey refuses pseudonyms that would not match those already stored.
var ErrWrongKey = errors.New("the ledger's pseudonyms were made with another key")

// Append stores a batch in one commit, and returns each record's outcome once that is durable.
// After an error the batch may or may not be stored, and it is safe to append another copy of it.
func (l *Ledger) Append(ctx context.Context, batch Batch) ([]Outcome, error) {
	if err := l.boundExposure(ctx); err != nil {
		return nil, err
	}
	parallel.Rows(len(batch.Records), func(i int) { batch.Records[i].Trim() })
	crowded, err := l.isCrowded(ctx)
	if err != nil {
		return nil, err
	}
	if !crowded {
		if outcomes, err := l.commitParcels(ctx, &parcel{Batch: batch}, nil, racesPerTry); !errors.Is(err, errCrowded) {
			return outcomes, err
		}
	}
	return l.appendByInbox(ctx, batch)
}

// racesPerTry is how many races for the log a writer loses before it leaves its batch to others.
const racesPerTry = 2

// isCrowded reports whether other writers are so many that a race is not worth entering. Where there are any, it first catches up with them.
func (l *Ledger) isCrowded(ctx context.Context) (bool, error) {
	if !l.hasCompany() {
		return false, nil
	} else if l.sharing.Load() && l.metCompanyWithin(time.Second) {
		return true, nil // the inbox makes do with a view that is a few commits behind
	}
	before := l.Latest()
	v, err := l.View(ctx)
	if err != nil {
		return false, err
	} else if v.Number > before.Number {
		l.meetCompany()
	}
	return l.sharing.Load() || v.crowd() > 1, nil
}

// commitParcels commits a writer's own batch with those of others, unless it loses so many races. It returns the outcomes of its own.
func (l *Ledger) commitParcels(ctx context.Context, own *parcel, others []*parcel, races int) (outcomes []Outcome, err error) {
	var drafted *Commit
	tried := map[int64]bool{}
	after, err := l.commit(ctx, func(v *View) (_ *Commit, err error) {
		if known, taken := v.outcomesOf(own); taken {
			outcomes, drafted = known, nil
			return nil, nil
		} else if own.KeyID != "" && v.KeyID != "" && own.KeyID != v.KeyID {
			return nil, ErrWrongKey
		} else if tried[v.Number] = true; len(tried) > races {
			return nil, errCrowded
		}
		drafted, outcomes, err = l.draftParcels(ctx, v, v.admit(own, others))
		return drafted, err
	})
	if err != nil {
		return nil, err
	}
	if drafted != nil && after.dueToCompact() {
		l.compactionDue.Store(after.Number)
	}
	return outcomes[:len(own.Records)], nil
}

// admit returns a writer's own batch, and those of the others that it can commit just as their own writers would.
func (v *View) admit(own *parcel, others []*parcel) []*parcel {
	admitted, keyID, rows, cutoff := []*parcel{own}, cmp.Or(v.KeyID, own.KeyID), len(own.Records), v.Cutoff()
	for _, p := range others {
		disputed := slices.ContainsFunc(p.Records, func(r schema.Record) bool { return (r.OccurredAt < cutoff) != (r.OccurredAt < p.cutoff) })
		for name := range p.Positions {
			disputed = disputed || p.movesFrom[name] != v.Positions[name] || slices.ContainsFunc(admitted, func(other *parcel) bool {
				_, moves := other.Positions[name]
				return moves
			})
		}
		if v.awaits(p.id) && !disputed && (p.KeyID == "" || p.KeyID == cmp.Or(keyID, p.KeyID)) && rows+len(p.Records) <= MaxBatch {
			admitted, keyID, rows = append(admitted, p), cmp.Or(keyID, p.KeyID), rows+len(p.Records)
		}
	}
	return admitted
}

// draftParcels returns the outcomes of all the records in order, and nil for a commit that would change nothing.
func (l *Ledger) draftParcels(ctx context.Context, v *View, parcels []*parcel) (*Commit, []Outcome, error) {
	records := slices.Clip(parcels[0].Records)
	for _, p := range parcels[1:] {
		records = append(records, p.Records...)
	}
	parallel.Rows(len(records), func(i int) { records[i].Pair(schema.Pairing{}) }) // an earlier draft may have paired them
	l.finder.prune(v)
	outcomes, fresh, err := l.finder.deduplicate(ctx, v, records)
	if err != nil {
		return nil, nil, err
	}
	c, rest := v.next(), outcomes
	c.Add(fresh...)
	c.State.Positions, c.State.Receipts = map[string]string{}, map[string]Receipt{}
	for _, p := range parcels {
		for name, value := range p.Positions {
			if value != v.Positions[name] {
				c.State.Positions[name] = value
			}
		}
		for origin, sign := range p.Signs {
			c.hear(origin, sign)
		}
		if c.State.KeyID = cmp.Or(p.KeyID, c.State.KeyID); p.id != "" {
			c.State.Receipts[p.id] = receiptOf(rest[:len(p.Records)])
		}
		rest = rest[len(p.Records):]
	}
	if len(fresh)+len(c.State.Positions)+len(c.State.Origins)+len(c.State.Receipts) == 0 {
		return nil, outcomes, nil
	}
	c.pairings, err = l.finder.pair(ctx, v, fresh)
	return c, outcomes, err
}
