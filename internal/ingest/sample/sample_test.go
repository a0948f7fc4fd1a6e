package sample_test

import (
	"cmp"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/auditlake/auditlake/internal/ingest/sample"
	"github.com/auditlake/auditlake/writer"
)

var end = time.Date(2027, 3, 10, 12, 0, 0, 0, time.UTC)

func TestItemsAreInOrderInRangeAndAboutAsManyAsAsked(t *testing.T) {
	for _, span := range []time.Duration{10 * time.Hour, 365 * 24 * time.Hour} {
		config := sample.Config{Seed: 1, From: end.Add(-span), To: end, Events: 50_000}
		items := slices.Collect(sample.Generate(config))
		assert.True(t, slices.IsSortedFunc(items, func(a, b sample.Item) int { return cmp.Compare(a.At, b.At) }))
		assert.False(t, items[0].At.Time().Before(config.From))
		assert.True(t, items[len(items)-1].At.Time().Before(config.To))

		events, resumed := 0, 0
		for _, item := range items {
			if item.IsActivity() {
				events++
			} else if identity, is := item.Input.(writer.Identity); is && identity.RunID == sample.AmbiguousRunID {
				resumed++
			}
		}
		assert.InEpsilon(t, config.Events, events, 0.05)
		assert.InEpsilon(t, 1.33*float64(events), len(items), 0.05)
		assert.Equal(t, 2, resumed)
	}
}

func TestTheSeedDecidesTheItems(t *testing.T) {
	generate := func(seed uint64) []sample.Item {
		return slices.Collect(sample.Generate(sample.Config{Seed: seed, From: end.Add(-time.Hour), To: end, Events: 500}))
	}
	first := generate(1)
	assert.Equal(t, first, generate(1))
	assert.NotEqual(t, first, generate(2))
}

func TestAWriterStoresEveryItemOnce(t *testing.T) {
	w, err := writer.Open(t.Context(), writer.Config{
		Store: filepath.Join(t.TempDir(), "ledger"), Messages: writer.MessagesAll, ExecutionIdentity: true,
		Maintenance: writer.MaintenanceOff, Now: func() time.Time { return end },
	})
	require.NoError(t, err)
	var inputs []writer.Input
	for item := range sample.Generate(sample.Config{Seed: 1, From: end.Add(-48 * time.Hour), To: end, Events: 5000}) {
		inputs = append(inputs, item.Input)
	}
	for _, want := range []writer.Counts{{Stored: int64(len(inputs))}, {Duplicate: int64(len(inputs))}} {
		result, err := w.Append(t.Context(), inputs...)
		require.NoError(t, err)
		assert.Equal(t, writer.Result{Counts: want}, result)
	}
	require.NoError(t, w.Close(t.Context()))
}

func BenchmarkGenerate(b *testing.B) {
	for range sample.Generate(sample.Config{From: end.AddDate(0, -1, 0), To: end, Events: b.N}) { //nolint:revive // only the time counts
	}
}
