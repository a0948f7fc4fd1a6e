package ledger_test

import (
	"context"
	"fmt"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/auditlake/auditlake/internal/ledger"
	"github.com/auditlake/auditlake/internal/ledger/ledgertest"
	"github.com/auditlake/auditlake/internal/objstore"
	"github.com/auditlake/auditlake/schema"
)

func forge(t *testing.T, r *ledgertest.Rig, change func(ledger.Forgery)) {
	t.Helper()
	require.NoError(t, r.Open(ledger.Options{}).Forge(t.Context(), change))
}

func remove(t *testing.T, r *ledgertest.Rig, keys ...string) {
	t.Helper()
	for _, key := range keys {
		overwrite(t, r, key, nil)
	}
}

// commit writes one event, and returns the commit's link.
func commit(t *testing.T, r *ledgertest.Rig, run string) ledger.Link {
	t.Helper()
	r.Write(r.Event(run, 0))
	v, err := r.View(t.Context())
	require.NoError(t, err)
	return v.Link
}

func logKey(number int64) string { return fmt.Sprintf("log/%016d.parquet", number) }

// settled returns a ledger with an erasure, whose rows are all in published files and no longer in the log.
func settled(t *testing.T) *ledgertest.Rig {
	t.Helper()
	r := varied(t, "second")
	for range 3 {
		r.Advance(2 * day)
		r.Tend()
		forge(t, r, func(ledger.Forgery) {})
	}
	require.Empty(t, r.Faults(nil))
	return r
}

func TestADigestShowsALedgerThatWasRolledBackUnderItsHistory(t *testing.T) {
	r := ledgertest.New(t)
	commit(t, r, "kept")
	hidden := commit(t, r, "hidden")
	digest := digestOf(t, r)
	require.NoError(t, r.Archive(t.Context(), hidden))
	remove(t, r, logKey(hidden.Number))
	require.Equal(t, []string{"kept"}, runs(t, r))
	assert.Contains(t, r.Faults(digest), logKey(hidden.Number))

	repair, err := r.Open(ledger.Options{}).Rebuild(t.Context(), "operator", nil)
	require.NoError(t, err)
	assert.EqualValues(t, 1, repair.Lost)
	commit(t, r, "after")
	assert.Empty(t, r.Faults(nil))
	assert.NotEmpty(t, r.Faults(digest))
}

func TestACommitCannotExcuseAHoleAfterIt(t *testing.T) {
	r := ledgertest.New(t)
	first, second := commit(t, r, "first"), commit(t, r, "second")
	r.Tend()
	digest := digestOf(t, r)
	var files []string
	forge(t, r, func(f ledger.Forgery) { files = f.Drop(schema.Activity) })
	remove(t, r, append(files, logKey(first.Number), logKey(second.Number))...)
	first.Groups, first.Lost = nil, []ledger.Loss{{Commit: second.Number}}
	require.NoError(t, r.Archive(t.Context(), first))
	require.Empty(t, runs(t, r))
	assert.Contains(t, r.Faults(digest), logKey(second.Number))
}

func TestADigestShowsHistoryThatAShortRetentionCallsExpired(t *testing.T) {
	r := settled(t)
	digest := digestOf(t, r)
	var files []string
	forge(t, r, func(f ledger.Forgery) { f.RetentionMs, files = 1, f.Drop(schema.Activity) })
	remove(t, r, append(files, r.Keys("history/commits/")...)...)
	assert.NotEmpty(t, r.Faults(digest))
}

func TestALongerRetentionIsNoFault(t *testing.T) {
	r := varied(t, "second")
	before := digestOf(t, r)
	r.Advance(26 * day)
	require.Positive(t, r.DeleteExpired().Expired)
	longer := r.Open(ledger.Options{Retention: 90 * day})
	require.NoError(t, longer.Prepare(t.Context()))
	_, err := longer.Maintain(t.Context())
	require.NoError(t, err)
	for _, digest := range []*ledger.Digest{nil, before, digestOf(t, r)} {
		verdict, err := longer.Verify(t.Context(), digest)
		require.NoError(t, err)
		assert.Empty(t, verdict.Faults)
	}
}

func TestVerifyNamesFilesThatAGatewayCallsExpiredAndRepairListsThem(t *testing.T) {
	r := settled(t)
	forge(t, r, func(f ledger.Forgery) {
		f.Drop(schema.Activity)
		f.CloseDaysBefore(schema.MillisOf(r.Now()).Day())
	})
	files := r.Keys("activity/")
	r.Tend()
	require.Equal(t, files, r.Keys("activity/"))
	assert.Subset(t, r.Faults(nil), r.Keys("activity/"))
	_, err := r.Open(ledger.Options{}).Rebuild(t.Context(), "operator", nil)
	require.NoError(t, err)
	assert.Equal(t, variedRuns, runs(t, r))
	assert.Empty(t, r.Faults(nil))
}

func TestOnlyARecordedErasureOfAuditRecordsIsNoFault(t *testing.T) {
	for family, recorded := range map[schema.Family]bool{schema.Activity: false, schema.Admin: true} {
		r := settled(t)
		digest, records := digestOf(t, r), rows(t, r, family)
		var files []string
		forge(t, r, func(f ledger.Forgery) {
			files = f.Drop(family)
			if f.Bury(records...); recorded {
				f.Add(new(ledger.AdminRecord(r.Now(), schema.AdminErased, "operator", int64(len(records)))))
			}
		})
		remove(t, r, files...)
		assert.NotEmpty(t, r.Faults(digest), family)
	}
}

func TestAnErasureCannotLoseItsRecordAfterADigest(t *testing.T) {
	r := ledgertest.New(t)
	commit(t, r, "evidence")
	digest := digestOf(t, r)
	_, err := r.Erase(t.Context(), ledger.Selection{RunIDs: []string{"evidence"}}, "operator")
	require.NoError(t, err)
	for range 2 {
		r.Advance(2 * day)
		commit(t, r, "later")
		r.Tend()
	}
	admin := r.Keys("admin/")
	remove(t, r, admin...)
	assert.Equal(t, admin, r.Faults(nil))
	_, err = r.Open(ledger.Options{}).Rebuild(t.Context(), "operator", nil)
	require.NoError(t, err)
	assert.Empty(t, r.Faults(nil))
	assert.NotEmpty(t, r.Faults(digest))
}

func TestVerifyNamesACommitThatMovesTheSequences(t *testing.T) {
	for name, change := range map[string]func(*ledgertest.Rig, ledger.Forgery){
		"past the cap": func(_ *ledgertest.Rig, f ledger.Forgery) { f.Heads[schema.Activity] += 100_000 },
		"in among old records": func(r *ledgertest.Rig, f ledger.Forgery) {
			head := f.Heads[schema.Activity]
			f.Heads[schema.Activity] = 0
			f.Add(new(r.Event("planted", 20*day)))
			f.Heads[schema.Activity] = head
		},
	} {
		r := varied(t, "second")
		digest := digestOf(t, r)
		forge(t, r, func(f ledger.Forgery) { change(r, f) })
		assert.Equal(t, []string{logKey(digest.Commit + 1)}, r.Faults(digest), name)
	}
}

func TestVerifyNamesASummaryThatIsListedWrongly(t *testing.T) {
	for _, twice := range []bool{false, true} {
		r := varied(t, "second")
		v, err := r.View(t.Context())
		require.NoError(t, err)
		rollups, err := v.Rollups(t.Context(), ledger.Everything)
		require.NoError(t, err)
		summary := rollups[0]
		hidden := *summary
		hidden.Newest = 0
		forge(t, r, func(f ledger.Forgery) {
			if twice {
				f.Relist(summary, summary, summary)
			} else {
				f.Relist(summary, &hidden)
			}
		})
		assert.Equal(t, r.Keys("summaries/"), r.Faults(nil))
	}
}

// hasty misses one object in its first listing, as a listing beside writes can.
type hasty struct {
	objstore.Store
	missed string
}

func (h *hasty) List(ctx context.Context, prefix, after string, limit int) ([]objstore.Object, error) {
	objects, err := h.Store.List(ctx, prefix, after, limit)
	objects = slices.DeleteFunc(objects, func(object objstore.Object) bool { return object.Key == h.missed })
	h.missed = ""
	return objects, err
}

func TestAListingThatMissesANewObjectIsNoFault(t *testing.T) {
	r := varied(t, "second")
	logs := r.Keys("log/")
	for _, key := range []string{logs[len(logs)-2], r.Keys("history/commits/")[0]} {
		verdict, err := ledger.New(&hasty{r.Store, key}, ledger.Options{Now: r.Now}).Verify(t.Context(), nil)
		require.NoError(t, err)
		assert.Empty(t, verdict.Faults, key)
	}
}
