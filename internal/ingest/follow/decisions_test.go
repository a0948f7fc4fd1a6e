package follow_test

import (
	"strconv"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/auditlake/auditlake/internal/ingest/follow"
	"github.com/auditlake/auditlake/schema"
)

func TestEachEndingOfAnApprovalHasItsReason(t *testing.T) {
	r := newRig(t)
	db := r.database()
	x := db.Admit("run")
	var reasons []string
	for _, end := range schema.ApprovalEndings {
		db.Resolve(db.Ask(x), end.Reason)
		reasons = append(reasons, end.Reason)
	}
	r.once(db)
	require.Equal(t, reasons, r.column(schema.Decisions, "reason_code"))
}

func TestExceptionalApprovals(t *testing.T) {
	const (
		set     = "UPDATE operator_approvals SET "
		padding = "UPDATE operator_approval_execution_identities SET source_context_id = ' padded';"
		corrupt = schema.ReasonRecordCorrupt
	)
	for _, c := range []struct{ ending, change, want string }{
		{schema.ReasonRunAborted, set + "resolver_kind = 'system', resolver_id = 'permission-change'", schema.ReasonScopeClosed},
		{schema.ReasonRunAborted, set + "resolver_id = 'permission-change'", schema.ReasonRunAborted},
		{"expired", set + "resolver_kind = 'system', resolver_id = 'approval-scope-closed'", "expired"},
		{"allowed_once", set + "consumed_at_ms = resolved_at_ms, consumed_by = 'tool'", "allowed_once"},
		{"allowed_once", "DROP TABLE operator_approval_execution_identities", "allowed_once"},
		{"allowed_once", padding, schema.ReasonLinkMalformed},
		{"allowed_once", padding + set + "presentation_json = hex(zeroblob(40000))", schema.ReasonPayloadBounded},
		{"allowed_once", padding + set + "presentation_json = '{'", corrupt},
		{"allowed_once", set + "presentation_json = json_set(presentation_json, '$.kind', 'plugin')", corrupt},
		{"allowed_once", set + "presentation_json = json_remove(presentation_json, '$.allowedDecisions[0]')", corrupt},
		{"allowed_once", set + "reviewer_device_ids_json = '[1]'", corrupt},
		{"allowed_once", set + "audience_session_keys_json = '{}'", corrupt},
		{"allowed_once", set + "resolution_ref = 'other'", corrupt},
		{"allowed_once", set + "updated_at_ms = updated_at_ms - 1", corrupt},
		{"allowed_once", set + "terminal_reason = 'timeout'", corrupt},
		{"allowed_once", set + "status = 'some words'", corrupt},
		{"allowed_always", set + "consumed_at_ms = resolved_at_ms, consumed_by = 'tool'", corrupt},
	} {
		r := newRig(t)
		db := r.database()
		db.Resolve(db.Ask(db.Admit("run")), c.ending)
		db.Exec(c.change)
		r.once(db)
		require.Equal(t, []string{c.want}, r.column(schema.Decisions, "reason_code"), c.change)
	}
}

func TestAnApprovalIsMirroredWhenItEnds(t *testing.T) {
	r := newRig(t)
	db := r.database()
	x := db.Admit("run")
	slow, quick, runless := db.Ask(x), db.Ask(x), db.Ask(x)
	db.Resolve(quick, "allowed_once")
	db.Resolve(runless, "allowed_once")
	db.Exec("UPDATE operator_approvals SET source_run_id = NULL WHERE approval_id = $1", runless)
	r.once(db)
	require.Equal(t, []string{quick}, r.column(schema.Decisions, "decision_id"))

	db.Resolve(slow, "expired")
	r.once(db)
	require.Equal(t, []string{quick, slow}, r.column(schema.Decisions, "decision_id"))
	require.Equal(t, follow.Report{}, r.once(db))
}

func TestProseInAFactIsLeftOut(t *testing.T) {
	r := newRig(t)
	db := r.database()
	db.Fact(db.Admit("run"))
	db.Exec("UPDATE execution_decision_facts SET action_family = 'some words', reason_code = 'more words'")
	r.once(db)
	fact := r.records(schema.Decisions)[0]
	require.Empty(t, fact.Subject+fact.ReasonCode)
}

func TestEachChangeOfStatusIsARecord(t *testing.T) {
	r := newRig(t)
	db := r.database()
	db.Start(schema.KindFlow, "flow")
	db.Start(schema.KindFlow, "unbound")
	db.Bind(schema.KindFlow, "flow", db.Admit("run"))
	want := []string{"running"}
	_, stop := r.run(r.open(db.Path))
	r.await(schema.Decisions, "status", want...)
	for _, status := range []string{"waiting", "running", "waiting"} {
		db.SetStatus(schema.KindFlow, "flow", schema.Status(status))
		want = append(want, status)
		r.await(schema.Decisions, "status", want...)
	}
	stop()

	require.Equal(t, follow.Report{}, r.once(db))
	r.clock.Advance(-time.Hour)
	db.SetStatus(schema.KindFlow, "flow", "some words")
	require.Equal(t, follow.Report{Stored: 1}, r.once(db))
	require.Equal(t, follow.Report{}, r.once(db))
	records := r.records(schema.Decisions)
	require.Equal(t, append(want, "unknown"), values(records, "status"))
	for i, record := range records[1:] {
		require.Greater(t, record.OccurredAt, records[i].OccurredAt)
		require.Equal(t, records[0].StartedAt, record.StartedAt)
	}
}

func TestOwnersComeInRowidOrderAndABlockedTaskIsBlocked(t *testing.T) {
	r := newRig(t)
	db := r.database()
	x := db.Admit("run")
	for _, id := range []string{"z", "a"} {
		db.Start(schema.KindTask, id)
	}
	db.Start(schema.KindCron, "a")
	db.Bind(schema.KindTask, "a", x)
	db.Bind(schema.KindTask, "z", x)
	db.Bind(schema.KindCron, "a", x)
	db.Exec("UPDATE task_runs SET status = 'succeeded', terminal_outcome = 'blocked' WHERE task_id = 'z'")
	r.once(db)
	require.Equal(t, []string{"a", "z", "a"}, r.column(schema.Decisions, "decision_id"))
	require.Equal(t, []string{"running", "blocked", "running"}, r.column(schema.Decisions, "status"))
}

func TestAnOwnerLastsAsLongAsItsContext(t *testing.T) {
	r := newRig(t)
	db := r.database()
	db.Start(schema.KindFlow, "flow")
	created := schema.MillisOf(r.clock.Now())
	r.clock.Advance(40 * day)
	db.Bind(schema.KindFlow, "flow", db.Admit("run"))
	r.once(db)
	flow := r.records(schema.Decisions)[0]
	require.Equal(t, []schema.Millis{created, created.Add(40 * day)}, []schema.Millis{flow.StartedAt, flow.OccurredAt})

	r.clock.Advance(31 * day)
	db.SetStatus(schema.KindFlow, "flow", "waiting")
	require.Equal(t, follow.Report{}, r.once(db))
}

func BenchmarkPassOverOwners(b *testing.B) {
	r := newRig(b)
	db := r.database()
	db.Atomically(func() {
		for i := range 10_000 {
			db.Start(schema.KindTask, strconv.Itoa(i))
			db.Bind(schema.KindTask, strconv.Itoa(i), db.Admit("run"))
		}
	})
	r.once(db)
	f, _ := r.run(r.open(db.Path))
	for b.Loop() {
		stored := f.Stats().Stored
		addEvents(db, 1)
		r.eventually("the event", func() bool { return f.Stats().Stored > stored })
	}
}
