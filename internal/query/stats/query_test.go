package stats

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/auditlake/auditlake/internal/ledger/ledgertest"
	"github.com/auditlake/auditlake/internal/query"
	"github.com/auditlake/auditlake/internal/query/duck"
	"github.com/auditlake/auditlake/schema"
)

func TestCorrectionsCancelWhatTheyCorrect(t *testing.T) {
	engine := query.New(ledgertest.New(t).Ledger, query.Options{})
	defer engine.Close()
	const rollups = `FROM (VALUES ('unknown', 'failed', NULL, 1), ('unknown', 'failed', NULL, -1),
		('exec', 'failed', 0, 2), ('exec', 'failed', 0, -2), ('exec', 'failed', 960::BIGINT, 3)) AS r(tool_name, status, duration_bucket_ms, records)`
	rows, err := count(t.Context(), engine, duck.Statement{SQL: rollups}, schema.StatsParams{GroupBy: []schema.Dimension{"toolName"}}, nil)
	require.NoError(t, err)
	assert.Equal(t, []schema.StatsRow{{
		StatsGroup: schema.StatsGroup{ToolName: "exec"}, Count: 3, Finished: 3, Failed: 3, FailureRate: new(1.0), P50Ms: new(int64(960)), P95Ms: new(int64(960)),
	}}, rows)
}
