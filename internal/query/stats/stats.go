// Package stats answers audit.stats from a ledger's rollups, and from the activity that they do not count yet or that a range cuts out of an hour.
package stats

import (
	"cmp"
	"context"
	"database/sql"
	"errors"
	"runtime"
	"slices"
	"sync"

	"github.com/auditlake/auditlake/internal/ledger"
	"github.com/auditlake/auditlake/internal/query/duck"
	"github.com/auditlake/auditlake/schema"
)

// Both fit in a Lambda function beside the query engine.
const (
	memoryBytes = 256 << 20
	folderBytes = 128 << 20
)

// Engine computes the statistics of one ledger. It is safe for concurrent use.
type Engine struct {
	ledger *ledger.Ledger
	// listed is the activity cap, which the figures ignore.
	listed int64

	mu     sync.Mutex
	closed bool
	folder *duck.Folder
	db     *sql.DB
}

// New starts nothing until the first call. The engine must be closed.
func New(l *ledger.Ledger, caps schema.Caps) *Engine {
	return &Engine{ledger: l, listed: caps.Activity}
}

func (e *Engine) start(ctx context.Context) error {
	e.mu.Lock()
	defer e.mu.Unlock()
	if e.closed {
		return errors.New("the statistics engine is closed")
	} else if e.db != nil {
		return nil
	}
	folder, err := duck.NewFolder(folderBytes)
	if err != nil {
		return err
	}
	connector, err := duck.Open(duck.Options{MemoryBytes: memoryBytes})
	if err != nil {
		return errors.Join(err, folder.Close())
	}
	db := sql.OpenDB(connector)
	db.SetMaxOpenConns(min(runtime.GOMAXPROCS(0), 4)) // queries share the memory limit
	if _, err := db.ExecContext(ctx, duck.Lockdown(folder.Path)); err != nil {
		return errors.Join(err, db.Close(), folder.Close())
	}
	e.folder, e.db = folder, db
	return nil
}

// Close frees the database and removes the temporary files.
func (e *Engine) Close() error {
	e.mu.Lock()
	defer e.mu.Unlock()
	if e.closed = true; e.db == nil {
		return nil
	}
	return errors.Join(e.db.Close(), e.folder.Close())
}

// Stats answers audit.stats. The parameters must be normalized.
func (e *Engine) Stats(ctx context.Context, p schema.StatsParams) (result schema.StatsResult, err error) {
	if err := e.start(ctx); err != nil {
		return result, err
	}
	asked := RangeOf(p.After, p.Before)
	err = e.ledger.WithView(ctx, func(v *ledger.View) error {
		times := asked.countable(v.Retains)
		listedFrom, err := e.listedFrom(ctx, v)
		if err != nil {
			return err
		}
		result = schema.StatsResult{RetainedFrom: listedFrom}
		if times.From != asked.From {
			result.Widened.After = &times.From
		}
		if times.To != asked.To {
			result.Widened.Before = &times.To
		}
		return e.withRollups(ctx, v, times, func(rollups string) (err error) {
			result.Rows, err = e.count(ctx, rollups, p)
			return err
		})
	})
	return result, err
}

// listedFrom returns a time before which retention or the cap hides every event.
func (e *Engine) listedFrom(ctx context.Context, v *ledger.View) (schema.Millis, error) {
	listed := v.Retained(schema.Activity)
	if listed.First = v.Heads[schema.Activity] - e.listed + 1; listed.First <= 1 {
		return listed.From, nil
	}
	parts, err := v.Parts(ctx, schema.Activity, listed)
	if len(parts) == 0 {
		return listed.From, err
	}
	return max(listed.From, slices.MinFunc(parts, func(a, b *ledger.Part) int { return cmp.Compare(a.Oldest, b.Oldest) }).Oldest), nil
}
