package query

import (
	"context"
	"errors"
	"slices"

	"github.com/auditlake/auditlake/internal/ledger"
	"github.com/auditlake/auditlake/internal/query/duck"
)

// DuckDB returns a table's rows in their stored order, so a statement over rows that are stored
// newest first needs no ORDER BY of its own. That saves a third of its time, and lets it stop at its limit.

// sortAfter is how many statements sort for themselves before the table is sorted, which takes about as long as they have lost.
const sortAfter = 128

// run adds a step's matches if the table is at the view and holds the step's parts. Its other parts have no match in the step.
func (t *table) run(ctx context.Context, v *ledger.View, q Query, s step, limit int, found *[]Hit) (ran bool, err error) {
	if t.sorts.Load() >= sortAfter {
		if err := t.sort(); err != nil {
			return false, err
		}
	}
	t.mu.RLock()
	defer t.mu.RUnlock()
	if t.view != v || slices.ContainsFunc(s.parts, func(p *ledger.Part) bool { return !t.has(p) }) {
		return false, nil
	}
	// Each commit adds a part in the log, so a sort for the sake of those would not last.
	if q.AnyOrder = q.AnyOrder || t.inOrder(s.parts); !q.AnyOrder && !slices.ContainsFunc(s.parts, (*ledger.Part).InLog) {
		t.sorts.Add(1)
	}
	db, err := t.memory.open()
	if err != nil {
		return false, err
	}
	places := duck.Statement{SQL: "SELECT place FROM " + string(t.family)}
	return true, db.Query(ctx, q.newest(places, s.bounds(), limit, asHash), func(chunk duck.Chunk) error {
		*found = slices.Grow(*found, chunk.Rows)
		for row := range chunk.Rows {
			place := chunk.Columns[0].Int(row)
			*found = append(*found, t.records[place>>rowBits].at(int(place%(1<<rowBits))))
		}
		return nil
	})
}

// inOrder reports whether the parts are held, with all their rows stored newest first. It needs the mutex.
func (t *table) inOrder(parts []*ledger.Part) bool {
	return !slices.ContainsFunc(parts, func(p *ledger.Part) bool {
		part, held := t.held[p.Hash]
		return !held || len(parts) > 1 && part.number >= t.sorted
	})
}

// sort also frees the memory of deleted rows.
func (t *table) sort() error {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.sorts.Swap(0) < sortAfter || len(t.records) == 0 {
		return nil
	}
	if err := t.exec("CREATE OR REPLACE TABLE %s AS FROM %[1]s ORDER BY sequence DESC", t.family); err != nil {
		return errors.Join(err, t.empty())
	}
	t.sorted, t.deadBytes = int64(len(t.records)), 0
	return nil
}
