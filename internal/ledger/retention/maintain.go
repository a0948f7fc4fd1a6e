// Package retention decides what a ledger keeps: it holds the policy, and it expires, erases and sweeps.
//
// A gateway's credentials can create commits, so nothing here destroys a row because a commit says so.
package retention

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/auditlake/auditlake/internal/ledger"
	"github.com/auditlake/auditlake/internal/ledger/summary"
	"github.com/auditlake/auditlake/internal/objstore"
	"github.com/auditlake/auditlake/internal/parallel"
	"github.com/auditlake/auditlake/schema"
)

const day = 24 * time.Hour

// Options are the settings of one process.
type Options struct {
	// Retention, if set, is the policy of a ledger that [Keeper.Prepare] creates, and lengthens that of another. It never shortens one.
	Retention time.Duration
	// DeleteNow has maintenance delete whatever has expired, without the week in which a mistake can be taken back.
	DeleteNow bool
}

// Keeper is a ledger with its policy and its maintenance. It is safe for concurrent use.
type Keeper struct {
	*ledger.Ledger
	options Options
	// noted is true once the process has said that its retention setting has no effect.
	noted atomic.Bool
	// warnedAt is when it last logged a deferral.
	warnedAt atomic.Int64
}

// New makes no request.
func New(l *ledger.Ledger, options Options) *Keeper { return &Keeper{Ledger: l, options: options} }

// Report says what maintenance did.
type Report struct {
	// Published counts the files that were given their final names.
	Published int `json:"published"`
	// Expired counts the records that were removed for their age.
	Expired int `json:"expired"`
	// Deleted counts objects: expired files, and those that newer ones had replaced.
	Deleted int `json:"deleted"`
	// DeferredUntil is when the records that have expired all at once will be deleted.
	DeferredUntil schema.Millis `json:"deferredUntil,omitzero"`
}

// Publish takes up a changed policy, compacts the log and publishes what is due. It only reads and
// creates objects. It goes around a damaged object, and names that in its error at the end.
func (k *Keeper) Publish(ctx context.Context) error {
	return k.publish(ctx, &ledger.Pass{Thorough: true})
}

// PublishAll is Publish with the right to overwrite, so that it also publishes the files that late rows have gone into.
func (k *Keeper) PublishAll(ctx context.Context) error { return k.publish(ctx, k.overwritingPass()) }

func (k *Keeper) publish(ctx context.Context, pass *ledger.Pass) error {
	err := pass.Confirm(func() error {
		if err := pass.PassOver(k.adoptPolicy(ctx)); err != nil {
			return err
		}
		return k.Compact(ctx, pass)
	})
	return cmp.Or(err, pass.Damage())
}

func (k *Keeper) overwritingPass() *ledger.Pass {
	var mu sync.Mutex
	var guard *Guard
	return &ledger.Pass{Thorough: true, Release: func(ctx context.Context, v *ledger.View, key string, old []byte) error {
		mu.Lock()
		if guard == nil || guard.view != v {
			guard = NewGuard(k.Ledger, v, nil)
		}
		current := guard
		mu.Unlock()
		return current.releaseFile(ctx, key, old)
	}}
}

// maintenance is one run of [Keeper.Maintain].
type maintenance struct {
	*Keeper
	pass    *ledger.Pass
	report  Report
	deleted atomic.Int64
}

// Maintain does what [Keeper.PublishAll] does, finishes any erasure, removes expired days and
// replaced objects, and brings the summaries up to date. Any number of processes may run it at once.
func (k *Keeper) Maintain(ctx context.Context) (Report, error) {
	m := &maintenance{Keeper: k, pass: k.overwritingPass()}
	run := func() error { return k.RetryEdit(ctx, func(*ledger.View) error { return m.run(ctx) }) }
	err := m.pass.Confirm(run)
	for try := 0; objstore.IsFull(err) && try < 3; try++ { // the work that freed space allows leaves more to delete
		if err = m.freeSpace(ctx, 0); err == nil {
			err = m.pass.Confirm(run)
		}
	}
	if m.report.DeferredUntil != 0 {
		k.logDeferral(m.report.DeferredUntil)
		if objstore.IsFull(err) {
			err = fmt.Errorf("%w; auditlake maintain --delete-now deletes the expired records without waiting", err)
		}
	}
	m.report.Published, m.report.Deleted = m.pass.Published, int(m.deleted.Load())
	return m.report, cmp.Or(err, m.pass.Damage())
}

func (m *maintenance) run(ctx context.Context) error {
	m.pass.Restart()
	var retained schema.Day
	for _, step := range []func() error{
		func() error { return m.adoptPolicy(ctx) },
		func() error { return m.Compact(ctx, m.pass) }, // before expiry, so that rows are counted in rollups first
		func() error { return m.pinPolicy(ctx, m.Latest()) },
		func() (err error) {
			retained, err = m.expire(ctx, m.Latest())
			return err
		},
		func() error { return unlessOvertaken(m.upgradeFiles(ctx, m.Latest())) },
		func() error { return unlessOvertaken(summary.Update(ctx, m.Ledger, m.Latest())) },
		func() error { return m.sweep(ctx, m.Latest(), retained) },
	} {
		if err := m.pass.PassOver(step()); err != nil {
			return err
		}
	}
	return nil
}

// unlessOvertaken leaves work that only serves speed to the next run, if writers are too busy for it now.
func unlessOvertaken(err error) error {
	if errors.Is(err, ledger.ErrOvertaken) {
		return nil
	}
	return err
}

// upgradeRows bounds the rows that one run of maintenance rewrites in the current format.
const upgradeRows = 2_000_000

func (m *maintenance) upgradeFiles(ctx context.Context, v *ledger.View) error {
	outdated := v.Outdated().Where(func(p *ledger.Part) bool { return !p.ExpiresBefore(v.Cutoff().Day()) })
	if len(outdated) == 0 {
		return nil
	}
	edit, first := v.NewEdit(m.pass), parallel.Batches(outdated, upgradeRows, func(p *ledger.Part) int { return max(p.Rows, upgradeRows/1000) })[0]
	if err := parallel.Each(ctx, parallel.Workers(), first, func(ctx context.Context, _ int, p *ledger.Part) error {
		return edit.Upgrade(ctx, p)
	}); err != nil || edit.IsEmpty() {
		return err
	}
	if _, err := edit.Commit(ctx, func(*ledger.Commit) {}); err != nil {
		return err
	}
	return m.Compact(ctx, m.pass)
}

// freeSpace deletes what it can without creating anything, under the policy or else a shorter retention. The next commit finds the expired files lapsed.
func (m *maintenance) freeSpace(ctx context.Context, shorter time.Duration) error {
	v, err := m.View(ctx)
	if err != nil {
		return err
	}
	x, err := m.planExpiry(ctx, v, shorter)
	if err != nil {
		return err
	}
	m.report.DeferredUntil = x.deferred.Until()
	if err := m.delete(ctx, v, slices.Sorted(maps.Keys(x.deletable.ByKey()))...); err != nil {
		return err
	}
	if err := m.sweep(ctx, v, x.retained); !objstore.IsFull(err) && !errors.Is(err, ledger.ErrOvertaken) {
		return m.pass.PassOver(err)
	}
	return nil
}
