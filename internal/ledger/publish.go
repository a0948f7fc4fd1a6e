package ledger

import (
	"bytes"
	"context"
	"errors"

	"github.com/auditlake/auditlake/internal/objstore"
)

// publish copies each sealed file to the name that its seal gave it, and then
// commits the new names. Anyone may finish or repeat this, as the bytes and the name are already decided.
func (f *folder) publish(ctx context.Context, v *View) (*View, error) {
	var change edit
	sealed := where(v.files, func(p *Part) bool { return p.Target != "" })
	if len(sealed) == 0 {
		return v, nil
	}
	// Some published files outlive the log, so the seals that explain them must too.
	if err := f.saveCheckpoint(ctx, v); err != nil {
		return nil, err
	}
	keeper := f.newCustody(v)
	if err := each(ctx, ParallelRequests, sealed, func(ctx context.Context, _ int, p *Part) error {
		copied, err := f.copyToTarget(ctx, keeper, p)
		f.mu.Lock()
		defer f.mu.Unlock()
		// After an erasure, the file under the final name cannot stand in for the staged one.
		gone := errors.Is(err, errMissing) || errors.Is(err, errOtherFile) && p.Family.Expires()
		if gone && p.Day.End() < v.Cutoff() {
			change.replace([]*Part{p}) // lifecycle rules came before maintenance
			return nil
		}
		if copied {
			final := *p
			final.Key, final.Target = p.Target, ""
			change.replace([]*Part{p}, &final)
		}
		return err
	}); err != nil || len(change.Remove) == 0 {
		return v, err
	}
	f.published = len(change.Add)
	return f.commitEdit(ctx, v, &change, nil)
}

func (f *folder) copyToTarget(ctx context.Context, keeper *custody, p *Part) (copied bool, err error) {
	data := f.staged[p.Hash]
	if data == nil {
		if data, err = f.Fetch(ctx, p); err != nil {
			return false, err
		}
	}
	if keeper.view.olderThan(distrustAfter) {
		return false, errOvertaken // the file may have expired since
	}
	if err := f.store.Create(ctx, p.Target, data); !errors.Is(err, objstore.ErrExists) {
		return err == nil, err
	}
	existing, err := f.get(ctx, p.Target)
	if same := bytes.Equal(existing, data); err != nil || same || !f.mayOverwrite {
		return same, err
	}
	// An erasure keeps the file's name, so that a reader of the bucket never sees both versions.
	if err := keeper.releaseFile(ctx, p.Target, existing); err != nil {
		return false, err
	}
	// The swap fails if the file changes after this check, so a stalled process cannot undo a later erasure.
	if current, err := f.View(ctx); err != nil {
		return false, err
	} else if current.Epoch != keeper.view.Epoch {
		return false, errOvertaken
	}
	if err = f.store.Swap(ctx, p.Target, existing, data); errors.Is(err, objstore.ErrChanged) {
		err = errOvertaken
	}
	return err == nil, err
}
