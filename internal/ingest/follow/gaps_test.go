package follow_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/auditlake/auditlake/internal/ingest/follow"
	"github.com/auditlake/auditlake/internal/ingest/follow/followtest"
	"github.com/auditlake/auditlake/internal/ledger/retention"
	"github.com/auditlake/auditlake/schema"
)

// gaps describes the ledger's records of missed rows.
func (r *rig) gaps() (found []string) {
	for _, record := range r.records(schema.Admin) {
		if record.Action == schema.AdminMissed {
			found = append(found, fmt.Sprintf("%s %s: %d", record.ReasonCode, record.Subject, *record.Count))
		}
	}
	return found
}

func TestARowThatCannotBeMirroredIsOneGap(t *testing.T) {
	for change, want := range map[string]string{
		"status = 'odd'":                          "status: must be one of",
		"action = 'agent.run.paused'":             "action: must be one of",
		"action = 'message.outbound.queued'":      "kind: must be one of",
		"error_code = 'tool_failed'":              "errorCode: does not apply",
		"error_code = 'it said: private-words'":   "errorCode: does not apply",
		"actor_type = 'person', actor_id = 'ann'": "actor.type: must be one of",
		"occurred_at = 'noon'":                    "occurred_at: has the wrong type",
		"occurred_at = NULL":                      "occurredAt: is required",
		"occurred_at = -5":                        "occurredAt: is before 1970",
		"event_id = x'00'":                        "event_id: has the wrong type",
		"session_key = CAST(x'ff' AS TEXT)":       "sessionKey: is not valid UTF-8",
		"session_key = hex(zeroblob(5000))":       "sessionKey: is longer than",
	} {
		r := newRig(t)
		db := r.database()
		ids := addEvents(db, 3)
		db.Exec("UPDATE audit_events SET " + change + " WHERE sequence = 2")
		require.Equal(t, follow.Report{Stored: 2, Gaps: 1}, r.once(db), change)
		require.Equal(t, follow.Report{}, r.once(db), change)

		r.clock.Advance(2 * day)
		db.Exec("DELETE FROM audit_events WHERE sequence = 3") // without the row of its mark, the table is read again
		require.Equal(t, follow.Report{Duplicate: 1}, r.once(db), change)
		require.Equal(t, []string{ids[0], ids[2]}, r.column(schema.Activity, "event_id"), change)
		require.Equal(t, []string{"invalid audit_events 2: 1"}, r.gaps(), change)
		require.Equal(t, 1, r.logged(want), change)
		require.Zero(t, r.logged(followtest.Secret), change)
	}
}

func TestEveryTableGoesOnAfterAGap(t *testing.T) {
	r := newRig(t)
	db := r.database()
	db.Ask(db.Admit("waiting")) // the approvals after it are read at every pass
	addRun(db, "first")
	db.Exec(`UPDATE execution_identity_contexts SET run_id = '' WHERE rowid = 2; UPDATE outbound_message_progress SET target_ref = '+15550100';
		UPDATE execution_decision_facts SET occurred_at = 1.5; UPDATE operator_approvals SET kind = 'some words' WHERE rowid = 2;
		UPDATE task_runs SET created_at = created_at / 1000`)
	addRun(db, "second")
	require.Equal(t, follow.Report{Stored: 1 + 2*recordsPerRun - 5, Gaps: 5}, r.once(db))
	r.writes.Store(0)
	require.Equal(t, follow.Report{Duplicate: 1}, r.once(db))
	require.Zero(t, r.writes.Load())
	require.Len(t, r.gaps(), 5)
	require.Equal(t, 5, r.logged("recorded as gaps"))
}

func TestManyGapsAreOneLogLine(t *testing.T) {
	r := newRig(t)
	db := r.database()
	addEvents(db, 300)
	db.Exec("UPDATE audit_events SET kind = 'model_call', action = 'model.call.finished' WHERE sequence % 3 = 0")
	require.Equal(t, follow.Report{Stored: 200, Gaps: 100}, r.once(db))
	require.Equal(t, 1, r.logged("WARN"))
	require.Equal(t, 1, r.logged("firstRow=3 rows=100"))
}

func TestAPositionNeverPassesAGapWithoutItsRecord(t *testing.T) {
	for _, applied := range []bool{false, true} {
		for writes, done := int64(1), false; !done; writes++ {
			r := newRig(t)
			db := r.database()
			ids := addEvents(db, 3)
			db.Exec("UPDATE audit_events SET status = 'odd' WHERE sequence = 2")
			r.applied.Store(applied)
			r.failFrom.Store(writes)
			_, err := r.try(db)
			done = err == nil
			r.failFrom.Store(0)
			r.failure.Store(nil)
			r.once(db)
			require.Equal(t, []string{"invalid audit_events 2: 1"}, r.gaps())
			require.Equal(t, []string{ids[0], ids[2]}, r.column(schema.Activity, "event_id"))
		}
	}
}

func TestRowsPassedOverForAWrongClockComeLater(t *testing.T) {
	for wrong, want := range map[time.Duration]follow.Report{365 * day: {Expired: 2}, -365 * day: {Gaps: 2}} {
		r := newRig(t)
		db := r.database()
		ids := addEvents(db, 2)
		r.skew = wrong
		require.Equal(t, want, r.once(db))
		require.Equal(t, follow.Report{}, r.once(db))
		r.skew = 0
		require.Equal(t, follow.Report{Stored: 2}, r.once(db))
		require.Equal(t, follow.Report{}, r.once(db))
		require.Equal(t, ids, r.column(schema.Activity, "event_id"))
	}
}

func TestRowsPassedOverAsExpiredComeWithALongerRetention(t *testing.T) {
	g := newGateway(newRig(t))
	db := g.database()
	addRun(db, "old")
	g.add(2, schema.KindAgentRun)
	g.clock.Advance(5 * day)
	require.NoError(t, retention.New(g.ledger(), retention.Options{}).SetRetention(t.Context(), retention.PolicyChange{Retention: 3 * day, MayShorten: true}))
	require.Equal(t, follow.Report{Expired: recordsPerRun - 1}, g.rig.once(db)) // an expired owner is not counted
	require.Equal(t, follow.Report{Expired: 2}, g.once())
	g.retention = 30 * day
	require.Equal(t, follow.Report{Stored: recordsPerRun}, g.rig.once(db))
	require.Equal(t, follow.Report{Stored: 2}, g.once())
	require.Equal(t, follow.Report{}, g.rig.once(db))
}

func TestADamagedFileOfDecisionsDoesNotEndAFollower(t *testing.T) {
	r := newRig(t)
	db := r.database()
	addRun(db, "old")
	first := r.once(db)
	r.clock.Advance(3 * day)
	_, err := retention.New(r.ledger(), retention.Options{}).Maintain(t.Context())
	require.NoError(t, err)
	files, err := r.store.List(t.Context(), "decisions/", "", 0)
	require.NoError(t, err)
	require.Len(t, files, 1)
	require.NoError(t, r.store.Delete(t.Context(), files[0].Key))

	db.Exec("DELETE FROM task_runs")
	addRun(db, "new")
	require.Equal(t, first, r.once(db))
	require.Equal(t, 1, r.logged("a damaged file of the ledger is passed over"))
}

func TestAGatewaysUnreadableEventsAreGaps(t *testing.T) {
	g := newGateway(newRig(t))
	ids := g.add(20, schema.KindAgentRun)
	g.change(func() {
		g.events[6].Status, g.events[19].RunID = "odd", "changed"
		g.edits = strings.NewReplacer(`"runId":"changed"`, `"runId":{"text":"`+followtest.Secret+`"}`)
	})
	require.Equal(t, follow.Report{Stored: 18, Gaps: 2}, g.once())
	require.Equal(t, follow.Report{}, g.once())
	require.ElementsMatch(t, []string{"invalid audit.activity.list 7: 1", "invalid audit.activity.list 20: 1"}, g.gaps())
	require.Equal(t, append(ids[:6], ids[7:19]...), g.column(schema.Activity, "event_id"))
	require.Zero(t, g.logged(followtest.Secret))
}
