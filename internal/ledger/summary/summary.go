// Package summary keeps coarser copies of a ledger's rollups, so that statistics over a long range read few rows in few objects.
package summary

import (
	"cmp"
	"context"
	"errors"
	"hash/maphash"
	"maps"
	"slices"
	"time"

	"github.com/auditlake/auditlake/internal/ledger"
	"github.com/auditlake/auditlake/internal/ledger/layout"
	"github.com/auditlake/auditlake/internal/parallel"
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

// everything only spares a quiet ledger's readers its many small files of rollups.
var everything = kind{"everything", time.Hour, nil}

var kinds = []kind{
	{"hours", time.Hour, []*schema.Column{tool, agent}},
	{"tools", day, []*schema.Column{agent, origin}},
	{"agents by origin", day, []*schema.Column{tool}},
	{"tools by origin", day, []*schema.Column{agent}},
	everything,
}

func placeOf(name string) int {
	return slices.IndexFunc(kinds, func(k kind) bool { return k.name == name })
}

func (k kind) of(summaries ledger.Parts) ledger.Parts {
	return summaries.Where(func(p *ledger.Part) bool { return p.Summary == k.name })
}

const (
	// Summaries are brought up to date once this many files of rollups are not in them, or a full file's worth of rows.
	dueAtFiles = 8
	// mostOfEverything is the size beyond which a month does without that summary.
	mostOfEverything = 4 * ledger.FullRows
)

// Update adds the newer rollups to the summaries of their months, if that is due.
func Update(ctx context.Context, l *ledger.Ledger, v *ledger.View) error {
	newer, err := v.Parts(ctx, schema.Rollups, ledger.Everything.Above(v.Summarized))
	if err != nil || len(newer) == 0 || v.Summarized > 0 && len(newer) < dueAtFiles && newer.Rows() < ledger.FullRows {
		return err
	}
	months := map[schema.Day]ledger.Parts{}
	for _, p := range newer {
		month := layout.MonthOf(p.Day).Day
		months[month] = append(months[month], p)
	}
	edit := v.NewEdit(&ledger.Pass{Thorough: true})
	for _, month := range slices.Sorted(maps.Keys(months)) {
		old, err := v.Parts(ctx, schema.Summaries, ledger.ScopeOf(layout.MonthOf(month)))
		if err == nil {
			err = update(ctx, l, edit, old, months[month], v.Summarized)
		}
		if err != nil {
			return err
		}
	}
	_, err = edit.Commit(ctx, func(c *ledger.Commit) { c.State.Summarized = v.Heads[schema.Rollups] })
	return err
}

// update adds the rollups after a sequence to one month's summaries. It rewrites only the files that are
// small, or have rows of the same days and are not much larger than what is added, so that a few late rows cost little.
func update(ctx context.Context, l *ledger.Ledger, edit *ledger.Edit, old, rollups ledger.Parts, after int64) error {
	month, days, rows, wanted := layout.MonthOf(rollups[0].Day).Day, rollups.Days(), rollups.Rows(), kinds
	if whole := everything.of(old); len(whole) == 0 && len(old) > 0 || whole.Rows()+rows > mostOfEverything {
		edit.Replace(whole)
		wanted, old = kinds[:len(kinds)-1], old.Where(func(p *ledger.Part) bool { return p.Summary != everything.name })
	}
	old = old.Where(func(p *ledger.Part) bool {
		sameDays := len(days.Common(ledger.Days{{First: p.Oldest.Day(), Last: p.Newest.Day()}})) > 0
		return p.Rows < ledger.FullRows/2 || sameDays && p.Rows <= 4*rows
	})
	edit.Replace(old)
	return count(ctx, l, wanted, slices.Concat(old, rollups), ledger.Everything.Above(after), func(k kind, t *ledger.Tally) error {
		for rows := range t.Rollups(2 * ledger.FullRows) {
			p := ledger.Describe(rows)
			p.Partition, p.Summary = ledger.Partition{Family: schema.Summaries, Day: month}, k.name
			if err := edit.Stage(ctx, p, rows); err != nil {
				return err
			}
			edit.Replace(nil, p)
		}
		return nil
	})
}

// count adds up summaries, and the rollups within some sequences, by each kind. It goes through them day by day, and passes a tally
// on whenever that is large, so memory is bounded. Counts merge by adding, so it does no harm if two tallies have the same one.
func count(ctx context.Context, l *ledger.Ledger, kinds []kind, parts ledger.Parts, scope ledger.Scope, take func(kind, *ledger.Tally) error) error {
	tallies := make([]*ledger.Tally, len(kinds))
	for i, k := range kinds {
		tallies[i] = ledger.NewTally(k.period, k.without...)
	}
	parts = slices.Clone(parts)
	slices.SortStableFunc(parts, func(a, b *ledger.Part) int { return cmp.Compare(a.Oldest, b.Oldest) })
	batches := parallel.Batches(parts, ledger.FullRows, func(p *ledger.Part) int { return max(p.Rows, ledger.FullRows/parallel.Requests) })
	for n, batch := range batches {
		tables, err := parallel.Map(ctx, batch, l.Read)
		if err != nil {
			return err
		}
		full := 3 * ledger.FullRows
		if n == len(batches)-1 {
			full = 1
		} else if batches[n+1][0].Oldest.Day() != batch[len(batch)-1].Oldest.Day() {
			full /= 2
		}
		if err := parallel.Each(ctx, 2, kinds, func(_ context.Context, i int, k kind) error {
			var r schema.Record
			for j, p := range batch {
				for row := 0; (p.Summary == "" || p.Summary == k.name) && row < tables[j].Len(); row++ {
					if tables[j].Row(row, &r); r.OccurredAt < p.Oldest || r.OccurredAt > p.Newest {
						return ledger.Damaged(p.Key, errors.New("the ledger lists it wrongly, so statistics could miss its counts"))
					} else if r.Count != nil && (p.Summary != "" || scope.First <= r.Sequence && r.Sequence <= scope.Last) {
						tallies[i].Add(&r, *r.Count)
					}
				}
			}
			if tallies[i].Len() < full {
				return nil
			}
			defer tallies[i].Reset()
			return take(k, tallies[i])
		}); err != nil {
			return err
		}
	}
	return nil
}

// Check counts a month's rollups again, and returns a [ledger.DamageError] if its summaries do not agree with them.
func Check(ctx context.Context, l *ledger.Ledger, v *ledger.View, summaries ledger.Parts) error {
	scope := ledger.ScopeOf(layout.MonthOf(summaries[0].Day))
	scope.Last = v.Summarized
	rollups, err := v.Parts(ctx, schema.Rollups, scope)
	if err != nil {
		return err
	}
	seed, balance := maphash.MakeSeed(), make([]uint64, len(kinds))
	present := slices.DeleteFunc(slices.Clone(kinds), func(k kind) bool { return len(k.of(summaries)) == 0 })
	for _, parts := range []ledger.Parts{rollups, summaries} {
		for i, sum := range balance {
			balance[i] = -sum
		}
		if err := count(ctx, l, present, parts, scope, func(k kind, t *ledger.Tally) error {
			balance[placeOf(k.name)] += t.Fingerprint(seed)
			return nil
		}); err != nil {
			return err
		}
	}
	for _, p := range summaries {
		if i := placeOf(p.Summary); i < 0 || balance[i] != 0 {
			return ledger.Damaged(p.Key, errors.New("its kind of summary does not add up to its month's rollups"))
		}
	}
	return nil
}
