package query

import (
	"context"

	"github.com/auditlake/auditlake/internal/query/duck"
	"github.com/auditlake/auditlake/schema"
)

// RowsInTables asks DuckDB how many rows its tables hold, deleted ones included.
func (e *Engine) RowsInTables() (rows int64) {
	db, err := e.memory.open()
	if err == nil {
		err = db.Query(context.Background(), duck.Statement{SQL: "SELECT coalesce(sum(estimated_size), 0)::BIGINT FROM duckdb_tables()"}, func(chunk duck.Chunk) error {
			rows = chunk.Columns[0].Int(0)
			return nil
		})
	}
	if err != nil {
		panic(err)
	}
	return rows
}

// RecordBytes returns the size of the packed records beside the table of activity.
func (e *Engine) RecordBytes() (bytes int) {
	for _, rs := range e.tables[schema.Activity].records {
		if rs != nil {
			bytes += len(rs.packed)
		}
	}
	return bytes
}

// HasSorted reports whether the table of activity has been sorted.
func (e *Engine) HasSorted() bool { return e.tables[schema.Activity].sorted > 0 }
