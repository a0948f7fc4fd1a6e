package export_test

import (
	"bytes"
	"context"
	"encoding/csv"
	"errors"
	"io"
	"log/slog"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/apache/arrow-go/v18/parquet/file"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/auditlake/auditlake/internal/ledger"
	"github.com/auditlake/auditlake/internal/objstore"
	"github.com/auditlake/auditlake/internal/query"
	"github.com/auditlake/auditlake/internal/query/export"
	"github.com/auditlake/auditlake/internal/query/stats/statstest"
	"github.com/auditlake/auditlake/schema"
)

const day = 24 * time.Hour

// output can be read while an export writes to it.
type output struct {
	mu   sync.Mutex
	text bytes.Buffer
}

func (o *output) Write(data []byte) (int, error) {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.text.Write(data)
}

func (o *output) String() string {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.text.String()
}

func (o *output) lines() int { return strings.Count(o.String(), "\n") }

type rig struct {
	export.Export
	out, log output
}

func engineOn(t testing.TB, l *ledger.Ledger, activityCap int64) *query.Engine {
	engine := query.New(l, query.Options{Caps: schema.Caps{Activity: activityCap}})
	t.Cleanup(func() { require.NoError(t, engine.Close()) })
	return engine
}

func newRig(t testing.TB, l *ledger.Ledger, filters schema.Filters, position string) *rig {
	r := &rig{}
	r.Export = export.Export{
		Source: export.FromLedger(engineOn(t, l, 10)), Filters: filters, Format: export.FormatJSONLines, Out: &r.out, Position: position,
		Log: slog.New(slog.NewTextHandler(&r.log, nil)),
	}
	return r
}

// stored returns the JSON Lines of the retained activity that keep accepts.
func stored(t *testing.T, s *statstest.Sample, keep func(*schema.Record) bool) string {
	v, err := s.View(t.Context())
	require.NoError(t, err)
	records, err := v.Records(t.Context(), schema.Activity, ledger.Everything)
	require.NoError(t, err)
	slices.SortFunc(records, func(a, b *schema.Record) int { return int(a.Sequence - b.Sequence) })
	var lines []byte
	for _, r := range records {
		if r.OccurredAt >= v.Cutoff() && keep(r) {
			lines = append(r.AppendJSON(lines, schema.ShapeFull), '\n')
		}
	}
	return string(lines)
}

func everything(*schema.Record) bool { return true }

func TestEveryRetainedMatchComesOnceAndInOrder(t *testing.T) {
	s := statstest.InMemory(t)
	s.Layers()
	s.Commit(s.Runs(1900, 20*day)...) // more than one window
	s.Tidy()
	s.Commit(s.Runs(5, 9*day)...)
	all := newRig(t, s.Ledger, schema.Filters{}, "")
	require.NoError(t, all.Run(t.Context()))
	assert.True(t, stored(t, s, everything) == all.out.String())
	assert.Empty(t, all.log.String())

	var filters schema.Filters
	filters.ToolName, filters.Status, filters.After = []string{"read"}, []schema.Status{schema.Failed}, new(s.Ago(10*day))
	some := newRig(t, s.Ledger, filters, "")
	require.NoError(t, some.Run(t.Context()))
	assert.Equal(t, stored(t, s, func(r *schema.Record) bool {
		return r.ToolName == "read" && r.Status == schema.Failed && r.OccurredAt >= *filters.After
	}), some.out.String())

	parquet := newRig(t, s.Ledger, schema.Filters{}, "")
	parquet.Format = export.FormatParquet
	require.NoError(t, parquet.Run(t.Context()))
	reader, err := file.NewParquetReader(strings.NewReader(parquet.out.String()))
	require.NoError(t, err)
	assert.EqualValues(t, all.out.lines(), reader.NumRows())
	assert.Equal(t, 2, reader.NumRowGroups())
}

func TestCSVHoldsNoFormula(t *testing.T) {
	var out bytes.Buffer
	rows, err := export.NewCSV(&out, []string{"=a", "-n"}, []bool{false, true})
	require.NoError(t, err)
	want := [][]string{{"'=a", "'-n"}}
	for cell, mark := range map[string]string{"=1+1": "'", "+1": "'", "-1": "'", "@x": "'", "\t=x": "'", "  =x": "'", "＝x": "'", "a=b": "", "": "", "\"a\",\nb": ""} {
		require.NoError(t, rows.Row([]string{cell, "-5"}))
		want = append(want, []string{mark + cell, "-5"})
	}
	require.NoError(t, rows.Flush())
	got, err := csv.NewReader(&out).ReadAll()
	require.NoError(t, err)
	assert.Equal(t, want, got)
}

func TestAPositionResumesAndMovesOnlyAfterOutput(t *testing.T) {
	s, position := statstest.InMemory(t), filepath.Join(t.TempDir(), "position")
	r := newRig(t, s.Ledger, schema.Filters{}, position)
	s.Commit(s.Runs(2, day)...)
	require.NoError(t, r.Run(t.Context()))
	s.Commit(s.Runs(3, 5*day)...)
	s.Tidy()

	closed, broken := io.Pipe()
	require.NoError(t, closed.Close())
	for _, format := range []export.Format{export.FormatJSONLines, export.FormatCSV, export.FormatParquet} {
		failing := newRig(t, s.Ledger, schema.Filters{}, position)
		failing.Out, failing.Format = broken, format
		require.ErrorIs(t, failing.Run(t.Context()), io.ErrClosedPipe)
	}
	for range 2 {
		require.NoError(t, r.Run(t.Context()))
		assert.Equal(t, stored(t, s, everything), r.out.String())
	}
	assert.Empty(t, r.log.String())

	s.Commit(append(s.Runs(1, 20*day), s.Runs(1, day)...)...)
	s.Clock.Advance(15 * day)
	require.NoError(t, r.Run(t.Context()))
	assert.Equal(t, 6*9, r.out.lines())
	assert.Contains(t, r.log.String(), "events_at_most=9 after_sequence=45")

	for content, want := range map[string]string{`{"sequence":64}`: "ahead of the ledger", `{}`: "no position file", "notes": "no position file"} {
		require.NoError(t, os.WriteFile(position, []byte(content), 0o600))
		assert.ErrorContains(t, r.Run(t.Context()), want)
		kept, err := os.ReadFile(position)
		require.NoError(t, err)
		assert.Equal(t, content, strings.TrimSpace(string(kept)))
	}
}

func TestFollowWaitsOutAnOutage(t *testing.T) {
	s := statstest.InMemory(t)
	var down atomic.Bool
	r := newRig(t, ledger.New(objstore.Intercept(s.Store, func(_ context.Context, _ objstore.Op, _ string, send func() error) error {
		if down.Load() {
			return errors.New("outage")
		}
		return send()
	}), ledger.Options{Now: s.Clock.Now}), schema.Filters{}, "")
	r.Poll = time.Millisecond
	ctx, stop := context.WithCancel(t.Context())
	defer stop()
	ended := make(chan error, 1)
	go func() { ended <- r.Run(ctx) }()
	await := func(done func() bool) { require.Eventually(t, done, 30*time.Second, time.Millisecond) }

	s.Commit(s.Runs(2, day)...)
	await(func() bool { return r.out.lines() == 18 })
	down.Store(true)
	await(func() bool { return strings.Contains(r.log.String(), "outage") })
	s.Commit(s.Runs(3, 3*day)...)
	s.Tidy()
	down.Store(false)
	await(func() bool { return r.out.lines() == 45 })
	stop()
	assert.ErrorIs(t, <-ended, context.Canceled)
	assert.Equal(t, stored(t, s, everything), r.out.String())
}

func TestAnEndpointGivesAllThatIsRetained(t *testing.T) {
	s := statstest.InMemory(t)
	r, engine := newRig(t, s.Ledger, schema.Filters{}, filepath.Join(t.TempDir(), "position")), engineOn(t, s.Ledger, 10)
	r.Source = export.FromEndpoint(func(ctx context.Context, p *schema.SearchParams) ([]byte, error) {
		var answer bytes.Buffer
		p.Limit = 2 // so that there are more pages than it holds at a time
		err := engine.Search(ctx, &answer, *p)
		return answer.Bytes(), err
	})
	for _, runs := range []int{100, 30, 0} {
		s.Commit(s.Runs(runs, day)...)
		require.NoError(t, r.Run(t.Context()))
		assert.Equal(t, stored(t, s, everything), r.out.String())
	}
}

// BenchmarkExport writes 100,000 events from a cold start.
func BenchmarkExport(b *testing.B) {
	s := statstest.InMemory(b)
	s.Commit(s.Runs(100_000/9, 29*day)...)
	s.Tidy()
	for _, format := range []export.Format{export.FormatJSONLines, export.FormatCSV, export.FormatParquet} {
		b.Run(string(format), func(b *testing.B) {
			for b.Loop() {
				r := newRig(b, ledger.New(s.Store, ledger.Options{Now: s.Clock.Now}), schema.Filters{}, "")
				r.Format, r.Out = format, io.Discard
				require.NoError(b, r.Run(b.Context()))
			}
		})
	}
}

func endpointOn(engine *query.Engine) export.Source {
	return export.FromEndpoint(func(ctx context.Context, p *schema.SearchParams) ([]byte, error) {
		var answer bytes.Buffer
		err := engine.Search(ctx, &answer, *p)
		return answer.Bytes(), err
	})
}
