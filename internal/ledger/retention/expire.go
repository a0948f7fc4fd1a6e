package retention

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	"github.com/auditlake/auditlake/internal/ledger"
	"github.com/auditlake/auditlake/internal/ledger/layout"
	"github.com/auditlake/auditlake/internal/objstore"
	"github.com/auditlake/auditlake/internal/parallel"
	"github.com/auditlake/auditlake/internal/parquet"
	"github.com/auditlake/auditlake/schema"
)

// routineDays is how many days may expire at once and be deleted straight away.
// More than that is the mark of a mistake, be it in the policy or in a clock.
const routineDays = 2

func deferExpiry(c *ledger.Commit, d *ledger.Deferral, records int64) {
	record := ledger.AdminRecord(d.Since.Time(), schema.AdminExpiryDeferred, "maintenance", records)
	record.Subject = d.Until().String()
	c.State.Deferred = d
	c.Add(&record)
}

// logDeferral speaks once in a run of maintenance, which may both begin a deferral and find it in force.
func (k *Keeper) logDeferral(until schema.Millis) {
	if now := k.NowMillis(); now < schema.Millis(k.warnedAt.Swap(int64(now))).Add(time.Minute) {
		return
	}
	k.Log().Warn("many records have expired at once, so they are hidden and not deleted yet: "+
		"if that is a mistake, restore the policy or the clock", "deletion", until.String())
}

// firstRetainedDay waits for the slowest clock, whose reader would miss the rows of a day that was deleted sooner.
func (k *Keeper) firstRetainedDay(retention time.Duration) schema.Day {
	return k.NowMillis().Add(-ledger.ClockSpread - retention).Day()
}

// partsBefore returns the parts, of the families that expire, whose days are before one.
func partsBefore(ctx context.Context, v *ledger.View, end schema.Day) (ledger.Parts, error) {
	return partsOf(ctx, v, slices.DeleteFunc(slices.Clone(schema.Families), func(f schema.Family) bool { return !f.Expires() }), ledger.During(0, end.Start()-1))
}

func partsOf(ctx context.Context, v *ledger.View, families []schema.Family, scope ledger.Scope) (all ledger.Parts, err error) {
	for _, family := range families {
		parts, err := v.Parts(ctx, family, scope)
		if err != nil {
			return nil, err
		}
		all = append(all, parts...)
	}
	return all, nil
}

// expiry is what maintenance may do about old records now.
type expiry struct {
	// The days before retained have expired. Some of their parts may be deleted, and the rest wait.
	retained           schema.Day
	deletable, waiting ledger.Parts
	// deferred is the deferral that is in force afterwards.
	deferred *ledger.Deferral
}

// planExpiry follows the policy, unless it is given a shorter retention. A shorter one in a commit could be a gateway's forgery.
func (k *Keeper) planExpiry(ctx context.Context, v *ledger.View, shorter time.Duration) (x expiry, err error) {
	policy, err := k.PolicyFor(ctx, v)
	if err != nil {
		return x, err
	}
	x.retained = k.firstRetainedDay(cmp.Or(shorter, max(v.Retention(), cmp.Or(policy.Retention(), k.options.Retention, ledger.DefaultRetention))))
	expired, err := partsBefore(ctx, v, x.retained)
	if err != nil {
		return expiry{}, err
	}
	deletable := x.retained
	if !k.options.DeleteNow {
		deletable, x.deferred = k.deferralFor(v.Deferred, x.retained, expired.Days())
	}
	// A file that is not sealed yet is in no rollup, so it waits.
	x.deletable = expired.Where(func(p *ledger.Part) bool { return p.ExpiresBefore(deletable) && p.Sealed() })
	x.waiting = expired.Where(func(p *ledger.Part) bool { return p.Day >= deletable })
	return x, nil
}

// deferralFor returns the day before which expired days may be deleted, and the deferral that holds the others back.
func (k *Keeper) deferralFor(d *ledger.Deferral, retained schema.Day, expired ledger.Days) (schema.Day, *ledger.Deferral) {
	now := k.NowMillis()
	next := &ledger.Deferral{Before: retained, Since: now}
	var waited schema.Day
	switch {
	case d == nil || retained < d.Before-1: // the clock has been put back
	case now < d.Until():
		return 0, d
	case d.Doubted:
	case retained <= d.Before+ledger.DeferralDays+routineDays:
		return retained, nil
	case k.Store().Time().IsZero():
		// Maintenance that runs seldom looks just like a clock that has leapt, so without the store's clock it takes two runs.
		waited, next.Overdue = d.Overdue, d.Before
	default:
		waited = d.Before
	}
	if len(expired.Common(ledger.Days{{First: waited, Last: retained - routineDays - 1}})) > 0 {
		return waited, next
	}
	return retained, nil
}

// expire closes the days that may be deleted and takes their files off the list. It returns the first day that the policy retains.
func (m *maintenance) expire(ctx context.Context, v *ledger.View) (schema.Day, error) {
	x, err := m.planExpiry(ctx, v, 0)
	if err == nil {
		err = m.allowDeletion(ctx, v.ClosedDays().Before(x.retained).With(x.deletable.Days()...))
	}
	if m.report.DeferredUntil = x.deferred.Until(); err != nil || len(x.deletable) == 0 && x.deferred == v.Deferred {
		return x.retained, err
	}
	edit, recorded := v.NewEdit(m.pass), false
	edit.Drop(x.deletable...)
	if _, err := edit.Commit(ctx, func(c *ledger.Commit) {
		if v.Deferred != nil && x.deferred != v.Deferred || m.options.DeleteNow && len(x.deletable) > 0 {
			c.State.Deferred = nil
			c.Add(new(ledger.AdminRecord(m.Now(), schema.AdminExpiryEnded, "maintenance", auditRows(x.deletable))))
		}
		if x.deferred != nil && x.deferred != v.Deferred {
			deferExpiry(c, x.deferred, auditRows(x.waiting))
		}
		recorded = len(c.Records) > 0
	}); err != nil {
		return x.retained, err
	}
	if m.report.Expired += int(auditRows(x.deletable)); recorded {
		err = m.Compact(ctx, m.pass) // admin records outlive the log, so they do not wait in it
	}
	return x.retained, err
}

func auditRows(parts ledger.Parts) int64 {
	return int64(parts.Where(func(p *ledger.Part) bool { return p.Family.IsAudit() }).Rows())
}

// expiredDays lists the days that maintenance has found to be past the policy. It is under history/, where a gateway
// cannot write, and lets their last objects be deleted even if the policy has been lengthened since.
type expiredDays struct {
	Format int         `json:"format"`
	Days   ledger.Days `json:"days"`
}

// ExpiredDays reads that list, and also returns its object.
func (k *Keeper) ExpiredDays(ctx context.Context) (days ledger.Days, stored []byte, err error) {
	stored, err = k.Store().Get(ctx, layout.ExpiredDays)
	if errors.Is(err, objstore.ErrNotFound) {
		return nil, nil, nil
	} else if err != nil {
		return nil, nil, err
	}
	var list expiredDays
	if err := ledger.Unmarshal(stored, &list, &list.Format); err != nil {
		return nil, stored, ledger.Damaged(layout.ExpiredDays, err)
	}
	return list.Days, stored, nil
}

// allowDeletion also replaces a list that is damaged.
func (k *Keeper) allowDeletion(ctx context.Context, days ledger.Days) error {
	if len(days) == 0 {
		return nil
	}
	allowed, stored, err := k.ExpiredDays(ctx)
	if days = allowed.With(days...); err != nil && !ledger.IsMendable(err) || slices.Equal(days, allowed) {
		return err
	}
	return k.Overwrite(ctx, layout.ExpiredDays, stored, ledger.Marshal(expiredDays{parquet.Format, days}))
}

// dropLapsed takes the files that have lapsed off the list, before a longer retention makes them count as missing.
func (k *Keeper) dropLapsed(ctx context.Context, v *ledger.View, edit *ledger.Edit) error {
	expired, err := partsBefore(ctx, v, v.Cutoff().Day())
	if err != nil {
		return err
	}
	if slices.ContainsFunc(expired, func(p *ledger.Part) bool { return !p.Sealed() }) {
		if err := k.Compact(ctx, &ledger.Pass{Thorough: true}); err != nil || k.Latest().Generation != v.Generation {
			return cmp.Or(err, ledger.ErrOvertaken)
		}
	}
	return parallel.Each(ctx, parallel.Requests, expired, func(ctx context.Context, _ int, p *ledger.Part) error {
		found, err := k.Store().List(ctx, layout.Folder(p.Key), "", 0)
		if err == nil && !slices.Contains(keysOf(found), p.Key) {
			if _, err := k.Fetch(ctx, p); v.Lapsed(p, err) {
				edit.Drop(p)
			}
		}
		return err
	})
}
