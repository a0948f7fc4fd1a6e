// Package filecache keeps local copies of a ledger's parts as Parquet files, for a DuckDB that cannot reach the store itself.
package filecache

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"sync"
	"syscall"

	"golang.org/x/sync/errgroup"
	"golang.org/x/sync/semaphore"

	"github.com/auditlake/auditlake/internal/ledger"
	"github.com/auditlake/auditlake/internal/lru"
	"github.com/auditlake/auditlake/internal/parallel"
	"github.com/auditlake/auditlake/internal/parquet"
	"github.com/auditlake/auditlake/schema"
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
	written bool
	// null names the columns that hold no value.
	null []string
	// fetched is closed once err is set.
	fetched chan struct{}
	err     error
}

// New returns a cache that keeps so many bytes of files beside those in use. It makes its folder with the first file, and must be closed.
func New(l *ledger.Ledger, bytes int) *Cache {
	c := &Cache{ledger: l, folder: newFolder(), fetching: semaphore.NewWeighted(fetchBytes), files: map[ledger.Hash]*file{}}
	c.kept = lru.New[ledger.Hash](bytes, c.release)
	return c
}

// Folder returns the folder's path.
func (c *Cache) Folder() string { return c.folder.path }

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

// Files are the local copies of a source.
type Files struct{ files []*file }

// Paths returns the argument for [Scan].
func (fs Files) Paths() []string {
	paths := make([]string, len(fs.files))
	for i, f := range fs.files {
		paths[i] = f.path
	}
	return paths
}

// AllNull reports whether no row has a value in a column. DuckDB takes as long to read such a column as any other.
func (fs Files) AllNull(column *schema.Column) bool {
	return !slices.ContainsFunc(fs.files, func(f *file) bool { return !slices.Contains(f.null, column.Name) })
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
	return use(held)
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
	if f = c.files[id]; f == nil || f.written && !exists(f.path) {
		c.made++
		f = &file{id: id, path: filepath.Join(c.folder.path, strconv.Itoa(c.made)+".parquet"), holders: 1, fetched: make(chan struct{})}
		c.files[id] = f
		go c.fetch(context.WithoutCancel(ctx), v, content, f)
	}
	c.kept.Get(id)
	f.holders++
	return f, f.written
}

func exists(path string) bool {
	_, err := os.Stat(path)
	return err == nil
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
	data, err := c.write(ctx, v, content, f.path)
	f.null = parquet.NullColumns(data)
	c.mu.Lock()
	defer c.mu.Unlock()
	if f.err, f.written = err, err == nil; f.written && c.files[f.id] == f {
		c.kept.Add(f.id, f, max(len(data), leastBytes))
	} else {
		c.forget(f)
		c.release(f)
	}
}

func (c *Cache) write(ctx context.Context, v *ledger.View, content Source, path string) ([]byte, error) {
	if content.isStored() {
		share := int64(min(max(content.Parts[0].Bytes, leastFetchBytes), mostFetchBytes))
		_ = c.fetching.Acquire(ctx, share) // it fails only when its context ends
		defer c.fetching.Release(share)
	}
	data, err := content.content(ctx, c.ledger, v)
	if err != nil {
		return nil, err
	}
	if err = c.folder.write(path, data); errors.Is(err, syscall.ENOSPC) || errors.Is(err, syscall.EDQUOT) {
		c.mu.Lock()
		c.kept.Purge()
		c.mu.Unlock()
		err = c.folder.write(path, data)
	}
	return data, explain(err)
}
