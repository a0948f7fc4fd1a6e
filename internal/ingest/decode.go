// Package ingest reads JSON records, from files and from the audit.record
// method alike, and hands them to a writer or to a deployed endpoint.
package ingest

import (
	"bytes"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"reflect"
	"strings"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/auditlake/auditlake/internal/api/rpc"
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

// member is a name and value of an object. Both are slices of its text.
type member struct{ name, value []byte }

// record is a JSON object, split into its members that are not null.
type record struct {
	text    []byte
	members []member
}

func (r *record) get(name string) []byte {
	for _, m := range r.members {
		if string(m.name) == name {
			return m.value
		}
	}
	return nil
}

// isExported tells an event that a gateway has redacted from a raw one.
func (r *record) isExported() bool {
	return r.get("redaction") != nil || r.get("eventId") != nil && r.get("actor") != nil
}

// sequence returns an exported event's place at its source, or 0.
func (r *record) sequence() float64 {
	n, _ := number(r.get("sequence"))
	return n
}

// decoder turns records into inputs. It is for one goroutine.
type decoder struct {
	// needTime refuses a record without a time, which the writer would date now.
	needTime bool
	dropped  droppedNames
	shapes   map[reflect.Type]shape

	// These are reused from record to record.
	source  bytes.Buffer
	tokens  jsontext.Decoder
	members []member
	encoded bytes.Buffer
}

func newDecoder(needTime bool) *decoder {
	return &decoder{needTime: needTime, dropped: droppedNames{}, shapes: map[reflect.Type]shape{}}
}

// parse checks a record's syntax. The result is valid until the next call.
func (d *decoder) parse(text []byte) (r record, err error) {
	switch {
	case len(text) > MaxRecordBytes:
		return r, &schema.FieldError{Problem: tooLarge}
	case jsontext.Value(text).Kind() != '{':
		return r, &schema.FieldError{Problem: notObject}
	}
	d.members, err = d.split(d.members[:0], text)
	return record{text, d.members}, err
}

func (d *decoder) split(members []member, object []byte) ([]member, error) {
	d.source = *bytes.NewBuffer(object)
	d.tokens.Reset(&d.source, rpc.Lenient)
	next := func() ([]byte, error) {
		value, err := d.tokens.ReadValue()
		end := int(d.tokens.InputOffset())
		return object[end-len(value) : end], err
	}
	_, err := d.tokens.ReadToken()
	for err == nil && d.tokens.PeekKind() != '}' {
		var m member
		if m.name, err = next(); err != nil {
			break
		}
		if bytes.IndexByte(m.name, '\\') < 0 {
			m.name = m.name[1 : len(m.name)-1]
		} else {
			m.name, _ = jsontext.AppendUnquote(nil, m.name) // its one error here is invalid UTF-8, which it replaces
		}
		if m.value, err = next(); err == nil && m.value[0] != 'n' {
			members = append(members, m)
		}
	}
	if err != nil {
		return nil, schema.DescribeJSONError(err)
	}
	return members, nil
}

// decode returns a record's input, or nil if it is a part of a gateway's stream that is not audited.
func (d *decoder) decode(r record) (writer.Input, error) {
	if r.isExported() {
		return read[writer.Exported](d, r)
	}
	if r.get("action") != nil || r.get("type") == nil {
		event, err := read[writer.Event](d, r)
		return d.finish(event, "occurredAt", err)
	}
	var kind string
	_ = json.Unmarshal(r.get("type"), &kind) // anything but a string is an unknown type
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
func unwrap[T any](d *decoder, wrapper record, name string) (*T, error) {
	text := wrapper.get(name)
	if jsontext.Value(text).Kind() != '{' {
		return new(T), &schema.FieldError{Field: name, Problem: "is required, and must be an object"}
	}
	d.noteDropped(wrapper.members, shape{"type": nil, name: nil}, "")
	inner, err := d.parse(text)
	if err != nil {
		return new(T), err
	}
	return read[T](d, inner)
}

// read decodes the fields that T has, and notes the names of the others. Its result is never nil.
func read[T any](d *decoder, r record) (*T, error) {
	known := d.shapeOf(reflect.TypeFor[T]())
	d.noteDropped(r.members, known, "")
	value := new(T)
	if json.Unmarshal(r.text, value) == nil {
		return value, nil
	}
	value = new(T)
	err := json.Unmarshal(r.text, value, forgiving)
	if errors.Is(err, jsontext.ErrDuplicateName) { // which leaves no doubt if it is in a field that is dropped
		value = new(T)
		err = json.Unmarshal(d.appendKept(nil, r.text, known), value, forgiving)
	}
	if err != nil {
		return value, schema.DescribeJSONError(err)
	}
	return value, nil
}
