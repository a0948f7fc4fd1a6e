package ledgertest

import (
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/auditlake/auditlake/internal/ledger"
	"github.com/auditlake/auditlake/internal/ledger/retention"
	"github.com/auditlake/auditlake/schema"
)

// Varied returns a ledger with every kind of object, in which the run "second" of [VariedRuns] is named as given.
func Varied(t testing.TB, second string) *Rig {
	t.Helper()
	r := New(t)
	r.Write(r.Event("first", 5*Day), r.Event(second, 4*Day), r.Event("erased", 4*Day), r.Execution("first", "execution", 5*Day))
	r.Tend()
	r.Advance(2 * Day)
	_, err := r.Erase(t.Context(), retention.Selection{RunIDs: []string{"erased"}}, "operator")
	require.NoError(t, err)
	r.Write(r.Event("recent", Day), r.Event("open", 0))
	r.Tend()
	r.Write(r.Event("logged", 0))
	r.Write(r.Event("last", 0))
	for _, folder := range []string{"activity/", "open/", "log/", "checkpoints/", "manifests/", "history/commits/", "history/erasures/", "summaries/", "erased/", "admin/"} {
		require.NotEmpty(t, r.Keys(folder), folder)
	}
	return r
}

// VariedRuns lists the runs of such a ledger's activity.
var VariedRuns = []string{"first", "second", "recent", "open", "logged", "last"}

// All returns a family's rows by sequence as a new process reads them, whatever their age.
func (r *Rig) All(family schema.Family) []*schema.Record {
	r.t.Helper()
	return Stored(r.t, r.Open(ledger.Options{}), family)
}

// Runs returns the run of each row of activity.
func (r *Rig) Runs() (runs []string) {
	r.t.Helper()
	for _, record := range r.All(schema.Activity) {
		runs = append(runs, record.RunID)
	}
	return runs
}

// Object returns what the store holds under a key.
func (r *Rig) Object(key string) []byte {
	r.t.Helper()
	data, err := r.Store.Get(r.t.Context(), key)
	require.NoError(r.t, err)
	return data
}

// Tamper stores data under the key, or deletes it if data is nil.
func (r *Rig) Tamper(key string, data []byte) {
	r.t.Helper()
	require.NoError(r.t, r.Store.Delete(r.t.Context(), key))
	if data != nil {
		require.NoError(r.t, r.Store.Create(r.t.Context(), key, data))
	}
}

// Remove deletes objects.
func (r *Rig) Remove(keys ...string) {
	r.t.Helper()
	for _, key := range keys {
		r.Tamper(key, nil)
	}
}

// Forge makes a commit that no honest process makes, with every hash in order. It takes parts off the list and puts others on it.
func (r *Rig) Forge(fill func(*ledger.Commit), unlisted ledger.Parts, listed ...*ledger.Part) {
	r.t.Helper()
	v, err := r.Open(ledger.Options{}).View(r.t.Context())
	require.NoError(r.t, err)
	edit := v.NewEdit(&ledger.Pass{})
	edit.Replace(unlisted, listed...)
	_, err = edit.Commit(r.t.Context(), fill)
	require.NoError(r.t, err)
}

// AppendTo commits records through a handle.
func AppendTo(t testing.TB, l *ledger.Ledger, records ...schema.Record) []ledger.Outcome {
	t.Helper()
	outcomes, err := l.Append(t.Context(), ledger.Batch{Records: slices.Clone(records)})
	require.NoError(t, err)
	return outcomes
}

// Rounds is how often a test is to repeat itself. With -short, as under the race detector, it is a sixth of that.
func Rounds[N int | uint64](full N) N {
	if testing.Short() {
		return (full + 5) / 6
	}
	return full
}
