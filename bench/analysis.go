package main

import (
	"fmt"
	"time"

	"github.com/auditlake/auditlake/internal/ingest/demo"
	"github.com/auditlake/auditlake/internal/ingest/sample"
	"github.com/auditlake/auditlake/schema"
)

func (b *bench) analysis() {
	heading("Analysis, folder", "Time", "Peak memory")
	command := func(name string, at place, args ...string) {
		var megabytes int
		row(name, ms(median(5, func() (took time.Duration) {
			took, megabytes = b.run(at, args...)
			return took
		})), fmt.Sprint(megabytes, " MB"))
	}
	month := place{store: b.dataset(usualSize).store}
	for _, format := range []string{"jsonl", "csv", "parquet"} {
		command(fmt.Sprintf("`export --format %s`, 100,000 events", format), month, "export", "--format", format)
	}
	command("`export`, 1,000,000 events", place{store: b.dataset(10 * usualSize).store}, "export")
	command("`sql`, the slowest tools of 100,000 events", month, "sql", "SELECT tool_name, max(duration_ms) FROM tool_calls GROUP BY ALL")
	command("`verify`, 100,000 events", month, "verify")

	year, now := place{store: b.newStore()}, time.Now()
	check(demo.Fill(b.ctx, year.store, sample.Config{Seed: b.seed, From: now.AddDate(-1, 0, 0), To: now, Events: 12 * usualSize}))
	command("`stats --bucket day`, a year of 1,200,000 events", year, "stats", "--after", "1y", "--bucket", "day")
	server := b.serve(year)
	defer server.stop()
	stats := server.overHTTP(token)(schema.MethodStats)
	for _, c := range [][2]string{{"by day", `{"bucket":"day"}`}, {"by tool", `{"kind":"tool_action","groupBy":["toolName"]}`}} {
		row("`audit.stats` over that year "+c[0]+", warm", ms(median(11, func() time.Duration {
			return timed(func() { must(stats(b.ctx, nil, []byte(c[1]))) })
		})), fmt.Sprint(peakMemory(server.pid), " MB"))
	}
}
