package query

import (
	"context"

	"github.com/auditlake/auditlake/internal/query/duck"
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
