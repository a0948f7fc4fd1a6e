package stats_test

import (
	"cmp"
	"context"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/auditlake/auditlake/internal/access"
	"github.com/auditlake/auditlake/internal/ledger"
	"github.com/auditlake/auditlake/internal/ledger/ledgertest"
	"github.com/auditlake/auditlake/internal/objstore"
	"github.com/auditlake/auditlake/internal/query"
	"github.com/auditlake/auditlake/internal/query/stats"
	"github.com/auditlake/auditlake/internal/query/stats/statstest"
	"github.com/auditlake/auditlake/schema"
)

const day = 24 * time.Hour

func engineOn(t testing.TB, l *ledger.Ledger) *query.Engine {
	engine := query.New(l, query.Options{Caps: schema.DefaultCaps})
	t.Cleanup(func() { require.NoError(t, engine.Close()) })
	return engine
}

func rowsOf(t testing.TB, engine *query.Engine, p schema.StatsParams) []schema.StatsRow {
	require.NoError(t, p.Normalize())
	result, err := stats.Run(t.Context(), engine, p)
	require.NoError(t, err)
	return result.Rows
}

func startOf(period schema.Period, at time.Time) time.Time {
	return map[schema.Period]time.Time{
		"hour": at.Truncate(time.Hour), "day": at.Truncate(day), "week": at.Truncate(7 * day), // Go's time begins on a Monday
		"month": time.Date(at.Year(), at.Month(), 1, 0, 0, 0, 0, time.UTC), "year": time.Date(at.Year(), 1, 1, 0, 0, 0, 0, time.UTC),
	}[period]
}

// expected works the figures out from the records themselves.
func expected(records []schema.Record, p schema.StatsParams) (rows []schema.StatsRow) {
	type key struct {
		start schema.Millis
		group schema.StatsGroup
	}
	places, durations, starts := map[key]int{}, map[int][]int64{}, map[string]schema.Millis{}
	for _, r := range records {
		if r.Status == schema.Started {
			starts[r.RunID+r.ToolCallID] = r.OccurredAt
		} else if r.DurationMs == nil {
			r.DurationMs = new(int64(r.OccurredAt - starts[r.RunID+r.ToolCallID]))
		}
		hour := r.OccurredAt.Time().Truncate(time.Hour)
		if p.After != nil && r.OccurredAt < *p.After || p.Before != nil && r.OccurredAt > *p.Before ||
			!p.Origin.Allows(r.Origin) || !p.AgentID.Allows(r.AgentID) || !p.Kind.Allows(r.Kind) || !p.ToolName.Allows(r.ToolName) ||
			!p.Channel.Allows(r.Channel) || !p.Direction.Allows(r.Direction) || !p.Status.Allows(r.Status) || !p.ErrorCode.Allows(r.ErrorCode) {
			continue
		}
		k := key{start: schema.MillisOf(startOf(p.Bucket, hour))}
		for _, d := range p.GroupBy {
			*k.group.Field(d) = d.Column().Text(&r)
		}
		if _, known := places[k]; !known {
			places[k], rows = len(rows), append(rows, schema.StatsRow{StatsGroup: k.group})
		}
		row := &rows[places[k]]
		if row.Count++; p.Bucket != "" {
			row.Start = &k.start
		}
		if r.Status == schema.Failed || r.Status == schema.TimedOut {
			row.Failed++
		}
		if r.Status != schema.Started {
			row.Finished++
			row.FailureRate = new(float64(row.Failed) / float64(row.Finished))
			durations[places[k]] = append(durations[places[k]], schema.BucketOf(*r.DurationMs))
		}
	}
	for i, all := range durations {
		slices.Sort(all)
		rows[i].P50Ms, rows[i].P95Ms = &all[(len(all)*50+99)/100-1], &all[(len(all)*95+99)/100-1]
	}
	slices.SortFunc(rows, func(a, b schema.StatsRow) (order int) {
		if a.Start != nil {
			order = cmp.Compare(*a.Start, *b.Start)
		}
		for _, d := range p.GroupBy {
			order = cmp.Or(order, cmp.Compare(*a.Field(d), *b.Field(d)))
		}
		return order
	})
	return rows
}

func allow[T ~string](filter *schema.AnyOf[T], value T) {
	if value != "" {
		*filter = append(*filter, value)
	}
}

func randomParams(random *rand.Rand, records []schema.Record) (p schema.StatsParams) {
	some := func() *schema.Record { return &records[random.IntN(len(records))] }
	p.Bucket = append([]schema.Period{""}, schema.Periods...)[random.IntN(6)]
	for _, i := range random.Perm(len(schema.Dimensions))[:random.IntN(4)] {
		p.GroupBy = append(p.GroupBy, schema.Dimensions[i])
	}
	for range random.IntN(3) {
		filter := []func(*schema.Record){
			func(r *schema.Record) { allow(&p.Origin, r.Origin) }, func(r *schema.Record) { allow(&p.AgentID, r.AgentID) },
			func(r *schema.Record) { allow(&p.Kind, r.Kind) }, func(r *schema.Record) { allow(&p.ToolName, r.ToolName) },
			func(r *schema.Record) { allow(&p.Channel, r.Channel) }, func(r *schema.Record) { allow(&p.Direction, r.Direction) },
			func(r *schema.Record) { allow(&p.Status, r.Status) }, func(r *schema.Record) { allow(&p.ErrorCode, r.ErrorCode) },
		}[random.IntN(8)]
		for range 1 + random.IntN(3) {
			filter(some())
		}
	}
	a, b := some().OccurredAt+schema.Millis(random.IntN(3)-1), some().OccurredAt
	if random.IntN(2) == 0 { // within an hour or a few
		b = a + schema.Millis(random.IntN(1<<random.IntN(25)))
	}
	if random.IntN(4) > 0 {
		p.After = new(min(a, b))
	}
	if random.IntN(4) > 0 {
		p.Before = new(max(a, b))
	}
	return p
}

func TestFiguresEqualTheRecordsBeforeAndAfterTheyExpire(t *testing.T) {
	s := statstest.InMemory(t)
	records, engine, random := s.Layers(), engineOn(t, s.Ledger), rand.New(rand.NewPCG(3, 4))
	for _, step := range []func(){func() {}, func() { s.Clock.Advance(45 * day) }, s.Tidy, func() { s.Clock.Advance(7 * day) }, s.Tidy} {
		step()
		var calls sync.WaitGroup
		for range 40 {
			p := randomParams(random, records)
			ctx, asked := t.Context(), p
			if origin := records[random.IntN(len(records))].Origin; origin != "" && p.Origin == nil && random.IntN(2) == 0 {
				ctx, p.Origin = access.Bind(ctx, origin), []string{origin} // a bound caller counts as if it had that filter
			}
			calls.Go(func() {
				result, err := stats.Run(ctx, engine, asked)
				assert.NoError(t, err)
				want := schema.StatsResult{RetainedFrom: s.Ago(30 * day)}
				if p.After != nil && *p.After < want.RetainedFrom && *p.After%3_600_000 != 0 {
					p.After = new(schema.MillisOf(p.After.Time().Truncate(time.Hour)))
					want.Widened.After = p.After
				}
				if p.Before != nil && *p.Before < want.RetainedFrom && (*p.Before+1)%3_600_000 != 0 {
					p.Before = new(schema.MillisOf(p.Before.Time().Truncate(time.Hour).Add(time.Hour)) - 1)
					want.Widened.Before = p.Before
				}
				want.Rows = expected(records, p)
				assert.Equal(t, want, result, "%+v", p)
			})
		}
		calls.Wait()
	}
	left, err := s.Store.List(t.Context(), "activity/", "", 0)
	require.NoError(t, err)
	assert.Empty(t, left)
}

func TestOnlyAnEndThatNeedsExpiredRowsIsWidened(t *testing.T) {
	s := statstest.InMemory(t)
	start := s.Clock.Now().Truncate(time.Hour).Add(-2 * day)
	at := func(minute int) *schema.Millis {
		return new(schema.MillisOf(start.Add(time.Duration(minute) * time.Minute)))
	}
	for minute := range 180 {
		s.Commit(statstest.Event(schema.Event{OccurredAt: *at(minute), Action: schema.RunStarted, AgentID: "a", RunID: "r"}))
	}
	s.Tidy()
	s.Clock.Advance(at(90).Time().Add(30 * day).Sub(s.Clock.Now())) // the first 90 minutes have expired
	engine := engineOn(t, s.Ledger)
	for _, c := range []struct {
		after, before *schema.Millis
		count         int64
		widened       schema.Widened
	}{
		{at(90), at(100), 11, schema.Widened{}},
		{at(110), at(130), 21, schema.Widened{}},
		{at(60), at(130), 71, schema.Widened{}},
		{nil, new(*at(60) - 1), 60, schema.Widened{}},
		{at(89), at(130), 71, schema.Widened{After: at(60)}},
		{at(60), at(100), 60, schema.Widened{Before: new(*at(120) - 1)}},
		{at(10), at(10), 60, schema.Widened{After: at(0), Before: new(*at(60) - 1)}},
	} {
		result, err := stats.Run(t.Context(), engine, schema.StatsParams{Filters: schema.Filters{After: c.after, Before: c.before}})
		require.NoError(t, err)
		assert.Equal(t, c.count, result.Rows[0].Count, "%v to %v", c.after, c.before)
		assert.Equal(t, c.widened, result.Widened, "%v to %v", c.after, c.before)
	}
}

func TestFilterValuesAreNoSQL(t *testing.T) {
	s := statstest.InMemory(t)
	engine := engineOn(t, s.Ledger)
	assert.Empty(t, rowsOf(t, engine, schema.StatsParams{}))
	s.Commit(s.Runs(3, day)...)
	assert.Empty(t, rowsOf(t, engine, schema.StatsParams{Filters: schema.Filters{ToolName: []string{"' OR '' = '", "') OR ('' = '"}}}))
	assert.EqualValues(t, 27, rowsOf(t, engine, schema.StatsParams{Filters: schema.Filters{Before: new(schema.Millis(schema.MaxSafeInteger))}})[0].Count)
}

func TestTooManyRowsAreRefused(t *testing.T) {
	s := statstest.InMemory(t)
	records := make([]schema.Record, schema.MaxStatsRows+1)
	for i := range records {
		records[i] = statstest.Event(schema.Event{OccurredAt: s.Ago(0), Action: schema.RunStarted, AgentID: fmt.Sprint(i), RunID: "run"})
	}
	engine, p := engineOn(t, s.Ledger), schema.StatsParams{GroupBy: []schema.Dimension{"agentId"}}
	s.Commit(records[1:]...)
	assert.Len(t, rowsOf(t, engine, p), schema.MaxStatsRows)
	s.Commit(records[0])
	_, err := stats.Run(t.Context(), engine, p)
	assert.ErrorAs(t, err, new(*schema.FieldError))
}

func TestFilesAreFetchedOnceIntoAFolderThatCloseRemoves(t *testing.T) {
	temporary := filepath.Join(t.TempDir(), "it's [a] dt=1 folder")
	require.NoError(t, os.Mkdir(temporary, 0o700))
	t.Setenv("TMPDIR", temporary)
	folders := func() []os.DirEntry {
		entries, err := os.ReadDir(temporary)
		require.NoError(t, err)
		return entries
	}
	s := statstest.InMemory(t)
	s.Layers()
	var files atomic.Int64
	engine := query.New(ledger.New(objstore.Intercept(s.Store, func(_ context.Context, _ objstore.Op, key string, send func() error) error {
		if strings.HasSuffix(key, ".parquet") && !strings.HasPrefix(key, "log/") {
			files.Add(1)
		}
		return send()
	}), ledger.Options{Now: s.Clock.Now}), query.Options{Caps: schema.DefaultCaps})
	assert.Empty(t, folders())

	rowsOf(t, engine, schema.StatsParams{Filters: schema.Filters{After: new(s.Ago(time.Hour * 10))}})
	assert.EqualValues(t, 1, files.Load(), "only today's open file is in the range")
	all := rowsOf(t, engine, schema.StatsParams{})
	files.Store(0)
	assert.Equal(t, all, rowsOf(t, engine, schema.StatsParams{}))
	assert.Zero(t, files.Load())

	require.NoError(t, os.RemoveAll(filepath.Join(temporary, folders()[0].Name())))
	assert.Equal(t, all, rowsOf(t, engine, schema.StatsParams{}))
	require.NoError(t, engine.Close())
	assert.Empty(t, folders())
}

func TestAMissingFileIsAnErrorUnlessItHadExpired(t *testing.T) {
	s := statstest.InMemory(t)
	s.Commit(s.Runs(3, 2*time.Hour)...)
	s.Tidy()
	open, err := s.Store.List(t.Context(), "open/activity/", "", 0)
	require.NoError(t, err)
	require.NoError(t, s.Store.Delete(t.Context(), open[0].Key))
	engine := engineOn(t, s.Ledger)
	_, err = stats.Run(t.Context(), engine, schema.StatsParams{})
	assert.ErrorContains(t, err, open[0].Key)
	s.Clock.Advance(90 * day)
	assert.Empty(t, rowsOf(t, engine, schema.StatsParams{}))
}

// BenchmarkYear asks the overview page's questions of 1.2 million events.
func BenchmarkYear(b *testing.B) {
	s := statstest.InMemory(b)
	for range 24 {
		s.Clock.Advance(365 * day / 24)
		s.Commit(s.Runs(1_200_000/9/24, 365*day/24)...)
		s.Tidy()
	}
	b.Run("cold", func(b *testing.B) {
		for b.Loop() {
			engine := query.New(ledger.New(s.Store, ledger.Options{Now: s.Clock.Now}), query.Options{Caps: schema.DefaultCaps})
			rowsOf(b, engine, schema.StatsParams{Bucket: "month"})
			require.NoError(b, engine.Close())
		}
	})
	engine := engineOn(b, s.Ledger)
	for _, p := range []schema.StatsParams{
		{}, {Bucket: "day"}, {Bucket: "month"}, {Bucket: "day", GroupBy: []schema.Dimension{"kind"}}, {Bucket: "week", GroupBy: []schema.Dimension{"toolName"}},
		{GroupBy: []schema.Dimension{"toolName"}}, {GroupBy: []schema.Dimension{"channel", "status"}}, {Bucket: "hour"},
	} {
		b.Run(fmt.Sprint(p.Bucket, p.GroupBy), func(b *testing.B) {
			for b.Loop() {
				rowsOf(b, engine, p)
			}
		})
	}
}

func TestFiguresIgnoreTheCap(t *testing.T) {
	r := ledgertest.New(t)
	r.Write(r.Event("hidden", 9*day), r.Event("listed", 3*day), r.Event("listed", 0))
	engine := query.New(r.Ledger, query.Options{Caps: schema.Caps{Activity: 2}})
	defer engine.Close()
	result, err := stats.Run(t.Context(), engine, schema.StatsParams{})
	require.NoError(t, err)
	assert.EqualValues(t, 3, result.Rows[0].Count)
	assert.Equal(t, schema.MillisOf(r.Now().Add(-30*day)), result.RetainedFrom)
}
