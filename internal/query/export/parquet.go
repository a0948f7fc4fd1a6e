package export

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"iter"

	"github.com/auditlake/auditlake/internal/parquet"
	"github.com/auditlake/auditlake/schema"
)

type parquetEncoder struct {
	stream
	buffer *bufio.Writer
	groups *parquet.Stream
}

// openParquet writes to a new file at path, or else to out.
func openParquet(path string, out io.Writer) (encoder, error) {
	e := &parquetEncoder{stream: stream{out: out}}
	if path != "" {
		file, info, err := openLocked(path)
		if err != nil {
			return nil, err
		}
		if e.out, e.owned = file, file; info.Size() > 0 {
			return nil, errors.Join(fmt.Errorf("%s exists, and nothing can be added to a Parquet file: remove it, or name another", path), e.close())
		}
	}
	e.buffer = bufio.NewWriterSize(e.out, chunkBytes)
	var err error
	if e.groups, err = parquet.NewStream(e.buffer, schema.Activity.Columns()); err != nil {
		return nil, errors.Join(err, e.close())
	}
	return e, nil
}

func (e *parquetEncoder) write(events iter.Seq[*schema.Record]) error {
	var group []*schema.Record
	for r := range events {
		group = append(group, new(*r))
	}
	if len(group) == 0 {
		return nil
	}
	return e.groups.Write(group)
}

func (e *parquetEncoder) end() error {
	if err := e.groups.Close(); err != nil {
		return err
	}
	return e.buffer.Flush()
}
