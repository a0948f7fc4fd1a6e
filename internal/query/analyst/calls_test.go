package analyst_test

import (
	"flag"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/auditlake/auditlake/internal/ledger"
	"github.com/auditlake/auditlake/internal/ledger/fsck"
	"github.com/auditlake/auditlake/internal/ledger/ledgertest"
	"github.com/auditlake/auditlake/internal/query/stats"
	"github.com/auditlake/auditlake/internal/query/stats/statstest"
	"github.com/auditlake/auditlake/schema"
	"github.com/auditlake/auditlake/writer"
)

var orders = flag.Uint64("orders", 6, "how many random orders of arrival to try")

// untidyCalls returns the events of runs in every style that gateways have, and a line for each call that they truly made.
func untidyCalls(random *rand.Rand, from schema.Millis) (events []writer.Input, calls []string) {
	for number := range 40 {
		// Two gateways use the same run ids, and each run counts its events from 1.
		run, at, counter := fmt.Sprint("run-", number), from+schema.Millis(random.Int64N((2*day).Milliseconds())), 0
		send := func(e writer.Event) {
			counter++
			e.SourceID, e.RunID = fmt.Sprint(counter), run
			events = append(events, e)
		}
		style := number % 10
		for i := range 1 + random.IntN(8) {
			tool, took := fmt.Sprint("tool-", random.IntN(3)), schema.Millis(1+random.Int64N(1<<random.IntN(27)))
			start := writer.Event{Action: schema.ToolStarted, OccurredAt: at, AgentID: "main", ToolName: tool, ToolCallID: fmt.Sprint("call-", i)}
			finish := start
			finish.Action, finish.OccurredAt, finish.Status = schema.ToolFinished, at+took, []schema.Status{schema.Succeeded, schema.Failed}[random.IntN(2)]
			duration, next := fmt.Sprint(int64(took)), at+schema.Millis(random.IntN(50))
			switch style {
			case 1: // one after the other, without ids, and with no pause
				start.ToolCallID, finish.ToolCallID, next = "", "", finish.OccurredAt
			case 2:
				finish.ToolName, finish.AgentID = "", ""
			case 3:
				finish.DurationMs, duration = new(int64(7)), "7"
			case 4: // the clock stepped back
				finish.OccurredAt, duration = at-schema.Millis(random.IntN(3000)), "0"
			case 5: // nested, without ids
				start.ToolCallID, finish.ToolCallID, finish.ToolName = "", "", ""
				finish.OccurredAt, duration, next = at+schema.Millis(1000-20*i), fmt.Sprint(1000-20*i), at+10
			case 6: // one id for every call
				start.ToolCallID, finish.ToolCallID, next = "call", "call", finish.OccurredAt+1
			case 8, 9: // without ids, and so quick that the finish has the start's time, or one just before it
				start.ToolCallID, finish.ToolCallID = "", ""
				finish.OccurredAt, duration, next = at-schema.Millis((style-8)*random.IntN(200)), "0", at+1000+took
			}
			switch lost := random.IntN(8); {
			case style == 7 && lost == 0:
				send(start)
				finish.Status, duration = schema.Started, ""
			case style == 7 && lost == 1:
				send(finish)
				duration = ""
			default:
				send(start)
				send(finish)
			}
			calls, at = append(calls, fmt.Sprintf("%s|main|%s|%s|%s", run, tool, finish.Status, duration)), next
		}
	}
	return events, calls
}

func TestACallHasOnePairingWhateverTheOrderOfArrival(t *testing.T) {
	const (
		columns  = "run_id, agent_id, tool_name, status, duration_ms"
		finished = " WHERE status <> 'started'"
		figures  = "SELECT origin, agent_id, tool_name, status, duration_bucket_ms, sum(records) AS n FROM (%s) GROUP BY ALL HAVING n <> 0"
	)
	for seed := range ledgertest.Rounds(*orders) {
		s, random := statstest.InMemory(t), rand.New(rand.NewPCG(seed, 0))
		var writers []*writer.Writer
		for range 2 {
			w, err := writer.Open(t.Context(), writer.Config{Backend: s.Store, Now: s.Clock.Now, Maintenance: writer.MaintenanceOff, Logger: slog.New(slog.DiscardHandler)})
			require.NoError(t, err)
			writers = append(writers, w)
		}
		var want []string
		for _, origin := range []string{"east", "west"} {
			events, calls := untidyCalls(random, s.Ago(6*day))
			want = append(want, calls...)
			random.Shuffle(len(events), func(i, j int) { events[i], events[j] = events[j], events[i] })
			for batch := range slices.Chunk(events, 1+random.IntN(40)) {
				result, err := writers[random.IntN(2)].AppendFrom(t.Context(), origin, batch...)
				require.NoError(t, err)
				require.EqualValues(t, len(batch), result.Stored)
				switch random.IntN(12) {
				case 0:
					s.Tidy()
				case 1:
					require.NoError(t, s.Publish(t.Context()))
				}
			}
		}
		for _, step := range []func(){func() {}, s.Tidy} {
			step()
			s.Ledger = ledger.New(s.Store, ledger.Options{Now: s.Clock.Now})
			assert.ElementsMatch(t, want, ask(t, s, "SELECT "+columns+" FROM tool_calls"), "seed %d", seed)
			assert.ElementsMatch(t, ask(t, s, "SELECT "+columns+" FROM tool_calls"+finished), ask(t, s, "SELECT "+columns+" FROM activity"+finished), "seed %d", seed)
			assert.ElementsMatch(t, ask(t, s, fmt.Sprintf(figures, "SELECT *, 1 AS records, "+bucket+" AS duration_bucket_ms FROM activity")),
				ask(t, s, fmt.Sprintf(figures, "FROM rollups")), "seed %d", seed)
			verdict, err := fsck.Verify(t.Context(), s.Ledger, fsck.Against{})
			require.NoError(t, err)
			assert.Empty(t, verdict.Faults, "seed %d", seed)
		}
		for _, w := range writers {
			require.NoError(t, w.Close(t.Context()))
		}
	}
}

func TestARangeDoesNotMakeACallUnfinished(t *testing.T) {
	s := statstest.InMemory(t)
	call := schema.Event{Action: schema.ToolStarted, OccurredAt: s.Ago(9 * day), AgentID: "main", RunID: "run", ToolName: "exec"}
	s.Commit(statstest.Event(call))
	call.Action, call.Status, call.OccurredAt = schema.ToolFinished, schema.Failed, s.Ago(day)
	s.Commit(statstest.Event(call))
	s.Tidy()
	for _, times := range []stats.Range{{From: 0, To: s.Ago(8 * day)}, {From: s.Ago(2 * day), To: s.Ago(0)}} {
		lines, err := answer(t.Context(), s.Ledger, "SELECT status, duration_ms FROM tool_calls", times)
		require.NoError(t, err)
		assert.Equal(t, []string{fmt.Sprint("failed|", (8 * 24 * time.Hour).Milliseconds())}, lines)
	}
}

// bucket keeps the four leading bits of a duration.
const bucket = "duration_ms - duration_ms % (2 ** greatest(0, floor(log2(duration_ms + 0.5)) - 3))::BIGINT"
