package schema

import (
	"strconv"

	"github.com/goccy/go-json/jsontext" // Arrow links it anyway, and it quotes twice as fast
)

// Shape is one of the JSON forms of an activity record.
type Shape int

const (
	// ShapeV1 is an event of audit.activity.list.
	ShapeV1 Shape = iota
	// ShapeLegacy is an event of audit.list: no schemaVersion and no eventType.
	ShapeLegacy
	// ShapeFull is ShapeV1 with origin, and with durationMs on finished runs and tool actions.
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
	durationColumn = ColumnNamed("duration_ms")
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
		if shape != ShapeFull && (member.Column == originColumn || member.Column == durationColumn && r.Kind != KindMessage) {
			continue
		}
		if member.Type != Text {
			if value := member.Int(r); value != nil {
				dst = strconv.AppendInt(append(dst, member.prefix...), *value, 10)
			}
		} else if value := member.Text(r); value != "" {
			dst = appendString(append(dst, member.prefix...), value)
		}
	}
	dst = appendString(append(dst, `,"actor":{"type":`...), string(r.Actor.Type))
	dst = appendString(append(dst, `,"id":`...), r.Actor.ID)
	return append(dst, "}}"...)
}

func appendString(dst []byte, value string) []byte {
	dst, _ = jsontext.AppendQuote(dst, value) // its one error is invalid UTF-8, which it replaces
	return dst
}
