package telemetry

// Outcome is how a call ended, as logs, metrics and spans name it.
type Outcome string

// The outcomes.
const (
	OutcomeOK           Outcome = "ok"
	OutcomeInvalid      Outcome = "invalid"
	OutcomeUnauthorized Outcome = "unauthorized"
	OutcomeForbidden    Outcome = "forbidden"
	OutcomeBusy         Outcome = "busy"
	OutcomeUnavailable  Outcome = "unavailable"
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
