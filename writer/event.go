package writer

import (
	"cmp"
	"crypto/sha256"
	"encoding/hex"
	"slices"

	"github.com/auditlake/auditlake/internal/pseudonym"
	"github.com/auditlake/auditlake/schema"
)

// Event is a run, a tool action, a message or the progress of an outbound
// message, as the gateway saw it. Every event needs an Action, and one that ends
// something needs a Status. Runs and tools need a RunID; messages, a Channel.
type Event struct {
	// SourceID is the gateway's own id of the event. An event that repeats it and every
	// other field is a duplicate. It is not stored. A run or tool event that has a
	// SourceSequence and an OccurredAt can do without.
	SourceID string `json:"sourceId,omitzero"`
	// SourceSequence is the gateway's own count, from 1. The default is a count kept by the writer.
	SourceSequence int64         `json:"sourceSequence,omitzero"`
	OccurredAt     schema.Millis `json:"occurredAt,omitzero"`

	Action schema.Action `json:"action"`
	Status schema.Status `json:"status,omitzero"`
	// Kind, Direction, Outcome and ErrorCode follow from Action and Status, but
	// for the error code of a failed delivery. A gateway's own error code is taken for a ReasonCode.
	Kind      schema.Kind      `json:"kind,omitzero"`
	Direction schema.Direction `json:"direction,omitzero"`
	Outcome   schema.Outcome   `json:"outcome,omitzero"`
	ErrorCode schema.ErrorCode `json:"errorCode,omitzero"`

	// The actor is by default the sender ActorID for an inbound message, and
	// otherwise the agent; failing those, the system. A sender's id is stored as a pseudonym.
	ActorType schema.ActorType `json:"actorType,omitzero"`
	ActorID   string           `json:"actorId,omitzero"`
	AgentID   string           `json:"agentId,omitzero"`
	RunID     string           `json:"runId,omitzero"`
	// DurationMs of a finished run or tool action is by default the time since its start.
	DurationMs *int64 `json:"durationMs,omitzero"`

	// SessionKey and SessionID are kept for runs and tools only.
	SessionKey string `json:"sessionKey,omitzero"`
	SessionID  string `json:"sessionId,omitzero"`
	// ToolName is a machine name of up to 128 characters in any script, or a few plain words.
	// What looks like a command, a path, an address or a sentence is stored as "unknown".
	ToolName string `json:"toolName,omitzero"`
	// ToolCallID is stored as its SHA-256 fingerprint.
	ToolCallID string `json:"toolCallId,omitzero"`

	// The rest is kept for messages only, apart from ReasonCode, which is stored
	// as "unknown" unless it is a short machine name: see [schema.IsCode].
	Channel          string                  `json:"channel,omitzero"`
	ConversationKind schema.ConversationKind `json:"conversationKind,omitzero"`
	ReasonCode       string                  `json:"reasonCode,omitzero"`
	DeliveryKind     schema.DeliveryKind     `json:"deliveryKind,omitzero"`
	FailureStage     schema.FailureStage     `json:"failureStage,omitzero"`
	ResultCount      *int64                  `json:"resultCount,omitzero"`
	// These four platform ids are stored as pseudonyms.
	AccountID      string `json:"accountId,omitzero"`
	ConversationID string `json:"conversationId,omitzero"`
	MessageID      string `json:"messageId,omitzero"`
	TargetID       string `json:"targetId,omitzero"`
	// Execution binds an outbound message to the execution that sent it. It is ignored unless it names the event's run.
	Execution Token `json:"executionIdentityToken,omitzero"`
}

// Token names one execution: its fields repeat those of the execution's [Identity].
type Token struct {
	ContextID   string        `json:"contextId"`
	ExecutionID string        `json:"executionId"`
	RunID       string        `json:"runId"`
	CreatedAt   schema.Millis `json:"createdAt"`
}

const unknown = schema.UnknownName

func (in Event) redact(w *Writer, e *entry) error {
	if w.config.Disabled {
		return errDisabled
	}
	given := in
	in.trim()
	e.OccurredAt, e.SourceSequence = e.orNow(in.OccurredAt), in.SourceSequence
	e.Action, e.Status, e.Direction, e.Outcome = in.Action, in.Status, in.Direction, in.Outcome
	in.redactCodes(e)
	e.AgentID, e.RunID, e.DurationMs = in.AgentID, in.RunID, clone(in.DurationMs)
	// The action alone decides how the event is redacted; a Kind that disagrees fails validation.
	e.Complete()
	var idKey *pseudonym.Key
	if e.Kind == schema.KindMessage {
		if w.config.Messages == MessagesOff || w.config.Messages == MessagesDirect && in.ConversationKind != schema.ConversationDirect {
			return errMessagesOff
		}
		keys := w.keys.Load()
		if keys.err != nil {
			return keys.err
		}
		e.keyID, idKey = keys.current.ID(), keys.ring.Oldest()
		in.redactMessage(e, keys.current)
	} else {
		in.redactRunOrTool(e)
	}
	given.identify(e, idKey)
	in.noteUnstated(e)
	if e.SourceSequence == 0 {
		e.SourceSequence = w.sourceSequence.Add(1)
	}
	e.Kind = cmp.Or(in.Kind, e.Kind)
	return nil
}

// noteUnstated lets a finish take the tool and the agent that it does not name from its start.
func (in *Event) noteUnstated(e *entry) {
	if e.Action == schema.ToolFinished && in.ToolName == "" {
		e.Inferred |= schema.InferredTool
	}
	if (e.Action == schema.ToolFinished || e.Action == schema.RunFinished) && in.AgentID == "" {
		e.Inferred |= schema.InferredAgent
	}
}

// trim removes the space around ids, which filters could otherwise never match. A channel and
// platform ids stay as they are, since their pseudonyms must equal OpenClaw's.
func (in *Event) trim() {
	for _, id := range [...]*string{
		&in.AgentID, &in.RunID, &in.SessionKey, &in.SessionID, &in.ToolName, &in.ToolCallID, &in.ReasonCode, (*string)(&in.ErrorCode), &in.Execution.RunID,
	} {
		*id = schema.Trim(*id)
	}
}

// redactCodes leaves the error code to OpenClaw's closed list, and keeps any other as the reason.
func (in *Event) redactCodes(e *entry) {
	e.ErrorCode, e.ReasonCode = in.ErrorCode, in.ReasonCode
	if implied := schema.ErrorCodeOf(in.Action, in.Status); in.ErrorCode != "" && (!slices.Contains(schema.ErrorCodes, in.ErrorCode) || implied != "" && implied != in.ErrorCode) {
		e.ErrorCode, e.ReasonCode = "", cmp.Or(in.ReasonCode, string(in.ErrorCode))
		if in.Action == schema.OutboundFinished && in.Status == schema.Failed {
			e.ErrorCode = schema.MessageDeliveryFailed // the one ending whose code does not follow from its status
		}
	}
	if e.ReasonCode != "" && !schema.IsCode(e.ReasonCode) {
		e.ReasonCode, e.replaced.ReasonCode = unknown, 1
	}
}

func (in *Event) redactRunOrTool(e *entry) {
	e.Actor = in.localActor(unknown)
	e.AgentID, e.SessionKey, e.SessionID = cmp.Or(in.AgentID, unknown), in.SessionKey, in.SessionID
	if e.Kind != schema.KindToolAction {
		return
	}
	e.ToolName = unknown
	if name, ok := toolName(in.ToolName); ok {
		e.ToolName = name
	} else if in.ToolName != "" {
		e.replaced.ToolName = 1
	}
	if in.ToolCallID != "" {
		sum := sha256.Sum256([]byte(in.ToolCallID))
		e.ToolCallID = string(hex.AppendEncode(append(make([]byte, 0, 80), "sha256:"...), sum[:]))
	}
}

func (in *Event) redactMessage(e *entry, key *pseudonym.Key) {
	e.Channel, e.ConversationKind = in.Channel, cmp.Or(in.ConversationKind, schema.ConversationUnknown)
	e.DeliveryKind, e.FailureStage, e.ResultCount = in.DeliveryKind, in.FailureStage, clone(in.ResultCount)
	raw := pseudonym.Message{Account: in.AccountID, Conversation: in.ConversationID, Target: in.TargetID}
	if e.Family == schema.Activity {
		raw.Message = in.MessageID
	}
	switch {
	case e.Direction == schema.Outbound:
		e.Actor, raw.Conversation = in.localActor("gateway"), cmp.Or(in.ConversationID, in.TargetID)
		if token := &in.Execution; token.RunID != "" && token.RunID == in.RunID {
			e.ContextID, e.ExecutionID, e.StartedAt = token.ContextID, token.ExecutionID, token.CreatedAt
		}
	case in.ActorType == schema.ActorChannelSender || in.ActorType == "" && in.ActorID != "":
		e.Actor.Type, raw.Actor = schema.ActorChannelSender, in.ActorID
	default:
		e.Actor = schema.Actor{Type: cmp.Or(in.ActorType, schema.ActorSystem), ID: cmp.Or(in.ActorID, "gateway")}
	}
	refs := key.Message(in.Channel, raw)
	e.AccountRef, e.ConversationRef, e.MessageRef, e.TargetRef = refs.Account, refs.Conversation, refs.Message, refs.Target
	e.Actor.ID = cmp.Or(refs.Actor, e.Actor.ID)
}

// localActor returns the agent, or the system under the given name. An ActorID
// is stored in clear, so it counts only where ActorType says that it is no person's.
func (in *Event) localActor(system string) schema.Actor {
	switch {
	case in.ActorType != "":
		return schema.Actor{Type: in.ActorType, ID: cmp.Or(in.ActorID, in.AgentID, system)}
	case in.AgentID != "":
		return schema.Actor{Type: schema.ActorAgent, ID: in.AgentID}
	}
	return schema.Actor{Type: schema.ActorSystem, ID: system}
}
