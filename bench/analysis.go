package main

import (
	"fmt"
	"time"

	"github.com/auditlake/auditlake/internal/ingest/demo"
	"github.com/auditlake/auditlake/internal/ingest/sample"
	"github.com/auditlake/auditlake/schema"
)

func (b *bench) analysis() {
	t := newTable("Analysis", "on a folder", "Time", "Peak memory")
	command := func(name string, at place, args ...string) {
		var peak int64
		took := median(5, func() (took time.Duration) {
			took, peak = b.run(at, args...)
			return took
		})
		t.row(name, span(took), size(peak))
	}
	month := place{store: b.dataset(b.usual).store}
	for _, format := range []string{"jsonl", "csv", "parquet"} {
		command(fmt.Sprintf("`export --format %s`, %s", format, events(b.usual)), month, "export", "--format", format)
	}
	command("`export`, "+events(10*b.usual), place{store: b.dataset(10 * b.usual).store}, "export")
	command("`sql`, the slowest tools of "+events(b.usual), month, "sql", "SELECT tool_name, max(duration_ms) FROM tool_calls GROUP BY ALL")
	command("`verify`, "+events(b.usual), month, "verify")

	year, now := place{store: b.newStore()}, time.Now()
	check(demo.Fill(b.ctx, year.store, sample.Config{Seed: b.seed, From: now.AddDate(-1, 0, 0), To: now, Events: 12 * b.usual}))
	command("`stats --bucket day`, a year of "+events(12*b.usual), year, "stats", "--after", "1y", "--bucket", "day")
	server := b.serve(year)
	defer server.stop()
	stats := server.overHTTP(token)(schema.MethodStats)
	for _, c := range [][2]string{{"by day", `{"bucket":"day"}`}, {"by tool", `{"kind":"tool_action","groupBy":["toolName"]}`}} {
		took := median(11, func() time.Duration { return timed(func() { must(stats(b.ctx, nil, []byte(c[1]))) }) })
		t.row("`audit.stats` over that year "+c[0]+", warm", span(took), size(server.peakMemory()))
	}
	b.show(t)
}
