package inspect

import "github.com/auditlake/auditlake/schema"

// absence is a reason why an inspection has no single context to show.
type absence struct {
	runStatus string
	state     schema.Evidence
	reason    string
	missing   []string
	remedy    string
}

var (
	executionNotFound  = absence{"unknown", schema.EvidenceUnknown, "execution_not_found", []string{"identity.context"}, "verify_execution_id"}
	runNotFound        = absence{"unknown", schema.EvidenceUnknown, "run_not_found", []string{"run.record", "identity.context"}, "verify_run_id"}
	corruptContext     = absence{"known", schema.EvidenceUnknown, "identity_context_corrupt", []string{"identity.context.valid"}, "inspect_state_integrity"}
	selectionRequired  = absence{"known", schema.EvidenceAmbiguous, "execution_selection_required", []string{"execution.selection"}, "select_execution_id"}
	contextUnavailable = absence{"known", schema.EvidenceUnsupported, "identity_context_unavailable", []string{"identity.context"}, "record_new_identity_context"}
	unlinkedDecisions  = absence{
		"known", schema.EvidenceUnknown, "decision_context_link_missing",
		[]string{"identity.context", "decision.context_link"}, "record_new_identity_context",
	}
)

func (a absence) result(runID, executionID string) schema.InspectResult {
	coverage := schema.CoverageUnknown
	if a.state == schema.EvidenceUnsupported {
		coverage = schema.CoverageUnsupported
	}
	return schema.InspectResult{
		SchemaVersion: 1,
		Run:           schema.InspectedRun{RunID: runID, ExecutionID: executionID, Status: a.runStatus},
		Identity:      schema.RunIdentity{State: a.state, ReasonCode: a.reason, MissingEvidence: a.missing, Remediation: remediation(a.remedy)},
		Coverage:      schema.RunCoverage{State: coverage, MissingEvidence: a.missing},
	}
}
