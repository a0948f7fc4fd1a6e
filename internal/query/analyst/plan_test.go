package analyst_test

import (
	"context"
	"fmt"
	"math/rand/v2"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/auditlake/auditlake/internal/ledger"
	"github.com/auditlake/auditlake/internal/ledger/ledgertest"
	"github.com/auditlake/auditlake/internal/objstore"
	"github.com/auditlake/auditlake/internal/query/stats/statstest"
	"github.com/auditlake/auditlake/schema"
)

// whole goes before a query so that it gets every row, as a view that an earlier statement names has them all.
const whole = "SELECT 'activity runs tool_calls rollups'; "

// counting returns a query's answer, and how many files of activity and rollups it has fetched.
func counting(t *testing.T, s *statstest.Sample, text string) (lines []string, files int, err error) {
	var fetched atomic.Int64
	l := ledger.New(objstore.Intercept(s.Store, func(_ context.Context, _ objstore.Op, key string, send func() error) error {
		if strings.HasSuffix(key, ".parquet") && !strings.HasPrefix(key, "log/") {
			fetched.Add(1)
		}
		return send()
	}), ledger.Options{Now: s.Clock.Now})
	lines, err = answer(t.Context(), l, text, always)
	return lines, int(fetched.Load()), err
}

func TestAQueryFetchesOnlyWhatItCanTouch(t *testing.T) {
	t.Parallel()
	const days = 12
	s := statstest.InMemory(t)
	var records []schema.Record
	for age := days; age > 0; age-- {
		for i, action := range []schema.Action{schema.RunStarted, schema.RunFinished} {
			records = append(records, statstest.Event(schema.Event{
				OccurredAt: s.Ago(time.Duration(age+1)*day).Day().Start() + schema.Millis(1000*(i+1)), Action: action, Status: []schema.Status{"", schema.Failed}[i],
				AgentID: "main", RunID: fmt.Sprint("run-", age), SessionKey: fmt.Sprint("session-", age/2),
			}))
		}
	}
	s.Commit(records...)
	s.Tidy()
	fifth := s.Ago(6 * day).Day()
	for text, want := range map[string]int{
		"FROM activity WHERE dt = '{day}'":                                                    1,
		"FROM activity WHERE dt IN ('{day}', DATE '{day}' - 4) AND status = 'failed'":         2,
		"FROM activity WHERE occurred_at >= '{day}' AND occurred_at < DATE '{day}' + 2":       2,
		"FROM activity WHERE run_id = 'run-3'":                                                1,
		"FROM activity WHERE run_id = 'run-3' OR run_id = 'run-9'":                            2,
		"FROM activity WHERE session_key = 'session-2'":                                       2,
		"FROM activity WHERE sequence BETWEEN 3 AND 4":                                        1,
		"WITH mine AS (FROM activity) SELECT count(*) FROM mine WHERE run_id = 'nobody''s'":   0,
		"SET VARIABLE r = 'run-3'; FROM activity WHERE run_id = getvariable('r')":             1,
		"FROM activity LIMIT 1":                                                               1,
		"FROM activity LIMIT 2 OFFSET 1":                                                      2,
		"SELECT run_id FROM activity ORDER BY occurred_at DESC LIMIT 3":                       2,
		"FROM runs WHERE run_id = 'run-3'":                                                    1,
		"FROM runs WHERE session_key = 'session-2' ORDER BY ALL":                              2,
		"FROM runs WHERE dt = '{day}'":                                                        1,
		"FROM runs r JOIN activity a USING (run_id) WHERE run_id = 'run-3' ORDER BY sequence": 1,
		"DESCRIBE activity": 0,

		"FROM activity WHERE run_id = 'run-3' OR status = 'failed'":                             days,
		"FROM activity WHERE status = 'failed' LIMIT 7":                                         days,
		"FROM activity ORDER BY run_id, sequence LIMIT 1":                                       days,
		"SELECT -sequence AS sequence FROM activity ORDER BY 1 LIMIT 1":                         days,
		"SELECT count(*) OVER () FROM activity LIMIT 1":                                         days,
		"SELECT (SELECT count(*) FROM activity) FROM activity WHERE run_id = 'run-3'":           days,
		"SET default_collation = 'nocase'; FROM activity WHERE run_id = 'RUN-3'":                days,
		"SET lock_configuration = true; FROM activity WHERE run_id = 'run-3'":                   days,
		"BEGIN; FROM activity WHERE run_id = 'run-3'":                                           days,
		"PIVOT (SELECT status, run_id FROM activity WHERE run_id = 'run-3') ON status":          days,
		"FROM json_execute_serialized_sql(json_serialize_sql('SELECT count(*) FROM activity'))": days,
	} {
		text = strings.ReplaceAll(text, "{day}", fifth.String())
		lines, files, err := counting(t, s, text)
		require.NoError(t, err, text)
		assert.Equal(t, want, files, text)
		assert.Equal(t, ask(t, s, whole+text), lines, text)
		assert.NotEmpty(t, lines, text)
	}
	_, files, err := counting(t, s, "-- a slip\nSELECT 1;\nSELECT nope FROM activity")
	require.ErrorContains(t, err, "LINE 3: SELECT nope")
	assert.Zero(t, files)
}

func TestFetchingLessChangesNoAnswer(t *testing.T) {
	t.Parallel()
	s, random := statstest.InMemory(t), rand.New(rand.NewPCG(5, 6))
	s.Layers()
	// These runs last for days, name their session at one end only, and arrive out of order.
	var records []schema.Record
	for i := range 12 {
		start := schema.Event{OccurredAt: s.Ago(time.Duration(100+random.IntN(60)) * time.Hour), Action: schema.RunStarted, AgentID: "main", RunID: fmt.Sprint("long-", i)}
		finish := start
		finish.OccurredAt, finish.Action, finish.Status = start.OccurredAt.Add(time.Duration(random.IntN(40))*time.Hour), schema.RunFinished, schema.Failed
		[]*schema.Event{&start, &finish}[i%2].SessionKey = fmt.Sprint("session-", i)
		records = append(records, statstest.Event(start), statstest.Event(finish))
	}
	random.Shuffle(len(records), func(i, j int) { records[i], records[j] = records[j], records[i] })
	s.Commit(records[:16]...)
	s.Tidy()
	s.Commit(records[16:]...)
	s.Clock.Advance(24 * day) // the cutoff now falls inside a file

	pick := func(values ...string) string { return values[random.IntN(len(values))] }
	compare := func() string { return pick(" = ", " < ", " <= ", " > ", " >= ", " <> ") }
	condition := func(times ...string) string {
		like := records[random.IntN(len(records))]
		return pick("dt"+compare()+"'"+like.OccurredAt.Day().String()+"'", pick(times...)+compare()+"'"+like.OccurredAt.String()+"'",
			"run_id = '"+like.RunID+"'", fmt.Sprintf("session_key = 'session-%d'", random.IntN(12)), "agent_id = 'ops'")
	}
	for range ledgertest.Rounds(12) {
		runs := func() string { return condition("started_at", "finished_at") }
		activity := func() string {
			return pick(condition("occurred_at"), fmt.Sprint("sequence", compare(), 1000+random.IntN(250)))
		}
		for _, text := range []string{
			"FROM runs WHERE " + runs() + pick("", " AND "+runs(), " OR "+runs(), " AND finished_at IS NULL", " AND started_at IS NULL") + " ORDER BY ALL",
			"FROM activity WHERE " + activity() + pick("", " AND "+activity(), " OR "+activity()),
			fmt.Sprint("FROM activity", pick("", " ORDER BY sequence", " ORDER BY sequence DESC", " ORDER BY occurred_at, 1", " ORDER BY occurred_at DESC, 1"), " LIMIT ", random.IntN(200)),
			"SELECT dt, sum(records) FROM rollups WHERE " + pick("dt", "occurred_at") + compare() + "'" + records[random.IntN(len(records))].OccurredAt.String() + "' GROUP BY ALL ORDER BY ALL",
		} {
			require.Equal(t, ask(t, s, whole+text), ask(t, s, text), text)
		}
	}
}
