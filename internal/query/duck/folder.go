package duck

import (
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"math"
	"os"
	"path/filepath"
	"slices"
	"sync"

	"golang.org/x/sync/errgroup"
	"golang.org/x/sync/semaphore"

	"github.com/auditlake/auditlake/internal/ledger"
)

// Folder is a private temporary folder of Parquet files, for a DuckDB that
// cannot reach the store itself. It is safe for concurrent use.
type Folder struct {
	Path string
	// spare is how many bytes of files are kept while nobody uses them.
	spare int64

	mu     sync.Mutex
	copies map[string]*localCopy
	uses   int64
}

type localCopy struct {
	path    string
	writing *semaphore.Weighted
	bytes   int64
	users   int
	lastUse int64
}

// File is a Parquet file that follows from some parts alone.
type File struct {
	Parts []*ledger.Part
	Make  func(ctx context.Context, parts []*ledger.Part) ([]byte, error)
}

// Files returns one file for all the parts that are only in the log, which are many and small, and then one for each other part.
func Files(parts []*ledger.Part, content func(context.Context, []*ledger.Part) ([]byte, error)) (files []File) {
	var inLog []*ledger.Part
	for _, p := range parts {
		if p.InLog() {
			inLog = append(inLog, p)
		} else {
			files = append(files, File{[]*ledger.Part{p}, content})
		}
	}
	if len(inLog) > 0 {
		files = slices.Insert(files, 0, File{inLog, content})
	}
	return files
}

func (f File) name() string {
	hash := sha256.New()
	for _, p := range f.Parts {
		hash.Write(p.Hash[:])
	}
	return fmt.Sprintf("%x.parquet", hash.Sum(nil)[:16])
}

// KeepAll lets a folder keep every file until it is closed.
const KeepAll = math.MaxInt64

// NewFolder makes a folder that keeps up to spare bytes of files between uses. It must be closed.
func NewFolder(spare int64) (*Folder, error) {
	path, err := os.MkdirTemp("", "auditlake-")
	if err == nil {
		path, err = filepath.Abs(path)
	}
	if err != nil {
		return nil, withoutPath(err)
	}
	return &Folder{Path: path, spare: spare, copies: map[string]*localCopy{}}, nil
}

// Close removes the folder.
func (f *Folder) Close() error { return withoutPath(os.RemoveAll(f.Path)) }

// With makes the files that the folder lacks, and keeps them all in place while use runs.
func (f *Folder) With(ctx context.Context, files []File, use func(paths []string) error) error {
	copies := f.hold(files)
	defer f.release(copies)
	paths := make([]string, len(files))
	group, groupCtx := errgroup.WithContext(ctx)
	group.SetLimit(ledger.ParallelRequests)
	for i, c := range copies {
		paths[i] = c.path
		group.Go(func() error { return c.provide(groupCtx, files[i]) })
	}
	if err := group.Wait(); err != nil {
		return err
	}
	return use(paths)
}

func (f *Folder) hold(files []File) []*localCopy {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.uses++
	copies := make([]*localCopy, len(files))
	for i, file := range files {
		path := filepath.Join(f.Path, file.name())
		if f.copies[path] == nil {
			f.copies[path] = &localCopy{path: path, writing: semaphore.NewWeighted(1)}
		}
		copies[i] = f.copies[path]
		copies[i].users++
		copies[i].lastUse = f.uses
	}
	return copies
}

// blockSize is the least that a file takes up, which also bounds their number.
const blockSize = 64 << 10

// release removes the unused files that do not fit, starting with those unused for longest.
func (f *Folder) release(copies []*localCopy) {
	f.mu.Lock()
	defer f.mu.Unlock()
	for _, c := range copies {
		c.users--
	}
	room := f.spare
	for _, c := range slices.SortedFunc(maps.Values(f.copies), func(a, b *localCopy) int { return cmp.Compare(b.lastUse, a.lastUse) }) {
		if c.users > 0 {
			continue
		}
		if room -= max(c.bytes, blockSize); room < 0 {
			delete(f.copies, c.path)
			_ = os.Remove(c.path) // it may never have been written
		}
	}
}

// provide looks at the disk each time, since systems clear old temporary files from under a server.
func (c *localCopy) provide(ctx context.Context, file File) error {
	if err := c.writing.Acquire(ctx, 1); err != nil {
		return err
	}
	defer c.writing.Release(1)
	if info, err := os.Stat(c.path); err == nil && c.bytes > 0 && info.Size() == c.bytes {
		return nil
	}
	data, err := file.Make(ctx, file.Parts)
	if err != nil {
		return err
	}
	c.bytes = int64(len(data))
	if err := os.MkdirAll(filepath.Dir(c.path), 0o700); err != nil {
		return withoutPath(err)
	}
	return withoutPath(os.WriteFile(c.path, data, 0o600))
}

// withoutPath keeps local paths out of a server's log.
func withoutPath(err error) error {
	if failure, ok := errors.AsType[*fs.PathError](err); ok {
		return fmt.Errorf("%s in the temporary folder (TMPDIR): %w", failure.Op, failure.Err)
	}
	return err
}
