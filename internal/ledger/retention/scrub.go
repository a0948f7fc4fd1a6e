package retention

import (
	"cmp"
	"context"
	"slices"

	"github.com/auditlake/auditlake/internal/ledger"
	"github.com/auditlake/auditlake/internal/ledger/layout"
	"github.com/auditlake/auditlake/internal/objstore"
	"github.com/auditlake/auditlake/schema"
)

// finishErasure takes erased rows out of the log, the last place that holds them, and commits that all is done.
func (s *sweeper) finishErasure(ctx context.Context) error {
	v := s.view
	if s.pass.Damage() != nil {
		return nil
	}
	if v.Checkpoint() < v.Generation || slices.ContainsFunc(v.Unpublished(), (*ledger.Part).Sealed) {
		return ledger.ErrOvertaken // files were sealed after this pass had published
	}
	log, err := s.list(ctx, layout.LogFolder, 0)
	if err != nil {
		return err
	}
	log = slices.DeleteFunc(log, func(o objstore.Object) bool { return layout.Parse(o.Key).Number >= v.Generation })
	if err := s.scrubLog(ctx, log); err != nil {
		return err
	}
	return s.RetryEdit(ctx, func(current *ledger.View) (err error) {
		if current.Erasing && current.Epoch == v.Epoch {
			_, err = current.NewEdit(s.pass).Commit(ctx, func(c *ledger.Commit) { c.State.Erasing = false })
		}
		return err
	})
}

// stretch is some objects of the log, which come after one state and lead up to another.
type stretch struct {
	objects   []objstore.Object
	after, by *ledger.State
}

// scrubLog halves the log again and again, and reads only the halves whose sequences include an erased one.
func (s *sweeper) scrubLog(ctx context.Context, log []objstore.Object) error {
	erased, err := s.guard.erased(ctx)
	if err != nil {
		return err
	}
	for stretches := []stretch{{log, &ledger.State{}, &s.view.State}}; len(stretches) > 0; {
		stretches = slices.DeleteFunc(stretches, func(x stretch) bool { return len(x.objects) == 0 || !erased.between(x.after, x.by) })
		var middles []objstore.Object
		for _, x := range stretches {
			middles = append(middles, x.objects[len(x.objects)/2])
		}
		states := map[string]*ledger.State{}
		if err := s.EachCommit(ctx, middles, func(c *ledger.Commit, data []byte, err error) error {
			if err != nil {
				return err
			}
			states[layout.Log(c.Link.Number)] = &ledger.State{ID: c.State.ID, Heads: c.State.Heads}
			return s.scrub(ctx, erased, c, data)
		}); err != nil {
			return err
		}
		var halves []stretch
		for i, x := range stretches {
			middle, state := len(x.objects)/2, states[middles[i].Key] // nil if another sweep has deleted it
			halves = append(halves, stretch{x.objects[:middle], x.after, cmp.Or(state, x.by)}, stretch{x.objects[middle+1:], cmp.Or(state, x.after), x.by})
		}
		stretches = halves
	}
	return nil
}

func (s *sweeper) scrub(ctx context.Context, erased *erasures, c *ledger.Commit, data []byte) error {
	// A row that is still in a file stays: its erasure was never committed.
	gone, err := s.guard.notInFiles(ctx, slices.DeleteFunc(slices.Clone(c.Records), func(r *schema.Record) bool { return !erased.holds(r) }))
	if err != nil || len(gone) == 0 {
		return err
	}
	isGone := map[*schema.Record]bool{}
	for _, r := range gone {
		isGone[r] = true
	}
	clean, err := c.Without(func(r *schema.Record) bool { return isGone[r] })
	if err != nil {
		return err
	}
	return s.Overwrite(ctx, layout.Log(c.Link.Number), data, clean)
}
