package main

import (
	"fmt"
	"log"
	"math"
	"slices"
	"time"

	"github.com/go-json-experiment/json"
)

// system is auditlake or a peer, holding the events of an export.
type system struct {
	name   string
	server endpoint
	// ask returns an answer as it came, and rows reads one. Only ask is timed.
	ask    func(shape, query) []byte
	rows   func(answer []byte) []row
	stored func() int64
}

// row is what the systems must agree on: an event's id, or a tool's count.
type row struct {
	EventID  string `json:"eventId"`
	ToolName string `json:"toolName"`
	Count    count  `json:"count"`
}

// count is a number that may be quoted.
type count int64

func (c *count) UnmarshalJSON(text []byte) error {
	return json.Unmarshal(slices.DeleteFunc(slices.Clone(text), func(c byte) bool { return c == '"' }), (*int64)(c))
}

// gateway returns a system that speaks OpenClaw's protocol.
func (b *bench) gateway(name string, server endpoint, over caller, stored func() int64) system {
	return system{
		name: name, server: server, stored: stored,
		ask: func(s shape, q query) []byte { return must(over(s.method)(b.ctx, nil, q.params())) },
		rows: func(answer []byte) []row {
			var result struct {
				Events []row `json:"events"`
				Rows   []row `json:"rows"`
			}
			check(json.Unmarshal(answer, &result))
			return append(result.Events, result.Rows...)
		},
	}
}

// load stores an export in a new ledger and maintains that.
func (b *bench) load(x export) (at place, took time.Duration) {
	at = place{store: b.newStore()}.with(maintaining, uncapped)
	return at, timed(func() {
		b.run(at, "ingest", x.file)
		b.run(at, "maintain")
	})
}

// ledgerBytes leaves out the log, which maintenance deletes after a day and a half.
func ledgerBytes(at place) func() int64 {
	return func() int64 { return bytesUnder(at.store) - bytesUnder(at.store+"/log") }
}

// comparison is a table with a column for each system, of which auditlake is the last.
type comparison struct {
	*table
	systems []system
}

func newComparison(title string, size int, systems ...system) comparison {
	var columns []string
	for _, s := range systems {
		columns = append(columns, s.name)
	}
	return comparison{newTable(title, events(size), append(columns, "Times better")...), systems}
}

// compare adds a row of figures, and returns how many times better auditlake's is than the best of the others.
func compare[T ~int64](c comparison, name string, format func(T) string, figures ...T) float64 {
	last := len(figures) - 1
	ratio := float64(slices.Min(figures[:last])) / float64(figures[last])
	var cells []string
	for _, figure := range figures {
		cells = append(cells, format(figure))
	}
	c.row(name, append(cells, fmt.Sprintf("%.2f", ratio))...)
	return ratio
}

// race asks each system in turn the same questions, and stops if their answers differ. It then stops the systems.
func (b *bench) race(c comparison, runs []run, times int, shapes ...shape) {
	for _, s := range c.systems {
		defer s.server.stop()
		s.server.settle()
	}
	product := 1.0
	for _, shape := range shapes {
		taken := make([][]time.Duration, len(c.systems))
		for range times {
			q := shape.about(b.anyOf(runs))
			var want []string
			for i, s := range c.systems {
				var answer []byte
				taken[i] = append(taken[i], timed(func() { answer = s.ask(shape, q) }))
				got := slices.Sorted(slices.Values(each(s.rows(answer), func(r row) string { return fmt.Sprint(r) })))
				if i > 0 && !slices.Equal(got, want) {
					log.Panicf("%s and %s differ on %s:\n%q\n%q", c.systems[0].name, s.name, q.params(), want, got)
				}
				want = got
			}
		}
		product *= compare(c, shape.name, span, each(taken, middle)...)
	}
	c.row("**Geometric mean of the queries**", append(make([]string, len(c.systems)), fmt.Sprintf("**%.2f**", math.Pow(product, 1/float64(len(shapes)))))...)
	compare(c, "Peak memory while answering", size, each(c.systems, func(s system) int64 { return s.server.peakMemory() })...)
	compare(c, "Bytes stored", size, each(c.systems, func(s system) int64 { return s.stored() })...)
	b.show(c.table)
}

func each[T, U any](values []T, of func(T) U) (results []U) {
	for _, value := range values {
		results = append(results, of(value))
	}
	return results
}
