package simulation

import (
	"context"
	"flag"
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/go-json-experiment/json/jsontext"
	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"
	"golang.org/x/time/rate"

	"github.com/auditlake/auditlake/internal/api/client"
	"github.com/auditlake/auditlake/schema"
	"github.com/auditlake/auditlake/writer"
)

var soak = flag.Duration("soak", 0, "how long to soak a server in writes and queries; it needs five minutes or more")

const (
	soakBatch   = 100
	soakSamples = 120
	// The writer's index of ids is cut back only once it has 300,000 entries, so the soak begins past that.
	soakBacklog = 200_000
)

func TestSoakKeepsMemoryGoroutinesAndDescriptorsFlat(t *testing.T) {
	if *soak == 0 {
		t.Skip("give -soak 10m to run it")
	}
	p := build(t, filepath.Join(t.TempDir(), "ledger"))
	s, err := p.serve(t.Context(), "--write-token", writeToken, "--memory", "8MB")
	require.NoError(t, err)

	// Events are dated as if weeks were passing, since a day's ids stay in memory while it is written to.
	written, first := 0, time.Now().Add(-28*day)
	write := func(ctx context.Context, count int) error {
		events := make([]writer.Event, count)
		for i := range events {
			written++
			events[i] = runStarted(fmt.Sprint("run-", written), first.Add(time.Duration(written)*3*time.Second))
			if now := schema.MillisOf(time.Now()); events[i].OccurredAt > now {
				events[i].OccurredAt = now
			}
		}
		return s.writer.Call(ctx, schema.MethodRecord, recordParams[writer.Event]{events}, new(jsontext.Value))
	}
	for written < soakBacklog {
		require.NoError(t, write(t.Context(), 2000))
	}

	ctx, stop := context.WithCancel(t.Context())
	defer stop()
	var load errgroup.Group
	repeat := func(perSecond rate.Limit, call func(n int) error) {
		load.Go(func() error {
			for n, pace := 0, rate.NewLimiter(perSecond, 1); pace.Wait(ctx) == nil; n++ {
				if err := call(n); err != nil && ctx.Err() == nil {
					return err
				}
			}
			return nil
		})
	}
	repeat(5, func(int) error { return write(ctx, soakBatch) })
	var walk schema.ListResult
	repeat(10, func(int) error { // through everything under the cap, which is more than the cache holds
		params := schema.LegacyListParams{Limit: schema.MaxListLimit, Cursor: walk.NextCursor}
		walk = schema.ListResult{}
		return s.reader.Call(ctx, schema.MethodList, params, &walk)
	})
	repeat(2, func(n int) error { // each on a connection of its own
		visitor, err := client.New(strings.Replace(s.url, "http", "ws", 1), readToken)
		if err != nil {
			return err
		}
		defer visitor.Close()
		if n%20 == 0 {
			return visitor.Call(ctx, schema.MethodInspect, schema.InspectParams{RunID: fmt.Sprint("run-", soakBacklog+n)}, new(jsontext.Value))
		}
		return visitor.Call(ctx, schema.MethodList, schema.LegacyListParams{}, new(jsontext.Value))
	})

	samples := map[string][]float64{}
	gauges := []string{"process_resident_memory_bytes", "go_memstats_heap_inuse_bytes", "go_goroutines", "process_open_fds"}
	var metrics string
	for range soakSamples {
		time.Sleep(*soak / soakSamples)
		metrics = s.scrape(t)
		for _, gauge := range gauges {
			samples[gauge] = append(samples[gauge], total(t, metrics, gauge))
		}
	}
	stop()
	require.NoError(t, load.Wait())
	output, err := s.stop()
	require.NoError(t, err, output)
	t.Logf("%d records, %.0f calls", written, total(t, metrics, "auditlake_rpc_calls_total"))

	for _, gauge := range gauges {
		var medians []float64
		for quarter := range slices.Chunk(samples[gauge], soakSamples/4) {
			medians = append(medians, slices.Sorted(slices.Values(quarter))[len(quarter)/2])
		}
		t.Logf("%s: median of each quarter %.0f, peak %.0f", gauge, medians, slices.Max(samples[gauge]))
		if medians[3] > 1.2*medians[1]+3 {
			t.Errorf("%s grows", gauge)
		}
	}
}
