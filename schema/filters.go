package schema

import (
	"fmt"
	"slices"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	"golang.org/x/text/unicode/norm"
)

// MaxFilterValues bounds the values of one filter.
const MaxFilterValues = 100

// AnyOf is a filter that holds for any of its values, and for everything if it has none.
// In JSON it is one value or an array of them.
type AnyOf[T ~string] []T

// UnmarshalJSONFrom implements [json.UnmarshalerFrom].
func (a *AnyOf[T]) UnmarshalJSONFrom(decoder *jsontext.Decoder) error {
	if decoder.PeekKind() != '[' {
		*a = make(AnyOf[T], 1)
		return json.UnmarshalDecode(decoder, &(*a)[0])
	}
	_, err := decoder.ReadToken()
	for *a = nil; err == nil && decoder.PeekKind() != ']'; {
		if *a = append(*a, ""); len(*a) > MaxFilterValues {
			return &FieldError{fieldPath(decoder.StackPointer().Parent()), tooManyValues}
		}
		err = json.UnmarshalDecode(decoder, &(*a)[len(*a)-1])
	}
	if err == nil {
		_, err = decoder.ReadToken()
	}
	if err == nil && len(*a) == 0 {
		return &FieldError{fieldPath(decoder.StackPointer()), mustNotBeEmpty}
	}
	return err
}

var tooManyValues = fmt.Sprintf("has more than %d values", MaxFilterValues)

// MarshalJSONTo writes a single value without an array, which is the form that OpenClaw's methods take.
func (a AnyOf[T]) MarshalJSONTo(encoder *jsontext.Encoder) error {
	if len(a) == 1 {
		return json.MarshalEncode(encoder, a[0])
	}
	return json.MarshalEncode(encoder, []T(a))
}

// IsZero reports whether the filter has no value.
func (a AnyOf[T]) IsZero() bool { return len(a) == 0 }

// Allows reports whether the filter holds for a value.
func (a AnyOf[T]) Allows(value T) bool { return len(a) == 0 || slices.Contains(a, value) }

// only returns the filter for one value, or none for the empty string.
func only[T ~string](value T) AnyOf[T] {
	if value == "" {
		return nil
	}
	return AnyOf[T]{value}
}

// Filters select activity, for searches, statistics and exports. Values match exactly, and every filter must hold.
type Filters struct {
	Origin     AnyOf[string]    `json:"origin,omitzero"`
	AgentID    AnyOf[string]    `json:"agentId,omitzero"`
	SessionKey AnyOf[string]    `json:"sessionKey,omitzero"`
	RunID      AnyOf[string]    `json:"runId,omitzero"`
	Kind       AnyOf[Kind]      `json:"kind,omitzero"`
	ToolName   AnyOf[string]    `json:"toolName,omitzero"`
	Channel    AnyOf[string]    `json:"channel,omitzero"`
	Direction  AnyOf[Direction] `json:"direction,omitzero"`
	Status     AnyOf[Status]    `json:"status,omitzero"`
	ErrorCode  AnyOf[ErrorCode] `json:"errorCode,omitzero"`
	// After and Before are both inclusive.
	After  *Millis `json:"after,omitzero"`
	Before *Millis `json:"before,omitzero"`
}

// Condition requires a column to hold one of some values.
type Condition struct {
	Column *Column
	Values []string
}

// Conditions returns the filters that have values, apart from the times.
func (f *Filters) Conditions() (all []Condition) {
	all = withCondition(all, "run_id", f.RunID)
	all = withCondition(all, "session_key", f.SessionKey)
	all = withCondition(all, "error_code", f.ErrorCode)
	all = withCondition(all, "channel", f.Channel)
	all = withCondition(all, "tool_name", f.ToolName)
	all = withCondition(all, "agent_id", f.AgentID)
	all = withCondition(all, "direction", f.Direction)
	all = withCondition(all, "status", f.Status)
	all = withCondition(all, "kind", f.Kind)
	return withCondition(all, "origin", f.Origin)
}

func withCondition[T ~string](all []Condition, column string, filter AnyOf[T]) []Condition {
	if len(filter) == 0 {
		return all
	}
	values := make([]string, len(filter))
	for i, value := range filter {
		values[i] = string(value)
	}
	return append(all, Condition{ColumnNamed(column), values})
}

// Normalize implements [Params]. It sorts each filter's values and drops repeats, so filters that mean the same are equal.
func (f *Filters) Normalize() error {
	var c Check
	f.check(&c)
	f.checkCombination(&c)
	return c.Err()
}

func (f *Filters) check(c *Check) {
	asGiven := func(string, *string) {}
	checkValues(c, "origin", &f.Origin, asGiven)
	checkValues(c, "agentId", &f.AgentID, c.trimmed)
	checkValues(c, "sessionKey", &f.SessionKey, c.trimmed)
	checkValues(c, "runId", &f.RunID, c.trimmed)
	checkValues(c, "kind", &f.Kind, among(c, Kinds))
	checkValues(c, "toolName", &f.ToolName, func(field string, name *string) {
		*name = norm.NFC.String(*name) // as it is stored
		c.trimmed(field, name)
	})
	checkValues(c, "channel", &f.Channel, asGiven)
	checkValues(c, "direction", &f.Direction, among(c, Directions))
	checkValues(c, "status", &f.Status, among(c, Statuses))
	checkValues(c, "errorCode", &f.ErrorCode, among(c, ErrorCodes))
	c.timeRange(f.After, f.Before)
}

// checkCombination refuses filters that no event can match together.
func (f *Filters) checkCombination(c *Check) {
	onlyMessages := len(f.Kind) == 1 && f.Kind[0] == KindMessage
	c.That(!onlyMessages || f.SessionKey.IsZero(), "sessionKey", "applies only to kind agent_run or tool_action")
	if len(f.Direction)+len(f.Channel) > 0 {
		field := "channel"
		if len(f.Direction) > 0 {
			field = "direction"
		}
		c.That(f.Kind.Allows(KindMessage), field, "applies only to kind message")
		c.That(f.SessionKey.IsZero(), field, "cannot be combined with sessionKey, as messages have no session")
	}
}

func checkValues[T ~string](c *Check, field string, filter *AnyOf[T], check func(field string, value *T)) {
	c.That(len(*filter) <= MaxFilterValues, field, tooManyValues)
	values := slices.Clone(*filter) // copies of the parameters share the original
	for i := range values {
		c.That(values[i] != "", field, mustNotBeEmpty)
		check(field, &values[i])
	}
	slices.Sort(values)
	*filter = slices.Compact(values)
}

func among[T ~string](c *Check, allowed []T) func(string, *T) {
	return func(field string, value *T) { OneOf(c, field, *value, allowed...) }
}
