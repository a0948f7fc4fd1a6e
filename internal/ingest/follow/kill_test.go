//go:build integration

package follow_test

import (
	"fmt"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/auditlake/auditlake/internal/ingest/follow/followtest"
	"github.com/auditlake/auditlake/internal/ledger"
	"github.com/auditlake/auditlake/internal/ledger/ledgertest"
	"github.com/auditlake/auditlake/internal/objstore"
	"github.com/auditlake/auditlake/schema"
)

func TestAFollowerKilledAtRandomEndsWithExactlyTheSourcesRows(t *testing.T) {
	binary := filepath.Join(t.TempDir(), "auditlake")
	output, err := exec.Command("go", "build", "-o", binary, "../../../cmd/auditlake").CombinedOutput()
	require.NoError(t, err, "%s", output)
	t.Run("store", func(t *testing.T) {
		store := t.TempDir()
		killAtRandom(t, binary, store, 30, "--store", store)
	})
	t.Run("url", func(t *testing.T) {
		store, r := t.TempDir(), newRig(t)
		r.store = objstore.Folder(store)
		r.serve(time.Now)
		killAtRandom(t, binary, store, 10, "--url", r.url, "--write-token", "token")
	})
}

func killAtRandom(t *testing.T, binary, store string, kills int, destination ...string) {
	folder := t.TempDir()
	db := followtest.New(t, filepath.Join(folder, "openclaw.sqlite"), time.Now)
	follower := func(args ...string) *exec.Cmd {
		command := exec.CommandContext(t.Context(), binary, slices.Concat(args, destination, []string{"--sqlite", db.Path})...)
		command.Env, command.Stderr = []string{"HOME=" + folder}, os.Stderr
		return command
	}
	l := ledger.New(objstore.Folder(store), ledger.Options{})

	random := rand.New(rand.NewPCG(1, 2))
	var runs, pending []string
	// The kills go on until enough of them have followed a commit, however slow the machine is.
	for fruitful, commits, life := 0, int64(0), 200*time.Millisecond; fruitful < kills; {
		process := follower("follow", "--interval", "1ms")
		require.NoError(t, process.Start())
		for end := time.Now().Add(time.Duration(random.Int64N(int64(life)))); time.Now().Before(end); time.Sleep(2 * time.Millisecond) {
			runs = append(runs, fmt.Sprint("run-", len(runs)))
			pending = append(pending, db.Ask(addRun(db, runs[len(runs)-1])))
			db.SetStatus(schema.KindTask, runs[random.IntN(len(runs))], []schema.Status{"queued", "running", "lost"}[random.IntN(3)])
			if i := random.IntN(len(pending)); len(pending) > 5 {
				db.Resolve(pending[i], "allowed_once")
				pending = slices.Delete(pending, i, i+1)
			}
		}
		require.NoError(t, process.Process.Kill())
		require.ErrorContains(t, process.Wait(), "killed")
		view, err := l.View(t.Context())
		require.NoError(t, err)
		if view.Number > commits {
			fruitful, commits = fruitful+1, view.Number
		} else {
			life += life / 20
		}
	}
	for _, id := range pending {
		db.Resolve(id, "expired")
	}
	require.NoError(t, follower("follow", "--once").Run())

	require.Equal(t, db.Column(followtest.Events, "event_id"), values(ledgertest.Stored(t, l, schema.Activity), "event_id"))
	require.Equal(t, db.Column(followtest.Progress, "progress_id"), values(ledgertest.Stored(t, l, schema.Progress), "event_id"))
	require.Equal(t, db.Column(followtest.Contexts, "context_json"), values(ledgertest.Stored(t, l, schema.Executions), "context_json"))
	ids, statuses := map[schema.Kind][]string{}, map[string]schema.Status{}
	for _, r := range ledgertest.Stored(t, l, schema.Decisions) {
		ids[r.Kind] = append(ids[r.Kind], r.DecisionID)
		if r.Kind == schema.KindTask {
			require.NotEqual(t, statuses[r.DecisionID], r.Status, "a status was recorded twice")
			statuses[r.DecisionID] = r.Status
		}
	}
	require.Equal(t, db.Column(followtest.Facts, "receipt_id"), ids[schema.KindFact])
	require.Equal(t, slices.Sorted(slices.Values(db.Column(followtest.Approvals, "approval_id"))), slices.Sorted(slices.Values(ids[schema.KindApproval])))
	for i, status := range db.Column(followtest.Tasks, "status") {
		require.EqualValues(t, status, statuses[runs[i]])
	}
}
