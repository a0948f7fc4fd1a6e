package follow_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/auditlake/auditlake/internal/ingest/follow"
	"github.com/auditlake/auditlake/internal/ingest/follow/followtest"
	"github.com/auditlake/auditlake/internal/query"
	"github.com/auditlake/auditlake/internal/query/inspect"
	"github.com/auditlake/auditlake/schema"
)

const recount = "; UPDATE execution_identity_contexts SET context_bytes = octet_length(context_json)"

// reasons returns the reason codes that inspection shows for the run "run", after its admission.
func (r *rig) reasons() string {
	engine := query.New(r.ledger(), query.Options{Caps: schema.DefaultCaps})
	defer func() { require.NoError(r.t, engine.Close()) }()
	params := schema.InspectParams{RunID: "run"}
	require.NoError(r.t, params.Normalize())
	result, err := inspect.Run(r.t.Context(), engine, params)
	require.NoError(r.t, err)
	require.Equal(r.t, schema.EvidencePresent, result.Identity.State)
	var reasons []string
	for _, d := range result.DecisionDisplays[1:] {
		reasons = append(reasons, fmt.Sprint(d.Decision.Outcome, ":", d.Decision.ReasonCode))
	}
	return strings.Join(reasons, " ")
}

func TestTheCodesOfANewerOpenClawAreCarried(t *testing.T) {
	const (
		message  = "UPDATE audit_events SET %s WHERE kind = 'message'"
		run      = "UPDATE audit_events SET %s WHERE status = 'failed'"
		approval = "UPDATE operator_approvals SET %s"
		allowed  = `status = 'allowed', presentation_json = '{"kind":"exec","allowedDecisions":["allow-once","allow-session"]}', `
		fact     = "UPDATE execution_decision_facts SET %s"
	)
	for _, c := range []struct {
		statement, change   string
		family              schema.Family
		column, want, shown string
	}{
		{message, "status = 'blocked', message_outcome = 'suppressed', reason_code = 'quiet'", schema.Activity, "reason_code", "quiet", "message_suppressed_quiet"},
		{message, "status = 'unknown', message_outcome = 'unknown', failure_stage = 'ack'", schema.Activity, "failure_stage", "ack", "message_delivery_unknown_ack"},
		{message, "message_outcome = 'edited', reason_code = 'retry'", schema.Activity, "outcome", "edited", "allowed:message_delivered "},
		{message, "delivery_kind = 'poll'", schema.Activity, "delivery_kind", "poll", ""},
		{message, "conversation_kind = 'thread'", schema.Activity, "conversation_kind", "thread", ""},
		{message, "actor_type = 'operator', actor_id = conversation_ref", schema.Activity, "actor_type", "operator", ""},
		{message, "session_key = 'private-words', reason_code = 'the private-words'", schema.Activity, "channel", "telegram", ""},
		{run, "error_code = 'run_over_budget'", schema.Activity, "error_code", "run_over_budget", ""},
		{run, "schema_version = 2, account_ref = 'private-words', reason_code = 'budget'", schema.Activity, "reason_code", "budget", ""},
		{"UPDATE outbound_message_progress SET %s", "conversation_kind = 'thread'", schema.Progress, "conversation_kind", "thread", ""},
		{approval, "terminal_reason = 'rate-limit', resolver_kind = 'policy'", schema.Decisions, "reason_code", "denied_rate_limit", "denied:operator_approval_denied_rate_limit"},
		{approval, allowed + "decision = 'allow-session'", schema.Decisions, "reason_code", "allowed_session", "allowed:operator_approval_allowed_session"},
		{approval, allowed + "decision = 'allow-once', terminal_reason = 'policy'", schema.Decisions, "reason_code", "allowed_policy", "allowed:operator_approval_allowed_policy"},
		{approval, "status = 'superseded'", schema.Decisions, "status", "superseded", "unknown:operator_approval_superseded_user"},
		{approval, "kind = 'skill', presentation_json = json_set(presentation_json, '$.kind', 'skill'), resolution_ref = NULL", schema.Decisions, "subject", "skill", "denied_by_reviewer"},
		{fact, "decision_outcome = 'deferred', coverage_state = 'partial'", schema.Decisions, "outcome", "deferred", ""},
		{"UPDATE task_runs SET %s", "status = 'paused'", schema.Decisions, "status", "paused", "task_run_status_unknown"},
	} {
		r := newRig(t)
		db := r.database()
		addRun(db, "run")
		db.Exec(fmt.Sprintf(c.statement, c.change))
		require.Equal(t, follow.Report{Stored: recordsPerRun}, r.once(db), c.change)
		require.Contains(t, r.column(c.family, c.column), c.want, c.change)
		require.Contains(t, r.reasons(), c.shown, c.change)
		require.NotContains(t, decodedStore(t, r.store), followtest.Secret, c.change)
	}
}

func TestAnApprovalInANewOpenStatusIsWaitedFor(t *testing.T) {
	r := newRig(t)
	db := r.database()
	id := db.Ask(db.Admit("run"))
	db.Exec("UPDATE operator_approvals SET status = 'escalated'")
	require.Equal(t, follow.Report{Stored: 1}, r.once(db))
	db.Resolve(id, "allowed_once")
	require.Equal(t, follow.Report{Stored: 1}, r.once(db))
}

func TestAContextKeepsItsKnownMembersAndNewKinds(t *testing.T) {
	r := newRig(t)
	db := r.database()
	db.Admit("run")
	db.Exec(`UPDATE execution_identity_contexts SET coverage_state = 'partial', context_json = json_set(context_json,
		'$.coverageState', 'partial', '$.ingress.kind', 'voice', '$.runtimeInstance.kind', 'wasm', '$.agentPrincipal.kind', 'team', '$.invoker.state', 'withheld',
		'$.assurance[0]', json('{"kind":"passkey","evidenceRef":"e<&>","strength":"hardware"}'))`)
	want := db.Column(followtest.Contexts, "context_json")
	db.Exec(`UPDATE execution_identity_contexts SET context_json = json_set(context_json, '$.prompt', $1 || hex(zeroblob(10000)),
		'$.ingress.caller', json_object('name', $1), '$.assurance[0].note', $1, '$.agentPrincipal."private-words"', 1)`+recount, followtest.Secret)
	require.Equal(t, follow.Report{Stored: 1}, r.once(db))
	require.Equal(t, want, r.column(schema.Executions, "context_json"))
	require.NotContains(t, decodedStore(t, r.store), followtest.Secret)
	require.Zero(t, r.logged("WARN"))
	require.Empty(t, r.reasons())
}

func TestANewerGatewaysCodesAreCarriedAndItsMembersDropped(t *testing.T) {
	g := newGateway(newRig(t))
	g.add(1, schema.KindMessage)
	g.change(func() {
		g.edits = strings.NewReplacer(`"direct"`, `"thread","reasonCode":"later","deliveryKind":"poll","preview":{"text":"`+followtest.Secret+`"}`)
	})
	require.Equal(t, follow.Report{Stored: 1}, g.once())
	require.Regexp(t, `"thread".*"later".*"poll"`, string(g.records(schema.Activity)[0].AppendJSON(nil, schema.ShapeV1)))
	require.NotContains(t, decodedStore(t, g.store), followtest.Secret)
}

// OpenClaw 2026.7 has runs and tools only, and owners that no table binds. An upgrade adds columns and keeps the sequences.
func TestOpenClaw2026_7IsReadAcrossItsUpgrade(t *testing.T) {
	later := strings.Fields(`schema_version direction channel conversation_kind message_outcome reason_code delivery_kind
		failure_stage duration_ms result_count account_ref conversation_ref message_ref target_ref`)
	r := newRig(t)
	db := r.database()
	db.Event("run", schema.ToolStarted, schema.Started)
	db.Event("run", schema.ToolFinished, schema.TimedOut)
	db.Start(schema.KindTask, "task")
	for _, column := range later {
		db.Exec("ALTER TABLE audit_events DROP " + column)
	}
	require.Equal(t, follow.Report{Stored: 2}, r.once(db))
	require.Equal(t, []string{"", "tool_timed_out"}, r.column(schema.Activity, "error_code"))

	for _, column := range append(later, "some_later_column") {
		db.Exec("ALTER TABLE audit_events ADD " + column)
	}
	addRun(db, "upgraded")
	require.Equal(t, follow.Report{Stored: recordsPerRun}, r.once(db))
}

func TestAMissingColumnCostsOnlyItsField(t *testing.T) {
	sound := newRig(t)
	db := sound.database()
	addRun(db, "run")
	sound.once(db)
	want := sound.reasons()
	for table, columns := range map[string]string{
		followtest.Events: "tool_name kind error_code", followtest.Progress: "outcome", followtest.Contexts: "context_bytes coverage_state",
		followtest.Facts: "action_family decision_outcome", followtest.Tasks: "terminal_outcome",
		followtest.Approvals: "consumed_by resolution_ref presentation_json resolver_id",
	} {
		for column := range strings.FieldsSeq(columns) {
			db.Exec(fmt.Sprintf("ALTER TABLE %s DROP %s", table, column))
			r := newRig(t)
			require.Equal(t, follow.Report{Stored: recordsPerRun}, r.once(db), column)
			require.Equal(t, want, r.reasons(), column)
		}
	}
}

func TestATableThatCannotBeReadHoldsUpNoOtherAndLosesNothing(t *testing.T) {
	r := newRig(t)
	db := r.database()
	addRun(db, "run")
	db.Exec("ALTER TABLE audit_events RENAME occurred_at TO happened_at")
	report, err := r.try(db)
	require.ErrorContains(t, err, "cannot read audit_events: it has no column occurred_at")
	require.Equal(t, follow.Report{Stored: recordsPerRun - 3}, report)

	f, _ := r.run(r.open(db.Path))
	r.awaitLog("waiting for the source")
	require.Error(t, f.Ready(t.Context()))
	db.Exec("ALTER TABLE audit_events RENAME happened_at TO occurred_at")
	r.await(schema.Activity, "event_id", db.Column(followtest.Events, "event_id")...)
}
