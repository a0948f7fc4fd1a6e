package ledger_test

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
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

const day = ledgertest.Day

func TestACommitIsOnePutAndAWarmReadOneGet(t *testing.T) {
	r := ledgertest.New(t)
	r.Write(r.Event("a", 0))
	r.Requests()
	r.Write(r.Event("b", 0), r.Event("c", 3*day))
	assert.Equal(t, []string{"create log/0000000000000002.parquet"}, r.Requests())
	_, err := r.View(t.Context())
	require.NoError(t, err)
	assert.Equal(t, []string{"get log/0000000000000003.parquet"}, r.Requests())
}

func TestConcurrentReadsShareARequest(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r, gets, release := ledgertest.New(t), 0, make(chan struct{})
		l := ledger.New(objstore.Intercept(r.Store, func(_ context.Context, op objstore.Op, _ string, send func() error) error {
			if op == objstore.OpGet {
				gets++
				<-release
			}
			return send()
		}), ledger.Options{Now: r.Now})
		_, err := l.View(t.Context())
		require.NoError(t, err)
		var readers sync.WaitGroup
		for range 20 {
			readers.Go(func() {
				_, err := l.View(t.Context())
				assert.NoError(t, err)
			})
			synctest.Wait()
		}
		close(release)
		readers.Wait()
		assert.Equal(t, 2, gets, "the 19 that came during the first request may not use its answer, and share the second")
	})
}

func TestTheLoserOfARaceDropsItsDuplicatesAndRenumbers(t *testing.T) {
	r := ledgertest.New(t)
	other := r.Open(ledger.Options{})
	ledgertest.AppendTo(t, other, r.Event("first", 0))
	shared := r.Event("shared", 0)
	r.Write(shared)
	assert.Equal(t, []ledger.Outcome{ledger.Duplicate, ledger.Stored}, ledgertest.AppendTo(t, other, shared, r.Event("last", 0)))
	assert.Equal(t, []string{"first", "shared", "last"}, r.Runs())
	assert.EqualValues(t, 3, r.All(schema.Activity)[2].Sequence)
}

func TestAWriteWhoseReplyIsLostIsStoredOnce(t *testing.T) {
	for name, fault := range map[string]func(send func() error) error{
		"lost":            func(func() error) error { return errors.New("timeout") },
		"applied":         func(send func() error) error { return errors.Join(send(), errors.New("timeout")) },
		"repeated by SDK": func(send func() error) error { return errors.Join(send(), send()) },
	} {
		r, failed := ledgertest.New(t), false
		l := ledger.New(objstore.Intercept(r.Store, func(_ context.Context, op objstore.Op, key string, send func() error) error {
			if op != objstore.OpCreate || key != layout.Log(1) || failed {
				return send()
			}
			failed = true
			return fault(send)
		}), ledger.Options{Now: r.Now})
		assert.Equal(t, []ledger.Outcome{ledger.Stored}, ledgertest.AppendTo(t, l, r.Event("a", 0)), name)
		assert.Equal(t, []string{"a"}, r.Runs(), name)
	}
}

func TestAReplayAddsNothingHoweverFarBack(t *testing.T) {
	r := ledgertest.New(t)
	old, recent := r.Event("old", 20*day), r.Event("recent", 2*day)
	r.Write(old)
	for range 7 {
		batch := make([]schema.Record, 15_000)
		for i := range batch {
			batch[i] = r.Event("filler", day)
		}
		ledgertest.AppendTo(t, r.Ledger, batch...)
		require.NoError(t, r.CompactIfDue(t.Context()))
	}
	r.Write(recent)
	r.Tend()
	recent.OccurredAt = schema.MillisOf(r.Now()) // a retry with a new time
	r.Requests()
	outcomes := ledgertest.AppendTo(t, r.Open(ledger.Options{}), old, recent, r.Event("too old", 31*day))
	assert.Equal(t, []ledger.Outcome{ledger.Duplicate, ledger.Duplicate, ledger.Expired}, outcomes)
	assert.NotContains(t, strings.Join(r.Requests(), "\n"), "create")
}

func TestAnotherContextUnderOneExecutionIDIsRefused(t *testing.T) {
	r := ledgertest.New(t)
	first := r.Execution("run", "execution", 10*day)
	r.Write(first)
	r.Tend()
	assert.Equal(t, []ledger.Outcome{ledger.Duplicate, ledger.Conflict},
		ledgertest.AppendTo(t, r.Open(ledger.Options{}), first, r.Execution("run", "execution", 0)))
}

func TestAFinishGetsItsDuration(t *testing.T) {
	r := ledgertest.New(t)
	finish := func(run string) schema.Record {
		record := r.Event(run, 0)
		record.Action, record.Status = schema.RunFinished, schema.Succeeded
		return record
	}
	r.Write(r.Event("yesterday", day))
	r.Tend()
	ledgertest.AppendTo(t, r.Open(ledger.Options{}), finish("yesterday"), r.Event("now", time.Second), finish("now"), finish("never started"))
	stored := r.All(schema.Activity)
	assert.Equal(t, day.Milliseconds(), *stored[1].DurationMs)
	assert.EqualValues(t, 1000, *stored[3].DurationMs)
	assert.Nil(t, stored[4].DurationMs)
}

func TestAnotherKeyIsRefusedUntilItIsRotatedIn(t *testing.T) {
	r := ledgertest.New(t)
	write := func(keyID string) error {
		_, err := r.Append(t.Context(), ledger.Batch{Records: []schema.Record{r.Event("a", 0)}, KeyID: keyID})
		return err
	}
	require.NoError(t, write("one"))
	require.ErrorIs(t, write("two"), ledger.ErrWrongKey)
	require.NoError(t, r.Open(ledger.Options{}).RotateKey(t.Context(), "two", "operator"))
	require.NoError(t, write("two"))
	require.ErrorIs(t, write("one"), ledger.ErrWrongKey)
	admin := r.All(schema.Admin)
	require.Len(t, admin, 1)
	assert.Equal(t, schema.AdminKeyRotated, admin[0].Action)
}

func TestAServerThatOverwritesIsRefused(t *testing.T) {
	store := objstore.Intercept(ledgertest.New(t).Store, func(_ context.Context, op objstore.Op, _ string, send func() error) error {
		if err := send(); op != objstore.OpCreate {
			return err
		}
		return nil
	})
	require.ErrorContains(t, retention.New(ledger.New(store, ledger.Options{}), retention.Options{}).Prepare(t.Context()), "If-None-Match")
}

func TestDaysArePublishedThenExpire(t *testing.T) {
	r := ledgertest.New(t)
	r.Write(r.Event("a", day), r.Event("today", 0), r.Event("b", day))
	r.Tend()
	assert.Equal(t, []string{"activity/dt=2027-01-01/0000000000000001-0000000000000003.parquet"}, r.Keys("activity/"))
	assert.Len(t, r.Keys("open/"), 1)

	r.Write(r.Event("late", day))
	r.Tend()
	assert.Len(t, r.Keys("activity/dt=2027-01-01/"), 2, "a late row makes one more file in its own day")
	r.Requests()
	r.Tend()
	assert.NotRegexp(t, "create|delete", strings.Join(r.Requests(), "\n"), "with nothing to do, maintenance only reads")

	r.Advance(30 * day)
	assert.Equal(t, 3, r.Tend().Expired)
	assert.Equal(t, []string{"today"}, r.Runs())
	r.Advance(2 * day)
	r.Tend()
	assert.Empty(t, slices.Concat(r.Keys("activity/"), r.Keys("open/")))
	assert.Empty(t, r.Faults(nil))

	var counted int64
	for _, rollup := range r.All(schema.Rollups) {
		counted += *rollup.Count
	}
	assert.EqualValues(t, 4, counted, "rollups outlive the rows")
}

func TestPublishAfterDoesNotWaitForTheDayToClose(t *testing.T) {
	r := ledgertest.New(t)
	r.Write(r.Event("a", 20*time.Minute))
	require.NoError(t, r.Open(ledger.Options{PublishAfter: time.Hour}).Compact(t.Context(), &ledger.Pass{Thorough: true}))
	assert.Empty(t, r.Keys("activity/"))
	require.NoError(t, r.Open(ledger.Options{PublishAfter: 10 * time.Minute}).Compact(t.Context(), &ledger.Pass{Thorough: true}))
	assert.Len(t, r.Keys("activity/"), 1)
}

func TestTheLogStaysADayAfterItIsCompacted(t *testing.T) {
	r := ledgertest.New(t)
	r.Write(r.Event("a", 0))
	r.Advance(3 * day)
	r.Tend()
	r.Advance(23 * time.Hour)
	r.Tend()
	assert.Contains(t, r.Keys("log/"), "log/0000000000000001.parquet")
	r.Advance(2 * time.Hour)
	r.Tend()
	assert.NotContains(t, r.Keys("log/"), "log/0000000000000001.parquet")
	assert.Empty(t, r.Faults(nil))
}

func TestAProcessThatSleptStartsFromTheNewestCheckpoint(t *testing.T) {
	r := ledgertest.New(t)
	sleeper := r.Open(ledger.Options{})
	ledgertest.AppendTo(t, sleeper, r.Event("before", 0))
	for range 3 {
		r.Write(r.Event("meanwhile", 0))
		r.Tend()
		r.Advance(2 * day)
	}
	require.NotContains(t, r.Keys("log/"), "log/0000000000000002.parquet")
	ledgertest.AppendTo(t, sleeper, r.Event("after", 0))
	assert.Equal(t, []string{"before", "meanwhile", "meanwhile", "meanwhile", "after"}, r.Runs())
	assert.Empty(t, r.Faults(nil))
}

var everyCommit = flag.Bool("every-commit", false, "commit each event of the month-long trickle on its own, which takes a minute or two")

func TestATrickleLeavesOneFileADay(t *testing.T) {
	r, perCommit := ledgertest.New(t), 200
	if *everyCommit {
		perCommit = 1
	}
	var batch []schema.Record
	days := ledgertest.Rounds(30)
	for end, tended := r.Now().Add(time.Duration(days)*day), r.Now(); r.Now().Before(end); r.Advance(26 * time.Second) {
		if batch = append(batch, r.Event("run", 0)); len(batch) == perCommit {
			r.Write(batch...)
			batch = nil
		}
		if batch == nil && r.Now().Sub(tended) >= time.Hour {
			r.Tend()
			r.Requests()
			tended = r.Now()
		}
	}
	r.Tend()
	assert.InDelta(t, days, len(r.Keys("activity/")), 1)
	assert.Len(t, r.Keys("checkpoints/"), 2, "the newest checkpoint, and the newest sign that recording resumed")
	assert.InDelta(t, days+2, len(r.Keys("manifests/")), 1)
}

func TestOtherPeoplesFilesAreNeverTakenForALedgers(t *testing.T) {
	const theirs = "activity/dt=2020-01-01/part-0.parquet"
	r := ledgertest.New(t)
	require.NoError(t, r.Store.Create(t.Context(), theirs, []byte("theirs")))
	r.Write(r.Event("a", 0))
	r.Tend()
	assert.Equal(t, []string{theirs}, r.Faults(nil))

	require.NoError(t, r.Store.Delete(t.Context(), "ledger.json"))
	require.ErrorContains(t, r.Prepare(t.Context()), "holds other files and no ledger")
}

func TestASealThatOutlivesTheCommitsBeforeItKeepsItsRollups(t *testing.T) {
	r := ledgertest.New(t)
	r.Write(r.Event("a", day))
	crashing := ledger.New(objstore.Intercept(r.Store, func(_ context.Context, op objstore.Op, key string, send func() error) error {
		if op == objstore.OpCreate && layout.Parse(key).Kind == layout.KindCheckpoint {
			return errors.New("crashed")
		}
		return send()
	}), ledger.Options{Now: r.Now})
	require.Error(t, crashing.Compact(t.Context(), &ledger.Pass{Thorough: true}))

	r.Advance(40 * day)
	for _, key := range append(r.Keys("open/activity/"), "log/0000000000000001.parquet") { // as lifecycle rules do
		require.NoError(t, r.Store.Delete(t.Context(), key))
	}
	r.Tend()
	assert.Len(t, r.Keys("rollups/"), 1)
	assert.Empty(t, r.Faults(nil))
}

func TestADamagedFileStopsNoRecording(t *testing.T) {
	for _, folder := range []string{"activity/", "open/activity/", "executions/", "erased/", "rollups/", "manifests/2026-12-28", "ledger.json"} {
		for _, content := range [][]byte{nil, []byte("torn")} {
			r := ledgertest.Varied(t, "second")
			keys := r.Keys("")
			key := keys[slices.IndexFunc(keys, func(key string) bool { return strings.HasPrefix(key, folder) })]
			if key == layout.Marker && content == nil {
				continue // the next writer puts it back
			}
			r.Tamper(key, content)
			for _, pause := range []time.Duration{0, 14 * time.Hour, day} {
				r.Advance(pause)
				l := r.OpenKeeper(retention.Options{})
				require.NoError(t, l.Prepare(t.Context()))
				for _, run := range []string{"first", "open", "new"} {
					records := []schema.Record{r.Event(run, 0), r.Execution("first", fmt.Sprint(run, pause), 0)}
					assert.Equal(t, []ledger.Outcome{ledger.Stored, ledger.Stored}, ledgertest.AppendTo(t, l.Ledger, records...), key)
				}
			}
			if _, err := r.Maintain(t.Context()); err != nil {
				require.ErrorContains(t, err, key)
			}
			v, err := r.View(t.Context())
			require.NoError(t, err)
			assert.Empty(t, v.Uncompacted, "compaction goes around it")
			assert.Contains(t, r.Faults(nil), key)
		}
	}
}

func TestWhatDesktopsLeaveIsNoFault(t *testing.T) {
	r := ledgertest.Varied(t, "second")
	for _, key := range []string{"Thumbs.db", "log/desktop.ini", "activity_$folder$", "checkpoints/._9999.json", "activity/dt=2027-01-01/.DS_Store", "history/erasures/Thumbs.db"} {
		r.Tamper(key, []byte("theirs"))
	}
	r.Tend()
	assert.Empty(t, r.Faults(nil))
}

func TestAFileThatIsPutBackIsLookedInAgain(t *testing.T) {
	r := ledgertest.New(t)
	first, second := r.Event("run", day), r.Event("run", day)
	r.Write(first, second)
	r.Tend()
	key, l := r.Keys("activity/")[0], r.Open(ledger.Options{})
	file := r.Object(key)
	r.Remove(key)
	ledgertest.AppendTo(t, l, first)
	r.Tamper(key, file)
	assert.Equal(t, []ledger.Outcome{ledger.Duplicate}, ledgertest.AppendTo(t, l, second))
}
