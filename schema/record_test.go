package schema

import (
	"strings"
	"testing"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/go-json-experiment/json"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

var pseudonym = PseudonymPrefix + strings.Repeat("0", 32) + ":" + strings.Repeat("f", 64)

func completed(action Action, status Status, change func(*Record)) *Record {
	r := &Record{Event: Event{
		EventID: "id", Sequence: 7, SourceSequence: 1, OccurredAt: 1, Action: action, Status: status,
		Actor: Actor{ActorSystem, "gateway"}, AgentID: "main", RunID: "run",
	}}
	if strings.HasPrefix(string(action), "message") {
		r.Channel, r.ConversationKind = "slack", ConversationDirect
	}
	r.Complete()
	if change != nil {
		change(r)
	}
	return r
}

func TestValidateNamesTheField(t *testing.T) {
	for i, c := range []struct {
		record *Record
		field  string
	}{
		{completed(RunStarted, "", nil), ""},
		{completed(ToolFinished, Unknown, nil), ""},
		{completed(OutboundQueued, "", nil), ""},
		{completed(InboundProcessed, Blocked, func(r *Record) { r.ReasonCode, r.Actor = "duplicate", Actor{ActorChannelSender, pseudonym} }), ""},
		{completed("agent.run.paused", Started, nil), "action"},
		{completed(RunFinished, Unknown, nil), "status"},
		{completed(RunFinished, "", nil), "status"},
		{completed(RunFinished, Succeeded, func(r *Record) { r.ErrorCode = RunFailed }), "errorCode"},
		{completed(RunFinished, Failed, func(r *Record) { r.ErrorCode = ToolFailed }), "errorCode"},
		{completed(RunStarted, "", func(r *Record) { r.Kind = KindMessage }), "kind"},
		{completed(RunStarted, "", func(r *Record) { r.RunID = "" }), "runId"},
		{completed(RunStarted, "", func(r *Record) { r.ToolName = "exec" }), "toolName"},
		{completed(RunStarted, "", func(r *Record) { r.Channel = "slack" }), "channel"},
		{completed(RunStarted, "", func(r *Record) { r.SessionKey = strings.Repeat("x", MaxFieldBytes+1) }), "sessionKey"},
		{completed(RunStarted, "", func(r *Record) { r.AgentID = "\xff" }), "agentId"},
		{completed(InboundProcessed, Succeeded, func(r *Record) { r.ReasonCode = "rate_limited" }), ""},
		{completed(ToolFinished, Failed, func(r *Record) { r.ReasonCode = "ENOENT" }), ""},
		{completed(RunFinished, Failed, func(r *Record) { r.ReasonCode = "no such file: /etc/x" }), "reasonCode"},
		{completed(InboundProcessed, Succeeded, func(r *Record) { r.Actor = Actor{ActorChannelSender, "+15550100"} }), "actor.id"},
		{completed(InboundProcessed, Succeeded, func(r *Record) { r.SessionKey = "session" }), "sessionKey"},
		{completed(OutboundFinished, Succeeded, func(r *Record) { r.TargetRef = "chat-7" }), "targetRef"},
		{completed(OutboundFinished, Succeeded, func(r *Record) { r.ResultCount = new(int64(-1)) }), "resultCount"},
		{completed(OutboundFinished, Blocked, nil), "reasonCode"},
		{completed(OutboundFinished, Failed, nil), "errorCode"},
		{completed(OutboundFinished, Unknown, nil), "failureStage"},
		{&Record{Family: Decisions, DecisionID: "id", Event: Event{EventID: "id", Kind: KindTask, Status: "running"}}, "contextId"},
		{&Record{Family: Executions, ContextID: "c", ExecutionID: "x", Context: `{"prompt":"hi"}`, Event: Event{EventID: "x", RunID: "run"}}, "prompt"},
	} {
		err := c.record.Validate()
		if c.field == "" {
			require.NoError(t, err, i)
			continue
		}
		var named *FieldError
		require.ErrorAs(t, err, &named, i)
		assert.Equal(t, c.field, named.Field, i)
	}
}

func TestOnlyAMirroredRecordMayHaveANewCode(t *testing.T) {
	for i, set := range []func(r *Record, code string){
		func(r *Record, code string) { r.ErrorCode = ErrorCode(code) },
		func(r *Record, code string) { r.Outcome = Outcome(code) },
		func(r *Record, code string) { r.DeliveryKind = DeliveryKind(code) },
		func(r *Record, code string) { r.FailureStage = FailureStage(code) },
		func(r *Record, code string) { r.ConversationKind = ConversationKind(code) },
		func(r *Record, code string) { r.Actor = Actor{ActorType(code), pseudonym} },
	} {
		r := completed(OutboundFinished, Failed, func(r *Record) { r.ErrorCode, r.FailureStage = MessageDeliveryFailed, StageQueue })
		set(r, "later")
		require.Error(t, r.Validate(), i)
		require.NoError(t, r.ValidateMirrored(), i)
		set(r, "some words")
		require.Error(t, r.ValidateMirrored(), i)
	}
}

func TestAppendJSONAgreesWithTheStructTags(t *testing.T) {
	r := completed(OutboundFinished, Failed, nil)
	for _, column := range Activity.Columns() {
		if column.Type != Text {
			column.SetInt(r, new(int64(5)))
		} else if column.Text(r) == "" {
			column.SetText(r, column.Name+" \"\\\n<é\u2028")
		}
	}
	want := r.Event
	want.SchemaVersion, want.EventType, want.Redaction = 1, "outbound_message", "metadata_only"
	tagged, err := json.Marshal(want)
	require.NoError(t, err)
	assert.JSONEq(t, string(tagged), string(r.AppendJSON(nil, ShapeFull)))
}

func TestOpenClawsShapesHaveNothingOfOurs(t *testing.T) {
	r := completed(ToolFinished, Succeeded, func(r *Record) { r.Origin, r.DurationMs, r.StartSequence = "eu", new(int64(0)), 7 })
	assert.Regexp(t, `"origin":"eu".*"durationMs":0.*"startSequence":7`, string(r.AppendJSON(nil, ShapeFull)))
	assert.NotRegexp(t, "origin|durationMs|startSequence", string(r.AppendJSON(nil, ShapeV1)))
	assert.NotRegexp(t, "origin|durationMs|startSequence|schemaVersion|eventType", string(r.AppendJSON(nil, ShapeLegacy)))
}

func TestEveryFamilyIsFlatWithATimestampInUTC(t *testing.T) {
	for _, family := range Families {
		fields := ArrowSchema(family.Columns()).Fields()
		for _, field := range fields {
			assert.Regexp(t, `^[a-z]+(_[a-z]+)*$`, field.Name)
		}
		assert.Contains(t, fields, arrow.Field{Name: "occurred_at", Type: &arrow.TimestampType{Unit: arrow.Millisecond, TimeZone: "UTC"}})
	}
}

func TestRollupsHoldNoIdentifier(t *testing.T) {
	for _, column := range Rollups.Columns() {
		assert.NotRegexp(t, "run|session|event|actor|call|context|execution|_ref$", column.Name)
	}
}

func TestABucketIsCloseBelowItsDurations(t *testing.T) {
	for duration := int64(0); duration < 1e9; duration += duration/7 + 1 {
		bucket := BucketOf(duration)
		require.LessOrEqual(t, bucket, duration)
		require.GreaterOrEqual(t, float64(bucket), 0.875*float64(duration))
		require.Equal(t, bucket, BucketOf(bucket))
	}
}
