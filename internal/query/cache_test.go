package query_test

import (
	"context"
	"fmt"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/auditlake/auditlake/internal/api/rpc"
	"github.com/auditlake/auditlake/internal/ledger"
	"github.com/auditlake/auditlake/internal/objstore"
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
