// Package stats answers audit.stats from a ledger's rollups, and from the activity that they do not count yet or that a range cuts out of an hour.
package stats

import (
	"cmp"
	"context"
	"slices"

	"github.com/auditlake/auditlake/internal/ledger"
	"github.com/auditlake/auditlake/internal/query"
	"github.com/auditlake/auditlake/internal/query/duck"
	"github.com/auditlake/auditlake/schema"
)

// Run answers audit.stats. The parameters must be normalized.
func Run(ctx context.Context, engine *query.Engine, p schema.StatsParams) (result schema.StatsResult, err error) {
	asked := RangeOf(p.After, p.Before)
	err = engine.WithView(ctx, func(v *ledger.View) error {
		times := asked.countable(v.Retains)
		from, err := listedFrom(ctx, v, engine.Caps().Activity)
		if err != nil {
			return err
		}
		result = schema.StatsResult{RetainedFrom: from}
		if times.From != asked.From {
			result.Widened.After = &times.From
		}
		if times.To != asked.To {
			result.Widened.Before = &times.To
		}
		return withRollups(ctx, engine, v, times, needOf(p), func(rollups duck.Statement) (err error) {
			result.Rows, err = count(ctx, engine, rollups, p)
			return err
		})
	})
	return result, err
}

// listedFrom returns a time before which retention or the cap hides every event.
func listedFrom(ctx context.Context, v *ledger.View, activityCap int64) (schema.Millis, error) {
	listed := v.Retained(schema.Activity)
	if listed.First = v.Heads[schema.Activity] - activityCap + 1; listed.First <= 1 {
		return listed.From, nil
	}
	parts, err := v.Parts(ctx, schema.Activity, listed)
	if len(parts) == 0 {
		return listed.From, err
	}
	return max(listed.From, slices.MinFunc(parts, func(a, b *ledger.Part) int { return cmp.Compare(a.Oldest, b.Oldest) }).Oldest), nil
}
