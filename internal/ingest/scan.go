package ingest

import (
	"bytes"
	"io"
	"regexp"
	"slices"
)

// Limits of one record.
const (
	MaxRecordBytes = 4 << 20
	maxDepth       = 64
)

const (
	readSize = 256 << 10

	cutShort  = "invalid JSON: the record is cut short, or lacks a quote or a bracket"
	tooLarge  = "the record is larger than 4 MiB"
	tooDeep   = "the record is nested more than 64 deep"
	notObject = "expected a JSON object"
)

// pageHead matches a list result, alone or in a response frame, up to the bracket before its events.
var pageHead = regexp.MustCompile(
	`^\{\s*(?:"(?:type|id|ok|nextCursor)"\s*:\s*(?:"[^"]*"|\w+)\s*,\s*|"(?:payload|result)"\s*:\s*\{\s*)*"events"\s*:\s*\[$`)

// piece is a record's text, which is valid until the next one, or the reason that there is none.
type piece struct {
	text    []byte
	problem string
	line    int
}

// scanner cuts a stream into records, whether they stand alone, in arrays or in
// pages. It only matches brackets: a JSON decoder cannot go on after a fault.
type scanner struct {
	in  io.Reader
	err error
	// buf is kept from start on.
	buf              []byte
	start, pos, line int
	// lists has, for each open list, how many objects end after it: 0 for a plain array, more for a page.
	lists []int
}

// scan yields each record of a stream, and returns the stream's error.
func scan(in io.Reader, yield func(piece) bool) error {
	s := scanner{in: in, line: 1}
	for s.start = s.pos; s.more(); s.start = s.pos {
		if p := s.step(); (p.text != nil || p.problem != "") && !yield(p) {
			return nil
		}
	}
	if s.err != io.EOF { //nolint:errorlint // Read returns io.EOF itself
		return s.err
	}
	if len(s.lists) > 0 {
		yield(piece{problem: "invalid JSON: a list is never closed, so records may be missing", line: s.line})
	}
	return nil
}

// more reports whether there is a byte at pos.
func (s *scanner) more() bool { return s.pos < len(s.buf) || s.fill() }

func (s *scanner) fill() bool {
	if s.start > 0 {
		s.buf = s.buf[:copy(s.buf, s.buf[s.start:])]
		s.start, s.pos = 0, s.pos-s.start
	}
	s.buf = slices.Grow(s.buf, readSize)
	for s.pos == len(s.buf) && s.err == nil {
		var n int
		n, s.err = s.in.Read(s.buf[s.pos : s.pos+readSize])
		s.buf = s.buf[:s.pos+n]
	}
	return s.pos < len(s.buf)
}

// advance consumes a byte that is not needed again.
func (s *scanner) advance() {
	if s.buf[s.pos] == '\n' {
		s.line++
	}
	s.pos++
	s.start = s.pos
}

// step consumes a record, or something between records.
func (s *scanner) step() piece {
	c, last := s.buf[s.pos], len(s.lists)-1
	switch {
	case c == '{':
		if length := plainObject(s.buf[s.pos:]); length > 0 {
			s.pos += length
			return piece{text: s.buf[s.start:s.pos], line: s.line}
		}
		return s.object(0)
	case c == '[' && len(s.lists) == maxDepth:
		s.lists = nil
		return s.skipStray(tooDeep)
	case c == '[':
		s.lists = append(s.lists, 0)
	case c == ']' && last >= 0:
		depth := s.lists[last]
		s.lists = s.lists[:last]
		if depth > 0 {
			s.advance()
			return s.pageTail(depth)
		}
	case c == byteOrderMark[0] && s.skipByteOrderMark():
		return piece{}
	case !isSpace(c) && c != ',':
		return s.skipStray(notObject)
	}
	s.advance()
	return piece{}
}

func isSpace(c byte) bool { return c == ' ' || c == '\n' || c == '\r' || c == '\t' }

// byteOrderMark stands in the middle of files that were joined.
const byteOrderMark = "\uFEFF"

func (s *scanner) skipByteOrderMark() bool {
	for i := range len(byteOrderMark) {
		if !s.more() || s.buf[s.pos] != byteOrderMark[i] {
			s.pos = s.start
			return false
		}
		s.pos++
	}
	return true
}

func (s *scanner) pageTail(depth int) piece {
	tail := s.object(depth)
	if bytes.Contains(tail.text, []byte(`"action"`)) || bytes.Contains(tail.text, []byte(`"event"`)) {
		tail.problem = `the record starts with a list named "events", so it was read as a page`
	}
	tail.text = nil
	return tail
}

// skipStray consumes what is no record: the rest of its line, or in a list the rest of its element.
func (s *scanner) skipStray(problem string) piece {
	var quoted, escaped bool
	for first := true; s.more(); first = false {
		c := s.buf[s.pos]
		if c == '\n' || len(s.lists) > 0 && !quoted && !first && (c == ',' || c == ']') {
			break
		}
		quoted, escaped = quoted != (c == '"' && !escaped), c == '\\' && !escaped
		s.advance()
	}
	return piece{problem: problem, line: s.line}
}

// object consumes an object, or the rest of one that is open to some depth. At the head of a page it opens the list instead.
func (s *scanner) object(depth int) piece {
	var (
		p               = piece{line: s.line}
		arrays          uint64 // a bit for each open bracket, the innermost lowest
		previous        byte   = ':'
		quoted, escaped bool
		mayBePage       = depth == 0
	)
	// A fault on the first line is read past, in case more records follow on that line.
	for p.problem == "" || s.line == p.line {
		if s.pos == len(s.buf) {
			if s.pos-s.start > MaxRecordBytes && p.problem == "" {
				p.problem = tooLarge
				continue
			}
			if p.problem != "" {
				s.start = s.pos
			}
			if !s.fill() {
				break
			}
		}
		c := s.buf[s.pos]
		if c == '\n' && (quoted || p.problem != "") {
			break
		}
		s.pos++
		if quoted {
			quoted, escaped = c != '"' || escaped, c == '\\' && !escaped
			continue
		}
		switch c {
		case '\n':
			s.line++
			continue
		case ' ', '\r', '\t':
			continue
		case '"':
			quoted, s.pos = true, s.pos+plainText(s.buf[s.pos:])
		case '{', '[':
			if c == '[' && mayBePage && p.problem == "" && len(s.lists) < maxDepth && pageHead.Match(s.buf[s.start:s.pos]) {
				s.lists = append(s.lists, depth)
				return piece{}
			}
			switch inArray := arrays&1 == 1; {
			case p.problem != "":
			case previous != ':' && (!inArray || previous != '[' && previous != ','):
				p.problem = cutShort // no value can start here, so this is the next record
			case depth == maxDepth:
				p.problem = tooDeep
			}
			if depth, arrays = depth+1, arrays<<1; c == '[' {
				arrays, mayBePage = arrays|1, false
			}
		case '}', ']':
			if depth, arrays = depth-1, arrays>>1; depth == 0 {
				if p.problem == "" {
					p.text = s.buf[s.start:s.pos]
				}
				return p
			}
		}
		previous = c
	}
	if p.problem == "" {
		p.problem = cutShort
	}
	if s.line > p.line {
		// The lines that the broken record seemed to go on with may be good records, so they are read again.
		s.pos, s.line = s.start+bytes.IndexByte(s.buf[s.start:], '\n'), p.line
	}
	return p
}

// plainText returns how many bytes at the start of a string need no closer look.
// It stops before a quote or a line's end, and before any backslashes in front of that.
func plainText(text []byte) int {
	if i := bytes.IndexByte(text, '"'); i >= 0 {
		text = text[:i]
	}
	if i := bytes.IndexByte(text, '\n'); i >= 0 {
		text = text[:i]
	}
	for len(text) > 0 && text[len(text)-1] == '\\' {
		text = text[:len(text)-1]
	}
	return len(text)
}
