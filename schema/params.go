package schema

import (
	"bytes"
	"errors"
	"reflect"
	"strconv"
	"strings"
	"unicode"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
)

// The methods of OpenClaw's protocol.
const (
	MethodList       = "audit.activity.list"
	MethodLegacyList = "audit.list"
	MethodInspect    = "audit.run.inspect"
)

// auditlake's own methods.
const (
	MethodSearch  = "audit.activity.search"
	MethodExplain = "audit.run.explain"
	MethodStats   = "audit.stats"
	MethodOrigins = "audit.origins.list"
	MethodRecord  = "audit.record"
	// A writer that has a URL in place of a store calls these two.
	MethodWriterCommit = "audit.writer.commit"
	MethodWriterState  = "audit.writer.state"
)

// RecordMethods lists the methods that need the scope audit.record.
var RecordMethods = []string{MethodRecord, MethodWriterCommit, MethodWriterState}

// ReadMethods lists the methods that need operator.read.
var ReadMethods = []string{MethodList, MethodLegacyList, MethodInspect, MethodSearch, MethodExplain, MethodStats, MethodOrigins}

// Params are the parameters of a read method.
type Params interface {
	// Normalize checks the parameters, trims them and fills in defaults. Its error is a [*FieldError].
	Normalize() error
}

// Lenient reads JSON as JavaScript does. Whether a lone surrogate or a repeated name is
// a fault is left to the code that reads the value, which can then name the record.
var Lenient = json.JoinOptions(jsontext.AllowInvalidUTF8(true), jsontext.AllowDuplicateNames(true))

// ParseParams reads and normalizes parameters under a closed schema: unknown
// members, null and the empty string are refused. Absent parameters count as {}.
func ParseParams(data []byte, params Params) error {
	if len(data) > 0 && string(data) != "null" {
		if err := json.Unmarshal(data, params, json.RejectUnknownMembers(true)); err != nil {
			return DescribeJSONError(err)
		}
		if err := refuseEmptyMembers(data); err != nil {
			return err
		}
	}
	return params.Normalize()
}

const mustNotBeEmpty = "must not be null or empty; leave it out instead"

// refuseEmptyMembers finds the values that would otherwise decode as if they were absent.
func refuseEmptyMembers(object []byte) error {
	decoder := jsontext.NewDecoder(bytes.NewBuffer(object))
	for {
		token, err := decoder.ReadToken()
		switch {
		case err != nil:
			return DescribeJSONError(err)
		case decoder.StackDepth() == 0:
			return nil
		case token.Kind() == 'n' || token.Kind() == '"' && token.String() == "":
			return &FieldError{fieldPath(decoder.StackPointer()), mustNotBeEmpty}
		}
	}
}

// DescribeJSONError turns a decoding error into one that names the field and repeats no value.
func DescribeJSONError(err error) *FieldError {
	if syntax, ok := errors.AsType[*jsontext.SyntacticError](err); ok {
		return &FieldError{fieldPath(syntax.JSONPointer), "invalid JSON: " + syntax.Err.Error()}
	}
	if described, ok := errors.AsType[*FieldError](err); ok {
		return described
	}
	semantic, ok := errors.AsType[*json.SemanticError](err)
	if !ok {
		return &FieldError{"", "invalid JSON"}
	}
	field := fieldPath(semantic.JSONPointer)
	switch {
	case errors.Is(err, json.ErrUnknownName):
		return &FieldError{field, "is not a known field"}
	case semantic.Err != nil && !errors.Is(err, strconv.ErrSyntax) && !errors.Is(err, strconv.ErrRange):
		return &FieldError{field, semantic.Err.Error()}
	}
	return &FieldError{field, "must be " + JSONTypeName(semantic.GoType)}
}

// JSONTypeName says which JSON values a Go type takes, as in "must be a string".
func JSONTypeName(goType reflect.Type) string {
	switch goType.Kind() {
	case reflect.String:
		return "a string"
	case reflect.Bool:
		return "true or false"
	case reflect.Slice:
		return "an array"
	case reflect.Struct, reflect.Map:
		return "an object"
	default:
		return "a whole number"
	}
}

// fieldPath is cut short because the names in it come from the sender.
func fieldPath(pointer jsontext.Pointer) string {
	path := strings.ReplaceAll(strings.TrimPrefix(string(pointer), "/"), "/", ".")
	return strings.ToValidUTF8(path[:min(len(path), 80)], "")
}

// Limit is the size of a page. Zero stands for the method's default.
type Limit int

// UnmarshalJSON reads a whole number of at least 1.
func (l *Limit) UnmarshalJSON(data []byte) error {
	n, err := wholeNumber(data, 1)
	*l = Limit(n)
	return err
}

func (c *Check) limit(field string, limit *Limit, standard, most Limit) {
	if *limit == 0 {
		*limit = standard
	}
	if *limit < 1 || *limit > most {
		c.That(false, field, "must be from 1 to "+strconv.Itoa(int(most)))
	}
}

// Trim removes the space around an id or a filter. It removes what JavaScript's trim does:
// that includes the byte-order mark, but not U+0085.
func Trim(text string) string {
	return strings.TrimFunc(text, func(r rune) bool { return r == '\uFEFF' || r != '\u0085' && unicode.IsSpace(r) })
}

// ParseCursor reads a numeric cursor: digits only, from 1 to [MaxSafeInteger], with space around it ignored.
func ParseCursor(cursor string) (n int64, ok bool) {
	value, err := strconv.ParseUint(Trim(cursor), 10, 53)
	return int64(value), err == nil && value > 0 //nolint:gosec // 53 bits fit
}

func (c *Check) cursor(field, cursor string) {
	if cursor != "" {
		_, ok := ParseCursor(cursor)
		c.That(ok, field, "is not a cursor that an earlier page gave")
	}
}
