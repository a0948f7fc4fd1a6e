package stats

import (
	"context"
	"slices"

	"github.com/auditlake/auditlake/internal/ledger"
	"github.com/auditlake/auditlake/internal/ledger/summary"
	"github.com/auditlake/auditlake/internal/query"
	"github.com/auditlake/auditlake/internal/query/duck"
	"github.com/auditlake/auditlake/internal/query/filecache"
	"github.com/auditlake/auditlake/schema"
)

// source is some parts, of which the rows in a scope count. Those of activity have its columns, and all others those of rollups.
type source struct {
	family schema.Family
	summary.Source
}

// needOf returns the detail that the groups and the conditions ask for.
func needOf(p schema.StatsParams, conditions []schema.Condition) summary.Need {
	need := summary.Need{Hours: p.Bucket == "hour"}
	for _, dimension := range p.GroupBy {
		need.Columns = append(need.Columns, dimension.Column())
	}
	for _, condition := range conditions {
		need.Columns = append(need.Columns, condition.Column)
	}
	return need
}

// sources count each record of a range once: rollups for its whole hours, and activity for the rest and for what has no rollup yet.
func sources(ctx context.Context, v *ledger.View, times Range, need summary.Need) (all []source, err error) {
	add := func(family schema.Family, parts ledger.Parts, scope ledger.Scope) {
		if parts = parts.Where(func(p *ledger.Part) bool { return p.Rows > 0 && scope.Meets(p) }); len(parts) > 0 {
			all = append(all, source{family, summary.Source{Parts: parts, Scope: scope}})
		}
	}
	whole := times.wholeHours()
	cut := []Range{times}
	if whole.From <= whole.To {
		counted, err := summary.Sources(ctx, v, whole.From, whole.To, need)
		if err != nil {
			return nil, err
		}
		for _, s := range counted {
			add(schema.Rollups, s.Parts, s.Scope)
		}
		add(schema.Activity, v.Unsealed(), whole.Scope())
		if cut = []Range{{times.From, whole.From - 1}}; whole.To < times.To {
			cut = append(cut, Range{whole.To + 1, times.To})
		}
	}
	for _, times := range cut {
		parts, err := v.Parts(ctx, schema.Activity, times.Scope())
		if err != nil {
			return nil, err
		}
		add(schema.Activity, parts, times.Scope())
	}
	return all, nil
}

// addScan adds SQL for the source's rows as rollups. An activity row is a rollup of one, whose bucket is its very duration.
func (s source) addScan(to *duck.Statement, files filecache.Files) {
	columns := "duration_bucket_ms, records"
	if s.family == schema.Activity {
		columns = "duration_ms AS duration_bucket_ms, 1::BIGINT AS records"
	}
	for _, dimension := range schema.Dimensions {
		columns += ", " + dimension.Column().Name
	}
	table, paths := files.Table()
	to.Add("SELECT occurred_at, "+columns+" FROM "+table+" WHERE true", paths)
	if slices.ContainsFunc(s.Parts, func(p *ledger.Part) bool { return p.Oldest < s.Scope.From || p.Newest > s.Scope.To }) {
		to.Add(" AND occurred_at >= ? AND occurred_at <= ?", s.Scope.From, s.Scope.To)
	}
	if slices.ContainsFunc(s.Parts, func(p *ledger.Part) bool { return p.First < s.Scope.First || p.Last > s.Scope.Last }) {
		to.Add(" AND sequence BETWEEN ? AND ?", s.Scope.First, s.Scope.Last)
	}
}

// withRollups keeps the files of a range in place while use runs. Its argument selects their rows, and is empty if there is no file.
func withRollups(ctx context.Context, engine *query.Engine, v *ledger.View, times Range, need summary.Need, use func(rollups duck.Statement) error) error {
	all, err := sources(ctx, v, times, need)
	if err != nil {
		return err
	}
	files := make([]filecache.Source, len(all))
	for i, s := range all {
		files[i] = filecache.Source{Family: s.family, Parts: s.Parts}
	}
	return engine.Files().With(ctx, v, files, func(copies []filecache.Files) error {
		var rollups duck.Statement
		for i, s := range all {
			if i > 0 {
				rollups.Add(" UNION ALL ")
			}
			s.addScan(&rollups, copies[i])
		}
		return use(rollups)
	})
}
