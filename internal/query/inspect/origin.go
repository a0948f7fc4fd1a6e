package inspect

import (
	"context"
	"maps"
	"slices"

	"github.com/auditlake/auditlake/internal/access"
	"github.com/auditlake/auditlake/internal/ledger"
	"github.com/auditlake/auditlake/internal/query"
	"github.com/auditlake/auditlake/schema"
)

// settleOrigin confines the inspection to the one origin that has the id.
func (in *inspection) settleOrigin(ctx context.Context, selector schema.Condition) error {
	if in.confined || hasOneOrigin(in.view) {
		return nil
	}
	queries := []query.Query{in.matching(schema.Executions, selector)}
	if in.RunID != "" {
		queries = append(queries, in.matching(schema.Decisions, selector), in.matching(schema.Activity, selector))
	}
	found := map[string]bool{}
	for _, q := range queries {
		q.AnyOrder = true
		hits, err := in.engine.Select(ctx, in.view, q)
		if err != nil {
			return err
		}
		var r schema.Record
		for _, hit := range hits {
			hit.Read(&r)
			in.origin, found[r.Origin] = r.Origin, true
		}
	}
	if in.confined = len(found) == 1; len(found) > 1 {
		return &access.AmbiguousError{Origins: slices.Sorted(maps.Keys(found))}
	}
	return nil
}

// hasOneOrigin is false while there may be records of format 1, whose origins nobody counted.
func hasOneOrigin(v *ledger.View) bool {
	recording := 0
	for _, o := range v.Origins {
		if recording += min(1, len(o.Heads)); recording > 1 {
			return false
		}
	}
	return !slices.ContainsFunc(schema.AuditFamilies, func(family schema.Family) bool {
		if v.Format1Head(family) == 0 {
			return false
		}
		stored := v.Extent(family)
		return stored.Rows > 0 && stored.First <= v.Format1Head(family)
	})
}
