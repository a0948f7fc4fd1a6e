package parquet

import (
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
	err = withReader(data, func(in *file.Reader) (err error) {
		if t, err = decode(in, family); err == nil {
			t.sort()
		}
		return err
	})
	return t, sum, err
}

func decode(in *file.Reader, family schema.Family) (*Table, error) {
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
	groups, size := make([]*file.RowGroupReader, in.NumRowGroups()), int64(0)
	for i := range groups {
		groups[i] = in.RowGroup(i)
		rows, bytes := groups[i].NumRows(), groups[i].ByteSize()
		if rows < 0 || rows > int64(maxRows-t.rows) || bytes < 0 || bytes > maxColumnBytes-size {
			return nil, errors.New("it is larger than any file of a ledger")
		}
		t.rows, size = t.rows+int(rows), size+bytes
	}
	reader := columnReader{Table: t, groups: groups, levels: make([]int16, t.rows)}
	var err error
	for i, stored := range in.MetaData().Schema.Columns() {
		switch column := schema.ColumnNamed(stored.Name()); {
		case column == nil:
			err = errForeignColumn
		case column.Type == schema.Text:
			err = reader.readTexts(i, column)
		default:
			err = reader.readNumbers(i, column)
		}
		if err != nil {
			return nil, err
		}
	}
	return t, nil
}

type columnReader struct {
	*Table
	groups []*file.RowGroupReader
	// levels holds 1 for each row that has a value.
	levels []int16
	values []parquet.ByteArray
}

var (
	errForeignColumn = errors.New("it has a column that no record has")
	errShortColumn   = errors.New("a column has fewer values than the file has rows")
)

// readChunks goes through a column's row groups. Read takes in some of the rows from one to just before another, and says how many.
func readChunks[Chunk file.ColumnChunkReader](groups []*file.RowGroupReader, column int, read func(chunk Chunk, from, to int) (int64, error)) error {
	row := 0
	for _, group := range groups {
		opened, err := group.Column(column)
		if err != nil {
			return err
		}
		chunk, isOfType := opened.(Chunk)
		if !isOfType {
			err = errForeignColumn
		}
		for end := row + int(group.NumRows()); err == nil && row < end; {
			var count int64
			if count, err = read(chunk, row, end); count == 0 {
				err = errors.Join(errShortColumn, err)
			}
			row += int(count)
		}
		if err := errors.Join(err, opened.Close()); err != nil {
			return err
		}
	}
	return nil
}

func (r *columnReader) readTexts(index int, column *schema.Column) error {
	if r.values == nil {
		r.values = make([]parquet.ByteArray, min(r.rows, 1024))
	}
	var texts *textBuilder
	err := readChunks(r.groups, index, func(chunk *file.ByteArrayColumnChunkReader, from, to int) (int64, error) {
		count, present, err := chunk.ReadBatchInPage(int64(min(len(r.values), to-from)), r.values, r.levels, nil)
		if present > 0 && texts == nil {
			texts = newTextBuilder(column, r.rows)
		}
		values := r.values
		for i, level := range r.levels[:count] {
			if level == 1 && present > 0 {
				texts.set(from+i, values[0])
				values = values[1:]
			}
		}
		return count, err
	})
	if texts != nil {
		r.texts = append(r.texts, texts.column())
	}
	return err
}

func (r *columnReader) readNumbers(index int, column *schema.Column) error {
	numbers, present := &numberColumn{Column: column, values: make([]int64, r.rows)}, 0
	if err := readChunks(r.groups, index, func(chunk *file.Int64ColumnChunkReader, from, to int) (int64, error) {
		count, values, err := chunk.ReadBatch(int64(to-from), numbers.values[present:], r.levels[from:], nil)
		present += values
		return count, err
	}); err != nil || present == 0 {
		return err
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
