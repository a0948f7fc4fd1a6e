package duck

import (
	"errors"
	"fmt"
	"unsafe"

	"github.com/duckdb/duckdb-go/v2/mapping"
)

// Integers is a database of BIGINT columns for queries of tens of microseconds.
// It uses the driver's C bindings, which hand over whole vectors: database/sql
// boxes each value and starts a goroutine for each query, and that would take as long as the query.
type Integers struct{ database mapping.Database }

// DuckDB plans a statement again whenever it has parameters, and on a scan of
// one table every other optimizer only adds to that time.
const fewOptimizers = `SET VARIABLE unwanted = (
	SELECT string_agg(name, ',') FROM duckdb_optimizers() WHERE name NOT IN ('filter_pushdown', 'unused_columns'));
SET disabled_optimizers = getvariable('unwanted'); `

// OpenIntegers starts a database that runs each query on its caller's thread, and can reach no file.
func OpenIntegers() (*Integers, error) {
	var config mapping.Config
	defer mapping.DestroyConfig(&config)
	mapping.CreateConfig(&config)
	for name, values := range (Options{Threads: 1}).settings() {
		mapping.SetConfig(config, name, values[0])
	}
	var db Integers
	var failure string
	if mapping.OpenExt("", &db.database, config, &failure) == mapping.StateError {
		return nil, errors.New("start DuckDB: " + failure)
	}
	conn, err := db.Connect()
	if err == nil {
		err = conn.Exec(fewOptimizers + Lockdown())
		conn.Close()
	}
	if err != nil {
		db.Close()
		return nil, err
	}
	return &db, nil
}

// Close frees the database once its connections are closed.
func (db *Integers) Close() { mapping.Close(&db.database) }

// Conn is a connection, for one goroutine at a time.
type Conn struct {
	conn       mapping.Connection
	statements map[string]mapping.PreparedStatement
}

// Connect opens a connection.
func (db *Integers) Connect() (*Conn, error) {
	c := &Conn{statements: map[string]mapping.PreparedStatement{}}
	if mapping.Connect(db.database, &c.conn) == mapping.StateError {
		return nil, errors.New("connect to DuckDB")
	}
	return c, nil
}

// Close closes the connection.
func (c *Conn) Close() {
	c.forgetStatements()
	mapping.Disconnect(&c.conn)
}

const maxStatements = 256

func (c *Conn) forgetStatements() {
	for _, statement := range c.statements {
		mapping.DestroyPrepare(&statement)
	}
	clear(c.statements)
}

// Exec runs statements that return nothing.
func (c *Conn) Exec(sql string) error {
	var result mapping.Result
	defer mapping.DestroyResult(&result)
	if mapping.Query(c.conn, sql, &result) == mapping.StateError {
		return errors.New(mapping.ResultError(&result))
	}
	return nil
}

// Select runs a query for one column without NULLs, and keeps it prepared.
func (c *Conn) Select(sql []byte, args []int64) (values []int64, err error) {
	statement, prepared := c.statements[string(sql)]
	if !prepared {
		if len(c.statements) == maxStatements {
			c.forgetStatements()
		}
		if mapping.Prepare(c.conn, string(sql), &statement) == mapping.StateError {
			defer mapping.DestroyPrepare(&statement)
			return nil, errors.New(mapping.PrepareError(statement))
		}
		c.statements[string(sql)] = statement
	}
	for i, arg := range args {
		if mapping.BindInt64(statement, mapping.IdxT(i+1), arg) == mapping.StateError { //nolint:gosec // an index
			return nil, errors.New(mapping.PrepareError(statement))
		}
	}
	var result mapping.Result
	defer mapping.DestroyResult(&result)
	if mapping.ExecutePrepared(statement, &result) == mapping.StateError {
		return nil, errors.New(mapping.ResultError(&result))
	}
	for {
		chunk := mapping.FetchChunk(result)
		if chunk.Ptr == nil {
			return values, nil
		}
		values = append(values, vector(chunk, 0, mapping.DataChunkGetSize(chunk))...)
		mapping.DestroyDataChunk(&chunk)
	}
}

// Append adds rows to a table, given as the values of each of its columns.
func (c *Conn) Append(table string, columns [][]int64) error {
	var appender mapping.Appender
	defer mapping.AppenderDestroy(&appender)
	state := mapping.AppenderCreate(c.conn, "", table, &appender)
	types := make([]mapping.LogicalType, len(columns))
	for i := range types {
		types[i] = mapping.CreateLogicalType(mapping.TypeBigInt)
		defer mapping.DestroyLogicalType(&types[i])
	}
	chunk := mapping.CreateDataChunk(types)
	defer mapping.DestroyDataChunk(&chunk)
	for done, rows := 0, 0; done < len(columns[0]) && state != mapping.StateError; done += rows {
		for i, column := range columns {
			rows = copy(vector(chunk, i, mapping.VectorSize()), column[done:])
		}
		mapping.DataChunkSetSize(chunk, mapping.IdxT(rows)) //nolint:gosec // at most a vector
		state = mapping.AppendDataChunk(appender, chunk)
	}
	if state == mapping.StateError || mapping.AppenderClose(appender) == mapping.StateError {
		return fmt.Errorf("append to %s: %s", table, mapping.AppenderError(appender))
	}
	return nil
}

//nolint:gosec // the chunk owns this many BIGINTs
func vector(chunk mapping.DataChunk, column int, rows mapping.IdxT) []int64 {
	return unsafe.Slice((*int64)(mapping.VectorGetData(mapping.DataChunkGetVector(chunk, mapping.IdxT(column)))), rows)
}
