package ingest_test

import (
	"context"
	"fmt"
	"io"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/auditlake/auditlake/internal/ingest"
	"github.com/auditlake/auditlake/internal/ledger"
	"github.com/auditlake/auditlake/internal/objstore/storetest"
	"github.com/auditlake/auditlake/internal/pseudonym"
	"github.com/auditlake/auditlake/schema"
	"github.com/auditlake/auditlake/writer"
)

// noon is 2027-01-02T12:00:00Z, the time of every test.
const noon = 1_798_891_200_000

var testKey = pseudonym.Ring{pseudonym.Generate()}.Text()

// rig is a writer that records everything into a ledger in memory.
type rig struct {
	testing.TB
	*writer.Writer
	ledger *ledger.Ledger
}

func newRig(t testing.TB) *rig { return newRigAt(t, noon, testKey) }

func newRigAt(t testing.TB, at schema.Millis, key string) *rig {
	now := func() time.Time { return at.Time() }
	memory := storetest.NewMemory(now)
	w, err := writer.Open(t.Context(), writer.Config{
		Backend: memory, Now: now, Key: key, Messages: writer.MessagesAll, ExecutionIdentity: true, Maintenance: writer.MaintenanceOff,
	})
	require.NoError(t, err)
	t.Cleanup(func() { assert.NoError(t, w.Close(context.Background())) })
	return &rig{t, w, ledger.New(memory, ledger.Options{Now: now})}
}

func (r *rig) load(files ...string) (ingest.Summary, []string) { return load(r, r.Writer, files...) }

func load(t testing.TB, sink ingest.Sink, files ...string) (summary ingest.Summary, faults []string) {
	var sources []ingest.Source
	for i, text := range files {
		sources = append(sources, ingest.Source{
			Name: string(rune('a' + i)), Rereadable: true, Open: func() (io.ReadCloser, error) { return io.NopCloser(strings.NewReader(text)), nil },
		})
	}
	loader := ingest.Loader{Sink: sink, Report: func(f ingest.Fault) { faults = append(faults, fmt.Sprintf("%s:%d: %s", f.Source, f.Line, f.Error())) }}
	summary, err := loader.Load(t.Context(), sources...)
	require.NoError(t, err)
	return summary, faults
}

func (r *rig) stored(family schema.Family) []*schema.Record {
	view, err := r.ledger.View(r.Context())
	require.NoError(r, err)
	records, err := view.Records(r.Context(), family, ledger.Everything)
	require.NoError(r, err)
	return slices.SortedFunc(slices.Values(records), func(a, b *schema.Record) int { return int(a.Sequence - b.Sequence) })
}

// runs lists the run of each stored event, in order.
func (r *rig) runs() string {
	var runs []string
	for _, record := range r.stored(schema.Activity) {
		runs = append(runs, record.RunID)
	}
	return strings.Join(runs, " ")
}

func raw(run string) string {
	return fmt.Sprintf(`{"action":"agent.run.started","runId":"%s","agentId":"é","occurredAt":%d}`, run, noon)
}

func exported(sequence int) string {
	return fmt.Sprintf(`{"sequence":%d,"eventId":"e%[1]d","sourceSequence":1,"occurredAt":%d,"redaction":"metadata_only","agentId":"é",`+
		`"runId":"%[1]d","kind":"agent_run","action":"agent.run.started","status":"started","actor":{"type":"agent","id":"é"}}`, sequence, noon)
}

func page(sequences ...int) string {
	var events []string
	for _, sequence := range sequences {
		events = append(events, exported(sequence))
	}
	return `{"events":[` + strings.Join(events, ",") + `],"nextCursor":"1"}`
}

func lines(texts ...string) string { return strings.Join(texts, "\n") + "\n" }

// everyForm has one record of each form, with content in it.
var everyForm = strings.ReplaceAll(lines(
	exported(1),
	`{"action":"tool.action.finished","status":"failed","runId":"r","toolName":"exec","occurredAt":NOON,"arguments":{"command":"CONTENT"}}`,
	`{"type":"message","event":{"action":"message.inbound.processed","status":"succeeded","channel":"irc","actorId":42,"occurredAt":NOON,"text":"CONTENT","sessionKey":"s"}}`,
	`{"type":"agent","event":{"runId":"r","stream":"lifecycle","seq":1,"ts":NOON,"data":{"phase":"error","error":"CONTENT"}}}`,
	`{"type":"agent","event":{"runId":"r","stream":"assistant","seq":2,"ts":NOON,"data":{"text":"CONTENT"}}}`,
	`{"type":"tool","event":{"runId":"r","type":"tool.execution.started","seq":3,"ts":NOON,"toolName":"exec"}}`,
	`{"type":"identity","envelope":{"contextId":"c","executionId":"x","runId":"r","createdAt":NOON,"runtimeInstanceId":"i","agentId":"a",`+
		`"ingress":{"kind":"api","boundary":"b"},"runtime":{"kind":"acp"},"assurance":[],"applicableGrants":[{"rawGrantRef":"g","note":"CONTENT"}]}}`,
	`{"type":"decision","work":{"token":{"contextId":"c","executionId":"x","runId":"r"},"receipt":{"receiptId":"d","occurredAt":NOON,`+
		`"action":{"family":"model","summary":"CONTENT"},"decision":{"outcome":"allowed"}}}}`,
	`{"type":"fact","event":{"id":"f","occurredAt":NOON,"outcome":"denied","contextId":"c","executionId":"x","runId":"r"}}`,
	`{"type":"approval","event":{"id":"p","kind":"exec","status":"denied","terminalReason":"user","occurredAt":NOON,"runId":"r"}}`,
	`{"type":"lifecycle","event":{"id":"t","kind":"task","status":"running","createdAt":NOON,"contextId":"c","executionId":"x"}}`,
), "NOON", fmt.Sprint(noon))

// untidy is what gateways other than OpenClaw send, and at its end a name that only OpenClaw's own rule refuses.
var untidy = strings.ReplaceAll(lines(
	`{CALL,"runId":" padded\n","agentId":"main ","toolName":" Web Search ","durationMs":12.5,"errorCode":"rate_limited"}`,
	`{CALL,"runId":"numbers","toolName":"検索","durationMs":"0.4","errorCode":429}`,
	`{CALL,"runId":"prose","toolName":"git push origin main","errorCode":"No such file: notes.txt"}`,
	`{CALL,"runId":"both","errorCode":"tool_failed","reasonCode":"quota"}`,
	`{"type":"tool","event":{"runId":"stream","type":"tool.execution.error","ts":1798891200000,"toolName":"github/CONTENT","errorCode":"own"}}`,
), "CALL", `"action":"tool.action.finished","status":"failed","occurredAt":1798891200000`)
