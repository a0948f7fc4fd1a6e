// Package query finds a ledger's records by their fields, with DuckDB.
//
// A query reads only the parts whose sequences, times and id filters could
// match it, newest first, and stops when its page is full. What it has read
// stays in memory as dictionary-coded columns. DuckDB scans those, evaluates
// every filter, and answers with row numbers.
package query

import (
	"cmp"
	"context"
	"math"
	"slices"
	"sync"

	"golang.org/x/sync/semaphore"

	"github.com/auditlake/auditlake/internal/ledger"
	"github.com/auditlake/auditlake/internal/parquet"
	"github.com/auditlake/auditlake/schema"
)

// Options are an engine's limits.
type Options struct {
	Caps schema.Caps
	// Memory is the budget, in bytes, for the rows that are kept between queries.
	Memory int64
}

// Engine answers queries on one ledger. It is safe for concurrent use.
type Engine struct {
	ledger  *ledger.Ledger
	options Options
	// database starts in the background, while the first query waits for the store.
	database func() (*database, error)
	cache    *cache
}

// New returns an engine, which must be closed.
func New(l *ledger.Ledger, options Options) *Engine {
	e := &Engine{ledger: l, options: options, database: sync.OnceValues(openDatabase)}
	e.cache = &cache{ledger: l, budget: options.Memory, loading: semaphore.NewWeighted(loadRows), parts: map[ledger.Hash]*heldPart{}}
	go e.database() //nolint:errcheck // the first query reports it
	return e
}

// Ledger returns the ledger that the engine reads.
func (e *Engine) Ledger() *ledger.Ledger { return e.ledger }

// Close frees the database.
func (e *Engine) Close() error {
	db, err := e.database()
	if err == nil {
		db.close()
	}
	return err
}

// Match compares one field with a value.
type Match struct {
	Field Field
	Value string
	// Or holds further values that match too.
	Or []string
}

// Query selects retained records of one family.
type Query struct {
	Family schema.Family
	// Every match of All must hold, one of Any if there are any, and no match of None.
	All, Any, None []Match
	// After and Before bound the time, inclusively.
	After, Before *schema.Millis
	// Above and Below bound the sequence, exclusively. Zero is no bound.
	Above, Below int64
	// Limit is the number of newest matches to return. Zero means all.
	Limit int
	// Uncapped also looks at the records that the family's cap hides from the RPCs.
	Uncapped bool
}

// Hit is a record that a query found. It stays readable after the query.
type Hit struct {
	Sequence int64
	table    *parquet.Table
	row      int
}

// Read reads the record into r.
func (h Hit) Read(r *schema.Record) { h.table.Row(h.row, r) }

// bounds is what a query may see: times from oldest to newest, and sequences above floor and up to ceiling.
type bounds struct {
	oldest, newest schema.Millis
	floor, ceiling int64
}

func (e *Engine) boundsOf(v *ledger.View, q *Query) bounds {
	b := bounds{oldest: v.Cutoff(), newest: math.MaxInt64, floor: q.Above, ceiling: v.Heads[q.Family]}
	if !q.Uncapped {
		b.floor = max(b.floor, b.ceiling-e.options.Caps.Of(q.Family))
	}
	if q.Below > 0 {
		b.ceiling = min(b.ceiling, q.Below-1)
	}
	if q.After != nil {
		b.oldest = max(b.oldest, *q.After)
	}
	if q.Before != nil {
		b.newest = *q.Before
	}
	return b
}

// Candidates returns the parts that could hold a match, by descending last sequence.
func (e *Engine) Candidates(ctx context.Context, v *ledger.View, q Query) ([]*ledger.Part, error) {
	return q.candidates(ctx, v, e.boundsOf(v, &q))
}

func (q *Query) candidates(ctx context.Context, v *ledger.View, b bounds) ([]*ledger.Part, error) {
	parts, err := v.Parts(ctx, q.Family, ledger.Scope{From: b.oldest, To: b.newest, First: b.floor + 1, Last: b.ceiling})
	return slices.DeleteFunc(parts, func(p *ledger.Part) bool {
		mayMatch := func(m Match) bool {
			return p.MayHold(m.Field.column, m.Value) || slices.ContainsFunc(m.Or, func(value string) bool { return p.MayHold(m.Field.column, value) })
		}
		return p.Rows == 0 || slices.ContainsFunc(q.All, func(m Match) bool { return !mayMatch(m) }) || len(q.Any) > 0 && !slices.ContainsFunc(q.Any, mayMatch)
	}), err
}

// rowsAtOnce bounds the rows that one step of a query brings into memory.
const rowsAtOnce = 131_072

// Select returns the matches in a view, newest first by sequence. Call it within [ledger.Ledger.WithView].
//
// DuckDB is far quicker at returning all the matches in a range of sequences
// than at sorting out the newest, so the query steps down through ranges that should each just fill the page.
func (e *Engine) Select(ctx context.Context, v *ledger.View, q Query) ([]Hit, error) {
	e.cache.prune(v)
	b := e.boundsOf(v, &q)
	parts, err := q.candidates(ctx, v, b)
	if err != nil {
		return nil, err
	}
	limit := cmp.Or(q.Limit, math.MaxInt32)
	var hits []Hit
	for span := e.firstSpan(&q, parts, limit); len(parts) > 0 && b.ceiling > b.floor && len(hits) < limit; {
		b.ceiling = min(b.ceiling, parts[0].Last)
		step := b
		step.floor = max(b.floor, b.ceiling-span)
		count := 0
		for rows := 0; count < len(parts) && parts[count].Last > step.floor; count++ {
			if rows += parts[count].Rows; rows > rowsAtOnce && parts[count].Last < b.ceiling {
				step.floor = parts[count].Last
				break
			}
		}
		tables, err := e.cache.get(ctx, parts[:count])
		if err != nil {
			return nil, err
		}
		found, err := e.scan(parts[:count], tables, &q, step, limit-len(hits))
		if err != nil {
			return nil, err
		}
		if hits == nil {
			hits = found
		} else {
			hits = append(hits, found...)
		}
		b.ceiling = step.floor
		parts = slices.DeleteFunc(parts, func(p *ledger.Part) bool { return p.First > b.ceiling })
		span = spanFor(limit-len(hits), float64(len(found))/float64(step.ceiling-step.floor+1))
	}
	return hits, nil
}

// spanFor returns a number of sequences that should hold the wanted matches, with room to spare.
func spanFor(wanted int, density float64) int64 {
	if density == 1 {
		return int64(wanted)
	}
	return int64(min(1.5*float64(wanted+8)/density, schema.MaxSafeInteger))
}

func (e *Engine) firstSpan(q *Query, parts []*ledger.Part, limit int) int64 {
	span := spanFor(limit, e.density(q, parts))
	if len(parts) > 0 && q.Before != nil {
		span += parts[0].Last - parts[0].First // the newest rows of the first part are probably too late
	}
	return span
}

const (
	// unknownDensity makes a first, cold step read a few days.
	unknownDensity = 0.05
	// sampleRows is the size of a part that says something about the others.
	sampleRows = 1000
)

// density guesses the share of rows that match, from one part in memory. It only affects speed.
func (e *Engine) density(q *Query, parts []*ledger.Part) float64 {
	density := 1 / float64(1+len(q.None))
	if len(q.All) == 0 {
		return density
	}
	var sample *parquet.Table
	if i := slices.IndexFunc(parts, func(p *ledger.Part) bool { return p.Rows >= sampleRows }); i >= 0 {
		sample = e.cache.held(parts[i : i+1])[0]
	}
	for _, m := range q.All {
		switch {
		case m.Field.inFilter(q.Family) && (sample == nil || m.Field != SessionKey):
			return 0 // the filters have left few parts, so read them together
		case sample == nil:
			density *= unknownDensity
		default:
			density *= float64(m.lookup(sample).Rows) / float64(sample.Len())
		}
	}
	return density
}

// Load brings parts into memory together, which saves the round trips of later queries that need them in turn.
func (e *Engine) Load(ctx context.Context, parts []*ledger.Part) error {
	_, err := e.cache.get(ctx, parts)
	return err
}

// Holds reports whether the parts are all in memory.
func (e *Engine) Holds(parts []*ledger.Part) bool { return !slices.Contains(e.cache.held(parts), nil) }
