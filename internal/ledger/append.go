package ledger

import (
	"cmp"
	"context"
	"errors"
	"math"
	"slices"
	"time"

	"github.com/auditlake/auditlake/internal/objstore"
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
func (l *Ledger) Append(ctx context.Context, batch Batch) (outcomes []Outcome, err error) {
	if err := l.boundExposure(ctx); err != nil {
		return nil, err
	}
	for i := range batch.Records {
		batch.Records[i].Trim()
	}
	own, v := &parcel{Batch: batch}, l.cached()
	// The inbox makes do with a view that is a few commits behind.
	if l.hasCompany() && (!l.crowded.Load() || !l.metCompanyWithin(time.Second)) {
		before := v.Number
		if v, err = l.View(ctx); err != nil {
			return nil, err
		} else if v.Number > before {
			l.meetCompany()
		}
	}
	if err = errCrowded; !l.hasCompany() || !l.crowded.Load() && v.crowd() <= 1 {
		outcomes, err = l.commitParcels(ctx, own, nil, 2)
	}
	if errors.Is(err, errCrowded) {
		outcomes, err = l.appendByInbox(ctx, own)
	}
	if errors.Is(err, objstore.ErrDenied) && own.id != "" { // credentials that predate the inbox
		return l.commitParcels(ctx, own, nil, math.MaxInt)
	}
	return outcomes, err
}

// commitParcels commits a writer's own batch with those of others, unless it loses so many races. It returns the outcomes of its own.
func (l *Ledger) commitParcels(ctx context.Context, own *parcel, others []*parcel, races int) (outcomes []Outcome, err error) {
	var drafted *Commit
	tried := map[int64]bool{}
	after, err := l.commit(ctx, func(v *View) (_ *Commit, err error) {
		if receipt, taken := v.Receipts[own.id]; taken {
			outcomes, drafted = receipt.outcomes(len(own.Records)), nil
			l.crowded.Store(true)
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
		if v.awaits(p.id) && !disputed && (p.KeyID == "" || p.KeyID == cmp.Or(keyID, p.KeyID)) && rows <= MaxBatch {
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
	for i := range records { // an earlier draft may have paired them
		records[i].Pair(&schema.Record{})
	}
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
