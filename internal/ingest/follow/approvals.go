package follow

import (
	"crypto/sha256"
	"encoding/base64"
	"fmt"
	"strings"

	"github.com/auditlake/auditlake/schema"
)

// approval holds what decides an approval's reason code.
type approval struct {
	decision, terminalReason, resolutionRef   string
	oversized, consistent, scopeClosed, bound bool
}

// An approval's JSON holds the command that it is about, so SQLite tests it and returns only the verdicts.
const (
	approvalOversized = `octet_length(t.presentation_json) + octet_length(t.reviewer_device_ids_json) +
		octet_length(t.audience_session_keys_json) > 65536`

	approvalScopeClosed = `t.resolver_kind = 'system' AND t.resolver_id IN ('permission-change', 'approval-scope-closed')`
)

// approvalRules hold for a valid approval. SQLite's JSON functions fail on malformed text, so each is guarded.
var approvalRules = []string{
	`iif(json_valid(t.presentation_json), json_extract(t.presentation_json, '$.kind') = t.kind
		AND json_type(t.presentation_json, '$.allowedDecisions') = 'array'
		AND (t.status != 'allowed' OR t.decision IN (SELECT value FROM json_each(t.presentation_json, '$.allowedDecisions'))), false)`,
	isListOfIDs("t.reviewer_device_ids_json"),
	isListOfIDs("t.audience_session_keys_json"),
	`iif(json_valid(t.audience_session_keys_json), json_array_length(t.audience_session_keys_json) <= 64, false)`,
	`t.approval_id NOT IN ('.', '..')`,
	`t.requested_by_device_token_auth IN (0, 1)`,
	`t.resolver_kind != ''`,
	`t.created_at_ms BETWEEN 0 AND t.expires_at_ms`,
	`t.resolved_at_ms BETWEEN t.created_at_ms AND t.updated_at_ms`,
	`t.consumed_at_ms IS NULL AND t.consumed_by IS NULL OR t.decision NOT IN ('allow-always', 'deny')
		AND trim(t.consumed_by) != '' AND t.consumed_at_ms BETWEEN t.resolved_at_ms AND t.updated_at_ms`,
}

func isListOfIDs(column string) string {
	return fmt.Sprintf(`iif(json_valid(%[1]s), json_type(%[1]s) = 'array'
		AND NOT EXISTS (SELECT 1 FROM json_each(%[1]s) WHERE type != 'text' OR trim(value) = ''), false)`, column)
}

var approvals = &table{
	name: "operator_approvals", family: schema.Decisions, kind: schema.KindApproval,
	joins: []join{{"LEFT JOIN", "operator_approval_execution_identities", "b", "b.approval_id = t.approval_id"}},
	needs: "t.approval_id, t.kind, t.status, t.source_run_id, t.resolved_at_ms, t.decision, t.terminal_reason",
	selects: func(columns scope, r *row) []field {
		return []field{
			text("t.approval_id", &r.DecisionID),
			text("t.kind", &r.Subject),
			text("t.status", &r.Status),
			text("t.source_run_id", &r.RunID),
			integer("t.resolved_at_ms", &r.OccurredAt),
			text("t.decision", &r.decision),
			text("t.terminal_reason", &r.terminalReason),
			text("t.resolution_ref", &r.resolutionRef),
			test(approvalOversized, &r.oversized),
			test(columns.allOf(approvalRules), &r.consistent),
			test(approvalScopeClosed, &r.scopeClosed),
			test("b.approval_id IS NOT NULL", &r.bound),
			text("b.source_context_id", &r.ContextID),
			text("b.source_execution_id", &r.ExecutionID),
		}
	},
	finish: func(_ *pass, _ place, r *row) bool {
		// A newer OpenClaw may have more statuses than pending for a request that is still open.
		r.pending = r.Status == "pending" || r.OccurredAt == 0 && r.err == nil && !schema.KnowsApprovalStatus(r.Status)
		if r.pending || r.RunID == "" && r.err == nil {
			return false
		}
		r.judgeApproval()
		return true
	},
}

// judgeApproval sets the reason code, and clears what is too broken to store.
func (r *row) judgeApproval() {
	malformed := r.bound && (!isBindingID(r.ContextID) || !isBindingID(r.ExecutionID))
	if malformed {
		r.ContextID, r.ExecutionID = "", ""
	}
	reason := r.approvalReason()
	if !schema.IsCode(string(r.Status)) {
		r.Status = schema.Unknown
	}
	ref := sha256.Sum256([]byte(r.Subject + "\x00" + r.DecisionID))
	switch {
	case r.oversized:
		r.ReasonCode = schema.ReasonPayloadBounded
	case !r.consistent || !schema.IsCode(reason) || r.resolutionRef != "" && r.resolutionRef != base64.RawURLEncoding.EncodeToString(ref[:]):
		r.ReasonCode = schema.ReasonRecordCorrupt
	case malformed:
		r.ReasonCode = schema.ReasonLinkMalformed
	case r.scopeClosed && reason == schema.ReasonRunAborted:
		r.ReasonCode = schema.ReasonScopeClosed
	default:
		r.ReasonCode = reason
	}
}

// approvalReason names an approval's ending. That of a newer OpenClaw is spelled as the known ones
// are, such as allowed_session or denied_policy. Known values that do not go together give "".
func (r *row) approvalReason() string {
	var knownDecision, knownReason bool
	for _, end := range schema.ApprovalEndings {
		if end.Status == r.Status && end.Decision == r.decision && end.TerminalReason == r.terminalReason {
			return end.Reason
		}
		knownDecision, knownReason = knownDecision || end.Decision == r.decision, knownReason || end.TerminalReason == r.terminalReason
	}
	detail := r.terminalReason
	if knownReason && !knownDecision {
		detail = strings.TrimPrefix(r.decision, "allow-")
	}
	if detail == "" || knownDecision && knownReason && schema.KnowsApprovalStatus(r.Status) {
		return ""
	}
	return strings.ReplaceAll(string(r.Status)+"_"+detail, "-", "_")
}

func isBindingID(id string) bool {
	var c schema.Check
	c.ID("id", id)
	return c.Err() == nil && id == strings.TrimSpace(id)
}
