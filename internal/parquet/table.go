// Package parquet turns records into Parquet files and back, and holds decoded
// rows in columns, at about a quarter of the size of the records.
package parquet

import (
	"cmp"
	"slices"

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
}

// textColumn has no pointer per value, so the garbage collector need not look at it.
type textColumn struct {
	*schema.Column
	// Value i is data[ends[i-1]:ends[i]], and codes holds each row's i, or 0 for NULL.
	data  string
	ends  []uint32
	codes []uint32
}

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

var sequenceColumn, familyColumn = schema.ColumnNamed("sequence"), schema.ColumnNamed("family")

// sort undoes [cluster]. It leaves rows of several families as they are.
func (t *Table) sort() {
	i := slices.IndexFunc(t.numbers, func(c *numberColumn) bool { return c.Column == sequenceColumn })
	if i < 0 || slices.IsSorted(t.numbers[i].values) || slices.ContainsFunc(t.texts, func(c *textColumn) bool { return c.Column == familyColumn }) {
		return
	}
	order := OrderOf(t.numbers[i].values)
	for _, column := range t.texts {
		column.codes = inOrder(column.codes, order)
	}
	for _, column := range t.numbers {
		column.values, column.present = inOrder(column.values, order), inOrder(column.present, order)
	}
}

// OrderOf returns the places of some sequences, that of the least first.
func OrderOf(sequences []int64) []int {
	order := make([]int, len(sequences))
	for i := range order {
		order[i] = i
	}
	slices.SortStableFunc(order, func(a, b int) int { return cmp.Compare(sequences[a], sequences[b]) })
	return order
}

func inOrder[T any](values []T, order []int) []T {
	sorted := slices.Clone(values)
	for i := range sorted {
		sorted[i] = values[order[i]]
	}
	return sorted
}

// Find returns the first row with at least the sequence, and whether it has that one, in a table that is sorted by it.
func (t *Table) Find(sequence int64) (row int, found bool) {
	for _, numbers := range t.numbers {
		if numbers.Column == sequenceColumn {
			return slices.BinarySearch(numbers.values, sequence)
		}
	}
	return 0, false
}

// Size estimates the bytes of memory that the table holds.
func (t *Table) Size() int {
	size := len(t.Note)
	for _, column := range t.texts {
		size += len(column.data) + 4*(cap(column.ends)+len(column.codes)) + 120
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
