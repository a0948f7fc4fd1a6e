package query

import (
	"context"
	"io"
	"strconv"

	"github.com/go-json-experiment/json"

	"github.com/auditlake/auditlake/internal/access"
	"github.com/auditlake/auditlake/internal/ledger"
	"github.com/auditlake/auditlake/schema"
)

// ActivityQuery returns the query that normalized filters stand for.
func ActivityQuery(f schema.Filters) Query {
	return Query{Family: schema.Activity, All: f.Conditions(), After: f.After, Before: f.Before}
}

// List writes the answer of audit.activity.list, a [schema.ListResult], an event at a time.
func (e *Engine) List(ctx context.Context, out io.Writer, p schema.ListParams) error {
	return e.page(ctx, out, p.Search(), schema.ShapeV1)
}

// LegacyList writes the answer of audit.list.
func (e *Engine) LegacyList(ctx context.Context, out io.Writer, p schema.LegacyListParams) error {
	return e.page(ctx, out, (&schema.ListParams{LegacyListParams: p}).Search(), schema.ShapeLegacy)
}

// Search writes the answer of audit.activity.search, a [schema.SearchResult]. No cap applies to it.
func (e *Engine) Search(ctx context.Context, out io.Writer, p schema.SearchParams) error {
	return e.page(ctx, out, p, schema.ShapeFull)
}

func (e *Engine) page(ctx context.Context, out io.Writer, p schema.SearchParams, shape schema.Shape) error {
	q := ActivityQuery(p.Filters)
	q.Capped, q.shown = shape != schema.ShapeFull, true
	q.Limit = int(p.Limit) + 1 // the extra row shows whether there is another page
	if p.Cursor != "" {
		q.Below, _ = schema.ParseCursor(p.Cursor)
	}
	if shape == schema.ShapeLegacy {
		q.All = append(q.All, NoMessage)
	}
	var hits []Hit
	var state schema.LedgerState
	if err := e.WithView(ctx, func(v *ledger.View) (err error) {
		if state.ID = v.ID; access.Origins(ctx) == nil {
			state.Head = v.Heads[schema.Activity]
		}
		hits, err = e.Select(ctx, v, q)
		return err
	}); err != nil {
		return err
	}
	text := append(make([]byte, 0, 1024), `{"events":[`...)
	var r schema.Record
	for i, hit := range hits[:min(len(hits), int(p.Limit))] {
		if i > 0 {
			text = append(text, ',')
		}
		hit.Read(&r)
		text = r.AppendJSON(text, shape)
		if _, err := out.Write(text); err != nil {
			return err
		}
		text = text[:0]
	}
	text = append(text, ']')
	if len(hits) > int(p.Limit) {
		text = append(strconv.AppendInt(append(text, `,"nextCursor":"`...), r.Sequence, 10), '"')
	}
	if shape == schema.ShapeFull && state.ID != "" {
		encoded, _ := json.Marshal(state) // its id was read from JSON
		text = append(append(text, `,"ledger":`...), encoded...)
	}
	_, err := out.Write(append(text, '}'))
	return err
}
