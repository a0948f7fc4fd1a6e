package ingest

import (
	"bufio"
	"bytes"
	"compress/gzip"
	"context"
	"encoding/hex"
	"errors"
	"io"
	"regexp"
	"sync"
	"sync/atomic"
	"time"

	"github.com/klauspost/compress/zstd"
	"golang.org/x/sync/semaphore"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/auditlake/auditlake/internal/ledger"
	"github.com/auditlake/auditlake/schema"
)

// A batch is stored when it has this many records or bytes, or is this old, as on a pipe that is fed slowly.
const (
	batchRecords = ledger.MaxBatch / 2
	batchBytes   = 16 << 20
	batchAge     = time.Second
)

// Source is a stream of records: JSON Lines, arrays or pages, plain or compressed with gzip or zstd, in UTF-8 or UTF-16.
type Source struct {
	Name string
	Open func() (io.ReadCloser, error)
}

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

// place is where a record starts.
type place struct{ source, line int }

// item is a decoded record on its way from the reading goroutine to the storing one.
type item struct {
	verdict
	place
	size int64
}

// Load stores raw records in the order given, and each stretch of exported events
// in the order of their sequences. A bad record is reported and stops nothing.
// After an error, the summary counts what was done until then.
func (l *Loader) Load(ctx context.Context, sources ...Source) (summary Summary, err error) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	// The next batch is decoded while this one is stored. The reader is not waited for, as it may be stuck on a pipe.
	r := &reader{decoder: newDecoder(true), count: &l.read, items: make(chan item, batchRecords), room: semaphore.NewWeighted(3 * batchBytes)}
	go func() {
		r.err = r.readAll(ctx, sources)
		close(r.items)
	}()
	var (
		verdicts []verdict
		places   []place
	)
	for more := true; more && err == nil; {
		var size int64
		verdicts, places = verdicts[:0], places[:0]
		more = r.gather(ctx, func(it item) bool {
			verdicts, places, size = append(verdicts, it.verdict), append(places, it.place), size+it.size
			return len(verdicts) < batchRecords && size < batchBytes
		})
		if err = ctx.Err(); err != nil {
			break
		}
		var answer Answer
		answer, err = store(ctx, l.Sink, l.Origin, verdicts)
		summary.Add(answer.Counts.Counts)
		summary.Ignored += answer.Ignored
		summary.Rejected += int64(len(answer.Rejected))
		for _, rejected := range answer.Rejected {
			at := places[rejected.Index]
			l.Report(Fault{sources[at.source].Name, at.line, schema.FieldError{Field: rejected.Field, Problem: rejected.Message}})
		}
		l.handled.Add(int64(len(verdicts)))
		r.room.Release(size)
	}
	r.decoding.Lock()
	defer r.decoding.Unlock()
	summary.DroppedFields = r.decoder.dropped.sorted()
	if err != nil {
		return summary, err
	}
	return summary, r.err
}

// reader turns sources into items.
type reader struct {
	// decoding guards the decoder's dropped names against a Load that ends early.
	decoding sync.Mutex
	decoder  *decoder
	spool    spool
	count    *atomic.Int64
	items    chan item
	// room bounds the bytes of the items that are not stored yet.
	room *semaphore.Weighted
	// err is set before items is closed.
	err error
}

// gather passes items to add until that has enough or the first is old. It returns false when no more will come.
func (r *reader) gather(ctx context.Context, add func(item) bool) bool {
	var aged <-chan time.Time
	for {
		select {
		case it, open := <-r.items:
			if !open || !add(it) {
				return open
			}
			if aged == nil {
				aged = time.After(batchAge)
			}
		case <-aged:
			return true
		case <-ctx.Done():
			return false
		}
	}
}

func (r *reader) readAll(ctx context.Context, sources []Source) error {
	defer r.spool.close()
	for i, source := range sources {
		var stop error
		at := place{source: i, line: 1}
		err := source.scan(func(p piece) bool {
			at.line = p.line
			stop = r.take(ctx, p, at)
			return stop == nil
		})
		if stop == nil && err != nil {
			stop = r.send(ctx, item{verdict: verdict{err: &schema.FieldError{Problem: "cannot be read from here on: " + err.Error()}}, place: at})
		}
		if stop != nil {
			return stop
		}
	}
	return r.drain(ctx)
}

func (s Source) scan(yield func(piece) bool) error {
	file, err := s.Open()
	if err != nil {
		return err
	}
	defer file.Close()
	in, err := decompress(bufio.NewReaderSize(file, readSize))
	if err != nil {
		return err
	}
	defer in.Close()
	text := bufio.NewReader(transform.NewReader(in, unicode.BOMOverride(transform.Nop)))
	if _, err := text.Peek(1); errors.Is(err, io.EOF) {
		return nil
	} else if err != nil {
		return err
	}
	if head, _ := text.Peek(min(text.Buffered(), 16)); binaryHead.Match(head) {
		return errors.New("it is not JSON text: give UTF-8, or UTF-16 with a byte-order mark, plain or in gzip or zstd; for OpenClaw's database, use follow --sqlite")
	}
	return scan(text, yield)
}

// maxWindow bounds what a zstd stream can make its decoder hold. It is the limit of the zstd command too.
const maxWindow = 128 << 20

// zstdHead matches a frame, or the skippable frame that pzstd starts with.
var zstdHead = regexp.MustCompile(`^(28b52ffd|5.2a4d18)`)

// decompress goes by a stream's first bytes, since a pipe has no name.
func decompress(in *bufio.Reader) (io.ReadCloser, error) {
	switch magic, _ := in.Peek(4); {
	case bytes.HasPrefix(magic, []byte("\x1f\x8b")):
		return gzip.NewReader(in)
	case zstdHead.MatchString(hex.EncodeToString(magic)):
		decoder, err := zstd.NewReader(in, zstd.WithDecoderConcurrency(1), zstd.WithDecoderMaxMemory(maxWindow))
		if err != nil {
			return nil, err
		}
		return decoder.IOReadCloser(), nil
	}
	return io.NopCloser(in), nil
}

// binaryHead matches the start of a file whose every line would be a fault. Leading NULs alone are those of a truncated log.
var binaryHead = regexp.MustCompile(`^PAR1|^BZh\d|[^\x00]\x00`)

func (r *reader) take(ctx context.Context, p piece, at place) error {
	r.count.Add(1)
	if p.problem != "" {
		return r.send(ctx, item{verdict: verdict{err: &schema.FieldError{Problem: p.problem}}, place: at})
	}
	parsed, err := r.decoder.parse(p.text)
	switch {
	case err != nil:
		return r.send(ctx, item{verdict: verdict{err: err}, place: at})
	case parsed.isExported():
		if err := ctx.Err(); err != nil {
			return err
		}
		return r.spool.add(p.text, parsed.sequence(), at)
	}
	raw := r.decode(parsed, at)
	if err := r.drain(ctx); err != nil {
		return err
	}
	return r.send(ctx, raw)
}

func (r *reader) drain(ctx context.Context) error {
	return r.spool.drain(func(text []byte, at place) error {
		parsed, err := r.decoder.parse(text)
		if err != nil {
			return err
		}
		return r.send(ctx, r.decode(parsed, at))
	})
}

func (r *reader) decode(parsed record, at place) item {
	r.decoding.Lock()
	defer r.decoding.Unlock()
	input, err := r.decoder.decode(parsed)
	return item{verdict{input, err}, at, int64(len(parsed.text))}
}

func (r *reader) send(ctx context.Context, it item) error {
	if err := r.room.Acquire(ctx, it.size); err != nil {
		return err
	}
	select {
	case r.items <- it:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}
