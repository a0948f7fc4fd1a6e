package query

import (
	"encoding/binary"
	"fmt"
	"slices"
	"unsafe"

	"github.com/auditlake/auditlake/internal/query/duck"
	"github.com/auditlake/auditlake/schema"
)

// Hit is a record that a query found, packed into about a third of the memory. Tables hold
// records in this form too, since DuckDB takes longer to return 35 columns than to find the rows.
type Hit struct {
	family schema.Family
	// packed has, for each of the family's columns that is not NULL, its index and then its number, or its text's length and bytes.
	packed []byte
}

func pack(dst []byte, family schema.Family, r *schema.Record) []byte {
	for i, column := range family.Columns() {
		if column.Type == schema.Text {
			dst = packText(dst, i, column.Text(r))
		} else if value := column.Int(r); value != nil {
			dst = packInt(dst, i, *value)
		}
	}
	return dst
}

func packInt(dst []byte, column int, value int64) []byte {
	return binary.AppendVarint(append(dst, byte(column)), value) //nolint:gosec // a family has few columns
}

func packText(dst []byte, column int, value string) []byte {
	if value == "" {
		return dst
	}
	return append(packInt(dst, column, int64(len(value))), value...)
}

// Read reads the record into r, which then shares the hit's memory.
func (h Hit) Read(r *schema.Record) {
	*r = schema.Record{Family: h.family}
	columns, numbers := h.family.Columns(), make([]int64, 0, 8)
	for rest := h.packed; len(rest) > 0; {
		column := columns[rest[0]]
		number, size := binary.Varint(rest[1:])
		if rest = rest[1+size:]; column.Type == schema.Text {
			column.SetText(r, unsafe.String(&rest[0], number)) //nolint:gosec // a hit never changes
			rest = rest[number:]
		} else {
			numbers = append(numbers, number)
			column.SetInt(r, &numbers[len(numbers)-1])
		}
	}
}

// hits gathers the rows of results.
type hits struct {
	family schema.Family
	found  []Hit
}

// add gives some rows one allocation. Pack appends one of them.
func (h *hits) add(rows, bytes int, pack func(dst []byte, row int) []byte) {
	h.found = slices.Grow(h.found, rows)
	all := make([]byte, 0, bytes)
	for row := range rows {
		start := len(all)
		all = pack(all, row)
		h.found = append(h.found, Hit{h.family, all[start:]})
	}
}

// usualBytes is enough for most packed records.
const usualBytes = 320

func (h *hits) addRecords(records []*schema.Record) {
	h.add(len(records), len(records)*usualBytes, func(dst []byte, row int) []byte { return pack(dst, h.family, records[row]) })
}

// addPacked takes rows from a table.
func (h *hits) addPacked(chunk duck.Chunk) error {
	records, bytes := &chunk.Columns[0], 0
	for row := range chunk.Rows {
		bytes += len(records.Text(row))
	}
	h.add(chunk.Rows, bytes, func(dst []byte, row int) []byte { return append(dst, records.Text(row)...) })
	return nil
}

// addColumns takes rows from files, whose first columns are the family's.
func (h *hits) addColumns(chunk duck.Chunk) error {
	columns := h.family.Columns()
	for i, column := range columns {
		if !chunk.Columns[i].Is(column.Type) {
			return fmt.Errorf("a file of %s has another type for the column %s", h.family, column.Name)
		}
	}
	h.add(chunk.Rows, chunk.Rows*usualBytes, func(dst []byte, row int) []byte {
		for i, column := range columns {
			switch values := &chunk.Columns[i]; {
			case values.IsNull(row):
			case column.Type == schema.Text:
				dst = packText(dst, i, values.Text(row))
			default:
				dst = packInt(dst, i, values.Int(row))
			}
		}
		return dst
	})
	return nil
}
