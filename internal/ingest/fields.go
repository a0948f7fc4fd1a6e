package ingest

import (
	"maps"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"sync"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/auditlake/auditlake/schema"
)

// field is where one member of an object is stored in a struct.
type field struct {
	name  string
	index []int
	// bit marks the field in the set of those that an object has given.
	bit uint64
	// path starts the names of the members under this one, and inner holds their fields.
	path  string
	inner fields
}

// fields is the allow-list of a struct. It is so short that a search is quicker than a map.
type fields []*field

func (known fields) named(name []byte) *field {
	for _, f := range known {
		if len(f.name) == len(name) && f.name[0] == name[0] && f.name == string(name) {
			return f
		}
	}
	return nil
}

var fieldCache sync.Map

func fieldsFor[T any]() fields {
	t := reflect.TypeFor[T]()
	known, cached := fieldCache.Load(t)
	if !cached {
		known, _ = fieldCache.LoadOrStore(t, fieldsOf(t, ""))
	}
	return known.(fields)
}

func fieldsOf(t reflect.Type, path string) fields {
	for t.Kind() == reflect.Pointer || t.Kind() == reflect.Slice {
		t = t.Elem()
	}
	if t.Kind() != reflect.Struct {
		return nil
	}
	var known fields
	for _, f := range reflect.VisibleFields(t) {
		if name, _, _ := strings.Cut(f.Tag.Get("json"), ","); name != "" {
			below := path + name + "."
			known = append(known, &field{name, f.Index, 1 << len(known), below, fieldsOf(f.Type, below)})
		}
	}
	return known
}

// read stores the members that T has fields for, and notes the names of the others. Its result is never nil.
//
// json.Unmarshal would parse the record a second time, and can neither list the
// members that it skips nor allow a repeated name or invalid UTF-8 in those alone.
func read[T any](d *decoder, o object) (*T, error) {
	value := new(T)
	if fault := d.setFields(reflect.ValueOf(value).Elem(), o, &field{inner: fieldsFor[T]()}); fault != nil {
		return value, fault
	}
	return value, nil
}

// setFields returns the first fault, but reads on so that every dropped name is noted.
func (d *decoder) setFields(to reflect.Value, o object, parent *field) (first *schema.FieldError) {
	var given uint64
	for _, m := range o {
		f := parent.inner.named(m.name)
		if f == nil {
			d.dropped.addMember(parent.path, m)
			continue
		}
		fault := d.set(to.FieldByIndex(f.index), m.value, f)
		if given&f.bit != 0 {
			fault = &schema.FieldError{Problem: "invalid JSON: " + jsontext.ErrDuplicateName.Error()}
		}
		if given |= f.bit; fault != nil && first == nil {
			first = under(string(m.name), fault)
		}
	}
	return first
}

// set stores a value whose syntax has been checked.
func (d *decoder) set(to reflect.Value, value jsontext.Value, f *field) (first *schema.FieldError) {
	switch kind := value.Kind(); {
	case kind == 'n':
	case to.Kind() == reflect.Pointer:
		to.Set(reflect.New(to.Type().Elem()))
		return d.set(to.Elem(), value, f)
	case to.Kind() == reflect.Struct && kind == '{':
		o, _ := d.split(value)
		return d.setFields(to, o, f)
	case to.Kind() == reflect.Slice && kind == '[':
		to.Set(reflect.MakeSlice(to.Type(), 0, 0))
		for element := range elements(value) {
			i := to.Len()
			to.Grow(1)
			to.SetLen(i + 1)
			if fault := d.set(to.Index(i), element, f); fault != nil && first == nil {
				first = under(strconv.Itoa(i), fault)
			}
		}
	default:
		if err := d.setScalar(to, value, f.path == "durationMs."); err != nil {
			return &schema.FieldError{Problem: err.Error()}
		}
	}
	return first
}

// under puts a name before the field of a fault.
func under(name string, fault *schema.FieldError) *schema.FieldError {
	fault.Field = strings.TrimSuffix(name+"."+fault.Field, ".")
	return fault
}

// The names come from the sender, so both their number and their length are bounded.
const (
	maxDroppedNames = 100
	maxNameBytes    = 80
)

// versionMarks say which layout an object has. They hold nothing of a record, so they are not reported.
var versionMarks = []string{"tokenVersion", "workVersion", "schemaVersion"}

// droppedNames is the set of fields that records had and that are not stored.
type droppedNames map[string]bool

func (names droppedNames) add(name string) {
	if len(names) < maxDroppedNames {
		names[strings.ToValidUTF8(name[:min(len(name), maxNameBytes)], "?")] = true
	}
}

func (names droppedNames) addMember(path string, m member) {
	if !slices.Contains(versionMarks, string(m.name)) {
		names.add(path + string(m.name))
	}
}

func (names droppedNames) sorted() []string { return slices.Sorted(maps.Keys(names)) }
