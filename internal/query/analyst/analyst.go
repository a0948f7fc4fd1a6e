// Package analyst runs ad hoc SQL over views of a ledger, and prints the same views for an analyst's own DuckDB.
//
// The SQL has the rights of the process that runs it, so it must never come from an RPC.
package analyst

import (
	"context"
	"database/sql"
	"errors"
	"math"
	"path/filepath"
	"strings"

	"github.com/auditlake/auditlake/internal/ledger"
	"github.com/auditlake/auditlake/internal/query/duck"
	"github.com/auditlake/auditlake/internal/query/filecache"
	"github.com/auditlake/auditlake/internal/query/stats"
)

// DuckDB starts to spill at memoryBytes and gives up at spillBytes, unless a script sets its own memory_limit and max_temp_directory_size.
const (
	memoryBytes = 1 << 30
	spillBytes  = 4 << 30
)

var errSpillLimit = errors.New("the query needs more temporary files than its limit allows: narrow it, " +
	"or put SET max_temp_directory_size = '50GB'; before it")

// Query is a script whose views are in place, and whose last statement is ready to run. Once that has failed, it cannot run again.
type Query struct {
	// Columns describes the result.
	Columns []Column

	text  string
	files *filecache.Cache
	db    *sql.DB
	conn  *sql.Conn
}

// Column is a column of a result, with DuckDB's name for its type.
type Column struct{ Name, Type string }

// Prepare fetches the files of the range that the script can touch, and runs all but its last statement. The query must be closed.
func Prepare(ctx context.Context, l *ledger.Ledger, script Script, times stats.Range) (*Query, error) {
	q := &Query{text: script.query, files: filecache.New(l, filecache.Options{Bytes: math.MaxInt})} // the views need every file until the end
	err := q.files.Create()
	if err == nil {
		err = l.WithView(ctx, func(v *ledger.View) error {
			if err := q.connect(ctx); err != nil {
				return err
			}
			return q.setUp(ctx, &views{l, v, times, q.fetch(v)}, script)
		})
	}
	if err != nil {
		return nil, errors.Join(explain(ctx, err), q.Close())
	}
	return q, nil
}

// connect starts a database of the script's own, since that may change any setting.
func (q *Query) connect(ctx context.Context) error {
	if err := q.disconnect(); err != nil {
		return err
	}
	connector, err := duck.Open(duck.Options{MemoryBytes: memoryBytes, Spill: filepath.Join(q.files.Folder(), "spill"), SpillBytes: spillBytes})
	if err != nil {
		return err
	}
	q.db = sql.OpenDB(connector)
	q.conn, err = q.db.Conn(ctx)
	return err
}

func (q *Query) disconnect() (err error) {
	if q.conn != nil {
		err = q.conn.Close()
	}
	if q.db != nil {
		err = errors.Join(err, q.db.Close())
	}
	q.conn, q.db = nil, nil
	return err
}

// Close frees the database and removes the temporary files.
func (q *Query) Close() error { return errors.Join(q.disconnect(), q.files.Close()) }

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

func (q *Query) describe(ctx context.Context, script Script) error {
	// The query is first prepared as it was written, so that an error points into the user's own text.
	statement, err := q.conn.PrepareContext(ctx, script.inPlace())
	if err != nil {
		return err
	}
	defer statement.Close()
	rows, err := q.conn.QueryContext(ctx, "SELECT column_name, column_type FROM (DESCRIBE FROM ("+q.text+"))") //nolint:gosec // running the user's SQL is the job
	if err != nil {
		return errors.Join(errors.New("the last statement must be a query, such as SELECT, DESCRIBE, SUMMARIZE or SHOW"), withoutExcerpt(err))
	}
	defer rows.Close()
	for q.Columns = nil; rows.Next(); {
		var column Column
		if err := rows.Scan(&column.Name, &column.Type); err != nil {
			return err
		}
		q.Columns = append(q.Columns, column)
	}
	return rows.Err()
}
