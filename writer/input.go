package writer

import (
	"cmp"
	"errors"
	"sync"
	"time"

	"github.com/auditlake/auditlake/internal/ledger"
	"github.com/auditlake/auditlake/schema"
)

// Input is something to record: an [Event], [Identity], [Approval], [Fact],
// [Lifecycle], [Exported], [Mirrored], [Gap], [Position] or [Unreadable], or a pointer to one.
//
// Times are Unix milliseconds. A zero time means now, except in Exported and Mirrored.
type Input interface {
	// redact fills in the entry's record, field by field: what it does not name is not stored.
	redact(w *Writer, e *entry) error
}

// Unreadable stands for an input that its caller could not decode. It is rejected
// with its error, so that the ledger's count of rejected inputs includes it.
type Unreadable struct{ Err error }

func (in Unreadable) redact(*Writer, *entry) error {
	if in.Err == nil {
		return errors.New("the input cannot be read")
	}
	return in.Err
}

// The actors of the admin records that a writer stores.
const (
	byWriter = "writer"
	byMirror = "mirror"
)

// entry is an input on its way to the ledger.
type entry struct {
	schema.Record
	// received is when the writer was given the input.
	received time.Time
	// keyID names the key that made the record's pseudonyms, if a writer made any.
	keyID string
	// mirrored means that a gateway redacted the record.
	mirrored bool
	// accounted means that its sender tells the ledger of a rejection: another writer with a sign, or a mirror with a [Gap].
	accounted bool
	// position is set instead of the record for a [Position].
	position *Position
	// replaced is what the record adds to the counts once it is stored.
	replaced Replaced
	// index is the input's place in its call to Append.
	index int

	// The commit sets outcome, or else refusal.
	outcome ledger.Outcome
	refusal error
}

// Entries are large, so reusing them halves the cost of a Record.
var entries = sync.Pool{New: func() any { return new(entry) }}

func (e *entry) release() {
	*e = entry{}
	entries.Put(e)
}

// leftOut is the verdict on an input that a setting excludes. It never reaches a caller.
type leftOut struct{ LeftOut }

func (*leftOut) Error() string { return "left out by a setting" }

var (
	errDisabled    = &leftOut{LeftOut{Disabled: 1}}
	errMessagesOff = &leftOut{LeftOut{Messages: 1}}
	errIdentityOff = &leftOut{LeftOut{ExecutionIdentity: 1}}
)

// prepare turns an input into a valid entry that holds no raw id.
func (w *Writer) prepare(in Input, origin string, now time.Time) (*entry, error) {
	if in == nil {
		return nil, errors.New("the input is nil")
	}
	e := entries.Get().(*entry)
	e.Origin, e.received = origin, now
	err := in.redact(w, e)
	if err == nil && e.position == nil {
		err = e.validate()
	}
	if err != nil {
		e.release()
		return nil, err
	}
	return e, nil
}

// earliestTime is in 1973 as milliseconds, and in the year 5138 as seconds.
const earliestTime schema.Millis = 100_000_000_000

func (e *entry) validate() error {
	var c schema.Check
	field := "occurredAt"
	if e.Family == schema.Executions {
		field = "createdAt"
	}
	c.That(e.OccurredAt != 0, field, "is required")
	e.checkTime(&c, field, e.OccurredAt)
	if e.StartedAt != 0 {
		e.checkTime(&c, "createdAt", e.StartedAt)
	}
	if err := c.Err(); err != nil {
		return err
	}
	if e.mirrored {
		return e.ValidateMirrored()
	}
	return e.Validate()
}

func (e *entry) checkTime(c *schema.Check, field string, at schema.Millis) {
	c.That(at >= 0, field, "is before 1970")
	c.That(at >= earliestTime, field, "looks like a time in seconds: give Unix milliseconds")
	c.That(at < 1000*earliestTime, field, "is far in the future and looks like microseconds or nanoseconds: give Unix milliseconds")
	c.That(at <= schema.MillisOf(e.received).Add(ledger.MaxFuture), field, "is more than a day in the future: check the sender's clock")
}

// orNow returns at, or the time when the entry was received if at is zero.
func (e *entry) orNow(at schema.Millis) schema.Millis { return cmp.Or(at, schema.MillisOf(e.received)) }

func (w *Writer) allowsIdentity() error {
	switch {
	case w.config.Disabled:
		return errDisabled
	case !w.config.ExecutionIdentity:
		return errIdentityOff
	}
	return nil
}

// clone keeps a queued record from changing with the caller's variable.
func clone(n *int64) *int64 {
	if n == nil {
		return nil
	}
	return new(*n)
}
