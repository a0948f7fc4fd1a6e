package retention

import (
	"context"
	"slices"
	"strings"

	"github.com/auditlake/auditlake/internal/ledger"
	"github.com/auditlake/auditlake/internal/ledger/layout"
	"github.com/auditlake/auditlake/internal/parallel"
	"github.com/auditlake/auditlake/internal/parquet"

	"github.com/auditlake/auditlake/internal/objstore"
	"github.com/auditlake/auditlake/schema"
)

// Selection names the records to erase. Exactly one field is set.
type Selection struct {
	// SessionKeys select the records of sessions, and the messages, contexts and decisions of their runs.
	SessionKeys []string
	// RunIDs select every record of runs and of their executions.
	RunIDs []string
	// Pseudonyms select the messages and contexts that hold any of them.
	Pseudonyms []string
}

// basis is what the admin record says about the selection: its kind, never its value.
func (s Selection) basis() string {
	switch {
	case len(s.SessionKeys) > 0:
		return "session"
	case len(s.RunIDs) > 0:
		return "run"
	}
	return "pseudonym"
}

// Counts holds a number of records for each family.
type Counts map[schema.Family]int

// AuditFamilies are those of the records that gateways send, which are all that can be erased.
var AuditFamilies = []schema.Family{schema.Activity, schema.Executions, schema.Progress, schema.Decisions}

// eraser finds a selection's rows. It remembers what it found in each part, so that starting again on a newer view is quick.
type eraser struct {
	*Keeper
	Selection
	sessions, runs, contexts map[string]bool
	found                    map[ledger.Hash][]*schema.Record
}

func (k *Keeper) newEraser(selection Selection) *eraser {
	return &eraser{k, selection, setOf(selection.SessionKeys), setOf(selection.RunIDs), map[string]bool{}, map[ledger.Hash][]*schema.Record{}}
}

// setOf leaves out the empty id, which every row without such an id would match.
func setOf(ids []string) map[string]bool {
	set := map[string]bool{}
	for _, id := range ids {
		set[id] = true
	}
	delete(set, "")
	return set
}

// matches also notes the runs and contexts that a selected row leads to.
func (x *eraser) matches(r *schema.Record) bool {
	if len(x.sessions) > 0 && r.SessionKey != "" {
		if x.sessions[r.SessionKey] {
			x.runs[strings.Clone(r.RunID)] = true
		}
		return x.sessions[r.SessionKey]
	}
	if x.runs[r.RunID] && r.Family == schema.Executions {
		x.contexts[strings.Clone(r.ContextID)] = true
	}
	return x.runs[r.RunID] || x.contexts[r.ContextID] || slices.ContainsFunc(x.Pseudonyms, func(ref string) bool {
		return slices.Contains([]string{r.Actor.ID, r.AccountRef, r.ConversationRef, r.MessageRef, r.TargetRef}, ref) ||
			strings.Contains(r.Context, ref)
	})
}

// search returns the parts that hold selected rows, and leaves those rows' tombstones in found.
// It includes the rows that have expired and are not deleted yet, since a longer policy would bring those back.
func (x *eraser) search(ctx context.Context, v *ledger.View, inLogToo bool) (ledger.Parts, error) {
	parts, err := partsOf(ctx, v, AuditFamilies, ledger.Everything)
	if err != nil {
		return nil, err
	}
	for i, p := range parts {
		parts[i] = p.Stored()
	}
	parts = parts.Where(func(p *ledger.Part) bool { return inLogToo || !p.InLog() })
	// A run's messages can come before the row that ties the run to its session, so look again until nothing leads further.
	for leads := -1; leads != len(x.runs)+len(x.contexts); {
		if leads >= 0 {
			clear(x.found)
		}
		leads = len(x.runs) + len(x.contexts)
		unread := parts.Where(func(p *ledger.Part) bool {
			_, read := x.found[p.Hash]
			return !read && x.mayBeIn(p)
		})
		found := map[ledger.Hash][]*schema.Record{}
		if err := v.Scan(ctx, unread, func(p *ledger.Part, r *schema.Record) {
			if x.matches(r) {
				found[p.Hash] = append(found[p.Hash], ledger.TombstoneOf(r))
			}
		}); err != nil {
			return nil, err
		}
		for _, p := range unread {
			x.found[p.Hash] = found[p.Hash]
		}
	}
	return parts.Where(func(p *ledger.Part) bool { return len(x.found[p.Hash]) > 0 }), nil
}

func (x *eraser) mayBeIn(p *ledger.Part) bool {
	for _, ids := range []map[string]bool{x.runs, x.contexts, x.sessions} {
		for id := range ids {
			if p.Filter.MayHold(id) {
				return true
			}
		}
	}
	return len(x.Pseudonyms) > 0
}

func (x *eraser) counts(parts ledger.Parts) Counts {
	counts := Counts{}
	for _, p := range parts {
		counts[p.Family] += len(x.found[p.Hash])
	}
	return counts
}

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
	manifest := ErasureManifest{Format: parquet.Format, Sequences: map[schema.Family][]int64{}}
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
	edit := v.NewEdit(&ledger.Pass{Thorough: true})
	if err := parallel.Each(ctx, parallel.Workers(), parts, func(ctx context.Context, _ int, p *ledger.Part) error { return x.remove(ctx, v, edit, p) }); err != nil {
		clear(x.found) // some of it may have lapsed since
		return err
	}
	// This comes first, since maintenance cannot finish it: a gateway could forge the commit that calls for it.
	if err := x.deleteAside(ctx); err != nil {
		return err
	}
	record := ledger.AdminRecord(x.Now(), schema.AdminErased, by, int64(len(tombstones)))
	record.ReasonCode = x.basis()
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
