package summary

import (
	"context"
	"slices"

	"github.com/auditlake/auditlake/internal/ledger"
	"github.com/auditlake/auditlake/internal/ledger/layout"
	"github.com/auditlake/auditlake/schema"
)

// Source is some parts with the columns of rollups, of which the rows in a scope count.
type Source struct {
	Parts ledger.Parts
	Scope ledger.Scope
}

// Need is the detail that a question needs.
type Need struct {
	Columns []*schema.Column
	// Hours is false if whole days in UTC will do.
	Hours bool
}

// Sources returns the fewest rows that hold the rollups of some whole hours in enough detail. They count the sealed activity.
func Sources(ctx context.Context, v *ledger.View, from, to schema.Millis, need Need) ([]Source, error) {
	newer := Source{Scope: ledger.During(from, to).Above(v.Summarized)}
	corrections := Source{Scope: ledger.During(from, to)}
	var err error
	if newer.Parts, err = v.Parts(ctx, schema.Rollups, newer.Scope); err != nil {
		return nil, err
	} else if corrections.Parts, err = v.Corrections(ctx, from, to); err != nil {
		return nil, err
	}
	sources, stored := []Source{newer, corrections}, v.Extent(schema.Rollups)
	from, to = max(from, stored.From.Day().Start()), min(to, stored.To.Day().End())
	firstDay, lastDay := (from + schema.Millis(day.Milliseconds()) - 1).Day(), (to+1).Day()-1
	ranges := []ledger.Scope{ledger.During(from, to)}
	if !need.Hours && firstDay <= lastDay {
		ranges = []ledger.Scope{ledger.During(from, firstDay.Start()-1), ledger.During(firstDay.Start(), lastDay.End()), ledger.During(lastDay.End()+1, to)}
	}
	for i, times := range ranges {
		if v.Summarized == 0 || times.From > times.To {
			continue
		}
		times.Last = v.Summarized
		parts, err := summarized(ctx, v, times, Need{need.Columns, i != 1})
		if err != nil {
			return nil, err
		}
		sources = append(sources, Source{parts, times})
	}
	return slices.DeleteFunc(sources, func(s Source) bool { return len(s.Parts) == 0 }), nil
}

// summarized returns each month's smallest summary that will do, or else its rollups. The rows of a summary have the sequence 0.
func summarized(ctx context.Context, v *ledger.View, times ledger.Scope, need Need) (parts ledger.Parts, err error) {
	first := layout.MonthOf(times.From.Day())
	all, err := v.Parts(ctx, schema.Summaries, ledger.During(first.Day.Start(), layout.MonthOf(times.To.Day()).End()))
	if err != nil {
		return nil, err
	}
	byMonth := all.ByPartition()
	for month := first; month.Day.Start() <= times.To; month = layout.MonthOf((month.End() + 1).Day()) {
		var best ledger.Parts
		for _, k := range kinds {
			fits := (k.period < day || !need.Hours) && !slices.ContainsFunc(need.Columns, func(c *schema.Column) bool { return slices.Contains(k.without, c) })
			if files := k.of(byMonth[ledger.Partition{Family: schema.Summaries, Day: month.Day}]); fits && len(files) > 0 && (best == nil || files.Rows() < best.Rows()) {
				best = files
			}
		}
		if best == nil {
			if best, err = v.Parts(ctx, schema.Rollups, ledger.Scope{From: max(times.From, month.Day.Start()), To: min(times.To, month.End()), Last: times.Last}); err != nil {
				return nil, err
			}
		}
		parts = append(parts, best.Where(times.Meets)...)
	}
	return parts, nil
}
