package ledger

import (
	"context"
	"maps"
	"slices"
	"strings"

	"github.com/cespare/xxhash/v2"

	"github.com/auditlake/auditlake/schema"
)

// HasElsewhere reports whether any of some records is new to an origin, and stored or erased under another.
// The function returns them as they would be under an origin, always in the same order, or none if that one is of no interest.
func (l *Ledger) HasElsewhere(ctx context.Context, origin string, under func(origin string) []schema.Record) (found bool, err error) {
	_, err = l.commit(ctx, func(v *View) (*Commit, error) { // for the use of the finder: it commits nothing
		own, fresh, err := l.finder.deduplicate(ctx, v, under(origin))
		if err != nil || len(fresh) == 0 {
			return nil, err
		}
		others, err := l.finder.originsFor(ctx, v, fresh)
		for ; err == nil && !found && len(others) > 0; others = others[1:] {
			var outcomes []Outcome
			outcomes, _, err = l.finder.deduplicate(ctx, v, under(others[0]))
			for i, outcome := range outcomes {
				found = found || outcome == Duplicate && own[i] == Stored
			}
		}
		return nil, err
	})
	return found, err
}

// originsFor returns the origins that might have the records. Format 1 kept no list of origins, so it adds those of the rows of their runs.
func (f *finder) originsFor(ctx context.Context, v *View, records []*schema.Record) ([]string, error) {
	origins, families := map[string]Origin{"": {}}, map[schema.Family]wanted{}
	maps.Copy(origins, v.Origins)
	for _, r := range records {
		if families[r.Family] == nil {
			families[r.Family] = wanted{}
		}
		families[r.Family].add(xxhash.Sum64String(lookupKey(r)), around(r.OccurredAt))
	}
	for family, keys := range families {
		parts, err := searchable(ctx, v, family, keys.span())
		if err == nil {
			parts = parts.Where(func(p *Part) bool { return p.First <= v.Format1Head(family) && keys.mayBeIn(p, false) })
			err = f.visit(ctx, v, parts, keys.keys(), func(r *schema.Record) { origins[strings.Clone(r.Origin)] = Origin{} })
		}
		if err != nil {
			return nil, err
		}
	}
	return slices.Sorted(maps.Keys(origins)), nil
}
