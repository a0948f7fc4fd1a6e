// Package analyst runs ad hoc SQL over views of a ledger, and prints the same views for an analyst's own DuckDB.
//
// The SQL has the rights of the process that runs it, so it must never come from an RPC.
package analyst

import (
	"context"
	"database/sql"
	"errors"
	"path/filepath"
	"slices"
	"strings"

	"github.com/auditlake/auditlake/internal/ledger"
	"github.com/auditlake/auditlake/internal/query/duck"
	"github.com/auditlake/auditlake/internal/query/stats"
)

// DuckDB starts to spill at memoryBytes and gives up at spillBytes, unless a script sets its own memory_limit and max_temp_directory_size.
const (
	memoryBytes = 1 << 30
	spillBytes  = 4 << 30
)

var errSpillLimit = errors.New("the query needs more temporary files than its limit allows: narrow it, " +
	"or put SET max_temp_directory_size = '50GB'; before it")

// Query is a script whose views are in place, and whose last statement is ready to run.
type Query struct {
	// Columns describes the result.
	Columns []Column

	text   string
	folder *duck.Folder
	db     *sql.DB
	conn   *sql.Conn
}

// Column is a column of a result, with DuckDB's name for its type.
type Column struct{ Name, Type string }

// Prepare fetches the files of the range that the script may read, and runs all but its last statement. The query must be closed.
func Prepare(ctx context.Context, l *ledger.Ledger, script Script, times stats.Range) (*Query, error) {
	folder, err := duck.NewFolder(duck.KeepAll)
	if err != nil {
		return nil, err
	}
	connector, err := duck.Open(duck.Options{MemoryBytes: memoryBytes, Spill: filepath.Join(folder.Path, "spill"), SpillBytes: spillBytes})
	if err != nil {
		return nil, errors.Join(err, folder.Close())
	}
	q := &Query{text: script.query, folder: folder, db: sql.OpenDB(connector)}
	if q.conn, err = q.db.Conn(ctx); err == nil {
		err = l.WithView(ctx, func(v *ledger.View) error { return q.createViews(ctx, l, v, script, times) })
	}
	if err == nil {
		err = q.describe(ctx, script.setup)
	}
	if err != nil {
		return nil, errors.Join(explain(ctx, err), q.Close())
	}
	return q, nil
}

// Close frees the database and removes the temporary files.
func (q *Query) Close() (err error) {
	if q.conn != nil {
		err = q.conn.Close()
	}
	return errors.Join(err, q.db.Close(), q.folder.Close())
}

// explain puts the cause in place of DuckDB's own error for a query that was cancelled or has spilled too much.
func explain(ctx context.Context, err error) error {
	switch {
	case ctx.Err() != nil:
		return ctx.Err()
	case strings.Contains(err.Error(), "limit was set by the 'max_temp_directory_size'"):
		return errSpillLimit
	}
	return err
}

// withoutExcerpt drops DuckDB's quotation from a statement that the user did not write.
func withoutExcerpt(err error) error {
	message, _, _ := strings.Cut(err.Error(), "\n\nLINE ")
	return errors.New(message)
}

func (q *Query) createViews(ctx context.Context, l *ledger.Ledger, v *ledger.View, script Script, times stats.Range) (err error) {
	fetch := func(from source) (scan string) {
		files := stats.Files(l, v, from.parts)
		slices.Reverse(files) // so that rows come oldest first unless the query orders them
		if err == nil {
			err = q.folder.With(ctx, files, func(paths []string) error {
				scan = scanFiles(paths)
				return nil
			})
		}
		return scan
	}
	ddl := useUTC
	for _, name := range Views {
		read := times
		if !script.mayRead(name) {
			read = stats.Range{From: 1, To: 0}
		}
		query, err := definition(ctx, name, v, read, fetch)
		if err != nil {
			return err
		}
		if !script.mayRead(name) {
			// The view is there for SHOW TABLES. A query that reaches it under a computed name must not find it empty,
			// and the LIMIT keeps its filters from optimizing the error away.
			refusal := duck.Quote("the view " + name + " is only loaded when the query holds its name")
			query = "FROM (" + query + ") UNION ALL BY NAME SELECT NULL::DATE AS dt WHERE error(" + refusal + ") LIMIT 1"
		}
		ddl += create(name, query)
	}
	if err == nil {
		_, err = q.conn.ExecContext(ctx, ddl)
	}
	return err
}

func (q *Query) describe(ctx context.Context, setup string) error {
	// The query is first prepared as it was written, so that an error points into the user's own text.
	statement, err := q.conn.PrepareContext(ctx, setup+q.text)
	if err != nil {
		return err
	}
	defer statement.Close()
	rows, err := q.conn.QueryContext(ctx, "SELECT column_name, column_type FROM (DESCRIBE FROM ("+q.text+"))") //nolint:gosec // running the user's SQL is the job
	if err != nil {
		return errors.Join(errors.New("the last statement must be a query, such as SELECT, DESCRIBE, SUMMARIZE or SHOW"), withoutExcerpt(err))
	}
	defer rows.Close()
	for rows.Next() {
		var column Column
		if err := rows.Scan(&column.Name, &column.Type); err != nil {
			return err
		}
		q.Columns = append(q.Columns, column)
	}
	return rows.Err()
}
