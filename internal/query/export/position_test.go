package export_test

import (
	"os"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/auditlake/auditlake/internal/query/export"
	"github.com/auditlake/auditlake/internal/timetext"
	"github.com/auditlake/auditlake/schema"
)

func (f *feed) useEndpoint() {
	engine := engineOn(f.t, f.sample.Ledger, 100)
	f.Source = endpointOn(engine)
}

func TestAPositionIsBoundToItsLedger(t *testing.T) {
	for _, remote := range []bool{false, true} {
		for _, events := range []int{0, 1, 5} {
			f, other := newFeed(t, export.FormatJSONLines), newFeed(t, export.FormatJSONLines)
			if remote {
				f.useEndpoint()
				other.useEndpoint()
			}
			f.add(3)
			write(t, f.Position, `{"sequence":4}`)
			require.ErrorIs(t, f.Run(t.Context()), export.ErrAhead)
			write(t, f.Position, `{"sequence":2}`+"\n") // as 0.1.0 wrote it
			f.run()
			require.Equal(t, stored(t, f.sample, func(r *schema.Record) bool { return r.Sequence == 3 }), read(t, f.Output))

			position := read(t, f.Position)
			other.add(events)
			other.Position, other.Poll = f.Position, time.Millisecond
			require.ErrorIs(t, other.Run(t.Context()), export.ErrOtherLedger)
			require.Equal(t, position, read(t, f.Position))
			require.NoFileExists(t, other.Output)
		}
	}
}

func TestAPositionIsBoundToItsFilters(t *testing.T) {
	f := newFeed(t, export.FormatJSONLines)
	run := func(after, before string, runs ...string) error {
		f.After, f.Before, f.Filters = after, before, schema.Filters{RunID: runs}
		for text, bound := range map[*string]**schema.Millis{&after: &f.Filters.After, &before: &f.Filters.Before} {
			if *text != "" {
				at, err := timetext.ParseBound(*text, f.sample.Clock.Now())
				require.NoError(t, err)
				*bound = new(schema.MillisOf(at))
			}
		}
		require.NoError(t, f.Filters.Normalize())
		return f.Run(t.Context())
	}
	f.add(1)
	require.NoError(t, run("1d", "", "run-1", "run-2"))
	require.NotContains(t, read(t, f.Position), "run-1")
	f.add(1)
	f.sample.Clock.Advance(3 * day) // the job was down for longer than its range
	require.NoError(t, run("24h", "", " run-2", "run-1", "run-1"))
	require.Equal(t, f.whole(), read(t, f.Output))

	require.ErrorIs(t, run("1d", "", "run-1"), export.ErrOtherFilters)
	require.ErrorIs(t, run("2d", "", "run-1", "run-2"), export.ErrOtherFilters)
	require.ErrorIs(t, run("", "", "run-1", "run-2"), export.ErrOtherFilters)
	require.ErrorIs(t, run("1d", "2099-01-01", "run-1", "run-2"), export.ErrOtherFilters)

	require.NoError(t, os.Remove(f.Position))
	require.ErrorContains(t, run("", "5m"), "--before must be a date")
	require.NoError(t, run("", "2099-01-01"))
	require.NoError(t, run("", "2099-01-01T00:00:00Z"))
}
