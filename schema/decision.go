package schema

import (
	"slices"
	"strings"
)

// ApprovalEnding is one way in which an operator approval ends. A record of
// kind approval keeps Status, and Reason as its reason code.
type ApprovalEnding struct {
	// Status, Decision and TerminalReason are OpenClaw's columns of those names.
	Status         Status
	Decision       string
	TerminalReason string
	Reason         string
}

// Reasons of approvals that [ApprovalEndings] does not give.
const (
	// ReasonScopeClosed replaces ReasonRunAborted where a change of permissions withdrew the request.
	ReasonScopeClosed = "cancelled_scope_closed"
	// ReasonRecordCorrupt marks an approval that its source holds in an invalid state.
	ReasonRecordCorrupt = "record_corrupt"
	// ReasonPayloadBounded marks an approval that is too large for its source to check.
	ReasonPayloadBounded = "payload_bounded"
	// ReasonLinkMalformed marks an approval whose source holds an unusable binding.
	ReasonLinkMalformed = "execution_link_malformed"
)

// ReasonRunAborted is the reason of an approval that ended with its run.
const ReasonRunAborted = "cancelled_run_aborted"

// Allowed is the status of an approval that let its action go ahead.
const Allowed Status = "allowed"

// ApprovalEndings lists the valid endings.
var ApprovalEndings = []ApprovalEnding{
	{Allowed, "allow-once", "user", "allowed_once"},
	{Allowed, "allow-always", "user", "allowed_always"},
	{"denied", "deny", "user", "denied_by_reviewer"},
	{"denied", "deny", "no-route", "denied_no_route"},
	{"denied", "deny", "malformed-verdict", "denied_malformed_verdict"},
	{"denied", "deny", "storage-corrupt", "denied_storage_corrupt"},
	{"expired", "deny", "timeout", "expired"},
	{Cancelled, "deny", "gateway-restart", "cancelled_gateway_restart"},
	{Cancelled, "deny", "run-aborted", ReasonRunAborted},
}

// KnowsApprovalStatus reports whether one of [ApprovalEndings] has the status.
func KnowsApprovalStatus(status Status) bool {
	return slices.ContainsFunc(ApprovalEndings, func(end ApprovalEnding) bool { return end.Status == status })
}

var lifecycleStatuses = map[Kind][]Status{
	KindCron: {"running", "ok", "error", "skipped", "interrupted", "superseded"},
	KindTask: {"queued", "running", Succeeded, Failed, TimedOut, Cancelled, "lost", Blocked},
	KindFlow: {"queued", "running", "waiting", Blocked, Succeeded, Failed, Cancelled, "lost"},
}

// KnowsStatus reports whether a lifecycle of this kind can have the status.
// Any other status is stored as [Unknown], unless it is mirrored.
func (k Kind) KnowsStatus(status Status) bool { return slices.Contains(lifecycleStatuses[k], status) }

// IsCode reports whether text is a short machine name, such as a tool name or a
// reason code, and so cannot be prose: 1 to 64 of A-Z a-z 0-9 _ : . -
func IsCode(text string) bool {
	return len(text) >= 1 && len(text) <= 64 && !strings.ContainsFunc(text, func(r rune) bool {
		return (r < 'a' || r > 'z') && (r < 'A' || r > 'Z') && (r < '0' || r > '9') && !strings.ContainsRune("_:.-", r)
	})
}

func (r *Record) checkDecision(c *Check) {
	OneOf(c, "kind", r.Kind, KindApproval, KindFact, KindCron, KindTask, KindFlow)
	c.That(r.DecisionID != "", "id", "is required")
	switch r.Kind {
	case KindApproval:
		c.That(r.RunID != "", "runId", "is required")
		extensible(c, "kind", r.Subject, "exec", "plugin", "system-agent")
		reasons := []string{ReasonRecordCorrupt, ReasonPayloadBounded, ReasonLinkMalformed}
		for _, end := range ApprovalEndings {
			if end.Status == r.Status {
				reasons = append(reasons, end.Reason)
			}
		}
		if r.Status == Cancelled {
			reasons = append(reasons, ReasonScopeClosed)
		}
		extensible(c, "status", r.Status, Allowed, "denied", "expired", Cancelled, Unknown)
		extensible(c, "reasonCode", r.ReasonCode, reasons...)
		r.checkBinding(c, 0)
	case KindFact:
		c.ID("runId", r.RunID)
		r.checkBinding(c, 1)
		extensible(c, "decision.outcome", r.Outcome, OutcomeAllowed, OutcomeDenied, OutcomeNotApplicable, OutcomeUnknown)
		extensible(c, "enforcement.coverageState", r.Coverage,
			CoverageEnforced, CoverageAttributionOnly, CoverageUnattributed, CoverageUnknown, CoverageUnsupported)
		c.That(r.Subject == "" || IsCode(r.Subject), "action.family", notCode)
		c.That(r.ReasonCode == "" || IsCode(r.ReasonCode), "decision.reasonCode", notCode)
	default:
		r.checkBinding(c, 1)
		if r.Status != Unknown {
			extensible(c, "status", r.Status, lifecycleStatuses[r.Kind]...)
		}
	}
}

const notCode = "must be 1 to 64 letters, digits or _ : . -"
