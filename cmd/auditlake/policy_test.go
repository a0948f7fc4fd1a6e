package main

import (
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestNoSettingShortensTheRetention(t *testing.T) {
	t.Setenv("AUDITLAKE_STORE", filepath.Join(t.TempDir(), "ledger"))
	succeed(t, finishedRuns(480), "ingest", "--retention", "60d")
	t.Setenv("AUDITLAKE_RETENTION", "3d")
	for _, args := range [][]string{{"ingest"}, {"maintain"}, {"erase", "--run", "nobody"}, {"list"}, {"status"}, {"sql", "SELECT 1"}} {
		done := auditlake(t.Context(), finishedRuns(1), args...)
		require.Zero(t, done.code, done.stderr)
		assert.Equal(t, 1, strings.Count(done.stderr, "auditlake policy"), args)
	}
	refuse(t, exitUsage, "ambiguous", "maintain", "--retention", "6M")
	assert.Contains(t, succeed(t, "", "policy"), "60d")
	assert.Len(t, listed(t, "--run", "run-479").Events, 1)
}

func TestPolicyAsksBeforeItShortensAndWaitsBeforeItDeletes(t *testing.T) {
	t.Setenv("AUDITLAKE_STORE", filepath.Join(t.TempDir(), "ledger"))
	records := finishedRuns(480)
	succeed(t, records, "ingest")
	oldest := func() int { return len(listed(t, "--run", "run-479").Events) }

	refuse(t, exitFailed, "from 30d to 3d removes 408 records", "policy", "--retention", "3d")
	assert.Equal(t, 1, oldest())
	assert.Contains(t, succeed(t, "", "policy", "--retention", "3d", "--yes"), "brings them back")
	assert.Contains(t, auditlake(t.Context(), "", "maintain").stderr, "not deleted yet")
	assert.Zero(t, oldest())
	succeed(t, "", "policy", "--retention", "90d", "--by", "second thoughts")
	assert.Equal(t, 1, oldest())
	assert.Regexp(t, `admin.policy.changed +second thoughts +0 +from_3d 90d`, succeed(t, "", "status"))

	before := succeed(t, "", "stats")
	succeed(t, "", "policy", "--retention", "3d", "--yes", "--delete-now")
	succeed(t, "", "policy", "--retention", "90d")
	assert.Zero(t, oldest())
	assert.Contains(t, succeed(t, records, "ingest"), "0 stored")
	assert.Contains(t, auditlake(t.Context(), "", "sql", "--after", "60d", "SELECT 1").stderr, "deleted under a shorter policy")
	assert.Empty(t, auditlake(t.Context(), "", "sql", "--after", "1d", "SELECT 1").stderr)
	assert.Equal(t, before, succeed(t, "", "stats"))
	succeed(t, "", "verify")
}
