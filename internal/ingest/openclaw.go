package ingest

import (
	"cmp"
	"slices"
	"strings"

	"github.com/auditlake/auditlake/schema"
	"github.com/auditlake/auditlake/writer"
)

// streamEvent is what OpenClaw's agent and tool streams have in common.
type streamEvent struct {
	RunID      string        `json:"runId"`
	AgentID    string        `json:"agentId"`
	SessionKey string        `json:"sessionKey"`
	SessionID  string        `json:"sessionId"`
	Sequence   int64         `json:"seq"`
	Time       schema.Millis `json:"ts"`
}

// event is dated by the stream unless there is a more exact time.
func (e *streamEvent) event(action schema.Action, status schema.Status, exact schema.Millis) *writer.Event {
	return &writer.Event{
		Action: action, Status: status, OccurredAt: cmp.Or(exact, e.Time), SourceSequence: e.Sequence,
		RunID: e.RunID, AgentID: e.AgentID, SessionKey: e.SessionKey, SessionID: e.SessionID,
	}
}

// agentEvent is an event of OpenClaw's agent stream.
type agentEvent struct {
	streamEvent
	Stream string   `json:"stream"`
	Data   runFacts `json:"data"`
}

type runFacts struct {
	Phase           string        `json:"phase"`
	StartedAt       schema.Millis `json:"startedAt"`
	EndedAt         schema.Millis `json:"endedAt"`
	Status          string        `json:"status"`
	StopReason      string        `json:"stopReason"`
	LivenessState   string        `json:"livenessState"`
	TimeoutPhase    string        `json:"timeoutPhase"`
	Aborted         bool          `json:"aborted"`
	ProviderStarted bool          `json:"providerStarted"`
}

// project returns nil for all but the start and the end of a run.
func (e *agentEvent) project() *writer.Event {
	switch {
	case e.Stream != "lifecycle":
		return nil
	case e.Data.Phase == "start":
		return e.event(schema.RunStarted, schema.Started, e.Data.StartedAt)
	case oneOf(e.Data.Phase, "end", "error"):
		return e.event(schema.RunFinished, e.Data.ending(), e.Data.EndedAt)
	}
	return nil
}

// ending weighs a run's signals, which may disagree, in OpenClaw's order of precedence.
func (f *runFacts) ending() schema.Status {
	var (
		stop, status = f.StopReason, strings.ToLower(f.Status)
		liveness     = strings.ToLower(strings.TrimSpace(f.LivenessState))
		timeoutPhase = strings.TrimSpace(f.TimeoutPhase)

		inProvider = oneOf(timeoutPhase, "preflight", "provider", "post_turn")
		timedOut   = inProvider || oneOf(timeoutPhase, "queue", "gateway_draining") || stop == "timeout" || oneOf(status, "timeout", "timed_out")
		calledOff  = oneOf(status, "cancelled", "canceled", "aborted", "superseded")
		failed     = f.Phase == "error" || stop == "error" || oneOf(status, "error", "failed")
		clean      = !timedOut && !calledOff && !failed && !f.Aborted
	)
	switch {
	case inProvider, timedOut && f.ProviderStarted && stop != "restart":
		return schema.TimedOut
	case stop == "superseded":
		return schema.Cancelled
	case liveness == "blocked":
		return schema.Blocked
	case oneOf(stop, "aborted", "restart"), !clean && oneOf(stop, "rpc", "stop"),
		!timedOut && (calledOff || f.Aborted && strings.TrimSpace(stop) == ""):
		return schema.Cancelled
	case liveness == "abandoned":
		return schema.Failed
	case timedOut:
		return schema.TimedOut
	case clean:
		return schema.Succeeded
	}
	return schema.Failed
}

// toolEvent is an event of OpenClaw's tool stream.
type toolEvent struct {
	streamEvent
	Type           string        `json:"type"`
	SourceTime     schema.Millis `json:"sourceTimestampMs"`
	ToolName       string        `json:"toolName"`
	ToolCallID     string        `json:"toolCallId"`
	DeniedReason   string        `json:"deniedReason"`
	TerminalReason string        `json:"terminalReason"`
	ErrorCategory  string        `json:"errorCategory"`
	ErrorCode      string        `json:"errorCode"`
}

const (
	toolStarted   = "tool.execution.started"
	toolCompleted = "tool.execution.completed"
	toolBlocked   = "tool.execution.blocked"
	toolError     = "tool.execution.error"
)

func (e *toolEvent) check() error {
	var c schema.Check
	schema.OneOf(&c, "event.type", e.Type, toolStarted, toolCompleted, toolBlocked, toolError)
	return c.Err()
}

// project returns nil for a tool that was withheld from the model, and so never called.
func (e *toolEvent) project() *writer.Event {
	plain := func(text string) string { return strings.ToLower(strings.TrimSpace(text)) }
	event := e.event(schema.ToolFinished, schema.Failed, e.SourceTime)
	event.ToolName, event.ToolCallID = e.ToolName, e.ToolCallID
	switch {
	case e.Type == toolStarted:
		event.Action, event.Status = schema.ToolStarted, schema.Started
	case e.Type == toolCompleted:
		event.Status = schema.Succeeded
	case e.Type == toolBlocked && e.DeniedReason == "unsupported_tool_schema" && e.ToolCallID == "":
		return nil
	case e.Type == toolBlocked:
		event.Status = schema.Blocked
	case plain(e.ErrorCode) == string(schema.ToolOutcomeUnknown):
		event.Status = schema.Unknown
	case e.TerminalReason == "cancelled", e.TerminalReason == "" && oneOf(plain(e.ErrorCategory), "aborted", "aborterror", "cancelled", "canceled"):
		event.Status = schema.Cancelled
	case e.TerminalReason == "timed_out":
		event.Status = schema.TimedOut
	}
	return event
}

// applyOpenClawsRules names things as OpenClaw does: its rule for tool names is narrower than the writer's, and a finish takes no name from its start.
func applyOpenClawsRules(event *writer.Event) {
	if schema.Trim(event.AgentID) == "" {
		event.AgentID, event.ActorType = schema.UnknownName, schema.ActorSystem
	}
	if event.Action == schema.ToolFinished && schema.Trim(event.ToolName) == "" {
		event.ToolName = schema.UnknownName
	}
	if name := schema.Trim(event.ToolName); name != "" && !schema.IsCode(name) {
		event.ToolName = "?" // no name by any rule, so the writer replaces and counts it
	}
}

func oneOf(value string, choices ...string) bool { return slices.Contains(choices, value) }

// decisionWork is OpenClaw's receipt of a decision, with the execution that it belongs to.
type decisionWork struct {
	Token   writer.Token `json:"token"`
	Receipt struct {
		ID         string        `json:"receiptId"`
		OccurredAt schema.Millis `json:"occurredAt"`
		Action     struct {
			Family string `json:"family"`
		} `json:"action"`
		Decision struct {
			Outcome    schema.Outcome `json:"outcome"`
			ReasonCode string         `json:"reasonCode"`
		} `json:"decision"`
		Enforcement struct {
			Coverage schema.Coverage `json:"coverageState"`
		} `json:"enforcement"`
	} `json:"receipt"`
}

func (w *decisionWork) project() *writer.Fact {
	r := &w.Receipt
	return &writer.Fact{
		ID: r.ID, OccurredAt: r.OccurredAt, Family: r.Action.Family,
		Outcome: r.Decision.Outcome, ReasonCode: r.Decision.ReasonCode, Coverage: r.Enforcement.Coverage,
		ContextID: w.Token.ContextID, ExecutionID: w.Token.ExecutionID, RunID: w.Token.RunID,
	}
}
