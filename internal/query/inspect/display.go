package inspect

import (
	"fmt"
	"strconv"
	"strings"

	"github.com/auditlake/auditlake/schema"
)

var (
	exactBinding = []string{"contextId", "executionId", "runId"}
	ownerBinding = exactBinding[:2]
)

const missingLink = "decision.execution_link"

// verified starts the display of a decision that a known producer made.
func verified(producer, selector string, at schema.Millis, action schema.DisplayAction, fields []string) schema.DecisionDisplay {
	return schema.DecisionDisplay{
		SchemaVersion: 1, SelectorID: selector, OccurredAt: at, Action: action,
		Enforcement: schema.Enforcement{CoverageState: schema.CoverageAttributionOnly, ContextFieldsUsed: fields},
		Provenance:  schema.Provenance{State: "verified", Producer: producer},
	}
}

// doubt makes a display say that its decision proves nothing about the execution.
func doubt(d *schema.DecisionDisplay, reason, missing, remedy string) {
	d.Decision = schema.Verdict{Outcome: schema.OutcomeUnknown, ReasonCode: reason}
	d.Enforcement.CoverageState, d.Enforcement.GrantCount = schema.CoverageUnknown, 0
	d.MissingEvidence, d.Remediation = []string{missing}, remediation(remedy)
}

func admissionDisplay(execution *schema.Record, missing []string) schema.DecisionDisplay {
	action := schema.DisplayAction{Family: "run", Operation: "admission", Summary: "The run was let in. No policy or grant looked at its identity."}
	d := verified("run-admission", execution.ContextID+":admission", execution.OccurredAt, action, nil)
	d.Decision = schema.Verdict{Outcome: schema.OutcomeNotApplicable, ReasonCode: "run_admission_identity_not_evaluated"}
	d.Enforcement.CoverageState, d.MissingEvidence = execution.Coverage, missing
	d.Remediation = remediation("no_identity_enforcement_claimed")
	return d
}

var approvalRemedies = map[string]string{
	"denied_by_reviewer":        "review_and_request_again",
	"denied_no_route":           "restore_approval_route",
	"denied_malformed_verdict":  "submit_supported_decision",
	"denied_storage_corrupt":    "inspect_state_integrity",
	"expired":                   "request_approval_again",
	"cancelled_gateway_restart": "request_after_restart",
	schema.ReasonRunAborted:     "start_new_run",
	schema.ReasonScopeClosed:    "request_approval_again",
}

func approvalDisplay(execution, r *schema.Record) schema.DecisionDisplay {
	const prefix = "operator_approval_"
	action := schema.DisplayAction{Family: r.Subject, Operation: "approval"}
	d := verified("operator-approval", "approval-decision:"+strconv.FormatInt(r.Sequence, 10), r.OccurredAt, action, exactBinding[2:])
	switch r.ReasonCode {
	case schema.ReasonPayloadBounded:
		doubt(&d, prefix+r.ReasonCode, "operator_approval.payload_bounded", "inspect_approval_record")
		return d
	case schema.ReasonRecordCorrupt:
		doubt(&d, prefix+r.ReasonCode, "operator_approval.valid", "inspect_state_integrity")
		return d
	}
	d.Enforcement = schema.Enforcement{CoverageState: schema.CoverageEnforced, PolicyCount: 2, ContextFieldsUsed: exactBinding}
	if fault := linkFault(execution, r); fault != "" {
		d.Action.Summary = "An approval under the same run id is not tied to this execution."
		doubt(&d, prefix+fault, missingLink, "inspect_exact_approval_binding")
		return d
	}
	if !schema.KnowsApprovalStatus(r.Status) {
		d.Action.Summary = "The action needed approval, and the request ended in a way that auditlake does not know."
		doubt(&d, prefix+r.ReasonCode, "operator_approval.valid", "inspect_approval_record")
		return d
	}
	d.Decision = schema.Verdict{Outcome: schema.OutcomeDenied, ReasonCode: prefix + r.ReasonCode}
	if r.ReasonCode == schema.ReasonScopeClosed {
		d.Decision.ReasonCode = prefix + schema.ReasonRunAborted
	}
	d.Action.Summary, d.Remediation = "The action needed approval and did not get it.", remediation(approvalRemedies[r.ReasonCode])
	if r.Status == schema.Allowed {
		d.Action.Summary, d.Decision.Outcome, d.Enforcement.GrantCount = "The action needed approval and got it.", schema.OutcomeAllowed, 1
	}
	return d
}

func linkFault(execution, approval *schema.Record) string {
	switch {
	case approval.ReasonCode == schema.ReasonLinkMalformed:
		return schema.ReasonLinkMalformed
	case approval.ContextID == "" && approval.ExecutionID == "":
		return "execution_link_missing"
	case !isBound(execution, approval):
		return "execution_link_mismatch"
	}
	return ""
}

func isBound(execution, r *schema.Record) bool {
	return r.ContextID == execution.ContextID && r.ExecutionID == execution.ExecutionID && r.RunID == execution.RunID
}

// messageStep is what an outcome of an outbound message shows. Of rows with the same time, a lower step comes first.
type messageStep struct {
	step                    int64
	outcome                 schema.Outcome
	reason, remedy, summary string
}

var messageSteps = map[schema.Outcome]messageStep{
	schema.OutcomeQueued:          {0, schema.OutcomeAllowed, "message_queued", "inspect_delivery_progress", "A message was queued."},
	schema.OutcomePlatformStarted: {1, schema.OutcomeAllowed, "message_platform_started", "inspect_delivery_result", "A message was handed to its platform."},
	schema.OutcomeSent:            {2, schema.OutcomeAllowed, "message_delivered", "", "A message was sent."},
	schema.OutcomeSuppressed:      {2, schema.OutcomeNotApplicable, "message_suppressed_", "revise_suppressed_message", "A message was held back."},
	schema.OutcomeFailed:          {2, schema.OutcomeUnknown, "message_delivery_failed_", "inspect_delivery_failure", "A message could not be sent."},
	schema.OutcomeUnknown:         {2, schema.OutcomeUnknown, "message_delivery_unknown_", "reconcile_delivery_outcome", "A message may or may not have been sent."},
}

// stepOf goes by the status where a newer gateway has an outcome of its own.
func stepOf(r *schema.Record) messageStep {
	if step, known := messageSteps[r.Outcome]; known {
		return step
	}
	usual := schema.Record{Event: schema.Event{Action: r.Action, Status: r.Status}}
	usual.Complete()
	return messageSteps[usual.Outcome]
}

func messageRow(r *schema.Record) int64 { return stepOf(r).step*1e12 + r.Sequence }

func messageDisplay(r *schema.Record) schema.DecisionDisplay {
	step := stepOf(r)
	action := schema.DisplayAction{Family: "message", Operation: "send", Summary: step.summary}
	d := verified("message-delivery", "message-decision:"+strconv.FormatInt(messageRow(r), 10), r.OccurredAt, action, exactBinding)
	d.Decision = schema.Verdict{Outcome: step.outcome, ReasonCode: step.reason}
	switch r.Status {
	case schema.Blocked:
		d.Decision.ReasonCode += r.ReasonCode
	case schema.Failed, schema.Unknown:
		d.Decision.ReasonCode += string(r.FailureStage)
	}
	d.Remediation = remediation(step.remedy)
	return d
}

// factDisplay shows only the time, since anything in the gateway can write a fact.
func factDisplay(r *schema.Record) schema.DecisionDisplay {
	d := schema.DecisionDisplay{
		SchemaVersion: 1, SelectorID: "decision-fact:" + strconv.FormatInt(r.Sequence, 10), OccurredAt: r.OccurredAt,
		Action: schema.DisplayAction{Family: "decision", Operation: "record"}, Provenance: schema.Provenance{State: "unverified"},
	}
	doubt(&d, "decision_fact_display_unverified", "decision.display_provenance", "")
	return d
}

func lifecycleDisplay(execution, r *schema.Record, row int64) schema.DecisionDisplay {
	kind := string(r.Kind)
	action := schema.DisplayAction{Family: kind, Operation: "lifecycle"}
	if r.Kind == schema.KindCron {
		action.Family = "scheduled-run"
	}
	action.Summary = fmt.Sprintf("The %s's newest status is: %s.", strings.ReplaceAll(action.Family, "-", " "), r.Status)
	d := verified(kind+"-lifecycle", fmt.Sprintf("%s-lifecycle:%d:%d", kind, int64(r.StartedAt), row), r.StartedAt, action, ownerBinding)
	d.Decision = schema.Verdict{Outcome: schema.OutcomeNotApplicable, ReasonCode: kind + "_run_" + string(r.Status)}
	switch {
	case r.ExecutionID != execution.ExecutionID:
		d.Action.Summary = "A job has this context id and another execution id."
		doubt(&d, kind+"_run_execution_link_mismatch", missingLink, "inspect_owner_execution_binding")
	case !r.Kind.KnowsStatus(r.Status):
		doubt(&d, kind+"_run_status_unknown", "decision."+kind+"_owner_status", "inspect_owner_execution_binding")
	}
	return d
}
