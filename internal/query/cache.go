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

	"github.com/auditlake/auditlake/internal/ledger"
	"github.com/auditlake/auditlake/internal/table"
	"github.com/auditlake/auditlake/schema"
)

// cache holds the parts that queries have read, by their hashes. A part never changes, so nothing in it can be stale.
type cache struct {
	ledger *ledger.Ledger
	budget int64
	// loading admits one query at a time to fetch parts, which bounds memory and fetches nothing twice.
	loading *semaphore.Weighted
	uses    atomic.Int64

	mu    sync.RWMutex
	parts map[ledger.Hash]*heldPart
	bytes int64
	// prunedFor is the generation of the view whose parts were last told from those that it had replaced.
	prunedFor int64
}

type heldPart struct {
	*table.Table
	bytes    int64
	lastUsed atomic.Int64
}

// held returns the tables of the parts, with nil for each that is not in memory.
func (c *cache) held(parts []*ledger.Part) []*table.Table {
	tables, use := make([]*table.Table, len(parts)), c.uses.Add(1)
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
func (c *cache) get(ctx context.Context, parts []*ledger.Part) ([]*table.Table, error) {
	if tables := c.held(parts); !slices.Contains(tables, nil) {
		return tables, nil
	}
	if err := c.loading.Acquire(ctx, 1); err != nil {
		return nil, err
	}
	defer c.loading.Release(1)
	tables := c.held(parts)
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(ledger.ParallelRequests)
	for i, p := range parts {
		if tables[i] == nil {
			group.Go(func() (err error) {
				if tables[i], err = c.ledger.Read(ctx, p); err == nil {
					c.add(p.Hash, tables[i])
				}
				return err
			})
		}
	}
	return tables, group.Wait()
}

// add makes room by dropping the parts that have gone unused for longest.
func (c *cache) add(hash ledger.Hash, rows *table.Table) {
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
		for _, p := range v.Parts(family) {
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
