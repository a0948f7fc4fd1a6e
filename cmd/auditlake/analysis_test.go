package main

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/text/encoding/unicode"

	"github.com/auditlake/auditlake/internal/objstore"
	"github.com/auditlake/auditlake/internal/objstore/storetest"
	"github.com/auditlake/auditlake/internal/query/stats/statstest"
	"github.com/auditlake/auditlake/schema"
)

// analyze runs a command on a store.
func analyze(t *testing.T, store, stdin string, args ...string) (code int, output string) {
	var out, diagnostics strings.Builder
	if code = run(t.Context(), append(args, "--store", store), strings.NewReader(stdin), &out, &diagnostics); code != 0 {
		return code, diagnostics.String()
	}
	return code, out.String()
}

// sampleAt holds 20 runs, and the start of one more by an agent with a hostile name.
func sampleAt(t *testing.T, location string) string {
	store, err := objstore.Open(t.Context(), location)
	require.NoError(t, err)
	clock := storetest.NewClock()
	clock.Advance(time.Since(clock.Now()))
	s := statstest.New(t, store, clock)
	s.Commit(s.Runs(20, 72*time.Hour)...)
	s.Tidy()
	s.Commit(statstest.Event(schema.Event{OccurredAt: s.Ago(time.Minute), Action: schema.RunStarted, RunID: "open", AgentID: "=cmd\x1b[2J", Origin: "north"}))
	return location
}

func TestAnalysisCommandsPrint(t *testing.T) {
	store := sampleAt(t, storetest.FakeS3(t))
	const open = "SELECT agent_id,\r\n -1 AS n, finished_at FROM runs WHERE status = 'started';\r\n"
	wide, err := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(open)
	require.NoError(t, err)
	file := filepath.Join(t.TempDir(), "query.sql")
	require.NoError(t, os.WriteFile(file, []byte(wide), 0o600))
	for _, test := range []struct {
		args []string
		want string
	}{
		{[]string{"sql", open}, "agent_id     n   finished_at\n=cmd\\x1b[2J  -1  -\n"},
		{[]string{"sql", "--format", "csv", "--file", file}, "agent_id,n,finished_at\n'=cmd\x1b[2J,-1,\n"},
		{[]string{"sql", "--format", "jsonl"}, `"n":-1,"finished_at":null}` + "\n"},
		{[]string{"sql", "--json", "--after", "30m", "SELECT count(*) AS n FROM activity"}, "[\n\t{\"n\":1}\n]\n"},
		{[]string{"sql", "--ddl"}, "read_parquet(['" + store + "/activity/dt="},
		{[]string{"stats", "--json"}, `"count": 181,`},
		{[]string{"stats", "--origin", "north", "--group-by", "agent,error-code"}, "P95_MS\n=cmd\\x1b[2J  -           1      0         0       -"},
		{[]string{"export", "--run", "open", "--format", "csv"}, ",'=cmd\x1b[2J,"},
	} {
		code, output := analyze(t, store, "\ufeff"+open, test.args...)
		assert.Zero(t, code, output)
		assert.Contains(t, output, test.want)
	}
}

func TestAnalysisCommandsRefuseMistakes(t *testing.T) {
	for args, want := range map[string]string{
		"sql":                              "the query is empty",
		"sql --ddl FROM":                   "give one of",
		"sql --after 1h --before 2h FROM":  "--after",
		"stats --group-by colour":          "toolName",
		"stats --run a":                    "no session or run",
		"export --follow --format parquet": "--follow needs",
	} {
		code, output := analyze(t, t.TempDir(), "", strings.Fields(args)...)
		assert.Equal(t, exitUsage, code, args)
		assert.Contains(t, output, want)
	}
}

func TestAnExportIngestsIntoAnotherLedgerUnchanged(t *testing.T) {
	from, to := sampleAt(t, filepath.Join(t.TempDir(), "old")), filepath.Join(t.TempDir(), "new")
	_, exported := analyze(t, from, "", "export")
	require.Equal(t, 181, strings.Count(exported, "\n"))
	code, output := analyze(t, to, exported, "ingest")
	require.Zero(t, code, output)
	_, again := analyze(t, to, "", "export")
	assert.Equal(t, exported, again)
}

func TestARangeMeansOneThing(t *testing.T) {
	t.Setenv("AUDITLAKE_STORE", sampleAt(t, filepath.Join(t.TempDir(), "ledger")))
	const count = "SELECT count(*) AS n FROM activity"
	events := listed(t, "--all").Events
	for i := 0; i+20 < len(events); i += 40 {
		times := []string{"--json", "--after", events[i+20].OccurredAt.String(), "--before", events[i].OccurredAt.String()}
		assert.Len(t, listed(t, times[1:]...).Events, 21)
		for want, args := range map[string][]string{`"count": 21,`: {"stats"}, `{"n":21}`: {"sql", count}} {
			done := auditlake(t.Context(), "", append(args, times...)...)
			assert.Contains(t, done.stdout, want)
			assert.Empty(t, done.stderr)
		}
	}
	refuse(t, 0, "--after was widened to 2020-01-01T09:00:00.000Z", "stats", "--after", "2020-01-01 09:30")
	assert.Contains(t, succeed(t, "", "stats", "--json", "--before", "2020-01-01 09:30"), "\"widened\": {\n    \"before\": 1577872799999\n")
	assert.Contains(t, auditlake(t.Context(), "", "sql", "--after", "31d", count).stderr, "begins before the retained rows")
	assert.Empty(t, auditlake(t.Context(), "", "sql", count).stderr)
}
