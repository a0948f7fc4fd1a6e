package query

import (
	"context"
	"strconv"

	"github.com/go-json-experiment/json"

	"github.com/auditlake/auditlake/internal/api/rpc"
	"github.com/auditlake/auditlake/internal/ledger"
	"github.com/auditlake/auditlake/schema"
)

// ActivityQuery returns the query that normalized filters stand for.
func ActivityQuery(f schema.Filters) Query {
	q := Query{Family: schema.Activity, After: f.After, Before: f.Before}
	for _, c := range f.Conditions() {
		q.All = append(q.All, Match{Field{c.Column}, c.Values[0], c.Values[1:]})
	}
	return q
}

// List appends the answer of audit.activity.list, a [schema.ListResult].
func (e *Engine) List(ctx context.Context, dst []byte, p schema.ListParams) ([]byte, error) {
	return e.page(ctx, dst, p.Search(), schema.ShapeV1)
}

// LegacyList appends the answer of audit.list.
func (e *Engine) LegacyList(ctx context.Context, dst []byte, p schema.LegacyListParams) ([]byte, error) {
	return e.page(ctx, dst, (&schema.ListParams{LegacyListParams: p}).Search(), schema.ShapeLegacy)
}

// Search appends the answer of audit.activity.search, a [schema.SearchResult].
func (e *Engine) Search(ctx context.Context, dst []byte, p schema.SearchParams) ([]byte, error) {
	return e.page(ctx, dst, p, schema.ShapeFull)
}

func (e *Engine) page(ctx context.Context, dst []byte, p schema.SearchParams, shape schema.Shape) ([]byte, error) {
	q := ActivityQuery(p.Filters)
	q.Limit = int(p.Limit) + 1 // the extra row shows whether there is another page
	if p.Cursor != "" {
		q.Below, _ = schema.ParseCursor(p.Cursor)
	}
	if shape == schema.ShapeLegacy {
		q.None = []Match{{Field: Kind, Value: string(schema.KindMessage)}}
	}
	var hits []Hit
	var state schema.LedgerState
	if err := e.ledger.WithView(ctx, func(v *ledger.View) (err error) {
		state = schema.LedgerState{ID: v.ID, Head: v.Heads[schema.Activity]}
		hits, err = e.Select(ctx, v, q)
		return err
	}); err != nil {
		return dst, err
	}
	dst = append(dst, `{"events":[`...)
	var r schema.Record
	for i, hit := range hits[:min(len(hits), int(p.Limit))] {
		if i > 0 {
			dst = append(dst, ',')
		}
		hit.Read(&r)
		var err error
		if dst, err = rpc.Flush(ctx, r.AppendJSON(dst, shape)); err != nil {
			return dst, err
		}
	}
	dst = append(dst, ']')
	if len(hits) > int(p.Limit) {
		dst = append(strconv.AppendInt(append(dst, `,"nextCursor":"`...), r.Sequence, 10), '"')
	}
	if shape == schema.ShapeFull && state.ID != "" {
		text, _ := json.Marshal(state) // its id was read from JSON
		dst = append(append(dst, `,"ledger":`...), text...)
	}
	return append(dst, '}'), nil
}
