//go:build integration

package export_test

import (
	"os"
	"os/exec"
	"path/filepath"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/auditlake/auditlake/internal/objstore"
	"github.com/auditlake/auditlake/internal/objstore/storetest"
	"github.com/auditlake/auditlake/internal/query/stats/statstest"
)

func TestAnExportKilledWhileItWritesLeavesEachEventOnce(t *testing.T) {
	folder := t.TempDir()
	binary, store := filepath.Join(folder, "auditlake"), filepath.Join(folder, "ledger")
	output, err := exec.Command("go", "build", "-o", binary, "../../../cmd/auditlake").CombinedOutput()
	require.NoError(t, err, "%s", output)
	clock := storetest.NewClock()
	clock.Advance(time.Since(clock.Now()))
	s := statstest.New(t, objstore.Folder(store), clock)
	s.Commit(s.Runs(8000, 9*day)...) // three batches
	s.Tidy()

	for _, format := range []string{"jsonl", "csv"} {
		exporter := func(args ...string) *exec.Cmd {
			command := exec.CommandContext(t.Context(), binary, append([]string{"export", "--store", store, "--format", format}, args...)...)
			command.Env, command.Stderr = []string{"HOME=" + folder}, os.Stderr
			return command
		}
		want, err := exporter().Output()
		require.NoError(t, err)
		feed := filepath.Join(folder, "feed."+format)
		args := []string{"--output", feed, "--position", filepath.Join(folder, format+".position")}
		size := func() int {
			info, err := os.Stat(feed)
			if err != nil {
				return 0
			}
			return int(info.Size())
		}
		const kills = 12
		for kill := 1; kill <= kills; kill++ {
			process := exporter(append(args, "--follow")...)
			require.NoError(t, process.Start())
			require.Eventually(t, func() bool { return size() >= len(want)*kill/kills }, time.Minute, 100*time.Microsecond)
			require.NoError(t, process.Process.Kill())
			require.ErrorContains(t, process.Wait(), "killed")
		}
		require.NoError(t, exporter(args...).Run())
		require.True(t, string(want) == read(t, feed), format)
	}
}
