package main

import (
	"fmt"
	"slices"
	"time"

	"github.com/auditlake/auditlake/internal/ingest/sample"
	"github.com/auditlake/auditlake/schema"
	"github.com/auditlake/auditlake/writer"
)

// rawEvents returns runs, tool actions and messages.
func (b *bench) rawEvents(count int) (events []writer.Input) {
	for item := range sample.Generate(b.month(count)) {
		if _, is := item.Input.(writer.Event); is {
			events = append(events, item.Input)
		}
	}
	return events
}

func (b *bench) ingest() {
	var appending, closing, onFolder, onS3 []string
	sizes := []int{b.usual, 10 * b.usual}
	for _, count := range sizes {
		raw := b.rawEvents(count)
		var closed []time.Duration
		durable := median(3, func() time.Duration {
			w := b.openWriter(b.newStore())
			took := timed(func() { must(w.Append(b.ctx, raw...)) })
			closed = append(closed, took+timed(func() { check(w.Close(b.ctx)) }))
			return took
		})
		appending, closing = append(appending, rate(len(raw), durable)), append(closing, rate(len(raw), middle(closed)))
		lines := writeLines(b.folder, slices.Values(raw))
		load := func(at place) string {
			took, peak := b.run(at, "ingest", lines)
			return rate(len(raw), took) + ", " + size(peak)
		}
		s3 := b.onS3(b.newStore(), b.delay)
		onFolder, onS3 = append(onFolder, load(place{store: b.newStore()})), append(onS3, load(s3))
		s3.s3.Close()
	}
	burst := b.rawEvents(50_000)
	took := median(5, func() time.Duration {
		w := b.openWriter(b.newStore())
		defer func() { check(w.Close(b.ctx)) }()
		return timed(func() {
			for _, event := range burst {
				check(w.Record(event))
			}
		})
	})
	t := newTable("Recording", "raw events", each(sizes, events)...)
	t.row("`Append` into a folder", appending...)
	t.row("The same until `Close` has published them", closing...)
	t.row("`auditlake ingest` of JSON Lines into a folder", onFolder...)
	t.row("The same into S3", onS3...)
	t.row("`Record` on the caller's goroutine, mean of a burst of 50,000", fmt.Sprintf("%.2f µs", took.Seconds()*1e6/float64(len(burst))), "")
	b.show(t)
	b.recordRemotely(burst)
}

func (b *bench) recordRemotely(raw []writer.Input) {
	t := newTable("`audit.record`", "raw events", "One event a call", "5,000 events a call", "Store requests for one")
	batches := each(slices.Collect(slices.Chunk(raw, 5000)), func(batch []writer.Input) []byte { return recordParams(batch...) })
	measure := func(name string, at place, over caller) {
		record := over(schema.MethodRecord)
		one := func() { must(record(b.ctx, nil, recordParams(b.event()))) }
		single, requests := median(21, func() time.Duration { return timed(one) }), ""
		if at.s3 != nil {
			defer at.s3.Close()
			counted := at.s3.count(one)
			requests = fmt.Sprintf("%d PUT, %d GET", counted.puts, counted.gets)
		}
		t.row(name, span(single), rate(len(raw), timed(func() {
			for _, batch := range batches {
				must(record(b.ctx, nil, batch))
			}
		})), requests)
	}
	served := func(name string, at place, over func(endpoint, string) caller) {
		server := b.serve(at.with(recording))
		defer server.kill()
		measure(name, at, over(server, writeToken))
	}
	served("HTTP, folder", place{store: b.newStore()}, endpoint.overHTTP)
	served("WebSocket, folder", place{store: b.newStore()}, endpoint.overWebSocket)
	served("HTTP, S3", b.onS3(b.newStore(), b.delay), endpoint.overHTTP)
	s3 := b.onS3(b.newStore(), b.delay).with(recording)
	function, stop := b.emulate("ingest", s3)
	defer stop()
	measure("Lambda emulator, S3", s3, function.overHTTP(writeToken))
	b.show(t)
}
