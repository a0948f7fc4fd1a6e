package query

import (
	"encoding/binary"
	"fmt"
	"slices"
	"unsafe"

	"github.com/auditlake/auditlake/internal/query/duck"
	"github.com/auditlake/auditlake/schema"
)

// Hit is a record that a query found, packed into about a third of the memory.
type Hit struct {
	family schema.Family
	// packed has, for each of the family's columns that is not NULL, its index and then its number, or its text's length and bytes.
	packed []byte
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

// sequence is the first column of every family.
func (h Hit) sequence() int64 {
	number, _ := binary.Varint(h.packed[1:])
	return number
}

// rows holds packed records of one family. It has no pointer for each, so the garbage collector need not look at it.
type rows struct {
	family schema.Family
	packed []byte
	ends   []int
}

func (rs *rows) at(row int) Hit {
	start := 0
	if row > 0 {
		start = rs.ends[row-1]
	}
	return Hit{rs.family, rs.packed[start:rs.ends[row]]}
}

// usualBytes is enough for most packed records.
const usualBytes = 320

func (rs *rows) addRecord(r *schema.Record) {
	for i, column := range rs.family.Columns() {
		if column.Type == schema.Text {
			rs.packed = packText(rs.packed, i, column.Text(r))
		} else if value := column.Int(r); value != nil {
			rs.packed = packInt(rs.packed, i, *value)
		}
	}
	rs.ends = append(rs.ends, len(rs.packed))
}

// addChunk takes rows from files. Indexes says which of the family's columns the chunk has.
func (rs *rows) addChunk(chunk duck.Chunk, indexes []int) error {
	columns := rs.family.Columns()
	for place, i := range indexes {
		if !chunk.Columns[place].Is(columns[i].Type) {
			return fmt.Errorf("a file of %s has another type for the column %s", rs.family, columns[i].Name)
		}
	}
	rs.packed = slices.Grow(rs.packed, chunk.Rows*usualBytes)
	for row := range chunk.Rows {
		for place, i := range indexes {
			switch values := &chunk.Columns[place]; {
			case values.IsNull(row):
			case columns[i].Type == schema.Text:
				rs.packed = packText(rs.packed, i, values.Text(row))
			default:
				rs.packed = packInt(rs.packed, i, values.Int(row))
			}
		}
		rs.ends = append(rs.ends, len(rs.packed))
	}
	return nil
}
