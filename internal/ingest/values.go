package ingest

import (
	"bytes"
	"errors"
	"math"
	"strconv"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/auditlake/auditlake/internal/timetext"
	"github.com/auditlake/auditlake/schema"
)

// forgiving reads the other spellings that leave no doubt about a value. It is
// slower, so it is tried second. Only fields that are kept must be valid UTF-8.
var forgiving = json.JoinOptions(jsontext.AllowInvalidUTF8(true), json.WithUnmarshalers(json.JoinUnmarshalers(
	json.UnmarshalFunc(readText[string]), json.UnmarshalFunc(readText[schema.ErrorCode]),
	json.UnmarshalFunc(readTime), json.UnmarshalFromFunc(readInt64), json.UnmarshalFunc(readCount[int]),
)))

// readText also takes a whole number, as some platforms' ids and error codes are.
func readText[T ~string](data []byte, text *T) error {
	switch {
	case string(data) == "null":
	case data[0] == '"':
		unquoted, err := jsontext.AppendUnquote(nil, data)
		if err != nil {
			return errors.New("is not valid UTF-8: save the file as UTF-8")
		}
		*text = T(unquoted)
	case len(bytes.TrimLeft(data, "-0123456789")) == 0:
		*text = T(data)
	default:
		return errors.New("must be a string")
	}
	return nil
}

// number reads a JSON number, bare or quoted.
func number(data []byte) (float64, bool) {
	n, err := strconv.ParseFloat(string(bytes.Trim(data, `"`)), 64)
	return n, err == nil && !math.IsNaN(n)
}

// readInt64 rounds a duration, which timers give with a fraction. Any other number must be whole.
func readInt64(decoder *jsontext.Decoder, value *int64) error {
	data, err := decoder.ReadValue()
	if err != nil {
		return err
	}
	if n, ok := number(data); ok && n != math.Trunc(n) && decoder.StackPointer().LastToken() == "durationMs" {
		*value = int64(math.Round(n)) // a float64 with a fraction is below 2^53
		return nil
	}
	return readCount(data, value)
}

func readCount[T int | int64](data []byte, count *T) error {
	n, ok := number(data)
	if string(data) != "null" && (!ok || n != math.Trunc(n) || math.Abs(n) > schema.MaxSafeInteger) {
		return errors.New("must be a whole number below 2^53")
	}
	*count = T(n)
	return nil
}

func readTime(data []byte, at *schema.Millis) error {
	if n, ok := number(data); ok || string(data) == "null" {
		// The writer says what is wrong with a time that is out of range.
		*at = schema.Millis(max(-1, min(n, schema.MaxSafeInteger)))
		return nil
	}
	var text string
	if readText(data, &text) != nil {
		return errNoTime
	}
	t, zoned, err := timetext.Parse(text)
	switch {
	case errors.Is(err, timetext.ErrNoTime):
		return errNoTime
	case err == nil && !zoned:
		return errors.New("has no time zone: add Z for UTC, or an offset such as +01:00")
	}
	*at = schema.MillisOf(t)
	return err
}

var errNoTime = errors.New("must be Unix milliseconds, or an ISO 8601 time such as 2027-01-31T09:30:00Z")
