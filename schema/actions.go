package schema

import (
	"maps"
	"slices"
)

// actionRule holds what follows from an action, and how it may end.
type actionRule struct {
	family    Family
	kind      Kind
	direction Direction
	actors    []ActorType
	endings   []ending
}

// ending holds the values that go with a status. In a list, "" means that the
// field may be absent; no list means that it must be. A record may hold any
// reason code: reasons lists those of OpenClaw's schema, the most general first.
type ending struct {
	status     Status
	outcome    Outcome
	errorCodes []ErrorCode
	reasons    []string
	deliveries []DeliveryKind
	stages     []FailureStage
}

var (
	localActors   = []ActorType{ActorAgent, ActorSystem}
	anyDelivery   = []DeliveryKind{"", DeliveryText, DeliveryMedia, DeliveryOther}
	failureStages = []FailureStage{StageUnknown, StagePlatformSend, StageQueue}
)

var actionRules = map[Action]*actionRule{
	RunStarted: {Activity, KindAgentRun, "", localActors, []ending{{status: Started}}},
	RunFinished: {Activity, KindAgentRun, "", localActors, []ending{
		{status: Succeeded},
		{status: Failed, errorCodes: []ErrorCode{RunFailed}},
		{status: Cancelled, errorCodes: []ErrorCode{RunCancelled}},
		{status: TimedOut, errorCodes: []ErrorCode{RunTimedOut}},
		{status: Blocked, errorCodes: []ErrorCode{RunBlocked}},
	}},
	ToolStarted: {Activity, KindToolAction, "", localActors, []ending{{status: Started}}},
	ToolFinished: {Activity, KindToolAction, "", localActors, []ending{
		{status: Succeeded},
		{status: Failed, errorCodes: []ErrorCode{ToolFailed}},
		{status: Cancelled, errorCodes: []ErrorCode{ToolCancelled}},
		{status: TimedOut, errorCodes: []ErrorCode{ToolTimedOut}},
		{status: Blocked, errorCodes: []ErrorCode{ToolBlocked}},
		{status: Unknown, errorCodes: []ErrorCode{ToolOutcomeUnknown}},
	}},
	InboundProcessed: {Activity, KindMessage, Inbound, []ActorType{ActorChannelSender, ActorSystem}, []ending{
		{status: Succeeded, outcome: OutcomeCompleted, reasons: []string{
			"", "fast_abort", "plugin_bound_handled", "plugin_bound_unavailable", "plugin_bound_declined",
			"before_dispatch_handled", "acp_dispatch_completed", "acp_dispatch_empty", "active_run_injected",
		}},
		{status: Blocked, outcome: OutcomeSkipped, reasons: []string{
			"", "duplicate", "reply_operation_active", "reply_operation_aborted", "acp_dispatch_aborted",
		}},
		{
			status: Failed, outcome: OutcomeFailed, errorCodes: []ErrorCode{MessageProcessingFailed},
			reasons: []string{"", "acp_dispatch_failed", "plugin_bound_error"},
		},
	}},
	OutboundFinished: {Activity, KindMessage, Outbound, localActors, []ending{
		{status: Succeeded, outcome: OutcomeSent, deliveries: anyDelivery},
		{status: Blocked, outcome: OutcomeSuppressed, reasons: []string{
			"no_visible_payload", "cancelled_by_message_sending_hook", "cancelled_by_reply_payload_sending_hook",
			"empty_after_message_sending_hook", "empty_after_reply_payload_sending_hook",
		}},
		{
			status: Failed, outcome: OutcomeFailed, deliveries: anyDelivery, stages: failureStages,
			errorCodes: []ErrorCode{MessageDeliveryFailed, MessageDeliveryPartialFailure},
		},
		{status: Unknown, outcome: OutcomeUnknown, stages: failureStages},
	}},
	OutboundQueued:          {Progress, KindMessage, Outbound, localActors, []ending{{status: Started, outcome: OutcomeQueued}}},
	OutboundPlatformStarted: {Progress, KindMessage, Outbound, localActors, []ending{{status: Started, outcome: OutcomePlatformStarted}}},
}

// Actions lists the actions of the activity and progress families.
var Actions = slices.Sorted(maps.Keys(actionRules))

// ErrorCodes lists every error code.
var ErrorCodes = ofAllEndings(func(end ending) []ErrorCode { return end.errorCodes })

var outcomes = ofAllEndings(func(end ending) []Outcome { return []Outcome{end.outcome} })

func ofAllEndings[T ~string](of func(ending) []T) (values []T) {
	for _, action := range Actions {
		for _, end := range actionRules[action].endings {
			values = append(values, of(end)...)
		}
	}
	return values
}

func (rule *actionRule) ending(status Status) *ending {
	for i := range rule.endings {
		if rule.endings[i].status == status {
			return &rule.endings[i]
		}
	}
	return nil
}

// Complete fills in the empty fields of an activity or progress record that
// its action and status leave no doubt about: family, kind, direction, the
// status of a start, outcome and error code.
func (r *Record) Complete() {
	rule := actionRules[r.Action]
	if rule == nil {
		return
	}
	r.Family = rule.family
	fill(&r.Kind, rule.kind)
	fill(&r.Direction, rule.direction)
	if len(rule.endings) == 1 {
		fill(&r.Status, rule.endings[0].status)
	}
	if end := rule.ending(r.Status); end != nil {
		fill(&r.Outcome, end.outcome)
		fill(&r.ErrorCode, ErrorCodeOf(r.Action, r.Status))
	}
}

// ErrorCodeOf returns the error code that follows from an action's status, if one does.
func ErrorCodeOf(action Action, status Status) ErrorCode {
	if rule := actionRules[action]; rule != nil {
		if end := rule.ending(status); end != nil && len(end.errorCodes) == 1 {
			return end.errorCodes[0]
		}
	}
	return ""
}

func fill[T ~string](field *T, value T) {
	if *field == "" {
		*field = value
	}
}
