package query

import (
	"cmp"
	"math"
	"slices"
	"strings"
	"time"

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
	// The slots of its rows all lie in this range.
	slots slotRange
}

type slotRange struct{ first, last int64 }

func (r slotRange) with(other slotRange) slotRange {
	return slotRange{min(r.first, other.first), max(r.last, other.last)}
}

var noSlots = slotRange{math.MaxInt64, -1}

// heldRows holds a family's rows. DuckDB has them in the same order, so a rowid names a slot.
type heldRows struct {
	slots      []slot
	bySequence map[int64]int64
}

type slot struct {
	sequence int64
	part     *heldPart
	row      int
}

type word struct {
	code int64
	// rows counts the activity that has the value.
	rows int
}

// What a row and a word take beside their table, in Go and in DuckDB.
const (
	bytesPerRow  = 280
	bytesPerWord = 150
)

func newCache(v *ledger.View) *cache {
	c := &cache{validity: validityOf(v), parts: map[ledger.Hash]*heldPart{}, families: map[schema.Family]*heldRows{}, words: map[Match]*word{}}
	for family := range fields {
		c.families[family] = &heldRows{bySequence: map[int64]int64{}}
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
func (c *cache) code(m Match) int64 {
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

// slotsOf returns a range that has the rows of all the parts.
func (c *cache) slotsOf(parts []*ledger.Part) slotRange {
	slots := noSlots
	for _, p := range parts {
		slots = slots.with(c.parts[p.Hash].slots)
	}
	return slots
}

// newest returns the hits in the slots that have the highest sequences.
func (c *cache) newest(family schema.Family, indexes []int64, limit int) []Hit {
	slots := c.families[family].slots
	sequences := make([]int64, len(indexes))
	for i, index := range indexes {
		sequences[i] = slots[index].sequence
	}
	slices.Sort(sequences)
	hits := make([]Hit, 0, min(limit, len(indexes)))
	for _, index := range indexes {
		if s := &slots[index]; s.sequence >= sequences[len(sequences)-cap(hits)] {
			hits = append(hits, Hit{s.sequence, s.part.Table, s.row})
		}
	}
	slices.SortFunc(hits, func(a, b Hit) int { return cmp.Compare(b.Sequence, a.Sequence) })
	return hits
}

// add takes in a part, and appends each row that is new to the values of the family's DuckDB columns.
func (c *cache) add(p *ledger.Part, rows *table.Table, values [][]int64) {
	part, held := &heldPart{hash: p.Hash, Table: rows, rows: rows.Len(), slots: noSlots}, c.families[p.Family]
	c.parts[p.Hash] = part
	c.bytes += int64(rows.Size())
	type column struct {
		*schema.Column
		last Match
		word *word
	}
	var columns []column
	for _, field := range fields[p.Family] {
		columns = append(columns, column{schema.ColumnNamed(string(field)), Match{Field: field}, c.word(Match{Field: field})})
	}
	var r schema.Record
	for row := range rows.Len() {
		rows.Row(row, &r)
		index, known := held.bySequence[r.Sequence]
		if known {
			c.release(held.slots[index].part)
		} else {
			index, held.slots = int64(len(held.slots)), append(held.slots, slot{})
			held.bySequence[r.Sequence] = index
			c.bytes += bytesPerRow
			values[0], values[1] = append(values[0], r.Sequence), append(values[1], int64(r.OccurredAt))
			for i := range columns {
				column := &columns[i]
				if value := column.Text(&r); value != column.last.Value {
					column.last.Value = value
					column.word = c.word(column.last)
				}
				if values[2+i] = append(values[2+i], column.word.code); p.Family == schema.Activity {
					column.word.rows++
				}
			}
		}
		held.slots[index], part.slots = slot{r.Sequence, part, row}, part.slots.with(slotRange{index, index})
	}
}

func (c *cache) word(m Match) *word {
	w := c.words[m]
	if w == nil {
		w = &word{}
		if m.Value != "" {
			w.code = int64(len(c.words) + 1)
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
