package retention

import (
	"context"
	"slices"

	"github.com/auditlake/auditlake/internal/ledger"
	"github.com/auditlake/auditlake/internal/ledger/layout"
	"github.com/auditlake/auditlake/internal/parallel"
	"github.com/auditlake/auditlake/internal/parquet"

	"github.com/auditlake/auditlake/internal/objstore"
	"github.com/auditlake/auditlake/schema"
)

// Find counts the records that [Keeper.Erase] would erase.
func (k *Keeper) Find(ctx context.Context, selection Selection) (counts Counts, err error) {
	x := k.newEraser(selection)
	err = k.WithView(ctx, func(v *ledger.View) error {
		parts, err := x.search(ctx, v, true)
		counts = x.counts(parts)
		return err
	})
	return counts, err
}

// Erase takes the selected records out of every answer with one commit, and
// then out of every object. If it breaks off, the next erasure or maintenance finishes the work.
func (k *Keeper) Erase(ctx context.Context, selection Selection, by string) (Counts, error) {
	if _, err := k.Maintain(ctx); err != nil { // so that every row is in a file, and no expired file is left
		return nil, err
	}
	x, counts := k.newEraser(selection), Counts{}
	if err := k.RetryEdit(ctx, func(v *ledger.View) error {
		parts, err := x.search(ctx, v, false)
		if err != nil || len(parts) == 0 {
			return err
		}
		counts = x.counts(parts)
		return x.commitErasure(ctx, v, parts, by)
	}); err != nil {
		return nil, err
	}
	_, err := k.Maintain(ctx)
	return counts, err
}

func (x *eraser) commitErasure(ctx context.Context, v *ledger.View, parts ledger.Parts, by string) error {
	var tombstones []*schema.Record
	manifest := ErasureManifest{Format: parquet.Format, At: x.NowMillis(), Sequences: map[schema.Family][]int64{}}
	for _, p := range parts {
		for _, tombstone := range x.found[p.Hash] {
			var hash ledger.Hash
			if err := hash.UnmarshalText([]byte(tombstone.ErasedHash)); err != nil {
				return err
			}
			tombstones, manifest.Rows = append(tombstones, tombstone), append(manifest.Rows, hash)
			manifest.Sequences[p.Family] = append(manifest.Sequences[p.Family], tombstone.ErasedSequence)
		}
	}
	if err := manifest.write(ctx, x.Ledger); err != nil {
		return err
	}
	edit := v.NewEdit(x.overwritingPass())
	if err := parallel.Each(ctx, parallel.Workers(), parts, func(ctx context.Context, _ int, p *ledger.Part) error { return x.remove(ctx, v, edit, p) }); err != nil {
		clear(x.found) // some of it may have lapsed since
		return err
	}
	// This comes first, since maintenance cannot finish it: a gateway could forge the commit that calls for it.
	if err := x.deleteAside(ctx); err != nil {
		return err
	}
	if v.Stale() {
		return ledger.ErrOvertaken // the manifest may have been swept
	}
	record := ledger.AdminRecord(x.Now(), schema.AdminErased, by, int64(len(tombstones)))
	if record.ReasonCode = x.basis(); len(x.Origins) == 1 {
		record.Origin = x.Origins[0]
	}
	_, err := edit.Commit(ctx, func(c *ledger.Commit) {
		c.Add(tombstones...)
		c.Add(&record)
		c.State.Erasing = true
		c.NewEpoch()
	})
	return err
}

// remove stages a part's file without the selected rows.
func (x *eraser) remove(ctx context.Context, v *ledger.View, edit *ledger.Edit, p *ledger.Part) error {
	records, err := x.Records(ctx, p)
	if v.Lapsed(p, err) {
		return ledger.ErrOvertaken
	} else if err != nil {
		return err
	}
	gone := map[int64]bool{}
	for _, tombstone := range x.found[p.Hash] {
		gone[tombstone.ErasedSequence] = true
	}
	return edit.Revise(ctx, p, records, slices.DeleteFunc(slices.Clone(records), func(r *schema.Record) bool { return gone[r.Sequence] }))
}

// deleteAside removes the objects that a repair set aside, since nobody can tell which rows they hold.
func (k *Keeper) deleteAside(ctx context.Context) error {
	objects, err := k.Store().List(ctx, layout.AsideFolder, "", 0)
	if err != nil {
		return err
	}
	return parallel.Each(ctx, parallel.Requests, objects, func(ctx context.Context, _ int, object objstore.Object) error {
		return k.Store().Delete(ctx, object.Key)
	})
}
