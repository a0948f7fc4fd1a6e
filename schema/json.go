package schema

import (
	"slices"
	"strconv"

	"github.com/go-json-experiment/json/jsontext"
)

// Shape is one of the JSON forms of an activity record.
type Shape int

const (
	// ShapeV1 is an event of audit.activity.list.
	ShapeV1 Shape = iota
	// ShapeLegacy is an event of audit.list: no schemaVersion and no eventType.
	ShapeLegacy
	// ShapeFull is ShapeV1 with origin, with durationMs and startSequence on finished runs and tool
	// actions, and with every reasonCode as it is stored.
	ShapeFull
)

type jsonMember struct {
	*Column
	prefix string
}

var (
	jsonMembers = func() (members []jsonMember) {
		for _, column := range Columns {
			if column.jsonName != "" {
				members = append(members, jsonMember{column, `,"` + column.jsonName + `":`})
			}
		}
		return members
	}()
	originColumn   = ColumnNamed("origin")
	reasonColumn   = ColumnNamed("reason_code")
	durationColumn = ColumnNamed("duration_ms")
	startColumn    = ColumnNamed("start_sequence")
)

// AppendJSON appends an activity record as an [Event]. Pages are mostly this
// function's work, and it is several times faster than a reflecting encoder.
func (r *Record) AppendJSON(dst []byte, shape Shape) []byte {
	dst = append(dst, '{')
	if shape != ShapeLegacy {
		dst = append(dst, `"schemaVersion":1,"eventType":"`...)
		if r.Kind == KindMessage {
			dst = append(append(dst, r.Direction...), '_')
		}
		dst = append(append(dst, r.Kind...), `",`...)
	}
	dst = append(dst, `"redaction":"metadata_only"`...)
	for _, member := range jsonMembers {
		if shape != ShapeFull && (member.Column == originColumn || member.Column == startColumn || member.Column == durationColumn && r.Kind != KindMessage) {
			continue
		}
		if member.Type != Text {
			if value := member.Int(r); value != nil {
				dst = strconv.AppendInt(append(dst, member.prefix...), *value, 10)
			}
			continue
		}
		value := member.Text(r)
		if value != "" && member.Column == reasonColumn && shape != ShapeFull {
			value = r.openClawReason()
		}
		if value != "" {
			dst = appendString(append(dst, member.prefix...), value)
		}
	}
	dst = appendString(append(dst, `,"actor":{"type":`...), string(r.Actor.Type))
	dst = appendString(append(dst, `,"id":`...), r.Actor.ID)
	return append(dst, "}}"...)
}

// openClawReason returns the reason code that OpenClaw's closed schemas show.
// A message that a gateway redacted itself has the code that the gateway would
// answer with, even if it is newer than this program. Any other code that the
// schema lacks gives way to the most general one, which is usually none.
func (r *Record) openClawReason() string {
	rule := actionRules[r.Action]
	if r.Kind != KindMessage || rule == nil {
		return ""
	}
	end := rule.ending(r.Status)
	switch {
	case !r.hasLedgerID():
		return r.ReasonCode
	case end == nil || end.reasons == nil:
		return ""
	case slices.Contains(end.reasons, r.ReasonCode):
		return r.ReasonCode
	}
	return end.reasons[0]
}

// hasLedgerID reports whether a writer made the record from a raw event. Such a
// record's id is a UUID of version 8, where OpenClaw's are of version 4.
func (r *Record) hasLedgerID() bool { return len(r.EventID) == 36 && r.EventID[13:15] == "-8" }

func appendString(dst []byte, value string) []byte {
	dst, _ = jsontext.AppendQuote(dst, value) // its one error is invalid UTF-8, which it replaces
	return dst
}
