package fsck_test

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/auditlake/auditlake/internal/ledger"
	"github.com/auditlake/auditlake/internal/ledger/fsck"
	"github.com/auditlake/auditlake/internal/ledger/layout"
	"github.com/auditlake/auditlake/internal/ledger/ledgertest"
	"github.com/auditlake/auditlake/internal/ledger/retention"
	"github.com/auditlake/auditlake/internal/objstore"
	"github.com/auditlake/auditlake/internal/parquet"
	"github.com/auditlake/auditlake/schema"
)

// drop forges a commit that takes a family's files off the list, and returns their keys.
func drop(r *ledgertest.Rig, family schema.Family, fill func(*ledger.Commit)) []string {
	files := r.Parts(family)
	r.Forge(fill, files)
	return slices.Collect(maps.Keys(files.ByKey()))
}

// commit writes one event, and returns the commit's link.
func commit(t *testing.T, r *ledgertest.Rig, run string) ledger.Link {
	t.Helper()
	r.Write(r.Event(run, 0))
	v, err := r.View(t.Context())
	require.NoError(t, err)
	return v.Link
}

// settled returns a ledger with an erasure, whose rows are all in published files and no longer in the log.
func settled(t *testing.T) *ledgertest.Rig {
	t.Helper()
	r := ledgertest.Varied(t, "second")
	for range 3 {
		r.Advance(2 * day)
		r.Tend()
		r.Forge(func(*ledger.Commit) {}, nil)
	}
	require.Empty(t, r.Faults(nil))
	return r
}

func TestADigestShowsALedgerThatWasRolledBackUnderItsHistory(t *testing.T) {
	r := ledgertest.New(t)
	commit(t, r, "kept")
	hidden := commit(t, r, "hidden")
	digest := digestOf(t, r)
	require.NoError(t, retention.WriteHistory(t.Context(), r.Ledger, layout.LinksFolder, hidden))
	r.Remove(layout.Log(hidden.Number))
	require.Equal(t, []string{"kept"}, r.Runs())
	assert.Contains(t, r.Faults(digest), layout.Log(hidden.Number))

	repair, err := fsck.Repair(t.Context(), r.OpenKeeper(retention.Options{}), "operator", nil)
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
	files := drop(r, schema.Activity, func(*ledger.Commit) {})
	r.Remove(append(files, layout.Log(first.Number), layout.Log(second.Number))...)
	first.Groups, first.Lost = nil, []ledger.Loss{{Commit: second.Number}}
	first.Stored = ledger.Marshal(first)
	require.NoError(t, retention.WriteHistory(t.Context(), r.Ledger, layout.LinksFolder, first))
	require.Empty(t, r.Runs())
	assert.Contains(t, r.Faults(digest), layout.Log(second.Number))
}

func TestADigestShowsHistoryThatAShortRetentionCallsExpired(t *testing.T) {
	r := settled(t)
	digest := digestOf(t, r)
	files := drop(r, schema.Activity, func(c *ledger.Commit) { c.Link.RetentionMs = 1 })
	r.Remove(append(files, r.Keys("history/commits/")...)...)
	assert.NotEmpty(t, r.Faults(digest))
}

func TestALongerRetentionIsNoFault(t *testing.T) {
	r := ledgertest.Varied(t, "second")
	before := digestOf(t, r)
	r.Advance(26 * day)
	require.Positive(t, r.DeleteExpired().Expired)
	longer := r.OpenKeeper(retention.Options{Retention: 90 * day})
	require.NoError(t, longer.Prepare(t.Context()))
	_, err := longer.Maintain(t.Context())
	require.NoError(t, err)
	for _, digest := range []*ledger.Digest{nil, before, digestOf(t, r)} {
		verdict, err := fsck.Verify(t.Context(), longer.Ledger, fsck.Against{Digest: digest, Retention: 90 * day})
		require.NoError(t, err)
		assert.Empty(t, verdict.Faults)
	}
}

func TestVerifyNamesFilesThatAGatewayCallsExpiredAndRepairListsThem(t *testing.T) {
	r := settled(t)
	drop(r, schema.Activity, func(c *ledger.Commit) { c.State.Closed = ledger.Days{{Last: r.NowMillis().Day() - 1}} })
	files := r.Keys("activity/")
	r.Tend()
	require.Equal(t, files, r.Keys("activity/"))
	assert.Subset(t, r.Faults(nil), r.Keys("activity/"))
	_, err := fsck.Repair(t.Context(), r.OpenKeeper(retention.Options{}), "operator", nil)
	require.NoError(t, err)
	assert.Equal(t, ledgertest.VariedRuns, r.Runs())
	assert.Empty(t, r.Faults(nil))
}

func TestOnlyARecordedErasureOfAuditRecordsIsNoFault(t *testing.T) {
	for family, recorded := range map[schema.Family]bool{schema.Activity: false, schema.Admin: true} {
		r := settled(t)
		digest, records := digestOf(t, r), r.All(family)
		files := drop(r, family, func(c *ledger.Commit) {
			for _, record := range records {
				c.Add(ledger.TombstoneOf(record))
			}
			if recorded {
				c.Add(new(ledger.AdminRecord(r.Now(), schema.AdminErased, "operator", int64(len(records)))))
			}
		})
		r.Remove(files...)
		assert.NotEmpty(t, r.Faults(digest), family)
	}
}

func TestAnErasureCannotLoseItsRecordAfterADigest(t *testing.T) {
	r := ledgertest.New(t)
	commit(t, r, "evidence")
	digest := digestOf(t, r)
	_, err := r.Erase(t.Context(), retention.Selection{RunIDs: []string{"evidence"}}, "operator")
	require.NoError(t, err)
	for range 2 {
		r.Advance(2 * day)
		commit(t, r, "later")
		r.Tend()
	}
	admin := r.Keys("admin/")
	r.Remove(admin...)
	assert.Equal(t, admin, r.Faults(nil))
	_, err = fsck.Repair(t.Context(), r.OpenKeeper(retention.Options{}), "operator", nil)
	require.NoError(t, err)
	assert.Empty(t, r.Faults(nil))
	assert.NotEmpty(t, r.Faults(digest))
}

func TestVerifyNamesACommitThatMovesTheSequences(t *testing.T) {
	for name, change := range map[string]func(*ledgertest.Rig, *ledger.Commit){
		"past the cap": func(_ *ledgertest.Rig, c *ledger.Commit) { c.State.Heads[schema.Activity] += 100_000 },
		"in among old records": func(r *ledgertest.Rig, c *ledger.Commit) {
			head := c.State.Heads[schema.Activity]
			c.State.Heads[schema.Activity] = 0
			c.Add(new(r.Event("planted", 20*day)))
			c.State.Heads[schema.Activity] = head
		},
	} {
		r := ledgertest.Varied(t, "second")
		digest := digestOf(t, r)
		r.Forge(func(c *ledger.Commit) { change(r, c) }, nil)
		assert.Equal(t, []string{layout.Log(digest.Commit + 1)}, r.Faults(digest), name)
	}
}

func TestVerifyNamesASummaryThatIsListedWrongly(t *testing.T) {
	for _, twice := range []bool{false, true} {
		r := ledgertest.Varied(t, "second")
		summary := r.Parts(schema.Summaries)[0]
		hidden := *summary
		hidden.Newest = 0
		listed := ledger.Parts{&hidden}
		if twice {
			listed = ledger.Parts{summary, summary}
		}
		r.Forge(func(*ledger.Commit) {}, ledger.Parts{summary}, listed...)
		assert.Equal(t, []string{summary.Key}, r.Faults(nil))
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
	r := ledgertest.Varied(t, "second")
	logs := r.Keys("log/")
	for _, key := range []string{logs[len(logs)-2], r.Keys("history/commits/")[0]} {
		verdict, err := fsck.Verify(t.Context(), ledger.New(&hasty{r.Store, key}, ledger.Options{Now: r.Now}), fsck.Against{})
		require.NoError(t, err)
		assert.Empty(t, verdict.Faults, key)
	}
}

func TestADigestHoldsAfterLifecycleRulesHaveRemovedItsCommits(t *testing.T) {
	for _, maintained := range []bool{false, true} {
		r := ledgertest.New(t)
		var digests []*ledger.Digest
		for range 3 {
			commit(t, r, "first")
			digests = append(digests, digestOf(t, r))
			commit(t, r, "second")
			require.NoError(t, r.Compact(t.Context(), &ledger.Pass{Thorough: true}))
			if maintained {
				r.Tend()
			}
			r.Advance(90 * day)
			r.Remove(r.Keys(layout.LogFolder)...)
		}
		for _, digest := range digests {
			verdict, err := fsck.Verify(t.Context(), r.Ledger, fsck.Against{Digest: digest})
			require.NoError(t, err)
			assert.Empty(t, verdict.Faults)
			assert.EqualValues(t, r.Latest().Number, verdict.Commits)
			assert.Zero(t, verdict.Unproved)
		}
	}
}

func TestADigestShowsARewriteOfAYearOldAdminRecord(t *testing.T) {
	r := settled(t)
	r.Advance(365 * day)
	r.DeleteExpired()
	r.Advance(2 * day)
	r.Tend()
	digest, old := digestOf(t, r), slices.MinFunc(r.Parts(schema.Admin), func(a, b *ledger.Part) int { return int(a.First - b.First) })
	require.Empty(t, r.Faults(digest))

	records, err := r.Records(t.Context(), old)
	require.NoError(t, err)
	records[0].Actor.ID = "someone else"
	data, sum, err := parquet.Encode(schema.Admin.Columns(), records, "")
	require.NoError(t, err)
	forged := *old
	forged.Hash, forged.Bytes = sum, len(data)
	r.Tamper(old.Key, data)
	r.Forge(func(*ledger.Commit) {}, ledger.Parts{old}, &forged)
	assert.Contains(t, r.Faults(digest), old.Key)

	// Nor does it help to make the old commits look as if lifecycle rules had removed them.
	r.Remove(r.Keys(layout.LinksFolder)[0])
	assert.NotEmpty(t, r.Faults(digest))
}

func TestARepairAfterALapseReusesNoSequence(t *testing.T) {
	r := ledgertest.New(t)
	commit(t, r, "published")
	r.Tend()
	commit(t, r, "lapsed")
	r.Advance(90 * day)
	r.Remove(r.Keys(layout.LogFolder)...)
	_, err := fsck.Repair(t.Context(), r.OpenKeeper(retention.Options{}), "operator", nil)
	require.NoError(t, err)
	commit(t, r, "after")
	stored := r.All(schema.Activity)
	assert.Greater(t, stored[len(stored)-1].Sequence, int64(2))
	assert.Empty(t, r.Faults(nil))
}

func TestHistoryThatComesBackAfterARepairIsNoFault(t *testing.T) {
	r := settled(t)
	digest, key := digestOf(t, r), r.Keys(layout.LinksFolder)[0]
	backup := r.Object(key)
	r.Remove(key)
	_, err := fsck.Repair(t.Context(), r.OpenKeeper(retention.Options{}), "operator", nil)
	require.NoError(t, err)
	require.Empty(t, r.Faults(nil))
	require.NotEmpty(t, r.Faults(digest))
	r.Tamper(key, backup)
	assert.Empty(t, r.Faults(digest))
}

func TestVerifyNamesACommitWithAWrongMerkleRoot(t *testing.T) {
	for _, root := range []ledger.Hash{{}, {1}} {
		r := ledgertest.Varied(t, "second")
		r.Forge(func(c *ledger.Commit) { c.Link.Tree = root }, nil)
		assert.Len(t, r.Faults(nil), 1)
	}
}

func TestMaintenanceKeepsADamagedCheckpointWhoseCommitsAreGone(t *testing.T) {
	r := ledgertest.New(t)
	for range 2 {
		commit(t, r, fmt.Sprint("run-", r.Now().Unix()))
		require.NoError(t, r.Compact(t.Context(), &ledger.Pass{Thorough: true}))
		r.Advance(90 * day)
	}
	r.Remove(r.Keys(layout.LogFolder)...)
	key := layout.Checkpoint(2)
	original := r.Object(key)
	r.Tamper(key, append(slices.Clone(original), '\n'))
	_, err := r.Maintain(t.Context())
	require.ErrorContains(t, err, key)
	r.Tamper(key, original)
	r.Tend()
	assert.Empty(t, r.Faults(nil))
}
