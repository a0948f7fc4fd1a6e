package query

import (
	"bytes"
	"context"
	"errors"
	"math"
	"slices"

	"github.com/auditlake/auditlake/internal/ledger"
	"github.com/auditlake/auditlake/internal/query/duck"
	"github.com/auditlake/auditlake/internal/query/filecache"
	"github.com/auditlake/auditlake/schema"
)

// coldSteps is how many of a family's steps read files before its table is used. Loading
// a part takes several times as long as scanning it, which a single command would not get back.
const coldSteps = 4

func (t *table) isWarm() bool { return t != nil && t.steps.Load() > coldSteps }

// runOnTable runs as much of a step as is within the reach of the family's table, and returns that. It first loads what the table lacks.
func (e *Engine) runOnTable(ctx context.Context, v *ledger.View, q *Query, s step, limit int, found *[]Hit) (covered step, ran bool, err error) {
	t := e.tables[q.Family]
	if t == nil || !t.canMatch(q) || t.steps.Add(1) <= coldSteps {
		return s, false, nil
	}
	if far := slices.IndexFunc(s.parts, func(p *ledger.Part) bool { return !t.reaches(v, p.Last) || int64(p.Rows) > t.reach.Load() }); far >= 0 {
		var near bool
		if s, near = s.cut(far); !near {
			return s, false, nil
		}
	}
	if ran, err = t.run(ctx, v, *q, s, limit, found); ran || err != nil {
		return s, ran, err
	}
	if err := e.load(ctx, t, v, s.parts); errors.Is(err, duck.ErrOutOfMemory) {
		t.reach.Store(t.reach.Load() / 2)
	} else if err != nil {
		return s, false, err
	}
	ran, err = t.run(ctx, v, *q, s, limit, found)
	return s, ran, err
}

// load brings a table to a view and gives it some parts, unless it has gone on to a later view. It holds no lock while it waits for the store.
func (e *Engine) load(ctx context.Context, t *table, v *ledger.View, parts []*ledger.Part) error {
	missing, err := t.moveTo(ctx, v, parts)
	if err != nil {
		return err
	}
	return e.files.With(ctx, v, stored(missing), func([]filecache.Files) error {
		for _, p := range missing {
			if err := e.loadPart(ctx, t, v, p); err != nil {
				return err
			}
		}
		return nil
	})
}

// loadPart lets one query at a time load a part, since many will want the same.
func (e *Engine) loadPart(ctx context.Context, t *table, v *ledger.View, p *ledger.Part) error {
	if err := t.loading.Acquire(ctx, 1); err != nil {
		return err
	}
	defer t.loading.Release(1)
	t.mu.RLock()
	wanted := t.view == v && !t.has(p)
	if t.mu.RUnlock(); !wanted {
		return nil
	}
	all, err := e.rowsOf(ctx, v, p)
	t.mu.Lock()
	defer t.mu.Unlock()
	if err != nil || t.view != v {
		return err
	}
	return t.add(p, all)
}

// moveTo returns those of the parts that the table is then to load.
func (t *table) moveTo(ctx context.Context, v *ledger.View, parts []*ledger.Part) (missing []*ledger.Part, err error) {
	scope := ledger.Everything
	scope.First, scope.Last = math.MaxInt64, 0
	t.mu.RLock()
	for _, part := range t.held {
		scope.First, scope.Last = min(scope.First, part.last), max(scope.Last, part.last)
	}
	moved := t.view == v
	t.mu.RUnlock()
	var kept []*ledger.Part
	if !moved && scope.First <= scope.Last {
		if kept, _ = v.Parts(ctx, t.family, scope); ctx.Err() != nil { // after any other failure the table starts again
			return nil, ctx.Err()
		}
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	switch {
	case t.view == v:
	case moved, t.view != nil && v.Number < t.view.Number && v.At <= t.view.At:
		return nil, nil
	default:
		err = t.follow(v, kept)
	}
	return slices.DeleteFunc(slices.Clone(parts), t.has), err
}

// rowsOf returns all of a part's rows.
func (e *Engine) rowsOf(ctx context.Context, v *ledger.View, p *ledger.Part) (all *rows, err error) {
	all = &rows{family: p.Family, packed: make([]byte, 0, p.Rows*usualBytes), ends: make([]int, 0, p.Rows)}
	if p.InLog() {
		var records []*schema.Record
		records, err = e.ledger.Records(ctx, p)
		for _, r := range records {
			all.addRecord(r)
		}
	} else {
		err = e.runOnFiles(ctx, v, &Query{Family: p.Family, AnyOrder: true}, step{ledger.Everything, []*ledger.Part{p}}, 0, all.addChunk)
	}
	all.packed = bytes.Clone(all.packed) // without the room to spare
	return all, err
}
