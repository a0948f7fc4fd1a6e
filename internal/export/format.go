package export

import (
	"bufio"
	"io"
	"iter"
	"strconv"

	"github.com/auditlake/auditlake/internal/table"
	"github.com/auditlake/auditlake/schema"
)

// Format is a kind of output.
type Format string

// The formats.
const (
	FormatJSONLines Format = "jsonl"
	FormatCSV       Format = "csv"
	FormatParquet   Format = "parquet"
)

// An encoder writes events. Its output is complete after each write, unless it has an end.
type encoder struct {
	write func(iter.Seq[*schema.Record]) error
	end   func() error
}

func newEncoder(format Format, out *bufio.Writer) (encoder, error) {
	switch format {
	case FormatCSV:
		return csvEncoder(out)
	case FormatParquet:
		return parquetEncoder(out)
	default:
		return encoder{write: func(events iter.Seq[*schema.Record]) error {
			var line []byte
			for r := range events {
				line = append(r.AppendJSON(line[:0], schema.ShapeFull), '\n')
				if _, err := out.Write(line); err != nil {
					return err
				}
			}
			return nil
		}}, nil
	}
}

func csvEncoder(out io.Writer) (encoder, error) {
	columns := schema.Activity.Columns()
	cells, numbers := make([]string, len(columns)), make([]bool, len(columns))
	for i, column := range columns {
		cells[i], numbers[i] = column.Name, column.Type == schema.Integer
	}
	rows, err := NewCSV(out, cells, numbers)
	return encoder{write: func(events iter.Seq[*schema.Record]) error {
		for r := range events {
			for i, column := range columns {
				cells[i] = cellOf(column, r)
			}
			if err := rows.Row(cells); err != nil {
				return err
			}
		}
		return rows.Flush()
	}}, err
}

func cellOf(column *schema.Column, r *schema.Record) string {
	if column.Type == schema.Text {
		return column.Text(r)
	}
	switch value := column.Int(r); {
	case value == nil:
		return ""
	case column.Type == schema.Timestamp:
		return schema.Millis(*value).String()
	default:
		return strconv.FormatInt(*value, 10)
	}
}

func parquetEncoder(out io.Writer) (encoder, error) {
	stream, err := table.NewStream(out, schema.Activity.Columns())
	return encoder{end: stream.Close, write: func(events iter.Seq[*schema.Record]) error {
		var group []*schema.Record
		for r := range events {
			group = append(group, new(*r))
		}
		if len(group) == 0 {
			return nil
		}
		return stream.Write(group)
	}}, err
}
