package analyst_test

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/auditlake/auditlake/internal/ledger"
	"github.com/auditlake/auditlake/internal/objstore"
	"github.com/auditlake/auditlake/internal/objstore/storetest"
	"github.com/auditlake/auditlake/internal/query"
	"github.com/auditlake/auditlake/internal/query/analyst"
	"github.com/auditlake/auditlake/internal/query/duck"
	"github.com/auditlake/auditlake/internal/query/stats"
	"github.com/auditlake/auditlake/internal/query/stats/statstest"
	"github.com/auditlake/auditlake/schema"
)

const day = 24 * time.Hour

var always = stats.RangeOf(nil, nil)

func prepare(ctx context.Context, l *ledger.Ledger, text string, times stats.Range) (*analyst.Query, error) {
	script, err := analyst.Parse(text)
	if err != nil {
		return nil, err
	}
	return analyst.Prepare(ctx, l, script, times)
}

// answer returns a line for each row.
func answer(ctx context.Context, l *ledger.Ledger, text string, times stats.Range) (lines []string, err error) {
	q, err := prepare(ctx, l, text, times)
	if err != nil {
		return nil, err
	}
	err = q.Rows(ctx, func(cells []string) error {
		lines = append(lines, strings.Join(cells, "|"))
		return nil
	})
	return lines, errors.Join(err, q.Close())
}

func ask(t *testing.T, s *statstest.Sample, text string) []string {
	lines, err := answer(t.Context(), s.Ledger, text, always)
	require.NoError(t, err, text)
	return lines
}

func inFolder(t *testing.T) (*statstest.Sample, string) {
	root := filepath.Join(t.TempDir(), "o'brien's ledger")
	return statstest.New(t, objstore.Folder(root), storetest.NewClock()), root
}

func TestViewsShowRetainedRowsOnceAndRollupsCountThemAll(t *testing.T) {
	s := statstest.InMemory(t)
	records := s.Layers()
	s.Clock.Advance(27 * day) // the cutoff now falls inside a file
	retained := 0
	for _, r := range records {
		if r.OccurredAt >= s.Ago(30*day) {
			retained++
		}
	}
	assert.Equal(t, []string{fmt.Sprintf("%d|%[1]d|%d", retained, len(records))},
		ask(t, s, "SELECT count(*), count(DISTINCT event_id), (SELECT sum(records) FROM rollups) FROM activity"))
}

func TestStatsEqualSQLOverTheRawRowsAlsoAfterTheyExpire(t *testing.T) {
	s := statstest.InMemory(t)
	s.Commit(s.Runs(100, 5*day)...)
	s.Tidy()
	s.Commit(s.Runs(30, 3*day)...)
	raw := ask(t, s, `CREATE MACRO edge(ms) AS ms - ms % (2 ** greatest(0, floor(log2(ms + 0.5)) - 3))::BIGINT;
		SELECT dt, tool_name, count(*), count(*) FILTER (status IN ('failed', 'timed_out')), edge(quantile_disc(duration_ms, 0.5)), edge(quantile_disc(duration_ms, 0.95))
		FROM activity WHERE kind = 'tool_action' GROUP BY ALL ORDER BY ALL`)
	const counts = "SELECT * EXCLUDE (sequence, records), sum(records) FROM rollups GROUP BY ALL ORDER BY ALL"
	rollups := ask(t, s, counts)
	engine := query.New(s.Ledger, query.Options{Caps: schema.DefaultCaps})
	defer engine.Close()
	for range 2 {
		result, err := stats.Run(t.Context(), engine, schema.StatsParams{Bucket: "day", GroupBy: []schema.Dimension{"toolName"}, Filters: schema.Filters{Kind: schema.AnyOf[schema.Kind]{schema.KindToolAction}}})
		require.NoError(t, err)
		var figures []string
		for _, row := range result.Rows {
			figures = append(figures, fmt.Sprintf("%s|%s|%d|%d|%d|%d", row.Start.Day(), row.ToolName, row.Count, row.Failed, *row.P50Ms, *row.P95Ms))
		}
		assert.Equal(t, raw, figures)
		s.Clock.Advance(40 * day)
		s.Tidy()
	}
	assert.Equal(t, []string{"0"}, ask(t, s, "SELECT count(*) FROM activity"))
	assert.Equal(t, rollups, ask(t, s, counts), "the ledger's own rollups are those that the view worked out")
}

func TestStartsAndFinishesArePaired(t *testing.T) {
	s := statstest.InMemory(t)
	at := func(run string, ms schema.Millis, status schema.Status) schema.Record {
		action := schema.RunFinished
		if status == schema.Started {
			action = schema.RunStarted
		}
		return statstest.Event(schema.Event{OccurredAt: s.Ago(time.Hour) + ms, RunID: run, AgentID: "main", Action: action, Status: status})
	}
	const start, ok, failed = schema.Started, schema.Succeeded, schema.Failed
	elsewhere := at("open", 9, ok)
	elsewhere.Origin = "west"
	s.Commit(
		at("again", 0, start), at("again", 5, failed), at("again", 5, start), at("again", 30, ok),
		at("crashed", 0, start), at("crashed", 10, start), at("crashed", 17, ok),
		at("late", 8, ok), at("late", 2, start),
		at("nested", 0, start), at("nested", 1, start), at("nested", 2, failed), at("nested", 4, ok),
		at("open", 0, start), elsewhere,
		at("orphan", 3, failed), at("orphan", 4, start), at("orphan", 4, ok),
	)
	assert.Equal(t, []string{
		"again|0|5|5|failed|run_failed", "again|5|30|25|succeeded|",
		"crashed|0|||started|", "crashed|10|17|7|succeeded|",
		"late|2|8|6|succeeded|",
		"nested|0|4|4|succeeded|", "nested|1|2|1|failed|run_failed",
		"open|0|||started|", "open||9||succeeded|",
		"orphan|4|4|0|succeeded|", "orphan||3||failed|run_failed",
	}, ask(t, s, "SELECT run_id, millisecond(started_at), millisecond(finished_at), duration_ms, status, error_code FROM runs ORDER BY ALL"))
}

func TestOnlyTheNamedViewsAndDaysAreFetched(t *testing.T) {
	s := statstest.InMemory(t)
	s.Layers()
	fetched := func(text string, times stats.Range) (folders map[string]bool) {
		folders = map[string]bool{}
		var mu sync.Mutex
		l := ledger.New(objstore.Intercept(s.Store, func(_ context.Context, _ objstore.Op, key string, send func() error) error {
			mu.Lock()
			defer mu.Unlock()
			if strings.Contains(key, "dt=") {
				folders[filepath.Dir(key)] = true
			}
			return send()
		}), ledger.Options{Now: s.Clock.Now})
		lines, err := answer(t.Context(), l, text, times)
		require.NoError(t, err)
		require.NotEmpty(t, lines)
		return folders
	}
	yesterday := s.Ago(day).Day()
	assert.Equal(t, map[string]bool{"activity/dt=" + yesterday.String(): true}, fetched("FROM Tool_Calls", stats.Range{From: yesterday.Start(), To: yesterday.End()}))
	assert.Empty(t, fetched("SHOW TABLES", always))
	assert.ElementsMatch(t, analyst.Views, ask(t, s, "SHOW TABLES"))
	for _, text := range []string{"SELECT count(*) FROM query_table('acti' || 'vity')", "SELECT status FROM query_table('ru' || 'ns') WHERE run_id = 'a'"} {
		_, err := answer(t.Context(), s.Ledger, text, always)
		assert.ErrorContains(t, err, "only loaded when")
	}
}

// digest sums up a view's columns and rows.
func digest(view string) string {
	return fmt.Sprintf(`SELECT concat_ws(' ', count(*), md5(string_agg(v::VARCHAR, '' ORDER BY v::VARCHAR)), (SELECT typeof(v) FROM %s v LIMIT 1)) FROM %[1]s v`, view)
}

func TestDDLGivesTheSameViews(t *testing.T) {
	s, root := inFolder(t)
	s.Layers()
	commitKnown(t, s)
	v, err := s.View(t.Context())
	require.NoError(t, err)
	require.NotEmpty(t, v.Uncompacted)
	connector, err := duck.Open(duck.Options{})
	require.NoError(t, err)
	db := sql.OpenDB(connector)
	defer db.Close()
	ddl, err := analyst.DDL(t.Context(), s.Ledger, v, root+"/", always)
	require.NoError(t, err)
	_, err = db.ExecContext(t.Context(), ddl)
	require.NoError(t, err)
	for _, view := range analyst.Views {
		var theirs string
		require.NoError(t, db.QueryRowContext(t.Context(), digest(view)).Scan(&theirs))
		assert.Equal(t, ask(t, s, digest(view)), []string{theirs}, view)
		assert.NotEqual(t, "0", theirs, view)
	}
}

func TestScripts(t *testing.T) {
	s := statstest.InMemory(t)
	for text, want := range map[string]string{
		"SELECT ';', 1 AS \";\" /* ; */ -- ;\n;; -- the end":                            ";|1",
		`SET VARIABLE a = e'\';'; SELECT getvariable('a'), $$;$$ -- note`:               "';|;",
		"CREATE TABLE t AS SELECT 1 AS a; INSERT INTO t SELECT 2; SELECT sum(a) FROM t": "3",
		"SELECT 1 AS a, 2 AS a, NULL AS \"x\"\"y\", [1, 2], {'k': 'v'}":                 "1|2||[1, 2]|{'k': v}",
		"PIVOT (VALUES ('x', 1), ('y', 2)) t(k, n) ON k USING sum(n)":                   "1|2",
		"SELECT TIMESTAMPTZ '2027-01-01 23:30:00', current_setting('TimeZone')":         "2027-01-01T23:30:00.000Z|UTC",
		"SELECT column_type FROM (DESCRIBE runs) WHERE column_name = 'dt'":              "DATE",
	} {
		assert.Equal(t, []string{want}, ask(t, s, text), text)
	}
	for text, want := range map[string]string{
		" -- nothing\n;":         "empty",
		"S\x00E\x00":             "NUL",
		"SELECT nope FROM runs":  "LINE 1: SELECT nope",
		"CREATE TABLE t (a INT)": "must be a query",
		"SELECT if(i < 200000, 'a', error('late')) FROM range(300000) t(i)": "late",
	} {
		_, err := answer(t.Context(), s.Ledger, text, always)
		assert.ErrorContains(t, err, want, text)
	}
}

func TestJSONAndParquetKeepTypes(t *testing.T) {
	s := statstest.InMemory(t)
	q, err := prepare(t.Context(), s.Ledger, "SELECT sum(2) AS n, 0 / 0 AS nan, to_timestamp(1) AS at, 'a' AS text", always)
	require.NoError(t, err)
	defer q.Close()
	var out strings.Builder
	require.NoError(t, q.WriteJSON(t.Context(), &out, false))
	assert.Equal(t, `{"n":2,"nan":null,"at":"1970-01-01T00:00:01.000Z","text":"a"}`+"\n", out.String())
	file, err := os.Create(filepath.Join(t.TempDir(), "result.parquet"))
	require.NoError(t, err)
	require.NoError(t, errors.Join(q.WriteParquet(t.Context(), file), file.Close()))
	assert.Equal(t, []string{"2|BIGINT|TIMESTAMP WITH TIME ZONE"}, ask(t, s, `SELECT n, typeof(n), typeof("at") FROM `+duck.Quote(file.Name())))
}

func TestAnEndlessResultStreamsAndStopsCleanly(t *testing.T) {
	temporary := t.TempDir()
	t.Setenv("TMPDIR", temporary)
	q, err := prepare(t.Context(), statstest.InMemory(t).Ledger, "FROM range(1000000000000)", always)
	require.NoError(t, err)
	assert.ErrorIs(t, q.Rows(t.Context(), func([]string) error { return io.ErrClosedPipe }), io.ErrClosedPipe)
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	assert.ErrorIs(t, q.Rows(ctx, func([]string) error { cancel(); return nil }), context.Canceled)
	require.NoError(t, q.Close())
	left, err := os.ReadDir(temporary)
	require.NoError(t, err)
	assert.Empty(t, left)
}

func FuzzParse(f *testing.F) {
	f.Add("SELECT ';' -- ;\n; FROM runs /* ; */;")
	f.Fuzz(func(t *testing.T, text string) {
		if _, err := analyst.Parse(text); err == nil {
			_, err = analyst.Parse("SELECT 1;\n" + text)
			require.NoError(t, err)
		}
	})
}
