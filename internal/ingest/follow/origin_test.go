package follow_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/auditlake/auditlake/internal/ingest/follow"
	"github.com/auditlake/auditlake/internal/ingest/follow/followtest"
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
		require.Equal(t, follow.Report{Gaps: 1}, r.once(db))
		require.Equal(t, []string{"renamed"}, r.column(schema.Admin, "reason_code"))
		r.renamed = false
		r.clock.Advance(time.Minute)
		addRun(db, "run-3")
		db.Resolve(pending, "expired")
		require.EqualValues(t, recordsPerRun+1, r.once(db).Stored)

		db.Exec("DELETE FROM " + followtest.Events + " WHERE rowid = (SELECT max(rowid) FROM " + followtest.Events + ")")
		require.Zero(t, r.once(db).Stored, "reading a table again leaves the old origin's rows alone")

		r.origin = ""
		_, err = r.try(db)
		require.ErrorIs(t, err, follow.ErrRenamed, "going back is a rename too")
	})
}
