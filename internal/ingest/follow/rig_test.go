package follow_test

import (
	"bytes"
	"context"
	"errors"
	"log/slog"
	"net/http/httptest"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/auditlake/auditlake/internal/api/rpc"
	"github.com/auditlake/auditlake/internal/api/server"
	"github.com/auditlake/auditlake/internal/ingest/follow"
	"github.com/auditlake/auditlake/internal/ingest/follow/followtest"
	"github.com/auditlake/auditlake/internal/ledger"
	"github.com/auditlake/auditlake/internal/ledger/ledgertest"
	"github.com/auditlake/auditlake/internal/objstore"
	"github.com/auditlake/auditlake/internal/objstore/storetest"
	"github.com/auditlake/auditlake/internal/telemetry"
	"github.com/auditlake/auditlake/schema"
	"github.com/auditlake/auditlake/writer"
)

const day = ledgertest.Day

// rig is a store in memory that counts writes and can fail, with a clock and a log.
type rig struct {
	t      testing.TB
	clock  *storetest.Clock
	store  objstore.Store
	origin string
	// url, if set, is where followers send their records.
	url     string
	renamed bool
	// skew is how far the follower's clock is ahead.
	skew         time.Duration
	retention    time.Duration
	signInterval time.Duration

	writes atomic.Int64
	// failure, if set, answers every request; applied means that the request takes effect all the same.
	failure atomic.Pointer[error]
	applied atomic.Bool
	// failFrom, if set, is the number of the write with which the store goes down.
	failFrom atomic.Int64

	mu  sync.Mutex
	log bytes.Buffer
}

var errDown = errors.New("the store is down")

func newRig(t testing.TB) *rig {
	clock := storetest.NewClock()
	return &rig{t: t, clock: clock, store: storetest.NewMemory(clock.Now)}
}

func (r *rig) Write(line []byte) (int, error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.log.Write(line)
}

func (r *rig) logged(text string) int {
	r.mu.Lock()
	defer r.mu.Unlock()
	return strings.Count(r.log.String(), text)
}

func (r *rig) intercept(_ context.Context, op objstore.Op, key string, send func() error) error {
	write := op != objstore.OpGet && op != objstore.OpList
	if write && key != "ledger.json" { // every start probes the store with a create that fails
		if r.writes.Add(1) == r.failFrom.Load() {
			r.failure.Store(&errDown)
		}
	}
	switch failure := r.failure.Load(); {
	case failure == nil, r.applied.Load() && !write:
		return send()
	case r.applied.Load():
		_ = send()
		return *failure
	default:
		return *failure
	}
}

func (r *rig) follower(source follow.Source) *follow.Follower {
	config := writer.Config{
		Backend: objstore.Intercept(r.store, r.intercept), Origin: r.origin, Now: func() time.Time { return r.clock.Now().Add(r.skew) },
		SignInterval: r.signInterval, Retention: r.retention, Maintenance: writer.MaintenanceOff, Logger: slog.New(slog.NewTextHandler(r, nil)),
	}
	if r.url != "" {
		config.Backend, config.URL, config.Token = nil, r.url, "token"
	}
	f := follow.New(source, config)
	f.Renamed = r.renamed
	return f
}

// serve puts a real endpoint between followers and the store.
func (r *rig) serve(now func() time.Time) {
	w, err := writer.Open(r.t.Context(), writer.Config{Backend: r.store, Now: now, Maintenance: writer.MaintenanceOff, Auxiliary: true})
	require.NoError(r.t, err)
	handler, err := rpc.NewHandler(rpc.Config{Tokens: rpc.Tokens{Write: []string{"token"}}, Methods: rpc.RecordMethods(w, func(telemetry.Cause, string, int) {})})
	require.NoError(r.t, err)
	endpoint := httptest.NewServer(server.NewHandler(server.Config{RPC: handler}))
	r.url = endpoint.URL
	r.t.Cleanup(func() {
		endpoint.Close()
		require.NoError(r.t, w.Close(context.Background()))
	})
}

func (r *rig) database() *followtest.Database {
	return followtest.New(r.t, filepath.Join(r.t.TempDir(), "openclaw.sqlite"), r.clock.Now)
}

func (r *rig) open(path string) follow.Source {
	source, err := follow.OpenDatabase(path)
	require.NoError(r.t, err)
	return source
}

// try is a new process that mirrors a database once.
func (r *rig) try(db *followtest.Database) (follow.Report, error) {
	return r.follower(r.open(db.Path)).Once(r.t.Context())
}

func (r *rig) once(db *followtest.Database) follow.Report {
	r.t.Helper()
	report, err := r.try(db)
	require.NoError(r.t, err)
	return report
}

// run starts a follower. Stop ends it, and returns its report.
func (r *rig) run(source follow.Source) (f *follow.Follower, stop func() follow.Report) {
	ctx, cancel := context.WithCancel(r.t.Context())
	f = r.follower(source)
	var running sync.WaitGroup
	var report follow.Report
	var err error
	running.Go(func() { report, err = f.Run(ctx, time.Millisecond) })
	stop = func() follow.Report {
		cancel()
		running.Wait()
		require.NoError(r.t, err)
		return report
	}
	r.t.Cleanup(func() { stop() })
	return f, stop
}

func (r *rig) ledger() *ledger.Ledger { return ledger.New(r.store, ledger.Options{Now: r.clock.Now}) }

func (r *rig) records(family schema.Family) []*schema.Record {
	return ledgertest.Stored(r.t, r.ledger(), family)
}

// values returns a column of the records.
func values(records []*schema.Record, column string) (found []string) {
	for _, record := range records {
		found = append(found, schema.ColumnNamed(column).Text(record))
	}
	return found
}

func (r *rig) column(family schema.Family, column string) []string {
	return values(r.records(family), column)
}

func (r *rig) eventually(what string, holds func() bool) {
	r.t.Helper()
	for deadline := time.Now().Add(30 * time.Second); !holds(); time.Sleep(2 * time.Millisecond) {
		require.True(r.t, time.Now().Before(deadline), "gave up waiting for %s", what)
	}
}

func (r *rig) await(family schema.Family, column string, want ...string) {
	r.t.Helper()
	r.eventually(strings.Join(want, " "), func() bool { return slices.Equal(r.column(family, column), want) })
}

func (r *rig) awaitLog(text string) {
	r.t.Helper()
	r.eventually(text, func() bool { return r.logged(text) > 0 })
}

func addEvents(db *followtest.Database, count int) (ids []string) {
	db.Atomically(func() {
		for range count {
			ids = append(ids, db.Event("run", schema.RunStarted, schema.Started))
		}
	})
	return ids
}

// addRun adds eight records, of every family and kind of decision. The task has the run's id.
func addRun(db *followtest.Database, runID string) followtest.Execution {
	x := db.Admit(runID)
	db.Event(runID, schema.RunStarted, schema.Started)
	db.Fact(x)
	db.Resolve(db.Ask(x), "denied_by_reviewer")
	db.Send(x)
	db.Event(runID, schema.RunFinished, schema.Failed)
	db.Start(schema.KindTask, runID)
	db.Bind(schema.KindTask, runID, x)
	return x
}

const recordsPerRun = 8
