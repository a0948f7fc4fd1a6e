package followtest

// layout gives each table the columns that a follower reads, and some that it must never read. It has
// no constraints beyond keys, so that a test can store what OpenClaw would call corrupt.
var layout = map[string]string{
	Events: `sequence INTEGER PRIMARY KEY AUTOINCREMENT, event_id TEXT UNIQUE, ` + eventColumns + `,
		kind, status, error_code, session_key, session_id, tool_call_id, tool_name, direction,
		message_outcome, reason_code, delivery_kind, failure_stage, result_count, message_ref`,
	Progress:        `sequence INTEGER PRIMARY KEY AUTOINCREMENT, progress_id TEXT UNIQUE, ` + eventColumns + `, outcome, context_id, execution_id`,
	MessageBindings: `event_id TEXT PRIMARY KEY, context_id, execution_id, run_id`,
	Contexts:        `context_id TEXT PRIMARY KEY, execution_id, run_id, created_at, coverage_state, context_bytes, context_json`,
	Facts: `receipt_id TEXT PRIMARY KEY, context_id, execution_id, run_id, occurred_at,
		action_family, decision_outcome, reason_code, coverage_state, receipt_json`,
	Approvals: `approval_id TEXT PRIMARY KEY, resolution_ref, kind, status, decision, terminal_reason, source_run_id,
		presentation_json, reviewer_device_ids_json, audience_session_keys_json, requested_by_device_token_auth,
		created_at_ms, expires_at_ms, updated_at_ms, resolved_at_ms, resolver_kind, resolver_id, consumed_at_ms, consumed_by`,
	ApprovalBindings: `approval_id TEXT PRIMARY KEY, source_context_id, source_execution_id`,
	OwnerBindings:    `owner_kind TEXT, owner_id TEXT, context_id, execution_id, PRIMARY KEY (owner_kind, owner_id)`,
	CronRuns:         `receipt_id TEXT PRIMARY KEY, started_at_ms, status, error_text`,
	Tasks:            `task_id TEXT PRIMARY KEY, created_at, status, terminal_outcome, task`,
	Flows:            `flow_id TEXT PRIMARY KEY, created_at, status, goal`,
}

const eventColumns = `source_id, schema_version, source_sequence, occurred_at, action, actor_type, actor_id,
	agent_id, run_id, channel, conversation_kind, duration_ms, account_ref, conversation_ref, target_ref`

// The tables. All but Events are made when their first row is added, as in OpenClaw.
const (
	Events           = "audit_events"
	Progress         = "outbound_message_progress"
	MessageBindings  = "outbound_message_execution_bindings"
	Contexts         = "execution_identity_contexts"
	Facts            = "execution_decision_facts"
	Approvals        = "operator_approvals"
	ApprovalBindings = "operator_approval_execution_identities"
	OwnerBindings    = "execution_owner_lifecycle_bindings"
	CronRuns         = "cron_run_receipts"
	Tasks            = "task_runs"
	Flows            = "flow_runs"
)
