package ingest

import (
	"bytes"
	"iter"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/auditlake/auditlake/schema"
)

// member is a name and a value of an object. Both are slices of its text.
type member struct{ name, value []byte }

// object holds the members of a JSON object that are not null.
type object []member

func (o object) get(name string) jsontext.Value {
	for _, m := range o {
		if string(m.name) == name {
			return m.value
		}
	}
	return nil
}

// parse checks a record's syntax. The result is valid until the next call.
func (d *decoder) parse(text jsontext.Value) (object, error) {
	switch {
	case len(text) > MaxRecordBytes:
		return nil, &schema.FieldError{Problem: tooLarge}
	case text.Kind() != '{':
		return nil, &schema.FieldError{Problem: notObject}
	}
	d.members = d.members[:0]
	return d.split(text)
}

// split finds the members of an object. It appends them to d.members, so those of an outer object stay valid.
func (d *decoder) split(text []byte) (object, error) {
	members, rest := appendPlainMembers(d.members, text, 0)
	if rest == nil {
		return d.splitAny(text)
	}
	found := members[len(d.members):]
	d.members = members
	return found, nil
}

func (d *decoder) splitAny(text []byte) (object, error) {
	first := len(d.members)
	d.source = *bytes.NewBuffer(text)
	d.tokens.Reset(&d.source, schema.Lenient)
	_, err := d.tokens.ReadToken()
	for err == nil && d.tokens.PeekKind() != '}' {
		var m member
		if m.name, err = readValue(&d.tokens, text); err != nil {
			break
		}
		if bytes.IndexByte(m.name, '\\') < 0 {
			m.name = m.name[1 : len(m.name)-1]
		} else {
			m.name, _ = jsontext.AppendUnquote(nil, m.name) // its one error here is invalid UTF-8, which it replaces
		}
		if m.value, err = readValue(&d.tokens, text); err == nil && m.value[0] != 'n' {
			d.members = append(d.members, m)
		}
	}
	if err != nil {
		return nil, schema.DescribeJSONError(err)
	}
	return d.members[first:], nil
}

// elements yields the elements of a valid JSON array.
func elements(array jsontext.Value) iter.Seq[jsontext.Value] {
	return func(yield func(jsontext.Value) bool) {
		tokens := jsontext.NewDecoder(bytes.NewBuffer(array), schema.Lenient)
		_, err := tokens.ReadToken()
		for err == nil && tokens.PeekKind() != ']' {
			var element jsontext.Value
			if element, err = readValue(tokens, array); err == nil && !yield(element) {
				return
			}
		}
	}
}

// readValue returns the next value as a slice of the text that is being read, which outlives the next read.
func readValue(tokens *jsontext.Decoder, text []byte) ([]byte, error) {
	value, err := tokens.ReadValue()
	end := int(tokens.InputOffset())
	return text[end-len(value) : end], err
}
