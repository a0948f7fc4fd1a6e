package duck

import (
	"context"
	"errors"
	"fmt"
	"unicode/utf8"

	"github.com/duckdb/duckdb-go/v2/mapping"
	"github.com/hashicorp/golang-lru/v2/simplelru"

	"github.com/auditlake/auditlake/schema"
)

// ErrOutOfMemory is the error of a statement that needs more than the database's limit.
var ErrOutOfMemory = errors.New("the query needs more memory than DuckDB may use")

// ErrClosed is the error of a statement that comes too late.
var ErrClosed = errors.New("the query engine is closed")

// Database runs statements through DuckDB's C API, and hands over their results as whole
// vectors, where database/sql would convert each value. It is safe for concurrent use.
type Database struct {
	database mapping.Database
	idle     chan *connection
	opened   int
}

type connection struct {
	mapping.Connection
	statements *simplelru.LRU[string, mapping.PreparedStatement]
}

// statementsKept is how many parsed statements a connection keeps.
const statementsKept = 64

// Start opens a database that runs so many statements at once, and runs a script on it. It must be closed.
func Start(options Options, connections int, script string) (*Database, error) {
	var config mapping.Config
	defer mapping.DestroyConfig(&config)
	mapping.CreateConfig(&config)
	for name, values := range options.settings() {
		mapping.SetConfig(config, name, values[0])
	}
	d := &Database{idle: make(chan *connection, connections)}
	var failure string
	if mapping.OpenExt("", &d.database, config, &failure) == mapping.StateError {
		return nil, errors.New("start DuckDB: " + failure)
	}
	for ; d.opened < connections; d.opened++ {
		c := new(connection)
		if mapping.Connect(d.database, &c.Connection) == mapping.StateError {
			d.Close()
			return nil, errors.New("connect to DuckDB")
		}
		c.statements, _ = simplelru.NewLRU(statementsKept, func(_ string, old mapping.PreparedStatement) { mapping.DestroyPrepare(&old) })
		d.idle <- c
	}
	if err := d.Exec(script); err != nil {
		d.Close()
		return nil, fmt.Errorf("start DuckDB: %w", err)
	}
	return d, nil
}

// Close waits for the statements that are running.
func (d *Database) Close() {
	for range d.opened {
		c := <-d.idle
		c.statements.Purge()
		mapping.Disconnect(&c.Connection)
	}
	close(d.idle)
	mapping.Close(&d.database)
}

func (d *Database) with(ctx context.Context, use func(*connection) error) error {
	select {
	case c, open := <-d.idle:
		if !open {
			return ErrClosed
		}
		defer func() { d.idle <- c }()
		return use(c)
	case <-ctx.Done():
		return ctx.Err()
	}
}

// Exec runs a script to its end.
func (d *Database) Exec(script string) error {
	return d.with(context.Background(), func(c *connection) error {
		var result mapping.Result
		defer mapping.DestroyResult(&result)
		return errorOf(mapping.Query(c.Connection, script, &result), &result)
	})
}

func errorOf(state mapping.State, result *mapping.Result) error {
	switch {
	case state == mapping.StateSuccess:
		return nil
	case mapping.ResultErrorType(result) == mapping.ErrorTypeOutOfMemory:
		return ErrOutOfMemory
	}
	return errors.New(mapping.ResultError(result))
}

// Statement is SQL with a value for each of its question marks: an int64, a [schema.Millis], a string, a []string or [Values].
type Statement struct {
	SQL  string
	Args []any
}

// Values is a list of int64 or of strings. It is not empty.
type Values []any

// Add continues the statement.
func (s *Statement) Add(sql string, args ...any) { s.SQL, s.Args = s.SQL+sql, append(s.Args, args...) }

// Query runs a statement and passes on its result, a few rows at a time. A chunk is only valid during the call.
func (d *Database) Query(ctx context.Context, s Statement, visit func(Chunk) error) error {
	var result mapping.Result
	defer mapping.DestroyResult(&result)
	return d.with(ctx, func(c *connection) error {
		statement, err := c.prepare(s)
		if err != nil {
			return err
		}
		interrupted := make(chan struct{})
		stop := context.AfterFunc(ctx, func() {
			mapping.Interrupt(c.Connection)
			close(interrupted)
		})
		err = errorOf(mapping.ExecutePrepared(statement, &result), &result)
		if !stop() {
			<-interrupted // or it could hit the connection's next statement
			return ctx.Err()
		} else if err != nil {
			return err
		}
		return readChunks(&result, visit)
	})
}

func (c *connection) prepare(s Statement) (mapping.PreparedStatement, error) {
	statement, found := c.statements.Get(s.SQL)
	if !found {
		if mapping.Prepare(c.Connection, s.SQL, &statement) == mapping.StateError {
			defer mapping.DestroyPrepare(&statement)
			return statement, errors.New(mapping.PrepareError(statement))
		}
		c.statements.Add(s.SQL, statement)
	}
	for i, arg := range s.Args {
		if bind(statement, mapping.IdxT(i+1), arg) == mapping.StateError { //nolint:gosec // not negative
			return statement, fmt.Errorf("DuckDB does not take this %T as parameter %d", arg, i+1)
		}
	}
	return statement, nil
}

func bind(statement mapping.PreparedStatement, index mapping.IdxT, arg any) mapping.State {
	switch arg := arg.(type) {
	case int64:
		return mapping.BindInt64(statement, index, arg)
	case schema.Millis:
		return mapping.BindTimestampTZ(statement, index, mapping.NewTimestamp(micros(arg)))
	case string:
		if !utf8.ValidString(arg) {
			return mapping.BindNull(statement, index) // which equals nothing, as no stored text equals this
		}
		return mapping.BindVarcharLength(statement, index, arg, mapping.IdxT(len(arg)))
	case []string:
		return bindList(statement, index, mapping.TypeVarchar, arg)
	case Values:
		if _, numbers := arg[0].(int64); numbers {
			return bindList(statement, index, mapping.TypeBigInt, arg)
		}
		return bindList(statement, index, mapping.TypeVarchar, arg)
	}
	return mapping.StateError
}

func bindList[T any](statement mapping.PreparedStatement, index mapping.IdxT, of mapping.Type, items []T) mapping.State {
	values := make([]mapping.Value, 0, len(items))
	defer func() {
		for i := range values {
			mapping.DestroyValue(&values[i])
		}
	}()
	for _, item := range items {
		if number, ok := any(item).(int64); ok {
			values = append(values, mapping.CreateInt64(number))
		} else if text, ok := any(item).(string); ok && utf8.ValidString(text) {
			values = append(values, mapping.CreateVarcharLength(text, mapping.IdxT(len(text))))
		} else {
			return mapping.StateError
		}
	}
	itemType := mapping.CreateLogicalType(of)
	defer mapping.DestroyLogicalType(&itemType)
	list := mapping.CreateListValue(itemType, values)
	defer mapping.DestroyValue(&list)
	return mapping.BindValue(statement, index, list)
}
