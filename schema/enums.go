package schema

// Kind says what a record is about.
type Kind string

// Kinds of activity.
const (
	KindAgentRun   Kind = "agent_run"
	KindToolAction Kind = "tool_action"
	KindMessage    Kind = "message"
)

// Kinds of decision. The last three are lifecycles.
const (
	KindApproval Kind = "approval"
	KindFact     Kind = "fact"
	KindCron     Kind = "cron"
	KindTask     Kind = "task"
	KindFlow     Kind = "flow"
)

// IsLifecycle reports whether records of this kind follow an owner whose status changes.
func (k Kind) IsLifecycle() bool { return k == KindCron || k == KindTask || k == KindFlow }

// Action names what happened.
type Action string

// Actions of the activity family.
const (
	RunStarted       Action = "agent.run.started"
	RunFinished      Action = "agent.run.finished"
	ToolStarted      Action = "tool.action.started"
	ToolFinished     Action = "tool.action.finished"
	InboundProcessed Action = "message.inbound.processed"
	OutboundFinished Action = "message.outbound.finished"
)

// Actions of the progress family.
const (
	OutboundQueued          Action = "message.outbound.queued"
	OutboundPlatformStarted Action = "message.outbound.platform-started"
)

// Actions of the admin family.
const (
	AdminErased         Action = "admin.records.erased"
	AdminDropped        Action = "admin.records.dropped"
	AdminMissed         Action = "admin.records.missed"
	AdminInterrupted    Action = "admin.writer.interrupted"
	AdminPolicyChanged  Action = "admin.policy.changed"
	AdminExpiryDeferred Action = "admin.expiry.deferred"
	AdminExpiryEnded    Action = "admin.expiry.ended"
	AdminKeyRotated     Action = "admin.key.rotated"
	AdminRebuilt        Action = "admin.ledger.rebuilt"
	AdminLapsed         Action = "admin.commits.lapsed"
	AdminRetired        Action = "admin.origin.retired"
	AdminSetAside       Action = "admin.object.set-aside"
)

// Status is how an action stands or ended.
type Status string

// Statuses of activity. Decisions have those of their owner: see [ApprovalEnding] and [Kind.KnowsStatus].
const (
	Started   Status = "started"
	Succeeded Status = "succeeded"
	Failed    Status = "failed"
	Cancelled Status = "cancelled"
	TimedOut  Status = "timed_out"
	Blocked   Status = "blocked"
	Unknown   Status = "unknown"
)

// ErrorCode is the stable name of an ending other than success.
type ErrorCode string

// Error codes.
const (
	RunFailed                     ErrorCode = "run_failed"
	RunCancelled                  ErrorCode = "run_cancelled"
	RunTimedOut                   ErrorCode = "run_timed_out"
	RunBlocked                    ErrorCode = "run_blocked"
	ToolFailed                    ErrorCode = "tool_failed"
	ToolCancelled                 ErrorCode = "tool_cancelled"
	ToolTimedOut                  ErrorCode = "tool_timed_out"
	ToolBlocked                   ErrorCode = "tool_blocked"
	ToolOutcomeUnknown            ErrorCode = "tool_outcome_unknown"
	MessageProcessingFailed       ErrorCode = "message_processing_failed"
	MessageDeliveryFailed         ErrorCode = "message_delivery_failed"
	MessageDeliveryPartialFailure ErrorCode = "message_delivery_partial_failure"
)

// ActorType says who acted.
type ActorType string

// Actor types. The id of a channel sender is always a pseudonym.
const (
	ActorAgent         ActorType = "agent"
	ActorSystem        ActorType = "system"
	ActorChannelSender ActorType = "channel_sender"
)

// Direction says which way a message went.
type Direction string

// Directions.
const (
	Inbound  Direction = "inbound"
	Outbound Direction = "outbound"
)

// ConversationKind is the sort of conversation that a message belongs to.
type ConversationKind string

// Conversation kinds.
const (
	ConversationDirect  ConversationKind = "direct"
	ConversationGroup   ConversationKind = "group"
	ConversationChannel ConversationKind = "channel"
	ConversationUnknown ConversationKind = "unknown"
)

// Outcome is what became of a message, or the verdict of a decision.
type Outcome string

// Outcomes of messages.
const (
	OutcomeCompleted       Outcome = "completed"
	OutcomeSkipped         Outcome = "skipped"
	OutcomeFailed          Outcome = "failed"
	OutcomeSent            Outcome = "sent"
	OutcomeSuppressed      Outcome = "suppressed"
	OutcomeUnknown         Outcome = "unknown"
	OutcomeQueued          Outcome = "queued"
	OutcomePlatformStarted Outcome = "platform_started"
)

// Verdicts of decisions, beside [OutcomeUnknown].
const (
	OutcomeAllowed       Outcome = "allowed"
	OutcomeDenied        Outcome = "denied"
	OutcomeNotApplicable Outcome = "not-applicable"
)

// DeliveryKind is the sort of payload that an outbound message had.
type DeliveryKind string

// Delivery kinds.
const (
	DeliveryText  DeliveryKind = "text"
	DeliveryMedia DeliveryKind = "media"
	DeliveryOther DeliveryKind = "other"
)

// FailureStage is where the delivery of a message broke off.
type FailureStage string

// Failure stages.
const (
	StagePlatformSend FailureStage = "platform_send"
	StageQueue        FailureStage = "queue"
	StageUnknown      FailureStage = "unknown"
)

// Coverage says how much a piece of evidence proves.
type Coverage string

// Coverage states.
const (
	CoverageEnforced        Coverage = "enforced"
	CoverageAttributionOnly Coverage = "attribution-only"
	CoverageUnattributed    Coverage = "unattributed"
	CoverageUnknown         Coverage = "unknown"
	CoverageUnsupported     Coverage = "unsupported"
)

// The values that a list filter takes.
var (
	Kinds      = []Kind{KindAgentRun, KindToolAction, KindMessage}
	Statuses   = []Status{Started, Succeeded, Failed, Cancelled, TimedOut, Blocked, Unknown}
	Directions = []Direction{Inbound, Outbound}
)
