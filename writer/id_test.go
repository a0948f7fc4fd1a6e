package writer_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/auditlake/auditlake/internal/ledger"
	"github.com/auditlake/auditlake/schema"
	"github.com/auditlake/auditlake/writer"
)

func TestEventsThatShareASourceIDAreStoredAndTheirReplayIsNot(t *testing.T) {
	r := newRig(t)
	now := schema.MillisOf(r.now())
	first := writer.Event{SourceID: "1", OccurredAt: now.Add(-48 * time.Hour), Action: schema.ToolStarted, RunID: "run", ToolName: "exec"}
	inputs := []writer.Input{first}
	for _, change := range []func(*writer.Event){
		func(e *writer.Event) { e.Action, e.Status = schema.ToolFinished, schema.Failed },
		func(e *writer.Event) { e.Action, e.Status = schema.ToolFinished, schema.Succeeded },
		func(e *writer.Event) { e.RunID = "another" },
		func(e *writer.Event) { e.ToolName = "read" },
		func(e *writer.Event) { e.ToolCallID = "call" },
		func(e *writer.Event) { e.SessionKey = "another" },
		func(e *writer.Event) { e.SourceSequence = 9 },
		func(e *writer.Event) { e.OccurredAt = now.Add(-24 * time.Hour) }, // a nightly job that keeps its run id
		func(e *writer.Event) { e.ActorType, e.ActorID = schema.ActorSystem, "cron" },
		func(e *writer.Event) { e.ToolName = "rm -rf /a" },
		func(e *writer.Event) { e.ToolName = "rm -rf /b" },
		func(e *writer.Event) { e.SourceID = e.RunID },
		func(e *writer.Event) { e.SourceID, e.OccurredAt = e.RunID, e.OccurredAt+30_000 },
		func(e *writer.Event) {
			e.Action, e.Status, e.ErrorCode = schema.ToolFinished, schema.Failed, schema.ToolTimedOut
		}, // kept as the reason
		func(e *writer.Event) { *e = message("1") },
		func(e *writer.Event) { *e = message("1"); e.ResultCount = new(int64(2)) },
		func(e *writer.Event) { *e = message("1"); e.ConversationID = "another" },
	} {
		other := first
		change(&other)
		inputs = append(inputs, other)
	}
	for _, run := range []string{"run", "another"} {
		inputs = append(inputs, writer.Approval{ID: "1", Kind: "exec", Status: "expired", RunID: run, OccurredAt: now})
	}
	for _, in := range inputs {
		assert.EqualValues(t, 1, r.append(r.open(everything), in).Stored, "%+v", in)
	}
	ids := map[string]bool{}
	for _, record := range r.stored(schema.Activity) {
		ids[record.EventID] = true
	}
	assert.Len(t, ids, len(inputs)-2, "each has an id of its own")

	retry := first
	retry.OccurredAt += 30_000 // a gateway that dates each attempt anew
	assert.NoError(t, r.ledger().Compact(t.Context(), &ledger.Pass{Thorough: true}))
	assert.Equal(t, writer.Counts{Duplicate: int64(len(inputs)) + 1}, r.append(r.open(everything), append(inputs, retry)...).Counts)
}
