package writer

import (
	"errors"
	"fmt"
	"time"
)

// Errors that callers act on. A record that is not valid gives a [*schema.FieldError].
var (
	// ErrQueueFull means that [Writer.Record] dropped the record. The next commit says how many were dropped.
	ErrQueueFull = errors.New("the audit queue is full, and the record was dropped")
	// ErrConflict rejects an [Identity] whose execution already has another.
	ErrConflict = errors.New("the ledger holds another identity under this execution id")
	// ErrClosed means that [Writer.Close] has been called.
	ErrClosed = errors.New("the audit writer is closed")
)

// LeftOut counts the inputs that each setting of [Config] excluded.
type LeftOut struct {
	Disabled          int64 `json:"disabled"`
	Messages          int64 `json:"messages"`
	ExecutionIdentity int64 `json:"executionIdentity"`
}

// Total returns the number of inputs left out.
func (l LeftOut) Total() int64 { return l.Disabled + l.Messages + l.ExecutionIdentity }

// Add adds the counts of other to l.
func (l *LeftOut) Add(other LeftOut) {
	l.Disabled += other.Disabled
	l.Messages += other.Messages
	l.ExecutionIdentity += other.ExecutionIdentity
}

// Replaced counts the stored events in which a field looked like content, and became "unknown".
type Replaced struct {
	ToolName int64 `json:"toolName"`
	// ReasonCode also counts a gateway's own error codes.
	ReasonCode int64 `json:"reasonCode"`
}

// Counts says what became of the records that were not rejected.
type Counts struct {
	Stored int64 `json:"stored"`
	// Duplicate records were in the ledger already.
	Duplicate int64 `json:"duplicate"`
	// Expired records were older than the retention when they arrived.
	Expired  int64    `json:"expired"`
	LeftOut  LeftOut  `json:"leftOut"`
	Replaced Replaced `json:"replaced,omitzero"`
}

// Add adds the counts of other to c.
func (c *Counts) Add(other Counts) {
	c.Stored += other.Stored
	c.Duplicate += other.Duplicate
	c.Expired += other.Expired
	c.LeftOut.Add(other.LeftOut)
	c.Replaced.ToolName += other.Replaced.ToolName
	c.Replaced.ReasonCode += other.Replaced.ReasonCode
}

// Result says what became of the inputs of one [Writer.Append]. A [Position] is not counted.
type Result struct {
	Counts
	// Rejected is in the order of the inputs.
	Rejected []Rejection
}

// Rejection is an input that can never be stored as it is.
type Rejection struct {
	// Index is the input's place in the call, from 0.
	Index int
	// Err is a [*schema.FieldError], or wraps [ErrConflict] or [ErrWrongKey].
	Err error
}

// Stats counts a writer's records since it was opened. At every instant,
//
//	Accepted == Stored + Duplicate + Pending + Dropped
//
// A record leaves Accepted again if its commit finds it expired or in conflict,
// or if its Append fails, since the caller then still has it.
type Stats struct {
	Counts
	Accepted int64 `json:"accepted"`
	// Pending records are not durable yet.
	Pending int64 `json:"pending"`
	// Dropped records were given to Record and are lost: the queue was full, the
	// ledger turned out to have another key, or Close ran out of time with no spool.
	Dropped  int64 `json:"dropped"`
	Rejected int64 `json:"rejected"`
	// OldestPending is how long the oldest pending record has waited.
	OldestPending time.Duration `json:"-"`
}

// UnstoredError is the error of a [Writer.Flush] or [Writer.Close] that ran out of time.
type UnstoredError struct {
	// Records is how many were not known to be durable.
	Records int64
	// Err wraps the context's error, and the store's last one if there was one.
	Err error
}

func (e *UnstoredError) Error() string {
	return fmt.Sprintf("%d audit records were not stored: %v", e.Records, e.Err)
}

func (e *UnstoredError) Unwrap() error { return e.Err }
