package writer

import "github.com/auditlake/auditlake/schema"

// Gap says that a mirror passed over rows of its source. It is stored as an
// admin record. Append it with the [Position] that passes the rows.
type Gap struct {
	// ID names the rows at their source, and makes a repeat a duplicate. It is not stored.
	ID string
	// Place says where the rows were, such as a table and a row number. It is stored in clear.
	Place string
	// Cause is a short machine name: see [schema.IsCode].
	Cause string
	// Rows is how many rows there were, at most.
	Rows int64
}

func (in Gap) redact(_ *Writer, e *entry) error {
	e.Family, e.Action, e.Actor.ID, e.OccurredAt = schema.Admin, schema.AdminMissed, byMirror, schema.MillisOf(e.received)
	e.EventID = deriveID(nil, e.Origin, string(schema.AdminMissed), in.ID).String()
	e.Subject, e.ReasonCode, e.Count = in.Place, in.Cause, &in.Rows
	var c schema.Check
	c.That(in.ID != "", "id", "is required")
	return c.Err()
}
