package analyst_test

import (
	"os"
	"regexp"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/auditlake/auditlake/internal/ledger/retention"
	"github.com/auditlake/auditlake/internal/query/stats/statstest"
	"github.com/auditlake/auditlake/schema"
)

// commitKnown adds a few rows to each family, and leaves most of them in the log.
func commitKnown(t *testing.T, s *statstest.Sample) {
	event := func(ago time.Duration, run string, action schema.Action, status schema.Status, tool string) schema.Record {
		e := schema.Event{OccurredAt: s.Ago(ago), AgentID: "main", RunID: run, Action: action, Status: status, ToolName: tool}
		if action == schema.OutboundQueued || action == schema.OutboundFinished {
			e.Channel = "slack"
		}
		return statstest.Event(e)
	}
	const hour, second = time.Hour, time.Second
	s.Commit(event(5*day, "private", schema.RunStarted, "", ""),
		event(4*day, "good", schema.RunStarted, "", ""),
		event(4*day-second, "good", schema.ToolStarted, "", "read"), event(4*day-2*second, "good", schema.ToolFinished, schema.Succeeded, "read"),
		event(4*day-3*second, "good", schema.ToolStarted, "", "exec"), event(4*day-5*second, "good", schema.ToolFinished, schema.Succeeded, "exec"),
		event(4*day-6*second, "good", schema.RunFinished, schema.Succeeded, ""),
		event(4*day-7*second, "good", schema.OutboundQueued, "", ""), event(4*day-10*second, "good", schema.OutboundFinished, schema.Succeeded, ""))
	s.Tidy()
	_, err := s.Erase(t.Context(), retention.Selection{RunIDs: []string{"private"}}, "operator")
	require.NoError(t, err)
	other := func(family schema.Family, r schema.Record) schema.Record {
		r.Family, r.EventID, r.OccurredAt, r.RunID = family, string(family), s.Ago(hour), "bad"
		return r
	}
	s.Commit(event(3*hour, "bad", schema.RunStarted, "", ""), event(2*hour, "bad", schema.RunStarted, "", ""),
		event(2*hour-second, "bad", schema.ToolStarted, "", "exec"), event(2*hour-9*second, "bad", schema.ToolFinished, schema.TimedOut, "exec"),
		event(hour, "bad", schema.RunFinished, schema.Failed, ""), event(hour, "bad", schema.OutboundFinished, schema.Failed, ""),
		other(schema.Executions, schema.Record{Context: "{}"}),
		other(schema.Decisions, schema.Record{Subject: "exec", Event: schema.Event{Kind: schema.KindApproval, Status: "denied", ReasonCode: "denied_by_reviewer"}}))
}

func manual(t *testing.T) string {
	page, err := os.ReadFile("../../../docs/sql.md")
	require.NoError(t, err)
	return string(page)
}

func recipes(t *testing.T, s *statstest.Sample) map[string][]string {
	results := map[string][]string{}
	for _, recipe := range regexp.MustCompile("(?s)### ([^\n]+)\n\n```sql\n(.*?)```").FindAllStringSubmatch(manual(t), -1) {
		results[recipe[1]] = ask(t, s, recipe[2])
	}
	return results
}

func TestRecipes(t *testing.T) {
	s := statstest.InMemory(t)
	commitKnown(t, s)
	results := recipes(t, s)
	assert.Equal(t, map[string][]string{
		"Events per day": {
			"2026-12-29|agent_run|2", "2026-12-29|message|1", "2026-12-29|tool_action|4",
			"2027-01-02|agent_run|3", "2027-01-02|message|1", "2027-01-02|tool_action|2",
		},
		"Tools that fail most":                         {"exec|2|1|50.0", "read|1|0|0.0"},
		"Slowest tools":                                {"exec|2000|8000", "read|1000|1000"},
		"Runs that never finished":                     {"|bad|main|2027-01-02T09:00:00.000Z"},
		"Runs that started more than once":             {"|bad|2|failed"},
		"The last tool of each failed run":             {"|bad|run_failed|exec"},
		"Delivery outcomes per channel":                {"slack|failed|1", "slack|sent|1"},
		"Time from queueing to a run's first delivery": {"|good|3000"},
		"Denied approvals":                             {"exec|denied_by_reviewer|1"},
		"Runs per month, past retention":               {"2026-12|1|0", "2027-01|1|1"},
		"What was erased, and by whom":                 {"2027-01-02|operator|1"},
	}, results)
}

func TestRecipesKeepOriginsApart(t *testing.T) {
	s := statstest.InMemory(t)
	for i, origin := range []string{"", "a", "b"} {
		event := func(after int, action schema.Action, status schema.Status, tool, channel string) schema.Record {
			at := s.Ago(time.Hour - time.Duration(after)*time.Second)
			return statstest.Event(schema.Event{OccurredAt: at, Origin: origin, AgentID: "main", RunID: "run-1", Action: action, Status: status, ToolName: tool, Channel: channel})
		}
		s.Commit(event(i, schema.RunStarted, "", "", ""), event(10+i, schema.ToolStarted, "", "tool-"+origin, ""), event(20, schema.RunFinished, schema.Failed, "", ""),
			event(30, schema.OutboundQueued, "", "", "slack"), event(31+i, schema.OutboundFinished, schema.Succeeded, "", "slack"))
	}
	results := recipes(t, s)
	assert.Empty(t, results["Runs that started more than once"])
	assert.Equal(t, []string{"a|run-1|run_failed|tool-a", "b|run-1|run_failed|tool-b", "|run-1|run_failed|tool-"}, results["The last tool of each failed run"])
	assert.Equal(t, []string{"b|run-1|3000", "a|run-1|2000", "|run-1|1000"}, results["Time from queueing to a run's first delivery"])
	assert.Equal(t, []string{"|20000", "a|19000", "b|18000"}, ask(t, s, "SELECT origin, duration_ms FROM runs ORDER BY started_at"))
}
