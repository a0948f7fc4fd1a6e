package export

import (
	"bytes"
	"iter"
	"strconv"

	"github.com/cespare/xxhash/v2"
	"github.com/go-json-experiment/json/jsontext"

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

// An encoder writes events to an output.
type encoder interface {
	write(events iter.Seq[*schema.Record]) error
	// end completes a format that is not readable after each write.
	end() error
	output
}

// output is what the position needs of the place where events go.
type output interface {
	// sync makes what was written as durable as it can be, and returns the mark to save, if the output has one.
	// CaughtUp says that every event up to the ledger's head has been offered.
	sync(caughtUp bool) (fileMark, error)
	close() error
}

// destination is an output of lines.
type destination interface {
	// holds reports whether an earlier run has written the line's event.
	holds(line []byte) bool
	// writeLines takes whole lines only.
	writeLines(lines []byte) error
	output
}

// lineFormat is a format with a line for each event.
type lineFormat struct {
	name Format
	// header is the first line of a file, if there is one, and opening is how every file begins.
	header, opening []byte
	appendLine      func(dst []byte, r *schema.Record) []byte
}

func newLineFormat(name Format) *lineFormat {
	if name != FormatCSV {
		return &lineFormat{name: name, opening: []byte(`{"schemaVersion":1,"eventType":"`), appendLine: func(dst []byte, r *schema.Record) []byte {
			return append(r.AppendJSON(dst, schema.ShapeFull), '\n')
		}}
	}
	columns := schema.Activity.Columns()
	cells, numbers := make([]string, len(columns)), make([]bool, len(columns))
	for i, column := range columns {
		cells[i], numbers[i] = column.Name, column.Type == schema.Integer
	}
	var line bytes.Buffer // which cannot fail
	rows, _ := NewCSV(&line, cells, numbers)
	_ = rows.Flush()
	header := bytes.Clone(line.Bytes())
	return &lineFormat{name: name, header: header, opening: header, appendLine: func(dst []byte, r *schema.Record) []byte {
		for i, column := range columns {
			cells[i] = Cell(column, r)
		}
		line.Reset()
		_, _ = rows.Row(cells), rows.Flush()
		return append(dst, line.Bytes()...)
	}}
}

// inQuotes reports whether a line ends inside a quoted cell of CSV, where a line break does not end the event.
func (f *lineFormat) inQuotes(line []byte) bool {
	return f.name == FormatCSV && bytes.Count(line, []byte{'"'})%2 == 1
}

// isWholeRow reports whether a line of CSV can be an event by itself.
func (f *lineFormat) isWholeRow(line []byte) bool {
	return !f.inQuotes(line) && bytes.Count(line, []byte{','}) >= bytes.Count(f.header, []byte{','})
}

// eventOf hashes the start of a line, up to its event's sequence and id. The rest can change, when a finish gets its start.
func (f *lineFormat) eventOf(line []byte) uint64 {
	if f.name != FormatCSV {
		head, _, _ := bytes.Cut(line, []byte(`,"occurredAt":`))
		return xxhash.Sum64(head)
	}
	sequence, rest, _ := bytes.Cut(line, []byte{','})
	id, _, _ := bytes.Cut(rest, []byte{','})
	return xxhash.Sum64(line[:min(len(line), len(sequence)+1+len(id))])
}

// isIntact is false for a line that was cut, whether or not another was glued on.
func (f *lineFormat) isIntact(line []byte) bool {
	if f.name != FormatCSV {
		return jsontext.Value(line).IsValid()
	}
	cells := 1
	for i, stretch := range bytes.Split(line, []byte{'"'}) {
		if i%2 == 0 { // outside quotes
			cells += bytes.Count(stretch, []byte{','})
		}
	}
	return cells == len(schema.Activity.Columns())
}

// Cell returns a value as text, which is empty for NULL.
func Cell(column *schema.Column, r *schema.Record) string {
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

// chunkBytes is about how much is written at a time.
const chunkBytes = 256 << 10

type lineEncoder struct {
	destination
	format *lineFormat
	chunk  []byte
}

func (e *lineEncoder) write(events iter.Seq[*schema.Record]) error {
	for r := range events {
		if longer := e.format.appendLine(e.chunk, r); !e.holds(longer[len(e.chunk):]) {
			e.chunk = longer
		}
		if len(e.chunk) >= chunkBytes {
			if err := e.end(); err != nil {
				return err
			}
		}
	}
	return e.end()
}

func (e *lineEncoder) end() error {
	lines := e.chunk
	if e.chunk = e.chunk[:0]; len(lines) == 0 {
		return nil
	}
	return e.writeLines(lines)
}
