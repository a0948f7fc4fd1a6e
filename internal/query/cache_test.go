package query_test

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/auditlake/auditlake/internal/api/rpc"
	"github.com/auditlake/auditlake/internal/ledger"
	"github.com/auditlake/auditlake/internal/ledger/ledgertest"
	"github.com/auditlake/auditlake/internal/ledger/retention"
	"github.com/auditlake/auditlake/internal/objstore"
	"github.com/auditlake/auditlake/internal/parquet"
	"github.com/auditlake/auditlake/internal/query"
	"github.com/auditlake/auditlake/schema"
)

func TestASlowFileHoldsUpOnlyTheQueriesThatNeedIt(t *testing.T) {
	r, _ := month(t)
	var fetches atomic.Int64
	stalled, release := make(chan struct{}), make(chan struct{})
	store := objstore.Intercept(r.Store, func(_ context.Context, _ objstore.Op, key string, send func() error) error {
		if strings.HasPrefix(key, "activity/") && fetches.Add(1) == 1 {
			close(stalled)
			<-release
		}
		return send()
	})
	engine := query.New(ledger.New(store, ledger.Options{Now: r.Now}), query.Options{Caps: schema.DefaultCaps, Memory: 1 << 30})
	defer engine.Close()

	const old = `{"runId":"run-25"}`
	ctx, giveUp := context.WithCancel(t.Context())
	impatient := make(chan error)
	go func() {
		_, err := rpc.Writing(engine.List)(ctx, nil, []byte(old))
		impatient <- err
	}()
	<-stalled
	assert.Len(t, list(t, engine, `{"runId":"run-3"}`).Events, 100)
	giveUp()
	require.ErrorIs(t, <-impatient, context.Canceled)
	close(release)
	assert.Len(t, list(t, engine, old).Events, 100)
	assert.EqualValues(t, 2, fetches.Load())
}

func TestALongPageIsSentInPieces(t *testing.T) {
	r, engine := month(t)
	records := make([]schema.Record, 500)
	for i := range records {
		records[i] = r.Event(fmt.Sprint(i, strings.Repeat("x", 4000)), 0)
	}
	r.Write(records...)
	page, params := rpc.Writing(engine.List), []byte(`{"limit":500}`)
	whole, err := page(t.Context(), nil, params)
	require.NoError(t, err)

	var sent strings.Builder
	rest, err := page(rpc.WithStream(t.Context(), func(piece []byte) error {
		assert.Less(t, len(piece), rpc.PieceBytes+10_000)
		sent.Write(piece)
		return nil
	}), nil, params)
	require.NoError(t, err)
	assert.Less(t, len(rest), rpc.PieceBytes)
	assert.True(t, string(whole) == sent.String()+string(rest))
}

func TestErasedRowsLeaveTheTableAndTheFiles(t *testing.T) {
	r, engine := month(t)
	copies := func() (runs []string) {
		paths, err := filepath.Glob(engine.Files().Folder() + "/*.parquet")
		require.NoError(t, err)
		for _, path := range paths {
			data, err := os.ReadFile(path)
			require.NoError(t, err)
			rows, _, err := parquet.Decode(data, schema.Activity)
			require.NoError(t, err)
			for _, record := range rows.Records() {
				runs = append(runs, record.RunID)
			}
		}
		return slices.Compact(runs)
	}
	for range 10 {
		require.Len(t, list(t, engine, `{"runId":"run-3"}`).Events, 100)
	}
	require.Equal(t, []string{"run-3"}, copies())
	require.EqualValues(t, 150, engine.RowsInTables())

	_, err := r.Erase(t.Context(), retention.Selection{RunIDs: []string{"run-3"}}, "test")
	require.NoError(t, err)
	assert.Empty(t, list(t, engine, `{"runId":"run-3"}`).Events)
	assert.Empty(t, copies())
	assert.Zero(t, engine.RowsInTables())
}

func TestATableFollowsANewPairing(t *testing.T) {
	r, engine := month(t)
	start, finish := r.Event("run", 2*day), r.Event("run", 2*day-time.Second)
	finish.Action, finish.Status, finish.AgentID, finish.Inferred = schema.RunFinished, schema.Failed, schema.UnknownName, schema.InferredAgent
	finish.Complete()
	r.Write(finish)
	r.Tend()
	for range 10 {
		require.Len(t, list(t, engine, `{"agentId":"unknown"}`).Events, 1)
	}
	r.Write(start)
	for _, step := range []func(){func() {}, func() { r.Tend() }} {
		step()
		assert.Len(t, list(t, engine, `{"runId":"run"}`).Events, 2)
		assert.Empty(t, list(t, engine, `{"agentId":"unknown"}`).Events)
	}
}

func TestATableOfLongRowsStaysWithinItsBudget(t *testing.T) {
	const budget, length = 4 << 20, 4000
	r := ledgertest.New(t)
	engine := query.New(r.Open(ledger.Options{}), query.Options{Caps: schema.DefaultCaps, Memory: budget})
	defer engine.Close()
	for commit := range 30 {
		records := make([]schema.Record, 50)
		for i := range records {
			records[i] = r.Event(fmt.Sprint(i, strings.Repeat("x", length)), 0)
		}
		r.Write(records...)
		assert.Len(t, list(t, engine, fmt.Sprintf(`{"runId":%q}`, records[0].RunID)).Events, commit+1)
		assert.Less(t, engine.RecordBytes(), budget)
	}
	assert.Positive(t, engine.RecordBytes(), "the newest rows still fit")
}

func TestTextThatIsNotUTF8MatchesNothing(t *testing.T) {
	r, engine := month(t)
	r.Write(r.Event("\ufffd", 0))
	for range 10 { // on files, and then on the table
		var answer strings.Builder
		require.NoError(t, engine.Search(t.Context(), &answer, schema.SearchParams{Limit: 1, Filters: schema.Filters{RunID: []string{"\xff", "run-2"}}}))
		require.Contains(t, answer.String(), `"runId":"run-2"`)
	}
}
