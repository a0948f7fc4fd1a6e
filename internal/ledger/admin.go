package ledger

import (
	"context"
	"time"

	"github.com/google/uuid"

	"github.com/auditlake/auditlake/schema"
)

// AdminRecord describes something that was done to the ledger, by whom, and to how many records.
func AdminRecord(now time.Time, action schema.Action, by string, count int64) schema.Record {
	return schema.Record{
		Family: schema.Admin, Count: &count,
		Event: schema.Event{EventID: uuid.NewString(), OccurredAt: schema.MillisOf(now), Action: action, Actor: schema.Actor{ID: by}},
	}
}

// RotateKey makes another key the one that writers must use, and records that.
func (l *Ledger) RotateKey(ctx context.Context, keyID, by string) error {
	record := AdminRecord(l.Now(), schema.AdminKeyRotated, by, 0)
	record.Subject = keyID
	return l.administer(ctx, func(v *View) (*Commit, error) {
		if v.KeyID == keyID {
			return nil, nil
		}
		c := v.next()
		c.State.KeyID = keyID
		c.Add(&record)
		return c, nil
	})
}

// administer makes a commit on a current view, and takes its admin record out of the log at once.
func (l *Ledger) administer(ctx context.Context, write draft) error {
	_, err := l.View(ctx)
	if err == nil {
		err = l.boundExposure(ctx)
	}
	if err == nil {
		_, err = l.commit(ctx, write)
	}
	if err != nil {
		return err
	}
	return l.Compact(ctx, &Pass{Thorough: true})
}
