// Package stats answers audit.stats from a ledger's rollups, and from the activity that they do not count yet or that a range cuts out of an hour.
package stats

import (
	"context"

	"github.com/auditlake/auditlake/internal/ledger"
	"github.com/auditlake/auditlake/internal/query"
	"github.com/auditlake/auditlake/internal/query/duck"
	"github.com/auditlake/auditlake/schema"
)

// Run answers audit.stats. The parameters must be normalized.
func Run(ctx context.Context, engine *query.Engine, p schema.StatsParams) (result schema.StatsResult, err error) {
	asked := RangeOf(p.After, p.Before)
	conditions := query.Confine(ctx, p.Conditions())
	err = engine.WithView(ctx, func(v *ledger.View) error {
		times := asked.countable(v.Retains)
		result = schema.StatsResult{RetainedFrom: v.Cutoff()}
		if times.From != asked.From {
			result.Widened.After = &times.From
		}
		if times.To != asked.To {
			result.Widened.Before = &times.To
		}
		return withRollups(ctx, engine, v, times, needOf(p, conditions), func(rollups duck.Statement) (err error) {
			result.Rows, err = count(ctx, engine, rollups, p, conditions)
			return err
		})
	})
	return result, err
}
