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

	"github.com/auditlake/auditlake/schema"
)

// pageRows bounds a transaction, so that the gateway's checkpoints never wait long.
const pageRows = 1024

// connection reads the tables of a database up to where they ended when it was opened.
type connection struct {
	db *sql.DB
	// tops holds the last rowid of each table that exists.
	tops map[string]int64
	// boundProgress is false for a progress table from before executions were recorded.
	boundProgress bool
}

func connect(path string) (*connection, error) {
	// Not immutable: that would hide the write-ahead log, where the newest rows are.
	address := url.URL{Scheme: "file", Path: filepath.ToSlash(path), RawQuery: "mode=ro&_query_only=1&_mutex=no"}
	db, err := sql.Open("sqlite3", address.String())
	if err != nil {
		return nil, err
	}
	db.SetMaxOpenConns(1)
	c := &connection{db: db, tops: map[string]int64{}}
	if err := c.survey(); err != nil {
		c.close()
		return nil, explain("the database", err)
	}
	return c, nil
}

func (c *connection) close() { _ = c.db.Close() } // nothing was written

func (c *connection) has(table string) bool {
	_, exists := c.tops[table]
	return exists
}

// survey looks at the layout and the ends of the tables at one instant. No row up to
// those ends can then lack a table that was made later, or precede its context.
func (c *connection) survey() error {
	tx, err := c.db.Begin()
	if err != nil {
		return err
	}
	defer tx.Rollback() //nolint:errcheck // nothing was written
	var names string
	if err := tx.QueryRow(`SELECT coalesce(group_concat(name, '/'), ''),
		EXISTS (SELECT 1 FROM pragma_table_info(?) WHERE name IN ('context_id', 'execution_id'))
		FROM sqlite_master WHERE type = 'table'`, progress.name).Scan(&names, &c.boundProgress); err != nil {
		return err
	}
	if names == "" {
		return nil
	}
	for name := range strings.SplitSeq(names, "/") {
		c.tops[name] = 0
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
	fields, joins := t.selects(c, &scanned)
	expressions, targets := []string{"t.rowid"}, []any{&scanned.rowid}
	for _, f := range fields {
		expressions, targets = append(expressions, f.expression), append(targets, f.target)
	}
	query := fmt.Sprintf("SELECT %s FROM %s t %s WHERE t.rowid BETWEEN ? AND ? ORDER BY t.rowid LIMIT %d", //nolint:gosec // all from this package
		strings.Join(expressions, ", "), t.name, joins, pageRows)
	found, err := c.db.Query(query, from, c.tops[t.name])
	if err != nil {
		return nil, explain(t.name, err)
	}
	defer found.Close()
	var rows []*row
	for found.Next() {
		if err := found.Scan(targets...); err != nil {
			if wrong, ok := errors.AsType[*schema.FieldError](err); ok {
				err = wrong
			}
			return rows, place{t.name, scanned.rowid}.unreadable(err)
		}
		rows = append(rows, new(scanned))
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
	switch {
	case !fromSQLite, failure.Code == sqlite3.ErrNotADB, failure.Code == sqlite3.ErrCorrupt:
		return err
	case failure.Code == sqlite3.ErrError:
		return fmt.Errorf("%w (this is not the layout of an OpenClaw version that auditlake knows; --gateway does not depend on it)", err)
	}
	return outage{err}
}

// field is one thing to select, and where its value goes. A NULL gives the zero value.
type field struct {
	expression string
	target     sql.Scanner
}

type scanner func(value any) error

func (s scanner) Scan(value any) error { return s(value) }

// typed refuses a value of another type, where database/sql would convert it.
func typed[V string | int64](expression, problem string, set func(value V, present bool)) field {
	return field{expression, scanner(func(value any) error {
		v, present := value.(V)
		if !present && value != nil {
			return &schema.FieldError{Field: strings.TrimPrefix(expression, "t."), Problem: problem}
		}
		set(v, present)
		return nil
	})}
}

func text[T ~string](expression string, into *T) field {
	return typed(expression, "is not text", func(v string, _ bool) { *into = T(v) })
}

const notInteger = "is not an integer"

func integer[T ~int | ~int64](expression string, into *T) field {
	return typed(expression, notInteger, func(v int64, _ bool) { *into = T(v) })
}

func nullable(expression string, into **int64) field {
	return typed(expression, notInteger, func(v int64, present bool) {
		if *into = nil; present {
			*into = new(v)
		}
	})
}

func test(expression string, into *bool) field {
	return typed(expression, notInteger, func(v int64, _ bool) { *into = v != 0 })
}
