package duck

import (
	"context"
	"errors"
	"unsafe"

	"github.com/duckdb/duckdb-go/v2/mapping"

	"github.com/auditlake/auditlake/schema"
)

// Chunk is some rows of a table or a result.
type Chunk struct {
	Rows    int
	Columns []Vector
}

// Vector is one column of a chunk, in DuckDB's memory.
type Vector struct {
	kind     mapping.Type
	data     unsafe.Pointer
	validity *[vectorSize / 64]uint64
}

// vectorSize is the most rows that DuckDB puts in a chunk.
const vectorSize = 2048

func (v *Vector) open(chunk mapping.DataChunk, column int) {
	vector := mapping.DataChunkGetVector(chunk, mapping.IdxT(column)) //nolint:gosec // not negative
	v.data, v.validity = mapping.VectorGetData(vector), (*[vectorSize / 64]uint64)(mapping.VectorGetValidity(vector))
}

// Is reports whether the vector holds values of that type.
func (v *Vector) Is(columnType schema.ColumnType) bool {
	switch columnType {
	case schema.Text:
		return v.kind == mapping.TypeVarchar
	case schema.Timestamp:
		return v.kind == mapping.TypeTimestampTZ
	default:
		return v.kind == mapping.TypeBigInt
	}
}

// IsNull reports whether a row has no value.
func (v *Vector) IsNull(row int) bool {
	return v.validity != nil && v.validity[row/64]>>(row%64)&1 == 0
}

// Int returns a row's integer, or its time in milliseconds. The row must have one.
func (v *Vector) Int(row int) int64 {
	if v.kind == mapping.TypeTimestampTZ {
		return (*[vectorSize]int64)(v.data)[row] / 1000
	}
	return (*[vectorSize]int64)(v.data)[row]
}

// SetInt is the reverse of [Vector.Int].
func (v *Vector) SetInt(row int, value int64) {
	if v.kind == mapping.TypeTimestampTZ {
		value = micros(schema.Millis(value))
	}
	(*[vectorSize]int64)(v.data)[row] = value
}

// text is the C API's duckdb_string_t. Up to 12 bytes follow the length, and a longer text is behind a pointer in the last 8.
type text struct {
	length uint32
	bytes  [12]byte
}

// Text returns a row's text, or "" for NULL. It shares the chunk's memory, so clone it to keep it.
//
//nolint:gosec // the C API documents the layout, and a call into C for each value would take longer than the query
func (v *Vector) Text(row int) string {
	if v.IsNull(row) {
		return ""
	}
	t := &(*[vectorSize]text)(v.data)[row]
	if int(t.length) <= len(t.bytes) {
		return unsafe.String(&t.bytes[0], t.length)
	}
	return unsafe.String(*(**byte)(unsafe.Pointer(&t.bytes[4])), t.length)
}

func readChunks(result *mapping.Result, visit func(Chunk) error) error {
	columns := make([]Vector, mapping.ColumnCount(result))
	for i := range columns {
		columns[i].kind = mapping.ColumnType(result, mapping.IdxT(i)) //nolint:gosec // not negative
	}
	for {
		chunk := mapping.FetchChunk(*result)
		if chunk.Ptr == nil {
			return nil
		}
		for i := range columns {
			columns[i].open(chunk, i)
		}
		err := visit(Chunk{int(mapping.DataChunkGetSize(chunk)), columns}) //nolint:gosec // at most vectorSize
		if mapping.DestroyDataChunk(&chunk); err != nil {
			return err
		}
	}
}

// Append adds rows to a table of integers and times. Fill must set every column of a chunk, which holds the rows from first on.
func (d *Database) Append(table string, rows int, fill func(first int, chunk Chunk)) error {
	return d.with(context.Background(), func(c *connection) error {
		var appender mapping.Appender
		defer mapping.AppenderDestroy(&appender)
		if mapping.AppenderCreate(c.Connection, "main", table, &appender) == mapping.StateError {
			return errors.New(mapping.AppenderError(appender))
		}
		types := make([]mapping.LogicalType, mapping.AppenderColumnCount(appender))
		columns := make([]Vector, len(types))
		for i := range types {
			types[i] = mapping.AppenderColumnType(appender, mapping.IdxT(i)) //nolint:gosec // not negative
			defer mapping.DestroyLogicalType(&types[i])
			columns[i].kind = mapping.GetTypeId(types[i])
		}
		chunk, state := mapping.CreateDataChunk(types), mapping.StateSuccess
		defer mapping.DestroyDataChunk(&chunk)
		for first := 0; first < rows && state == mapping.StateSuccess; first += vectorSize {
			mapping.DataChunkReset(chunk)
			for i := range columns {
				columns[i].open(chunk, i)
			}
			size := min(vectorSize, rows-first)
			fill(first, Chunk{size, columns})
			mapping.DataChunkSetSize(chunk, mapping.IdxT(size)) //nolint:gosec // not negative
			state = mapping.AppendDataChunk(appender, chunk)
		}
		if state == mapping.StateError || mapping.AppenderClose(appender) == mapping.StateError {
			return errors.New(mapping.AppenderError(appender))
		}
		return nil
	})
}
