package schema

import (
	"fmt"
	"slices"
	"unicode/utf8"
)

// Bounds on stored text.
const (
	// MaxFieldBytes bounds every text field but an execution's context.
	MaxFieldBytes = 4096
	// MaxIDLength bounds the ids of contexts, executions and decisions, in characters.
	MaxIDLength = 256
)

// maxTime is the end of the year 9999, the last day that a partition can name.
const maxTime Millis = 253_402_300_799_999

// Validate reports the first thing, as a [*FieldError], that keeps an audit
// record out of the ledger. The sequence is not looked at.
func (r *Record) Validate() error { return r.validate(Check{}) }

// ValidateMirrored is [Record.Validate] for a record that a gateway redacted
// itself. That gateway may be newer than this program, so a short code passes
// wherever OpenClaw may extend a list. The lists of an event's kind, action
// and status stay closed, since the ledger computes with them.
func (r *Record) ValidateMirrored() error { return r.validate(Check{mirrored: true}) }

func (r *Record) validate(c Check) error {
	switch r.Family {
	case Admin:
		c.That(r.Count != nil && *r.Count >= 0, "records", "must be at least 0")
		c.That(r.ReasonCode == "" || IsCode(r.ReasonCode), "reasonCode", notCode)
	case Executions:
		r.checkExecution(&c)
	case Decisions:
		r.checkDecision(&c)
	default:
		r.checkEvent(&c)
	}
	c.That(r.EventID != "", "eventId", "is required")
	c.That(r.OccurredAt >= 0 && r.OccurredAt <= maxTime, "occurredAt", "is not a time in Unix milliseconds")
	for _, column := range r.Family.Columns() {
		if column.Type != Text {
			continue
		}
		switch value := column.Text(r); {
		case value == "":
		case len(value) > MaxFieldBytes && column != contextColumn:
			c.That(false, column.fieldName(), fmt.Sprintf("is longer than %d bytes", MaxFieldBytes))
		case !utf8.ValidString(value):
			c.That(false, column.fieldName(), "is not valid UTF-8")
		}
	}
	return c.Err()
}

var contextColumn = ColumnNamed("context_json")

func (c *Column) fieldName() string {
	if c.jsonName != "" {
		return c.jsonName
	}
	return c.Name
}

func (r *Record) checkEvent(c *Check) {
	rule := actionRules[r.Action]
	if rule == nil {
		OneOf(c, "action", r.Action, Actions...)
		return
	}
	c.That(r.Family == rule.family, "action", "belongs to another family")
	OneOf(c, "kind", r.Kind, rule.kind)
	OneOf(c, "direction", r.Direction, rule.direction)
	r.checkEnding(c, rule)
	// A new type of actor may be a person, whose id must not be stored in clear.
	if !c.mayBeNew(string(r.Actor.Type)) || !IsPseudonym(r.Actor.ID) {
		OneOf(c, "actor.type", r.Actor.Type, rule.actors...)
	}
	c.That(r.Actor.ID != "", "actor.id", "is required")
	c.That(r.SourceSequence >= 1 && r.SourceSequence <= MaxSafeInteger, "sourceSequence", "must be at least 1 and below 2^53")
	c.count("durationMs", r.DurationMs)
	if r.Kind != KindToolAction {
		c.absent("toolName", r.ToolName)
		c.absent("toolCallId", r.ToolCallID)
	}
	if r.Kind == KindMessage {
		r.checkMessage(c)
	} else {
		r.checkRunOrTool(c)
	}
}

func (r *Record) checkEnding(c *Check, rule *actionRule) {
	end := rule.ending(r.Status)
	if end == nil {
		var statuses []Status
		for _, end := range rule.endings {
			statuses = append(statuses, end.status)
		}
		OneOf(c, "status", r.Status, statuses...)
		return
	}
	// A known outcome or error code has its status, and contradicts any other.
	if !c.mayBeNew(string(r.Outcome)) || slices.Contains(outcomes, r.Outcome) {
		OneOf(c, "outcome", r.Outcome, end.outcome)
	}
	if !c.mayBeNew(string(r.ErrorCode)) || slices.Contains(ErrorCodes, r.ErrorCode) {
		listed(c, "errorCode", r.ErrorCode, end.errorCodes)
	}
	if r.ReasonCode == "" || r.Family != Activity {
		listed(c, "reasonCode", r.ReasonCode, end.reasons)
	} else {
		c.That(IsCode(r.ReasonCode), "reasonCode", notCode)
	}
	extensible(c, "deliveryKind", r.DeliveryKind, end.deliveries...)
	extensible(c, "failureStage", r.FailureStage, end.stages...)
}

func (r *Record) checkMessage(c *Check) {
	c.That(r.Channel != "", "channel", "is required")
	extensible(c, "conversationKind", r.ConversationKind, ConversationDirect, ConversationGroup, ConversationChannel, ConversationUnknown)
	c.count("resultCount", r.ResultCount)
	c.absent("sessionKey", r.SessionKey)
	c.absent("sessionId", r.SessionID)
	if r.Actor.Type == ActorChannelSender {
		c.pseudonym("actor.id", r.Actor.ID)
	}
	c.pseudonym("accountRef", r.AccountRef)
	c.pseudonym("conversationRef", r.ConversationRef)
	c.pseudonym("messageRef", r.MessageRef)
	c.pseudonym("targetRef", r.TargetRef)
	r.checkBinding(c, 0)
}

func (r *Record) checkRunOrTool(c *Check) {
	c.That(r.AgentID != "", "agentId", "is required")
	c.That(r.RunID != "", "runId", "is required")
	c.That(r.DurationMs == nil || r.Status != Started, "durationMs", notApplicable)
	c.That(r.ResultCount == nil, "resultCount", notApplicable)
	c.absent("channel", r.Channel)
	c.absent("outcome", string(r.Outcome))
	c.absent("deliveryKind", string(r.DeliveryKind))
	c.absent("failureStage", string(r.FailureStage))
	c.absent("conversationKind", string(r.ConversationKind))
	c.absent("accountRef", r.AccountRef)
	c.absent("conversationRef", r.ConversationRef)
	c.absent("messageRef", r.MessageRef)
	c.absent("targetRef", r.TargetRef)
}

func (r *Record) checkBinding(c *Check, least int) {
	c.Length("contextId", r.ContextID, least, MaxIDLength)
	c.Length("executionId", r.ExecutionID, least, MaxIDLength)
}

const notApplicable = "does not apply to this action"

func (c *Check) absent(field, value string) { c.That(value == "", field, notApplicable) }

func (c *Check) count(field string, value *int64) {
	c.That(value == nil || *value >= 0 && *value <= MaxSafeInteger, field, "must be at least 0 and below 2^53")
}

// listed is [OneOf] for a list of an [ending], where no list means that the field must be absent.
func listed[T ~string](c *Check, field string, value T, allowed []T) {
	if value != "" || allowed != nil {
		OneOf(c, field, value, allowed...)
	}
}

// extensible is [listed] for a list that a newer OpenClaw may extend.
func extensible[T ~string](c *Check, field string, value T, known ...T) {
	if !c.mayBeNew(string(value)) {
		listed(c, field, value, known)
	}
}

func (c *Check) mayBeNew(value string) bool { return c.mirrored && IsCode(value) }
