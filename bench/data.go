package main

import (
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"time"

	"github.com/go-json-experiment/json"

	"github.com/auditlake/auditlake/internal/ingest/sample"
	"github.com/auditlake/auditlake/schema"
	"github.com/auditlake/auditlake/writer"
)

// dataset is a ledger of the sample, with its messages and identities, in a folder.
type dataset struct {
	store string
	// runs holds some runs, from all over the ledger.
	runs []run
}

func (b *bench) month(events int) sample.Config {
	now := time.Now()
	return sample.Config{Seed: b.seed, From: now.Add(-30*day + time.Hour), To: now, Events: events}
}

func (b *bench) newFolder() string { return must(os.MkdirTemp(b.folder, "")) }

func (b *bench) newStore() string { return b.newFolder() + "/ledger" }

func (b *bench) openWriter(store string) *writer.Writer {
	return must(writer.Open(b.ctx, writer.Config{Store: store, Messages: writer.MessagesAll, ExecutionIdentity: true, Key: b.key}))
}

// record writes a sample into a new ledger.
func (b *bench) record(config sample.Config) *dataset {
	d := &dataset{store: b.newStore()}
	w := b.openWriter(d.store)
	var batch []writer.Input
	for item := range sample.Generate(config) {
		if e, is := item.Input.(writer.Event); is && e.Action == schema.RunStarted && b.random.IntN(config.Events) < 50_000 {
			d.runs = append(d.runs, run{e.RunID, e.SessionKey, e.AgentID, "", e.OccurredAt})
		}
		if batch = append(batch, item.Input); len(batch) == 100_000 {
			must(w.Append(b.ctx, batch...))
			batch = batch[:0]
		}
	}
	must(w.Append(b.ctx, batch...))
	check(w.Close(b.ctx))
	return d
}

// dataset returns a live ledger of a month.
func (b *bench) dataset(events int) *dataset {
	if b.made[events] == nil {
		b.made[events] = b.record(b.month(events))
	}
	b.makeLive(place{store: b.made[events].store})
	return b.made[events]
}

// makeLive maintains a ledger, and leaves 16 commits after its checkpoint, as a ledger in use has.
func (b *bench) makeLive(at place) {
	b.run(at, "maintain")
	server := b.serve(at.with(recording))
	defer server.kill() // a clean stop would write a checkpoint
	b.commit(server, 16)
}

// commit records events, one a call.
func (b *bench) commit(server endpoint, times int) {
	record := server.overHTTP(writeToken)(schema.MethodRecord)
	for range times {
		must(record(b.ctx, nil, recordParams(b.event())))
	}
}

func (b *bench) event() writer.Event {
	return writer.Event{Action: schema.RunStarted, AgentID: "main", RunID: fmt.Sprint(b.random.Uint64()), SourceSequence: 1, OccurredAt: schema.MillisOf(time.Now())}
}

func recordParams(events ...writer.Input) []byte {
	return must(json.Marshal(struct {
		Records []writer.Input `json:"records"`
	}{events}))
}

func (b *bench) anyOf(runs []run) run { return runs[b.random.IntN(len(runs))] }

// bytesUnder adds up the files under a folder.
func bytesUnder(folder string) (bytes int64) {
	_ = filepath.WalkDir(folder, func(_ string, entry fs.DirEntry, err error) error {
		if err == nil && entry.Type().IsRegular() {
			if info, err := entry.Info(); err == nil {
				bytes += info.Size()
			}
		}
		return nil // a running peer may remove a file meanwhile
	})
	return bytes
}
