package query

import (
	"cmp"
	"context"
	"database/sql/driver"
	"slices"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/auditlake/auditlake/internal/ledger"
	"github.com/auditlake/auditlake/internal/table"
	"github.com/auditlake/auditlake/schema"
)

// cache holds the rows that queries have read. A row never changes, so new
// commits only add to it, and it is dropped whole when it is full or rows are taken back.
type cache struct {
	validity
	parts    map[ledger.Hash]*heldPart
	families map[schema.Family]*heldRows
	// words numbers the values of fields, so that DuckDB compares integers.
	words map[Match]*word
	bytes int64
}

// validity is what must be the same for two views to share a cache.
type validity struct {
	epoch         string
	expiredBefore schema.Day
	// day drops expired rows daily, even where no maintenance runs.
	day schema.Day
}

func validityOf(v *ledger.View) validity {
	return validity{v.Epoch, v.ExpiredBefore, v.Cutoff().Add(-12 * time.Hour).Day()}
}

type heldPart struct {
	hash ledger.Hash
	*table.Table
	// rows counts the slots that point here. A row's slot moves to the newest part that holds it.
	rows int
}

// heldRows holds a family's rows. A slot's index is the row's rowid in DuckDB.
type heldRows struct {
	slots      []slot
	bySequence map[int64]int32
}

type slot struct {
	sequence int64
	part     *heldPart
	row      int
}

type word struct {
	code int32
	// rows counts the activity that has the value.
	rows int
}

// What a row and a word take beside their table, in Go and in DuckDB.
const (
	bytesPerRow  = 130
	bytesPerWord = 150
)

func newCache(v *ledger.View) *cache {
	c := &cache{validity: validityOf(v), parts: map[ledger.Hash]*heldPart{}, families: map[schema.Family]*heldRows{}, words: map[Match]*word{}}
	for family := range fields {
		c.families[family] = &heldRows{bySequence: map[int64]int32{}}
	}
	return c
}

func (c *cache) missing(v *ledger.View, parts []*ledger.Part) (missing []*ledger.Part) {
	valid := c.validity == validityOf(v)
	for _, p := range parts {
		if !valid || c.parts[p.Hash] == nil {
			missing = append(missing, p)
		}
	}
	return missing
}

// code returns the number of a value. An absent field is 0, and a value that no row has is -1.
func (c *cache) code(m Match) int32 {
	if w := c.words[m]; w != nil {
		return w.code
	}
	return -1
}

// unknownDensity makes a first, cold step read a few days.
const unknownDensity = 0.05

// density guesses the share of rows that match, from those in memory. It only affects speed.
func (c *cache) density(q *Query) float64 {
	density := 1.0
	if len(q.None) > 0 {
		density = 0.5
	}
	for _, m := range q.All {
		switch w := c.words[m]; {
		case m.Field.inFilter(q.Family) && (w == nil || m.Field != SessionKey):
			return 0
		case w == nil || w.rows == 0:
			density *= unknownDensity
		default:
			density *= float64(w.rows) / float64(len(c.families[schema.Activity].slots)+1)
		}
	}
	return density
}

// newest returns the hits in the slots that have the highest sequences.
func (c *cache) newest(family schema.Family, indexes []int32, limit int) []Hit {
	if len(indexes) == 0 {
		return nil
	}
	slots := c.families[family].slots
	slices.SortFunc(indexes, func(a, b int32) int { return cmp.Compare(slots[a].sequence, slots[b].sequence) })
	hits := make([]Hit, min(limit, len(indexes)))
	for i := range hits {
		s := &slots[indexes[len(indexes)-1-i]]
		hits[i] = Hit{s.sequence, s.part.Table, s.row}
	}
	return hits
}

// add takes in a part, and passes each row that is new to insert, as the values of its DuckDB columns.
func (c *cache) add(p *ledger.Part, rows *table.Table, insert func(...driver.Value) error) error {
	part, held := &heldPart{hash: p.Hash, Table: rows, rows: rows.Len()}, c.families[p.Family]
	c.parts[p.Hash] = part
	c.bytes += int64(rows.Size())
	type column struct {
		*schema.Column
		last Match
		word *word
	}
	var columns []column
	for _, field := range fields[p.Family] {
		columns = append(columns, column{schema.ColumnNamed(string(field)), Match{Field: field}, &word{}})
	}
	values := make([]driver.Value, 2+len(columns))
	var r schema.Record
	for row := range rows.Len() {
		rows.Row(row, &r)
		if index, known := held.bySequence[r.Sequence]; known {
			c.release(held.slots[index].part)
			held.slots[index] = slot{r.Sequence, part, row}
			continue
		}
		held.bySequence[r.Sequence] = int32(len(held.slots)) //nolint:gosec // the memory budget bounds it
		held.slots = append(held.slots, slot{r.Sequence, part, row})
		c.bytes += bytesPerRow
		values[0], values[1] = r.Sequence, int64(r.OccurredAt)
		for i := range columns {
			column := &columns[i]
			if value := column.Text(&r); value != column.last.Value || values[2+i] == nil {
				column.last.Value = value
				column.word = c.word(column.last)
				values[2+i] = column.word.code
			}
			if p.Family == schema.Activity {
				column.word.rows++
			}
		}
		if err := insert(values...); err != nil {
			return err
		}
	}
	return nil
}

func (c *cache) word(m Match) *word {
	w := c.words[m]
	if w == nil {
		w = &word{}
		if m.Value != "" {
			w.code = int32(len(c.words) + 1) //nolint:gosec // the memory budget bounds it
		}
		m.Value = strings.Clone(m.Value) // or it would keep its whole table alive
		c.words[m] = w
		c.bytes += int64(bytesPerWord + len(m.Value))
	}
	return w
}

func (c *cache) release(part *heldPart) {
	if part.rows--; part.rows == 0 {
		if c.parts[part.hash] == part {
			delete(c.parts, part.hash)
		}
		c.bytes -= int64(part.Size())
	}
}

// with calls use while the parts are in memory.
func (e *Engine) with(ctx context.Context, v *ledger.View, parts []*ledger.Part, use func(*database) error) error {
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
	if err := e.insert(ctx, v, afresh, missing, tables); err != nil {
		return err
	}
	e.mu.RLock()
	defer e.mu.RUnlock()
	return e.useDatabase(use)
}

func (e *Engine) ifHeld(v *ledger.View, parts []*ledger.Part, use func(*database) error) (done bool, err error) {
	e.mu.RLock()
	defer e.mu.RUnlock()
	if len(e.cache.missing(v, parts)) > 0 {
		return false, nil
	}
	return true, e.useDatabase(use)
}

func (e *Engine) useDatabase(use func(*database) error) error {
	db, err := e.database()
	if err != nil {
		return err
	}
	return use(db)
}

func (e *Engine) insert(ctx context.Context, v *ledger.View, afresh bool, parts []*ledger.Part, tables []*table.Table) error {
	ctx = context.WithoutCancel(ctx) // stopping halfway would cost every other query its cache
	e.mu.Lock()
	defer e.mu.Unlock()
	err := e.useDatabase(func(db *database) error {
		if afresh {
			if err := db.clear(ctx); err != nil {
				return err
			}
			e.cache = newCache(v)
		}
		return db.appendTo(ctx, func(insertInto func(schema.Family) func(...driver.Value) error) error {
			for i, p := range slices.Backward(parts) {
				if err := e.cache.add(p, tables[i], insertInto(p.Family)); err != nil {
					return err
				}
			}
			return nil
		})
	})
	if err != nil {
		e.cache = &cache{} // it no longer agrees with the database
	}
	return err
}
