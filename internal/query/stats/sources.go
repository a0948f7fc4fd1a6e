package stats

import (
	"context"
	"slices"

	"github.com/auditlake/auditlake/internal/ledger"
	"github.com/auditlake/auditlake/internal/query"
	"github.com/auditlake/auditlake/internal/query/duck"
	"github.com/auditlake/auditlake/internal/query/filecache"
	"github.com/auditlake/auditlake/schema"
)

// source is some parts of one family, of which the rows in a range count.
type source struct {
	family schema.Family
	parts  []*ledger.Part
	times  Range
}

// sources count each record of a range once: rollups for its whole hours, and activity for the rest and for what has no rollup yet.
func sources(ctx context.Context, v *ledger.View, times Range) (all []source, err error) {
	whole := times.wholeHours()
	cut := []Range{times}
	if whole.From <= whole.To {
		rollups, err := v.Rollups(ctx, whole.Scope())
		if err != nil {
			return nil, err
		}
		all, cut = []source{{schema.Rollups, rollups, whole}, {schema.Activity, v.Unsealed(), whole}}, []Range{{times.From, whole.From - 1}}
		if whole.To < times.To {
			cut = append(cut, Range{whole.To + 1, times.To})
		}
	}
	for _, times := range cut {
		parts, err := v.Parts(ctx, schema.Activity, times.Scope())
		if err != nil {
			return nil, err
		}
		all = append(all, source{schema.Activity, parts, times})
	}
	return all, nil
}

// addScan adds SQL for the source's rows as rollups. An activity row is a rollup of one, whose bucket is its very duration.
func (s source) addScan(to *duck.Statement, paths []string) {
	columns := "duration_bucket_ms, records"
	if s.family == schema.Activity {
		columns = "duration_ms AS duration_bucket_ms, 1::BIGINT AS records"
	}
	for _, dimension := range schema.Dimensions {
		columns += ", " + dimension.Column().Name
	}
	to.Add("SELECT occurred_at, "+columns+" FROM "+filecache.Scan("?")+" WHERE occurred_at >= ? AND occurred_at <= ?", paths, s.times.From, s.times.To)
}

// withRollups keeps the files of a range in place while use runs. Its argument selects their rows, and is empty if there is no file.
func withRollups(ctx context.Context, engine *query.Engine, v *ledger.View, times Range, use func(rollups duck.Statement) error) error {
	all, err := sources(ctx, v, times)
	if err != nil {
		return err
	}
	all = slices.DeleteFunc(all, func(s source) bool { return !slices.ContainsFunc(s.parts, s.times.overlaps) })
	files := make([]filecache.Source, len(all))
	for i, s := range all {
		files[i] = filecache.Source{Family: s.family, Parts: s.times.Select(s.parts)}
	}
	return engine.Files().With(ctx, v, files, func(paths [][]string) error {
		var rollups duck.Statement
		for i, s := range all {
			if i > 0 {
				rollups.Add(" UNION ALL ")
			}
			s.addScan(&rollups, paths[i])
		}
		return use(rollups)
	})
}
