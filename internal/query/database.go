package query

import (
	"errors"
	"runtime"

	"github.com/auditlake/auditlake/internal/query/duck"
)

// database is DuckDB and its connections.
type database struct {
	*duck.Sieve
	// idle holds one connection for each processor; more would only wait for one.
	idle   chan *duck.Conn
	opened int
}

func openDatabase() (*database, error) {
	sieve, err := duck.OpenSieve()
	if err != nil {
		return nil, err
	}
	db := &database{Sieve: sieve, idle: make(chan *duck.Conn, runtime.GOMAXPROCS(0))}
	for range cap(db.idle) {
		conn, err := db.Connect()
		if err != nil {
			db.close()
			return nil, err
		}
		db.opened++
		db.idle <- conn
	}
	return db, nil
}

// close waits for the queries that are running.
func (db *database) close() {
	for range db.opened {
		(<-db.idle).Close()
	}
	close(db.idle)
	db.Close()
}

func (e *Engine) withConnection(do func(*duck.Conn) error) error {
	db, err := e.database()
	if err != nil {
		return err
	}
	conn, open := <-db.idle
	if !open {
		return errors.New("the query engine is closed")
	}
	defer func() { db.idle <- conn }()
	return do(conn)
}
