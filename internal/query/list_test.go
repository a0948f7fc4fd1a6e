package query_test

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/auditlake/auditlake/internal/ledger"
	"github.com/auditlake/auditlake/internal/ledger/ledgertest"
	"github.com/auditlake/auditlake/internal/objstore"
	"github.com/auditlake/auditlake/internal/query"
	"github.com/auditlake/auditlake/schema"
)

// month returns a ledger with 150 events in each of 29 published days, and a cold engine on it.
func month(t *testing.T) (*ledgertest.Rig, *query.Engine) {
	t.Helper()
	r := ledgertest.New(t)
	var records []schema.Record
	for age := 29 * day; age > 0; age -= day {
		for range 150 {
			records = append(records, r.Event(fmt.Sprint("run-", int(age/day)), age))
		}
	}
	r.Write(records...)
	r.Tend()
	engine := query.New(r.Open(ledger.Options{}), query.Options{Caps: schema.DefaultCaps, Memory: 1 << 30})
	t.Cleanup(func() { assert.NoError(t, engine.Close()) })
	r.Requests()
	return r, engine
}

func list(t *testing.T, engine *query.Engine, params string) (page schema.ListResult) {
	t.Helper()
	var p schema.ListParams
	assert.NoError(t, schema.ParseParams([]byte(params), &p))
	var answer bytes.Buffer
	assert.NoError(t, engine.List(t.Context(), &answer, p))
	assert.NoError(t, json.Unmarshal(answer.Bytes(), &page))
	return page
}

func filesRead(r *ledgertest.Rig) int {
	return strings.Count(strings.Join(r.Requests(), "\n"), "get activity/")
}

func TestAColdQueryReadsOnlyTheFilesThatItNeeds(t *testing.T) {
	r, engine := month(t)
	assert.Len(t, list(t, engine, `{}`).Events, 100)
	assert.Equal(t, 1, filesRead(r))
	assert.Len(t, list(t, engine, `{"runId":"run-17","limit":500}`).Events, 150)
	assert.Equal(t, 1, filesRead(r))
	assert.Empty(t, list(t, engine, `{"runId":"no such run"}`).Events)
	assert.Zero(t, filesRead(r))
	assert.Len(t, list(t, engine, fmt.Sprintf(`{"before":%d}`, r.Now().Add(-25*day).UnixMilli())).Events, 100)
	assert.LessOrEqual(t, filesRead(r), 2)
}

func TestANewCommitDoesNotRebuildTheWarmState(t *testing.T) {
	r, engine := month(t)
	assert.Empty(t, list(t, engine, `{"status":"failed"}`).Events)
	assert.Equal(t, 29, filesRead(r))
	for i := range 70 { // across two compactions
		r.Write(r.Event("new", 0))
		r.Requests()
		assert.Len(t, list(t, engine, `{"runId":"new"}`).Events, i+1)
		assert.Empty(t, list(t, engine, `{"status":"failed"}`).Events)
		require.Zero(t, filesRead(r))
	}
	list(t, engine, `{}`)
	assert.Len(t, r.Requests(), 1)
}

func TestADamagedFileGivesAnErrorAndNoShorterAnswer(t *testing.T) {
	r, engine := month(t)
	key := r.Keys("activity/")[3]
	require.NoError(t, r.Store.Delete(t.Context(), key))
	p := schema.ListParams{LegacyListParams: schema.LegacyListParams{Status: schema.Failed, Limit: 1}}
	require.ErrorContains(t, engine.List(t.Context(), io.Discard, p), key)
	assert.Len(t, list(t, engine, `{}`).Events, 100, "a query that does not need the file is answered")
}

func TestTheLegacyListHasNoMessagesAndNoVersion(t *testing.T) {
	r, engine := month(t)
	r.Write(r.Message(r.Execution("run", "execution", 0), schema.OutboundFinished, ""), r.Message(r.Execution("run", "execution", 0), schema.OutboundQueued, ""))
	assert.Equal(t, "outbound_message", list(t, engine, `{"limit":1}`).Events[0].EventType)
	var answer strings.Builder
	require.NoError(t, engine.LegacyList(t.Context(), &answer, schema.LegacyListParams{Limit: 5}))
	assert.Equal(t, 5, strings.Count(answer.String(), "agent.run.started"))
	assert.NotRegexp(t, "schemaVersion|eventType|outbound", answer.String())
}

func TestQueriesRunBesideWritesAndMaintenance(t *testing.T) {
	r, engine := month(t)
	var readers sync.WaitGroup
	for reader := range 4 {
		readers.Go(func() {
			for i := range 40 {
				assert.Len(t, list(t, engine, fmt.Sprintf(`{"runId":"run-%d"}`, 1+(reader*7+i)%29)).Events, 100)
				assert.Len(t, list(t, engine, `{}`).Events, 100)
			}
		})
	}
	for range 20 {
		r.Write(r.Event("new", 0))
		r.Tend()
	}
	readers.Wait()
}

func TestALedgerLargerThanAStepIsReadWhole(t *testing.T) {
	const runs, perRun = 140, 1000
	r := ledgertest.New(t)
	for run := range runs {
		records := make([]schema.Record, perRun)
		for i := range records {
			records[i] = r.Event(fmt.Sprint("run-", run), time.Duration(runs-run)*time.Hour)
		}
		records[0].AgentID = "rare"
		r.Write(records...)
	}
	for _, memory := range []int64{1 << 30, 4 << 20} {
		engine := query.New(r.Open(ledger.Options{}), query.Options{Caps: schema.Caps{Activity: 1e6}, Memory: memory})
		rare := list(t, engine, `{"agentId":"rare","limit":500}`).Events
		require.Len(t, rare, runs)
		for _, first := range rare {
			events := list(t, engine, fmt.Sprintf(`{"runId":%q,"cursor":"%d"}`, first.RunID, first.Sequence+3)).Events
			require.Len(t, events, 3)
			require.Equal(t, first, events[2])
		}
		require.NoError(t, engine.Close())
	}
}

func TestPagesKeepTheirOrderWhileTheTableIsSortedAndAddedTo(t *testing.T) {
	r, engine := month(t)
	head := int64(29 * 150)
	for round := range 6 {
		for i := range int64(100) {
			below := head + 1 - i*37
			events := list(t, engine, fmt.Sprintf(`{"agentId":"main","limit":200,"cursor":"%d"}`, below)).Events
			require.Len(t, events, 200)
			for place, event := range events {
				require.Equal(t, below-1-int64(place), event.Sequence)
			}
		}
		for range 2 { // late rows, whose sequences alternate between two days
			r.Write(r.Event("late", 3*day), r.Event("late", 9*day))
		}
		if head += 4; round%2 == 0 {
			r.Tend()
		}
	}
	assert.True(t, engine.HasSorted())
}

func TestRoundTripsOfAColdAndAWarmPage(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r, _ := month(t)
		for range 16 {
			r.Write(r.Event("new", 0))
		}
		const trip = time.Second // on the test's own clock
		store := objstore.Intercept(r.Store, func(_ context.Context, _ objstore.Op, _ string, send func() error) error {
			time.Sleep(trip)
			return send()
		})
		for params, cold := range map[string]int{`{}`: 4, `{"runId":"run-17"}`: 5} {
			engine := query.New(ledger.New(store, ledger.Options{Now: r.Now}), query.Options{Caps: schema.DefaultCaps, Memory: 1 << 30})
			for call := range 10 {
				start, most := time.Now(), 1
				if require.Len(t, list(t, engine, params).Events, 100); call == 0 {
					most = cold
				}
				assert.LessOrEqual(t, int(time.Since(start)/trip), most, "%s, call %d", params, call)
			}
			require.NoError(t, engine.Close())
		}
	})
}
