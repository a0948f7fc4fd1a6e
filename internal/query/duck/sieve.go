package duck

/*
#include <stdlib.h>
void feedBind(void *info);
void feedInit(void *info);
void feedFill(void *info, void *chunk);
*/
import "C"

import (
	"errors"
	"fmt"
	"runtime/cgo"
	"unsafe"

	"github.com/duckdb/duckdb-go/v2/mapping"
)

// Sieve is a database that filters columns held in Go's memory, in tens of microseconds.
//
// DuckDB plans a statement again whenever it has parameters, which takes several
// times as long as running it. So the values to compare with come in as columns
// of a table function, beside the rows, and each condition is planned once.
type Sieve struct{ database mapping.Database }

// OpenSieve starts a database that runs each query on its caller's thread, and can reach no file.
func OpenSieve() (*Sieve, error) {
	var config mapping.Config
	defer mapping.DestroyConfig(&config)
	mapping.CreateConfig(&config)
	for name, values := range (Options{Threads: 1}).settings() {
		mapping.SetConfig(config, name, values[0])
	}
	mapping.SetConfig(config, "enable_external_access", "false")
	var s Sieve
	var failure string
	if mapping.OpenExt("", &s.database, config, &failure) == mapping.StateError {
		return nil, errors.New("start DuckDB: " + failure)
	}
	conn, err := s.Connect()
	if err == nil {
		err = conn.registerFeed()
		conn.Close()
	}
	if err != nil {
		s.Close()
		return nil, err
	}
	return &s, nil
}

// Close frees the database once its connections are closed.
func (s *Sieve) Close() { mapping.Close(&s.database) }

// Conn is a connection, for one goroutine at a time.
type Conn struct {
	conn       mapping.Connection
	statements map[string]mapping.PreparedStatement
	// self is in C's memory, so that DuckDB may keep its address.
	self *cgo.Handle
	feed feed
}

// Connect opens a connection.
func (s *Sieve) Connect() (*Conn, error) {
	c := &Conn{statements: map[string]mapping.PreparedStatement{}}
	if mapping.Connect(s.database, &c.conn) == mapping.StateError {
		return nil, errors.New("connect to DuckDB")
	}
	c.self = (*cgo.Handle)(C.malloc(C.size_t(unsafe.Sizeof(*c.self))))
	*c.self = cgo.NewHandle(c)
	return c, nil
}

// Close closes the connection.
func (c *Conn) Close() {
	for _, statement := range c.statements {
		mapping.DestroyPrepare(&statement)
	}
	mapping.Disconnect(&c.conn)
	c.self.Delete()
	C.free(unsafe.Pointer(c.self))
}

// Select returns the positions, counted from 0 through all the blocks, of the rows for which a condition holds.
// The condition is SQL over code0 and wanted0 for the first term, code1 and wanted1 for the next, and so on.
// It stays prepared, so it must not hold values.
func (c *Conn) Select(condition string, blocks []Block) (positions []uint32, err error) {
	c.feed = feed{blocks: blocks}
	defer func() { c.feed = feed{} }()
	statement, prepared := c.statements[condition]
	if !prepared {
		if mapping.Prepare(c.conn, fmt.Sprintf("SELECT place FROM feed(%d) WHERE %s", *c.self, condition), &statement) == mapping.StateError {
			defer mapping.DestroyPrepare(&statement)
			return nil, errors.New(mapping.PrepareError(statement))
		}
		c.statements[condition] = statement
	}
	var result mapping.Result
	defer mapping.DestroyResult(&result)
	if mapping.ExecutePrepared(statement, &result) == mapping.StateError {
		return nil, errors.New(mapping.ResultError(&result))
	}
	for {
		chunk := mapping.FetchChunk(result)
		if chunk.Ptr == nil {
			return positions, nil
		}
		positions = append(positions, vector(chunk, 0)[:mapping.DataChunkGetSize(chunk)]...)
		mapping.DestroyDataChunk(&chunk)
	}
}

func (c *Conn) registerFeed() error {
	function, parameter := mapping.CreateTableFunction(), mapping.CreateLogicalType(mapping.TypeBigInt)
	defer mapping.DestroyTableFunction(&function)
	defer mapping.DestroyLogicalType(&parameter)
	mapping.TableFunctionSetName(function, "feed")
	mapping.TableFunctionAddParameter(function, parameter)
	mapping.TableFunctionSetBind(function, C.feedBind)
	mapping.TableFunctionSetInit(function, C.feedInit)
	mapping.TableFunctionSetFunction(function, C.feedFill)
	if mapping.RegisterTableFunction(c.conn, function) == mapping.StateError {
		return errors.New("register a table function with DuckDB")
	}
	return nil
}
