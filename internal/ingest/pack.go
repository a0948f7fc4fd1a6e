package ingest

import (
	"encoding/binary"
	"reflect"

	"github.com/auditlake/auditlake/writer"
)

// pack appends an event and its place in the spool's own form: each field in turn, as a
// varint or a length and its text. That takes half the room of JSON, and needs no parsing.
// encoding/gob would not do, as it turns a duration of 0 into none.
func pack(dst []byte, event *writer.Exported, at place) []byte {
	dst = binary.AppendVarint(binary.AppendVarint(dst, int64(at.source)), int64(at.line))
	return packValue(dst, reflect.ValueOf(event).Elem())
}

func packValue(dst []byte, value reflect.Value) []byte {
	switch value.Kind() {
	case reflect.String:
		return append(binary.AppendVarint(dst, int64(value.Len())), value.String()...)
	case reflect.Pointer:
		if value.IsNil() {
			return binary.AppendVarint(dst, 0)
		}
		return packValue(binary.AppendVarint(dst, 1), value.Elem())
	case reflect.Struct:
		for i := range value.NumField() {
			dst = packValue(dst, value.Field(i))
		}
		return dst
	}
	return binary.AppendVarint(dst, value.Int())
}

// unpack undoes pack. The event's strings share one copy of the data.
func unpack(data []byte) (*writer.Exported, place) {
	u, event := unpacker{data: data, text: string(data)}, new(writer.Exported)
	at := place{int(u.varint()), int(u.varint())}
	u.value(reflect.ValueOf(event).Elem())
	return event, at
}

type unpacker struct {
	data []byte
	text string
	pos  int
}

func (u *unpacker) varint() int64 {
	n, size := binary.Varint(u.data[u.pos:])
	u.pos += size
	return n
}

func (u *unpacker) value(to reflect.Value) {
	if to.Kind() == reflect.Struct {
		for i := range to.NumField() {
			u.value(to.Field(i))
		}
		return
	}
	switch n := u.varint(); {
	case n == 0:
	case to.Kind() == reflect.String:
		to.SetString(u.text[u.pos:][:n])
		u.pos += int(n)
	case to.Kind() == reflect.Pointer:
		to.Set(reflect.New(to.Type().Elem()))
		u.value(to.Elem())
	default:
		to.SetInt(n)
	}
}
