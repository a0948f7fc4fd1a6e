package follow_test

import (
	"os"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/auditlake/auditlake/internal/ingest/follow"
	"github.com/auditlake/auditlake/internal/ingest/follow/followtest"
	"github.com/auditlake/auditlake/internal/ledger/retention"
	"github.com/auditlake/auditlake/internal/objstore"
	"github.com/auditlake/auditlake/schema"
)

func directAndByURL(t *testing.T, test func(t *testing.T, r *rig)) {
	t.Run("store", func(t *testing.T) { test(t, newRig(t)) })
	t.Run("url", func(t *testing.T) {
		r := newRig(t)
		r.serve(r.clock.Now)
		test(t, r)
	})
}

func TestAMirrorByURLEqualsADirectOne(t *testing.T) {
	near, far := newRig(t), newRig(t)
	far.clock = near.clock
	far.serve(far.clock.Now)
	near.origin, far.origin = "east", "east"
	db := near.database()
	for _, change := range []func(){
		func() { addRun(db, "first") },
		func() { db.SetStatus(schema.KindTask, "first", "lost") },
		func() { db.Event("first", schema.RunFinished, "odd") },
		func() { addRun(db, "second") },
		func() {},
	} {
		change()
		near.clock.Advance(time.Minute)
		require.Equal(t, near.once(db), far.once(db))
	}
	for _, family := range schema.AuditFamilies {
		require.NotEmpty(t, far.records(family))
		require.Equal(t, near.records(family), far.records(family))
	}
	require.Equal(t, []string{"audit_events 4"}, far.column(schema.Admin, "subject"))
}

func TestANewOriginIsRefusedUntilItIsARename(t *testing.T) {
	directAndByURL(t, func(t *testing.T, r *rig) {
		db, neighbour := r.database(), r.database()
		addRun(db, "run-1")
		addRun(neighbour, "run-1")
		pending := db.Ask(db.Admit("run-2"))
		r.once(db)
		r.origin = "west"
		require.EqualValues(t, recordsPerRun, r.once(neighbour).Stored, "another gateway is no rename")

		r.origin = "east"
		db.Event("unread", schema.RunStarted, schema.Started)
		report, err := r.try(db)
		require.ErrorIs(t, err, follow.ErrRenamed)
		require.Zero(t, report)

		r.renamed = true
		require.Equal(t, follow.Report{Gaps: 2}, r.once(db))
		require.Equal(t, []string{"renamed", "renamed"}, r.column(schema.Admin, "reason_code"))
		require.Equal(t, []string{followtest.Events, followtest.Tasks}, r.column(schema.Admin, "subject"), "one was not read, and one has not ended")
		r.renamed = false
		r.clock.Advance(time.Minute)
		addRun(db, "run-3")
		db.Resolve(pending, "expired")
		require.EqualValues(t, recordsPerRun+1, r.once(db).Stored)

		db.SetStatus(schema.KindTask, "run-1", schema.Failed)
		deleteMarkedRows(db)
		require.Zero(t, r.once(db).Stored, "reading a table again leaves the old origin's rows alone")

		r.origin = ""
		_, err = r.try(db)
		require.ErrorIs(t, err, follow.ErrRenamed, "going back is a rename too")
	})
}

// deleteMarkedRows has every table read again, as when the gateway is restored from a backup.
func deleteMarkedRows(db *followtest.Database) {
	for _, table := range []string{followtest.Events, followtest.Progress, followtest.Contexts, followtest.Facts, followtest.Approvals} {
		db.Exec("DELETE FROM " + table + " WHERE rowid = (SELECT max(rowid) FROM " + table + ")")
	}
}

func (r *rig) erase(origins []string, runIDs ...string) {
	_, err := retention.New(r.ledger(), retention.Options{}).Erase(r.t.Context(), retention.Selection{RunIDs: runIDs, Origins: origins}, "test")
	require.NoError(r.t, err)
}

func TestARenameIsSeenWhenTheMarkedRowsAreGone(t *testing.T) {
	for name, prepare := range map[string]func(*rig, *followtest.Database){
		"stored": func(*rig, *followtest.Database) {},
		"erased": func(r *rig, _ *followtest.Database) { r.erase(nil, "run-1", "run-2") },
		"only erased decisions": func(r *rig, db *followtest.Database) {
			r.erase(nil, "run-1", "run-2")
			db.Exec("DELETE FROM " + followtest.Events + "; DELETE FROM " + followtest.Progress + "; DELETE FROM " + followtest.Contexts)
		},
	} {
		t.Run(name, func(t *testing.T) {
			directAndByURL(t, func(t *testing.T, r *rig) {
				db := r.database()
				addRun(db, "run-1")
				addRun(db, "run-2")
				r.origin = "old"
				r.once(db)
				prepare(r, db)
				deleteMarkedRows(db)

				r.origin = "new"
				_, err := r.try(db)
				require.ErrorIs(t, err, follow.ErrRenamed)
				r.renamed = true
				require.Zero(t, r.once(db).Stored)
				r.renamed = false
				r.clock.Advance(time.Second)
				addRun(db, "run-3")
				require.Equal(t, follow.Report{Stored: recordsPerRun}, r.once(db))
			})
		})
	}
}

func TestARenameGoesByRowsAndNotByTheClock(t *testing.T) {
	r := newRig(t)
	var offset time.Duration
	db := followtest.New(t, t.TempDir()+"/openclaw.sqlite", func() time.Time { return r.clock.Now().Add(offset) })
	addRunAt := func(ahead time.Duration, runID string) {
		offset = ahead
		addRun(db, runID)
	}
	addRunAt(5*time.Hour, "ahead")
	addRunAt(5*time.Hour, "ahead and erased")
	addRunAt(3*day, "not yet mirrored")
	r.once(db)
	r.erase(nil, "ahead and erased")
	r.origin, r.renamed = "new", true
	require.Zero(t, r.once(db).Stored)

	r.renamed = false
	addRunAt(-time.Hour, "late")
	require.EqualValues(t, recordsPerRun, r.once(db).Stored)
	deleteMarkedRows(db)
	require.Zero(t, r.once(db).Stored)
	r.clock.Advance(3 * day)
	require.EqualValues(t, recordsPerRun, r.once(db).Stored)
	require.NotContains(t, r.column(schema.Decisions, "run_id"), "ahead and erased")
}

// The folder holds a source, and what 0.1.0 made of it: run-1 and run-2 under the origin "old", and then all three under "new".
const renamedInFormat1 = "testdata/renamed-in-format1"

func TestAnOriginThatChangedInFormat1StoresNothingAgain(t *testing.T) {
	r, folder := newRig(t), t.TempDir()
	require.NoError(t, os.CopyFS(folder, os.DirFS(renamedInFormat1+"/ledger")))
	r.store = objstore.Folder(folder)
	r.clock.Advance(3 * day)
	source := func() *followtest.Database {
		script, err := os.ReadFile(renamedInFormat1 + "/source.sql")
		require.NoError(t, err)
		db := r.database()
		db.Exec(string(script))
		return db
	}
	restored := source()
	for range 2 {
		deleteMarkedRows(restored)
	}
	r.origin = "third"
	_, err := r.try(restored)
	require.ErrorIs(t, err, follow.ErrRenamed, "only the rows of the ledger name the earlier origins")

	db := source()
	r.erase([]string{"old", "new"}, "run-1")
	r.origin = "new"
	addRun(db, "run-4")
	require.Equal(t, follow.Report{Stored: recordsPerRun}, r.once(db))
	f, stop := r.run(r.open(db.Path))
	r.eventually("its start", func() bool { return f.Ready(t.Context()) == nil })
	r.clock.Advance(time.Second)
	db.Atomically(func() {
		deleteMarkedRows(db)
		addRun(db, "run-5")
	})
	r.eventually("the new run", func() bool { return f.Stats().Stored >= recordsPerRun })
	stop()
	require.Zero(t, r.once(db).Stored)
	require.EqualValues(t, recordsPerRun, f.Stats().Stored)
}
