package ledger

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	"github.com/go-json-experiment/json"

	"github.com/auditlake/auditlake/internal/objstore"
	"github.com/auditlake/auditlake/internal/parquet"
	"github.com/auditlake/auditlake/schema"
)

const (
	// routineDays is how many days may expire at once and be deleted straight away.
	// More than that is the mark of a mistake, be it in the policy or in a clock.
	routineDays = 2
	// deferralDays is how long there is to take such a mistake back.
	deferralDays = 7
)

// Deferral puts off all deletion of expired records for a week.
type Deferral struct {
	// Before is the first day that was retained when it began.
	Before schema.Day    `json:"before"`
	Since  schema.Millis `json:"since"`
}

// until is zero for no deferral.
func (d *Deferral) until() schema.Millis {
	if d == nil {
		return 0
	}
	return d.Since.Add(deferralDays * day)
}

func (e *entry) deferExpiry(d *Deferral, records int64) {
	record := AdminRecord(d.Since.Time(), schema.AdminExpiryDeferred, "maintenance", records)
	record.Subject = d.until().String()
	e.State.Deferred = d
	e.add(&record)
}

func (l *Ledger) logDeferral(until schema.Millis) {
	l.options.Log.Warn("many records have expired at once, so they are hidden and not deleted yet: "+
		"if that is a mistake, restore the policy or the clock", "deletion", until.String())
}

// firstRetainedDay waits for the slowest clock, whose reader would miss the rows of a day that was deleted sooner.
func (l *Ledger) firstRetainedDay(retention time.Duration) schema.Day {
	return l.now().Add(-clockSpread - retention).Day()
}

// expiry is what maintenance may do about old records now.
type expiry struct {
	// The days before retained have expired, and those before deletable may be deleted.
	retained, deletable schema.Day
	// deferred is the deferral that is in force afterwards.
	deferred *Deferral
}

// planExpiry follows the policy, and not a shorter retention in a commit, which could be a gateway's forgery.
func (l *Ledger) planExpiry(ctx context.Context, v *View) (expiry, error) {
	policy, err := l.policyFor(ctx, v)
	if err != nil {
		return expiry{}, err
	}
	retained := l.firstRetainedDay(max(v.Retention(), cmp.Or(policy.Retention(), DefaultRetention)))
	everything := expiry{retained, retained, nil}
	var waited schema.Day
	switch d := v.Deferred; {
	case l.options.DeleteNow:
		return everything, nil
	case d == nil || retained < d.Before-1: // the clock has been put back
	case l.now() < d.until():
		return expiry{retained, 0, d}, nil
	case retained <= d.Before+deferralDays+routineDays:
		return everything, nil
	default:
		waited = d.Before
	}
	if slices.ContainsFunc(v.parts(), func(p *Part) bool { return p.expiresBefore(retained-routineDays) && p.Day >= waited }) {
		return expiry{retained, waited, &Deferral{retained, l.now()}}, nil
	}
	return everything, nil
}

// files returns those that may be deleted. A file that is not sealed yet is in no rollup, so it waits.
func (x expiry) files(v *View) []*Part {
	return where(v.files, func(p *Part) bool { return p.expiresBefore(x.deletable) && p.Sealed() })
}

// expire closes the days that may be deleted and takes their files off the list. It also brings the summaries up to date.
func (l *Ledger) expire(ctx context.Context, v *View, x expiry, work *pass) error {
	expired, c := x.files(v), l.newCompactor(v, work)
	c.drop(expired...)
	if err := l.allowDeletion(ctx, v.closedDays().before(x.retained).with(c.closed...)); err != nil {
		return err
	}
	if err := work.passOver(l.summarize(ctx, v, &c.edit)); err != nil {
		return err
	}
	work.DeferredUntil = x.deferred.until()
	if c.edit.isEmpty() && x.deferred == v.Deferred {
		return nil
	}
	after, err := c.commit(ctx, func(e *entry) {
		e.State.Deferred = x.deferred
		if v.Deferred != nil && x.deferred != v.Deferred || l.options.DeleteNow && len(expired) > 0 {
			e.add(new(AdminRecord(l.Now(), schema.AdminExpiryEnded, "maintenance", auditRows(expired))))
		}
		if x.deferred != nil && x.deferred != v.Deferred {
			waiting := where(v.parts(), func(p *Part) bool { return p.expiresBefore(x.retained) && p.Day >= x.deletable })
			e.deferExpiry(x.deferred, auditRows(waiting))
		}
	})
	if err != nil {
		return err
	}
	if work.Expired += int(auditRows(expired)); after.logIsFull() {
		return l.compact(ctx, work)
	}
	return l.saveCheckpoint(ctx, after)
}

func auditRows(parts []*Part) (rows int64) {
	for _, p := range parts {
		if slices.Contains(auditFamilies, p.Family) {
			rows += int64(p.Rows)
		}
	}
	return rows
}

// closedDays returns the days whose records have been deleted. Format 1 kept only the end of them.
func (v *View) closedDays() Days {
	if v.ID != "" {
		return v.Closed
	}
	if counted := daysOf(v.all(schema.Rollups)).before(v.ExpiredBefore); len(counted) > 0 {
		return Days{{counted[0].First, v.ExpiredBefore - 1}}
	}
	return nil
}

// expiredDays lists the days that maintenance has found to be past the policy. It is under history/, where a gateway
// cannot write, and lets their last objects be deleted even if the policy has been lengthened since.
type expiredDays struct {
	Format int  `json:"format"`
	Days   Days `json:"days"`
}

func (l *Ledger) readExpiredDays(ctx context.Context) (days Days, stored []byte, err error) {
	stored, err = l.store.Get(ctx, expiredDaysKey)
	if errors.Is(err, objstore.ErrNotFound) {
		return nil, nil, nil
	} else if err != nil {
		return nil, nil, err
	}
	var list expiredDays
	if err := cmp.Or(json.Unmarshal(stored, &list), parquet.CheckFormat(list.Format)); err != nil {
		return nil, stored, damaged(expiredDaysKey, err)
	}
	return list.Days, stored, nil
}

// allowDeletion also replaces a list that is damaged.
func (l *Ledger) allowDeletion(ctx context.Context, days Days) error {
	if len(days) == 0 {
		return nil
	}
	allowed, stored, err := l.readExpiredDays(ctx)
	if days = allowed.with(days...); err != nil && !isMendable(err) || slices.Equal(days, allowed) {
		return err
	}
	return l.replaceObject(ctx, expiredDaysKey, stored, marshal(expiredDays{parquet.Format, days}))
}

// Lapsed reports whether an error in reading a part only means that its day has expired, and that
// lifecycle rules, or maintenance on a full disk, removed its file before any commit said so.
func (v *View) Lapsed(p *Part, err error) bool {
	gone := errors.Is(err, errMissing) || p.Target != "" && errors.Is(err, errOtherFile) // the file under Target is an older version
	return gone && p.expiresBefore(v.Cutoff().Day())
}

// dropLapsed takes the files that have lapsed off the list, before a longer retention makes them count as missing.
func (c *compactor) dropLapsed(ctx context.Context) error {
	if c.view.torn || slices.ContainsFunc(c.view.parts(), func(p *Part) bool { return !p.Sealed() && p.expiresBefore(c.view.Cutoff().Day()) }) {
		if err := c.compactAround(ctx); err != nil || c.cached().Generation != c.view.Generation {
			return cmp.Or(err, errOvertaken)
		}
	}
	expired := where(c.view.files, func(p *Part) bool { return p.expiresBefore(c.view.Cutoff().Day()) })
	return each(ctx, ParallelRequests, expired, func(ctx context.Context, _ int, p *Part) error {
		found, err := c.store.List(ctx, folderOf(p.Key), "", 0)
		if err == nil && !slices.ContainsFunc(found, func(o objstore.Object) bool { return o.Key == p.Key }) {
			if _, err := c.Fetch(ctx, p); c.view.Lapsed(p, err) {
				c.drop(p)
			}
		}
		return err
	})
}
