package query

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"sync"
	"sync/atomic"

	"golang.org/x/sync/errgroup"
	"golang.org/x/sync/semaphore"
	"golang.org/x/sync/singleflight"

	"github.com/auditlake/auditlake/internal/ledger"
	"github.com/auditlake/auditlake/internal/parquet"
	"github.com/auditlake/auditlake/schema"
)

// cache holds the parts that queries have read, by their hashes. A part never changes, so nothing in it can be stale.
type cache struct {
	ledger *ledger.Ledger
	budget int64
	// loading bounds the rows that are being fetched and decoded, and loads fetches nothing twice.
	loading *semaphore.Weighted
	loads   singleflight.Group
	uses    atomic.Int64

	mu    sync.RWMutex
	parts map[ledger.Hash]*heldPart
	bytes int64
	// prunedFor is the generation of the view whose parts were last told from those that it had replaced.
	prunedFor int64
}

type heldPart struct {
	*parquet.Table
	bytes    int64
	lastUsed atomic.Int64
}

// held returns the tables of the parts, with nil for each that is not in memory.
func (c *cache) held(parts []*ledger.Part) []*parquet.Table {
	tables, use := make([]*parquet.Table, len(parts)), c.uses.Add(1)
	c.mu.RLock()
	defer c.mu.RUnlock()
	for i, p := range parts {
		if part := c.parts[p.Hash]; part != nil {
			part.lastUsed.Store(use)
			tables[i] = part.Table
		}
	}
	return tables
}

// get returns the tables of the parts, and fetches together those that it lacks.
func (c *cache) get(ctx context.Context, parts []*ledger.Part) ([]*parquet.Table, error) {
	tables := c.held(parts)
	if !slices.Contains(tables, nil) {
		return tables, nil
	}
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(ledger.ParallelRequests)
	for i, p := range parts {
		if tables[i] == nil {
			group.Go(func() (err error) {
				tables[i], err = c.load(ctx, p)
				return err
			})
		}
	}
	return tables, group.Wait()
}

// A part counts for at least minLoadRows, which bounds the requests, and for at most a quarter of loadRows, so that a slow one leaves room.
const (
	loadRows    = 4 * rowsAtOnce
	minLoadRows = loadRows / (3 * ledger.ParallelRequests)
)

// load fetches a part, or waits for the query that is doing so. The fetch outlives a query that gives up, since others may want it.
func (c *cache) load(ctx context.Context, p *ledger.Part) (*parquet.Table, error) {
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	loaded := c.loads.DoChan(string(p.Hash[:]), func() (any, error) {
		if rows := c.held([]*ledger.Part{p})[0]; rows != nil {
			return rows, nil
		}
		ctx, weight := context.WithoutCancel(ctx), int64(min(max(p.Rows, minLoadRows), rowsAtOnce))
		_ = c.loading.Acquire(ctx, weight) // it fails only when its context ends
		defer c.loading.Release(weight)
		rows, err := c.ledger.Read(ctx, p)
		if err == nil {
			c.add(p.Hash, rows)
		}
		return rows, err
	})
	select {
	case result := <-loaded:
		return result.Val.(*parquet.Table), result.Err
	case <-ctx.Done():
		return nil, ctx.Err()
	}
}

// add makes room by dropping the parts that have gone unused for longest.
func (c *cache) add(hash ledger.Hash, rows *parquet.Table) {
	part := &heldPart{Table: rows, bytes: int64(rows.Size())}
	part.lastUsed.Store(c.uses.Add(1))
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.bytes+part.bytes > c.budget {
		for _, old := range slices.SortedFunc(maps.Keys(c.parts), func(a, b ledger.Hash) int {
			return cmp.Compare(c.parts[a].lastUsed.Load(), c.parts[b].lastUsed.Load())
		}) {
			if c.drop(old); c.bytes+part.bytes <= c.budget {
				break
			}
		}
	}
	c.parts[hash], c.bytes = part, c.bytes+part.bytes
}

func (c *cache) drop(hash ledger.Hash) {
	c.bytes -= c.parts[hash].bytes
	delete(c.parts, hash)
}

// prune drops the parts that a fold, an erasure or expiry has replaced.
func (c *cache) prune(v *ledger.View) {
	c.mu.RLock()
	done := c.prunedFor >= v.Generation
	c.mu.RUnlock()
	if done {
		return
	}
	live := map[ledger.Hash]bool{}
	for _, family := range schema.Families {
		parts, _ := v.Parts(context.Background(), family, ledger.Everything)
		for _, p := range parts {
			live[p.Hash] = true
		}
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	c.prunedFor = v.Generation
	for hash := range c.parts {
		if !live[hash] {
			c.drop(hash)
		}
	}
}
