package ledger

import (
	"context"
	"slices"
	"strings"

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

var auditFamilies = []schema.Family{schema.Activity, schema.Executions, schema.Progress, schema.Decisions}

// eraser finds a selection's rows. It remembers what it found in each part, so that starting again on a newer view is quick.
type eraser struct {
	*Ledger
	Selection
	sessions, runs, contexts map[string]bool
	found                    map[Hash][]*schema.Record
}

func (l *Ledger) newEraser(selection Selection) *eraser {
	return &eraser{l, selection, setOf(selection.SessionKeys), setOf(selection.RunIDs), map[string]bool{}, map[Hash][]*schema.Record{}}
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
func (x *eraser) search(ctx context.Context, v *View, parts []*Part) ([]*Part, error) {
	// A run's messages can come before the row that ties the run to its session, so look again until nothing leads further.
	for leads := -1; leads != len(x.runs)+len(x.contexts); {
		if leads >= 0 {
			clear(x.found)
		}
		leads = len(x.runs) + len(x.contexts)
		unread := where(parts, func(p *Part) bool {
			_, read := x.found[p.Hash]
			return !read && x.mayBeIn(p)
		})
		found := map[Hash][]*schema.Record{}
		if err := v.scan(ctx, unread, func(p *Part, r *schema.Record) {
			if x.matches(r) {
				found[p.Hash] = append(found[p.Hash], tombstoneOf(r))
			}
		}); err != nil {
			return nil, err
		}
		for _, p := range unread {
			x.found[p.Hash] = found[p.Hash]
		}
	}
	return where(parts, func(p *Part) bool { return len(x.found[p.Hash]) > 0 }), nil
}

func (x *eraser) mayBeIn(p *Part) bool {
	for _, ids := range []map[string]bool{x.runs, x.contexts, x.sessions} {
		for id := range ids {
			if p.Filter.MayHold(id) {
				return true
			}
		}
	}
	return len(x.Pseudonyms) > 0
}

// tombstoneOf is dated at the end of the row's day, so it lasts as long as a replay could be stored, and tells no more.
func tombstoneOf(r *schema.Record) *schema.Record {
	return &schema.Record{
		Family: schema.Erased, Event: schema.Event{EventID: tombstoneID(r, r.EventID), OccurredAt: r.OccurredAt.Day().End()},
		Subject: string(r.Family), ErasedSequence: r.Sequence, ErasedHash: rowHash(r).String(),
	}
}

func (x *eraser) counts(parts []*Part) Counts {
	counts := Counts{}
	for _, p := range parts {
		counts[p.Family] += len(x.found[p.Hash])
	}
	return counts
}

// erasable includes the rows that have expired and are not deleted yet, since a longer policy would bring those back.
func erasable(parts []*Part) []*Part {
	return where(parts, func(p *Part) bool { return slices.Contains(auditFamilies, p.Family) })
}

// Find counts the records that [Ledger.Erase] would erase.
func (l *Ledger) Find(ctx context.Context, selection Selection) (counts Counts, err error) {
	x := l.newEraser(selection)
	err = l.WithView(ctx, func(v *View) error {
		parts, err := x.search(ctx, v, erasable(v.parts()))
		counts = x.counts(parts)
		return err
	})
	return counts, err
}

// Erase takes the selected records out of every answer with one commit, and
// then out of every object. If it breaks off, the next erasure or maintenance finishes the work.
func (l *Ledger) Erase(ctx context.Context, selection Selection, by string) (Counts, error) {
	if _, err := l.Maintain(ctx); err != nil { // so that every row is in a file, and no expired file is left
		return nil, err
	}
	x, counts := l.newEraser(selection), Counts{}
	if err := l.retryEdit(ctx, func(v *View) error {
		parts, err := x.search(ctx, v, erasable(v.files))
		if err != nil || len(parts) == 0 {
			return err
		}
		counts = x.counts(parts)
		return x.commitErasure(ctx, v, parts, by)
	}); err != nil {
		return nil, err
	}
	_, err := l.Maintain(ctx)
	return counts, err
}

func (x *eraser) commitErasure(ctx context.Context, v *View, parts []*Part, by string) error {
	var tombstones []*schema.Record
	var hashes []Hash
	for _, p := range parts {
		for _, tombstone := range x.found[p.Hash] {
			var hash Hash
			if err := hash.UnmarshalText([]byte(tombstone.ErasedHash)); err != nil {
				return err
			}
			tombstones, hashes = append(tombstones, tombstone), append(hashes, hash)
		}
	}
	if err := x.writeWarrant(ctx, hashes); err != nil {
		return err
	}
	c := x.newCompactor(v, &pass{})
	if err := each(ctx, workers(), parts, func(ctx context.Context, _ int, p *Part) error { return x.remove(ctx, c, p) }); err != nil {
		clear(x.found) // some of it may have lapsed since
		return err
	}
	// This comes first, since maintenance cannot finish it: a gateway could forge the commit that calls for it.
	if err := x.deleteAside(ctx); err != nil {
		return err
	}
	record := AdminRecord(x.Now(), schema.AdminErased, by, int64(len(tombstones)))
	record.ReasonCode = x.basis()
	_, err := c.commit(ctx, func(e *entry) {
		e.add(tombstones...)
		e.add(&record)
		e.State.Erasing = true
		e.newEpoch()
	})
	return err
}

// remove stages a part's file without the selected rows.
func (x *eraser) remove(ctx context.Context, c *compactor, p *Part) error {
	records, err := x.Records(ctx, p)
	if c.view.Lapsed(p, err) {
		return errOvertaken
	} else if err != nil {
		return err
	}
	gone := map[int64]bool{}
	for _, tombstone := range x.found[p.Hash] {
		gone[tombstone.ErasedSequence] = true
	}
	return c.revise(ctx, p, records, slices.DeleteFunc(slices.Clone(records), func(r *schema.Record) bool { return gone[r.Sequence] }))
}

// deleteAside removes the objects that a repair set aside, since nobody can tell which rows they hold.
func (l *Ledger) deleteAside(ctx context.Context) error {
	objects, err := l.store.List(ctx, asideFolder, "", 0)
	if err != nil {
		return err
	}
	return each(ctx, ParallelRequests, objects, func(ctx context.Context, _ int, object objstore.Object) error {
		return l.store.Delete(ctx, object.Key)
	})
}
