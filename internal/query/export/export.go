// Package export writes a ledger's activity, oldest first, as JSON Lines, CSV or Parquet, and can resume and follow.
package export

import (
	"cmp"
	"context"
	"errors"
	"io"
	"log/slog"
	"time"

	"github.com/auditlake/auditlake/internal/retry"
	"github.com/auditlake/auditlake/schema"
)

// Export is one run of the exporter.
type Export struct {
	Source Source
	// Filters are normalized. After and Before are their times as the user wrote them, which may be ages.
	Filters       schema.Filters
	After, Before string
	Format        Format
	// Output names a file that the export owns. Without it, the events go to Out.
	Output string
	Out    io.Writer
	// Position names a file that says where to resume. It moves only after the output is written, so no event is skipped.
	Position string
	// Poll, if set, is how often to look for more events until the context ends.
	Poll time.Duration
	Log  *slog.Logger
}

// Run writes the events.
func (e *Export) Run(ctx context.Context) error {
	position, err := openPosition(e.Position, e.Output)
	if err != nil {
		return err
	}
	defer position.close()
	filters, err := position.bindFilters(e.Filters, e.After, e.Before)
	if err != nil {
		return err
	}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	// The next batch is read while this one is written.
	batches, written := make(chan Batch), make(chan error, 1)
	position.Sequence = position.Output.resumeAfter(position.Sequence, e.Output)
	from, readErr := position.position, error(nil)
	go func() {
		written <- e.write(position, batches, &readErr)
		cancel()
	}()
	readErr = e.read(ctx, filters, from, batches)
	close(batches)
	return <-written
}

func (e *Export) read(ctx context.Context, filters schema.Filters, from position, batches chan<- Batch) error {
	last := Batch{Through: from.Sequence, hidden: from.Hidden}
	emit := func(batch Batch) {
		if ctx.Err() != nil {
			return // once a batch is dropped, no later one may move the position
		}
		select {
		case batches <- batch:
		case <-ctx.Done():
		}
	}
	look := func() error {
		err := e.Source(ctx, filters, last.Through, func(b Batch) {
			b.hidden = noteHidden(last.hidden, last.Through, b)
			last = b
			emit(b)
		})
		if err == nil {
			last.hidden, err = e.readRestored(ctx, filters, last.hidden, last, emit)
		}
		return cmp.Or(ctx.Err(), err)
	}
	if e.Poll == 0 {
		return look()
	}
	outage := retry.Outage{Log: e.Log, Began: "cannot read the ledger; waiting", Ended: "the ledger can be read again"}
	for {
		if err := outage.WaitOut(ctx, look); err != nil {
			return err
		}
		select {
		case <-time.After(e.Poll):
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

// write leaves a Parquet file without its end after a failed read, so that nobody takes it for a whole one.
func (e *Export) write(position *positionFile, batches <-chan Batch, readErr *error) (err error) {
	var out encoder
	var last Batch
	commit := func(through int64) error {
		// Within a first pass, a file may hold events beyond the position that the next run must still find.
		mark, err := out.sync(through >= last.Ledger.Head)
		if err != nil {
			return err
		}
		if mark.Inode != position.Output.Inode || mark.Size < position.Output.Size {
			mark.Begins = position.Sequence
		} else {
			mark.Begins = position.Output.Begins
		}
		return position.save(through, mark)
	}
	for last = range batches {
		if err := position.bindLedger(last); err != nil {
			return err
		}
		if out == nil {
			// Nothing is touched until the position has proved to be this ledger's, and can be saved.
			if err := position.save(position.Sequence, position.Output); err != nil {
				return err
			}
			if out, err = e.open(position.Output); err != nil {
				return err
			}
			defer func() { err = errors.Join(err, out.close()) }()
			if err := commit(position.Sequence); err != nil {
				return err
			}
		}
		if last.Gone > 0 {
			e.Log.Warn("events expired or were erased before they were exported", "events_at_most", last.Gone, "after_sequence", position.Sequence)
		}
		if err := out.write(last.Events); err != nil {
			return err
		}
		if position.Hidden = last.hidden; e.Format != FormatParquet {
			if err := commit(last.Through); err != nil {
				return err
			}
		}
	}
	if *readErr != nil {
		return *readErr
	}
	if err := out.end(); err != nil {
		return err
	}
	return commit(last.Through)
}

func (e *Export) open(mark fileMark) (encoder, error) {
	if e.Format == FormatParquet {
		return openParquet(e.Output, e.Out)
	}
	lines := newLineFormat(e.Format)
	var to destination
	var err error
	if e.Output == "" {
		to, err = openStream(e.Out, lines)
	} else {
		to, err = openFeed(e.Output, lines, mark)
	}
	return &lineEncoder{destination: to, format: lines}, err
}
