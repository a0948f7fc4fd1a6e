package schema

import "slices"

// Family is a set of records with its own columns, sequence and folder.
type Family string

// The four families of audit records.
const (
	Activity   Family = "activity"
	Executions Family = "executions"
	Progress   Family = "progress"
	Decisions  Family = "decisions"
)

// The families that the ledger writes about itself.
const (
	// Admin records what was done to the ledger: erasures, changes of policy, key rotations, repairs and drops.
	Admin Family = "admin"
	// Rollups holds hourly counts of activity.
	Rollups Family = "rollups"
	// Erased holds a tombstone, made only of hashes, for each erased record.
	Erased Family = "erased"
)

// Summaries holds coarser copies of the rollups, with their columns. It has no records of its own, so it is not among the [Families].
const Summaries Family = "summaries"

// Families lists every family.
var Families = []Family{Activity, Executions, Progress, Decisions, Admin, Rollups, Erased}

// AuditFamilies are those of the records that gateways send.
var AuditFamilies = []Family{Activity, Executions, Progress, Decisions}

// IsAudit reports whether the family is one of [AuditFamilies].
func (f Family) IsAudit() bool { return slices.Contains(AuditFamilies, f) }

// Expires reports whether retention applies to the family.
func (f Family) Expires() bool { return f != Admin && f != Rollups && f != Summaries }

// Actor is who acted.
type Actor struct {
	Type ActorType `json:"type" col:"actor_type" in:"activity,progress"`
	ID   string    `json:"id"   col:"actor_id"   in:"activity,progress,admin"`
}

// Event is OpenClaw's V1 activity union in one struct: an agent run, a tool
// action, or an inbound or outbound message. Action decides which fields apply.
type Event struct {
	// SchemaVersion, EventType and Redaction follow from the rest and are not stored.
	SchemaVersion int    `json:"schemaVersion,omitzero"`
	EventType     string `json:"eventType,omitzero"`
	Redaction     string `json:"redaction,omitzero"`

	// Sequence is the record's place in its family, given by the ledger.
	Sequence int64 `json:"sequence" col:"sequence,required" in:"*"`
	// EventID is the idempotency key. In the executions family it is the execution id.
	EventID    string `json:"eventId"    col:"event_id,unique"      in:"activity,executions,progress,decisions,admin,erased"`
	OccurredAt Millis `json:"occurredAt" col:"occurred_at,required" in:"*"`
	// Origin names the gateway. Only auditlake's own methods and exports show it.
	Origin         string `json:"origin,omitzero" col:"origin"          in:"activity,executions,progress,decisions,admin,rollups"`
	SourceSequence int64  `json:"sourceSequence"  col:"source_sequence" in:"activity,progress"`

	Kind      Kind      `json:"kind"               col:"kind"       in:"activity,decisions,rollups"`
	Action    Action    `json:"action"             col:"action"     in:"activity,progress,admin,rollups"`
	Status    Status    `json:"status"             col:"status"     in:"activity,decisions,rollups"`
	ErrorCode ErrorCode `json:"errorCode,omitzero" col:"error_code" in:"activity,rollups"`
	Actor     Actor     `json:"actor"`

	AgentID    string `json:"agentId,omitzero"    col:"agent_id"     in:"activity,executions,progress,rollups"`
	SessionKey string `json:"sessionKey,omitzero" col:"session_key"  in:"activity"`
	SessionID  string `json:"sessionId,omitzero"  col:"session_id"   in:"activity"`
	RunID      string `json:"runId,omitzero"      col:"run_id"       in:"activity,executions,progress,decisions"`
	ToolCallID string `json:"toolCallId,omitzero" col:"tool_call_id,unique" in:"activity"`
	ToolName   string `json:"toolName,omitzero"   col:"tool_name"    in:"activity,rollups"`

	Direction        Direction        `json:"direction,omitzero"        col:"direction"         in:"activity,rollups"`
	Channel          string           `json:"channel,omitzero"          col:"channel"           in:"activity,progress,rollups"`
	ConversationKind ConversationKind `json:"conversationKind,omitzero" col:"conversation_kind" in:"activity,progress"`
	Outcome          Outcome          `json:"outcome,omitzero"          col:"outcome"           in:"activity,progress,decisions"`
	ReasonCode       string           `json:"reasonCode,omitzero"       col:"reason_code"       in:"activity,decisions,admin"`
	DeliveryKind     DeliveryKind     `json:"deliveryKind,omitzero"     col:"delivery_kind"     in:"activity"`
	FailureStage     FailureStage     `json:"failureStage,omitzero"     col:"failure_stage"     in:"activity"`
	// DurationMs of a finished run or tool action is the time since its start, unless the
	// source states it. The ledger fills it in, and OpenClaw's methods show it on messages only.
	DurationMs  *int64 `json:"durationMs,omitzero"  col:"duration_ms"  in:"activity,progress"`
	ResultCount *int64 `json:"resultCount,omitzero" col:"result_count" in:"activity"`

	AccountRef      string `json:"accountRef,omitzero"      col:"account_ref"        in:"activity,progress"`
	ConversationRef string `json:"conversationRef,omitzero" col:"conversation_ref"   in:"activity,progress"`
	MessageRef      string `json:"messageRef,omitzero"      col:"message_ref,unique" in:"activity"`
	TargetRef       string `json:"targetRef,omitzero"       col:"target_ref"         in:"activity,progress"`

	// StartSequence is the sequence of the start that the ledger has paired a finish with. OpenClaw's methods do not show it.
	StartSequence int64 `json:"startSequence,omitzero" col:"start_sequence,last" in:"activity"`
}

// Record is a stored row of any family. A zero field is stored as NULL, and a
// field that is no column of the record's family is not stored at all.
type Record struct {
	Family Family `col:"family"`
	Event

	// FormerID is the id that format 1 derived for the same input, under which it may be stored already.
	// It is set only on a record whose id a writer has just derived.
	FormerID string

	// ContextID and ExecutionID bind a message or a decision to one execution.
	ContextID   string `col:"context_id"   in:"activity,executions,progress,decisions"`
	ExecutionID string `col:"execution_id" in:"activity,executions,progress,decisions"`
	// StartedAt is when the bound execution (for a message) or the owner (for a lifecycle) was created.
	StartedAt Millis `col:"started_at" in:"activity,progress,decisions"`

	// Inferred is what a finish has from the start that it is paired with.
	Inferred Inferred `col:"inferred,last" in:"activity"`

	// OriginSequence is the record's place among those of its origin and family, which the cap goes by. It is zero where it equals Sequence.
	OriginSequence int64 `col:"origin_sequence,last" in:"activity,executions,progress,decisions"`

	Coverage Coverage `col:"coverage_state" in:"executions,decisions"`
	// Context is an [ExecutionContext] as JSON.
	Context string `col:"context_json,unique" in:"executions"`

	// DecisionID is the id of the approval, the receipt or the lifecycle's owner.
	DecisionID string `col:"decision_id,unique" in:"decisions"`
	// Subject is what was decided on (exec, plugin, model-routing…), what an
	// admin record acted on, or the family of an erased record.
	Subject string `col:"subject" in:"decisions,admin,erased"`

	// Count is how many records a rollup or an admin record stands for. It is negative in a rollup that corrects earlier ones.
	Count *int64 `col:"records" in:"admin,rollups"`
	// DurationBucket is the histogram bucket of a rollup: see [BucketOf].
	DurationBucket *int64 `col:"duration_bucket_ms" in:"rollups"`

	// ErasedSequence and ErasedHash keep an erased record's place in the hash chain.
	ErasedSequence int64  `col:"erased_sequence"    in:"erased"`
	ErasedHash     string `col:"erased_hash,unique" in:"erased"`
}
