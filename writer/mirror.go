package writer

import (
	"cmp"

	"github.com/auditlake/auditlake/internal/relay"
	"github.com/auditlake/auditlake/schema"
)

// Exported is an event that a gateway has already redacted, as audit.activity.list
// or audit.list gives it. It is stored as it is, whatever the settings, and keeps
// its EventID, and its Origin if it has one. The ledger gives it a new Sequence.
// If it has a Redaction, it may hold the codes of a newer OpenClaw: see [schema.Record.ValidateMirrored].
type Exported schema.Event

func (in Exported) redact(_ *Writer, e *entry) error {
	var c schema.Check
	c.That(in.SchemaVersion == 0 || in.SchemaVersion == 1, "schemaVersion", "must be 1")
	schema.OneOf(&c, "redaction", in.Redaction, "", "metadata_only")
	origin := e.Origin
	e.Event = schema.Event(in)
	e.adopt(origin)
	e.mirrored = in.Redaction != ""
	return c.Err()
}

// Mirrored is a redacted record of the activity, executions, progress or
// decisions family, copied from another store. It must pass
// [schema.Record.ValidateMirrored], and is never left out by a setting. An empty
// EventID is derived as for the raw form, except that of a message, whose source id is gone.
// The ledger does not count one that is rejected, since a mirror may read it many times: append a [Gap] for it.
type Mirrored schema.Record

func (in Mirrored) redact(_ *Writer, e *entry) error {
	origin := e.Origin
	e.Record = schema.Record(in)
	e.adopt(origin)
	e.mirrored, e.accounted = true, true
	if e.EventID == "" {
		e.identify(formerID(&e.Record, e.RunID), e.OccurredAt, nil)
	}
	var c schema.Check
	schema.OneOf(&c, "family", in.Family, "", schema.Activity, schema.Executions, schema.Progress, schema.Decisions)
	return c.Err()
}

// adopt completes a record that was copied whole. Its own origin wins over the given one.
func (e *entry) adopt(origin string) {
	e.Origin, e.Sequence = cmp.Or(e.Origin, origin), 0
	e.DurationMs, e.ResultCount = clone(e.DurationMs), clone(e.ResultCount)
	e.Complete()
}

// Position is the point from which a follower resumes. [Writer.Append] commits
// it together with its last records, and not at all if it rejects an input for
// another reason than [ErrConflict], so it is never ahead of what is stored.
// [Writer.Position] reads it back. It belongs to [Config.Origin], and is stored in clear.
// An endpoint keeps 500 for an origin, of up to 1,024 bytes each.
type Position struct {
	Name, Value string
}

func (in Position) redact(w *Writer, e *entry) error {
	var c schema.Check
	c.That(in.Name != "", "name", "is required")
	if e.position = &in; w.config.URL != "" {
		relay.CheckPosition(&c, in.Name, in.Value)
	}
	return c.Err()
}
