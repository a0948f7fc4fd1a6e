package wire

import (
	"fmt"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
)

// Code is the class of an [Error].
type Code string

// The codes that auditlake sends. OpenClaw has more.
const (
	CodeInvalidRequest Code = "INVALID_REQUEST"
	CodeForbidden      Code = "FORBIDDEN"
	CodeUnavailable    Code = "UNAVAILABLE"
)

// The values of details.code.
const (
	DetailMissingScope     = "MISSING_SCOPE"
	DetailTokenMissing     = "AUTH_TOKEN_MISSING"  //nolint:gosec // a code, not a credential
	DetailTokenMismatch    = "AUTH_TOKEN_MISMATCH" //nolint:gosec // a code, not a credential
	DetailAmbiguousOrigin  = "AMBIGUOUS_ORIGIN"
	DetailProtocolMismatch = "PROTOCOL_MISMATCH"
)

// Error is the error of a response frame.
type Error struct {
	Code         Code           `json:"code"`
	Message      string         `json:"message"`
	Details      jsontext.Value `json:"details,omitzero"`
	Retryable    bool           `json:"retryable,omitzero"`
	RetryAfterMs int64          `json:"retryAfterMs,omitzero"`
}

func (e *Error) Error() string { return e.Message }

// Permanent reports that the same request would fail again.
func (e *Error) Permanent() bool { return !e.Retryable }

// Unavailable reports that the fault was the server's.
func (e *Error) Unavailable() bool { return e.Code == CodeUnavailable }

// DetailCode returns details.code, or "".
func (e *Error) DetailCode() string {
	var details struct {
		Code string `json:"code"`
	}
	_ = json.Unmarshal(e.Details, &details) // details may be absent, or of any type
	return details.Code
}

// Invalid is the error for a request that will never succeed as it is.
func Invalid(message string) *Error { return &Error{Code: CodeInvalidRequest, Message: message} }

// Ambiguous is the error for an id that several origins have.
func Ambiguous(message string, origins []string) *Error {
	details, _ := json.Marshal(struct { // stored text is valid UTF-8
		Code    string   `json:"code"`
		Origins []string `json:"origins"`
	}{DetailAmbiguousOrigin, origins})
	return &Error{Code: CodeInvalidRequest, Message: message, Details: details}
}

// Unavailable is the error for a request that may succeed later.
func Unavailable(message string) *Error {
	return &Error{Code: CodeUnavailable, Message: message, Retryable: true}
}

// TooLarge is the error for a frame of more than [MaxFrameBytes].
func TooLarge() *Error {
	return Invalid(fmt.Sprintf("the request is larger than %d MiB; send smaller batches", MaxFrameBytes>>20))
}
