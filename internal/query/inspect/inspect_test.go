package inspect_test

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/auditlake/auditlake/internal/access"
	"github.com/auditlake/auditlake/internal/ledger"
	"github.com/auditlake/auditlake/internal/ledger/ledgertest"
	"github.com/auditlake/auditlake/internal/query"
	"github.com/auditlake/auditlake/internal/query/inspect"
	"github.com/auditlake/auditlake/schema"
)

type rig struct {
	*ledgertest.Rig
	t      *testing.T
	engine *query.Engine
}

func newRig(t *testing.T, caps schema.Caps) *rig {
	t.Helper()
	r := &rig{Rig: ledgertest.New(t), t: t}
	r.engine = query.New(r.Open(ledger.Options{}), query.Options{Caps: caps, Memory: 1 << 30})
	t.Cleanup(func() { assert.NoError(t, r.engine.Close()) })
	return r
}

func (r *rig) inspect(p schema.InspectParams) schema.InspectResult {
	r.t.Helper()
	require.NoError(r.t, p.Normalize())
	result, err := inspect.Run(r.t.Context(), r.engine, p)
	require.NoError(r.t, err)
	for _, display := range append(result.DecisionDisplays, schema.DecisionDisplay{Remediation: result.Identity.Remediation}) {
		for _, step := range display.Remediation {
			require.NotEmpty(r.t, step.Text, step.Code)
		}
	}
	return result
}

func reasons(result schema.InspectResult) (reasons []string) {
	for _, display := range result.DecisionDisplays {
		reasons = append(reasons, display.Decision.ReasonCode)
	}
	return reasons
}

const admission = "run_admission_identity_not_evaluated"

func TestWhyThereIsNoContext(t *testing.T) {
	r := newRig(t, schema.DefaultCaps)
	corrupt := r.Execution("corrupt", "corrupt-execution", 0)
	corrupt.Context = ""
	r.Write(r.Event("only events", 0), r.Decision(r.Execution("only an approval", "unstored", 0), schema.KindApproval, "approval", ""), corrupt,
		r.Message(r.Execution("only a message", "unstored", 0), schema.OutboundFinished, ""), r.Execution("expired", "old", 30*ledgertest.Day))
	r.Advance(time.Millisecond)
	for params, want := range map[schema.InspectParams]string{
		{ExecutionID: "none"}:       "unknown unknown execution_not_found",
		{ExecutionID: "old"}:        "unknown unknown execution_not_found",
		{RunID: "only a message"}:   "unknown unknown run_not_found",
		{RunID: "only events"}:      "known unsupported identity_context_unavailable",
		{RunID: "only an approval"}: "known unknown decision_context_link_missing",
		{RunID: "corrupt"}:          "known unknown identity_context_corrupt",
	} {
		result := r.inspect(params)
		assert.Equal(t, want, fmt.Sprint(result.Run.Status, " ", result.Identity.State, " ", result.Identity.ReasonCode))
	}
}

func TestAnAmbiguousRunPagesThroughItsCandidates(t *testing.T) {
	r := newRig(t, schema.DefaultCaps)
	for i := range 53 {
		r.Write(r.Execution("run", fmt.Sprint("execution-", i), time.Duration(i)*time.Hour))
	}
	first := r.inspect(schema.InspectParams{RunID: "run"})
	assert.Equal(t, schema.EvidenceAmbiguous, first.Identity.State)
	require.Len(t, first.Identity.Candidates, 50)
	assert.Equal(t, "execution-52", first.Identity.Candidates[0].ExecutionID)
	second := r.inspect(schema.InspectParams{RunID: "run", ExecutionCursor: first.NextExecutionCursor})
	assert.Len(t, second.Identity.Candidates, 3)
	assert.Empty(t, second.NextExecutionCursor)
}

func TestDisplaysComeInStageOrderOnAnySizeOfPage(t *testing.T) {
	r := newRig(t, schema.DefaultCaps)
	x, sibling := r.Execution("run", "x", time.Minute), r.Execution("run", "sibling", time.Minute)
	stray, unbound := r.Decision(x, schema.KindCron, "cron", "ok"), r.Decision(x, schema.KindApproval, "c", "")
	stray.ExecutionID, unbound.ContextID, unbound.ExecutionID = "sibling", "", ""
	r.Write(x, sibling, r.Decision(x, schema.KindFlow, "flow", schema.Unknown), r.Decision(x, schema.KindTask, "task", "running"), stray,
		r.Decision(x, schema.KindFact, "fact", ""), r.Message(x, schema.OutboundFinished, ""), r.Message(x, schema.OutboundQueued, ""),
		unbound, r.Decision(sibling, schema.KindApproval, "b", ""), r.Decision(x, schema.KindApproval, "a", ""),
		r.Decision(sibling, schema.KindFact, "not shown", ""), r.Message(sibling, schema.OutboundFinished, ""))
	want := []string{
		admission, "operator_approval_allowed_once", "operator_approval_execution_link_mismatch", "operator_approval_execution_link_missing",
		"message_queued", "message_delivered", "decision_fact_display_unverified", "cron_run_execution_link_mismatch", "task_run_running",
		"flow_run_status_unknown",
	}
	for limit := range schema.Limit(len(want)) {
		var got []string
		for params, more := (schema.InspectParams{ExecutionID: "x", DecisionLimit: limit + 1}), true; more; more = params.DecisionCursor != "" {
			result := r.inspect(params)
			got, params.DecisionCursor = append(got, reasons(result)...), result.NextDecisionCursor
			assert.Equal(t, schema.RunCoverage{
				State: schema.CoverageUnknown, MissingEvidence: []string{"decision.display_provenance", "decision.execution_link", "invoker.principal"},
			}, result.Coverage)
		}
		assert.Equal(t, want, got)
	}
	assert.Equal(t, want[4:], reasons(r.inspect(schema.InspectParams{ExecutionID: "x", DecisionCursor: "4"})))
	_, err := inspect.Run(t.Context(), r.engine, schema.InspectParams{ExecutionID: "x", DecisionCursor: "a:1:1", DecisionLimit: 1})
	require.ErrorAs(t, err, new(*schema.FieldError))
}

func TestAFactCountsByItsContextAlone(t *testing.T) {
	r := newRig(t, schema.DefaultCaps)
	x := r.Execution("run", "x", time.Minute)
	fact := r.Decision(x, schema.KindFact, "fact", "")
	fact.ExecutionID = "other"
	r.Write(x, fact, r.Decision(x, schema.KindApproval, "approval", ""))
	assert.Equal(t, schema.CoverageUnknown, r.inspect(schema.InspectParams{ExecutionID: "x"}).Coverage.State)
}

func TestACursorSurvivesAChangeOfStatus(t *testing.T) {
	r := newRig(t, schema.DefaultCaps)
	x := r.Execution("run", "x", time.Minute)
	r.Write(x, r.Decision(x, schema.KindTask, "one", "running"), r.Decision(x, schema.KindTask, "two", "running"))
	cursor := r.inspect(schema.InspectParams{RunID: "run", DecisionLimit: 2}).NextDecisionCursor
	r.Advance(ledgertest.Day)
	r.Write(r.Decision(x, schema.KindTask, "one", schema.Failed), r.Decision(x, schema.KindTask, "two", schema.Succeeded))
	r.Tend()
	assert.Equal(t, []string{"task_run_succeeded"}, reasons(r.inspect(schema.InspectParams{RunID: "run", DecisionCursor: cursor})))
	whole := r.inspect(schema.InspectParams{RunID: "run"})
	assert.Equal(t, []string{admission, "task_run_failed", "task_run_succeeded"}, reasons(whole))
	assert.Equal(t, schema.CoverageAttributionOnly, whole.Coverage.State)
}

func TestApprovalsEnforceUntilThereAreTooManyToSumUp(t *testing.T) {
	r := newRig(t, schema.DefaultCaps)
	x := r.Execution("run", "x", 0)
	records := []schema.Record{x}
	for i := range 128 {
		records = append(records, r.Decision(x, schema.KindApproval, fmt.Sprint(i), ""))
	}
	r.Write(records...)
	assert.Equal(t, schema.CoverageEnforced, r.inspect(schema.InspectParams{RunID: "run"}).Coverage.State)
	r.Write(r.Decision(x, schema.KindApproval, "one more", ""))
	assert.Equal(t, schema.RunCoverage{State: schema.CoverageUnknown, MissingEvidence: []string{"invoker.principal", "operator_approval.summary_bounded"}},
		r.inspect(schema.InspectParams{RunID: "run"}).Coverage)
}

func TestEachFamilyHasItsOwnCap(t *testing.T) {
	r := newRig(t, schema.Caps{Activity: 5, Executions: 1, Progress: 1, Decisions: 1})
	x := r.Execution("run", "x", 0)
	r.Write(r.Execution("hidden", "hidden", 0), x, r.Decision(x, schema.KindFact, "hidden", ""), r.Decision(x, schema.KindApproval, "shown", ""),
		r.Message(x, schema.OutboundQueued, ""), r.Message(x, schema.OutboundPlatformStarted, ""))
	assert.Equal(t, "execution_not_found", r.inspect(schema.InspectParams{ExecutionID: "hidden"}).Identity.ReasonCode)
	assert.Equal(t, []string{admission, "operator_approval_allowed_once", "message_platform_started"}, reasons(r.inspect(schema.InspectParams{RunID: "run"})))
}

func in(origin string, records ...schema.Record) []schema.Record {
	for i := range records {
		records[i].Origin = origin
	}
	return records
}

func (r *rig) explain(p schema.ExplainParams) (schema.ExplainResult, error) {
	r.t.Helper()
	require.NoError(r.t, p.Normalize())
	return inspect.Explain(r.t.Context(), r.engine, p)
}

func TestOriginsWithTheSameIDsAreNeverJoined(t *testing.T) {
	r := newRig(t, schema.DefaultCaps)
	x := r.Execution("run-1", "x", time.Minute)
	r.Write(slices.Concat(
		in("a", x, r.Decision(x, schema.KindApproval, "1", ""), r.Decision(x, schema.KindTask, "1", "running")),
		in("b", x, r.Message(x, schema.OutboundQueued, ""), r.Decision(x, schema.KindTask, "1", schema.Failed)),
		in("", x, r.Message(x, schema.OutboundFinished, ""), r.Decision(x, schema.KindFact, "1", "")),
		in("events only", r.Event("run-1", 0)),
	)...)
	byRun, byExecution := schema.InspectParams{RunID: "run-1"}, schema.InspectParams{ExecutionID: "x"}
	for origin, want := range map[string][]string{
		"a": {admission, "operator_approval_allowed_once", "task_run_running"},
		"b": {admission, "message_queued", "task_run_failed"},
		"":  {admission, "message_delivered", "decision_fact_display_unverified"},

		"events only": nil, "nobody": nil,
	} {
		for _, id := range []schema.InspectParams{byRun, byExecution} {
			result, err := r.explain(schema.ExplainParams{InspectParams: id, Origin: origin, NoOrigin: origin == ""})
			require.NoError(t, err)
			assert.Equal(t, want, reasons(result.InspectResult), origin)

			require.NoError(t, id.Normalize())
			bound, err := inspect.Run(access.Bind(t.Context(), origin, "another"), r.engine, id)
			require.NoError(t, err)
			assert.Equal(t, result.InspectResult, bound)
		}
	}
	for id, want := range map[schema.InspectParams][]string{byRun: {"", "a", "b", "events only"}, byExecution: {"", "a", "b"}} {
		_, err := r.explain(schema.ExplainParams{InspectParams: id})
		assert.Equal(t, &access.AmbiguousError{Origins: want}, err)
		_, err = inspect.Run(access.Bind(t.Context(), "b", "a"), r.engine, id)
		assert.ErrorContains(t, err, `["a" "b"]`)
	}
}

func TestAnIDThatOneOriginHasTakesNothingFromAnother(t *testing.T) {
	r := newRig(t, schema.DefaultCaps)
	mine, theirs := r.Execution("run-1", "mine", 0), r.Execution("run-1", "theirs", 0)
	stray := r.Decision(mine, schema.KindFact, "1", "")
	r.Write(slices.Concat(in("a", mine), in("b", theirs, r.Decision(theirs, schema.KindApproval, "1", ""), stray))...)
	result, err := r.explain(schema.ExplainParams{InspectParams: schema.InspectParams{ExecutionID: "mine"}})
	require.NoError(t, err)
	assert.Equal(t, "a", result.Origin)
	assert.Equal(t, []string{admission}, reasons(result.InspectResult))
}

func TestTheCapCountsForEachOriginAndOnlyForOpenClaw(t *testing.T) {
	r := newRig(t, schema.Caps{Activity: 1, Executions: 1, Progress: 1, Decisions: 1})
	r.Write(slices.Concat(in("quiet", r.Execution("quiet", "1", 0)), in("busy", r.Execution("old", "1", 0), r.Execution("new", "2", 0)))...)
	assert.Equal(t, "quiet", r.inspect(schema.InspectParams{ExecutionID: "1"}).Run.RunID)
	assert.Equal(t, "run_not_found", r.inspect(schema.InspectParams{RunID: "old"}).Identity.ReasonCode)
	result, err := r.explain(schema.ExplainParams{InspectParams: schema.InspectParams{RunID: "old"}})
	require.NoError(t, err)
	assert.Equal(t, schema.EvidencePresent, result.Identity.State)
}
