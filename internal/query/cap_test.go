package query_test

import (
	"fmt"
	"io"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/auditlake/auditlake/internal/ledger"
	"github.com/auditlake/auditlake/internal/ledger/ledgertest"
	"github.com/auditlake/auditlake/internal/query"
	"github.com/auditlake/auditlake/schema"
)

func TestABusyOriginHidesOnlyItsOwnEventsAndTheirFilesAreNotRead(t *testing.T) {
	for _, quiet := range []int{0, 1} {
		r := ledgertest.New(t)
		var records []schema.Record
		add := func(origin string, age time.Duration, events int) {
			for range events {
				records = append(records, r.Event("run-1", age))
				records[len(records)-1].Origin = origin
			}
		}
		add("quiet", 20*day, quiet)
		for age := 20 * day; age > 0; age -= day {
			add("busy", age, 50)
		}
		r.Write(records...)
		r.Tend()
		engine := query.New(r.Open(ledger.Options{}), query.Options{Caps: schema.Caps{Activity: 120}})
		r.Requests()
		assert.Len(t, list(t, engine, `{"runId":"run-1","limit":500}`).Events, 120+quiet)
		assert.Equal(t, 3+quiet, filesRead(r))
		require.NoError(t, engine.Close())
	}
}

// BenchmarkCap lists from 100,000 events, of which the cap hides half of each origin's.
func BenchmarkCap(b *testing.B) {
	const events = 100_000
	for _, origins := range []int{1, 2, 1000} {
		r := ledgertest.New(b)
		records := make([]schema.Record, events)
		for i := range records {
			records[i] = r.Event(fmt.Sprint("run-", i/10), time.Duration(events-i)*10*time.Second)
			records[i].Origin = fmt.Sprint("gateway-", i/10%origins)
		}
		r.Write(records...)
		r.Tend()
		engine := query.New(r.Ledger, query.Options{Caps: schema.Caps{Activity: int64(events / 2 / origins)}, Memory: 1 << 30})
		for name, p := range map[string]schema.LegacyListParams{
			"newest": {Limit: 10}, "deep": {Limit: 100, Cursor: "60000"}, "run": {Limit: 100, RunID: "run-6000"}, "none": {Limit: 100, Status: schema.Failed},
			"end": {Limit: 100, Cursor: "50010"},
		} {
			b.Run(fmt.Sprint(origins, "/", name), func(b *testing.B) {
				for range 200 {
					require.NoError(b, engine.LegacyList(b.Context(), io.Discard, p))
				}
				for b.Loop() {
					require.NoError(b, engine.LegacyList(b.Context(), io.Discard, p))
				}
			})
		}
		require.NoError(b, engine.Close())
	}
}
