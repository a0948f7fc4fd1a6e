// Package demo makes a ledger that looks as if gateways had been writing to it for a year.
package demo

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"slices"
	"sync/atomic"
	"time"

	"github.com/auditlake/auditlake/internal/ingest/sample"
	"github.com/auditlake/auditlake/internal/ledger"
	"github.com/auditlake/auditlake/internal/ledger/retention"
	"github.com/auditlake/auditlake/internal/objstore"
	"github.com/auditlake/auditlake/internal/relay"
	"github.com/auditlake/auditlake/schema"
	"github.com/auditlake/auditlake/writer"
)

// ErrOccupied refuses a folder that holds anything but a finished demo.
var ErrOccupied = errors.New("sample records go only into a new or empty folder")

// finished marks a ledger that Fill has made.
var finished = writer.Position{Name: "demo", Value: "finished"}

// longestStep is how far the clock jumps at once. A record must be stored before it is older than the retention.
const longestStep = schema.Millis(ledger.DefaultRetention/time.Millisecond) * 9 / 10

// Fill writes the sample into a new or empty folder, and leaves it maintained as at the end of the range.
// A folder that it has filled before is left as it is.
func Fill(ctx context.Context, folder string, config sample.Config) error {
	store, err := objstore.Open(ctx, folder)
	if err != nil {
		return err
	}
	l := retention.New(ledger.New(store, ledger.Options{Now: func() time.Time { return config.To }}), retention.Options{DeleteNow: true})
	entries, err := os.ReadDir(folder)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	if len(entries) > 0 {
		if view, err := l.View(ctx); err != nil || relay.Position(view, "", finished.Name) != finished.Value {
			return errors.Join(fmt.Errorf("%s is not a ledger that demo made: %w", folder, ErrOccupied), err)
		}
		return nil
	}

	r := &replay{batches: map[string][]writer.Input{}}
	r.clock.Store(config.From.UnixMilli())
	r.writer, err = writer.Open(ctx, writer.Config{
		Store: folder, Messages: writer.MessagesAll, ExecutionIdentity: true, Maintenance: writer.MaintenanceOff, Auxiliary: true,
		Now: func() time.Time { return time.UnixMilli(r.clock.Load()) },
	})
	if err != nil {
		return err
	}
	if err := errors.Join(r.play(ctx, config), r.writer.Close(ctx)); err != nil {
		return err
	}
	_, err = l.Maintain(ctx)
	return err
}

// replay hands the sample to a writer whose clock it moves.
type replay struct {
	writer  *writer.Writer
	clock   atomic.Int64
	batches map[string][]writer.Input
}

func (r *replay) play(ctx context.Context, config sample.Config) error {
	retainedFrom := schema.MillisOf(config.To.Add(-ledger.DefaultRetention))
	for item := range sample.Generate(config) {
		retained := item.At >= retainedFrom
		if !retained && !item.IsActivity() {
			continue // it would expire and leave no trace
		}
		// Lists are in the order of storing, so retained records of two origins may not pass each other.
		if retained && r.batches[item.Origin] == nil || item.At-schema.Millis(r.clock.Load()) > longestStep {
			if err := r.store(ctx, item.At); err != nil {
				return err
			}
		}
		r.batches[item.Origin] = append(r.batches[item.Origin], item.Input)
	}
	if err := r.store(ctx, schema.MillisOf(config.To)); err != nil {
		return err
	}
	_, err := r.writer.Append(ctx, finished)
	return err
}

// store moves the clock on and commits the batches.
func (r *replay) store(ctx context.Context, now schema.Millis) error {
	r.clock.Store(int64(now))
	for _, origin := range slices.Sorted(maps.Keys(r.batches)) {
		result, err := r.writer.AppendFrom(ctx, origin, r.batches[origin]...)
		if err != nil {
			return err
		}
		if want := int64(len(r.batches[origin])); result.Stored != want {
			return fmt.Errorf("the writer stored %d of %d sample records", result.Stored, want)
		}
	}
	clear(r.batches)
	return nil
}
