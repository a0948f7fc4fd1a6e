package ledger

import (
	"bytes"
	"context"
	"errors"
	"slices"

	"github.com/auditlake/auditlake/internal/objstore"
	"github.com/auditlake/auditlake/internal/parallel"
)

// publish copies each sealed file to the name that its seal gave it, and then commits the new names. Anyone may finish or
// repeat this, as the bytes and the name are already decided. Some published files outlive the log, so a checkpoint must cover the seals.
func (v *View) publish(ctx context.Context, pass *Pass, staged map[Hash][]byte) error {
	sealed := v.catalog.Files.Where(func(p *Part) bool { return p.Target != "" && (pass.Release != nil || !p.Replaces) })
	e := v.NewEdit(pass)
	e.staged = staged
	for _, batch := range parallel.Batches(sealed, 8*rowsInFlight, func(p *Part) int { return p.Rows }) {
		if err := parallel.Each(ctx, parallel.Requests, batch, func(ctx context.Context, _ int, p *Part) error {
			copied, err := e.copyToTarget(ctx, p)
			if copied {
				final := *p
				final.Key, final.Target, final.Replaces = p.Target, "", false
				e.Replace(Parts{p}, &final)
			}
			return e.GoAround(p, err)
		}); err != nil {
			return err
		}
	}
	if e.IsEmpty() {
		return nil
	}
	_, err := e.Commit(ctx, func(*Commit) {})
	if err == nil {
		pass.Published += len(e.change.add)
	}
	return err
}

func (e *Edit) copyToTarget(ctx context.Context, p *Part) (copied bool, err error) {
	l, data := e.ledger, e.staged[p.Hash]
	if data == nil {
		if data, err = l.Fetch(ctx, p); err != nil {
			return false, err
		}
	}
	if e.view.Stale() {
		return false, ErrOvertaken // the file may have expired since
	}
	if err := l.store.Create(ctx, p.Target, data); !errors.Is(err, objstore.ErrExists) {
		return err == nil, err
	}
	existing, err := l.Get(ctx, p.Target)
	if same := bytes.Equal(existing, data); err != nil || same || e.pass.Release == nil {
		return same, err
	}
	if err := e.pass.Release(ctx, e.view, p.Target, existing); err != nil {
		return false, err
	}
	// The swap fails if the file changes after this check, so a stalled process cannot undo a later version.
	if current, err := l.View(ctx); err != nil {
		return false, err
	} else if !slices.ContainsFunc(current.catalog.Files, func(listed *Part) bool { return listed.Key == p.Key }) {
		return false, ErrOvertaken
	}
	err = l.Overwrite(ctx, p.Target, existing, data)
	return err == nil, err
}
