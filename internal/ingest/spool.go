package ingest

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"slices"

	"github.com/hashicorp/golang-lru/v2/simplelru"
)

const (
	blockBytes = 64 << 10
	// residentBlocks are held in memory; later ones go to a temporary file.
	residentBlocks = 64
	cachedBlocks   = 32
)

// spool holds exported events back until all of them are known, since pages come
// newest first and in any order. It keeps 32 bytes of each event in memory.
type spool struct {
	events  []spooled
	blocks  []block
	filling []byte
	file    *os.File
	written int64
}

type spooled struct {
	sequence            float64
	block, offset, size int32
	source              int32
	line                int
}

// block is the text of some events: data, or else size bytes of the file.
type block struct {
	data   []byte
	offset int64
	size   int
}

func (s *spool) add(text []byte, sequence float64, at place) error {
	//nolint:gosec // all are far below 2^31
	s.events = append(s.events, spooled{sequence, int32(len(s.blocks)), int32(len(s.filling)), int32(len(text)), int32(at.source), at.line})
	if s.filling = append(s.filling, text...); len(s.filling) < blockBytes {
		return nil
	}
	if len(s.blocks) < residentBlocks {
		s.blocks, s.filling = append(s.blocks, block{data: s.filling}), nil
		return nil
	}
	return spoolError(s.spill())
}

func (s *spool) spill() (err error) {
	if s.file == nil {
		if s.file, err = os.CreateTemp("", "auditlake-"); err != nil {
			return err
		}
		// Without a name, the file goes with the process however that ends. Windows refuses, and close tries again.
		_ = os.Remove(s.file.Name())
	}
	_, err = s.file.WriteAt(s.filling, s.written)
	s.blocks = append(s.blocks, block{offset: s.written, size: len(s.filling)})
	s.written, s.filling = s.written+int64(len(s.filling)), s.filling[:0]
	return err
}

// drain passes on the events by their sequence at the source, and empties the spool.
func (s *spool) drain(pass func(text []byte, at place) error) error {
	if len(s.events) == 0 {
		return nil
	}
	slices.SortFunc(s.events, func(a, b spooled) int {
		return cmp.Or(cmp.Compare(a.sequence, b.sequence), cmp.Compare(a.block, b.block), cmp.Compare(a.offset, b.offset))
	})
	blocks := append(s.blocks, block{data: s.filling})             //nolint:gocritic // s.blocks is emptied below
	cache, _ := simplelru.NewLRU[int32, []byte](cachedBlocks, nil) // its one error is a size below 1
	for _, event := range s.events {
		b := blocks[event.block]
		if b.data == nil {
			b.data, _ = cache.Get(event.block)
		}
		if b.data == nil {
			b.data = make([]byte, b.size)
			if _, err := s.file.ReadAt(b.data, b.offset); err != nil {
				return spoolError(err)
			}
			cache.Add(event.block, b.data)
		}
		if err := pass(b.data[event.offset:][:event.size], place{int(event.source), event.line}); err != nil {
			return err
		}
	}
	*s = spool{file: s.file}
	return nil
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
