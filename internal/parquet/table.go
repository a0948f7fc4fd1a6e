// Package parquet turns records into Parquet files and back, and holds decoded
// rows in columns, at about a quarter of the size of the records.
package parquet

import (
	"math"
	"slices"
	"sync"

	"github.com/auditlake/auditlake/schema"
)

// Table is an immutable set of rows.
type Table struct {
	// Note is what the writer of the file put in its metadata.
	Note string

	family  schema.Family
	rows    int
	texts   []*textColumn
	numbers []*numberColumn

	timed      sync.Once
	timesOfDay []uint32
}

// textColumn has no pointer per value, so the garbage collector need not look at it.
type textColumn struct {
	*schema.Column
	// Value i is data[ends[i-1]:ends[i]], and codes holds each row's i, or 0 for NULL.
	data  string
	ends  []uint32
	codes []uint32

	indexed sync.Once
	words   map[string]wordCount
}

type wordCount struct{ code, rows uint32 }

type numberColumn struct {
	*schema.Column
	values []int64
	// present is nil when no row is NULL.
	present []bool
}

// Len returns the number of rows.
func (t *Table) Len() int { return t.rows }

// Row reads row i into r. The record shares the table's memory.
func (t *Table) Row(i int, r *schema.Record) {
	*r = schema.Record{Family: t.family}
	for _, column := range t.texts {
		if code := column.codes[i]; code != 0 {
			column.SetText(r, column.data[column.ends[code-1]:column.ends[code]])
		}
	}
	for _, column := range t.numbers {
		if column.present == nil || column.present[i] {
			column.SetInt(r, &column.values[i])
		}
	}
}

// Records returns every row.
func (t *Table) Records() []*schema.Record {
	records, pointers := make([]schema.Record, t.rows), make([]*schema.Record, t.rows)
	for i := range records {
		t.Row(i, &records[i])
		pointers[i] = &records[i]
	}
	return pointers
}

var sequenceColumn, timeColumn = schema.ColumnNamed("sequence"), schema.ColumnNamed("occurred_at")

// Sequences returns the sequence of each row.
func (t *Table) Sequences() []int64 { return t.required(sequenceColumn) }

// TimesOfDay returns the milliseconds from the start of each row's day to its time.
func (t *Table) TimesOfDay() []uint32 {
	t.timed.Do(func() {
		t.timesOfDay = make([]uint32, t.rows)
		for i, at := range t.required(timeColumn) {
			t.timesOfDay[i] = uint32(schema.Millis(at) - schema.Millis(at).Day().Start()) //nolint:gosec // less than a day
		}
	})
	return t.timesOfDay
}

func (t *Table) required(column *schema.Column) []int64 {
	for _, numbers := range t.numbers {
		if numbers.Column == column {
			return numbers.values
		}
	}
	return nil
}

// Word is a value as one table codes it.
type Word struct {
	// Codes holds each row's code, which is 0 for NULL. It is nil if every row is NULL.
	Codes []uint32
	// Code is the value's, and Rows counts the rows that have it.
	Code uint32
	Rows int
}

// Lookup finds a value in the dictionary of a text column that is not unique.
func (t *Table) Lookup(column *schema.Column, value string) Word {
	word := Word{Code: math.MaxUint32}
	for _, texts := range t.texts {
		if texts.Column == column {
			texts.indexed.Do(texts.index)
			if word.Codes = texts.codes; texts.words[value].rows > 0 {
				word.Code, word.Rows = texts.words[value].code, int(texts.words[value].rows)
			}
		}
	}
	return word
}

func (c *textColumn) index() {
	rows := make([]uint32, len(c.ends))
	for _, code := range c.codes {
		rows[code]++
	}
	c.words = make(map[string]wordCount, len(c.ends))
	for code := uint32(1); int(code) < len(c.ends); code++ {
		c.words[c.data[c.ends[code-1]:c.ends[code]]] = wordCount{code, rows[code]}
	}
}

// Find returns the first row with at least the sequence, and whether it has that one, in a table that is sorted by it.
func (t *Table) Find(sequence int64) (row int, found bool) {
	return slices.BinarySearch(t.Sequences(), sequence)
}

// Size estimates the bytes of memory that the table holds.
func (t *Table) Size() int {
	size := len(t.Note) + 4*t.rows
	for _, column := range t.texts {
		size += len(column.data) + 4*(cap(column.ends)+len(column.codes)) + 120
		if !column.Unique {
			size += 40 * len(column.ends) // should it be looked up
		}
	}
	return size + len(t.numbers)*(9*t.rows+64)
}

// Of holds records of one family as a table.
func Of(family schema.Family, records []*schema.Record) *Table {
	t := &Table{family: family, rows: len(records)}
	for _, column := range usedColumns(family.Columns(), records) {
		if column.Type == schema.Text {
			texts := newTextBuilder(column, len(records))
			for row, r := range records {
				if value := column.Text(r); value != "" {
					texts.set(row, bytesOf(value))
				}
			}
			t.texts = append(t.texts, texts.column())
			continue
		}
		numbers := &numberColumn{column, make([]int64, len(records)), make([]bool, len(records))}
		for row, r := range records {
			if value := column.Int(r); value != nil {
				numbers.values[row], numbers.present[row] = *value, true
			}
		}
		t.numbers = append(t.numbers, numbers)
	}
	return t
}

// usedColumns leaves out the columns that are NULL in every record.
func usedColumns(columns []*schema.Column, records []*schema.Record) []*schema.Column {
	unused := slices.Clone(columns)
	for batch := range slices.Chunk(records, rowsAtOnce) {
		unused = slices.DeleteFunc(unused, func(column *schema.Column) bool {
			return slices.ContainsFunc(batch, func(r *schema.Record) bool { return !column.IsNull(r) })
		})
	}
	return slices.DeleteFunc(slices.Clone(columns), func(column *schema.Column) bool { return !column.Required && slices.Contains(unused, column) })
}

// textBuilder stores each distinct value of a column once.
type textBuilder struct {
	textColumn
	bytes    []byte
	known    map[string]uint32
	previous uint32
}

func newTextBuilder(column *schema.Column, rows int) *textBuilder {
	return &textBuilder{textColumn: textColumn{Column: column, ends: []uint32{0}, codes: make([]uint32, rows)}, known: map[string]uint32{}}
}

func (b *textBuilder) set(row int, value []byte) {
	code := b.previous
	if code == 0 || string(b.bytes[b.ends[code-1]:b.ends[code]]) != string(value) {
		code = b.known[string(value)]
	}
	if code == 0 {
		code = uint32(len(b.ends)) //nolint:gosec // rows are bounded by maxRows
		b.bytes = append(b.bytes, value...)
		b.ends = append(b.ends, uint32(len(b.bytes))) //nolint:gosec // bounded by maxColumnBytes
		if !b.Unique {
			b.known[string(value)] = code
		}
	}
	b.codes[row], b.previous = code, code
}

func (b *textBuilder) column() *textColumn {
	return &textColumn{Column: b.Column, data: string(b.bytes), ends: slices.Clone(b.ends), codes: b.codes}
}
