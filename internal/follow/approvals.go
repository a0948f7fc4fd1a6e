package follow

import (
	"crypto/sha256"
	"encoding/base64"
	"slices"
	"strings"

	"github.com/auditlake/auditlake/schema"
)

const approvalBindings = "operator_approval_execution_identities"

// approval holds what decides an approval's reason code.
type approval struct {
	decision, terminalReason, resolutionRef   string
	oversized, consistent, scopeClosed, bound bool
}

// An approval's JSON holds the command that it is about, so SQLite tests it and returns only the verdicts.
const (
	approvalOversized = `octet_length(t.presentation_json) + octet_length(t.reviewer_device_ids_json) +
		octet_length(t.audience_session_keys_json) > 65536`

	approvalConsistent = `CASE WHEN ` + approvalOversized + ` THEN 0
		WHEN json_valid(t.presentation_json) AND json_valid(t.reviewer_device_ids_json) AND json_valid(t.audience_session_keys_json) THEN
			json_extract(t.presentation_json, '$.kind') = t.kind
			AND json_type(t.presentation_json, '$.allowedDecisions') = 'array'
			AND (t.status != 'allowed' OR t.decision IN (SELECT value FROM json_each(t.presentation_json, '$.allowedDecisions')))
			AND json_type(t.reviewer_device_ids_json) = 'array' AND json_type(t.audience_session_keys_json) = 'array'
			AND json_array_length(t.audience_session_keys_json) <= 64
			AND NOT EXISTS (SELECT 1 FROM json_each(t.reviewer_device_ids_json) WHERE type != 'text' OR trim(value) = '')
			AND NOT EXISTS (SELECT 1 FROM json_each(t.audience_session_keys_json) WHERE type != 'text' OR trim(value) = '')
			AND t.approval_id NOT IN ('.', '..')
			AND t.requested_by_device_token_auth IN (0, 1)
			AND t.resolver_kind IN ('device', 'channel', 'runtime', 'system')
			AND t.created_at_ms BETWEEN 0 AND t.expires_at_ms
			AND t.resolved_at_ms BETWEEN t.created_at_ms AND t.updated_at_ms
			AND (t.consumed_at_ms IS NULL AND t.consumed_by IS NULL
				OR t.decision = 'allow-once' AND trim(t.consumed_by) != '' AND t.consumed_at_ms BETWEEN t.resolved_at_ms AND t.updated_at_ms)
		END`

	approvalScopeClosed = `t.resolver_kind = 'system' AND t.resolver_id IN ('permission-change', 'approval-scope-closed')`
)

var approvals = &table{
	name: "operator_approvals", family: schema.Decisions, kind: schema.KindApproval,
	selects: func(c *connection, r *row) ([]field, string) {
		fields := []field{
			text("t.approval_id", &r.DecisionID),
			text("t.kind", &r.Subject),
			text("t.status", &r.Status),
			text("t.source_run_id", &r.RunID),
			integer("t.resolved_at_ms", &r.OccurredAt),
			text("t.decision", &r.decision),
			text("t.terminal_reason", &r.terminalReason),
			text("t.resolution_ref", &r.resolutionRef),
			test("t.status = 'pending'", &r.pending),
			test(approvalOversized, &r.oversized),
			test(approvalConsistent, &r.consistent),
			test(approvalScopeClosed, &r.scopeClosed),
		}
		if !c.has(approvalBindings) {
			return fields, ""
		}
		return append(fields,
			test("b.approval_id IS NOT NULL", &r.bound),
			text("b.source_context_id", &r.ContextID),
			text("b.source_execution_id", &r.ExecutionID),
		), "LEFT JOIN " + approvalBindings + " b ON b.approval_id = t.approval_id"
	},
	finish: func(_ *pass, _ place, r *row) bool {
		if r.pending || r.RunID == "" {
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
	ending := slices.IndexFunc(schema.ApprovalEndings, func(end schema.ApprovalEnding) bool {
		return end.Status == r.Status && end.Decision == r.decision && end.TerminalReason == r.terminalReason
	})
	if !slices.ContainsFunc(schema.ApprovalEndings, func(end schema.ApprovalEnding) bool { return end.Status == r.Status }) {
		r.Status = schema.Unknown
	}
	ref := sha256.Sum256([]byte(r.Subject + "\x00" + r.DecisionID))
	switch {
	case r.oversized:
		r.ReasonCode = schema.ReasonPayloadBounded
	case !r.consistent || ending < 0 || r.resolutionRef != base64.RawURLEncoding.EncodeToString(ref[:]):
		r.ReasonCode = schema.ReasonRecordCorrupt
	case malformed:
		r.ReasonCode = schema.ReasonLinkMalformed
	case r.scopeClosed && schema.ApprovalEndings[ending].Reason == schema.ReasonRunAborted:
		r.ReasonCode = schema.ReasonScopeClosed
	default:
		r.ReasonCode = schema.ApprovalEndings[ending].Reason
	}
}

func isBindingID(id string) bool {
	var c schema.Check
	c.ID("id", id)
	return c.Err() == nil && id == strings.TrimSpace(id)
}
