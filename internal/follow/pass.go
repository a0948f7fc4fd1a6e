package follow

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"golang.org/x/sync/errgroup"

	"github.com/auditlake/auditlake/internal/ledger"
	"github.com/auditlake/auditlake/schema"
	"github.com/auditlake/auditlake/writer"
)

// A batch is handed on once it reaches either bound.
const (
	batchRecords      = ledger.MaxBatch / 2
	batchContextBytes = 16 << 20
)

// place names a row of the source.
type place struct {
	table string
	row   int64
}

func (p place) unreadable(cause error) error {
	return fmt.Errorf("%s, row %d, cannot be mirrored: %w", p.table, p.row, cause)
}

// batch is the content of one commit: records, each from its place, and then the position.
type batch struct {
	inputs       []writer.Input
	places       []place
	contextBytes int
}

// pass is one look at the source. It fills a batch while the one before is being committed.
type pass struct {
	*Follower
	filling batch
	full    chan<- batch
	// expired counts the rows that were too old to hand on.
	expired int64
}

// mirror makes one pass, and returns once all that was read is stored. That holds for the rows before an error, too.
func (f *Follower) mirror(ctx context.Context) error {
	full := make(chan batch)
	committing, ctx := errgroup.WithContext(ctx)
	committing.Go(func() error {
		for b := range full {
			if err := f.commit(ctx, b); err != nil {
				return err
			}
		}
		return nil
	})
	p := &pass{Follower: f, full: full}
	readErr := f.source.read(ctx, p)
	handErr := p.handOn(ctx)
	close(full)
	commitErr := committing.Wait()
	f.report.Expired += p.expired
	return cmp.Or(commitErr, readErr, handErr)
}

func (f *Follower) now() schema.Millis { return schema.MillisOf(f.config.Now()) }

// cutoff is the time of the oldest record that the ledger keeps.
func (f *Follower) cutoff() schema.Millis { return f.now().Add(-f.retention) }

// add takes over a record. The caller must hold no transaction, since add can wait for the store.
func (p *pass) add(ctx context.Context, from place, r *schema.Record) error {
	r.Origin = p.config.Origin
	r.Complete()
	if err := p.check(*r); err != nil {
		return from.unreadable(err)
	}
	if r.OccurredAt < p.cutoff() {
		p.expired++
		return nil
	}
	if len(p.filling.places) == batchRecords || p.filling.contextBytes >= batchContextBytes {
		if err := p.handOn(ctx); err != nil {
			return err
		}
	}
	p.filling.inputs = append(p.filling.inputs, (*writer.Mirrored)(r))
	p.filling.places = append(p.filling.places, from)
	p.filling.contextBytes += len(r.Context)
	return nil
}

// check refuses what the writer would, so that the mirror and its position stop just before the row.
func (p *pass) check(r schema.Record) error {
	var c schema.Check
	c.That(r.SchemaVersion == 0 || r.SchemaVersion == 1, "schemaVersion", "must be 1")
	c.That(r.OccurredAt != 0, "occurredAt", "is required")
	c.That(r.OccurredAt <= p.now().Add(ledger.MaxFuture), "occurredAt", "is more than a day in the future: check the clocks")
	// The writer derives the id of a decision, and a context was parsed when it was read.
	if r.Context = ""; r.Family == schema.Decisions {
		r.EventID = r.DecisionID
	}
	return cmp.Or(c.Err(), r.Validate())
}

func (p *pass) handOn(ctx context.Context) error {
	b, position := p.filling, p.marks.String()
	if len(b.inputs) == 0 && position == p.position {
		return nil
	}
	b.inputs = append(b.inputs, writer.Position{Name: p.positionName(), Value: position})
	select {
	case p.full <- b:
		p.filling, p.position = batch{}, position
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

// rewind is for a source that no longer has the row of a mark. All that it has, from row oldest on, is to be read again.
func (p *pass) rewind(table string, last mark, oldest int64, replaced bool) {
	if replaced {
		p.log.Warn("the source was replaced, and is read from its start", "table", table)
	} else if missed := oldest - last.row - 1; missed > 0 {
		// A gap alone proves nothing, as duplicates use up numbers. Here the source has deleted every row up to the gap.
		p.report.Pruned += missed
		p.log.Warn("the source pruned rows that were never mirrored", "table", table, "atMost", missed)
	}
	p.marks[table] = mark{oldest - 1, gone}
}

func (f *Follower) commit(ctx context.Context, b batch) error {
	var result writer.Result
	if err := f.withStore(ctx, func() (err error) {
		result, err = f.writer.Load().Append(ctx, b.inputs...)
		return err
	}); err != nil {
		return err
	}
	f.report.Stored += result.Stored
	f.report.Duplicate += result.Duplicate
	f.report.Expired += result.Expired
	for _, rejected := range result.Rejected {
		from := b.places[rejected.Index]
		if !errors.Is(rejected.Err, writer.ErrConflict) {
			return from.unreadable(rejected.Err)
		}
		f.report.Conflicting++
		f.log.Warn("the ledger keeps the context that it already has for this execution", "table", from.table, "row", from.row)
	}
	return nil
}
