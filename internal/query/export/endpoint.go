package export

import (
	"cmp"
	"context"
	"slices"
	"strconv"

	"github.com/go-json-experiment/json"

	"github.com/auditlake/auditlake/internal/parquet"
	"github.com/auditlake/auditlake/schema"
)

// Search calls audit.activity.search.
type Search func(context.Context, *schema.SearchParams) ([]byte, error)

// heldPages is how many pages are in memory at a time.
const heldPages = 200

// FromEndpoint pages through a search. Pages come newest first, so they are held until the oldest has come.
// When there are too many to hold, it notes where they were, and fetches them again once the older ones are out.
func FromEndpoint(search Search) Source {
	return func(ctx context.Context, filters schema.Filters, after int64, emit func(Batch)) error {
		var state schema.LedgerState
		for ends := []int64{0}; len(ends) > 0; {
			last := len(ends) - 1
			held, err := search.descend(ctx, filters, after, ends[last])
			if err != nil {
				return err
			} else if ends[last] == 0 {
				state, ends[last] = held.ledger, held.ledger.Head
			}
			if held.rest > 0 {
				ends = append(ends, held.rest)
				continue
			}
			emit(Batch{Ledger: state, Through: ends[last], Events: held.oldestFirst})
			after, ends = ends[last], ends[:last]
		}
		return nil
	}
}

// descent is some pages, newest first.
type descent struct {
	pages  []*parquet.Table
	ledger schema.LedgerState
	// rest is the last sequence that is still to be fetched, if there was no room for all.
	rest int64
}

// descend fetches the matches after one sequence and up to another, or with zero up to the newest.
func (search Search) descend(ctx context.Context, filters schema.Filters, after, end int64) (d descent, err error) {
	for d.rest = end; len(d.pages) < heldPages; {
		params := schema.SearchParams{Filters: filters, Limit: schema.MaxListLimit}
		if d.rest > 0 {
			params.Cursor = strconv.FormatInt(d.rest+1, 10)
		}
		answer, err := search(ctx, &params)
		if err != nil {
			return d, err
		}
		var page schema.SearchResult
		if err := json.Unmarshal(answer, &page); err != nil {
			return d, schema.DescribeJSONError(err)
		}
		var records []*schema.Record
		newest := after
		for _, event := range slices.Backward(page.Events) {
			if event.Sequence > after {
				records, newest = append(records, &schema.Record{Event: event}), event.Sequence
			}
		}
		if d.pages == nil { // an endpoint that does not tell its head tells only of its matches
			d.ledger = schema.LedgerState{ID: page.Ledger.ID, Head: cmp.Or(page.Ledger.Head, newest)}
		}
		d.pages = append(d.pages, parquet.Of(schema.Activity, records))
		next, _ := schema.ParseCursor(page.NextCursor)
		if d.rest = next - 1; d.rest <= after {
			d.rest = 0
			break
		}
	}
	return d, nil
}

func (d *descent) oldestFirst(yield func(*schema.Record) bool) {
	var r schema.Record
	for _, page := range slices.Backward(d.pages) {
		for row := range page.Len() {
			if page.Row(row, &r); !yield(&r) {
				return
			}
		}
	}
}
