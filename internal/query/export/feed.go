package export

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"math"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"

	"github.com/cespare/xxhash/v2"
)

// fileMark says where an output file ended when the position was saved.
type fileMark struct {
	Path   string `json:"path"`
	Format Format `json:"format"`
	Inode  uint64 `json:"inode,string"`
	Size   int64  `json:"size"`
	// Tail is a hash of the bytes just before Size, since a file can be truncated and an inode reused.
	Tail uint64 `json:"tail,string"`
	// Head is a hash of its first bytes, and Begins a sequence before its first event.
	Head   uint64 `json:"head,string,omitzero"`
	Begins int64  `json:"begins,omitzero"`
}

// resumeAfter goes back to the file's beginning if its end has been cut off since the mark. The events that it still has are not written again.
func (m fileMark) resumeAfter(sequence int64, output string) int64 {
	if info, err := os.Stat(output); err != nil || inode(info) != m.Inode || info.Size() >= m.Size {
		return sequence
	}
	file, err := os.Open(output) //nolint:gosec // the user has named it
	if err != nil {
		return sequence
	}
	defer file.Close()
	if headHash(file, m.Size) == m.Head {
		return min(sequence, m.Begins)
	}
	return sequence
}

// headHash covers the start of the first event of a file of some size, and not its end, which may be what was cut.
func headHash(file *os.File, size int64) uint64 { return tailHash(file, min(size-size/4, 1024)) }

// feed is an output file that the export owns.
//
// A run that was killed has left lines after its mark. The next run keeps those that are whole,
// and does not write them again. It skips only an event whose own line is there, so no other content of a file can lose one.
type feed struct {
	path   string
	format *lineFormat
	file   *os.File
	// mark is what sync last returned, and dirty says that the file has changed since.
	mark  fileMark
	dirty bool
	// held is the sorted hashes of the events that the position may not count.
	held []uint64
}

func openFeed(path string, format *lineFormat, mark fileMark) (destination, error) {
	path, err := filepath.Abs(path)
	if err != nil {
		return nil, err
	}
	f := &feed{path: path, format: format, mark: mark}
	if err = f.open(mark.Path == path && mark.Format == format.name); err == nil {
		err = f.recoverRotated()
	}
	if err == nil {
		err = f.writeLines(nil) // a file without events still has its header
	}
	if err != nil {
		return nil, errors.Join(err, f.close())
	}
	return f, nil
}

// open takes the file that is now at the path. One that is not known to be ours must begin as an export does.
func (f *feed) open(ours bool) error {
	file, _, err := openLocked(f.path)
	if err != nil {
		return err
	}
	f.file, f.dirty = file, true
	if !ours && !f.begins(file) {
		return fmt.Errorf("%s holds something else than an export as %s: name another file", f.path, f.format.name)
	}
	return f.recover(file)
}

// recover notes the whole lines after the mark, or in all of the file if it does not have the mark, and removes a cut line.
func (f *feed) recover(file *os.File) error {
	var end int64
	if f.mark.isIn(file) {
		end = f.mark.Size
	}
	lines := bufio.NewReaderSize(io.NewSectionReader(file, end, math.MaxInt64-end), chunkBytes)
	// event gathers the lines from end on, which are several if a quoted cell has a line break.
	for event, open := []byte(nil), false; ; {
		line, err := lines.ReadBytes('\n')
		if errors.Is(err, io.EOF) {
			if slices.Sort(f.held); len(event)+len(line) == 0 {
				return nil
			}
			return file.Truncate(end)
		} else if err != nil {
			return err
		}
		if open && f.format.isWholeRow(line) {
			end, event, open = end+int64(len(event)), event[:0], false // the quote was a stray one, and must not hide the rest
		}
		if event, open = append(event, line...), open != f.format.inQuotes(line); !open {
			if f.format.isIntact(event) {
				f.held = append(f.held, f.format.eventOf(event))
			}
			end, event = end+int64(len(event)), event[:0]
		}
	}
}

// recoverRotated looks for the marked file in case it has been renamed, or the output has a new name.
func (f *feed) recoverRotated() error {
	if info, err := f.file.Stat(); err != nil || f.mark.Format != f.format.name || inode(info) == f.mark.Inode {
		return err
	}
	folder, name := filepath.Split(f.mark.Path)
	entries, _ := os.ReadDir(folder) // without the file, its last events are only repeated
	for _, entry := range entries {
		info, err := entry.Info()
		if err != nil || inode(info) != f.mark.Inode || !strings.HasPrefix(entry.Name(), strings.TrimSuffix(name, filepath.Ext(name))) {
			continue
		}
		if file, _, err := openLocked(filepath.Join(folder, entry.Name())); err == nil {
			if f.mark.isIn(file) && f.begins(file) {
				err = f.recover(file)
			}
			return errors.Join(err, file.Close())
		}
	}
	return nil
}

// begins reports whether a file starts as an export does, as far as it goes.
func (f *feed) begins(file *os.File) bool {
	head := make([]byte, len(f.format.opening))
	n, _ := file.ReadAt(head, 0)
	return bytes.HasPrefix(f.format.opening, head[:n])
}

func (f *feed) holds(line []byte) (found bool) {
	if len(f.held) > 0 {
		_, found = slices.BinarySearch(f.held, f.format.eventOf(line))
	}
	return found
}

// writeLines follows a rotation first. The file is opened to append, so truncating it leaves no hole.
func (f *feed) writeLines(lines []byte) error {
	open, err := f.file.Stat()
	if err != nil {
		return err
	}
	if named, err := os.Stat(f.path); err != nil || !os.SameFile(open, named) {
		if err := errors.Join(f.file.Sync(), f.file.Close()); err != nil {
			return err
		}
		f.file = nil
		if err := f.open(false); err != nil {
			return err
		}
		return f.writeLines(lines)
	}
	if open.Size() == 0 {
		lines = slices.Concat(f.format.header, lines)
	}
	f.dirty = true
	_, err = f.file.Write(lines)
	return err
}

func (f *feed) sync(caughtUp bool) (fileMark, error) {
	if caughtUp {
		f.held = nil
	}
	if !f.dirty {
		return f.mark, nil
	}
	if err := f.file.Sync(); err != nil || len(f.held) > 0 {
		return f.mark, err // the next run must find the held lines after the mark, too
	}
	info, err := f.file.Stat()
	if err != nil {
		return f.mark, err
	}
	f.mark, f.dirty = fileMark{f.path, f.format.name, inode(info), info.Size(), tailHash(f.file, info.Size()), headHash(f.file, info.Size()), 0}, false
	return f.mark, nil
}

func (f *feed) close() error {
	if f.file == nil {
		return nil
	}
	return f.file.Close()
}

func (m fileMark) isIn(file *os.File) bool { return m.Tail == tailHash(file, m.Size) }

// tailHash covers about the last event before an offset. A file that ends sooner gives another hash.
func tailHash(file *os.File, end int64) uint64 {
	tail := make([]byte, min(max(end, 0), 1024))
	n, _ := file.ReadAt(tail, end-int64(len(tail)))
	return xxhash.Sum64(tail[:n])
}

func inode(info fs.FileInfo) uint64 { return info.Sys().(*syscall.Stat_t).Ino }

// openLocked opens or makes a file to append to, which no other export can open until it is closed.
func openLocked(path string) (*os.File, fs.FileInfo, error) {
	file, err := os.OpenFile(path, os.O_RDWR|os.O_CREATE|os.O_APPEND, 0o666) //nolint:gosec // as with a shell's >>, the umask decides
	if err != nil {
		return nil, nil, err
	}
	info, err := file.Stat()
	if err == nil && !info.Mode().IsRegular() {
		err = fmt.Errorf("%s is no regular file: leave out --output, and redirect standard output", path)
	} else if err == nil {
		err = syscall.Flock(int(file.Fd()), syscall.LOCK_EX|syscall.LOCK_NB)
	}
	if errors.Is(err, syscall.EWOULDBLOCK) {
		err = fmt.Errorf("%s %w", path, ErrInUse)
	}
	if err != nil {
		return nil, nil, errors.Join(err, file.Close())
	}
	return file, info, nil
}

// ErrInUse refuses a file that a running export holds.
var ErrInUse = errors.New("is in use by another export")
