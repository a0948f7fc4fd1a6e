package ingest

import (
	"bytes"
	"errors"
	"hash/maphash"
	"math"
	"reflect"
	"slices"
	"strconv"
	"unicode/utf8"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/auditlake/auditlake/internal/timetext"
	"github.com/auditlake/auditlake/schema"
)

var (
	millisType = reflect.TypeFor[schema.Millis]()
	// freeText lists the strings that are not one of a closed list of names.
	freeText = []reflect.Type{reflect.TypeFor[string](), reflect.TypeFor[schema.ErrorCode]()}
)

// setScalar stores a string, a number or a boolean in any spelling that leaves no doubt about it.
// A duration is rounded, since timers give it with a fraction.
func (d *decoder) setScalar(to reflect.Value, value jsontext.Value, isDuration bool) error {
	switch kind := to.Kind(); {
	case kind == reflect.String && (value[0] == '"' || slices.Contains(freeText, to.Type())):
		text, err := d.texts.read(value)
		to.SetString(text)
		return err
	case to.Type() == millisType:
		at, err := readTime(value)
		to.SetInt(int64(at))
		return err
	case to.CanInt():
		n, err := readInteger(value, isDuration)
		to.SetInt(n)
		return err
	case kind == reflect.Bool && (value[0] == 't' || value[0] == 'f'):
		to.SetBool(value[0] == 't')
		return nil
	}
	return errors.New("must be " + schema.JSONTypeName(to.Type()))
}

// recentTexts lets records share the strings that they repeat. That spares more than memory: whatever
// hashes or encodes them later finds them in the processor's cache.
type recentTexts [1024]string

var seed = maphash.MakeSeed()

func (recent *recentTexts) read(value []byte) (_ string, err error) {
	const longest = 128
	if len(value) > longest || value[0] != '"' || bytes.IndexByte(value, '\\') >= 0 {
		return readText(value)
	}
	known := &recent[maphash.Bytes(seed, value)%uint64(len(recent))]
	if *known != string(value[1:len(value)-1]) {
		*known, err = readText(value)
	}
	return *known, err
}

// readText also takes a whole number, as some platforms' ids and error codes are.
func readText(value []byte) (string, error) {
	switch {
	case value[0] != '"' && len(bytes.TrimLeft(value, "-0123456789")) == 0:
		return string(value), nil
	case value[0] != '"':
		return "", errors.New("must be a string")
	case bytes.IndexByte(value, '\\') < 0 && utf8.Valid(value):
		return string(value[1 : len(value)-1]), nil
	}
	unquoted, err := jsontext.AppendUnquote(nil, value)
	if err != nil {
		return "", errors.New("is not valid UTF-8: save the file as UTF-8")
	}
	return string(unquoted), nil
}

// number reads a JSON number, bare or quoted.
func number(value []byte) (float64, bool) {
	n, err := strconv.ParseFloat(string(bytes.Trim(value, `"`)), 64)
	return n, err == nil && !math.IsNaN(n)
}

func readInteger(value []byte, round bool) (int64, error) {
	if n, err := strconv.ParseInt(string(value), 10, 64); err == nil {
		return n, nil
	}
	n, ok := number(value)
	if round {
		n = math.Round(n)
	}
	if !ok || n != math.Trunc(n) || math.Abs(n) > schema.MaxSafeInteger {
		return 0, errors.New("must be a whole number below 2^53")
	}
	return int64(n), nil
}

func readTime(value []byte) (schema.Millis, error) {
	if n, ok := number(value); ok {
		// The writer says what is wrong with a time that is out of range.
		return schema.Millis(max(-1, min(n, schema.MaxSafeInteger))), nil
	}
	text, err := readText(value)
	if err != nil {
		return 0, errNoTime
	}
	t, zoned, err := timetext.Parse(text)
	switch {
	case errors.Is(err, timetext.ErrNoTime):
		return 0, errNoTime
	case err == nil && !zoned:
		return 0, errors.New("has no time zone: add Z for UTC, or an offset such as +01:00")
	}
	return schema.MillisOf(t), err
}

var errNoTime = errors.New("must be Unix milliseconds, or an ISO 8601 time such as 2027-01-31T09:30:00Z")
