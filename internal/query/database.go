package query

import (
	"context"
	"database/sql/driver"
	"errors"
	"fmt"
	"io"
	"runtime"
	"strings"

	"github.com/duckdb/duckdb-go/v2"

	"github.com/auditlake/auditlake/internal/duck"
	"github.com/auditlake/auditlake/schema"
)

// database is DuckDB with one narrow table for each family.
type database struct {
	connector *duckdb.Connector
	// idle holds one connection for each processor; more would only wait for one.
	idle chan *connection
}

type connection struct {
	*duckdb.Conn
	statements map[string]*duckdb.Stmt
}

// DuckDB plans a statement again whenever a filter has a parameter, and on
// these one-table queries every other optimizer only adds to that time.
const keptOptimizers = "'filter_pushdown', 'unused_columns'"

func openDatabase() (*database, error) {
	ctx := context.Background()
	connector, err := duck.Open(duck.Options{Threads: 1})
	if err != nil {
		return nil, err
	}
	db := &database{connector, make(chan *connection, runtime.GOMAXPROCS(0))}
	for range cap(db.idle) {
		conn, err := connector.Connect(ctx)
		if err != nil {
			return nil, errors.Join(err, db.close())
		}
		db.idle <- &connection{conn.(*duckdb.Conn), map[string]*duckdb.Stmt{}}
	}
	return db, db.use(ctx, func(c *connection) error {
		_, err := c.ExecContext(ctx, "SET VARIABLE unwanted = (SELECT string_agg(name, ',') FROM duckdb_optimizers() WHERE name NOT IN ("+
			keptOptimizers+")); SET disabled_optimizers = getvariable('unwanted'); "+duck.Lockdown(), nil)
		return err
	})
}

func (db *database) close() (err error) {
	for len(db.idle) > 0 {
		c := <-db.idle
		for _, statement := range c.statements {
			err = errors.Join(err, statement.Close())
		}
		err = errors.Join(err, c.Close())
	}
	close(db.idle)
	return errors.Join(err, db.connector.Close())
}

func (db *database) use(ctx context.Context, do func(*connection) error) error {
	select {
	case c, open := <-db.idle:
		if !open {
			return errors.New("the query engine is closed")
		}
		defer func() { db.idle <- c }()
		return do(c)
	case <-ctx.Done():
		return ctx.Err()
	}
}

// clear makes every table anew.
func (db *database) clear(ctx context.Context) error {
	var sql strings.Builder
	for family, fields := range fields {
		fmt.Fprintf(&sql, "CREATE OR REPLACE TABLE %s (sequence BIGINT NOT NULL, occurred_at BIGINT NOT NULL", family)
		for _, field := range fields {
			fmt.Fprintf(&sql, ", %s INTEGER NOT NULL", field)
		}
		sql.WriteString(");")
	}
	return db.use(ctx, func(c *connection) error {
		_, err := c.ExecContext(ctx, sql.String(), nil)
		return err
	})
}

// appendTo lets fill add rows to the ends of the tables.
func (db *database) appendTo(ctx context.Context, fill func(insertInto func(schema.Family) func(...driver.Value) error) error) error {
	return db.use(ctx, func(c *connection) error {
		appenders := map[schema.Family]*duckdb.Appender{}
		err := fill(func(family schema.Family) func(...driver.Value) error {
			appender := appenders[family]
			return func(values ...driver.Value) (err error) {
				if appender == nil {
					if appender, err = duckdb.NewAppenderFromConn(c.Conn, "", string(family)); err != nil {
						return err
					}
					appenders[family] = appender
				}
				return appender.AppendRow(values...)
			}
		})
		for _, appender := range appenders {
			err = errors.Join(err, appender.Close())
		}
		return err
	})
}

// find returns the rowids of all the matches within the bounds. Only the names
// of fields go into the SQL, so there are few distinct statements.
func (db *database) find(ctx context.Context, q *Query, b bounds, code func(Match) int32) (rowids []int32, err error) {
	sql := append(append(make([]byte, 0, 256), "SELECT rowid FROM "...), q.Family...)
	args := make([]driver.NamedValue, 0, 8)
	term := func(prefix string, field Field, comparison string, value driver.Value) {
		sql = append(append(append(sql, prefix...), field...), comparison...)
		args = append(args, driver.NamedValue{Ordinal: len(args) + 1, Value: value})
	}
	term(" WHERE ", "sequence", " > ?", b.floor)
	term(" AND ", "sequence", " <= ?", b.ceiling)
	term(" AND ", "occurred_at", " >= ?", int64(b.oldest))
	if q.Before != nil {
		term(" AND ", "occurred_at", " <= ?", int64(b.newest))
	}
	for _, m := range q.All {
		term(" AND ", m.Field, " = ?", code(m))
	}
	for _, m := range q.None {
		term(" AND ", m.Field, " <> ?", code(m))
	}
	if len(q.Any) > 0 {
		term(" AND (", q.Any[0].Field, " = ?", code(q.Any[0]))
		for _, m := range q.Any[1:] {
			term(" OR ", m.Field, " = ?", code(m))
		}
		sql = append(sql, ')')
	}
	err = db.use(ctx, func(c *connection) error {
		rowids, err = c.rowids(ctx, sql, args)
		return err
	})
	return rowids, err
}

func (c *connection) rowids(ctx context.Context, sql []byte, args []driver.NamedValue) (rowids []int32, err error) {
	statement := c.statements[string(sql)]
	if statement == nil {
		prepared, err := c.PrepareContext(ctx, string(sql))
		if err != nil {
			return nil, err
		}
		statement = prepared.(*duckdb.Stmt)
		c.statements[string(sql)] = statement
	}
	rows, err := statement.QueryContext(ctx, args)
	if err != nil {
		return nil, err
	}
	defer rows.Close()
	for row := make([]driver.Value, 1); ; {
		if err := rows.Next(row); errors.Is(err, io.EOF) {
			return rowids, nil
		} else if err != nil {
			return nil, err
		}
		rowids = append(rowids, int32(row[0].(int64))) //nolint:gosec // the memory budget bounds it
	}
}
