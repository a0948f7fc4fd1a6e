package ledger

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	"github.com/auditlake/auditlake/internal/ledger/layout"
	"github.com/auditlake/auditlake/internal/parquet"
	"github.com/auditlake/auditlake/schema"
)

// Lifecycle rules remove old objects of the log whether or not a checkpoint covers them. This file keeps
// that from taking a retained row with it, and from letting a sequence be given out twice.

// maxExposure is the longest stretch of commits that may depend on each other
// outside a checkpoint. Lifecycle rules then cannot remove the first of them
// while a row of the last is retained.
const maxExposure = 13 * time.Hour

func (v *View) exposedFor(d time.Duration) bool {
	return v.lapsed || v.exposedSince != 0 && v.ledger.NowMillis() >= v.exposedSince.Add(d)
}

// IsExposed reports whether the log must be compacted soon, since commits are refused otherwise.
func (v *View) IsExposed() bool { return v.exposedFor(maxExposure - distrustAfter) }

// boundExposure does that in good time.
func (l *Ledger) boundExposure(ctx context.Context) (err error) {
	v := l.Latest()
	if v == nil || v.olderThan(reloadAfter) {
		if v, err = l.View(ctx); err != nil {
			return err
		}
	}
	if !v.IsExposed() {
		return nil
	}
	return l.Compact(ctx, &Pass{Thorough: true})
}

// atRest is true where no commit can follow without a sign of [Ledger.markResumed]. Format 1 left no signs.
func (v *View) atRest() bool { return v.Resting || v.ID == "" }

// markResumed leaves the sign that commits may follow a view at rest.
func (l *Ledger) markResumed(ctx context.Context, v *View) error {
	return l.Put(ctx, layout.Resumed(v.Number), Marshal(Marker{Format: parquet.Format}))
}

// mayHaveLapsed reports whether later commits can have been made, and removed since. That takes
// a writer that did not close, and then no writer or maintenance for longer than the retention.
func (v *View) mayHaveLapsed(ctx context.Context) (bool, error) {
	if !v.Outlived(v.At) {
		return false, nil
	}
	sign, name, err := v.ledger.newest(ctx, layout.ResumedFolder, layout.KindResumed)
	if err == nil && v.Number == 0 && sign.Key != "" {
		_, err = v.ledger.Exists(ctx) // for its retention
	}
	ended := v.atRest() && v.Number == v.checkpoint && name.Number < v.Number
	// A young sign says that the commits after it are still there, unless the view has not come as far as the sign.
	if err != nil || ended || sign.Age <= v.Retention() && name.Number <= v.Number {
		return false, err
	} else if !v.ledger.store.Time().IsZero() {
		return true, nil
	}
	// A folder has no such rules unless someone has added them, and its clock may be wrong.
	if _, err = v.ledger.Get(ctx, layout.Log(v.Number)); errors.Is(err, ErrMissing) {
		return true, nil
	}
	return false, err
}

// Restart is the number of the commit that follows a lapse.
type Restart struct {
	Format int   `json:"format"`
	Number int64 `json:"number"`
}

// ReadRestart reads such an object.
func (l *Ledger) ReadRestart(ctx context.Context, key string) (r Restart, err error) {
	data, err := l.Get(ctx, key)
	if err != nil {
		return r, err
	}
	return r, Damaged(key, Unmarshal(data, &r, &r.Format))
}

// agreeOnNumber returns a lapsed view that stands just before the next commit. While lifecycle rules are at
// work, two processes can see different ends of the log. So the first of them says which number they all race for.
func (v *View) agreeOnNumber(ctx context.Context) (*View, error) {
	l := v.ledger
	agreed, next, err := v.lastRestart(ctx)
	if err == nil && next != "" {
		if err = l.Put(ctx, next, Marshal(Restart{parquet.Format, max(agreed.Number, v.Number+1)})); err == nil {
			agreed, err = l.ReadRestart(ctx, next)
		}
	}
	usable := agreed.Number == v.Number+1
	if err == nil && agreed.Number > v.Number+1 { // the commits in between must be gone, and not just newer than the view
		usable, err = v.isStillTheEnd(ctx)
	}
	if err != nil || !usable {
		return nil, cmp.Or(err, ErrOvertaken)
	}
	before := *v
	before.Number, before.RetentionMs = agreed.Number-1, v.Retention().Milliseconds()
	return &before, nil
}

// lastRestart returns the newest agreement. If that binds nobody, it also returns the key for the next.
func (v *View) lastRestart(ctx context.Context) (last Restart, next string, err error) {
	l := v.ledger
	object, name, err := l.newest(ctx, layout.RestartFolder, layout.KindRestart)
	if next = layout.Restart(name.Number + 1); err != nil || object.Key == "" {
		return last, next, err
	}
	switch last, err = l.ReadRestart(ctx, object.Key); {
	case IsMendable(err):
		return Restart{}, next, nil
	case err != nil || object.Age > LogGrace: // it is of an earlier lapse
		return last, next, err
	case last.Number > v.Number:
		return last, "", nil
	}
	// Either the view's last commits are gone by now, or a frozen process has written what it saw long ago.
	if stands, err := v.isStillTheEnd(ctx); !stands {
		return last, "", err
	}
	return last, next, nil
}

func (v *View) isStillTheEnd(ctx context.Context) (bool, error) {
	current, err := v.ledger.Reload(ctx)
	return err == nil && current.lapsed && current.Number == v.Number, err
}

// Losses returns what the next commit will give up, if commits have lapsed: the gaps in the chain, and the rows that were not compacted.
func (v *View) Losses() (lost []Loss) {
	if !v.lapsed {
		return nil
	}
	numbers, previous := append(slices.Clone(v.forgone), v.Number), v.checkpoint
	links, _ := v.RecentLinks() // if those are forged, verify names the gaps
	for _, k := range links {
		if k.Number > previous+1 {
			numbers = append(numbers, k.Number-1)
		}
		previous = k.Number
	}
	slices.Sort(numbers)
	for _, number := range slices.Compact(numbers) {
		lost = append(lost, Loss{Commit: number})
	}
	return lost
}

// skipLapsed moves the heads past every sequence that lapsed commits can have given out, and records that.
// It skips one for each millisecond, so it also passes an earlier skip that has lapsed in its turn.
func (c *Commit) skipLapsed() {
	for _, family := range schema.Families {
		if family != schema.Rollups { // none is published before a checkpoint covers it
			c.State.Heads[family] += int64(max(0, c.Link.At-c.Link.PrevAt))
		}
	}
	c.Link.Lost = c.base.Losses()
	c.Add(new(AdminRecord(c.Link.At.Time(), schema.AdminLapsed, "lifecycle rules", 0)))
}
