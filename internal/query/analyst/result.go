package analyst

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"regexp"
	"strings"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
)

var numberType = regexp.MustCompile(`^(?:U?(?:TINY|SMALL|BIG|HUGE)INT|U?INTEGER|BIGNUM|FLOAT|DOUBLE|DECIMAL\([\d,]+\))$`)

// IsNumber reports whether the column holds numbers.
func (c Column) IsNumber() bool { return numberType.MatchString(c.Type) }

func (c Column) quoted() string { return `"` + strings.ReplaceAll(c.Name, `"`, `""`) + `"` }

// readable shows a moment as the other commands do.
func (c Column) readable() string {
	if c.Type == "TIMESTAMP WITH TIME ZONE" {
		return "strftime(timezone('UTC', " + c.quoted() + "), '%Y-%m-%dT%H:%M:%S.%gZ')"
	}
	return c.quoted()
}

// selectEach returns a SELECT list that keeps the columns' names.
func (q *Query) selectEach(value func(Column) string) string {
	values := make([]string, len(q.Columns))
	for i, column := range q.Columns {
		values[i] = value(column) + " AS " + column.quoted()
	}
	return strings.Join(values, ", ")
}

// Rows runs the query, and passes each row to visit as text. NULL is "". The slice is reused.
func (q *Query) Rows(ctx context.Context, visit func(cells []string) error) error {
	values := make([]string, len(q.Columns))
	for i, column := range q.Columns {
		values[i] = column.readable() + "::VARCHAR"
	}
	return q.stream(ctx, "["+strings.Join(values, ", ")+"] AS cells", "FORMAT json", func(in io.Reader) error {
		var row struct {
			Cells []string `json:"cells"`
		}
		for decoder := jsontext.NewDecoder(in); ; {
			if err := json.UnmarshalDecode(decoder, &row); errors.Is(err, io.EOF) {
				return nil
			} else if err != nil {
				return err
			}
			if err := visit(row.Cells); err != nil {
				return err
			}
		}
	})
}

// WriteJSON runs the query, and writes an object for each row: in an array, or else one on each line.
func (q *Query) WriteJSON(ctx context.Context, out io.Writer, array bool) error {
	return q.write(ctx, out, fmt.Sprintf("FORMAT json, ARRAY %t", array), func(c Column) string {
		if c.Type == "DOUBLE" || c.Type == "FLOAT" {
			return "if(isfinite(" + c.quoted() + "), " + c.quoted() + ", NULL)" // JSON has no NaN
		}
		return c.readable()
	})
}

// WriteParquet runs the query, and writes the result as one file.
func (q *Query) WriteParquet(ctx context.Context, out io.Writer) error {
	return q.write(ctx, out, "FORMAT parquet, COMPRESSION zstd", func(c Column) string {
		if c.Type == "HUGEINT" {
			return c.quoted() + "::BIGINT" // or every sum would be stored as a floating-point number
		}
		return c.quoted()
	})
}

func (q *Query) write(ctx context.Context, out io.Writer, format string, value func(Column) string) error {
	return q.stream(ctx, q.selectEach(value), format, func(in io.Reader) error {
		_, err := io.Copy(out, in)
		return err
	})
}

// stream has DuckDB copy the result into a pipe, since its Go driver would gather all of it in memory first.
func (q *Query) stream(ctx context.Context, columns, format string, read func(io.Reader) error) error {
	in, pipe, err := os.Pipe()
	if err != nil {
		return err
	}
	// After a failure DuckDB may hold the pipe, and write to it, until the database is
	// closed. So the pipe is drained to its end, and read gets a relay that can be cut short.
	result, relay := io.Pipe()
	go func() {
		_, err := io.Copy(relay, in)
		relay.CloseWithError(err)
		_, _ = io.Copy(io.Discard, in)
		_ = in.Close()
	}()
	// Where every source numbers its batches, DuckDB keeps order by gathering all the rows that come from one batch,
	// and a join can make billions. A source without batches, which adds no row, makes it write each row as it comes.
	unbatched := "SELECT NULL AS " + q.Columns[0].quoted() + " WHERE random() < 0"
	//nolint:gosec // running the user's SQL is the job
	statement := fmt.Sprintf("COPY (SELECT %s FROM (FROM (%s) UNION ALL BY NAME %s)) TO '/dev/fd/%d' (%s, USE_TMP_FILE false)",
		columns, q.text, unbatched, pipe.Fd(), format)
	running, stop := context.WithCancel(ctx)
	ended := make(chan error)
	go func() {
		_, err := q.conn.ExecContext(running, statement)
		if err != nil {
			err = explain(ctx, withoutExcerpt(err))
			relay.CloseWithError(err)
		}
		_ = pipe.Close()
		ended <- err
	}()
	readErr := read(result)
	_ = result.Close()
	stop()
	if err := <-ended; readErr == nil || errors.Is(readErr, err) {
		return err
	}
	return readErr
}

// Names returns the names of the result's columns.
func (q *Query) Names() []string {
	names := make([]string, len(q.Columns))
	for i, column := range q.Columns {
		names[i] = column.Name
	}
	return names
}
