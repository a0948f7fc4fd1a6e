// Package filecache keeps local copies of a ledger's parts as Parquet files, for a DuckDB that cannot reach the store itself.
package filecache

import (
	"context"
	"io/fs"
	"os"
	"path/filepath"
	"strconv"
	"sync"

	"golang.org/x/sync/errgroup"
	"golang.org/x/sync/semaphore"

	"github.com/auditlake/auditlake/internal/ledger"
	"github.com/auditlake/auditlake/internal/lru"
	"github.com/auditlake/auditlake/internal/objstore"
	"github.com/auditlake/auditlake/internal/parallel"
	"github.com/auditlake/auditlake/internal/parquet"
)

// DefaultBytes is half of a Lambda function's /tmp.
const DefaultBytes = 256 << 20

// leastBytes is the least that a file counts for, which also bounds their number.
const leastBytes = 64 << 10

// fetchBytes bounds the files in memory on their way to the disk. Each counts for a share that
// bounds the requests too, and for at most an eighth, so that a slow one leaves room for others.
const (
	fetchBytes      = 32 << 20
	leastFetchBytes = fetchBytes / (3 * parallel.Requests)
	mostFetchBytes  = fetchBytes / 8
)

// Cache is a private temporary folder of files. It is safe for concurrent use.
type Cache struct {
	ledger   *ledger.Ledger
	options  Options
	folder   *folder
	fetching *semaphore.Weighted

	mu sync.Mutex
	// files holds those that are in use or kept.
	files map[ledger.Hash]*file
	kept  *lru.Cache[ledger.Hash, *file]
	made  int
}

// file is on the disk for as long as it has a holder: a query, its fetch, or the list of kept files.
type file struct {
	id      ledger.Hash
	path    string
	holders int
	// written describes the file, once it is there.
	written fs.FileInfo
	// linked is the key of the object that it is a link to.
	linked string
	// filled has an entry for each of its columns, which is false if that holds no value.
	filled map[string]bool
	// fetched is closed once err is set.
	fetched chan struct{}
	err     error
}

// Options are a cache's limits.
type Options struct {
	// Bytes is how much it keeps beside the files in use.
	Bytes int
	// Link uses symbolic links to the files of a store in a folder. They take neither time nor room, and keep no row that the store has lost.
	// Whoever can write to the cache can then change the ledger, so it is not for a user's SQL.
	Link bool
}

// New returns a cache that makes its folder with the first file. It must be closed.
func New(l *ledger.Ledger, options Options) *Cache {
	c := &Cache{ledger: l, options: options, folder: newFolder(), fetching: semaphore.NewWeighted(fetchBytes), files: map[ledger.Hash]*file{}}
	c.kept = lru.New[ledger.Hash](options.Bytes, c.release)
	return c
}

// Folder returns the folder's path.
func (c *Cache) Folder() string { return c.folder.path }

// Folders returns those that its files can be in, once links are followed.
func (c *Cache) Folders() []string {
	folders := []string{c.folder.path}
	if root := c.ledger.Store().File(""); c.options.Link && root != "" {
		absolute, _ := filepath.Abs(root) // if that fails, no link is made
		folders = append(folders, absolute)
	}
	return folders
}

// Create makes the folder now, for a caller that puts files of its own there.
func (c *Cache) Create() error { return explain(c.folder.create()) }

// Close removes the folder.
func (c *Cache) Close() error { return c.folder.remove() }

// Clear removes every file, as soon as its present users have done.
func (c *Cache) Clear() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.kept.Purge()
	clear(c.files)
}

// Holds reports whether a stored part's file is there or on its way.
func (c *Cache) Holds(p *ledger.Part) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.files[Source{p.Family, []*ledger.Part{p}}.id()] != nil
}

// With fetches together the files that the cache lacks, and keeps them all in place while use runs. Use gets those of each source.
func (c *Cache) With(ctx context.Context, v *ledger.View, sources []Source, use func([]Files) error) error {
	held := make([]Files, len(sources))
	defer func() {
		c.mu.Lock()
		defer c.mu.Unlock()
		for _, source := range held {
			for _, f := range source.files {
				c.release(f)
			}
		}
	}()
	waits, waiting := errgroup.WithContext(ctx)
	waits.SetLimit(parallel.Requests)
	for i, source := range sources {
		for _, content := range source.files() {
			if waiting.Err() != nil {
				break
			}
			f, written := c.hold(ctx, v, content)
			if held[i].files = append(held[i].files, f); !written {
				waits.Go(func() error { return f.wait(waiting) })
			}
		}
	}
	if err := waits.Wait(); err != nil {
		return err
	} else if err := ctx.Err(); err != nil {
		return err
	}
	err := use(held)
	for _, source := range held {
		for _, f := range source.files {
			if f.linked != "" && !isUnchanged(f.path, f.written) { // use may have read other bytes than were checked
				return ledger.Damaged(f.linked, ledger.ErrOtherFile)
			}
		}
	}
	return err
}

// Link takes in published files one by one, for as long as they can be linked, and fill no more than half of the cache.
func (c *Cache) Link(ctx context.Context, v *ledger.View, parts ledger.Parts) {
	parts = parts.Where(func(p *ledger.Part) bool { return p.Published() && !p.Derived() })
	for _, p := range parts[:min(len(parts), c.options.Bytes/leastBytes/2)] {
		linked := false
		if c.With(ctx, v, []Source{{p.Family, ledger.Parts{p}}}, func(held []Files) error {
			linked = held[0].files[1].linked != ""
			return nil
		}) != nil || !linked {
			return
		}
	}
}

func (f *file) wait(ctx context.Context) error {
	select {
	case <-f.fetched:
		return f.err
	case <-ctx.Done():
		return ctx.Err()
	}
}

// hold starts a fetch unless the file is there or on its way. The fetch outlives a query that gives up, since others may want it.
func (c *Cache) hold(ctx context.Context, v *ledger.View, content Source) (f *file, written bool) {
	id := content.id()
	c.mu.Lock()
	defer c.mu.Unlock()
	if f = c.files[id]; f == nil || f.written != nil && !isUnchanged(f.path, f.written) {
		c.made++
		f = &file{id: id, path: filepath.Join(c.folder.path, strconv.Itoa(c.made)+".parquet"), holders: 1, fetched: make(chan struct{})}
		c.files[id] = f
		go c.fetch(context.WithoutCancel(ctx), v, content, f)
	}
	c.kept.Get(id)
	f.holders++
	return f, f.written != nil
}

func isUnchanged(path string, was fs.FileInfo) bool {
	is, err := os.Stat(path)
	return err == nil && os.SameFile(was, is) && is.Size() == was.Size() && is.ModTime().Equal(was.ModTime())
}

// release needs the mutex.
func (c *Cache) release(f *file) {
	if f.holders--; f.holders == 0 {
		c.forget(f)
		_ = os.Remove(f.path) // it may never have been written
	}
}

func (c *Cache) forget(f *file) {
	if c.files[f.id] == f {
		delete(c.files, f.id)
	}
}

func (c *Cache) fetch(ctx context.Context, v *ledger.View, content Source, f *file) {
	defer close(f.fetched)
	if content.isStored() {
		share := int64(min(max(content.Parts[0].Bytes, leastFetchBytes), mostFetchBytes))
		_ = c.fetching.Acquire(ctx, share) // it fails only when its context ends
		defer c.fetching.Release(share)
	}
	size, written, err := c.write(ctx, v, content, f)
	c.mu.Lock()
	defer c.mu.Unlock()
	if f.err, f.written = explain(err), written; err == nil && c.files[f.id] == f {
		c.kept.Add(f.id, f, max(size, leastBytes))
	} else {
		c.forget(f)
		c.release(f)
	}
}

// write returns the room that the file takes. It links to the store's own only if that has not changed since its bytes were checked.
func (c *Cache) write(ctx context.Context, v *ledger.View, content Source, f *file) (size int, written fs.FileInfo, err error) {
	var original string
	if c.options.Link && content.isStored() && content.Parts[0].Published() && !content.Parts[0].Derived() { // other files are soon replaced
		original = c.ledger.Store().File(content.Parts[0].Key)
	}
	before, absent := os.Stat(original)
	data, err := content.content(ctx, c.ledger, v)
	if err == nil {
		err = c.folder.create()
	}
	if f.filled = parquet.Filled(data); err != nil {
		return 0, nil, err
	}
	if absent == nil && before.Size() == int64(len(data)) && isUnchanged(original, before) {
		if target, err := filepath.Abs(original); err == nil && os.Symlink(target, f.path) == nil {
			f.linked = content.Parts[0].Key
			return 0, before, nil
		}
	}
	if err = os.WriteFile(f.path, data, 0o600); objstore.IsFull(err) {
		c.mu.Lock()
		c.kept.Purge()
		c.mu.Unlock()
		err = os.WriteFile(f.path, data, 0o600)
	}
	if err == nil {
		written, err = os.Stat(f.path)
	}
	return len(data), written, err
}
