package retention

import (
	"cmp"
	"context"
	"errors"
	"time"

	"github.com/auditlake/auditlake/internal/ledger"
	"github.com/auditlake/auditlake/internal/objstore"
	"github.com/auditlake/auditlake/internal/timetext"
)

// Prepare readies a process to write: it makes the store a ledger, and applies [Options.Retention].
func (k *Keeper) Prepare(ctx context.Context) error {
	if err := k.Create(ctx, func() (time.Duration, error) {
		setting := cmp.Or(k.options.Retention, ledger.DefaultRetention)
		policy, err := k.readPolicy(ctx) // a deployment tool may have written it first
		return cmp.Or(policy.Retention(), setting), cmp.Or(checkRetention(setting), err)
	}); err != nil {
		return err
	}
	err := k.applyRetentionOption(ctx)
	if ledger.IsMendable(err) || objstore.IsFull(err) { // the work that follows may mend either
		k.Log().Warn("the ledger's policy cannot be applied", "error", err)
		return nil
	}
	return err
}

// applyRetentionOption lengthens the policy to the process's own setting where it may, and otherwise says that it goes on without.
func (k *Keeper) applyRetentionOption(ctx context.Context) error {
	if k.options.Retention == 0 {
		return k.adoptPolicy(ctx)
	}
	err := k.SetRetention(ctx, PolicyChange{Retention: k.options.Retention, By: "retention setting"})
	if _, shorter := errors.AsType[*ShorteningError](err); !shorter && !errors.Is(err, ErrManaged) && !errors.Is(err, objstore.ErrDenied) {
		return err
	}
	k.NoteRetentionOption(ctx)
	return k.adoptPolicy(ctx)
}

// NoteRetentionOption logs, once, that the process's retention setting is not the policy and so has no effect.
func (k *Keeper) NoteRetentionOption(ctx context.Context) {
	if k.options.Retention == 0 {
		return
	}
	// If the policy cannot be read, the work that follows says why.
	if status, err := k.Policy(ctx); err == nil && status.Retention() != k.options.Retention && !k.noted.Swap(true) {
		k.Log().Warn("the retention setting is ignored, and the ledger's policy applies: change that with auditlake policy",
			"setting", timetext.FormatDuration(k.options.Retention), "policy", timetext.FormatDuration(status.Retention()))
	}
}

// pinPolicy makes the retention that a ledger of format 1 has recorded its policy. A short one could be a forgery, so it waits for an operator.
func (k *Keeper) pinPolicy(ctx context.Context, v *ledger.View) error {
	if v.PolicyHash != (ledger.Hash{}) || v.Retention() < ledger.DefaultRetention {
		return nil
	}
	if p, err := k.PolicyFor(ctx, v); err != nil || p.RetentionMs != 0 {
		return err
	}
	err := k.SetRetention(ctx, PolicyChange{Retention: v.Retention(), By: "upgrade"})
	if _, lengthened := errors.AsType[*ShorteningError](err); lengthened {
		return nil
	}
	return err
}
