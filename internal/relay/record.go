package relay

import (
	"bytes"
	"slices"
	"strconv"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/auditlake/auditlake/schema"
)

// Two members of a record are no columns of its family.
const (
	familyMember   = "family"
	formerIDMember = "former_id"
)

// ledgerOwned lists the columns that only a commit fills in.
var ledgerOwned = []string{"sequence", "start_sequence", "origin_sequence"}

// sent holds, for each family that a writer stores, the columns that it may fill in.
var sent = func() map[schema.Family][]*schema.Column {
	byFamily := map[schema.Family][]*schema.Column{}
	for _, family := range append([]schema.Family{schema.Admin}, schema.AuditFamilies...) {
		byFamily[family] = slices.DeleteFunc(slices.Clone(family.Columns()), func(c *schema.Column) bool { return slices.Contains(ledgerOwned, c.Name) })
	}
	return byFamily
}()

// AppendRecord appends a valid record as a JSON object on one line: its family, and then its columns by name.
func AppendRecord(dst []byte, r schema.Record) []byte {
	r.Pair(schema.Pairing{}) // a record that was read from a ledger has what that one inferred
	name := func(name string) { dst = append(append(append(dst, ',', '"'), name...), '"', ':') }
	text := func(member, value string) {
		if value != "" {
			name(member)
			dst, _ = jsontext.AppendQuote(dst, value) // its one error is invalid UTF-8, which it replaces
		}
	}
	dst = append(append(append(dst, `{"`+familyMember+`":"`...), r.Family...), '"')
	text(formerIDMember, r.FormerID)
	for _, column := range sent[r.Family] {
		if column.Type == schema.Text {
			text(column.Name, column.Text(&r))
		} else if value := column.Int(&r); value != nil {
			name(column.Name)
			dst = strconv.AppendInt(dst, *value, 10)
		}
	}
	return append(dst, '}')
}

// ParseRecord reads what [AppendRecord] wrote, and refuses any other member. It does not validate the values.
func ParseRecord(text []byte) (r schema.Record, err *schema.FieldError) {
	tokens := jsontext.NewDecoder(bytes.NewBuffer(text))
	next := func() (jsontext.Kind, string) {
		token, err := tokens.ReadToken()
		if err != nil {
			return 0, ""
		}
		return token.Kind(), token.String()
	}
	opening, _ := next()
	_, first := next()
	_, family := next()
	if r.Family = schema.Family(family); opening != '{' || first != familyMember || sent[r.Family] == nil {
		return r, &schema.FieldError{Field: familyMember, Problem: "must be the first member, and one of: activity, executions, progress, decisions, admin"}
	}
	for kind, name := next(); kind != '}'; kind, name = next() {
		i := slices.IndexFunc(sent[r.Family], func(c *schema.Column) bool { return c.Name == name })
		switch kind, value := next(); {
		case name == formerIDMember && kind == '"':
			r.FormerID = value
		case slices.Contains(ledgerOwned, name):
			return r, &schema.FieldError{Field: name, Problem: "is the ledger's to give"}
		case i < 0: // its name may be content
			return r, &schema.FieldError{Problem: "the record is malformed, or has a member that is no column of its family"}
		case !set(&r, sent[r.Family][i], kind, value):
			return r, &schema.FieldError{Field: name, Problem: "has the wrong type"}
		}
	}
	if r.Family == schema.Progress {
		r.Complete() // the family stores no kind, direction or status, which validation asks for
		r.Family = schema.Progress
	}
	return r, nil
}

func set(r *schema.Record, column *schema.Column, kind jsontext.Kind, value string) (ok bool) {
	if column.Type == schema.Text {
		column.SetText(r, value)
		return kind == '"'
	}
	number, err := strconv.ParseInt(value, 10, 64)
	column.SetInt(r, &number)
	return kind == '0' && err == nil
}
