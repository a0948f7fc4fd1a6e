// Package export writes a ledger's activity, oldest first, as JSON Lines, CSV or Parquet, and can resume and follow.
package export

import (
	"bufio"
	"context"
	"errors"
	"io"
	"log/slog"
	"os"
	"time"

	"github.com/cenkalti/backoff/v5"

	"github.com/auditlake/auditlake/internal/ledger"
	"github.com/auditlake/auditlake/internal/objstore"
	"github.com/auditlake/auditlake/internal/rpc"
)

// Export is one run of the exporter.
type Export struct {
	Source Source
	Format Format
	Out    io.Writer
	// Position names a file that says where to resume. It moves only after the
	// output is written, so an event may be repeated but is never skipped.
	Position string
	// Poll, if set, is how often to look for more events until the context ends.
	Poll time.Duration
	Log  *slog.Logger

	saved int64
}

// Run writes the events.
func (e *Export) Run(ctx context.Context) (err error) {
	if e.Position != "" {
		if e.saved, err = readPosition(e.Position); err != nil {
			return err
		}
		// A position that cannot be saved had better fail before there is any output.
		if err := writePosition(e.Position, e.saved); err != nil {
			return err
		}
	}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	// The next batch is read while this one is written.
	batches, written := make(chan Batch), make(chan error, 1)
	after, readErr := e.saved, error(nil)
	go func() {
		written <- e.write(batches, &readErr)
		cancel()
	}()
	readErr = e.read(ctx, after, batches)
	close(batches)
	return <-written
}

func (e *Export) read(ctx context.Context, after int64, batches chan<- Batch) error {
	emit := func(batch Batch) {
		if ctx.Err() != nil {
			return // once a batch is dropped, no later one may move the position
		}
		if batch.Gone > 0 {
			e.Log.Warn("events expired or were erased before they were exported", "events", batch.Gone, "after_sequence", after)
		}
		select {
		case batches <- batch:
			after = batch.Through
		case <-ctx.Done():
		}
	}
	pause := &backoff.ExponentialBackOff{InitialInterval: e.Poll, RandomizationFactor: 0.2, Multiplier: 2, MaxInterval: 30 * e.Poll}
	for {
		switch err := e.Source(ctx, after, emit); {
		case ctx.Err() != nil:
			return ctx.Err()
		case e.Poll == 0 || isPermanent(err):
			return err
		case err != nil:
			e.Log.Warn("cannot read the ledger; waiting", "error", err)
		default:
			pause.Reset()
		}
		select {
		case <-time.After(pause.NextBackOff()):
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

func isPermanent(err error) bool {
	_, damaged := errors.AsType[*ledger.DamageError](err)
	answer, answered := errors.AsType[*rpc.Error](err)
	return damaged || answered && !answer.Retryable || errors.Is(err, objstore.ErrDenied) || errors.Is(err, ErrAhead)
}

// write leaves a Parquet file without its end after a failed read, so that nobody takes it for a whole one.
func (e *Export) write(batches <-chan Batch, readErr *error) error {
	out := bufio.NewWriterSize(e.Out, 256<<10)
	encoder, err := newEncoder(e.Format, out)
	if err != nil {
		return err
	}
	through := e.saved
	for batch := range batches {
		if err := encoder.write(batch.Events); err != nil {
			return err
		}
		if through = batch.Through; encoder.end == nil {
			if err := e.commit(out, through); err != nil {
				return err
			}
		}
	}
	if *readErr != nil || encoder.end == nil {
		return *readErr
	}
	if err := encoder.end(); err != nil {
		return err
	}
	return e.commit(out, through)
}

// commit makes the output as durable as it can be, and then moves the position.
func (e *Export) commit(out *bufio.Writer, through int64) error {
	if err := out.Flush(); err != nil || e.Position == "" || through == e.saved {
		return err
	}
	if file, ok := e.Out.(*os.File); ok {
		if info, err := file.Stat(); err == nil && info.Mode().IsRegular() {
			if err := file.Sync(); err != nil {
				return err
			}
		}
	}
	e.saved = through
	return writePosition(e.Position, through)
}
