package query

import (
	"errors"
	"runtime"
	"strconv"

	"github.com/auditlake/auditlake/internal/duck"
	"github.com/auditlake/auditlake/schema"
)

// database is DuckDB with narrow tables of the fields that queries match.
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

// DuckDB spends microseconds on every vector of a table, matching or not, and
// a hundred on every statement. So each row is in two tables: a slice, for the
// queries that need only a day or two, and the whole, for the others.
const (
	sliceRows int64 = 16_384
	wholeRows int64 = 1 << 40
)

// tableAt returns the table of a size that has a slot, and that table's first slot.
func tableAt(family schema.Family, size, slot int64) (name string, first int64) {
	first = slot - slot%size
	return string(family) + "_" + strconv.FormatInt(first+size, 10), first
}

// appendRows fills the slots from one on, given the values of each column. A table is made anew with its first slot.
func appendRows(conn *duck.Conn, family schema.Family, from int64, columns [][]int64) error {
	end := from + int64(len(columns[0]))
	for _, size := range []int64{sliceRows, wholeRows} {
		for slot := from; slot < end; {
			name, first := tableAt(family, size, slot)
			if slot == first {
				if err := conn.Exec(createTable(name, family)); err != nil {
					return err
				}
			}
			next, share := min(end, first+size), make([][]int64, len(columns))
			for i, column := range columns {
				share[i] = column[slot-from : next-from]
			}
			if err := conn.Append(name, share); err != nil {
				return err
			}
			slot = next
		}
	}
	return nil
}

func createTable(name string, family schema.Family) string {
	sql := "CREATE OR REPLACE TABLE " + name + " (sequence BIGINT, occurred_at BIGINT"
	for _, field := range fields[family] {
		sql += ", " + string(field) + " BIGINT"
	}
	return sql + ")"
}

// find returns the slots of all the matches within the bounds, which must lie in the range.
func find(conn *duck.Conn, q *Query, b bounds, within slotRange, code func(Match) int64) ([]int64, error) {
	name, first := tableAt(q.Family, sliceRows, within.first)
	if within.last >= first+sliceRows {
		name, first = tableAt(q.Family, wholeRows, within.first)
	}
	slots, err := conn.Select(statement(name, q, b, code))
	for i := range slots {
		slots[i] += first
	}
	return slots, err
}

// statement puts only the names of fields into the SQL, so there are few distinct statements.
func statement(table string, q *Query, b bounds, code func(Match) int64) (sql []byte, args []int64) {
	sql = append(append(make([]byte, 0, 256), "SELECT rowid FROM "...), table...)
	args = make([]int64, 0, 12)
	term := func(prefix string, field Field, comparison string, value int64) {
		sql, args = append(append(append(sql, prefix...), field...), comparison...), append(args, value)
	}
	term(" WHERE ", "sequence", " > ?", b.floor)
	term(" AND ", "sequence", " <= ?", b.ceiling)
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
	term(" AND ", "occurred_at", " >= ?", int64(b.oldest))
	if q.Before != nil {
		term(" AND ", "occurred_at", " <= ?", int64(b.newest))
	}
	return sql, args
}
