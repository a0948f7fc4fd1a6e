package fsck_test

import (
	"bytes"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/auditlake/auditlake/internal/ledger"
	"github.com/auditlake/auditlake/internal/ledger/fsck"
	"github.com/auditlake/auditlake/internal/ledger/layout"
	"github.com/auditlake/auditlake/internal/ledger/ledgertest"
	"github.com/auditlake/auditlake/internal/ledger/retention"
	"github.com/auditlake/auditlake/internal/parquet"
	"github.com/auditlake/auditlake/schema"
)

const day = ledgertest.Day

func flipped(data []byte) []byte {
	data = bytes.Clone(data)
	data[len(data)/2] ^= 1
	return data
}

func digestOf(t *testing.T, r *ledgertest.Rig) *ledger.Digest {
	t.Helper()
	status, err := r.Status(t.Context())
	require.NoError(t, err)
	digest, err := ledger.ParseDigest(status.Digest)
	require.NoError(t, err)
	return &digest
}

// requireWholeOrNamed requires that a reader gets every row, or an error that names the object.
func requireWholeOrNamed(t *testing.T, r *ledgertest.Rig, key string) {
	t.Helper()
	if records, err := r.Rows(schema.Activity); err != nil {
		require.ErrorContains(t, err, key)
	} else {
		require.Len(t, records, len(ledgertest.VariedRuns), key)
	}
}

func TestVerifyNamesEveryEditedObject(t *testing.T) {
	r := ledgertest.Varied(t, "second")
	require.Empty(t, r.Faults(nil))
	for _, key := range r.Keys("") {
		original := r.Object(key)
		r.Tamper(key, flipped(original))
		assert.Contains(t, r.Faults(nil), key)
		requireWholeOrNamed(t, r, key)
		r.Tamper(key, original)
	}
}

func TestVerifyNamesEveryMissingObject(t *testing.T) {
	r := ledgertest.Varied(t, "second")
	digest, newest := digestOf(t, r), slices.Max(r.Keys("log/"))
	for _, key := range r.Keys("") {
		original := r.Object(key)
		r.Tamper(key, nil)
		switch faults := r.Faults(digest); {
		case strings.HasPrefix(key, layout.ErasureFolder): // it has served its purpose
		case strings.HasPrefix(key, layout.CheckpointFolder), strings.HasPrefix(key, layout.RecentFolder): // the log still holds the original
			assert.Equal(t, ledgertest.VariedRuns, r.Runs())
		case strings.HasPrefix(key, "history/"):
			assert.NotEmpty(t, faults, key)
		default:
			assert.Contains(t, faults, key)
		}
		if key != newest { // only a digest shows that the very end is gone
			requireWholeOrNamed(t, r, key)
		}
		r.Tamper(key, original)
	}
}

func TestVerifyNamesAddedAndSwappedObjects(t *testing.T) {
	r := ledgertest.Varied(t, "second")
	files, logs := r.Keys("activity/"), r.Keys("log/")
	for key, source := range map[string]string{
		"activity/dt=2027-01-01/0000000000000900-0000000000000900.parquet": files[0],
		"activity/extra.parquet": files[0],
		"open/activity/dt=2027-01-01/0000000000000001-00000000000000000000000000000000.parquet": files[0],
		"log/0000000000000900.parquet": logs[0],
		"notes.txt":                    "ledger.json",
	} {
		r.Tamper(key, r.Object(source))
		assert.Contains(t, r.Faults(nil), key)
		r.Tamper(key, nil)
	}
	for _, pair := range [][]string{files[:2], logs[:2]} {
		first, second := r.Object(pair[0]), r.Object(pair[1])
		r.Tamper(pair[0], second)
		r.Tamper(pair[1], first)
		assert.Subset(t, r.Faults(nil), pair)
		r.Tamper(pair[0], first)
		r.Tamper(pair[1], second)
	}
}

func TestVerifyNamesAWellFormedEditOfTheLog(t *testing.T) {
	r := ledgertest.Varied(t, "second")
	key := slices.Max(r.Keys("log/"))
	commit, _, err := parquet.Decode(r.Object(key), "")
	require.NoError(t, err)
	records := commit.Records()
	records[0].AgentID = "someone else"
	forged, _, err := parquet.Encode(schema.Columns, records, commit.Note)
	require.NoError(t, err)
	r.Tamper(key, forged)
	assert.Equal(t, []string{key}, r.Faults(nil))
}

func TestVerifyNamesAForgedCheckpointAndRepairRemovesIt(t *testing.T) {
	for _, moreCommits := range []int{0, 5} {
		r, forger := ledgertest.Varied(t, "second"), ledgertest.Varied(t, "rewritten")
		for range moreCommits {
			forger.Write(forger.Event("more", 0))
			forger.Tend()
		}
		key := forger.Keys("checkpoints/")[0]
		r.Tamper(key, forger.Object(key))
		assert.Contains(t, r.Faults(nil), key)

		repair, err := fsck.Repair(t.Context(), r.OpenKeeper(retention.Options{}), "operator", nil)
		require.NoError(t, err)
		assert.Equal(t, &fsck.Report{SetAside: []string{key}, Records: 7}, repair)
		assert.Equal(t, ledgertest.VariedRuns, r.Runs())
		assert.Empty(t, r.Faults(nil))
	}
}

func TestADigestShowsARewriteWithEveryHashRecomputed(t *testing.T) {
	r, rewritten := ledgertest.Varied(t, "second"), ledgertest.Varied(t, "rewritten")
	digest := digestOf(t, r)
	assert.Empty(t, rewritten.Faults(nil))
	assert.NotEmpty(t, rewritten.Faults(digest))

	_, err := r.Erase(t.Context(), retention.Selection{RunIDs: []string{"open"}}, "operator")
	require.NoError(t, err)
	for range 5 {
		r.Advance(6 * day)
		r.Write(r.Event("later", 0))
		r.Tend()
		assert.Empty(t, r.Faults(digest), "compacting, sweeping, expiry and erasure are no faults")
	}
}

func TestADigestShowsRecordsThatWereExpiredEarly(t *testing.T) {
	r := ledgertest.Varied(t, "second")
	digest := digestOf(t, r)
	r.SetPolicy(2 * day)
	r.DeleteExpired()
	assert.Empty(t, r.Faults(nil))
	assert.Contains(t, r.Faults(digest), "activity/dt=2026-12-28/")
}

func TestRepairBringsBackEveryKindOfDamage(t *testing.T) {
	for i := 0; ; i++ {
		r := ledgertest.Varied(t, "second")
		keys := slices.DeleteFunc(r.Keys(""), func(key string) bool { return key == "ledger.json" })
		if i == len(keys) {
			return
		}
		key, digest := keys[i], digestOf(t, r)
		r.Tamper(key, flipped(r.Object(key)))
		repair, err := fsck.Repair(t.Context(), r.OpenKeeper(retention.Options{}), "operator", []string{key})
		require.NoError(t, err, key)
		assert.Len(t, r.Keys("aside/"), 1, key)
		r.Advance(10 * time.Minute)
		r.Write(r.Event("after", 0))
		r.Tend()
		assert.Empty(t, r.Faults(nil), key)

		after := r.All(schema.Activity)
		assert.Greater(t, after[len(after)-1].Sequence, int64(7), "%s: no sequence is given out twice", key)
		if repair.Lost == 0 && repair.LostCommits == 0 {
			assert.Equal(t, append(ledgertest.VariedRuns, "after"), r.Runs(), key)
			assert.Empty(t, r.Faults(digest), key)
		} else {
			assert.NotEmpty(t, r.Faults(digest), "%s: the digest still shows the loss", key)
		}
		var actions []schema.Action
		for _, record := range r.All(schema.Admin) {
			actions = append(actions, record.Action)
		}
		assert.Subset(t, actions, []schema.Action{schema.AdminSetAside, schema.AdminRebuilt}, key)
	}
}

func TestRepairRecoversAFileFromTheLogAndCountsItOnce(t *testing.T) {
	r := ledgertest.Varied(t, "second")
	key := slices.Max(r.Keys("activity/"))
	original, rollups := r.Object(key), len(r.All(schema.Rollups))
	r.Tamper(key, flipped(original))
	_, err := fsck.Repair(t.Context(), r.OpenKeeper(retention.Options{}), "operator", nil)
	require.ErrorContains(t, err, key, "a file is never given up unasked")

	repair, err := fsck.Repair(t.Context(), r.OpenKeeper(retention.Options{}), "operator", []string{key})
	require.NoError(t, err)
	assert.Zero(t, repair.Lost)
	assert.Equal(t, original, r.Object(key))
	assert.Len(t, r.All(schema.Rollups), rollups)
}

func TestANewerFormatIsRefused(t *testing.T) {
	r := ledgertest.Varied(t, "second")
	key := r.Keys("checkpoints/")[0]
	r.Tamper(key, bytes.Replace(r.Object(key), []byte(`"format":2`), []byte(`"format":3`), 1))
	_, err := r.Rows(schema.Activity)
	require.ErrorContains(t, err, "upgrade auditlake")
	_, err = fsck.Repair(t.Context(), r.Keeper, "operator", nil)
	require.ErrorContains(t, err, "upgrade auditlake")

	r.Tamper("ledger.json", []byte(`{"format":3}`))
	require.ErrorContains(t, r.Prepare(t.Context()), "upgrade auditlake")
}
