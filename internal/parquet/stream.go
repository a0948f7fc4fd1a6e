package parquet

import (
	"io"
	"slices"

	"github.com/apache/arrow-go/v18/parquet"
	"github.com/apache/arrow-go/v18/parquet/file"

	"github.com/auditlake/auditlake/schema"
)

// Stream writes a Parquet file of any length for other programs to read. It has no checksum, so it is no part of a ledger.
type Stream struct {
	file    *file.Writer
	columns []*schema.Column
}

// NewStream starts a file with these columns, which is only valid once it is closed.
func NewStream(out io.Writer, columns []*schema.Column) (*Stream, error) {
	return newStream(out, columns, compact(columns))
}

func newStream(out io.Writer, columns []*schema.Column, l layout) (*Stream, error) {
	root, err := parquetSchema(schema.ArrowSchema(columns))
	if err != nil {
		return nil, err
	}
	// The wrapper hides any Close method, which the Parquet writer would call.
	writer, err := file.NewParquetWriterWithError(struct{ io.Writer }{out}, root, file.WithWriterProps(parquet.NewWriterProperties(l...)))
	return &Stream{writer, columns}, err
}

// Write adds the records, as whole row groups.
func (s *Stream) Write(records []*schema.Record) error {
	for group := range slices.Chunk(records, int(s.file.Properties().MaxRowGroupLength())) {
		if err := writeRowGroup(s.file, s.columns, group); err != nil {
			return err
		}
	}
	return nil
}

// Close ends the file.
func (s *Stream) Close() error { return s.file.Close() }
