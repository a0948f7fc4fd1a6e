package retention_test

import (
	"bytes"
	"context"
	"fmt"
	"log/slog"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/auditlake/auditlake/internal/ledger"
	"github.com/auditlake/auditlake/internal/ledger/layout"
	"github.com/auditlake/auditlake/internal/ledger/ledgertest"
	"github.com/auditlake/auditlake/internal/ledger/retention"
	"github.com/auditlake/auditlake/internal/objstore"
	"github.com/auditlake/auditlake/internal/objstore/storetest"
	"github.com/auditlake/auditlake/schema"
)

const (
	day  = ledgertest.Day
	year = 365 * day
)

// month returns a maintained ledger with one event for each of the last 20 days, and those events.
func month(t *testing.T) (*ledgertest.Rig, []schema.Record) {
	t.Helper()
	r := ledgertest.New(t)
	var events []schema.Record
	for age := range 20 {
		events = append(events, r.Event(fmt.Sprint("run-", age), time.Duration(age)*day+time.Hour))
	}
	r.Write(events...)
	r.Tend()
	return r, events
}

// visible counts the events that a new process shows.
func visible(t *testing.T, r *ledgertest.Rig) (count int) {
	t.Helper()
	v, err := r.Open(ledger.Options{}).View(t.Context())
	require.NoError(t, err)
	for _, record := range r.All(schema.Activity) {
		if record.OccurredAt >= v.Cutoff() {
			count++
		}
	}
	return count
}

func counted(t *testing.T, r *ledgertest.Rig) (count int64) {
	t.Helper()
	for _, rollup := range r.All(schema.Rollups) {
		count += *rollup.Count
	}
	return count
}

func adminActions(t *testing.T, r *ledgertest.Rig) (actions []string) {
	t.Helper()
	for _, record := range r.All(schema.Admin) {
		actions = append(actions, fmt.Sprint(record.Action, " ", *record.Count))
	}
	return actions
}

// asGateway may only create, and not the policy or history.
func asGateway(store objstore.Store) objstore.Store {
	return objstore.Intercept(store, func(_ context.Context, op objstore.Op, key string, send func() error) error {
		if op == objstore.OpSwap || op == objstore.OpDelete || op == objstore.OpCreate && (key == "policy.json" || strings.HasPrefix(key, "history/")) {
			return objstore.ErrDenied
		}
		return send()
	})
}

func retentionOf(t *testing.T, l *retention.Keeper) time.Duration {
	t.Helper()
	policy, err := l.Policy(t.Context())
	require.NoError(t, err)
	return policy.Retention()
}

func TestASettingCreatesAndLengthensThePolicyAndNeverShortensIt(t *testing.T) {
	clock := storetest.NewClock()
	store := storetest.NewMemory(clock.Now)
	for _, step := range []struct {
		store           objstore.Store
		setting, policy time.Duration
	}{
		{asGateway(store), 60 * day, 60 * day}, {store, 0, 60 * day}, {store, 3 * day, 60 * day}, {asGateway(store), 90 * day, 60 * day},
		{store, 180 * day, 180 * day}, {asGateway(store), 30 * day, 180 * day},
	} {
		var log bytes.Buffer
		l := retention.New(ledger.New(step.store, ledger.Options{Now: clock.Now, Log: slog.New(slog.NewTextHandler(&log, nil))}), retention.Options{Retention: step.setting})
		require.NoError(t, l.Prepare(t.Context()))
		l.NoteRetentionOption(t.Context())
		record := ledgertest.New(t).Event(fmt.Sprint(step), step.policy-time.Hour)
		assert.Equal(t, []ledger.Outcome{ledger.Stored}, ledgertest.AppendTo(t, l.Ledger, record))
		v, err := ledger.New(store, ledger.Options{Now: clock.Now}).View(t.Context())
		require.NoError(t, err)
		assert.Equal(t, step.policy, v.Retention())
		if step.setting == 0 || step.setting == step.policy {
			assert.Empty(t, log.String())
		} else {
			assert.Equal(t, 1, strings.Count(log.String(), "\n"))
			assert.Contains(t, log.String(), "auditlake policy")
		}
	}
}

func TestAShorterPolicyHidesAtOnceAndDeletesAWeekLater(t *testing.T) {
	r, events := month(t)
	require.ErrorAs(t, r.SetRetention(t.Context(), retention.PolicyChange{Retention: 3 * day}), new(*retention.ShorteningError))
	expiring, err := r.CountExpiring(t.Context(), 3*day)
	require.NoError(t, err)
	assert.EqualValues(t, 17, expiring)

	r.SetPolicy(3 * day)
	assert.Equal(t, 3, visible(t, r))
	for range 6 {
		r.Advance(day)
		assert.NotZero(t, r.Tend().DeferredUntil)
	}
	r.SetPolicy(30 * day)
	r.Tend()
	assert.Equal(t, 20, visible(t, r), "also the days that expired during the week")

	r.SetPolicy(8 * day)
	r.Advance(7*day - time.Minute)
	assert.Zero(t, r.Tend().Expired)
	r.Advance(time.Minute)
	assert.Equal(t, 20, r.Tend().Expired)
	assert.Empty(t, r.Keys("activity/"))
	assert.Equal(t, []string{
		"admin.policy.changed 17", "admin.expiry.deferred 17", "admin.policy.changed 0",
		"admin.policy.changed 18", "admin.expiry.deferred 18", "admin.expiry.ended 20",
	}, adminActions(t, r))

	r.SetPolicy(year)
	assert.NotContains(t, r.Write(events...), ledger.Stored, "a day that was deleted stays closed")
	assert.Equal(t, []ledger.Outcome{ledger.Stored}, r.Write(r.Event("a day that never had rows", 100*day)))
	r.Tend()
	assert.EqualValues(t, 21, counted(t, r))
	assert.Empty(t, r.Faults(nil))
}

func TestRowsDeletedFromTheFilesLeaveTheLogUnderALongerPolicy(t *testing.T) {
	r, _ := month(t)
	r.SetPolicy(3 * day)
	assert.Equal(t, 16, r.DeleteExpired().Expired)
	r.SetPolicy(year)
	r.Advance(2 * day)
	r.Tend()
	assert.NotContains(t, r.Keys("log/"), layout.Log(1))
	assert.Empty(t, r.Faults(nil))
}

// skewed returns a process whose clock is wrong.
func skewed(store objstore.Store, r *ledgertest.Rig, wrong time.Duration) *retention.Keeper {
	return retention.New(ledger.New(store, ledger.Options{Now: func() time.Time { return r.Now().Add(wrong) }}), retention.Options{})
}

func TestAWrongClockDoesNotEndTheWeek(t *testing.T) {
	for name, slips := range map[string]func(r *ledgertest.Rig, maintain func(wrong time.Duration)){
		"after a shorter policy": func(r *ledgertest.Rig, maintain func(time.Duration)) {
			r.SetPolicy(3 * day)
			maintain(year)
			r.SetPolicy(30 * day)
		},
		"that leaps again": func(_ *ledgertest.Rig, maintain func(time.Duration)) {
			maintain(year)
			maintain(year + 10*day)
		},
		"that a right one has contradicted": func(r *ledgertest.Rig, maintain func(time.Duration)) {
			maintain(year)
			r.Write(r.Execution("run", "execution", 0))
			r.Advance(8 * day)
			maintain(year)
		},
	} {
		r, _ := month(t)
		slips(r, func(wrong time.Duration) {
			_, err := skewed(r.Store, r, wrong).Maintain(t.Context())
			require.NoError(t, err)
		})
		assert.Equal(t, 20, visible(t, r), name)
	}
}

func TestALostMarkerShortensNothing(t *testing.T) {
	clock := storetest.NewClock()
	store := storetest.NewMemory(clock.Now)
	for _, setting := range []time.Duration{180 * day, 0, 3 * day} {
		k := retention.New(ledger.New(store, ledger.Options{Now: clock.Now}), retention.Options{Retention: setting})
		require.NoError(t, k.Prepare(t.Context()))
		ledgertest.AppendTo(t, k.Ledger, ledgertest.New(t).Event(fmt.Sprint(setting), 0))
		assert.Equal(t, 180*day, retentionOf(t, k))
		require.NoError(t, store.Delete(t.Context(), layout.Marker))
	}
}

func TestAPolicyIsTakenUpLongAfterAWriterCrashed(t *testing.T) {
	r := ledgertest.New(t)
	r.Write(r.Event("not compacted", 0))
	r.Advance(day)
	r.SetPolicy(year)
	assert.Equal(t, year, retentionOf(t, r.Keeper))
}

func TestAWrongClockDeletesNothing(t *testing.T) {
	for _, wrong := range []time.Duration{15 * day, year, -year} {
		r, _ := month(t)
		logs := r.Keys("log/")
		for range 3 {
			l := skewed(r.Store, r, wrong)
			report, err := l.Maintain(t.Context())
			require.NoError(t, err)
			assert.Equal(t, wrong > 0, report.DeferredUntil != 0)
			r.Advance(time.Hour)
		}
		assert.Subset(t, r.Keys("log/"), logs)
		assert.Zero(t, r.Tend().DeferredUntil)
		assert.Equal(t, 20, visible(t, r))
		assert.Empty(t, r.Faults(nil))
	}
}

// withClock is a store that tells its own time, as S3 does.
type withClock struct {
	objstore.Store
	now func() time.Time
}

func (s withClock) Time() time.Time { return s.now() }

func TestAClockThatStaysAheadOfTheStoresIsNotBelieved(t *testing.T) {
	r, _ := month(t)
	l := skewed(withClock{r.Store, r.Now}, r, year)
	for range 9 {
		r.Advance(day)
		assert.Equal(t, []ledger.Outcome{ledger.Stored}, ledgertest.AppendTo(t, l.Ledger, r.Event("now", 0)))
		_, err := l.Maintain(t.Context())
		require.NoError(t, err)
	}
	assert.Equal(t, 29, visible(t, r))
}

func TestMaintenanceThatRunsSeldomStillDeletes(t *testing.T) {
	for storeClock, expired := range map[bool][]int{true: {0, 9, 11}, false: {0, 0, 9, 11}} {
		r, _ := month(t)
		store := r.Store
		if r.Advance(20 * day); storeClock {
			store = withClock{store, r.Now}
		}
		for _, want := range expired {
			report, err := skewed(store, r, 0).Maintain(t.Context())
			require.NoError(t, err)
			assert.Equal(t, want, report.Expired)
			r.Advance(30 * day)
		}
	}
}

func TestAGatewayCannotMakeMaintenanceDelete(t *testing.T) {
	r, _ := month(t)
	r.Forge(func(c *ledger.Commit) { c.Link.RetentionMs = time.Hour.Milliseconds() }, nil)
	assert.NotEmpty(t, r.Faults(nil))
	r.DeleteExpired()
	assert.Equal(t, 20, visible(t, r))
	assert.Empty(t, r.Faults(nil))
}

func TestALostPolicyShortensNothingAndStopsNoWriter(t *testing.T) {
	for _, content := range [][]byte{nil, []byte(`{"format":2,"retenti`), []byte(`{"format":2}`)} {
		r := ledgertest.New(t)
		r.SetPolicy(180 * day)
		r.Write(r.Event("old", 100*day))
		r.Tamper("policy.json", content)
		l := r.OpenKeeper(retention.Options{DeleteNow: true})
		require.NoError(t, l.Prepare(t.Context()))
		ledgertest.AppendTo(t, l.Ledger, r.Event("new", 0))
		_, err := l.Maintain(t.Context())
		require.ErrorContains(t, err, "policy.json is damaged")
		assert.Equal(t, []string{"policy.json"}, r.Faults(nil))
		r.SetPolicy(180 * day)
		r.Tend()
		assert.Equal(t, 2, visible(t, r))
	}
}

func TestAPolicyThatAnotherToolOwnsIsFollowedAndLeftAlone(t *testing.T) {
	r, _ := month(t)
	r.Tamper("policy.json", []byte(`{"format":2,"retentionMs":259200000,"by":"terraform","managedBy":"retention_days"}`))
	assert.NotZero(t, r.Tend().DeferredUntil)
	assert.Equal(t, 3, visible(t, r))
	assert.Equal(t, "terraform", r.All(schema.Admin)[0].Actor.ID)
	require.ErrorContains(t, r.SetRetention(t.Context(), retention.PolicyChange{Retention: year}), "retention_days")
	l := r.OpenKeeper(retention.Options{Retention: year})
	require.NoError(t, l.Prepare(t.Context()))
	assert.Equal(t, 3*day, retentionOf(t, l))
}

func TestALongerPolicyDoesNotMissWhatLifecycleRulesRemoved(t *testing.T) {
	r, _ := month(t)
	r.Advance(15 * day)
	r.Remove(r.Keys("activity/")[:3]...)
	r.SetPolicy(year)
	assert.Equal(t, 17, visible(t, r))
	assert.Empty(t, r.Faults(nil))
}

func TestErasureReachesRowsThatAreWaitingToBeDeleted(t *testing.T) {
	r, _ := month(t)
	r.SetPolicy(3 * day)
	counts, err := r.Erase(t.Context(), retention.Selection{RunIDs: []string{"run-10"}}, "operator")
	require.NoError(t, err)
	assert.Equal(t, retention.Counts{schema.Activity: 1}, counts)
	r.SetPolicy(30 * day)
	assert.NotContains(t, r.Runs(), "run-10")
	assert.EqualValues(t, 19, counted(t, r)+1, "today's event has no rollup yet")
}

func TestMaintenanceFreesAFullDisk(t *testing.T) {
	for _, c := range []struct {
		idle      time.Duration
		deleteNow bool
		expired   int
	}{{12*day + 13*time.Hour, false, 2}, {20 * day, false, 0}, {20 * day, true, 9}} {
		r, _ := month(t)
		r.Write(r.Event("not compacted", 0))
		r.Advance(c.idle)
		oldest := r.Keys("activity/")[0]
		full := objstore.Intercept(r.Store, func(_ context.Context, op objstore.Op, _ string, send func() error) error {
			if (op == objstore.OpCreate || op == objstore.OpSwap) && slices.Contains(r.Keys("activity/"), oldest) {
				return syscall.ENOSPC
			}
			return send()
		})
		report, err := retention.New(ledger.New(full, ledger.Options{Now: r.Now}), retention.Options{DeleteNow: c.deleteNow}).Maintain(t.Context())
		if assert.Equal(t, c.expired, report.Expired); c.expired == 0 {
			require.ErrorContains(t, err, "--delete-now")
		} else {
			require.NoError(t, err)
		}
		assert.Empty(t, r.Faults(nil))
	}
}

func TestAShorterPolicyFreesAFullDiskIfToldTo(t *testing.T) {
	r, _ := month(t)
	oldest := r.Keys("activity/")[0]
	full := objstore.Intercept(r.Store, func(_ context.Context, op objstore.Op, _ string, send func() error) error {
		if op == objstore.OpCreate && slices.Contains(r.Keys("activity/"), oldest) {
			return syscall.ENOSPC
		}
		return send()
	})
	k := retention.New(ledger.New(full, ledger.Options{Now: r.Now}), retention.Options{DeleteNow: true})
	require.NoError(t, k.SetRetention(t.Context(), retention.PolicyChange{Retention: 3 * day, MayShorten: true}))
	_, err := k.Maintain(t.Context())
	require.NoError(t, err)
	assert.Equal(t, 3, visible(t, r))
	assert.Empty(t, r.Faults(nil))
}
