package retention

import (
	"context"
	"maps"
	"slices"
	"strings"

	"github.com/auditlake/auditlake/internal/access"
	"github.com/auditlake/auditlake/internal/ledger"
	"github.com/auditlake/auditlake/schema"
)

// Selection names the records to erase. Exactly one of its lists is set.
type Selection struct {
	// SessionKeys select the records of sessions, and the messages, contexts and decisions of their runs.
	SessionKeys []string
	// RunIDs select every record of runs and of their executions.
	RunIDs []string
	// Pseudonyms select the messages and contexts that hold any of them.
	Pseudonyms []string
	// Origins, if set, are the only ones to look in. Without them, a run or a session must be in no more than one.
	Origins []string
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

// scoped is an id within its origin.
type scoped struct{ origin, id string }

// eraser finds a selection's rows. It remembers what it found in each part, so that starting again on a newer view is quick.
type eraser struct {
	*Keeper
	Selection
	// named holds the sessions or runs that were asked for, each with the origins in which it has been found.
	named map[string]map[string]bool
	// runs and contexts are those that the selected rows lead to.
	runs, contexts map[scoped]bool
	found          map[ledger.Hash][]*schema.Record
}

func (k *Keeper) newEraser(selection Selection) *eraser {
	x := &eraser{k, selection, map[string]map[string]bool{}, map[scoped]bool{}, map[scoped]bool{}, map[ledger.Hash][]*schema.Record{}}
	for _, id := range slices.Concat(selection.SessionKeys, selection.RunIDs) {
		x.named[id] = map[string]bool{}
	}
	delete(x.named, "") // every row without such an id would match it
	return x
}

func note(ids map[scoped]bool, origin, id string) {
	if id != "" && !ids[scoped{origin, id}] {
		ids[scoped{strings.Clone(origin), strings.Clone(id)}] = true // a scanned string would keep its whole column in memory
	}
}

// matches also notes the runs and contexts that a selected row leads to.
func (x *eraser) matches(r *schema.Record) bool {
	if x.Origins != nil && !slices.Contains(x.Origins, r.Origin) {
		return false
	}
	id, bySession := r.RunID, len(x.SessionKeys) > 0
	if bySession {
		id = r.SessionKey
	}
	origins := x.named[id]
	if origins != nil {
		origins[strings.Clone(r.Origin)] = true
	} else if bySession && id != "" {
		return false
	}
	if origins != nil && bySession {
		note(x.runs, r.Origin, r.RunID)
	}
	ofRun := origins != nil || x.runs[scoped{r.Origin, r.RunID}]
	if ofRun && r.Family == schema.Executions {
		note(x.contexts, r.Origin, r.ContextID)
	}
	return ofRun || x.contexts[scoped{r.Origin, r.ContextID}] || slices.ContainsFunc(x.Pseudonyms, func(ref string) bool {
		return slices.Contains([]string{r.Actor.ID, r.AccountRef, r.ConversationRef, r.MessageRef, r.TargetRef}, ref) ||
			strings.Contains(r.Context, ref)
	})
}

// search returns the parts that hold selected rows, and leaves those rows' tombstones in found.
// It includes the rows that have expired and are not deleted yet, since a longer policy would bring those back.
func (x *eraser) search(ctx context.Context, v *ledger.View, inLogToo bool) (ledger.Parts, error) {
	parts, err := partsOf(ctx, v, schema.AuditFamilies, ledger.Everything)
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
	for _, id := range slices.Sorted(maps.Keys(x.named)) {
		if origins := x.named[id]; len(origins) > 1 && x.Origins == nil {
			return nil, &access.AmbiguousError{Origins: slices.Sorted(maps.Keys(origins))}
		}
	}
	return parts.Where(func(p *ledger.Part) bool { return len(x.found[p.Hash]) > 0 }), nil
}

func (x *eraser) mayBeIn(p *ledger.Part) bool {
	for id := range x.named {
		if p.Filter.MayHold(id) {
			return true
		}
	}
	for _, leads := range []map[scoped]bool{x.runs, x.contexts} {
		for lead := range leads {
			if p.Filter.MayHold(lead.id) {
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
