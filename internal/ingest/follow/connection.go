package follow

import (
	"database/sql"
	"errors"
	"fmt"
	"net/url"
	"path/filepath"
	"slices"
	"strings"

	"github.com/mattn/go-sqlite3"

	"github.com/auditlake/auditlake/internal/retry"
)

// pageRows bounds a transaction, so that the gateway's checkpoints never wait long.
const pageRows = 1024

// connection reads the tables of a database up to where they ended when it was opened.
type connection struct {
	db     *sql.DB
	layout layout
	// tops holds the last rowid of each table that is read.
	tops map[string]int64
}

func connect(path string) (*connection, error) {
	// Not immutable: that would hide the write-ahead log, where the newest rows are.
	address := url.URL{Scheme: "file", Path: filepath.ToSlash(path), RawQuery: "mode=ro&_query_only=1&_mutex=no"}
	db, err := sql.Open("sqlite3", address.String())
	if err != nil {
		return nil, err
	}
	db.SetMaxOpenConns(1)
	c := &connection{db: db, layout: layout{}, tops: map[string]int64{}}
	if err := c.inspect(); err != nil {
		c.close()
		return nil, explain("the database", err)
	}
	return c, nil
}

func (c *connection) close() { _ = c.db.Close() } // nothing was written

func (c *connection) has(table string) bool { return c.layout[table] != nil }

// inspect reads the layout and each table's last rowid in one transaction. The rows up to
// those rowids then refer only to tables and contexts that the pass can see.
func (c *connection) inspect() error {
	tx, err := c.db.Begin()
	if err != nil {
		return err
	}
	defer tx.Rollback() //nolint:errcheck // nothing was written
	if err := c.readLayout(tx); err != nil || len(c.layout) == 0 {
		return err
	}
	known := slices.DeleteFunc(slices.Concat(tailed, lifecycles), func(t *table) bool { return !c.has(t.name) })
	if len(known) == 0 {
		return errors.New("it has none of OpenClaw's audit tables: name state/openclaw.sqlite in OpenClaw's state folder")
	}
	for _, t := range known {
		var top sql.NullInt64
		if err := tx.QueryRow("SELECT max(rowid) FROM " + t.name).Scan(&top); err != nil {
			return err
		}
		c.tops[t.name] = top.Int64
	}
	return nil
}

// readLayout leaves out virtual tables, whose columns only the gateway's own SQLite extensions can list.
func (c *connection) readLayout(tx *sql.Tx) error {
	found, err := tx.Query(`SELECT name, (SELECT group_concat(name, '/') FROM pragma_table_info(m.name))
		FROM sqlite_master m WHERE type = 'table' AND rootpage > 0`)
	if err != nil {
		return err
	}
	defer found.Close()
	for found.Next() {
		var table, columns string
		if err := found.Scan(&table, &columns); err != nil {
			return err
		}
		c.layout[table] = strings.Split(columns, "/")
	}
	return found.Err()
}

// extent returns a table's lowest rowid, or else the next, and the highest that it is known to have given out.
func (c *connection) extent(t *table) (oldest, newest int64, err error) {
	highest := "(SELECT max(rowid) FROM " + t.name + ")"
	if t.sequenced && c.has("sqlite_sequence") {
		highest = "(SELECT seq FROM sqlite_sequence WHERE name = '" + t.name + "')"
	}
	err = c.db.QueryRow(fmt.Sprintf("SELECT coalesce((SELECT min(rowid) FROM %s), %s + 1, 1), coalesce(%[2]s, 0)", t.name, highest)).
		Scan(&oldest, &newest)
	return oldest, newest, explain(t.name, err)
}

// page returns rows from a rowid on. With an error, it returns the rows that came before it.
func (c *connection) page(t *table, from int64) ([]*row, error) {
	var scanned row
	query, targets, err := c.layout.query(t, &scanned)
	if err != nil {
		return nil, err
	}
	found, err := c.db.Query(query, from, c.tops[t.name])
	if err != nil {
		return nil, explain(t.name, err)
	}
	defer found.Close()
	var rows []*row
	for found.Next() {
		if err := found.Scan(targets...); err != nil {
			return rows, explain(t.name, err)
		}
		rows, scanned.err = append(rows, new(scanned)), nil
	}
	return rows, explain(t.name, found.Err())
}

// explain says what could not be read, and whether waiting may help.
func explain(what string, err error) error {
	if err == nil {
		return nil
	}
	failure, fromSQLite := errors.AsType[sqlite3.Error](err)
	err = fmt.Errorf("cannot read %s: %w", what, err)
	if !fromSQLite || failure.Code == sqlite3.ErrNotADB || failure.Code == sqlite3.ErrCorrupt {
		return retry.Permanent(err)
	}
	return err
}
