// Package summary keeps coarser copies of a ledger's rollups, so that statistics over a long range read few rows in few objects.
package summary

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"slices"
	"time"

	"github.com/auditlake/auditlake/internal/ledger"
	"github.com/auditlake/auditlake/internal/ledger/layout"
	"github.com/auditlake/auditlake/schema"
)

const day = 24 * time.Hour

// kind is a way to summarize a month: by longer periods, or without the columns that have many values.
type kind struct {
	name    string
	period  time.Duration
	without []*schema.Column
}

var tool, agent, origin = schema.ColumnNamed("tool_name"), schema.ColumnNamed("agent_id"), schema.ColumnNamed("origin")

var kinds = []kind{
	{"hours", time.Hour, []*schema.Column{tool, agent}},
	{"tools", day, []*schema.Column{agent, origin}},
	{"agents by origin", day, []*schema.Column{tool}},
	{"tools by origin", day, []*schema.Column{agent}},
	{"everything", time.Hour, nil},
}

const (
	// mostRows bounds memory. A month does without a kind of summary that would be larger.
	mostRows = 500_000
	// Summaries are brought up to date once this many files, or rows, of rollups are not in them.
	dueAtFiles = 8
	dueAtRows  = ledger.FullRows
)

// Update adds the newer rollups to the summaries of their months, if that is due.
func Update(ctx context.Context, l *ledger.Ledger, v *ledger.View) error {
	newer, err := v.Parts(ctx, schema.Rollups, ledger.Everything.Above(v.Summarized))
	if err != nil || len(newer) == 0 || v.Summarized > 0 && len(newer) < dueAtFiles && newer.Rows() < dueAtRows {
		return err
	}
	months := map[schema.Day]bool{}
	for _, p := range newer {
		months[layout.MonthOf(p.Day).Day] = true
	}
	edit, through := v.NewEdit(&ledger.Pass{Thorough: true}), v.Heads[schema.Rollups]
	for _, month := range slices.Sorted(maps.Keys(months)) {
		old, err := v.Parts(ctx, schema.Summaries, scopeOf(month))
		if err != nil {
			return err
		}
		tallies, err := count(ctx, l, v, month, old, through)
		if ledger.IsMendable(err) && len(old) > 0 { // they are only copies
			tallies, err = count(ctx, l, v, month, nil, through)
		}
		if err != nil {
			return err
		}
		edit.Replace(old)
		for _, name := range slices.Sorted(maps.Keys(tallies)) {
			if err := stage(ctx, edit, month, name, tallies[name]); err != nil {
				return err
			}
		}
	}
	_, err = edit.Commit(ctx, func(c *ledger.Commit) { c.State.Summarized = through })
	return err
}

func scopeOf(month schema.Day) ledger.Scope {
	return ledger.During(month.Start(), layout.MonthOf(month).End())
}

// count returns a tally of a month's rollups up to a sequence, for each kind that is small enough. It goes on from the old summaries, if there are any.
func count(ctx context.Context, l *ledger.Ledger, v *ledger.View, month schema.Day, old ledger.Parts, through int64) (map[string]*ledger.Tally, error) {
	tallies, scope := map[string]*ledger.Tally{}, scopeOf(month)
	for _, k := range kinds {
		if len(old) == 0 || len(k.of(old)) > 0 {
			tallies[k.name] = ledger.NewTally(k.period, k.without...)
		}
	}
	if scope.Last = through; len(old) > 0 {
		scope = scope.Above(v.Summarized)
	}
	rollups, err := v.Parts(ctx, schema.Rollups, scope)
	if err != nil {
		return nil, err
	}
	parts := slices.Concat(old, rollups)
	slices.SortStableFunc(parts, func(a, b *ledger.Part) int { return cmp.Compare(a.Oldest, b.Oldest) })
	return tallies, l.Scan(ctx, parts, func(p *ledger.Part, r *schema.Record) {
		if r.Count == nil || p.Summary == "" && (r.Sequence < scope.First || r.Sequence > scope.Last) {
			return
		}
		for _, k := range kinds {
			if t := tallies[k.name]; t != nil && (p.Summary == "" || p.Summary == k.name) {
				if t.Add(r, *r.Count); t.Len() > mostRows {
					delete(tallies, k.name)
				}
			}
		}
	})
}

func (k kind) of(summaries ledger.Parts) ledger.Parts {
	return summaries.Where(func(p *ledger.Part) bool { return p.Summary == k.name })
}

// stage stores a tally as files of a bounded size.
func stage(ctx context.Context, edit *ledger.Edit, month schema.Day, name string, t *ledger.Tally) error {
	for from := 0; from < t.Len(); from += 2 * ledger.FullRows {
		rows := t.Rollups(from, min(from+2*ledger.FullRows, t.Len()))
		if len(rows) == 0 {
			continue
		}
		p := ledger.Describe(rows)
		p.Partition, p.Summary = ledger.Partition{Family: schema.Summaries, Day: month}, name
		if err := edit.Stage(ctx, p, rows); err != nil {
			return err
		}
		edit.Replace(nil, p)
	}
	return nil
}

// Check counts a month's rollups again, and returns a [ledger.DamageError] if its summaries do not agree with them.
func Check(ctx context.Context, l *ledger.Ledger, v *ledger.View, summaries ledger.Parts) error {
	month := summaries[0].Day
	tallies, err := count(ctx, l, v, month, nil, v.Summarized)
	if err != nil {
		return err
	}
	for _, p := range summaries {
		t, misplaced := tallies[p.Summary], false
		if err := l.Scan(ctx, ledger.Parts{p}, func(_ *ledger.Part, r *schema.Record) {
			if misplaced = misplaced || r.Count == nil || r.OccurredAt < p.Oldest || r.OccurredAt > p.Newest; t != nil && !misplaced {
				t.Add(r, -*r.Count)
			}
		}); err != nil {
			return err
		} else if t == nil || misplaced {
			return ledger.Damaged(p.Key, errors.New("the ledger lists it wrongly, so statistics could miss its counts"))
		}
	}
	for _, p := range summaries {
		if !tallies[p.Summary].IsZero() {
			return ledger.Damaged(p.Key, errors.New("its kind of summary does not add up to its month's rollups"))
		}
	}
	return nil
}
