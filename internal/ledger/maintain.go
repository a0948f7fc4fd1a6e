package ledger

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"sync"

	"github.com/auditlake/auditlake/internal/objstore"
	"github.com/auditlake/auditlake/schema"
)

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

// pass is one round of work on a ledger's files.
type pass struct {
	// thorough insists on finishing, and publishes past days although late rows are still arriving.
	thorough bool
	// mayOverwrite replaces published files with their newer versions, which only maintenance has the right to.
	mayOverwrite bool

	mu sync.Mutex
	Report
	// damage names one of the objects that the work had to go around.
	damage error
}

// passOver notes damage, which does not stop the rest of the work, and returns any other error.
func (p *pass) passOver(err error) error {
	if !isMendable(err) {
		return err
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.damage == nil || err.Error() < p.damage.Error() { // so that every pass names the same
		p.damage = err
	}
	return nil
}

// confirm repeats work until it meets no damage, or the same as before. Damage that passes was another process's work.
func (p *pass) confirm(work func() error) error {
	var previous error
	for range attempts {
		p.damage = nil
		if err := work(); err != nil || p.damage == nil || isFinal(p.damage, previous) {
			return err
		}
		previous = p.damage
	}
	return nil
}

// Maintain does what [Ledger.Compact] does, then removes expired days and
// replaced objects and finishes any erasure. Any number of processes may run it at once.
func (l *Ledger) Maintain(ctx context.Context) (Report, error) {
	work := &pass{thorough: true, mayOverwrite: true}
	maintain := func() error { return l.maintain(ctx, work) }
	err := work.confirm(maintain)
	if objstore.IsFull(err) {
		if err = l.freeSpace(ctx, work); err == nil {
			err = work.confirm(maintain)
		}
	}
	if work.DeferredUntil != 0 {
		l.logDeferral(work.DeferredUntil)
		if objstore.IsFull(err) {
			err = fmt.Errorf("%w; auditlake maintain --delete-now deletes the expired records without waiting", err)
		}
	}
	return work.Report, cmp.Or(err, work.damage)
}

func (l *Ledger) maintain(ctx context.Context, work *pass) error {
	return l.retryEdit(ctx, func(*View) error {
		work.damage = nil
		if err := work.passOver(l.adoptPolicy(ctx)); err != nil {
			return err
		}
		// Publishing comes first, so that rows are counted in rollups before they expire.
		if err := l.compact(ctx, work); err != nil {
			return err
		}
		if err := work.passOver(l.pinPolicy(ctx, l.cached())); err != nil {
			return err
		}
		v := l.cached()
		x, err := l.planExpiry(ctx, v)
		if err == nil {
			err = l.expire(ctx, v, x, work)
		}
		if err = work.passOver(err); err == nil {
			err = l.sweep(ctx, l.cached(), x.retained, work)
		}
		return err
	})
}

// pinPolicy makes the retention that a ledger of format 1 has recorded its policy. A short one could be a forgery, so it waits for an operator.
func (l *Ledger) pinPolicy(ctx context.Context, v *View) error {
	if v.PolicyHash != (Hash{}) || v.Retention() < DefaultRetention {
		return nil
	}
	if p, err := l.policyFor(ctx, v); err != nil || p.RetentionMs != 0 {
		return err
	}
	err := l.SetRetention(ctx, PolicyChange{Retention: v.Retention(), By: "upgrade"})
	if _, lengthened := errors.AsType[*ShorteningError](err); lengthened {
		return nil
	}
	return err
}

// freeSpace deletes what it can without creating anything. The next commit finds the expired files lapsed.
func (l *Ledger) freeSpace(ctx context.Context, work *pass) error {
	v, err := l.View(ctx)
	if err != nil {
		return err
	}
	x, err := l.planExpiry(ctx, v)
	if err != nil {
		return err
	}
	work.DeferredUntil = x.deferred.until()
	s := &sweeper{guard: l.newGuard(v), pass: work}
	for _, p := range x.files(v) {
		if err := s.delete(ctx, p.Key); err != nil {
			return err
		}
	}
	if err := l.sweep(ctx, v, x.retained, work); !objstore.IsFull(err) && !errors.Is(err, errOvertaken) {
		return err
	}
	return nil
}
