package ingest

import (
	"context"
	"runtime"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/auditlake/auditlake/internal/ledger"
	"github.com/auditlake/auditlake/schema"
	"github.com/auditlake/auditlake/writer"
)

// A batch is stored when it has this many records or bytes, or is this old, as on a pipe that is fed slowly.
const (
	batchRecords = ledger.MaxBatch - 1 // a writer commits so many at once
	batchBytes   = 32 << 20
	batchAge     = time.Second
)

// maxDecoders is more than enough to keep up with the one goroutine that reads.
const maxDecoders = 8

// Fault is a record that was not stored, or the place where a source could not be read on.
type Fault struct {
	Source string
	Line   int
	schema.FieldError
}

// Summary says what became of the records of a load.
type Summary struct {
	Counts
	Rejected int64 `json:"rejected"`
}

// Loader stores the records of some sources. It is for one call of Load.
type Loader struct {
	Sink Sink
	// Origin, if set, replaces that of the sink.
	Origin string
	// Report is told of each fault.
	Report func(Fault)

	read, handled atomic.Int64
}

// Progress returns how many records have been read, and how many of those dealt with. It is safe for concurrent use.
func (l *Loader) Progress() (read, handled int64) { return l.read.Load(), l.handled.Load() }

// Load stores raw records in the order given, and each stretch of exported events
// in the order of their sequences. A bad record is reported and stops nothing.
// After an error, the summary counts what was done until then.
//
// Reading, decoding, batching and storing run at the same time.
func (l *Loader) Load(ctx context.Context, sources ...Source) (summary Summary, err error) {
	stages, ctx := errgroup.WithContext(ctx)
	decoding := make(chan *chunk, 2*min(runtime.GOMAXPROCS(0), maxDecoders))
	b := &batcher{full: make(chan batch), dropped: droppedNames{}, sorted: inOrder(ctx, sources)}
	go l.cut(ctx, sources, decoding) // not waited for, as it may be stuck on a pipe
	stages.Go(func() error { return b.run(ctx, decoding) })
	stages.Go(func() error {
		for next := range b.full {
			answer, err := store(ctx, l.Sink, l.Origin, next.verdicts)
			summary.Add(answer.Counts.Counts)
			summary.Ignored += answer.Ignored
			summary.Rejected += int64(len(answer.Rejected))
			for _, rejected := range answer.Rejected {
				at := next.places[rejected.Index]
				l.Report(Fault{sources[at.source].Name, at.line, schema.FieldError{Field: rejected.Field, Problem: rejected.Message}})
			}
			if l.handled.Add(int64(len(next.verdicts))); err != nil {
				return err
			}
		}
		return nil
	})
	err = stages.Wait()
	summary.DroppedFields = b.dropped.sorted()
	return summary, err
}

// batch is the records of one call of the sink.
type batch struct {
	verdicts []verdict
	places   []place
	bytes    int
}

// batcher puts decoded records into batches, in the order in which they are to be stored.
type batcher struct {
	// The spool sorts exported events, unless they are sorted.
	spool   spool
	sorted  bool
	filling batch
	// aged fires when the batch that is filling is old. It is nil while that is empty.
	aged    <-chan time.Time
	full    chan batch
	dropped droppedNames
}

func (b *batcher) run(ctx context.Context, decoding <-chan *chunk) (err error) {
	defer close(b.full)
	defer b.spool.close()
	for err == nil {
		select {
		case c, more := <-decoding:
			if !more {
				return b.finish(ctx)
			}
			err = b.take(ctx, c)
		case <-b.aged:
			err = b.send(ctx)
		case <-ctx.Done():
			err = ctx.Err()
		}
	}
	return err
}

func (b *batcher) take(ctx context.Context, c *chunk) (err error) {
	c.decoded.Wait()
	defer c.release()
	for _, name := range c.dropped.sorted() {
		b.dropped.add(name)
	}
	for i := 0; i < len(c.items) && err == nil; i++ {
		it := c.items[i]
		if event, isExported := it.input.(*writer.Exported); isExported && !b.sorted {
			err = b.spool.add(event, it.place)
			continue
		}
		if it.input != nil {
			err = b.drain(ctx)
		}
		if err == nil {
			err = b.add(ctx, it)
		}
	}
	return err
}

func (b *batcher) drain(ctx context.Context) error {
	return b.spool.drain(func(it item) error { return b.add(ctx, it) })
}

func (b *batcher) add(ctx context.Context, it item) error {
	f := &b.filling
	if b.aged == nil {
		b.aged = time.After(batchAge)
	}
	f.verdicts, f.places, f.bytes = append(f.verdicts, it.verdict), append(f.places, it.place), f.bytes+it.size
	if len(f.verdicts) < batchRecords && f.bytes < batchBytes {
		return nil
	}
	return b.send(ctx)
}

func (b *batcher) send(ctx context.Context) error {
	select {
	case b.full <- b.filling:
	case <-ctx.Done():
	}
	size := len(b.filling.verdicts)
	b.filling, b.aged = batch{verdicts: make([]verdict, 0, size), places: make([]place, 0, size)}, nil
	return ctx.Err()
}

func (b *batcher) finish(ctx context.Context) error {
	if err := b.drain(ctx); err != nil {
		return err
	}
	return b.send(ctx)
}
