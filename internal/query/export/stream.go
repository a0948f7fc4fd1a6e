package export

import (
	"bytes"
	"io"
	"os"
)

// stream is an output that is only added to: a pipe, or a file that the shell opened.
type stream struct {
	out io.Writer
	// owned is set if the export opened the file.
	owned io.Closer
	// synced is the size of a file when it was last synced.
	synced int64
}

// openStream starts the output on a new line, with the header unless the file has that.
func openStream(out io.Writer, format *lineFormat) (destination, error) {
	s, start := &stream{out: out}, format.header
	if file, size := regularFile(out); size > 0 {
		start = continuation(file.Name(), size, format)
	}
	if len(start) == 0 {
		return s, nil
	}
	return s, s.writeLines(start)
}

// continuation returns what must come between a file's content and the next event.
func continuation(path string, size int64, format *lineFormat) (text []byte) {
	// A shell's >> gives no right to read, so the file is opened again. Where that fails, its end counts as cut.
	head, tail := make([]byte, len(format.header)), make([]byte, min(size, chunkBytes))
	if file, err := os.Open(path); err == nil { //nolint:gosec // it is our own output
		defer file.Close()
		_, _ = file.ReadAt(head, 0)
		_, _ = file.ReadAt(tail, size-int64(len(tail)))
	}
	if cut := tail[bytes.LastIndexByte(tail, '\n')+1:]; format.inQuotes(cut) {
		text = []byte("\"\n")
	} else if len(cut) > 0 {
		text = []byte("\n")
	}
	if !bytes.Equal(head, format.header) {
		text = append(text, format.header...)
	}
	return text
}

func regularFile(out io.Writer) (*os.File, int64) {
	if file, ok := out.(*os.File); ok {
		if info, err := file.Stat(); err == nil && info.Mode().IsRegular() {
			return file, info.Size()
		}
	}
	return nil, 0
}

func (*stream) holds([]byte) bool { return false }

func (s *stream) writeLines(lines []byte) error {
	_, err := s.out.Write(lines)
	return err
}

func (s *stream) sync(bool) (fileMark, error) {
	file, size := regularFile(s.out)
	if size == s.synced {
		return fileMark{}, nil
	}
	s.synced = size
	return fileMark{}, file.Sync()
}

func (s *stream) close() error {
	if s.owned == nil {
		return nil
	}
	return s.owned.Close()
}
