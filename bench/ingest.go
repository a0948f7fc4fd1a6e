package main

import (
	"bufio"
	"fmt"
	"os"
	"slices"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/go-json-experiment/json"

	"github.com/auditlake/auditlake/schema"
	"github.com/auditlake/auditlake/writer"
)

const writeToken = "write-" + token

func rate(events int, took time.Duration) string {
	return humanize.Comma(int64(float64(events)/took.Seconds())/100*100) + " events/s"
}

// rawEvents returns runs, tool actions and messages.
func (b *bench) rawEvents(count int) (events []writer.Input) {
	for item := range b.month(count) {
		if _, is := item.Input.(writer.Event); is {
			events = append(events, item.Input)
		}
	}
	return events
}

func (b *bench) ingest() {
	heading("Recording raw events", "Result")
	for _, count := range []int{100_000, 1_000_000} {
		events := b.rawEvents(count)
		var closing time.Duration
		durable := median(3, func() time.Duration {
			w := b.openWriter(b.newStore())
			defer func() { closing += timed(func() { check(w.Close(b.ctx)) }) / 3 }()
			return timed(func() { must(w.Append(b.ctx, events...)) })
		})
		row(fmt.Sprintf("`Append`, %s into a folder", humanize.Comma(int64(count))),
			fmt.Sprintf("%s; %s with `Close`, which publishes", rate(len(events), durable), rate(len(events), durable+closing)))
		lines := b.writeLines(events)
		took, megabytes := b.run(place{store: b.newStore()}, "ingest", lines)
		row(fmt.Sprintf("`auditlake ingest`, %s JSON lines into a folder", humanize.Comma(int64(count))), fmt.Sprintf("%s, %d MB", rate(len(events), took), megabytes))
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
	row("`Record`, mean over a burst of 50,000", fmt.Sprintf("%.2f µs", float64(took.Nanoseconds())/float64(len(burst))/1000))

	s3 := b.onS3(b.newStore())
	defer s3.s3.Close()
	took, _ = b.run(s3, "ingest", b.writeLines(b.rawEvents(100_000)))
	row("`auditlake ingest`, 100,000 JSON lines into S3", rate(100_000, took))
	b.recordRemotely()
}

func (b *bench) writeLines(events []writer.Input) string {
	file := must(os.CreateTemp(b.folder, "*.jsonl"))
	out := bufio.NewWriter(file)
	for _, event := range events {
		check(json.MarshalWrite(out, event))
		check(out.WriteByte('\n'))
	}
	check(out.Flush())
	check(file.Close())
	return file.Name()
}

func (b *bench) recordRemotely() {
	heading("`audit.record`", "One event a call", "5,000 events a call", "Store requests for one")
	var batches [][]byte
	for batch := range slices.Chunk(b.rawEvents(50_000), 5000) {
		batches = append(batches, recordParams(batch...))
	}
	variables := []string{"AUDITLAKE_WRITE_TOKEN=" + writeToken}
	measure := func(name string, at place, start func(place) endpoint, over func(endpoint, string) caller) {
		at.variables = variables
		server := start(at)
		defer server.stop()
		record := over(server, writeToken)(schema.MethodRecord)
		one := func() { must(record(b.ctx, nil, recordParams(b.event()))) }
		each := median(21, func() time.Duration { return timed(one) })
		requests := ""
		if at.s3 != nil {
			defer at.s3.Close()
			counted, _ := at.s3.count(one)
			requests = fmt.Sprintf("%d PUT, %d GET", counted["PUT"], counted["GET"])
		}
		row(name, ms(each), rate(50_000, timed(func() {
			for _, batch := range batches {
				must(record(b.ctx, nil, batch))
			}
		})), requests)
	}
	measure("HTTP, folder", place{store: b.newStore()}, b.serve, endpoint.overHTTP)
	measure("WebSocket, folder", place{store: b.newStore()}, b.serve, endpoint.overWebSocket)
	measure("HTTP, S3", b.onS3(b.newStore()), b.serve, endpoint.overHTTP)
	measure("Lambda emulator, S3", b.onS3(b.newStore()), func(at place) endpoint { return b.emulate("ingest", at) }, endpoint.overHTTP)
}

func recordParams(events ...writer.Input) []byte {
	return must(json.Marshal(struct {
		Records []writer.Input `json:"records"`
	}{events}))
}
