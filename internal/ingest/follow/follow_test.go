package follow_test

import (
	"bytes"
	"fmt"
	"io"
	"strings"
	"testing"
	"time"

	"github.com/apache/arrow-go/v18/parquet"
	"github.com/apache/arrow-go/v18/parquet/file"
	"github.com/stretchr/testify/require"

	"github.com/auditlake/auditlake/internal/ingest/follow"
	"github.com/auditlake/auditlake/internal/ingest/follow/followtest"
	"github.com/auditlake/auditlake/internal/ledger/retention"
	"github.com/auditlake/auditlake/internal/objstore"
	"github.com/auditlake/auditlake/schema"
)

func TestAnIdleFollowerWritesNothing(t *testing.T) {
	r := newRig(t)
	db := r.database()
	x := addRun(db, "run")
	db.Ask(x)
	db.Resolve(db.Ask(x), "expired")  // read at every pass, as the one before it is pending
	f, stop := r.run(r.open(db.Path)) // its first commit promises signs of life
	r.eventually("a first pass", func() bool { return f.Stats().Stored > recordsPerRun })
	stop()

	r.writes.Store(0)
	r.once(db)
	f, stop = r.run(r.open(db.Path))
	for i := range int64(5) {
		db.Exec("UPDATE task_runs SET task = $1", i)
		r.eventually("a pass", func() bool { return f.Stats().Duplicate > 2*i })
	}
	require.Zero(t, stop().Stored)
	require.Zero(t, r.writes.Load())
}

func TestAStoreOutageIsWaitedOut(t *testing.T) {
	for _, applied := range []bool{false, true} {
		r := newRig(t)
		db := r.database()
		r.applied.Store(applied)
		r.failure.Store(&errDown)
		want := addEvents(db, 2)
		f, _ := r.run(r.open(db.Path))
		r.awaitLog("waiting for the store")
		require.Error(t, f.Ready(t.Context()))
		r.failure.Store(nil)
		r.await(schema.Activity, "event_id", want...)

		r.failure.Store(&errDown)
		writes := r.writes.Load()
		want = append(want, addEvents(db, 2)...)
		r.eventually("a failed commit", func() bool { return r.writes.Load() > writes || f.Ready(t.Context()) != nil })
		want = append(want, addEvents(db, 2)...)
		r.failure.Store(nil)
		r.await(schema.Activity, "event_id", want...)
		r.eventually("readiness", func() bool { return f.Ready(t.Context()) == nil })
	}
}

func TestWhatWaitingCannotMendIsAnError(t *testing.T) {
	r := newRig(t)
	db := r.database()
	r.failure.Store(&errDown)
	_, err := r.try(db)
	require.ErrorIs(t, err, errDown)

	r.failure.Store(&objstore.ErrDenied)
	_, err = r.follower(r.open(db.Path)).Run(t.Context(), time.Millisecond)
	require.ErrorIs(t, err, objstore.ErrDenied)

	r.failure.Store(nil)
	r.origin = strings.Repeat("x", 300)
	_, err = r.follower(r.open(db.Path)).Run(t.Context(), time.Millisecond)
	require.ErrorContains(t, err, "Origin")
}

func TestGatewaysShareALedger(t *testing.T) {
	r := newRig(t)
	databases := map[string]*followtest.Database{"east": r.database(), "west": r.database()}
	for round := range 2 {
		for r.origin = range databases {
			addRun(databases[r.origin], fmt.Sprint("run-", round)) // the tasks of both have the same ids
			require.Equal(t, follow.Report{Stored: recordsPerRun}, r.once(databases[r.origin]))
		}
	}
	mirrored := map[string][]string{}
	for _, record := range r.records(schema.Activity) {
		mirrored[record.Origin] = append(mirrored[record.Origin], record.EventID)
	}
	for origin, db := range databases {
		require.Equal(t, db.Column(followtest.Events, "event_id"), mirrored[origin])
	}
	require.Zero(t, r.logged("WARN"))
}

func TestErasedRowsDoNotComeBack(t *testing.T) {
	r := newRig(t)
	db := r.database()
	addRun(db, "erased")
	addRun(db, "kept")
	r.once(db)
	_, err := retention.New(r.ledger(), retention.Options{}).Erase(t.Context(), retention.Selection{RunIDs: []string{"erased"}}, "test")
	require.NoError(t, err)

	r.clock.Advance(day)
	db.SetStatus(schema.KindTask, "erased", schema.Failed)
	for _, table := range []string{followtest.Events, followtest.Progress, followtest.Contexts, followtest.Facts, followtest.Approvals} {
		db.Exec("UPDATE " + table + " SET rowid = rowid + 100") // so that everything is read again
	}
	report := r.once(db)
	require.Zero(t, report.Stored)
	require.EqualValues(t, 2*recordsPerRun-1, report.Duplicate)
	require.Equal(t, []string{"kept", "kept", ""}, r.column(schema.Decisions, "run_id"))
}

func TestContentReachesNeitherTheStoreNorTheLog(t *testing.T) {
	r := newRig(t)
	db := r.database()
	x := addRun(db, "findable-run")
	for _, kind := range []schema.Kind{schema.KindCron, schema.KindFlow} {
		db.Start(kind, "owner")
		db.Bind(kind, "owner", x)
	}
	r.once(db)
	r.clock.Advance(2 * day)
	_, err := retention.New(r.ledger(), retention.Options{}).Maintain(t.Context())
	require.NoError(t, err)

	stored := decodedStore(t, r.store)
	require.Contains(t, stored, `"runId":"findable-run"`)
	require.NotContains(t, stored, followtest.Secret)
	require.Zero(t, r.logged(followtest.Secret))

	view, err := r.ledger().View(t.Context())
	require.NoError(t, err)
	require.Len(t, view.Positions, 1)
	require.NotContains(t, fmt.Sprint(view.Positions), x.ExecutionID)
	require.Less(t, len(fmt.Sprint(view.Positions)), 300)
}

// decodedStore returns every object's bytes, and the decompressed pages of those that are Parquet.
func decodedStore(t *testing.T, store objstore.Store) string {
	objects, err := store.List(t.Context(), "", "", 0)
	require.NoError(t, err)
	var all strings.Builder
	for _, object := range objects {
		data, err := store.Get(t.Context(), object.Key)
		require.NoError(t, err)
		all.Write(data)
		if strings.HasSuffix(object.Key, ".parquet") {
			writePages(t, &all, bytes.NewReader(data))
		}
	}
	return all.String()
}

func writePages(t *testing.T, out io.Writer, data parquet.ReaderAtSeeker) {
	reader, err := file.NewParquetReader(data)
	require.NoError(t, err)
	for i := range reader.NumRowGroups() {
		group := reader.RowGroup(i)
		for column := range group.NumColumns() {
			pages, err := group.GetColumnPageReader(column)
			require.NoError(t, err)
			for pages.Next() {
				_, _ = out.Write(pages.Page().Data())
			}
			require.NoError(t, pages.Err())
		}
	}
}
