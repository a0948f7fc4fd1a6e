package service_test

import (
	"fmt"
	"math/rand/v2"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/auditlake/auditlake/internal/api/service"
	"github.com/auditlake/auditlake/internal/ingest/sample"
	"github.com/auditlake/auditlake/internal/objstore/storetest"
	"github.com/auditlake/auditlake/internal/settings"
	"github.com/auditlake/auditlake/schema"
	"github.com/auditlake/auditlake/writer"
)

// BenchmarkWarm is for profiling. The figures in the docs come from make bench.
func BenchmarkWarm(b *testing.B) {
	s, store, now := settings.New(), storetest.NewMemory(time.Now), time.Now()
	s.Messages, s.ExecutionIdentity, s.Maintenance, s.KeyFile = writer.MessagesAll, true, writer.MaintenanceOff, b.TempDir()+"/key"
	w, err := writer.Open(b.Context(), s.Writer(store, nil))
	require.NoError(b, err)
	var inputs []writer.Input
	var runs []writer.Event
	for item := range sample.Generate(sample.Config{Seed: 1, From: now.Add(-29 * 24 * time.Hour), To: now, Events: 100_000}) {
		if e, ok := item.Input.(writer.Event); ok && e.Action == schema.RunStarted {
			runs = append(runs, e)
		}
		inputs = append(inputs, item.Input)
	}
	_, err = w.Append(b.Context(), inputs...)
	require.NoError(b, err)
	require.NoError(b, w.Close(b.Context()))
	reader := service.NewReader(s.Ledger(store), s)
	defer reader.Close()
	methods := reader.Methods()
	for _, shape := range []struct {
		name, method string
		params       func(writer.Event) string
	}{
		{"newest", schema.MethodList, func(writer.Event) string { return `{}` }},
		{"500", schema.MethodList, func(writer.Event) string { return fmt.Sprintf(`{"limit":500,"cursor":"%d"}`, 600+rand.N(90_000)) }},
		{"run", schema.MethodList, func(e writer.Event) string { return fmt.Sprintf(`{"runId":%q}`, e.RunID) }},
		{"session", schema.MethodList, func(e writer.Event) string { return fmt.Sprintf(`{"sessionKey":%q}`, e.SessionKey) }},
		{"failures", schema.MethodList, func(e writer.Event) string { return fmt.Sprintf(`{"agentId":%q,"status":"failed"}`, e.AgentID) }},
		{"none", schema.MethodList, func(writer.Event) string { return `{"kind":"message","status":"started"}` }},
		{"before", schema.MethodList, func(e writer.Event) string { return fmt.Sprintf(`{"before":%d}`, int64(e.OccurredAt)) }},
		{"inspect", schema.MethodInspect, func(e writer.Event) string { return fmt.Sprintf(`{"runId":%q}`, e.RunID) }},
	} {
		b.Run(shape.name, func(b *testing.B) {
			var answer []byte
			call := func() {
				if answer, err = methods[shape.method](b.Context(), answer[:0], []byte(shape.params(runs[rand.N(len(runs))]))); err != nil {
					b.Fatal(err)
				}
			}
			for range 500 {
				call()
			}
			for b.Loop() {
				call()
			}
		})
	}
}
