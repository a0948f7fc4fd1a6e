package ledger_test

import (
	"bytes"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/auditlake/auditlake/internal/ledger"
	"github.com/auditlake/auditlake/internal/ledger/ledgertest"
	"github.com/auditlake/auditlake/internal/parquet"
	"github.com/auditlake/auditlake/schema"
)

// varied returns a ledger with every kind of object, in which the run "second" is named as given.
func varied(t *testing.T, second string) *ledgertest.Rig {
	t.Helper()
	r := ledgertest.New(t)
	r.Write(r.Event("first", 5*day), r.Event(second, 4*day), r.Event("erased", 4*day), r.Execution("first", "execution", 5*day))
	r.Tend()
	r.Advance(2 * day)
	_, err := r.Erase(t.Context(), ledger.Selection{RunIDs: []string{"erased"}}, "operator")
	require.NoError(t, err)
	r.Write(r.Event("recent", day), r.Event("open", 0))
	r.Tend()
	r.Write(r.Event("logged", 0))
	r.Write(r.Event("last", 0))
	for _, folder := range []string{"activity/", "open/", "log/", "checkpoints/", "history/commits/", "history/erasures/", "summaries/", "erased/", "admin/"} {
		require.NotEmpty(t, r.Keys(folder), folder)
	}
	return r
}

var variedRuns = []string{"first", "second", "recent", "open", "logged", "last"}

func get(t *testing.T, r *ledgertest.Rig, key string) []byte {
	t.Helper()
	data, err := r.Store.Get(t.Context(), key)
	require.NoError(t, err)
	return data
}

// overwrite stores data under the key, or deletes it if data is nil.
func overwrite(t *testing.T, r *ledgertest.Rig, key string, data []byte) {
	t.Helper()
	require.NoError(t, r.Store.Delete(t.Context(), key))
	if data != nil {
		require.NoError(t, r.Store.Create(t.Context(), key, data))
	}
}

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
		require.Len(t, records, len(variedRuns), key)
	}
}

func TestVerifyNamesEveryEditedObject(t *testing.T) {
	r := varied(t, "second")
	require.Empty(t, r.Faults(nil))
	for _, key := range r.Keys("") {
		original := get(t, r, key)
		overwrite(t, r, key, flipped(original))
		assert.Contains(t, r.Faults(nil), key)
		requireWholeOrNamed(t, r, key)
		overwrite(t, r, key, original)
	}
}

func TestVerifyNamesEveryMissingObject(t *testing.T) {
	r := varied(t, "second")
	digest, newest := digestOf(t, r), slices.Max(r.Keys("log/"))
	for _, key := range r.Keys("") {
		original := get(t, r, key)
		overwrite(t, r, key, nil)
		switch faults := r.Faults(digest); {
		case strings.HasPrefix(key, "history/erasures/"): // a warrant has served its purpose
		case strings.HasPrefix(key, "history/"), strings.HasPrefix(key, "checkpoints/"):
			assert.NotEmpty(t, faults, key)
		default:
			assert.Contains(t, faults, key)
		}
		if key != newest && !strings.HasPrefix(key, "checkpoints/") { // only a digest shows that the very end is gone
			requireWholeOrNamed(t, r, key)
		}
		overwrite(t, r, key, original)
	}
}

func TestVerifyNamesAddedAndSwappedObjects(t *testing.T) {
	r := varied(t, "second")
	files, logs := r.Keys("activity/"), r.Keys("log/")
	for key, source := range map[string]string{
		"activity/dt=2027-01-01/0000000000000900-0000000000000900.parquet": files[0],
		"activity/extra.parquet": files[0],
		"open/activity/dt=2027-01-01/0000000000000001-00000000000000000000000000000000.parquet": files[0],
		"log/0000000000000900.parquet": logs[0],
		"notes.txt":                    "ledger.json",
	} {
		overwrite(t, r, key, get(t, r, source))
		assert.Contains(t, r.Faults(nil), key)
		overwrite(t, r, key, nil)
	}
	for _, pair := range [][]string{files[:2], logs[:2]} {
		first, second := get(t, r, pair[0]), get(t, r, pair[1])
		overwrite(t, r, pair[0], second)
		overwrite(t, r, pair[1], first)
		assert.Subset(t, r.Faults(nil), pair)
		overwrite(t, r, pair[0], first)
		overwrite(t, r, pair[1], second)
	}
}

func TestVerifyNamesAWellFormedEditOfTheLog(t *testing.T) {
	r := varied(t, "second")
	key := slices.Max(r.Keys("log/"))
	commit, _, err := parquet.Decode(get(t, r, key), "")
	require.NoError(t, err)
	records := commit.Records()
	records[0].AgentID = "someone else"
	forged, _, err := parquet.Encode(schema.Columns, records, commit.Note)
	require.NoError(t, err)
	overwrite(t, r, key, forged)
	assert.Equal(t, []string{key}, r.Faults(nil))
}

func TestVerifyNamesAForgedCheckpointAndRepairRemovesIt(t *testing.T) {
	for _, moreCommits := range []int{0, 5} {
		r, forger := varied(t, "second"), varied(t, "rewritten")
		for range moreCommits {
			forger.Write(forger.Event("more", 0))
			forger.Tend()
		}
		key := forger.Keys("checkpoints/")[0]
		overwrite(t, r, key, get(t, forger, key))
		assert.Contains(t, r.Faults(nil), key)

		repair, err := r.Open(ledger.Options{}).Rebuild(t.Context(), "operator", nil)
		require.NoError(t, err)
		assert.Equal(t, &ledger.Repair{SetAside: []string{key}, Records: 7}, repair)
		assert.Equal(t, variedRuns, runs(t, r))
		assert.Empty(t, r.Faults(nil))
	}
}

func TestADigestShowsARewriteWithEveryHashRecomputed(t *testing.T) {
	r, rewritten := varied(t, "second"), varied(t, "rewritten")
	digest := digestOf(t, r)
	assert.Empty(t, rewritten.Faults(nil))
	assert.NotEmpty(t, rewritten.Faults(digest))

	_, err := r.Erase(t.Context(), ledger.Selection{RunIDs: []string{"open"}}, "operator")
	require.NoError(t, err)
	for range 5 {
		r.Advance(6 * day)
		r.Write(r.Event("later", 0))
		r.Tend()
		assert.Empty(t, r.Faults(digest), "compacting, sweeping, expiry and erasure are no faults")
	}
}

func TestADigestShowsRecordsThatWereExpiredEarly(t *testing.T) {
	r := varied(t, "second")
	digest := digestOf(t, r)
	r.SetPolicy(2 * day)
	r.DeleteExpired()
	assert.Empty(t, r.Faults(nil))
	assert.Contains(t, r.Faults(digest), "activity/dt=2026-12-28/")
}

func TestRepairBringsBackEveryKindOfDamage(t *testing.T) {
	for i := 0; ; i++ {
		r := varied(t, "second")
		keys := slices.DeleteFunc(r.Keys(""), func(key string) bool { return key == "ledger.json" })
		if i == len(keys) {
			return
		}
		key, digest := keys[i], digestOf(t, r)
		overwrite(t, r, key, flipped(get(t, r, key)))
		repair, err := r.Open(ledger.Options{}).Rebuild(t.Context(), "operator", []string{key})
		require.NoError(t, err, key)
		assert.Len(t, r.Keys("aside/"), 1, key)
		r.Advance(10 * time.Minute)
		r.Write(r.Event("after", 0))
		r.Tend()
		assert.Empty(t, r.Faults(nil), key)

		after := rows(t, r, schema.Activity)
		assert.Greater(t, after[len(after)-1].Sequence, int64(7), "%s: no sequence is given out twice", key)
		if repair.Lost == 0 && repair.LostCommits == 0 {
			assert.Equal(t, append(variedRuns, "after"), runs(t, r), key)
			assert.Empty(t, r.Faults(digest), key)
		} else {
			assert.NotEmpty(t, r.Faults(digest), "%s: the digest still shows the loss", key)
		}
		var actions []schema.Action
		for _, record := range rows(t, r, schema.Admin) {
			actions = append(actions, record.Action)
		}
		assert.Subset(t, actions, []schema.Action{schema.AdminSetAside, schema.AdminRebuilt}, key)
	}
}

func TestRepairRecoversAFileFromTheLogAndCountsItOnce(t *testing.T) {
	r := varied(t, "second")
	key := slices.Max(r.Keys("activity/"))
	original, rollups := get(t, r, key), len(rows(t, r, schema.Rollups))
	overwrite(t, r, key, flipped(original))
	_, err := r.Open(ledger.Options{}).Rebuild(t.Context(), "operator", nil)
	require.ErrorContains(t, err, key, "a file is never given up unasked")

	repair, err := r.Open(ledger.Options{}).Rebuild(t.Context(), "operator", []string{key})
	require.NoError(t, err)
	assert.Zero(t, repair.Lost)
	assert.Equal(t, original, get(t, r, key))
	assert.Len(t, rows(t, r, schema.Rollups), rollups)
}

func TestANewerFormatIsRefused(t *testing.T) {
	r := varied(t, "second")
	key := r.Keys("checkpoints/")[0]
	overwrite(t, r, key, bytes.Replace(get(t, r, key), []byte(`"format":2`), []byte(`"format":3`), 1))
	_, err := r.Rows(schema.Activity)
	require.ErrorContains(t, err, "upgrade auditlake")
	_, err = r.Rebuild(t.Context(), "operator", nil)
	require.ErrorContains(t, err, "upgrade auditlake")

	overwrite(t, r, "ledger.json", []byte(`{"format":3}`))
	require.ErrorContains(t, r.Prepare(t.Context()), "upgrade auditlake")
}
