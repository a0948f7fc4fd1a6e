package ledger_test

import (
	"context"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/auditlake/auditlake/internal/ledger"
	"github.com/auditlake/auditlake/internal/ledger/layout"
	"github.com/auditlake/auditlake/internal/ledger/ledgertest"
	"github.com/auditlake/auditlake/internal/ledger/retention"
	"github.com/auditlake/auditlake/internal/objstore"
	"github.com/auditlake/auditlake/schema"
)

// days returns a maintained ledger with some runs on each of so many past days.
func days(t *testing.T, count int) *ledgertest.Rig {
	t.Helper()
	r := ledgertest.New(t)
	r.SetPolicy(1000 * day)
	var events []schema.Record
	for age := count; age > 0; age-- {
		for run := range 3 {
			events = append(events, r.Event(fmt.Sprint("run-", age, "-", run), time.Duration(age)*day))
		}
	}
	r.Write(events...)
	r.Tend()
	return r
}

func TestWorkDoesNotGrowWithTheDaysThatItHasNoPartIn(t *testing.T) {
	requests, checkpoint := map[int][]int{}, map[int]int{}
	for _, count := range []int{100, 400} {
		r := days(t, count)
		for _, work := range []func(k *retention.Keeper){
			func(k *retention.Keeper) {
				ledgertest.AppendTo(t, k.Ledger, r.Event("new", 0), r.Event("late", 70*day))
				require.NoError(t, k.Publish(t.Context()))
			},
			func(k *retention.Keeper) {
				_, err := k.Maintain(t.Context())
				require.NoError(t, err)
			},
			func(k *retention.Keeper) {
				v, err := k.View(t.Context())
				require.NoError(t, err)
				at := schema.MillisOf(r.Now().Add(-80 * day))
				records, err := v.Records(t.Context(), schema.Activity, ledger.During(at, at))
				require.NoError(t, err)
				assert.Len(t, records, 3)
			},
		} {
			r.Requests()
			work(r.OpenKeeper(retention.Options{}))
			requests[count] = append(requests[count], len(r.Requests()))
		}
		checkpoint[count] = len(r.Object(r.Keys(layout.CheckpointFolder)[0]))
		assert.Len(t, r.Runs(), 3*count+2)
		assert.Empty(t, r.Faults(nil))
	}
	assert.InEpsilon(t, checkpoint[100], checkpoint[400], 0.5)
	for i := range requests[100] {
		assert.InDelta(t, requests[100][i], requests[400][i], 1)
	}
}

func TestDaysInTheManifestsOfMonthsAreErasedAndExpire(t *testing.T) {
	r := days(t, 100)
	counts, err := r.Erase(t.Context(), retention.Selection{RunIDs: []string{"run-90-1"}}, "operator")
	require.NoError(t, err)
	assert.Equal(t, retention.Counts{schema.Activity: 1}, counts)
	r.SetPolicy(50*day + time.Hour)
	assert.Equal(t, 50*3-1, r.DeleteExpired().Expired)
	assert.Len(t, r.Runs(), 50*3)
	assert.Len(t, r.Keys("activity/"), 50)
	assert.Empty(t, r.Faults(nil))

	v, err := r.View(t.Context())
	require.NoError(t, err)
	listed, err := v.List(t.Context())
	require.NoError(t, err)
	assert.ElementsMatch(t, listed.Manifests, r.Keys(layout.ManifestFolder))
}

func TestLoadsInRandomOrderLeaveAFewFilesADay(t *testing.T) {
	for _, mayOverwrite := range []bool{true, false} {
		r, random := ledgertest.New(t), rand.New(rand.NewPCG(1, 2))
		for load := range 10 {
			var events []schema.Record
			for run := range 20 {
				event := r.Event(fmt.Sprint(load/2, "-", run), time.Duration(1+run%4)*day-time.Duration(random.IntN(1000))*time.Millisecond)
				if load%2 == 0 { // its start comes with the next load, and changes its pairing
					event.Action, event.Status = schema.RunFinished, schema.Succeeded
				}
				events = append(events, event)
			}
			r.Write(events...)
			if mayOverwrite {
				r.Tend()
			} else {
				require.NoError(t, r.Publish(t.Context()))
			}
		}
		if mayOverwrite {
			assert.Len(t, r.Keys("activity/"), 4*3)
			assert.Len(t, r.Keys("rollups/"), 4*3)
			assert.Empty(t, r.Keys(layout.OpenFolder))
		} else {
			assert.Len(t, r.Keys("activity/"), 4*10, "a gateway's credentials still publish every row")
		}
		assert.Len(t, r.Runs(), 200)
		var counted int64
		for _, rollup := range r.All(schema.Rollups) {
			counted += *rollup.Count
		}
		assert.EqualValues(t, 200, counted)
		assert.Empty(t, r.Faults(nil))
	}
}

func TestAnErasureReadsFewCommitsOfALongLog(t *testing.T) {
	r := ledgertest.New(t)
	for run := range 500 {
		r.Write(r.Event(fmt.Sprint("run-", run), 0))
	}
	r.Tend()
	r.Requests()
	_, err := r.Erase(t.Context(), retention.Selection{RunIDs: []string{"run-123"}}, "operator")
	require.NoError(t, err)
	assert.Less(t, strings.Count(strings.Join(r.Requests(), "\n"), "get log/"), 50)
	assert.Empty(t, r.Faults(nil))
}

func TestNoSequenceIsReusedAfterLifecycleRulesRemoveTheLastCommits(t *testing.T) {
	for _, crashed := range []bool{false, true} {
		r := ledgertest.New(t)
		var last int64
		for range 3 { // the first time with no checkpoint at all
			l := r.Open(ledger.Options{})
			ledgertest.AppendTo(t, l, r.Event("a", 0))
			ledgertest.AppendTo(t, l, r.Event("b", 0))
			stored := r.All(schema.Activity)
			if first := stored[len(stored)-2].Sequence; crashed {
				assert.Greater(t, first, last)
			} else {
				assert.Equal(t, last+1, first, "a ledger that was closed stays dense")
				require.NoError(t, l.Compact(t.Context(), &ledger.Pass{Thorough: true}))
			}
			last = stored[len(stored)-1].Sequence
			r.Advance(90 * day)
			r.Remove(r.Keys(layout.LogFolder)...)
		}
		r.Tend()
		assert.Empty(t, r.Faults(nil))
		assert.Equal(t, crashed, slices.ContainsFunc(r.All(schema.Admin), func(r *schema.Record) bool { return r.Action == schema.AdminLapsed }))
	}
}

func TestWritersThatSeeDifferentEndsOfALapsingLogDoNotFork(t *testing.T) {
	r := ledgertest.New(t)
	r.Write(r.Event("published", 0))
	r.Tend()
	for range 3 {
		r.Write(r.Event("never compacted", 0))
	}
	r.Advance(90 * day)
	r.Tamper(layout.Restart(1), []byte("torn")) // it stops nobody
	var late *ledger.Ledger
	early := ledger.New(objstore.Intercept(r.Store, func(_ context.Context, op objstore.Op, key string, do func() error) error {
		if op == objstore.OpCreate && strings.HasPrefix(key, layout.LogFolder) && late == nil {
			r.Remove(r.Keys(layout.LogFolder)...)
			late = r.Open(ledger.Options{})
			ledgertest.AppendTo(t, late, r.Event("late", 0))
		}
		return do()
	}), ledger.Options{Now: r.Now})
	ledgertest.AppendTo(t, early, r.Event("early", 0))
	assert.Equal(t, []string{"published", "late", "early"}, r.Runs())
	r.Tend()
	assert.Empty(t, r.Faults(nil))
}

func TestADamagedCheckpointStopsNobodyWhileTheLogHasItsCommit(t *testing.T) {
	r := ledgertest.Varied(t, "second")
	r.Tamper(r.Keys(layout.CheckpointFolder)[0], []byte("torn"))
	ledgertest.AppendTo(t, r.Open(ledger.Options{}), r.Event("after", 0))
	assert.Equal(t, append(ledgertest.VariedRuns, "after"), r.Runs())
}
