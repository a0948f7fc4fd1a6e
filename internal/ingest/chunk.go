package ingest

import (
	"context"
	"io"
	"sync"

	"github.com/auditlake/auditlake/schema"
)

// chunkRecords bounds a chunk of tiny records, which take far more memory than their text.
const chunkRecords = 1024

// place is where a record starts.
type place struct{ source, line int }

// item is a record on its way through a load.
type item struct {
	verdict
	place
	// size is the length of the record's text.
	size int
}

// chunk holds the records of one read from a source. Chunks are decoded side by side, and used in order.
type chunk struct {
	*decoder
	text    []byte
	items   []item
	decoded sync.WaitGroup
}

var chunks = sync.Pool{New: func() any { return &chunk{decoder: newDecoder(true)} }}

func (c *chunk) add(p piece, at place) {
	it := item{place: at, size: len(p.text)}
	if p.problem != "" {
		it.err = &schema.FieldError{Problem: p.problem}
	}
	c.text, c.items = append(c.text, p.text...), append(c.items, it)
}

func (c *chunk) decodeAll() {
	text := c.text
	for i := range c.items {
		it := &c.items[i]
		if it.err == nil {
			it.verdict = c.decode(text[:it.size])
		}
		text = text[it.size:]
	}
}

func (c *chunk) release() {
	clear(c.items)
	clear(c.dropped)
	c.text, c.items = c.text[:0], c.items[:0]
	chunks.Put(c)
}

// cut sends the records of the sources to out, in chunks that are being decoded, and closes it.
func (l *Loader) cut(ctx context.Context, sources []Source, out chan<- *chunk) {
	defer close(out)
	c := chunks.Get().(*chunk)
	send := func() error {
		if len(c.items) > 0 {
			l.read.Add(int64(len(c.items)))
			c.decoded.Go(c.decodeAll)
			select {
			case out <- c:
			case <-ctx.Done():
			}
			c = chunks.Get().(*chunk)
		}
		return ctx.Err()
	}
	for i, source := range sources {
		at := place{source: i, line: 1}
		err := source.read(func(text io.Reader) error {
			// The next read may block, as on a pipe, so what has been found goes on first.
			return scan(beforeRead{text, send}, func(p piece) bool {
				at.line = p.line
				c.add(p, at)
				return len(c.items) < chunkRecords || send() == nil
			})
		})
		if err != nil {
			c.add(piece{problem: "cannot be read from here on: " + err.Error()}, at)
		}
		if send() != nil {
			return
		}
	}
}

// beforeRead calls a function before each read.
type beforeRead struct {
	in io.Reader
	do func() error
}

func (r beforeRead) Read(p []byte) (int, error) {
	if err := r.do(); err != nil {
		return 0, err
	}
	return r.in.Read(p)
}
