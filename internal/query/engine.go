// Package query answers questions about a ledger with DuckDB.
//
// Go chooses the parts whose sequences, times and filters could match. SQL does the rest: see statement.go.
// It runs on a table in memory for the newest rows, and on local copies of the Parquet files for the others.
package query

import (
	"context"
	"errors"
	"runtime"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/semaphore"

	"github.com/auditlake/auditlake/internal/ledger"
	"github.com/auditlake/auditlake/internal/query/duck"
	"github.com/auditlake/auditlake/internal/query/filecache"
	"github.com/auditlake/auditlake/schema"
)

// Options are an engine's limits.
type Options struct {
	Caps schema.Caps
	// Memory is the budget, in bytes, for the tables of the newest rows. With none, every query reads files.
	Memory int64
}

const (
	// scanMemory is what the statements that read files share.
	scanMemory = 256 << 20
	// analysesAtOnce keeps long statements from taking every connection.
	analysesAtOnce = 2
	// idleAfter is how long files stay on the disk with no query, which alone would learn that their rows have been erased.
	idleAfter = 15 * time.Minute
)

// Engine answers queries on one ledger. It is safe for concurrent use.
type Engine struct {
	ledger *ledger.Ledger
	caps   schema.Caps
	era    atomic.Pointer[era]

	files    *filecache.Cache
	idle     *time.Timer
	scanner  *database
	analyses *semaphore.Weighted

	tables map[schema.Family]*table
	memory *database
}

// New returns an engine, which must be closed.
func New(l *ledger.Ledger, options Options) *Engine {
	files := filecache.New(l, filecache.Options{Bytes: filecache.DefaultBytes, Link: true})
	e := &Engine{ledger: l, caps: options.Caps, files: files, analyses: semaphore.NewWeighted(analysesAtOnce)}
	// The statements are so plain that other optimizers would only add to their time. Threads are a setting of a whole database, and repay only a scan of files.
	e.scanner = newDatabase(duck.Options{MemoryBytes: scanMemory}, min(runtime.GOMAXPROCS(0), 4)+analysesAtOnce,
		duck.OnlyOptimizers("expression_rewriter", "filter_pushdown", "unused_columns", "top_n")+duck.ReadAhead+duck.Lockdown(e.files.Folders()...))
	e.memory = newDatabase(duck.Options{Threads: 1}, runtime.GOMAXPROCS(0), duck.OnlyOptimizers("filter_pushdown", "unused_columns", "top_n")+duck.Lockdown())
	e.tables, e.idle = newTables(e.memory, options.Memory), time.AfterFunc(idleAfter, e.files.Clear)
	go e.scanner.open() //nolint:errcheck // it starts while the first query waits for the store, and that query reports an error
	return e
}

// Ledger returns the ledger that the engine reads.
func (e *Engine) Ledger() *ledger.Ledger { return e.ledger }

// WithView is [ledger.Ledger.WithView] for a caller of the engine's other methods.
// No copy of a row outlasts the query that learns of its erasure, or of its day's expiry.
func (e *Engine) WithView(ctx context.Context, use func(*ledger.View) error) error {
	return e.ledger.WithView(ctx, func(v *ledger.View) error {
		defer e.idle.Reset(idleAfter)
		now := era{v.Epoch, v.Cutoff().Day()}
		if last := e.era.Swap(&now); last != nil && *last != now {
			e.clear()
		}
		defer func() {
			if *e.era.Load() != now { // a later query has cleared the copies, and this one may have made more
				e.clear()
			}
		}()
		return use(v)
	})
}

// era changes when rows are taken back or a day expires.
type era struct {
	epoch    string
	firstDay schema.Day
}

func (e *Engine) clear() {
	e.files.Clear()
	for _, t := range e.tables {
		t.mu.Lock()
		_ = t.empty() // it is no longer read, and the next load replaces it
		t.mu.Unlock()
	}
}

// KeepWarm checks and links the files of a ledger in a folder before queries need them, the newest first, until the context ends.
func (e *Engine) KeepWarm(ctx context.Context) {
	for e.ledger.Store().File("") != "" {
		_ = e.WithView(ctx, func(v *ledger.View) error { // a query that meets the same error reports it
			parts, err := v.Parts(ctx, schema.Activity, v.Retained(schema.Activity))
			e.files.Link(ctx, v, parts)
			return err
		})
		select {
		case <-time.After(idleAfter / 3):
		case <-ctx.Done():
			return
		}
	}
}

// Files returns the local copies of the ledger's parts.
func (e *Engine) Files() *filecache.Cache { return e.files }

// Close frees the memory and removes the local copies.
func (e *Engine) Close() error {
	e.idle.Stop()
	e.scanner.close()
	e.memory.close()
	return e.files.Close()
}

// Analyze runs a statement that may take long, over paths from [Engine.Files].
func (e *Engine) Analyze(ctx context.Context, s duck.Statement, visit func(duck.Chunk) error) error {
	if err := e.analyses.Acquire(ctx, 1); err != nil {
		return err
	}
	defer e.analyses.Release(1)
	return e.scan(ctx, s, visit)
}

// scan runs a statement over files, and keeps local paths out of its error.
func (e *Engine) scan(ctx context.Context, s duck.Statement, visit func(duck.Chunk) error) error {
	db, err := e.scanner.open()
	if err == nil {
		err = db.Query(ctx, s, visit)
	}
	if err != nil && strings.Contains(err.Error(), e.files.Folder()) {
		return errors.New(strings.ReplaceAll(err.Error(), e.files.Folder(), "$TMPDIR"))
	}
	return err
}

// database starts DuckDB when it is first needed.
type database struct {
	start func() (*duck.Database, error)

	mu     sync.Mutex
	db     *duck.Database
	closed bool
}

func newDatabase(options duck.Options, connections int, script string) *database {
	return &database{start: func() (*duck.Database, error) { return duck.Start(options, connections, script) }}
}

func (d *database) open() (db *duck.Database, err error) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.closed {
		return nil, duck.ErrClosed
	} else if d.db == nil {
		d.db, err = d.start()
	}
	return d.db, err
}

func (d *database) close() {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.db != nil {
		d.db.Close()
	}
	d.db, d.closed = nil, true
}
