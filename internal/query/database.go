package query

import (
	"errors"
	"fmt"
	"runtime"
	"strings"

	"github.com/auditlake/auditlake/internal/duck"
)

// database is DuckDB with one narrow table for each family.
type database struct {
	*duck.Integers
	// idle holds one connection for each processor; more would only wait for one.
	idle chan *duck.Conn
}

func openDatabase() (*database, error) {
	integers, err := duck.OpenIntegers()
	if err != nil {
		return nil, err
	}
	db := &database{integers, make(chan *duck.Conn, runtime.GOMAXPROCS(0))}
	for range cap(db.idle) {
		conn, err := db.Connect()
		if err != nil {
			db.close()
			return nil, err
		}
		db.idle <- conn
	}
	return db, nil
}

// close needs every connection to be idle.
func (db *database) close() {
	close(db.idle)
	for conn := range db.idle {
		conn.Close()
	}
	db.Close()
}

func (db *database) use(do func(*duck.Conn) error) error {
	conn, open := <-db.idle
	if !open {
		return errors.New("the query engine is closed")
	}
	defer func() { db.idle <- conn }()
	return do(conn)
}

var createTables = func() string {
	var sql strings.Builder
	for family, fields := range fields {
		fmt.Fprintf(&sql, "CREATE OR REPLACE TABLE %s (sequence BIGINT, occurred_at BIGINT", family)
		for _, field := range fields {
			fmt.Fprintf(&sql, ", %s BIGINT", field)
		}
		sql.WriteString(");")
	}
	return sql.String()
}()

// statement selects the slots of all the matches within the bounds. Only the
// names of fields go into the SQL, so there are few distinct statements.
func statement(q *Query, b bounds, slots slotRange, code func(Match) int64) (sql []byte, args []int64) {
	sql = append(append(make([]byte, 0, 256), "SELECT rowid FROM "...), q.Family...)
	args = make([]int64, 0, 12)
	term := func(prefix string, field Field, comparison string, value int64) {
		sql, args = append(append(append(sql, prefix...), field...), comparison...), append(args, value)
	}
	term(" WHERE ", "rowid", " >= ?", slots.first)
	term(" AND ", "rowid", " <= ?", slots.last)
	for _, m := range q.All {
		term(" AND ", m.Field, " = ?", code(m))
	}
	for _, m := range q.None {
		term(" AND ", m.Field, " <> ?", code(m))
	}
	for i, m := range q.Any {
		term([]string{" AND (", " OR "}[min(i, 1)], m.Field, " = ?", code(m))
	}
	if len(q.Any) > 0 {
		sql = append(sql, ')')
	}
	term(" AND ", "sequence", " > ?", b.floor)
	term(" AND ", "sequence", " <= ?", b.ceiling)
	term(" AND ", "occurred_at", " >= ?", int64(b.oldest))
	if q.Before != nil {
		term(" AND ", "occurred_at", " <= ?", int64(b.newest))
	}
	return sql, args
}
