package ingest_test

import (
	"context"
	"fmt"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/auditlake/auditlake/writer"
)

// BenchmarkLoad stores JSON Lines of raw tool events durably in a folder.
func BenchmarkLoad(b *testing.B) {
	const count = 200_000
	var text strings.Builder
	for n := range count {
		fmt.Fprintf(&text, `{"sourceId":"%d","occurredAt":%d,"action":"tool.action.finished","status":"succeeded","agentId":"main",`+
			`"runId":"run-%d","toolName":"exec","toolCallId":"call-%[1]d","result":"dropped"}`+"\n", n, time.Now().UnixMilli(), n/8)
	}
	for b.Loop() {
		w, err := writer.Open(b.Context(), writer.Config{Store: filepath.Join(b.TempDir(), "ledger")})
		require.NoError(b, err)
		summary, _ := load(b, w, text.String())
		require.EqualValues(b, count, summary.Stored)
		require.NoError(b, w.Close(context.Background()))
	}
	b.ReportMetric(float64(count*b.N)/b.Elapsed().Seconds(), "events/s")
}
