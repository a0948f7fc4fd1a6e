package ingest

import (
	"bytes"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"

	"github.com/go-json-experiment/json/jsontext"
)

// The names come from the sender, so both their number and their length are bounded.
const (
	maxDroppedNames = 100
	maxNameBytes    = 80
)

// droppedNames is the set of fields that records had and that are not stored.
type droppedNames map[string]struct{}

func (names droppedNames) add(name string) {
	if len(names) < maxDroppedNames {
		names[strings.ToValidUTF8(name[:min(len(name), maxNameBytes)], "?")] = struct{}{}
	}
}

func (names droppedNames) sorted() []string { return slices.Sorted(maps.Keys(names)) }

// shape holds the JSON names of a struct, each with the shape of the object or objects under it, if any.
type shape map[string]shape

func (d *decoder) shapeOf(t reflect.Type) shape {
	for t.Kind() == reflect.Pointer || t.Kind() == reflect.Slice {
		t = t.Elem()
	}
	known, seen := d.shapes[t]
	if seen || t.Kind() != reflect.Struct {
		return known
	}
	known = shape{}
	for _, field := range reflect.VisibleFields(t) {
		if name, _, _ := strings.Cut(field.Tag.Get("json"), ","); name != "" {
			known[name] = d.shapeOf(field.Type)
		}
	}
	d.shapes[t] = known
	return known
}

// versionMarks say which layout an object has. They hold nothing of a record, so they are not reported.
var versionMarks = []string{"tokenVersion", "workVersion", "schemaVersion"}

func (d *decoder) noteDropped(members []member, known shape, path string) {
	for _, m := range members {
		inner, kept := known[string(m.name)]
		switch {
		case !kept && !slices.Contains(versionMarks, string(m.name)):
			d.dropped.add(path + string(m.name))
		case inner != nil:
			d.noteDroppedIn(m.value, inner, path+string(m.name)+".")
		}
	}
}

// noteDroppedIn looks into an object, or the objects of an array. The value has been parsed before.
func (d *decoder) noteDroppedIn(value jsontext.Value, known shape, path string) {
	switch value.Kind() {
	case '{':
		members, _ := d.split(make([]member, 0, 8), value)
		d.noteDropped(members, known, path)
	case '[':
		for element := range elements(value) {
			if element.Kind() == '{' {
				d.noteDroppedIn(element, known, path)
			}
		}
	}
}

// appendKept appends a value that has been parsed before, without the members that its shape lacks.
func (d *decoder) appendKept(dst []byte, value jsontext.Value, known shape) []byte {
	switch {
	case known != nil && value.Kind() == '{':
		members, _ := d.split(nil, value)
		dst = append(dst, '{')
		for _, m := range members {
			if inner, kept := known[string(m.name)]; kept {
				dst = append(d.appendKept(fmt.Appendf(dst, "%q:", m.name), m.value, inner), ',')
			}
		}
		return append(bytes.TrimSuffix(dst, []byte(",")), '}')
	case known != nil && value.Kind() == '[':
		dst = append(dst, '[')
		for element := range elements(value) {
			dst = append(d.appendKept(dst, element, known), ',')
		}
		return append(bytes.TrimSuffix(dst, []byte(",")), ']')
	}
	return append(dst, value...)
}
