package main

import (
	"fmt"
	"os"
	"slices"
	"time"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/auditlake/auditlake/internal/ingest"
	"github.com/auditlake/auditlake/internal/ingest/sample"
	"github.com/auditlake/auditlake/schema"
	"github.com/auditlake/auditlake/writer"
)

// note takes a figure of one ledger.
type note func(name, figure string)

// grow does the same small jobs on a ledger and on one that is ten times as large. Their cost should not differ.
func (b *bench) grow() {
	var names []string
	figures, sizes := map[string][]string{}, []int{b.growth / 10, b.growth}
	for _, events := range sizes {
		note := func(name, figure string) {
			if figures[name] = append(figures[name], figure); !slices.Contains(names, name) {
				names = append(names, name)
			}
		}
		wide := fleet{events: events, tools: 5000, agents: 50, origins: 20}
		x, folder := b.export(wide), place{store: b.newStore()}.with(uncapped)
		b.run(folder, "ingest", x.file)
		check(os.Remove(x.file))
		b.growMemory(folder, note)
		b.makeLive(folder)
		b.growColdPage(folder, note)

		s3 := b.onS3(folder.store, 0).with(uncapped)
		middle := x.runs[len(x.runs)/2]
		b.growSQL(s3, middle, note)
		note("Uploaded by 400 commits of one event", size(s3.s3.count(func() {
			server := b.serve(s3.with(recording))
			defer server.stop()
			b.commit(server, 400)
		}).uploaded))
		note("Requests to erase a run of 10 events", comma(s3.s3.count(func() { b.run(s3, "erase", "--run", middle.id) }).requests))
		b.growScatteredLoads(s3, wide, note)
		s3.s3.Close()
		today := time.Now().Truncate(day)
		note("`ingest` of one run into a busy today: peak memory, and time", b.addToBusyDay(events, today, time.Now()))
		note("The same into a busy day that has closed", b.addToBusyDay(events, today.Add(-2*day), today.Add(-day)))
	}
	t := newTable("Growth", "5,000 tools and 50 agents", each(sizes, events)...)
	for _, name := range names {
		t.row(name, figures[name]...)
	}
	b.show(t)
}

// growMemory is for a ledger that has been loaded and not maintained.
func (b *bench) growMemory(folder place, note note) {
	twin := place{store: b.newStore()}.with(uncapped, maintaining)
	check(os.CopyFS(twin.store, os.DirFS(folder.store)))
	defer os.RemoveAll(twin.store)
	for _, command := range []string{"maintain", "verify"} {
		took, peak := b.run(folder, command)
		note("`"+command+"`: peak memory, and time", size(peak)+", "+span(took))
	}
	server := b.serve(twin)
	defer server.stop()
	b.call(server.overHTTP(token), newestPage, run{})
	server.settle()
	note("`serve`: peak memory of its start, its maintenance and a page", size(server.peakMemory()))
}

func (b *bench) growColdPage(folder place, note note) {
	s3 := b.onS3(folder.store, b.delay).with(uncapped)
	defer s3.s3.Close()
	took, trips := b.coldly(s3, newestPage, []run{{}})
	note("A cold newest page on S3: round trips, and time", fmt.Sprintf("%d, %s", trips, span(took)))
}

func (b *bench) growSQL(s3 place, r run, note note) {
	for _, c := range [][2]string{
		{"one day", fmt.Sprintf("SELECT count(DISTINCT run_id) FROM activity WHERE dt = '%s'", r.at.Day())},
		{"one run", fmt.Sprintf("SELECT * FROM activity WHERE run_id = '%s'", r.id)},
		{"`LIMIT 1`", "SELECT * FROM activity LIMIT 1"},
	} {
		note("Fetched by `sql` for "+c[0], size(s3.s3.count(func() { b.run(s3, "sql", c[1]) }).downloaded))
	}
}

// growScatteredLoads runs ingest 100 times, each with 200 events from all over the month.
func (b *bench) growScatteredLoads(s3 place, f fleet, note note) {
	const loads, eventsOfLoad = 100, 200
	f.events = loads * eventsOfLoad
	scattered := slices.Collect(b.generate(f))
	b.random.Shuffle(len(scattered), func(i, j int) { scattered[i], scattered[j] = scattered[j], scattered[i] })
	files := func() string { return comma(s3.s3.files("activity/")) + " and " + comma(s3.s3.files("rollups/")) }
	note("Activity and rollup files", files())
	var last traffic
	for load := range slices.Chunk(scattered, eventsOfLoad) {
		last = s3.s3.count(func() { b.run(s3.with(maintaining), "ingest", writeLines(b.folder, slices.Values(load))) })
	}
	note("The same after 100 loads of 200 events in random order", files())
	note("Requests of the last of those loads", comma(last.requests))
}

// addToBusyDay adds an identity and four events to the middle of a ledger that has all its events, with their identities, in one day.
func (b *bench) addToBusyDay(events int, from, to time.Time) string {
	busy := b.record(sample.Config{Seed: b.seed, From: from, To: to, Events: events})
	defer os.RemoveAll(busy.store)
	at := place{store: busy.store}.with("AUDITLAKE_EXECUTION_IDENTITY=true")
	b.run(at, "maintain")
	start := b.event()
	start.OccurredAt = schema.MillisOf(from.Add(to.Sub(from) / 2))
	identity := &writer.Identity{
		ContextID: b.newID(), ExecutionID: b.newID(), RunID: start.RunID, CreatedAt: start.OccurredAt, AgentID: start.AgentID, RuntimeInstanceID: "bench",
		Ingress: writer.Ingress{Kind: "api", Boundary: "bench"}, Runtime: writer.Runtime{Kind: "gateway"},
	}
	inputs := []writer.Input{identity}
	for i, action := range []schema.Action{schema.RunStarted, schema.ToolStarted, schema.ToolFinished, schema.RunFinished} {
		e := start
		if e.Action, e.SourceSequence, e.ToolName = action, int64(i+1), "exec"; i >= 2 {
			e.Status = schema.Succeeded
		}
		inputs = append(inputs, e)
	}
	records := each(inputs, func(input writer.Input) jsontext.Value { return must(ingest.Encode(input)) })
	took, peak := b.run(at, "ingest", writeLines(b.folder, slices.Values(records)))
	return size(peak) + ", " + span(took)
}
