// Package ingest reads JSON records, from files and from the audit.record
// method alike, and hands them to a writer or to a deployed endpoint.
package ingest

import (
	"bytes"
	"crypto/sha256"
	"encoding/hex"
	"strings"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/auditlake/auditlake/schema"
	"github.com/auditlake/auditlake/writer"
)

// The types of wrapped record. The last three are auditlake's own.
const (
	typeMessage   = "message"
	typeAgent     = "agent"
	typeTool      = "tool"
	typeIdentity  = "identity"
	typeDecision  = "decision"
	typeApproval  = "approval"
	typeFact      = "fact"
	typeLifecycle = "lifecycle"
)

// decoder turns records into inputs. It is for one goroutine.
type decoder struct {
	// needTime refuses a record without a time, which the writer would date now.
	needTime bool
	dropped  droppedNames

	// These are reused from record to record.
	source  bytes.Buffer
	tokens  jsontext.Decoder
	members []member
	encoded bytes.Buffer
	texts   recentTexts
}

func newDecoder(needTime bool) *decoder { return &decoder{needTime: needTime, dropped: droppedNames{}} }

// verdict is a decoded record: an input, an error, or neither if it is a part of a gateway's stream that is not audited.
type verdict struct {
	input writer.Input
	err   error
}

func (d *decoder) decode(text []byte) (v verdict) {
	record, err := d.parse(text)
	if err == nil {
		v.input, err = d.inputOf(record)
	}
	if err != nil {
		return verdict{err: err}
	}
	return v
}

// inputOf tells a record's form by its members.
func (d *decoder) inputOf(r object) (writer.Input, error) {
	if r.get("redaction") != nil || r.get("eventId") != nil && r.get("actor") != nil {
		return read[writer.Exported](d, r)
	}
	if r.get("action") != nil || r.get("type") == nil {
		event, err := read[writer.Event](d, r)
		return d.finish(event, "occurredAt", err)
	}
	kind, _ := readText(r.get("type")) // anything but a string is an unknown type
	switch kind {
	case typeMessage:
		event, err := unwrap[writer.Event](d, r, "event")
		return d.finish(event, "occurredAt", err)
	case typeAgent:
		event, err := unwrap[agentEvent](d, r, "event")
		return d.finishStreamed(event.project(), err)
	case typeTool:
		event, err := unwrap[toolEvent](d, r, "event")
		if err == nil {
			err = event.check()
		}
		return d.finishStreamed(event.project(), err)
	case typeIdentity:
		identity, err := unwrap[writer.Identity](d, r, "envelope")
		return identity, d.dated(identity.CreatedAt, "createdAt", err)
	case typeDecision:
		work, err := unwrap[decisionWork](d, r, "work")
		return work.project(), d.dated(work.Receipt.OccurredAt, "receipt.occurredAt", err)
	case typeApproval:
		approval, err := unwrap[writer.Approval](d, r, "event")
		return approval, d.dated(approval.OccurredAt, "occurredAt", err)
	case typeFact:
		fact, err := unwrap[writer.Fact](d, r, "event")
		return fact, d.dated(fact.OccurredAt, "occurredAt", err)
	case typeLifecycle:
		lifecycle, err := unwrap[writer.Lifecycle](d, r, "event")
		return lifecycle, d.dated(max(lifecycle.CreatedAt, lifecycle.OccurredAt), "createdAt", err)
	case "res":
		return nil, &schema.FieldError{Problem: "the saved response is an error, or is not that of a list method"}
	}
	var c schema.Check
	schema.OneOf(&c, "type", "?", typeMessage, typeAgent, typeTool, typeIdentity, typeDecision, typeApproval, typeFact, typeLifecycle)
	return nil, c.Err()
}

// dated returns err, or else an error for a time that is needed and missing.
func (d *decoder) dated(at schema.Millis, field string, err error) error {
	if err == nil && at == 0 && d.needTime {
		return &schema.FieldError{Field: field, Problem: "is required: give Unix milliseconds or an ISO 8601 time"}
	}
	return err
}

// finish gives a raw event that has no id at its source one from its content, so
// that reading it twice adds nothing. Without a time, equal events may well be two.
func (d *decoder) finish(event *writer.Event, timeField string, err error) (writer.Input, error) {
	if event == nil || err != nil {
		return nil, err
	}
	if err := d.dated(event.OccurredAt, timeField, nil); err != nil {
		return nil, err
	}
	isMessage := strings.HasPrefix(string(event.Action), "message.")
	d.dropInapplicable(event, isMessage)
	if strings.TrimSpace(event.SourceID) == "" && event.OccurredAt != 0 && (isMessage || event.SourceSequence == 0) {
		d.encoded.Reset()
		if err := json.MarshalWrite(&d.encoded, event); err != nil {
			return nil, schema.DescribeJSONError(err)
		}
		sum := sha256.Sum256(d.encoded.Bytes())
		event.SourceID = hex.EncodeToString(sum[:16])
	}
	return event, nil
}

// finishStreamed is finish for an event of OpenClaw's streams.
func (d *decoder) finishStreamed(event *writer.Event, err error) (writer.Input, error) {
	input, err := d.finish(event, "ts", err)
	if input != nil {
		applyOpenClawsRules(event) // after finish, whose id is made from the names as they were given
	}
	return input, err
}

// dropInapplicable names the identifiers that the writer does not keep for this sort of event.
func (d *decoder) dropInapplicable(event *writer.Event, isMessage bool) {
	for _, field := range [...]struct {
		name, value string
		ofMessages  bool
	}{
		{"sessionKey", event.SessionKey, false}, {"sessionId", event.SessionID, false},
		{"toolName", event.ToolName, false}, {"toolCallId", event.ToolCallID, false},
		{"channel", event.Channel, true}, {"accountId", event.AccountID, true},
		{"conversationId", event.ConversationID, true}, {"messageId", event.MessageID, true}, {"targetId", event.TargetID, true},
	} {
		if field.value != "" && field.ofMessages != isMessage {
			d.dropped.add(field.name)
		}
	}
}

// unwrap reads the object under a name of a wrapper. Its result is never nil.
func unwrap[T any](d *decoder, wrapper object, name string) (*T, error) {
	text := wrapper.get(name)
	if text.Kind() != '{' {
		return new(T), &schema.FieldError{Field: name, Problem: "is required, and must be an object"}
	}
	for _, m := range wrapper {
		if string(m.name) != "type" && string(m.name) != name {
			d.dropped.addMember("", m)
		}
	}
	inner, _ := d.split(text) // its syntax was checked with the wrapper's
	return read[T](d, inner)
}

type wrapper struct {
	Type     string       `json:"type"`
	Event    writer.Input `json:"event,omitzero"`
	Envelope writer.Input `json:"envelope,omitzero"`
}

// Encode returns the record that decodes to the input again.
func Encode(input writer.Input) ([]byte, error) {
	switch input.(type) {
	case *writer.Identity:
		return json.Marshal(wrapper{Type: typeIdentity, Envelope: input})
	case *writer.Approval:
		return json.Marshal(wrapper{Type: typeApproval, Event: input})
	case *writer.Fact:
		return json.Marshal(wrapper{Type: typeFact, Event: input})
	case *writer.Lifecycle:
		return json.Marshal(wrapper{Type: typeLifecycle, Event: input})
	}
	return json.Marshal(input)
}
