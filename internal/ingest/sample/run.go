package sample

import (
	"fmt"
	"strconv"

	"github.com/auditlake/auditlake/schema"
	"github.com/auditlake/auditlake/writer"
)

// execution is one attempt at a run, whose story is told from start to end. Each of its items has a time of its own.
type execution struct {
	*generator
	writer.Token
	agent  *agent
	origin string
	// channel and peer say who asked. A scheduled run has neither.
	channel    channel
	peer       string
	sessionKey string
	now        schema.Millis
}

func (g *generator) playRun(start schema.Millis) {
	x := g.newExecution(pick(g, agents), g.id("run"), start)
	x.begin()
	failures := 0
	for range int(g.ExpFloat64()*(x.agent.calls-0.5)) + 1 {
		if x.callTool(pick(g, x.agent.tools)) != schema.Succeeded {
			failures++
		}
	}
	switch {
	case g.chance(0.004): // the gateway died, and the run never finishes
	case failures > 0 && g.chance(0.3):
		x.end(schema.Failed)
	case g.chance(0.025):
		x.end(pick(g, []schema.Status{schema.Cancelled, schema.TimedOut, schema.Blocked}))
	default:
		x.end(schema.Succeeded)
	}
}

// playResumedRun tells of a run that a restart cut off, and that a second execution finished.
func (g *generator) playResumedRun(start schema.Millis) {
	first := g.newExecution(agents[0], AmbiguousRunID, start)
	first.begin()
	first.callTool(webSearch)
	first.emit(toolEvent(schema.ToolStarted, browser, g.id("call")))

	resumed := *first
	resumed.wait(20 * second)
	resumed.ContextID, resumed.ExecutionID = g.id("ctx"), g.id("exec")
	resumed.admit(writer.Ingress{Kind: "recovery", Boundary: "gateway.restart"}, writer.Invoker{})
	resumed.callTool(browser)
	resumed.callTool(write)
	resumed.end(schema.Succeeded)
}

func (g *generator) id(prefix string) string { return fmt.Sprintf("%s-%014x", prefix, g.Uint64()>>8) }

func (g *generator) newExecution(a *agent, runID string, start schema.Millis) *execution {
	x := &execution{
		generator: g, Token: writer.Token{RunID: runID, ContextID: g.id("ctx"), ExecutionID: g.id("exec")},
		agent: a, origin: originAt(start), now: start, sessionKey: "agent:" + a.id + ":cron",
	}
	if a.channels != nil {
		peer := strconv.Itoa(g.IntN(200))
		x.channel, x.peer = pick(g, a.channels), "user-"+peer
		x.sessionKey = "agent:" + a.id + ":" + x.channel.name + ":thread-" + peer
	}
	return x
}

func (x *execution) scheduled() bool { return x.peer == "" }

func (x *execution) wait(median schema.Millis) { x.now += x.around(median) }

func (x *execution) add(input writer.Input) {
	x.pending = append(x.pending, Item{x.now, x.origin, input})
	x.now++
}

// emit adds an event of this run at the current time.
func (x *execution) emit(e writer.Event) {
	x.sequence++
	e.SourceSequence, e.OccurredAt, e.AgentID, e.RunID = x.sequence, x.now, x.agent.id, x.RunID
	if e.Channel == "" {
		e.SessionKey = x.sessionKey
	} else {
		e.SourceID = x.ExecutionID + string(e.Action)
	}
	x.add(e)
}

func (x *execution) begin() {
	if x.scheduled() {
		x.admit(writer.Ingress{Kind: "schedule", Boundary: "cron.run"}, writer.Invoker{Kind: "schedule", RawPrincipalRef: "health-check"})
		x.lifecycle("running")
		return
	}
	inbound := x.message(schema.InboundProcessed)
	inbound.Status, inbound.ActorID, inbound.MessageID, inbound.DurationMs = schema.Succeeded, x.peer, x.id("in"), new(int64(x.around(40)))
	x.emit(inbound)
	x.wait(30)
	x.admit(writer.Ingress{Kind: "channel", Boundary: "channel." + x.channel.name}, writer.Invoker{Kind: "person", RawPrincipalRef: x.peer})
}

func (x *execution) admit(ingress writer.Ingress, invoker writer.Invoker) {
	x.CreatedAt = x.now
	x.add(writer.Identity{
		ContextID: x.ContextID, ExecutionID: x.ExecutionID, RunID: x.RunID, CreatedAt: x.now, RuntimeInstanceID: x.origin,
		AgentID: x.agent.id, Ingress: ingress, Runtime: writer.Runtime{Kind: "gateway"}, Invoker: invoker,
	})
	x.emit(writer.Event{Action: schema.RunStarted})
	if x.chance(0.4) {
		x.add(writer.Fact{
			ID: x.id("receipt"), OccurredAt: x.now, Family: "model-routing", ReasonCode: "model_route_selected", Outcome: schema.OutcomeAllowed,
			Coverage: schema.CoverageAttributionOnly, ContextID: x.ContextID, ExecutionID: x.ExecutionID, RunID: x.RunID,
		})
	}
}

func (x *execution) lifecycle(status schema.Status) {
	x.add(writer.Lifecycle{
		Kind: schema.KindCron, ID: "cron-" + x.RunID, Status: status, CreatedAt: x.CreatedAt, OccurredAt: x.now,
		ContextID: x.ContextID, ExecutionID: x.ExecutionID, RunID: x.RunID,
	})
}

func toolEvent(action schema.Action, t tool, call string) writer.Event {
	return writer.Event{Action: action, ToolName: t.name, ToolCallID: call}
}

func (x *execution) callTool(t tool) schema.Status {
	x.wait(1200)
	call := x.id("call")
	x.emit(toolEvent(schema.ToolStarted, t, call))
	finish := toolEvent(schema.ToolFinished, t, call)
	switch {
	case t.guarded && x.chance(0.3) && !x.approve():
		finish.Status = schema.Blocked
	case !x.fails(t.name, t.failureRate, x.now):
		finish.Status = schema.Succeeded
		x.wait(t.median)
	case t.median > second && x.chance(0.25):
		finish.Status = schema.TimedOut
		x.now += 30 * second
	default:
		finish.Status = schema.Failed
		x.wait(t.median)
	}
	x.emit(finish)
	return finish.Status
}

func (x *execution) approve() bool {
	x.wait(6 * second)
	approval := writer.Approval{
		ID: x.id("approval"), Kind: "exec", OccurredAt: x.now, Status: schema.Allowed, Decision: "allow-once",
		RunID: x.RunID, ContextID: x.ContextID, ExecutionID: x.ExecutionID,
	}
	if x.chance(0.15) {
		approval.Status, approval.Decision, approval.TerminalReason = "denied", "deny", "user"
	}
	x.add(approval)
	return approval.Status == schema.Allowed
}

func (x *execution) end(status schema.Status) {
	x.wait(1800)
	x.emit(writer.Event{Action: schema.RunFinished, Status: status})
	switch {
	case x.scheduled() && status == schema.Succeeded:
		x.lifecycle("ok")
	case x.scheduled():
		x.lifecycle("error")
	case status != schema.Cancelled:
		x.reply()
	}
}

func (x *execution) message(action schema.Action) writer.Event {
	return writer.Event{
		Action: action, Channel: x.channel.name, ConversationKind: x.channel.conversation,
		AccountID: "default", ConversationID: x.peer, Execution: x.Token,
	}
}

func (x *execution) reply() {
	began, finish := x.now, x.message(schema.OutboundFinished)
	if x.chance(0.03) {
		finish.Status, finish.ReasonCode = schema.Blocked, "no_visible_payload"
		x.emit(finish)
		return
	}
	x.emit(x.message(schema.OutboundQueued))
	x.wait(25)
	x.emit(x.message(schema.OutboundPlatformStarted))
	x.wait(320)
	switch {
	case x.fails(x.channel.name, x.channel.failureRate, x.now):
		finish.Status, finish.ErrorCode, finish.FailureStage = schema.Failed, schema.MessageDeliveryFailed, schema.StagePlatformSend
	case x.chance(0.005):
		finish.Status, finish.FailureStage = schema.Unknown, schema.StagePlatformSend
	default:
		finish.Status, finish.DeliveryKind, finish.MessageID, finish.ResultCount = schema.Succeeded, schema.DeliveryText, x.id("out"), new(int64(1))
	}
	finish.DurationMs = new(int64(x.now - began))
	x.emit(finish)
}
