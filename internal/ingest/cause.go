package ingest

import (
	"errors"
	"slices"
	"strings"

	"github.com/auditlake/auditlake/internal/relay"
	"github.com/auditlake/auditlake/internal/telemetry"
	"github.com/auditlake/auditlake/schema"
	"github.com/auditlake/auditlake/writer"
)

// Observer is told how many records of a call were rejected for a cause. Field is
// the top-level field at fault in the first of them, if any, and is never a name that the sender chose.
type Observer func(cause telemetry.Cause, field string, records int)

var timeFields = []string{"occurredAt", "createdAt", "ts", "startedAt", "endedAt", "sourceTimestampMs"}

func causeOf(err error) (cause telemetry.Cause, field string) {
	invalid, isInvalid := errors.AsType[*schema.FieldError](err)
	switch {
	case errors.Is(err, writer.ErrWrongKey):
		return telemetry.CauseWrongKey, ""
	case errors.Is(err, writer.ErrConflict):
		return telemetry.CauseConflict, ""
	case !isInvalid || invalid.Field == "" || strings.HasPrefix(invalid.Problem, "invalid JSON"): // only this can be in a field that is not ours
		return telemetry.CauseMalformed, ""
	}
	path := strings.Split(invalid.Field, ".")
	switch {
	case strings.HasPrefix(invalid.Problem, "is required"):
		return telemetry.CauseMissingField, path[0]
	case slices.Contains(timeFields, path[len(path)-1]):
		return telemetry.CauseInvalidTime, path[0]
	}
	return telemetry.CauseInvalidField, path[0]
}

func (observe Observer) tell(rejected []Rejection) {
	counts, fields := map[telemetry.Cause]int{}, map[telemetry.Cause]string{}
	for _, rejection := range slices.Backward(rejected) {
		cause, field := causeOf(rejection.err)
		counts[cause], fields[cause] = counts[cause]+1, field
	}
	for cause, count := range counts {
		observe(cause, fields[cause], count)
	}
}

// TellRelayed counts the records of a writer's commit that were rejected.
func (observe Observer) TellRelayed(relayed []relay.Rejection) {
	rejected := make([]Rejection, len(relayed))
	for i, r := range relayed {
		rejected[i] = reject(r.Index, &schema.FieldError{Field: r.Field, Problem: r.Message})
	}
	observe.tell(rejected)
}
