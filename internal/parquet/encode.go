package parquet

import (
	"bytes"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"unsafe"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/parquet"
	"github.com/apache/arrow-go/v18/parquet/file"
	pqschema "github.com/apache/arrow-go/v18/parquet/schema"

	"github.com/auditlake/auditlake/internal/parallel"
	"github.com/auditlake/auditlake/schema"
)

// Format is the version of everything that this program stores.
const Format = 2

const (
	formatKey   = "auditlake.format"
	noteKey     = "auditlake.note"
	checksumKey = "auditlake.checksum"
)

// Encode returns the records as a compact Parquet file with these columns, and the file's checksum.
func Encode(columns []*schema.Column, records []*schema.Record, note string) (data []byte, sum [sha256.Size]byte, err error) {
	return encode(columns, note, indexed(columns, records), cluster(records)...)
}

// EncodeMixed is for short-lived files of any families, which are only ever read whole. It leaves out unused columns.
func EncodeMixed(records []*schema.Record, note string) ([]byte, error) {
	columns := usedColumns(schema.Columns, records)
	data, _, err := encode(columns, note, quick(columns), records)
	return data, err
}

// encode starts a row group with each list of records.
func encode(columns []*schema.Column, note string, l layout, lists ...[]*schema.Record) (data []byte, sum [sha256.Size]byte, err error) {
	rows := 0
	for _, records := range lists {
		rows += len(records)
	}
	if rows < fewRows {
		l = plain()
	}
	var buffer bytes.Buffer
	buffer.Grow(len(note) + 2*rows*len(columns))
	out, err := newStream(&buffer, columns, l)
	for i := 0; i < len(lists) && err == nil; i++ {
		err = out.Write(lists[i])
	}
	if err != nil {
		return nil, sum, fmt.Errorf("encode Parquet: %w", err)
	}
	if err := errors.Join(
		out.file.AppendKeyValueMetadata(formatKey, strconv.Itoa(Format)),
		out.file.AppendKeyValueMetadata(noteKey, note),
		out.file.AppendKeyValueMetadata(checksumKey, blankChecksum),
		out.Close(),
	); err != nil {
		return nil, sum, fmt.Errorf("encode Parquet: %w", err)
	}
	sum, place := measure(buffer.Bytes())
	hex.Encode(place, sum[:])
	return buffer.Bytes(), sum, nil
}

// parquetSchema stands in for pqarrow.ToParquet, whose package would link gRPC into every gateway.
func parquetSchema(arrowSchema *arrow.Schema) (*pqschema.GroupNode, error) {
	var nodes pqschema.FieldList
	for _, field := range arrowSchema.Fields() {
		repetition, physical := parquet.Repetitions.Required, parquet.Types.Int64
		var logical pqschema.LogicalType = pqschema.NoLogicalType{}
		if field.Nullable {
			repetition = parquet.Repetitions.Optional
		}
		switch field.Type.ID() {
		case arrow.STRING:
			physical, logical = parquet.Types.ByteArray, pqschema.StringLogicalType{}
		case arrow.TIMESTAMP:
			logical = pqschema.NewTimestampLogicalType(true, pqschema.TimeUnitMillis)
		}
		node, err := pqschema.NewPrimitiveNodeLogical(field.Name, repetition, logical, physical, -1, -1)
		if err != nil {
			return nil, err
		}
		nodes = append(nodes, node)
	}
	return pqschema.NewGroupNode("schema", parquet.Repetitions.Required, nodes, -1)
}

// Records are wide, so they are read a few at a time, while they are in the processor's cache.
const rowsAtOnce = 256

func writeRowGroup(out *file.Writer, columns []*schema.Column, records []*schema.Record) error {
	group, err := out.AppendBufferedRowGroupChecked()
	if err != nil {
		return err
	}
	chunks, failures := make([]file.ColumnChunkWriter, len(columns)), make([]error, len(columns))
	for i := range chunks {
		if chunks[i], err = group.Column(i); err != nil {
			return err
		}
	}
	parallel.Ranges(len(columns), len(records), func(from, to int) {
		failures[from] = writeColumns(chunks[from:to], columns[from:to], records)
	})
	return errors.Join(append(failures, group.Close())...)
}

func writeColumns(chunks []file.ColumnChunkWriter, columns []*schema.Column, records []*schema.Record) (err error) {
	size := min(rowsAtOnce, len(records))
	levels, texts, numbers := make([]int16, size), make([]parquet.ByteArray, size), make([]int64, size)
	for batch := range slices.Chunk(records, size) {
		for i, column := range columns {
			levels, texts, numbers := levels[:len(batch)], texts[:0], numbers[:0]
			clear(levels)
			switch chunk := chunks[i].(type) {
			case *file.ByteArrayColumnChunkWriter:
				for row, r := range batch {
					if value := column.Text(r); value != "" {
						levels[row], texts = 1, append(texts, bytesOf(value))
					}
				}
				_, err = chunk.WriteBatch(texts, levels, nil)
			case *file.Int64ColumnChunkWriter:
				for row, r := range batch {
					if value := column.Int(r); value != nil {
						levels[row], numbers = 1, append(numbers, *value)
					}
				}
				_, err = chunk.WriteBatch(numbers, levels, nil)
			}
			if err != nil {
				return err
			}
		}
	}
	return nil
}

func bytesOf(text string) []byte {
	return unsafe.Slice(unsafe.StringData(text), len(text)) //nolint:gosec // the bytes are only read
}
