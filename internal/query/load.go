package query

import (
	"context"
	"slices"

	"golang.org/x/sync/errgroup"

	"github.com/auditlake/auditlake/internal/duck"
	"github.com/auditlake/auditlake/internal/ledger"
	"github.com/auditlake/auditlake/internal/table"
)

// with calls use while the parts are in memory.
func (e *Engine) with(ctx context.Context, v *ledger.View, parts []*ledger.Part, use func(*duck.Conn) error) error {
	if done, err := e.ifHeld(v, parts, use); done {
		return err
	}
	if err := e.loading.Acquire(ctx, 1); err != nil {
		return err
	}
	defer e.loading.Release(1)
	// Only the holder of loading changes the cache, so it can read it without the lock.
	missing := e.cache.missing(v, parts)
	afresh := len(missing) > 0 && (e.cache.validity != validityOf(v) || e.cache.bytes > e.options.Memory)
	if afresh {
		missing = parts
	}
	tables := make([]*table.Table, len(missing))
	group, groupCtx := errgroup.WithContext(ctx)
	group.SetLimit(ledger.ParallelRequests)
	for i, p := range missing {
		group.Go(func() (err error) {
			tables[i], err = e.ledger.Read(groupCtx, p)
			return err
		})
	}
	if err := group.Wait(); err != nil {
		return err
	}
	if err := e.insert(v, afresh, missing, tables); err != nil {
		return err
	}
	e.mu.RLock()
	defer e.mu.RUnlock()
	return e.useDatabase(use)
}

func (e *Engine) ifHeld(v *ledger.View, parts []*ledger.Part, use func(*duck.Conn) error) (done bool, err error) {
	e.mu.RLock()
	defer e.mu.RUnlock()
	if len(e.cache.missing(v, parts)) > 0 {
		return false, nil
	}
	return true, e.useDatabase(use)
}

func (e *Engine) useDatabase(use func(*duck.Conn) error) error {
	db, err := e.database()
	if err != nil {
		return err
	}
	return db.use(use)
}

func (e *Engine) insert(v *ledger.View, afresh bool, parts []*ledger.Part, tables []*table.Table) error {
	e.mu.Lock()
	defer e.mu.Unlock()
	err := e.useDatabase(func(conn *duck.Conn) error {
		if afresh {
			e.cache = newCache(v)
		}
		for family, fields := range fields {
			from, values := int64(len(e.cache.families[family].slots)), make([][]int64, 2+len(fields))
			for i, p := range slices.Backward(parts) {
				if p.Family == family {
					e.cache.add(p, tables[i], values)
				}
			}
			if err := appendRows(conn, family, from, values); err != nil {
				return err
			}
		}
		return nil
	})
	if err != nil {
		e.cache = &cache{} // it no longer agrees with the database
	}
	return err
}
