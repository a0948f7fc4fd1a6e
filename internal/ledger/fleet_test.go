package ledger_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/auditlake/auditlake/internal/access"
	"github.com/auditlake/auditlake/internal/ledger"
	"github.com/auditlake/auditlake/internal/ledger/layout"
	"github.com/auditlake/auditlake/internal/ledger/ledgertest"
	"github.com/auditlake/auditlake/internal/ledger/retention"
	"github.com/auditlake/auditlake/internal/objstore"
	"github.com/auditlake/auditlake/schema"
)

func from(origin string, records ...schema.Record) []schema.Record {
	for i := range records {
		records[i].Origin = origin
	}
	return records
}

func TestACrowdSharesCommitsAndEachWriterLearnsItsOwnOutcomes(t *testing.T) {
	const writers, batches = 12, 5
	for _, mayDeposit := range []bool{true, false} {
		r := ledgertest.New(t)
		slow := objstore.Intercept(r.Store, func(_ context.Context, op objstore.Op, key string, send func() error) error {
			if op == objstore.OpCreate && strings.HasPrefix(key, layout.InboxFolder) && !mayDeposit {
				return objstore.ErrDenied
			}
			time.Sleep(3 * time.Millisecond)
			return send()
		})
		events := make([]schema.Record, batches)
		for i := range events {
			events[i] = r.Event(fmt.Sprint("run-", i), 0)
		}
		expired := r.Event("expired", 40*day)
		var group sync.WaitGroup
		for writer := range writers {
			group.Go(func() {
				l, origin := ledger.New(slow, ledger.Options{Now: r.Now}), fmt.Sprint("gateway-", writer)
				for i, event := range events {
					outcomes, err := l.Append(t.Context(), ledger.Batch{Records: from(origin, expired, event, events[0]), Positions: map[string]string{origin: fmt.Sprint(i)}})
					assert.NoError(t, err)
					assert.Equal(t, []ledger.Outcome{ledger.Expired, ledger.Stored, ledger.Duplicate}, outcomes)
				}
			})
		}
		group.Wait()
		v, err := r.View(t.Context())
		require.NoError(t, err)
		assert.Equal(t, mayDeposit, v.Number < writers*batches, "%d commits", v.Number)
		assert.Len(t, r.Runs(), writers*batches)
		assert.Empty(t, r.Faults(nil))

		r.Tend()
		assert.Empty(t, r.Keys(layout.InboxFolder))
		v, err = r.Open(ledger.Options{}).View(t.Context())
		require.NoError(t, err)
		assert.Equal(t, fmt.Sprint(batches-1), v.Positions["gateway-7"])
		assert.EqualValues(t, batches, v.OriginHead("gateway-7", schema.Activity))
	}
}

func TestIDsMeanSomethingOnlyWithinTheirOrigin(t *testing.T) {
	r := ledgertest.New(t)
	event, execution := r.Event("run", 0), r.Execution("run", "execution", 0)
	approval := r.Decision(execution, schema.KindApproval, "approval", "")
	all := func(origin string) []schema.Record { return from(origin, event, execution, approval) }
	assert.NotContains(t, r.Write(slices.Concat(all("east"), all(""))...), ledger.Duplicate)
	assert.Equal(t, []ledger.Outcome{ledger.Stored}, r.Write(from("west", r.Execution("another", "execution", 0))...))

	for _, selection := range []retention.Selection{{RunIDs: []string{"run"}}, {SessionKeys: []string{"session-of-run"}}} {
		_, err := r.Erase(t.Context(), selection, "operator")
		assert.Equal(t, &access.AmbiguousError{Origins: []string{"", "east"}}, err)
	}
	counts, err := r.Erase(t.Context(), retention.Selection{SessionKeys: []string{"session-of-run"}, Origins: []string{"east"}}, "operator")
	require.NoError(t, err)
	assert.Equal(t, retention.Counts{schema.Activity: 1, schema.Executions: 1, schema.Decisions: 1}, counts)
	assert.Len(t, r.All(schema.Decisions), 1)
	assert.NotContains(t, r.Write(all("east")...), ledger.Stored)
	assert.NotContains(t, r.Write(all("north")...), ledger.Duplicate, "a tombstone blocks only its own origin")
	assert.Empty(t, r.Faults(nil))
}

func TestACommitHoldsOnlyWhatItChangesOfTheOrigins(t *testing.T) {
	r := ledgertest.New(t)
	for n := range 50 {
		origin := fmt.Sprint("gateway-", n)
		_, err := r.Append(t.Context(), ledger.Batch{Signs: map[string]ledger.Sign{origin: {IntervalMs: 1000}}, Positions: map[string]string{origin: "7"}})
		require.NoError(t, err)
	}
	assert.InDelta(t, len(r.Object(layout.Log(2))), len(r.Object(layout.Log(50))), 10)
	v, err := r.Open(ledger.Options{}).View(t.Context())
	require.NoError(t, err)
	assert.Len(t, v.Origins, 50)
}

// losing is a process whose commits meet a rival's so many times first.
func losing(t *testing.T, r *ledgertest.Rig, races *int, intercept func(op objstore.Op, key string) error) *ledger.Ledger {
	return ledger.New(objstore.Intercept(r.Store, func(_ context.Context, op objstore.Op, key string, send func() error) error {
		if op == objstore.OpCreate && strings.HasPrefix(key, layout.LogFolder) && *races > 0 {
			*races--
			ledgertest.AppendTo(t, r.Ledger, r.Event("rival", 0))
		}
		if err := intercept(op, key); err != nil {
			return err
		}
		return send()
	}), ledger.Options{Now: r.Now})
}

func TestTheInboxGetsNoErasedOrExpiredRecord(t *testing.T) {
	r, races := ledgertest.New(t), 2
	erased := r.Event("erased", 0)
	r.Write(erased)
	_, err := r.Erase(t.Context(), retention.Selection{RunIDs: []string{"erased"}}, "operator")
	require.NoError(t, err)
	l := losing(t, r, &races, func(objstore.Op, string) error { return nil })
	assert.Equal(t, []ledger.Outcome{ledger.Duplicate, ledger.Stored, ledger.Expired}, ledgertest.AppendTo(t, l, erased, r.Event("new", 0), r.Event("expired", 40*day)))
	waiting := string(r.Object(r.Keys(layout.InboxFolder)[0]))
	assert.Contains(t, waiting, "session-of-new")
	assert.NotRegexp(t, "session-of-e", waiting)
}

func TestABatchThatWasGivenUpMovesNoPositionBack(t *testing.T) {
	r, races, failure := ledgertest.New(t), 2, errors.New("slow down")
	l := losing(t, r, &races, func(op objstore.Op, key string) error {
		if op == objstore.OpList && key == layout.InboxFolder {
			return failure
		}
		return nil
	})
	move := func(to string) error {
		_, err := l.Append(t.Context(), ledger.Batch{Positions: map[string]string{"follower": to}})
		return err
	}
	require.ErrorIs(t, move("1"), failure)
	races, failure = 2, nil
	require.NoError(t, move("2"))
	assert.Equal(t, "2", l.Latest().Positions["follower"])
}
