package ingest

import (
	"errors"
	"slices"
	"strings"

	"github.com/auditlake/auditlake/schema"
	"github.com/auditlake/auditlake/writer"
)

// Cause is why a record was rejected, in a word that is safe as a label.
type Cause string

// The causes.
const (
	CauseMalformed    Cause = "malformed"
	CauseMissingField Cause = "missing_field"
	CauseInvalidField Cause = "invalid_field"
	CauseInvalidTime  Cause = "invalid_time"
	CauseWrongKey     Cause = "wrong_key"
	CauseConflict     Cause = "conflict"
)

// Causes lists every cause.
var Causes = []Cause{CauseMalformed, CauseMissingField, CauseInvalidField, CauseInvalidTime, CauseWrongKey, CauseConflict}

// Observer is told how many records of a call were rejected for a cause. Field is
// the top-level field at fault in the first of them, if any, and is never a name that the sender chose.
type Observer func(cause Cause, field string, records int)

var timeFields = []string{"occurredAt", "createdAt", "ts", "startedAt", "endedAt", "sourceTimestampMs"}

func causeOf(err error) (cause Cause, field string) {
	invalid, isInvalid := errors.AsType[*schema.FieldError](err)
	switch {
	case errors.Is(err, writer.ErrWrongKey):
		return CauseWrongKey, ""
	case errors.Is(err, writer.ErrConflict):
		return CauseConflict, ""
	case !isInvalid || invalid.Field == "" || strings.HasPrefix(invalid.Problem, "invalid JSON"): // only this can be in a field that is not ours
		return CauseMalformed, ""
	}
	path := strings.Split(invalid.Field, ".")
	switch {
	case strings.HasPrefix(invalid.Problem, "is required"):
		return CauseMissingField, path[0]
	case slices.Contains(timeFields, path[len(path)-1]):
		return CauseInvalidTime, path[0]
	}
	return CauseInvalidField, path[0]
}

func (observe Observer) tell(rejected []Rejection) {
	counts, fields := map[Cause]int{}, map[Cause]string{}
	for _, rejection := range slices.Backward(rejected) {
		cause, field := causeOf(rejection.err)
		counts[cause], fields[cause] = counts[cause]+1, field
	}
	for cause, count := range counts {
		observe(cause, fields[cause], count)
	}
}
