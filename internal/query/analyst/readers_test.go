//go:build integration

package analyst_test

import (
	"os"
	"os/exec"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/auditlake/auditlake/internal/query/analyst"
	"github.com/auditlake/auditlake/schema"
)

// runIn runs a script from standard input, in a zone that is far from UTC.
func runIn(t *testing.T, folder, script, program string, args ...string) []string {
	command := exec.CommandContext(t.Context(), program, args...)
	command.Dir, command.Stdin, command.Env = folder, strings.NewReader(script), append(os.Environ(), "TZ=Pacific/Auckland")
	out, err := command.CombinedOutput()
	require.NoError(t, err, "%s", out)
	return strings.Split(strings.TrimSpace(string(out)), "\n")
}

func TestOtherProgramsReadThePublishedFiles(t *testing.T) {
	s, root := inFolder(t)
	s.Layers()
	commitKnown(t, s)
	duckdb := func(script string) []string { return runIn(t, root, script, "duckdb", "-list", "-noheader", "-bail") }
	python := func(script string) []string { return runIn(t, root, script, "python", "-") }

	v, err := s.View(t.Context())
	require.NoError(t, err)
	for _, view := range analyst.Views {
		ddl, err := analyst.DDL(t.Context(), s.Ledger, v, root, always)
		require.NoError(t, err)
		assert.Equal(t, ask(t, s, digest(view)), duckdb(ddl+digest(view)+";"), view)
	}

	s.Clock.Advance(7 * day) // the days that expired together keep their files for a week
	s.Tidy()
	for _, family := range []schema.Family{schema.Activity, schema.Executions, schema.Progress, schema.Decisions, schema.Admin, schema.Rollups} {
		name, files := string(family), "read_parquet('"+string(family)+"/*/*.parquet')"
		const totals, types = "SELECT count(*), sum(sequence), max(epoch_ms(occurred_at)), max(dt) FROM ", "SELECT column_name, column_type FROM (DESCRIBE FROM "
		want := ask(t, s, totals+name)
		assert.Equal(t, want, duckdb(totals+files+";"), name)
		assert.Equal(t, ask(t, s, types+name+")"), duckdb(types+files+");"), name)

		for _, column := range family.Columns() {
			want = append(want, column.Name+" "+map[schema.ColumnType]string{schema.Text: "string", schema.Integer: "int64", schema.Timestamp: "timestamp[ms, tz=UTC]"}[column.Type])
		}
		assert.Equal(t, append(want, "dt string"), python(`
import pyarrow.compute as pc, pyarrow.dataset as ds
t = ds.dataset("`+name+`", partitioning="hive").to_table()
print(t.num_rows, pc.sum(t["sequence"]), pc.max(t["occurred_at"].cast("int64")), pc.max(t["dt"]), sep="|")
for field in t.schema: print(field.name, field.type)`), name)
	}

	example := func(label string) string {
		return strings.ReplaceAll(regexp.MustCompile("(?s)\n" + label + ":\n\n```\\w+\n(.*?)```").FindStringSubmatch(manual(t))[1], "s3://audit/prod/", "")
	}
	assert.Equal(t, ask(t, s, "SELECT dt, count(*) FROM activity GROUP BY dt ORDER BY dt"), duckdb(example("DuckDB")))
	assert.Equal(t, ask(t, s, "SELECT count(*) FROM activity WHERE status = 'failed'"), python(example("Python")))
}
