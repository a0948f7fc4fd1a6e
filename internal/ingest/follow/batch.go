package follow

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"github.com/auditlake/auditlake/schema"
	"github.com/auditlake/auditlake/writer"
)

// place names a row of the source.
type place struct {
	table string
	row   int64
}

func (p place) String() string { return fmt.Sprintf("%s %d", p.table, p.row) }

// source names the table behind a place. Both of the gateway's methods list its events, under their row numbers.
func (p place) source() string {
	if p.table == schema.MethodList || p.table == schema.MethodLegacyList {
		return events.name
	}
	return p.table
}

// batch is what became of the rows up to a position.
type batch struct {
	// records holds a [*writer.Mirrored] for each of places.
	records      []writer.Input
	places       []place
	contextBytes int
	gaps         []gap
	position     writer.Position
}

// The causes of gaps.
const (
	causeInvalid = "invalid"
	causeFuture  = "future"
	causePruned  = "pruned"
	causeRenamed = "renamed"
)

var errFuture = errors.New("it is dated more than a day ahead: check the clocks")

// gap stands for rows that are not mirrored. For a single row, it has the place and the error to log.
type gap struct {
	writer.Gap
	from place
	err  error
}

// rowGap names a row by its id if it has one, since its number can change and be reused.
func rowGap(from place, r *schema.Record, cause string, err error) gap {
	id := cmp.Or(r.EventID, r.DecisionID, from.String())
	return gap{writer.Gap{ID: string(r.Family) + " " + id, Place: from.String(), Cause: cause, Rows: 1}, from, err}
}

// commit stores a batch. The position goes with the gaps if there are any, so that it never passes a row without a trace.
func (f *Follower) commit(ctx context.Context, b batch) error {
	inputs := b.records
	if len(b.gaps) == 0 {
		inputs = append(inputs, b.position) // the writer holds it back if it finds a record invalid
	}
	result, err := f.append(ctx, inputs)
	if err != nil {
		return err
	}
	f.report.Stored += result.Stored
	f.report.Duplicate += result.Duplicate
	f.report.Expired += result.Expired
	for _, rejected := range result.Rejected {
		from, r := b.places[rejected.Index], b.records[rejected.Index].(*writer.Mirrored)
		if errors.Is(rejected.Err, writer.ErrConflict) {
			f.report.Conflicting++
			f.log.Warn("the ledger keeps the context that it already has for this execution", "table", from.table, "row", from.row)
		} else {
			b.gaps = append(b.gaps, rowGap(from, (*schema.Record)(r), causeInvalid, rejected.Err))
		}
	}
	if len(b.gaps) == 0 {
		return nil
	}
	return f.commitGaps(ctx, b.gaps, b.position)
}

func (f *Follower) commitGaps(ctx context.Context, gaps []gap, position writer.Position) error {
	var inputs []writer.Input
	for _, g := range gaps {
		inputs = append(inputs, g.Gap)
	}
	result, err := f.append(ctx, append(inputs, position))
	if err == nil && result.Stored > 0 {
		f.report.Gaps += result.Stored
		f.logGaps(gaps)
	}
	return err
}

// logGaps writes one line for all the rows of a table that have the same fault.
func (f *Follower) logGaps(gaps []gap) {
	type fault struct{ table, err string }
	rows := map[fault][]int64{}
	for _, g := range gaps {
		if g.err != nil {
			key := fault{g.from.table, g.err.Error()}
			rows[key] = append(rows[key], g.from.row)
		}
	}
	for key, rows := range rows {
		f.log.Warn("rows cannot be mirrored, and are recorded as gaps", "table", key.table, "firstRow", rows[0], "rows", len(rows), "error", key.err)
	}
}

func (f *Follower) append(ctx context.Context, inputs []writer.Input) (result writer.Result, err error) {
	err = f.withStore(ctx, func() (err error) {
		result, err = f.writer.Load().AppendFrom(ctx, f.start.Origin, inputs...)
		return err
	})
	return result, err
}
