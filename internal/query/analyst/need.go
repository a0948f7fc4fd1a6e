package analyst

import (
	"cmp"
	"slices"

	"github.com/auditlake/auditlake/internal/ledger"
	"github.com/auditlake/auditlake/internal/query/stats"
	"github.com/auditlake/auditlake/schema"
)

// need is what one scan of a view can touch.
type need struct {
	// times holds the time of every row that may pass, and tests has one test of a part for each filtered column.
	times stats.Range
	tests []func(*ledger.Part) bool
	// If order names a column, only so many rows are used: the first in its order.
	order      string
	descending bool
	rows       uint64
}

// needs are those of all a query's scans of one view.
type needs []need

var everything = needs{{times: stats.Range{From: 0, To: schema.MaxSafeInteger}}}

func isCalls(view string) bool { return view == "runs" || view == "tool_calls" }

// narrow takes in a filter on one of the view's columns.
func (n *need) narrow(view, name string, f filter) {
	during := func(admits func(from, to int64) bool) {
		from, to := hull(int64(n.times.From), int64(n.times.To), admits)
		n.times = stats.Range{From: schema.Millis(from), To: schema.Millis(to)}
		n.tests = append(n.tests, func(p *ledger.Part) bool { return admits(int64(p.Oldest), int64(p.Newest)) })
	}
	switch column := schema.ColumnNamed(name); {
	case name == "dt":
		during(func(from, to int64) bool {
			return f.admitsRange("DATE", int64(schema.Millis(from).Day()), int64(schema.Millis(to).Day()))
		})
	case name == "occurred_at", isCalls(view) && (name == "started_at" || name == "finished_at"):
		during(func(from, to int64) bool { return f.admitsRange("TIMESTAMP WITH TIME ZONE", 1000*from, 1000*to) })
	case view == "rollups": // a part's sequences and filter do not describe a correction
	case name == "sequence":
		n.tests = append(n.tests, func(p *ledger.Part) bool { return f.admitsRange("BIGINT", p.First, p.Last) })
	case column != nil && column.Type == schema.Text:
		n.tests = append(n.tests, func(p *ledger.Part) bool {
			return f.admitsText(func(value string) bool { return p.MayHold(column, value) })
		})
	}
}

// within returns the part of a range that any of the scans can touch.
func (ns needs) within(times stats.Range) stats.Range {
	all := stats.Range{From: schema.MaxSafeInteger, To: 0}
	for _, n := range ns {
		all = stats.Range{From: min(all.From, n.times.From), To: max(all.To, n.times.To)}
	}
	return stats.Range{From: max(times.From, all.From), To: min(times.To, all.To)}
}

// choose keeps the parts that pick returns for any of the scans.
func (ns needs) choose(parts []*ledger.Part, pick func(n need, parts []*ledger.Part) []*ledger.Part) []*ledger.Part {
	chosen := map[*ledger.Part]bool{}
	for _, n := range ns {
		for _, p := range pick(n, parts) {
			chosen[p] = true
		}
	}
	return where(parts, func(p *ledger.Part) bool { return chosen[p] })
}

func where(parts []*ledger.Part, keep func(*ledger.Part) bool) []*ledger.Part {
	return slices.DeleteFunc(slices.Clone(parts), func(p *ledger.Part) bool { return !keep(p) })
}

// matching returns the parts that may hold a row that passes.
func (n need) matching(parts []*ledger.Part) []*ledger.Part {
	for _, test := range n.tests {
		parts = where(parts, test)
	}
	return parts
}

// first returns the parts that may hold one of the rows that are used, in a view that shows the rows of some times.
func (n need) first(parts []*ledger.Part, shown stats.Range) []*ledger.Part {
	if n.order != "sequence" && n.order != "occurred_at" {
		return parts
	}
	// A part's rows lie from its start to its end, in the order.
	span := func(p *ledger.Part) (start, end int64) {
		if start, end = p.First, p.Last; n.order == "occurred_at" {
			start, end = int64(p.Oldest), int64(p.Newest)
		}
		if n.descending {
			return -end, -start
		}
		return start, end
	}
	endOf := func(p *ledger.Part) int64 { _, end := span(p); return end }
	whole := where(parts, func(p *ledger.Part) bool { return shown.From <= p.Oldest && p.Newest <= shown.To })
	slices.SortFunc(whole, func(a, b *ledger.Part) int { return cmp.Compare(endOf(a), endOf(b)) })
	rows := uint64(0)
	for _, last := range whole {
		if rows += uint64(last.Rows); rows >= n.rows { //nolint:gosec // not negative
			return where(parts, func(p *ledger.Part) bool { start, _ := span(p); return start <= endOf(last) })
		}
	}
	return parts
}

// paired returns the parts that may hold either end of a run or a call that passes. Each of its columns comes
// from one end, which that column's test finds. An end whose other end is left out fails some test, so its row is never seen.
func (n need) paired(parts []*ledger.Part, format1Sequence int64) []*ledger.Part {
	names := func(finishes, starts *ledger.Part) bool {
		return starts.First <= finishes.OuterStarts.Last && finishes.OuterStarts.First <= starts.Last
	}
	kept := parts
	for _, test := range n.tests {
		ends := where(parts, test)
		kept = where(kept, func(p *ledger.Part) bool {
			return p.First <= format1Sequence || // format 1 does not say where its starts are
				slices.ContainsFunc(ends, func(end *ledger.Part) bool { return end == p || names(end, p) || names(p, end) })
		})
	}
	return kept
}
