package ingest

import (
	"bufio"
	"bytes"
	"cmp"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"

	"github.com/auditlake/auditlake/writer"
)

// spoolBytes is how much of the events the spool holds in memory, both while it fills and while it merges.
const spoolBytes = 4 << 20

// spool holds exported events back until all of them are known, since pages come newest
// first and in any order. It is an external merge sort by the events' sequences, and is stable.
type spool struct {
	// packed holds the events that are in memory, each after its length, and index finds them.
	packed []byte
	index  []spooled
	file   *os.File
	// runs are the sorted stretches of the file, which follow each other.
	runs []run
}

type spooled struct {
	sequence   int64
	start, end int
}

type run struct{ start, end, lastSequence int64 }

func (s *spool) add(event *writer.Exported, at place) error {
	start := len(s.packed)
	s.packed = pack(append(s.packed, 0, 0, 0, 0), event, at)
	binary.LittleEndian.PutUint32(s.packed[start:], uint32(len(s.packed)-start-4)) //nolint:gosec // a record has at most 4 MiB
	s.index = append(s.index, spooled{event.Sequence, start, len(s.packed)})
	if len(s.packed) < spoolBytes {
		return nil
	}
	return spoolError(s.spill())
}

// sorted empties the memory, and returns its events in order. The result is valid until the next add.
func (s *spool) sorted() []byte {
	packed, index := s.packed, s.index
	s.packed, s.index = packed[:0], index[:0]
	inOrder := func(a, b spooled) int { return cmp.Or(cmp.Compare(a.sequence, b.sequence), a.start-b.start) }
	if slices.IsSortedFunc(index, inOrder) {
		return packed
	}
	slices.SortFunc(index, inOrder)
	sorted := make([]byte, 0, len(packed))
	for _, event := range index {
		sorted = append(sorted, packed[event.start:event.end]...)
	}
	return sorted
}

// spill moves the events in memory to the file. If they all follow its last run, they continue it.
func (s *spool) spill() (err error) {
	if s.file == nil {
		if s.file, err = os.CreateTemp("", "auditlake-"); err != nil {
			return err
		}
		// Without a name, the file goes with the process however that ends. Windows refuses, and close tries again.
		_ = os.Remove(s.file.Name())
	}
	index := s.index
	data := s.sorted()
	if len(s.runs) == 0 {
		s.runs = append(s.runs, run{})
	} else if last := s.runs[len(s.runs)-1]; index[0].sequence < last.lastSequence {
		s.runs = append(s.runs, run{start: last.end, end: last.end})
	}
	r := &s.runs[len(s.runs)-1]
	_, err = s.file.WriteAt(data, r.end)
	r.end, r.lastSequence = r.end+int64(len(data)), index[len(index)-1].sequence
	return err
}

// drain passes on the events in order, and empties the spool.
func (s *spool) drain(pass func(item) error) error {
	if len(s.index)+len(s.runs) == 0 {
		return nil
	}
	var queue []*cursor
	for i, r := range s.runs {
		queue = append(queue, &cursor{rank: i, in: bufio.NewReaderSize(io.NewSectionReader(s.file, r.start, r.end-r.start), spoolBytes/(len(s.runs)+16))})
	}
	queue, s.runs = append(queue, &cursor{rank: len(queue), in: bytes.NewReader(s.sorted())}), nil
	// The queue is kept in order. A cursor that has read nothing yet comes first.
	for len(queue) > 0 {
		c := queue[0]
		if c.event != nil {
			if err := pass(item{verdict{input: c.event}, c.at, len(c.packed)}); err != nil {
				return err
			}
		}
		if err := c.advance(); errors.Is(err, io.EOF) {
			queue = queue[1:]
			continue
		} else if err != nil {
			return spoolError(err)
		}
		i, _ := slices.BinarySearchFunc(queue[1:], c, (*cursor).compare)
		copy(queue, queue[1:i+1])
		queue[i] = c
	}
	return nil
}

// cursor is the next event of a run.
type cursor struct {
	in     io.Reader
	rank   int
	packed []byte
	event  *writer.Exported
	at     place
}

func (c *cursor) advance() error {
	if err := c.read(4); err != nil {
		return err
	}
	if err := c.read(int(binary.LittleEndian.Uint32(c.packed))); err != nil {
		return err
	}
	c.event, c.at = unpack(c.packed)
	return nil
}

func (c *cursor) read(size int) error {
	c.packed = slices.Grow(c.packed[:0], size)[:size]
	_, err := io.ReadFull(c.in, c.packed)
	return err
}

func (c *cursor) compare(other *cursor) int {
	if c.event == nil {
		return -1
	}
	return cmp.Or(cmp.Compare(c.event.Sequence, other.event.Sequence), c.rank-other.rank)
}

func (s *spool) close() {
	if s.file != nil {
		_ = errors.Join(s.file.Close(), os.Remove(s.file.Name()))
	}
}

func spoolError(err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("sort the exported events in a temporary file (TMPDIR says where): %w", err)
}
