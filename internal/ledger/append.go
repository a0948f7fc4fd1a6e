package ledger

import (
	"context"
	"errors"
	"maps"
	"time"

	"github.com/google/uuid"

	"github.com/auditlake/auditlake/schema"
)

// Batch is what one commit is to store.
type Batch struct {
	// Records must be valid. The ledger numbers and pairs them in place, and keeps them: the caller must not use them again.
	Records []schema.Record
	// KeyID names the key that made pseudonyms in the records, if any did.
	KeyID string
	// Positions are resume points to store with the records, by name.
	Positions map[string]string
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
	records := batch.Records
	for i := range records {
		records[i].Trim()
	}
	var outcomes []Outcome
	var drafted *Commit
	after, err := l.commit(ctx, func(v *View) (*Commit, error) {
		for i := range records { // an earlier draft may have paired them
			records[i].Pair(&schema.Record{})
		}
		if batch.KeyID != "" && v.KeyID != "" && batch.KeyID != v.KeyID {
			return nil, ErrWrongKey
		}
		l.finder.prune(v)
		var fresh []*schema.Record
		var err error
		if outcomes, fresh, err = l.finder.deduplicate(ctx, v, records); err != nil {
			return nil, err
		}
		positions := map[string]string{}
		maps.Copy(positions, v.Positions)
		maps.Copy(positions, batch.Positions)
		if drafted = nil; len(fresh) > 0 || !maps.Equal(positions, v.Positions) {
			drafted = v.next()
			drafted.Add(fresh...)
			drafted.State.Positions = positions
			if batch.KeyID != "" {
				drafted.State.KeyID = batch.KeyID
			}
			drafted.pairings, err = l.finder.pair(ctx, v, fresh)
		}
		return drafted, err
	})
	if err != nil {
		return nil, err
	}
	if drafted != nil && after.dueToCompact() {
		l.compactionDue.Store(after.Number)
	}
	return outcomes, nil
}

// AdminRecord describes something that was done to the ledger, by whom, and to how many records.
func AdminRecord(now time.Time, action schema.Action, by string, count int64) schema.Record {
	return schema.Record{
		Family: schema.Admin, Count: &count,
		Event: schema.Event{EventID: uuid.NewString(), OccurredAt: schema.MillisOf(now), Action: action, Actor: schema.Actor{ID: by}},
	}
}

// RotateKey makes another key the one that writers must use, and records that.
func (l *Ledger) RotateKey(ctx context.Context, keyID, by string) error {
	if err := l.boundExposure(ctx); err != nil {
		return err
	}
	record := AdminRecord(l.Now(), schema.AdminKeyRotated, by, 0)
	record.Subject = keyID
	if _, err := l.commit(ctx, func(v *View) (*Commit, error) {
		if v.KeyID == keyID {
			return nil, nil
		}
		e := v.next()
		e.State.KeyID = keyID
		e.Add(&record)
		return e, nil
	}); err != nil {
		return err
	}
	return l.Compact(ctx, &Pass{Thorough: true})
}
