package writer

import (
	"cmp"
	"slices"

	"github.com/auditlake/auditlake/schema"
)

// Approval is the end of a request for an operator's approval. What was asked is not recorded.
type Approval struct {
	// ID is stored in clear, and makes a repeat a duplicate.
	ID string `json:"id"`
	// Kind is exec, plugin or system-agent.
	Kind       string        `json:"kind"`
	OccurredAt schema.Millis `json:"occurredAt"`
	// Status, Decision and TerminalReason are one of [schema.ApprovalEndings].
	// Decision is needed only if the status is allowed, and TerminalReason only if it is denied or cancelled.
	Status         schema.Status `json:"status"`
	Decision       string        `json:"decision,omitzero"`
	TerminalReason string        `json:"terminalReason,omitzero"`
	// ScopeClosed says of the reason run-aborted that a change of permissions withdrew the request.
	ScopeClosed bool   `json:"scopeClosed,omitzero"`
	RunID       string `json:"runId"`
	// ContextID and ExecutionID bind the approval to one execution. Without them it does not count as enforced.
	ContextID   string `json:"contextId,omitzero"`
	ExecutionID string `json:"executionId,omitzero"`
}

func (in Approval) redact(w *Writer, e *entry) error {
	if w.config.Disabled {
		return errDisabled
	}
	reason, err := in.reason()
	e.Kind, e.Subject, e.Status, e.ReasonCode = schema.KindApproval, in.Kind, in.Status, reason
	e.decide(in.ID, in.OccurredAt, Token{ContextID: in.ContextID, ExecutionID: in.ExecutionID, RunID: in.RunID})
	return err
}

func (in *Approval) reason() (string, error) {
	var c schema.Check
	endings := slices.Clone(schema.ApprovalEndings)
	// narrow keeps the endings that have the value. The value may be left out if they all agree.
	narrow := func(field, value string, of func(schema.ApprovalEnding) string) {
		var choices []string
		for _, end := range endings {
			choices = append(choices, of(end))
		}
		if value != "" || len(slices.Compact(slices.Clone(choices))) > 1 {
			schema.OneOf(&c, field, value, choices...)
			endings = slices.DeleteFunc(endings, func(end schema.ApprovalEnding) bool { return of(end) != value })
		}
	}
	narrow("status", string(in.Status), func(end schema.ApprovalEnding) string { return string(end.Status) })
	narrow("decision", in.Decision, func(end schema.ApprovalEnding) string { return end.Decision })
	narrow("terminalReason", in.TerminalReason, func(end schema.ApprovalEnding) string { return end.TerminalReason })
	switch {
	case c.Err() != nil:
		return "", c.Err()
	case in.ScopeClosed && endings[0].Reason == schema.ReasonRunAborted:
		return schema.ReasonScopeClosed, nil
	}
	return endings[0].Reason, nil
}

// Fact is any other decision made during an execution, such as the choice of a model.
type Fact struct {
	// ID is the id of the decision's receipt. It is stored in clear, and makes a repeat a duplicate.
	ID         string        `json:"id"`
	OccurredAt schema.Millis `json:"occurredAt"`
	// Family (what was decided on) and ReasonCode are stored only if they are short machine names: see [schema.IsCode].
	Family     string `json:"family,omitzero"`
	ReasonCode string `json:"reasonCode,omitzero"`
	// Outcome is allowed, denied, not-applicable or unknown.
	Outcome schema.Outcome `json:"outcome"`
	// Coverage is unknown by default.
	Coverage    schema.Coverage `json:"coverageState,omitzero"`
	ContextID   string          `json:"contextId"`
	ExecutionID string          `json:"executionId"`
	RunID       string          `json:"runId"`
}

func (in Fact) redact(w *Writer, e *entry) error {
	if err := w.allowsIdentity(); err != nil {
		return err
	}
	e.Kind, e.Outcome, e.Coverage = schema.KindFact, in.Outcome, cmp.Or(in.Coverage, schema.CoverageUnknown)
	e.Subject, e.ReasonCode = codeOrNothing(in.Family), codeOrNothing(in.ReasonCode)
	e.decide(in.ID, in.OccurredAt, Token{ContextID: in.ContextID, ExecutionID: in.ExecutionID, RunID: in.RunID})
	return nil
}

func codeOrNothing(text string) string {
	if schema.IsCode(text) {
		return text
	}
	return ""
}

// Lifecycle is a status of the scheduled run, task or flow that owns an
// execution. Record one for each change: inspection shows the newest.
type Lifecycle struct {
	// Kind is cron, task or flow.
	Kind schema.Kind `json:"kind"`
	// ID is the owner's id, which is stored in clear.
	ID string `json:"id"`
	// Status is stored as unknown unless the kind has it: see [schema.Kind.KnowsStatus].
	Status schema.Status `json:"status"`
	// CreatedAt is when the owner was created.
	CreatedAt schema.Millis `json:"createdAt"`
	// OccurredAt is when the owner took this status. The default is CreatedAt,
	// with which a return to an earlier status is taken for a duplicate.
	OccurredAt  schema.Millis `json:"occurredAt,omitzero"`
	ContextID   string        `json:"contextId"`
	ExecutionID string        `json:"executionId"`
	RunID       string        `json:"runId,omitzero"`
}

func (in Lifecycle) redact(w *Writer, e *entry) error {
	if err := w.allowsIdentity(); err != nil {
		return err
	}
	var c schema.Check
	schema.OneOf(&c, "kind", in.Kind, schema.KindCron, schema.KindTask, schema.KindFlow)
	c.That(in.Status != "", "status", "is required")
	e.Kind, e.Status, e.StartedAt = in.Kind, in.Status, e.orNow(cmp.Or(in.CreatedAt, in.OccurredAt))
	if !in.Kind.KnowsStatus(in.Status) {
		e.Status = schema.Unknown
	}
	e.decide(in.ID, cmp.Or(in.OccurredAt, e.StartedAt), Token{ContextID: in.ContextID, ExecutionID: in.ExecutionID, RunID: in.RunID})
	return c.Err()
}

// decide completes a decision whose kind and status are set.
func (e *entry) decide(id string, at schema.Millis, of Token) {
	e.Family, e.DecisionID, e.OccurredAt = schema.Decisions, id, e.orNow(at)
	e.ContextID, e.ExecutionID, e.RunID = of.ContextID, of.ExecutionID, schema.Trim(of.RunID)
	e.identify(formerID(&e.Record, e.RunID), at, nil)
}
