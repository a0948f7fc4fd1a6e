package main

import (
	"bufio"
	"crypto/sha256"
	"fmt"
	"iter"
	"math"
	"os"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/google/uuid"

	"github.com/auditlake/auditlake/schema"
)

// fleet describes four weeks of exported events from several gateways. It has only runs and tool calls, which every peer can hold.
type fleet struct{ events, tools, agents, origins int }

// A run is its start, the starts and finishes of four tool calls, and its finish.
const (
	eventsOfRun    = 10
	runsOfSession  = 5
	runsAtOnce     = 16
	failureShare   = 0.05
	rareToolShare  = 1.0 / 20_000
	rareToolsCount = 5
)

func rareToolName(n int) string { return fmt.Sprint("rare-", n%rareToolsCount) }

// generate yields the events oldest first, each at a later time than the one before.
func (b *bench) generate(f fleet) iter.Seq[schema.Event] {
	return func(yield func(schema.Event) bool) {
		var (
			open    [runsAtOnce]schema.Event
			session schema.Event
			runs    int
		)
		from, step := time.Now().Add(-29*day), 28*day/time.Duration(f.events)
		for i := range f.events {
			e := &open[b.random.IntN(runsAtOnce)]
			if e.SourceSequence%eventsOfRun == 0 {
				if runs%runsOfSession == 0 {
					session = b.newSession(f)
				}
				*e, runs = session, runs+1
				e.RunID = b.newID()
			}
			b.advance(f, e)
			e.Sequence, e.EventID, e.OccurredAt = int64(i+1), b.newID(), schema.MillisOf(from.Add(time.Duration(i)*step))
			record := schema.Record{Event: *e}
			if record.Complete(); !yield(record.Event) {
				return
			}
		}
	}
}

func (b *bench) newID() string { return must(uuid.NewRandomFromReader(b.noise)).String() }

func (b *bench) newSession(f fleet) schema.Event {
	agent := fmt.Sprint("agent-", b.random.IntN(f.agents))
	return schema.Event{
		SchemaVersion: 1, Redaction: "metadata_only", Origin: fmt.Sprint("gateway-", b.random.IntN(f.origins)),
		Actor: schema.Actor{Type: schema.ActorAgent, ID: agent}, AgentID: agent, SessionKey: "agent:" + agent + ":" + b.newID(),
	}
}

// advance turns a run's last event into its next.
func (b *bench) advance(f fleet, e *schema.Event) {
	e.Status = schema.Succeeded
	if b.random.Float64() < failureShare {
		e.Status = schema.Failed
	}
	switch e.SourceSequence++; {
	case e.SourceSequence == 1:
		e.Action, e.Status = schema.RunStarted, schema.Started
	case e.SourceSequence == eventsOfRun:
		e.Action, e.ToolName, e.ToolCallID = schema.RunFinished, "", ""
	case e.Action == schema.ToolStarted:
		e.Action = schema.ToolFinished
	default:
		e.Action, e.Status = schema.ToolStarted, schema.Started
		e.ToolCallID = fmt.Sprintf("sha256:%x", sha256.Sum256([]byte(b.newID())))
		e.ToolName = fmt.Sprint("tool-", int(float64(f.tools)*math.Pow(b.random.Float64(), 3))) // a few tools get most calls
		if b.random.Float64() < rareToolShare {
			e.ToolName = rareToolName(b.random.Int())
		}
	}
}

// export is a file of a fleet's events, and some whole runs from all over it.
type export struct {
	file string
	runs []run
}

func (b *bench) export(f fleet) (x export) {
	x.file = writeLines(b.folder, func(yield func(schema.Event) bool) {
		for e := range b.generate(f) {
			if e.Action == schema.RunFinished && b.random.IntN(f.events) < 50_000 {
				x.runs = append(x.runs, run{e.RunID, e.SessionKey, e.AgentID, e.Origin, e.OccurredAt})
			}
			yield(e)
		}
	})
	return x
}

// writeLines makes a file of JSON Lines.
func writeLines[T any](folder string, records iter.Seq[T]) string {
	file := must(os.CreateTemp(folder, "*.jsonl"))
	out := bufio.NewWriterSize(file, 1<<20)
	for record := range records {
		check(json.MarshalWrite(out, record))
		check(out.WriteByte('\n'))
	}
	check(out.Flush())
	check(file.Close())
	return file.Name()
}
