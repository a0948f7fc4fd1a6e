package parquet

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"errors"
	"fmt"
	"slices"

	"github.com/apache/arrow-go/v18/parquet"
	"github.com/apache/arrow-go/v18/parquet/file"
	"github.com/apache/arrow-go/v18/parquet/metadata"

	"github.com/auditlake/auditlake/schema"
)

// withReader turns the panics of the Parquet reader, which it has on some malformed input, into errors.
func withReader(data []byte, use func(*file.Reader) error) (err error) {
	defer func() {
		if cause := recover(); cause != nil {
			err = fmt.Errorf("it is not valid Parquet: %v", cause)
		}
	}()
	in, err := file.NewParquetReader(bytes.NewReader(data))
	if err != nil {
		return err
	}
	defer in.Close()
	return use(in)
}

// Filled tells for each of a file's columns whether its statistics let it hold a value. It reads only the footer.
func Filled(data []byte) map[string]bool {
	filled := map[string]bool{}
	_ = withReader(data, func(in *file.Reader) error { // whoever reads the rows reports any damage
		for i, column := range in.MetaData().Schema.Columns() {
			empty := true
			for _, group := range in.MetaData().RowGroups {
				statistics := group.Columns[i].MetaData.Statistics
				empty = empty && statistics != nil && statistics.GetNullCount() == group.NumRows
			}
			filled[column.Name()] = !empty
		}
		return nil
	})
	return filled
}

var errIndex = errors.New("its statistics or Bloom filters do not match its rows, so queries could miss some")

// DecodeChecked is [Decode] for a file whose checksum is known to be right. It also holds
// the statistics and Bloom filters, by which readers skip rows, against the rows.
func DecodeChecked(data []byte, family schema.Family) (t *Table, err error) {
	err = withReader(data, func(in *file.Reader) (err error) {
		if t, err = decode(in, family); err == nil {
			err = checkIndex(in, t.Records())
			t.sort()
		}
		return err
	})
	return t, err
}

func checkIndex(in *file.Reader, records []*schema.Record) error {
	for g, group := range in.MetaData().RowGroups {
		filters, err := in.GetBloomFilterReader().RowGroup(g)
		if err != nil {
			return err
		}
		rows := records[:group.NumRows]
		records = records[len(rows):]
		for i, stored := range in.MetaData().Schema.Columns() {
			var index chunkIndex
			if s := group.Columns[i].MetaData.Statistics; s != nil {
				index = chunkIndex{nulls: s.NullCount, least: [][]byte{s.Min, s.MinValue}, most: [][]byte{s.Max, s.MaxValue}}
			}
			if index.filter, err = filters.GetColumnBloomFilter(i); err != nil {
				return err
			} else if !index.describes(schema.ColumnNamed(stored.Name()), rows) {
				return errIndex
			}
		}
	}
	return nil
}

// chunkIndex is what a file says of one column of a row group. Whatever is nil, it does not say.
type chunkIndex struct {
	nulls *int64
	// Each bound has an older and a newer field.
	least, most [][]byte
	filter      metadata.BloomFilter
}

func (x chunkIndex) describes(column *schema.Column, rows []*schema.Record) bool {
	compare := bytes.Compare
	if column.Type != schema.Text {
		compare = func(a, b []byte) int {
			return cmp.Compare(int64(binary.LittleEndian.Uint64(a)), int64(binary.LittleEndian.Uint64(b))) //nolint:gosec // the bits are those of an int64
		}
	}
	var nulls int64
	var number [8]byte
	for _, r := range rows {
		value := number[:]
		if column.IsNull(r) {
			nulls++
			continue
		}
		if column.Type == schema.Text {
			value = bytesOf(column.Text(r))
		} else {
			binary.LittleEndian.PutUint64(value, uint64(*column.Int(r))) //nolint:gosec // as Parquet stores it
		}
		if slices.ContainsFunc(x.least, func(bound []byte) bool { return bound != nil && compare(value, bound) < 0 }) ||
			slices.ContainsFunc(x.most, func(bound []byte) bool { return bound != nil && compare(value, bound) > 0 }) ||
			x.filter != nil && !x.filter.CheckHash(metadata.GetHash(x.filter.Hasher(), parquet.ByteArray(value))) {
			return false
		}
	}
	return x.nulls == nil || *x.nulls == nulls
}
