package parquet

import (
	"io"

	"github.com/apache/arrow-go/v18/parquet/compress"
	"github.com/apache/arrow-go/v18/parquet/file"

	"github.com/auditlake/auditlake/schema"
)

// Stream writes a Parquet file of any length for other programs to read. It has no checksum, so it is no part of a ledger.
type Stream struct {
	out     *file.Writer
	columns []*schema.Column
}

// NewStream starts a file with these columns, which is only valid once it is closed.
func NewStream(out io.Writer, columns []*schema.Column) (*Stream, error) {
	root, err := parquetSchema(schema.ArrowSchema(columns))
	if err != nil {
		return nil, err
	}
	// The wrapper hides any Close method, which the Parquet writer would call.
	writer, err := file.NewParquetWriterWithError(struct{ io.Writer }{out}, root, file.WithWriterProps(compact(columns, compress.Codecs.Zstd)))
	return &Stream{writer, columns}, err
}

// Write adds at least one record, as a row group.
func (s *Stream) Write(records []*schema.Record) error {
	return writeRowGroup(s.out, s.columns, records)
}

// Close ends the file.
func (s *Stream) Close() error { return s.out.Close() }
