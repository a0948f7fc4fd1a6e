package ledger

import (
	"context"

	"github.com/auditlake/auditlake/schema"
)

// Forgery is a commit that no honest process makes, with every hash in order.
type Forgery struct {
	*Link
	*State
	view  *View
	entry *entry
}

// Forge commits what change leaves, and writes a checkpoint of it.
func (l *Ledger) Forge(ctx context.Context, change func(Forgery)) error {
	v, err := l.commit(ctx, func(v *View) (*entry, error) {
		e := v.next()
		e.Edit = &edit{}
		change(Forgery{&e.Link, &e.State, v, e})
		return e, nil
	})
	if err != nil {
		return err
	}
	return l.saveCheckpoint(ctx, v)
}

// Drop takes a family's files off the list, and returns their keys.
func (f Forgery) Drop(family schema.Family) []string {
	f.entry.Edit.replace(f.view.all(family))
	return f.entry.Edit.Remove
}

// CloseDaysBefore calls the records of all earlier days deleted.
func (f Forgery) CloseDaysBefore(day schema.Day) { f.Closed = Days{{0, day - 1}} }

// Relist puts other descriptions in the place of a file's.
func (f Forgery) Relist(file *Part, as ...*Part) { f.entry.Edit.replace([]*Part{file}, as...) }

// Add gives records the next sequences.
func (f Forgery) Add(records ...*schema.Record) { f.entry.add(records...) }

// Bury adds the tombstones of records.
func (f Forgery) Bury(records ...*schema.Record) {
	for _, r := range records {
		f.Add(tombstoneOf(r))
	}
}

// Archive writes a link into history.
func (l *Ledger) Archive(ctx context.Context, link Link) error {
	return l.writeHistory(ctx, []Link{link})
}
