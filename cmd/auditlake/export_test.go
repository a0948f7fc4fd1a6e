package main

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestAnExportWithAnAgeResumesIntoItsFile(t *testing.T) {
	folder := t.TempDir()
	store, feed := sampleAt(t, filepath.Join(folder, "ledger")), filepath.Join(folder, "feed")
	for age, want := range []string{"", "", "belongs to other filters"} {
		code, output := analyze(t, store, "", "export", "--after", []string{"7d", "168h", "6d"}[age], "--output", feed, "--position", feed+".position")
		require.Equal(t, want == "", code == 0, output)
		require.Contains(t, output, want)
	}
	_, all := analyze(t, store, "", "export")
	written, err := os.ReadFile(feed)
	require.NoError(t, err)
	assert.Equal(t, all, string(written))
}

func TestANewerGatewaysCodesSurviveAnExportIntoAnotherLedger(t *testing.T) {
	db, args := gatewayWithOneEvent(t)
	db.Exec("UPDATE audit_events SET action = 'agent.run.finished', status = 'failed', error_code = 'run_over_budget'")
	code, _, diagnostics := runFollow(t.Context(), append(args, "--once")...)
	require.Zero(t, code, diagnostics)
	_, exported := analyze(t, args[1], "", "export")
	require.Contains(t, exported, "run_over_budget")
	to := filepath.Join(t.TempDir(), "copy")
	code, output := analyze(t, to, exported, "ingest")
	require.Zero(t, code, output)
	_, again := analyze(t, to, "", "export")
	assert.Equal(t, exported, again)
}
