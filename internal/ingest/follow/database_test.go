package follow_test

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/auditlake/auditlake/internal/ingest/follow"
	"github.com/auditlake/auditlake/internal/ingest/follow/followtest"
	"github.com/auditlake/auditlake/schema"
)

func TestEveryFamilyIsMirrored(t *testing.T) {
	r := newRig(t)
	db := r.database()
	x := addRun(db, "run")
	require.Equal(t, follow.Report{Stored: recordsPerRun}, r.once(db))

	now := schema.MillisOf(r.clock.Now())
	activity := r.records(schema.Activity)
	require.Equal(t, db.Column(followtest.Events, "event_id"), values(activity, "event_id"))
	require.Equal(t, []string{"", "", "run_failed"}, values(activity, "error_code"))
	require.Equal(t, schema.Record{
		Family: schema.Activity, ContextID: x.ContextID, ExecutionID: x.ExecutionID,
		Event: schema.Event{
			Sequence: 2, EventID: activity[1].EventID, OccurredAt: now, SourceSequence: 1, Kind: schema.KindMessage,
			Action: schema.OutboundFinished, Status: schema.Succeeded, Actor: schema.Actor{Type: schema.ActorAgent, ID: "main"},
			AgentID: "main", RunID: "run", Direction: schema.Outbound, Channel: "telegram", ConversationKind: schema.ConversationDirect,
			Outcome: schema.OutcomeSent, DurationMs: new(int64(0)), ResultCount: new(int64(1)), ConversationRef: followtest.Pseudonym,
		},
	}, *activity[1])
	require.Equal(t, db.Column(followtest.Progress, "progress_id"), r.column(schema.Progress, "event_id"))
	require.Equal(t, []string{x.ExecutionID}, r.column(schema.Progress, "execution_id"))
	require.Equal(t, db.Column(followtest.Contexts, "context_json"), r.column(schema.Executions, "context_json"))
	require.Equal(t, []string{"main"}, r.column(schema.Executions, "agent_id"))

	decisions := r.records(schema.Decisions)
	require.Equal(t, []string{"approval", "fact", "task"}, values(decisions, "kind"))
	require.Equal(t, []string{"exec", "model-routing", ""}, values(decisions, "subject"))
	require.Equal(t, []string{"denied_by_reviewer", "model_selected", ""}, values(decisions, "reason_code"))
	require.Equal(t, slices.Repeat([]string{x.ContextID}, 3), values(decisions, "context_id"))
}

func TestARestartReadsOnlyWhatIsNew(t *testing.T) {
	r := newRig(t)
	db := r.database()
	addRun(db, "first")
	addEvents(db, 9000) // several pages, and more than a batch
	require.Equal(t, follow.Report{Stored: recordsPerRun + 9000}, r.once(db))
	addRun(db, "second")
	require.Equal(t, follow.Report{Stored: recordsPerRun}, r.once(db))
	require.Equal(t, db.Column(followtest.Events, "event_id"), r.column(schema.Activity, "event_id"))
}

func TestTablesThatAppearLaterAreFound(t *testing.T) {
	r := newRig(t)
	db := r.database()
	first := addEvents(db, 1)
	r.run(r.open(db.Path))
	r.await(schema.Activity, "event_id", first...)

	var x followtest.Execution
	db.Atomically(func() { x = addRun(db, "run") })
	r.await(schema.Decisions, "kind", "approval", "fact", "task")
	require.Equal(t, []string{"", "", x.ContextID, ""}, r.column(schema.Activity, "context_id"))
}

func TestAnOlderProgressTableHasNoBindings(t *testing.T) {
	r := newRig(t)
	db := r.database()
	db.Send(db.Admit("run"))
	db.Exec("ALTER TABLE outbound_message_progress DROP context_id; ALTER TABLE outbound_message_progress DROP execution_id")
	r.once(db)
	require.Equal(t, []string{""}, r.column(schema.Progress, "context_id"))
}

func TestABindingToAnotherRunIsIgnored(t *testing.T) {
	r := newRig(t)
	db := r.database()
	db.Send(db.Admit("run"))
	db.Exec("UPDATE outbound_message_execution_bindings SET run_id = 'other'")
	r.once(db)
	require.Equal(t, []string{""}, r.column(schema.Activity, "context_id"))
}

func TestReusedRowidsAreNotMissed(t *testing.T) {
	for _, added := range []int{1, 2, 3} { // the new rows end below, at and above the mark
		r := newRig(t)
		db := r.database()
		x := db.Admit("run")
		want := []string{db.Fact(x), db.Fact(x), db.Fact(x)}
		r.once(db)
		db.Exec("DELETE FROM execution_decision_facts WHERE rowid > 1")
		for range added {
			want = append(want, db.Fact(x))
		}
		require.Equal(t, follow.Report{Stored: int64(added), Duplicate: 1}, r.once(db))
		require.Equal(t, want, r.column(schema.Decisions, "decision_id"))
		require.Zero(t, r.logged("WARN"))
	}
}

func TestAReplacedDatabaseIsNoticedAfterARestart(t *testing.T) {
	for _, count := range []int{2, 3, 4} {
		r := newRig(t)
		old, replacement := r.database(), r.database()
		want := append(addEvents(old, 3), addEvents(replacement, count)...)
		r.once(old)
		require.Equal(t, follow.Report{Stored: int64(count)}, r.once(replacement))
		require.Equal(t, want, r.column(schema.Activity, "event_id"))
		require.Equal(t, 1, r.logged("was replaced"))
	}
}

func TestAReplacedDatabaseIsNoticedWhileRunning(t *testing.T) {
	r := newRig(t)
	old, replacement := r.database(), r.database()
	first, second := addEvents(old, 3), addEvents(replacement, 3)
	old.Close()
	replacement.Close()
	f, _ := r.run(r.open(old.Path))
	r.await(schema.Activity, "event_id", first...)

	require.NoError(t, os.Remove(old.Path))
	r.awaitLog("waiting for the source")
	require.Error(t, f.Ready(t.Context()))
	require.NoError(t, os.Rename(replacement.Path, old.Path))
	r.await(schema.Activity, "event_id", append(first, second...)...)
	require.Equal(t, 1, r.logged("was replaced"))
	require.Zero(t, r.logged(filepath.Dir(old.Path)))
}

func TestPruningIsReportedOnlyWhenRowsWereMissed(t *testing.T) {
	r := newRig(t)
	db := r.database()
	addEvents(db, 3)
	r.once(db)

	db.Exec("UPDATE sqlite_sequence SET seq = seq + 2") // duplicates
	addEvents(db, 1)
	require.Equal(t, follow.Report{Stored: 1}, r.once(db))

	addEvents(db, 2)
	db.Exec("DELETE FROM audit_events WHERE sequence <= 6") // all were mirrored
	require.Equal(t, follow.Report{Stored: 2}, r.once(db))
	require.Zero(t, r.logged("WARN"))

	addEvents(db, 5)
	db.Exec("DELETE FROM audit_events WHERE sequence <= 11")
	require.Equal(t, follow.Report{Stored: 2, Gaps: 1, Pruned: 3}, r.once(db))

	addEvents(db, 4)
	db.Exec("DELETE FROM audit_events")
	require.Equal(t, follow.Report{Gaps: 1, Pruned: 4}, r.once(db))
	require.Equal(t, follow.Report{}, r.once(db))
	addEvents(db, 1)
	require.Equal(t, follow.Report{Stored: 1}, r.once(db))
	require.Equal(t, 2, r.logged("pruned rows"))
	require.Equal(t, []string{"pruned audit_events 9-11: 3", "pruned audit_events 14-17: 4"}, r.gaps())
	require.Zero(t, r.logged("was replaced"))
}

func TestAFileThatIsNoGatewaysIsRefused(t *testing.T) {
	r := newRig(t)
	db := r.database()
	_, err := follow.OpenDatabase(db.Path + ".missing")
	require.ErrorIs(t, err, os.ErrNotExist)
	_, err = follow.OpenDatabase(t.TempDir())
	require.ErrorContains(t, err, "is not a file")

	db.Exec("ALTER TABLE audit_events RENAME TO recipes")
	_, err = r.try(db)
	require.ErrorContains(t, err, "none of OpenClaw's audit tables")

	db.Path = filepath.Join(t.TempDir(), "notes.txt")
	require.NoError(t, os.WriteFile(db.Path, []byte(strings.Repeat("notes ", 100)), 0o600))
	_, err = r.try(db)
	require.ErrorContains(t, err, "not a database")
}

func TestTheDatabaseIsFoundUnderAnyNameAndLeftAsItIs(t *testing.T) {
	r := newRig(t)
	db := followtest.New(t, filepath.Join(t.TempDir(), "état ?mode=rw#1 100%.sqlite"), r.clock.Now)
	addEvents(db, 2)
	content := func() (files [2][]byte) {
		for i, suffix := range []string{"", "-wal"} {
			var err error
			files[i], err = os.ReadFile(db.Path + suffix)
			require.NoError(t, err)
		}
		return files
	}
	before, link := content(), filepath.Join(t.TempDir(), "link")
	require.NoError(t, os.Symlink(db.Path, link))
	t.Chdir(filepath.Dir(link))
	report, err := r.follower(r.open("link")).Once(t.Context())
	require.NoError(t, err)
	require.Equal(t, follow.Report{Stored: 2}, report)
	require.Equal(t, before, content())
}

func TestACorruptContextIsMirroredEmpty(t *testing.T) {
	for _, change := range []string{
		"context_bytes = 1",
		"run_id = 'other'",
		"context_json = '" + followtest.Secret + "'" + recount,
		"context_json = context_json || ' '" + recount,
		`context_json = replace(context_json, '"test"', '"\u0074est"')` + recount,
		"context_json = json_set(context_json, '$.ingress.kind', 'some " + followtest.Secret + "')" + recount,
		"context_json = json_set(context_json, '$.trustDomain.domainRef', 'clear')" + recount,
	} {
		r := newRig(t)
		db := r.database()
		x := db.Admit("run")
		db.Exec("UPDATE execution_identity_contexts SET " + change)
		require.Equal(t, follow.Report{Stored: 1}, r.once(db), change)
		require.Equal(t, []string{x.ExecutionID}, r.column(schema.Executions, "event_id"), change)
		require.Equal(t, []string{""}, r.column(schema.Executions, "context_json"), change)
		require.Equal(t, 1, r.logged("corrupt context"), change)
		require.Zero(t, r.logged(followtest.Secret))
	}
}

func TestAnotherContextUnderAKnownExecutionIsRefused(t *testing.T) {
	r := newRig(t)
	db := r.database()
	db.Admit("run")
	r.once(db)
	want := r.column(schema.Executions, "context_json")
	db.Exec(`UPDATE execution_identity_contexts SET rowid = 2, context_json = replace(context_json, '"test"', '"best"')`)
	require.Equal(t, follow.Report{Conflicting: 1}, r.once(db))
	require.Equal(t, want, r.column(schema.Executions, "context_json"))
}

func TestExpiredRowsAreCounted(t *testing.T) {
	r := newRig(t)
	db := r.database()
	addEvents(db, 2)
	r.clock.Advance(31 * day)
	addEvents(db, 1)
	require.Equal(t, follow.Report{Stored: 1, Expired: 2}, r.once(db))
}

func BenchmarkFirstMirror(b *testing.B) {
	r := newRig(b)
	db := r.database()
	db.Atomically(func() {
		for range 8000 {
			db.Fact(db.Admit("run"))
		}
	})
	addEvents(db, 100_000)
	for b.Loop() {
		newRig(b).once(db)
	}
}
