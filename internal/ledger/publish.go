package ledger

import (
	"bytes"
	"context"
	"errors"
	"slices"

	"github.com/auditlake/auditlake/internal/objstore"
)

// publish copies each sealed file to the name that its seal gave it, and then commits the new
// names. Anyone may finish or repeat this, as the bytes and the name are already decided.
func (l *Ledger) publish(ctx context.Context, v *View, staged map[Hash][]byte, work *pass) (*View, error) {
	sealed := where(v.files, func(p *Part) bool { return p.Target != "" && (work.mayOverwrite || !p.Replaces) })
	if len(sealed) == 0 {
		return v, nil
	}
	// Some published files outlive the log, so the seals that explain them must too.
	if err := l.saveCheckpoint(ctx, v); err != nil {
		return nil, err
	}
	c, keeper := l.newCompactor(v, work), l.newGuard(v)
	c.staged = staged
	if err := each(ctx, ParallelRequests, sealed, func(ctx context.Context, _ int, p *Part) error {
		copied, err := c.copyToTarget(ctx, keeper, p)
		if copied {
			final := *p
			final.Key, final.Target, final.Replaces = p.Target, "", false
			c.replace([]*Part{p}, &final)
		}
		return c.goAround(p, err)
	}); err != nil || c.edit.isEmpty() {
		return v, err
	}
	after, err := c.commit(ctx, func(*entry) {})
	if err == nil {
		work.Published += len(c.edit.Add)
	}
	return after, err
}

func (c *compactor) copyToTarget(ctx context.Context, keeper *guard, p *Part) (copied bool, err error) {
	data := c.staged[p.Hash]
	if data == nil {
		if data, err = c.Fetch(ctx, p); err != nil {
			return false, err
		}
	}
	if c.view.olderThan(distrustAfter) {
		return false, errOvertaken // the file may have expired since
	}
	if err := c.store.Create(ctx, p.Target, data); !errors.Is(err, objstore.ErrExists) {
		return err == nil, err
	}
	existing, err := c.get(ctx, p.Target)
	if same := bytes.Equal(existing, data); err != nil || same || !c.mayOverwrite {
		return same, err
	}
	if err := keeper.releaseFile(ctx, p.Target, existing); err != nil {
		return false, err
	}
	// The swap fails if the file changes after this check, so a stalled process cannot undo a later version.
	if current, err := c.View(ctx); err != nil {
		return false, err
	} else if !slices.ContainsFunc(current.files, func(listed *Part) bool { return listed.Key == p.Key }) {
		return false, errOvertaken
	}
	err = c.replaceObject(ctx, p.Target, existing, data)
	return err == nil, err
}
