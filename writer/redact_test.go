package writer_test

import (
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/auditlake/auditlake/internal/pseudonym"
	"github.com/auditlake/auditlake/schema"
	"github.com/auditlake/auditlake/writer"
)

func oneOfEach() []writer.Input {
	outbound := message("RAW-source")
	outbound.Action, outbound.TargetID, outbound.SessionKey, outbound.SessionID = schema.OutboundFinished, "RAW-target", "RAW-session", "RAW-session"
	queued := outbound
	queued.Action, queued.Status, queued.ConversationKind = schema.OutboundQueued, "", schema.ConversationGroup
	who := identity()
	who.Invoker.DisplayLabel = "token: RAW-secret"
	who.ApplicableGrants = []writer.Grant{{RawGrantRef: "RAW-grant"}}
	who.Lineage = &writer.Lineage{ParentAgentID: "main", RawRequesterRef: "RAW-a", RawControllerRef: "RAW-b", Depth: 1, LocalPolicyRefs: []string{"RAW-policy"}}
	return []writer.Input{
		writer.Event{SourceID: "RAW-tool", Action: schema.ToolStarted, RunID: "r", ToolName: "RAW is prose", ErrorCode: "RAW prose", ToolCallID: "RAW-call", AccountID: "RAW-account"},
		message("RAW-inbound"), outbound, queued, who,
		writer.Approval{ID: "a", Kind: "exec", Status: "expired", RunID: "r"},
		writer.Fact{ID: "f", Family: "RAW prose", ReasonCode: "RAW prose", Outcome: schema.OutcomeDenied, ContextID: "c", ExecutionID: "x", RunID: "r"},
		writer.Lifecycle{Kind: schema.KindTask, ID: "t", Status: "RAW prose", ContextID: "c", ExecutionID: "x"},
	}
}

func TestNoRawValueIsStoredAndAReplayAddsNothing(t *testing.T) {
	r := newRig(t)
	inputs := oneOfEach()
	assert.Equal(t, writer.Result{Counts: writer.Counts{Stored: 8, Replaced: writer.Replaced{ToolName: 1, ReasonCode: 1}}}, r.append(r.open(everything), inputs...))
	assert.Equal(t, writer.Result{Counts: writer.Counts{Duplicate: 8}}, r.append(r.open(everything), inputs...))
	for family, count := range map[schema.Family]int{schema.Activity: 3, schema.Progress: 1, schema.Executions: 1, schema.Decisions: 3} {
		records := r.stored(family)
		assert.Len(t, records, count, family)
		for _, record := range records {
			assert.NotContains(t, fmt.Sprintf("%+v", *record), "RAW")
		}
	}
	tool := r.stored(schema.Activity)[0]
	assert.Equal(t, schema.Actor{Type: schema.ActorSystem, ID: "unknown"}, tool.Actor)
	assert.Equal(t, "unknown", tool.ToolName)
	assert.Regexp(t, `^sha256:[0-9a-f]{64}$`, tool.ToolCallID)
}

func TestSettingsLeaveOutRawRecordsOnly(t *testing.T) {
	for want, config := range map[writer.LeftOut]writer.Config{
		{Messages: 3, ExecutionIdentity: 3}: {},
		{Messages: 1}:                       {Messages: writer.MessagesDirect, ExecutionIdentity: true},
		{Disabled: 8}:                       {Disabled: true, Messages: writer.MessagesAll, ExecutionIdentity: true},
	} {
		r := newRig(t)
		exported := writer.Exported{
			EventID: "kept", Origin: "theirs", SourceSequence: 1, OccurredAt: schema.MillisOf(r.now()), Action: schema.InboundProcessed, Status: schema.Succeeded,
			Actor: schema.Actor{Type: schema.ActorSystem, ID: "gateway"}, Channel: "irc", ConversationKind: schema.ConversationGroup,
		}
		config.Origin = "ours"
		result := r.append(r.open(config), append([]writer.Input{exported}, oneOfEach()...)...)
		assert.Equal(t, writer.Result{Counts: writer.Counts{Stored: 9 - want.Total(), LeftOut: want, Replaced: result.Replaced}}, result)
		first := r.stored(schema.Activity)[0]
		assert.Equal(t, "kept theirs", first.EventID+" "+first.Origin)
		_, err := os.Stat(r.keyFile)
		assert.Equal(t, want.Messages == 1, err == nil, "a key is made only when it is needed")
	}
}

func TestEventIDs(t *testing.T) {
	r := newRig(t)
	w := r.open(everything)
	bare := writer.Event{Action: schema.RunStarted, RunID: "r"}
	assert.EqualValues(t, 4, r.append(w, bare, bare, message(""), message("")).Stored, "events without ids are never merged")

	counted := bare
	counted.SourceSequence, counted.OccurredAt = 7, 1_798_891_200_000
	assert.Equal(t, writer.Counts{Stored: 1, Duplicate: 1}, r.append(w, counted, counted).Counts)
	// Stored ledgers depend on this value.
	assert.Equal(t, "e7e40103-cb10-8e61-b3d1-373c6b38e6c0", r.stored(schema.Activity)[4].EventID)
	result, err := w.AppendFrom(t.Context(), "another", counted)
	require.NoError(t, err)
	assert.EqualValues(t, 1, result.Stored)

	task := writer.Lifecycle{Kind: schema.KindTask, ID: "t", Status: "running", ContextID: "c", ExecutionID: "x"}
	done := task
	done.Status = schema.Succeeded
	assert.EqualValues(t, 2, r.append(w, task, done).Stored)
	mirrored := writer.Mirrored(*r.stored(schema.Decisions)[0])
	mirrored.EventID = ""
	assert.EqualValues(t, 1, r.append(w, mirrored).Duplicate)
}

func TestPaddedIDsAreTrimmedInEveryFamily(t *testing.T) {
	r := newRig(t)
	who, padded := identity(), message("padded")
	who.RunID, who.AgentID = "r\n", " main"
	padded.RunID = "\ufeffr\u00a0"
	require.Empty(t, r.append(r.open(everything), padded, who,
		writer.Event{Action: schema.ToolStarted, RunID: "r", SessionKey: "s", ToolCallID: "c"},
		writer.Event{Action: schema.ToolStarted, RunID: "\tr", SessionKey: "s\r\n", ToolCallID: "c "},
		writer.Approval{ID: "a", Kind: "exec", Status: "expired", RunID: " r"},
	).Rejected)
	events := r.stored(schema.Activity)
	assert.Equal(t, "r", events[0].RunID)
	assert.Equal(t, []string{"r", "s", events[1].ToolCallID}, []string{events[2].RunID, events[2].SessionKey, events[2].ToolCallID})
	assert.Equal(t, "r main", r.stored(schema.Executions)[0].RunID+" "+r.stored(schema.Executions)[0].AgentID)
	assert.Equal(t, "r", r.stored(schema.Decisions)[0].RunID)
}

func TestAFailedDeliveryKeepsItsOwnErrorCode(t *testing.T) {
	r := newRig(t)
	failed := writer.Event{Action: schema.OutboundFinished, Status: schema.Failed, Channel: "irc", FailureStage: schema.StageQueue, ErrorCode: "ECONNRESET"}
	require.Empty(t, r.append(r.open(everything), failed).Rejected)
	stored := r.stored(schema.Activity)[0]
	assert.Equal(t, "message_delivery_failed ECONNRESET", string(stored.ErrorCode)+" "+stored.ReasonCode)
}

func TestATokenBindsOnlyItsOwnRun(t *testing.T) {
	r := newRig(t)
	token := writer.Token{ContextID: "c", ExecutionID: "x", RunID: "r", CreatedAt: schema.MillisOf(r.now())}
	sent := writer.Event{Action: schema.OutboundQueued, Channel: "irc", RunID: "r", Execution: token}
	other := sent
	other.RunID = "other"
	r.append(r.open(everything), sent, other)
	records := r.stored(schema.Progress)
	assert.Equal(t, token, writer.Token{ContextID: records[0].ContextID, ExecutionID: records[0].ExecutionID, RunID: "r", CreatedAt: records[0].StartedAt})
	assert.Empty(t, records[1].ExecutionID)
}

func TestBadInputsAreNamed(t *testing.T) {
	r := newRig(t)
	w := r.open(everything)
	at := func(ms int64) writer.Input {
		return writer.Event{Action: schema.RunStarted, RunID: "r", OccurredAt: schema.Millis(ms)}
	}
	who := func(change func(*writer.Identity)) writer.Input {
		in := identity()
		change(&in)
		return in
	}
	for problem, input := range map[string]writer.Input{
		"nil":                          nil,
		"action: is required":          writer.Event{},
		"status: is required":          writer.Event{Action: schema.RunFinished, RunID: "r"},
		"kind: must be":                writer.Event{Action: schema.RunStarted, RunID: "r", Kind: schema.KindMessage},
		"in seconds":                   at(r.now().Unix()),
		"microseconds":                 at(r.now().UnixMicro()),
		"a day in the future":          at(r.now().Add(25 * time.Hour).UnixMilli()),
		"decision: is required":        writer.Approval{ID: "a", Kind: "exec", Status: schema.Allowed, RunID: "r"},
		"terminalReason: must be":      writer.Approval{ID: "a", Kind: "exec", Status: "denied", TerminalReason: "timeout", RunID: "r"},
		"cron, task, flow":             writer.Lifecycle{Kind: schema.KindFact, Status: "ok"},
		"family: must be":              writer.Mirrored{Family: schema.Admin},
		"occurredAt: is required":      writer.Exported{EventID: "e"},
		"rawPrincipalRef: is required": who(func(in *writer.Identity) { in.Invoker.RawPrincipalRef = "" }),
		"ingress.kind":                 who(func(in *writer.Identity) { in.Ingress.Kind = "door" }),
		"more than 16":                 who(func(in *writer.Identity) { in.ApplicableGrants = make([]writer.Grant, 17) }),
		"16 KiB": who(func(in *writer.Identity) {
			in.ApplicableGrants = slices.Repeat([]writer.Grant{{RawGrantRef: strings.Repeat("g", 4000)}}, 5)
		}),
	} {
		require.ErrorContains(t, w.Record(input), problem)
	}
	assert.Equal(t, writer.Stats{Rejected: 16}, w.Stats())

	result := r.append(w, identity(), who(func(in *writer.Identity) { in.AgentID = "other" }), at(r.now().AddDate(0, 0, -31).UnixMilli()))
	assert.Equal(t, writer.Result{Counts: writer.Counts{Stored: 1, Expired: 1}, Rejected: []writer.Rejection{{Index: 1, Err: writer.ErrConflict}}}, result)
}

func TestLabelsThatLookLikeSecretsAreBlanked(t *testing.T) {
	r := newRig(t)
	w := r.open(everything)
	for label, kept := range map[string]bool{
		"Renée <ops>": true, "Token Ring Team": true, "on-call@example.com": true, "task-scheduler-eu-west": true,
		"sk-" + strings.Repeat("a", 12): false, "Bearer abcdefgh": false, "password=x": false, "https://u:p@example.com": false, strings.Repeat("f0", 16): false,
	} {
		in := identity()
		in.ExecutionID, in.Invoker.DisplayLabel = fmt.Sprintf("%x", label), label
		require.Empty(t, r.append(w, in).Rejected)
		records := r.stored(schema.Executions)
		assert.Equal(t, kept, strings.Contains(records[len(records)-1].Context, label), label)
	}
}

func TestAWriterWithoutTheLedgersKeyStoresTheRest(t *testing.T) {
	r := newRig(t)
	withOwnKey := everything
	withOwnKey.Key = pseudonym.Ring{pseudonym.Generate()}.Text()
	early := r.open(withOwnKey) // before the ledger has a key
	r.append(r.open(everything), message("first"))
	require.NoError(t, os.Remove(r.keyFile))

	for n, w := range []*writer.Writer{early, r.open(withOwnKey), r.open(everything)} {
		result := r.append(w, message("second"), run(n))
		assert.EqualValues(t, 1, result.Stored)
		require.Len(t, result.Rejected, 1)
		require.ErrorIs(t, result.Rejected[0].Err, writer.ErrWrongKey)
		require.ErrorIs(t, w.Record(identity()), writer.ErrWrongKey)
	}
	assert.NoFileExists(t, r.keyFile)
}

func TestARunningWriterFollowsARotation(t *testing.T) {
	r := newRig(t)
	w := r.open(everything)
	r.append(w, message("before"))
	ring, err := pseudonym.File(r.keyFile).Rotate()
	require.NoError(t, err)
	require.NoError(t, r.ledger().RotateKey(t.Context(), ring[0].ID(), "test"))

	assert.Equal(t, writer.Result{Counts: writer.Counts{Stored: 1}}, r.append(w, message("during")))
	assert.Equal(t, writer.Counts{Stored: 1, Duplicate: 1}, r.append(w, message("before"), message("after")).Counts)
	records := r.stored(schema.Activity)
	assert.Contains(t, records[0].Actor.ID, ring[1].ID())
	assert.Contains(t, records[2].Actor.ID, ring[0].ID())
}
