package main

import (
	"fmt"
	"iter"
	"os"
	"time"

	"github.com/auditlake/auditlake/internal/ingest/sample"
	"github.com/auditlake/auditlake/internal/ledger"
	"github.com/auditlake/auditlake/internal/ledger/retention"
	"github.com/auditlake/auditlake/internal/objstore"
	"github.com/auditlake/auditlake/schema"
	"github.com/auditlake/auditlake/writer"
)

// dataset is a ledger of one month, in a folder.
type dataset struct {
	store string
	// runs holds the starts of some runs, from all over the month.
	runs []writer.Event
}

func (b *bench) month(events int) iter.Seq[sample.Item] {
	now := time.Now()
	return sample.Generate(sample.Config{Seed: b.seed, From: now.Add(-30*day + time.Hour), To: now, Events: events})
}

func (b *bench) newStore() string { return must(os.MkdirTemp(b.folder, "")) + "/ledger" }

func (b *bench) openWriter(store string) *writer.Writer {
	return must(writer.Open(b.ctx, writer.Config{Store: store, Messages: writer.MessagesAll, ExecutionIdentity: true, KeyFile: b.folder + "/key"}))
}

// dataset returns a maintained ledger, with 16 commits after its checkpoint as a live one has.
func (b *bench) dataset(events int) *dataset {
	if d := b.made[events]; d != nil {
		l := ledger.New(objstore.Folder(d.store), ledger.Options{})
		must(retention.New(l, retention.Options{}).Maintain(b.ctx))
		for range 16 {
			must(l.Append(b.ctx, ledger.Batch{Records: []schema.Record{b.record()}}))
		}
		return d
	}
	d := &dataset{store: b.newStore()}
	w := b.openWriter(d.store)
	var batch []writer.Input
	for item := range b.month(events) {
		if e, is := item.Input.(writer.Event); is && e.Action == schema.RunStarted && b.random.IntN(events) < 50_000 {
			d.runs = append(d.runs, e)
		}
		if batch = append(batch, item.Input); len(batch) == 100_000 {
			must(w.Append(b.ctx, batch...))
			batch = batch[:0]
		}
	}
	must(w.Append(b.ctx, batch...))
	check(w.Close(b.ctx))
	b.made[events] = d
	return b.dataset(events)
}

func (b *bench) event() writer.Event {
	return writer.Event{Action: schema.RunStarted, AgentID: "main", RunID: fmt.Sprint(b.random.Uint64()), SourceSequence: 1, OccurredAt: schema.MillisOf(time.Now())}
}

func (b *bench) record() schema.Record {
	e := b.event()
	r := schema.Record{Event: schema.Event{
		EventID: e.RunID, OccurredAt: e.OccurredAt, SourceSequence: 1, Action: e.Action,
		Actor: schema.Actor{Type: schema.ActorAgent, ID: e.AgentID}, AgentID: e.AgentID, RunID: e.RunID,
	}}
	r.Complete()
	return r
}

func (b *bench) anyRun(d *dataset) writer.Event { return d.runs[b.random.IntN(len(d.runs))] }

// shape is a kind of request, as RPC parameters and as a command line.
type shape struct {
	name, method string
	request      func(run writer.Event) (params string, args []string)
}

var (
	newestPage = shape{"Newest 100", schema.MethodList, func(writer.Event) (string, []string) { return `{}`, []string{"list"} }}
	fullPage   = shape{"Newest 500", schema.MethodList, func(writer.Event) (string, []string) {
		return `{"limit":500}`, []string{"list", "--limit", "500"}
	}}
	runLookup = shape{"One run", schema.MethodList, func(run writer.Event) (string, []string) {
		return fmt.Sprintf(`{"runId":%q}`, run.RunID), []string{"list", "--run", run.RunID}
	}}
	fullScan = shape{"No match in 30 days", schema.MethodList, func(writer.Event) (string, []string) {
		return `{"kind":"message","status":"started"}`, []string{"list", "--kind", "message", "--status", "started"}
	}}
	inspection = shape{"Inspect a run", schema.MethodInspect, func(run writer.Event) (string, []string) {
		return fmt.Sprintf(`{"runId":%q}`, run.RunID), []string{"inspect", "--run", run.RunID}
	}}
	shapes = []shape{newestPage, fullPage, runLookup, fullScan, inspection}
)
