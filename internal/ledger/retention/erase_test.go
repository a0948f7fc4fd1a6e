package retention_test

import (
	"context"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/auditlake/auditlake/internal/ledger"
	"github.com/auditlake/auditlake/internal/ledger/fsck"
	"github.com/auditlake/auditlake/internal/ledger/ledgertest"
	"github.com/auditlake/auditlake/internal/ledger/retention"
	"github.com/auditlake/auditlake/internal/objstore"
	"github.com/auditlake/auditlake/internal/parquet"
	"github.com/auditlake/auditlake/schema"
)

// everything returns all that the store holds, decoded.
func everything(t *testing.T, r *ledgertest.Rig) string {
	t.Helper()
	var all strings.Builder
	for _, key := range r.Keys("") {
		data := r.Object(key)
		fmt.Fprintln(&all, key, string(data))
		if strings.HasSuffix(key, ".parquet") {
			decoded, _, err := parquet.Decode(data, "")
			require.NoError(t, err)
			for _, record := range decoded.Records() {
				fmt.Fprintln(&all, *record)
			}
		}
	}
	return all.String()
}

func TestErasure(t *testing.T) {
	whole := retention.Counts{schema.Activity: 4, schema.Executions: 1, schema.Progress: 1, schema.Decisions: 2}
	for name, c := range map[string]struct {
		selection retention.Selection
		counts    retention.Counts
		gone      string
	}{
		"run":       {retention.Selection{RunIDs: []string{"private"}}, whole, "private"},
		"session":   {retention.Selection{SessionKeys: []string{"session-of-private"}}, whole, "private"},
		"pseudonym": {retention.Selection{Pseudonyms: []string{ledgertest.Pseudonym("a")}}, retention.Counts{schema.Activity: 1, schema.Progress: 1}, ledgertest.Pseudonym("a")},
	} {
		t.Run(name, func(t *testing.T) {
			r := ledgertest.New(t)
			execution := r.Execution("private", "private-execution", day)
			published := []schema.Record{r.Event("private", 2*day), r.Event("private", day), r.Event("public", day), execution}
			open := []schema.Record{
				r.Message(execution, schema.OutboundQueued, ledgertest.Pseudonym("a")), r.Message(execution, schema.OutboundFinished, ledgertest.Pseudonym("a")),
				r.Decision(execution, schema.KindApproval, "private-approval", ""), r.Decision(execution, schema.KindTask, "private-task", "running"),
			}
			logged := []schema.Record{r.Event("private", 0), r.Event("public", 0)}
			r.Write(published...)
			r.Write(open...)
			require.NoError(t, r.Publish(t.Context()))
			r.Write(logged...)

			r.Requests()
			counts, err := r.Find(t.Context(), c.selection)
			require.NoError(t, err)
			assert.Equal(t, c.counts, counts)
			assert.NotRegexp(t, "create|delete|swap", strings.Join(r.Requests(), "\n"))
			require.Contains(t, everything(t, r), c.gone)

			counts, err = r.OpenKeeper(retention.Options{}).Erase(t.Context(), c.selection, "operator")
			require.NoError(t, err)
			assert.Equal(t, c.counts, counts)
			assert.NotContains(t, everything(t, r), c.gone)
			assert.Subset(t, r.Runs(), []string{"public"})
			assert.Empty(t, r.Faults(nil))

			for _, l := range []*ledger.Ledger{r.Ledger, r.Open(ledger.Options{})} {
				for _, batch := range [][]schema.Record{published, open, logged} {
					assert.NotContains(t, ledgertest.AppendTo(t, l, batch...), ledger.Stored, "a replay brings nothing back")
				}
			}
			if c.counts[schema.Decisions] > 0 {
				assert.NotContains(t, r.Write(r.Decision(execution, schema.KindTask, "private-task", schema.Succeeded)), ledger.Stored)
			}
			status, err := r.Status(t.Context())
			require.NoError(t, err)
			total := 0
			for _, count := range c.counts {
				total += count
			}
			assert.Equal(t, []ledger.AdminAction{
				{At: schema.MillisOf(r.Now()), Action: schema.AdminErased, By: "operator", Records: int64(total), Basis: name},
			}, status.Admin)
		})
	}
}

func TestAnErasureThatBreaksOffLeavesNothingAside(t *testing.T) {
	r := ledgertest.Varied(t, "private")
	_, err := fsck.Repair(t.Context(), r.Keeper, "operator", r.Keys("activity/")[1:2])
	require.NoError(t, err)
	r.Write(r.Event("private", 0))
	r.Tend()
	ctx, crash := context.WithCancel(t.Context())
	defer crash()
	crashing := ledger.New(objstore.Intercept(r.Store, func(_ context.Context, op objstore.Op, key string, send func() error) error {
		if ctx.Err() != nil {
			return ctx.Err()
		} else if op == objstore.OpCreate && strings.HasPrefix(key, "log/") {
			defer crash()
		}
		return send()
	}), ledger.Options{Now: r.Now})
	_, err = retention.New(crashing, retention.Options{}).Erase(ctx, retention.Selection{RunIDs: []string{"private"}}, "operator")
	require.Error(t, err)
	require.NotContains(t, r.Runs(), "private")
	r.Tend()
	assert.NotContains(t, everything(t, r), "private")
}

// A gateway may create commits but no erasure manifest, so an erasure that it forges destroys nothing.
func TestAnErasureWithoutAManifestDestroysNothing(t *testing.T) {
	r := ledgertest.New(t)
	r.Write(r.Event("evidence", 2*day), r.Event("evidence", 0))
	r.Tend()
	gateway := ledger.New(objstore.Intercept(r.Store, func(_ context.Context, op objstore.Op, key string, send func() error) error {
		if op == objstore.OpDelete || op == objstore.OpSwap || op == objstore.OpCreate && strings.HasPrefix(key, "history/") {
			return nil
		}
		return send()
	}), ledger.Options{Now: r.Now})
	_, _ = retention.New(gateway, retention.Options{}).Erase(t.Context(), retention.Selection{RunIDs: []string{"evidence"}}, "agent")
	require.Empty(t, r.Runs())

	r.Advance(3 * day)
	_, err := r.Maintain(t.Context())
	require.ErrorContains(t, err, "is kept")
	assert.NotEmpty(t, r.Faults(nil))
	assert.GreaterOrEqual(t, strings.Count(everything(t, r), "session-of-evidence"), 4)
}

func TestAnErasureTakesThePairingsOfALateStartOutOfTheLog(t *testing.T) {
	r := ledgertest.New(t)
	start, finish := r.Event("run", time.Second), r.Event("run", 0)
	start.AgentID, finish.Action, finish.Status = "private", schema.RunFinished, schema.Succeeded
	r.Write(finish)
	r.Write(start)
	_, err := r.Erase(t.Context(), retention.Selection{RunIDs: []string{"run"}}, "operator")
	require.NoError(t, err)
	assert.NotContains(t, everything(t, r), "private")
}
