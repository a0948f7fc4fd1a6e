package parquet

import (
	"bytes"
	"crypto/sha256"
	"errors"
	"fmt"
	"strconv"

	"github.com/apache/arrow-go/v18/parquet"
	"github.com/apache/arrow-go/v18/parquet/file"

	"github.com/auditlake/auditlake/schema"
)

// Bounds far above anything that the ledger writes, so that a forged file cannot take all memory.
const (
	maxRows        = 1 << 22
	maxColumnBytes = 1 << 31
)

// NewerFormatError is the refusal of an object that a later version wrote.
type NewerFormatError struct{ Format int }

func (e *NewerFormatError) Error() string {
	return fmt.Sprintf("it has format %d, and this auditlake reads up to format %d: upgrade auditlake", e.Format, Format)
}

// CheckFormat refuses a format that is newer than this program's.
func CheckFormat(format int) error {
	switch {
	case format > Format:
		return &NewerFormatError{format}
	case format < 1:
		return errors.New("it names no format")
	}
	return nil
}

// Decode checks and reads a file that [Encode] wrote, and returns its checksum.
// Rows get the family unless the file has a column for it.
func Decode(data []byte, family schema.Family) (t *Table, sum [sha256.Size]byte, err error) {
	if sum, err = Checksum(data); err != nil {
		return nil, sum, err
	}
	defer func() {
		if cause := recover(); cause != nil { // the Parquet reader panics on some malformed input
			t, err = nil, fmt.Errorf("it is not valid Parquet: %v", cause)
		}
	}()
	t, err = decode(data, family)
	return t, sum, err
}

func decode(data []byte, family schema.Family) (*Table, error) {
	in, err := file.NewParquetReader(bytes.NewReader(data))
	if err != nil {
		return nil, err
	}
	defer in.Close()
	entry := func(key string) string {
		if value := in.MetaData().KeyValueMetadata().FindValue(key); value != nil {
			return *value
		}
		return ""
	}
	format, _ := strconv.Atoi(entry(formatKey))
	if err := CheckFormat(format); err != nil {
		return nil, err
	}
	t := &Table{Note: entry(noteKey), family: family}
	if in.NumRowGroups() == 0 {
		return t, nil
	}
	group := in.RowGroup(0)
	if in.NumRowGroups() > 1 || group.NumRows() > maxRows || group.ByteSize() > maxColumnBytes {
		return nil, errors.New("it is larger than any file of a ledger")
	}
	t.rows = int(group.NumRows())
	reader := columnReader{Table: t, levels: make([]int16, t.rows)}
	for i := range group.NumColumns() {
		chunk, err := group.Column(i)
		if err != nil {
			return nil, err
		}
		if err := errors.Join(reader.read(chunk), chunk.Close()); err != nil {
			return nil, err
		}
	}
	return t, nil
}

type columnReader struct {
	*Table
	levels []int16
	values []parquet.ByteArray
}

var errShortColumn = errors.New("a column has fewer values than the file has rows")

func (r *columnReader) read(chunk file.ColumnChunkReader) error {
	column := schema.ColumnNamed(chunk.Descriptor().Name())
	switch chunk := chunk.(type) {
	case *file.ByteArrayColumnChunkReader:
		if column != nil && column.Type == schema.Text {
			return r.readTexts(column, chunk)
		}
	case *file.Int64ColumnChunkReader:
		if column != nil && column.Type != schema.Text {
			return r.readNumbers(column, chunk)
		}
	}
	return errors.New("it has a column that no record has")
}

func (r *columnReader) readTexts(column *schema.Column, chunk *file.ByteArrayColumnChunkReader) error {
	if r.values == nil {
		r.values = make([]parquet.ByteArray, min(r.rows, 1024))
	}
	var texts *textBuilder
	for row := 0; row < r.rows; {
		count, _, err := chunk.ReadBatchInPage(int64(min(len(r.values), r.rows-row)), r.values, r.levels, nil)
		if err != nil || count == 0 {
			return errors.Join(errShortColumn, err)
		}
		values := r.values
		for _, level := range r.levels[:count] {
			if level == 1 {
				if texts == nil {
					texts = newTextBuilder(column, r.rows)
				}
				texts.set(row, values[0])
				values = values[1:]
			}
			row++
		}
	}
	if texts != nil {
		r.texts = append(r.texts, texts.column())
	}
	return nil
}

func (r *columnReader) readNumbers(column *schema.Column, chunk *file.Int64ColumnChunkReader) error {
	numbers := &numberColumn{Column: column, values: make([]int64, r.rows)}
	count, present, err := chunk.ReadBatch(int64(r.rows), numbers.values, r.levels, nil)
	if err != nil || int(count) != r.rows {
		return errors.Join(errShortColumn, err)
	}
	if present == 0 {
		return nil
	}
	if present < r.rows { // spread the values out to their rows, from the end so that none is overwritten
		numbers.present = make([]bool, r.rows)
		for row := r.rows - 1; row >= 0; row-- {
			if r.levels[row] == 1 {
				present--
				numbers.values[row], numbers.present[row] = numbers.values[present], true
			}
		}
	}
	r.numbers = append(r.numbers, numbers)
	return nil
}
