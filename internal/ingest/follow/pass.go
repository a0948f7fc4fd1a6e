package follow

import (
	"cmp"
	"context"
	"fmt"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/auditlake/auditlake/internal/ledger"
	"github.com/auditlake/auditlake/internal/relay"
	"github.com/auditlake/auditlake/schema"
	"github.com/auditlake/auditlake/writer"
)

// A batch is handed on once it reaches either bound.
const (
	batchRecords      = ledger.MaxBatch / 4
	batchContextBytes = 16 << 20
)

// pass is one look at the source. It fills a batch while the one before is being committed.
type pass struct {
	*Follower
	// cutoff is the time of the oldest record that the ledger keeps.
	cutoff schema.Millis
	// survey is set in a pass that stores nothing.
	survey *survey
	// again is set while the whole source is read again.
	again   bool
	filling batch
	full    chan<- batch
	// expired counts the rows that were too old to hand on.
	expired int64
}

// mirror makes one pass, and returns once all that was read is stored. That holds for the rows before an error, too.
func (f *Follower) mirror(ctx context.Context) error {
	if !f.checked {
		var err error
		if f.pending, err = f.checkOrigin(ctx); err != nil {
			return err
		}
		f.checked = true
	}
	expired := f.report.Expired
	p := &pass{Follower: f}
	readErr, storeErr := p.run(ctx, p.read)
	if storeErr == nil && f.report.Expired > expired {
		// The writer found rows expired that this pass did not: the cutoff has moved on meanwhile.
		f.cutoffAt = time.Time{}
		_, storeErr = p.run(ctx, func(context.Context) error {
			p.marks.noteExpired(p.cutoff - 1)
			return nil
		})
	}
	f.report.Expired += p.expired
	err := cmp.Or(storeErr, readErr)
	if err == nil && f.pending != nil {
		if _, err = f.append(ctx, []writer.Input{f.pending.position()}); err == nil {
			f.handover, f.pending = f.pending, nil
		}
	}
	return err
}

// run looks up the ledger's cutoff, and then commits what fill adds.
func (p *pass) run(ctx context.Context, fill func(context.Context) error) (fillErr, storeErr error) {
	if p.config.URL == "" || time.Since(p.cutoffAt) >= cutoffLasts {
		if _, err := p.recall(ctx, relay.Query{}); err != nil {
			return nil, err
		}
	}
	p.cutoff = p.Follower.cutoff
	full := make(chan batch)
	committing, ctx := errgroup.WithContext(ctx)
	committing.Go(func() error {
		for b := range full {
			if err := p.commit(ctx, b); err != nil {
				return err
			}
		}
		return nil
	})
	p.full = full
	fillErr = fill(ctx)
	handErr := p.handOn(ctx)
	close(full)
	return fillErr, cmp.Or(committing.Wait(), handErr)
}

// read adds what is new, and then everything if a row that was passed over for its time can now be stored.
func (p *pass) read(ctx context.Context) error {
	if err := p.source.read(ctx, p); err != nil || !p.marks.passedOverBetween(p.cutoff, p.now()) {
		return err
	}
	p.log.Info("reading the source again, for rows that were too old or too new to store")
	clear(p.marks)
	p.again = true
	return p.source.read(ctx, p)
}

func (f *Follower) now() schema.Millis { return schema.MillisOf(f.clock()) }

func (f *Follower) isFuture(at schema.Millis) bool { return at > f.now().Add(ledger.MaxFuture) }

// add takes over a record, or makes a gap of it if reading it gave an error.
// The caller must hold no transaction, since add can wait for the store.
func (p *pass) add(ctx context.Context, from place, r *schema.Record, readErr error) error {
	if p.handover.covers(from, r) {
		return nil
	}
	r.Complete()
	keepKnownFields(r)
	if p.survey != nil {
		p.survey.see(p, from, r)
		return nil
	}
	if len(p.filling.records)+len(p.filling.gaps) >= batchRecords || p.filling.contextBytes >= batchContextBytes {
		if err := p.handOn(ctx); err != nil {
			return err
		}
	}
	r.Origin = p.start.Origin
	switch {
	case r.OccurredAt > 0 && r.OccurredAt < p.cutoff:
		p.expired++
		p.marks.noteExpired(r.OccurredAt)
	case readErr != nil:
		p.filling.gaps = append(p.filling.gaps, rowGap(from, r, causeInvalid, readErr))
	case p.isFuture(r.OccurredAt):
		p.filling.gaps = append(p.filling.gaps, rowGap(from, r, causeFuture, errFuture))
		p.marks.noteFuture(r.OccurredAt)
	default:
		p.filling.records = append(p.filling.records, (*writer.Mirrored)(r))
		p.filling.places = append(p.filling.places, from)
		p.filling.contextBytes += len(r.Context)
	}
	return nil
}

// keepKnownFields clears what may be content: a field that OpenClaw 2026.9.6 does not give this kind of row, and prose in place of a code.
func keepKnownFields(r *schema.Record) {
	for _, code := range []*string{&r.Subject, &r.ReasonCode} {
		if !schema.IsCode(*code) {
			*code = ""
		}
	}
	switch r.Kind {
	case schema.KindMessage:
		r.SessionKey, r.SessionID, r.ToolName, r.ToolCallID = "", "", "", ""
	case schema.KindAgentRun:
		r.ToolName, r.ToolCallID = "", ""
		fallthrough
	case schema.KindToolAction:
		r.Direction, r.Channel, r.ConversationKind, r.ResultCount = "", "", "", nil
		r.Outcome, r.DeliveryKind, r.FailureStage = "", "", ""
		r.AccountRef, r.ConversationRef, r.MessageRef, r.TargetRef = "", "", "", ""
	}
}

func (p *pass) handOn(ctx context.Context) error {
	b, position := p.filling, p.marks.String()
	if len(b.records)+len(b.gaps) == 0 && position == p.position {
		return nil
	}
	b.position = writer.Position{Name: p.source.kind(), Value: position}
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
		// Missing numbers alone prove nothing, as duplicates use some up. Here the source has deleted every row before them.
		p.report.Pruned += missed
		p.log.Warn("the source pruned rows that were never mirrored", "table", table, "atMost", missed)
		rows := fmt.Sprintf("%s %d-%d", table, last.row+1, oldest-1)
		p.filling.gaps = append(p.filling.gaps, gap{Gap: writer.Gap{ID: rows + " " + last.id, Place: rows, Cause: causePruned, Rows: missed}})
	}
	p.marks[table] = mark{oldest - 1, gone}
}
