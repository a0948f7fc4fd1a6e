package writer_test

import (
	"context"
	"path/filepath"
	"strconv"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/auditlake/auditlake/schema"
	"github.com/auditlake/auditlake/writer"
)

var tool = writer.Event{
	Action: schema.ToolFinished, Status: schema.Succeeded, AgentID: "main", SessionKey: "agent:main:main",
	RunID: "5b1f0c52-7d0e-4c57-9a55-3f6d2f1f9f10", ToolName: "exec", ToolCallID: "call_0123456789",
}

func openFolder(b *testing.B, spool string) *writer.Writer {
	w, err := writer.Open(b.Context(), writer.Config{Store: filepath.Join(b.TempDir(), "ledger"), Messages: writer.MessagesAll, Spool: spool})
	require.NoError(b, err)
	b.Cleanup(func() { require.NoError(b, w.Close(context.Background())) })
	return w
}

// BenchmarkRecord times the caller's share alone. Its events are duplicates, which keeps the ledger small.
func BenchmarkRecord(b *testing.B) {
	tool := tool
	tool.SourceID = "source"
	spools := map[string]string{"spooled": b.TempDir()}
	for name, event := range map[string]writer.Event{"tool": tool, "message": message("source"), "spooled": tool} {
		b.Run(name, func(b *testing.B) {
			w := openFolder(b, spools[name])
			b.ReportAllocs()
			for n := 1; b.Loop(); n++ {
				if err := w.Record(event); err != nil {
					b.Fatal(err)
				}
				if n%10_000 == 0 {
					b.StopTimer()
					require.NoError(b, w.Flush(b.Context()))
					b.StartTimer()
				}
			}
		})
	}
}

// BenchmarkAppend stores raw events durably in a folder. One in four is a message.
func BenchmarkAppend(b *testing.B) {
	events, inputs := make([]writer.Event, 100_000), make([]writer.Input, 100_000)
	w, n := openFolder(b, ""), 0
	for b.Loop() {
		for i := range events {
			if events[i], n = tool, n+1; n%4 == 0 {
				events[i] = message("")
			}
			id := strconv.Itoa(n)
			events[i].SourceID, events[i].ToolCallID, events[i].MessageID, events[i].RunID = id, id, id, strconv.Itoa(n/8)
			inputs[i] = &events[i]
		}
		result, err := w.Append(b.Context(), inputs...)
		require.NoError(b, err)
		require.EqualValues(b, len(inputs), result.Stored)
	}
	b.ReportMetric(float64(n)/b.Elapsed().Seconds(), "events/s")
}
