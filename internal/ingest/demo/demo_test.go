package demo_test

import (
	"io/fs"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/auditlake/auditlake/internal/ingest/demo"
	"github.com/auditlake/auditlake/internal/ingest/sample"
	"github.com/auditlake/auditlake/internal/ledger"
	"github.com/auditlake/auditlake/internal/objstore"
	"github.com/auditlake/auditlake/schema"
	"github.com/auditlake/auditlake/writer"
)

var (
	end    = time.Date(2027, 3, 10, 12, 0, 0, 0, time.UTC)
	config = sample.Config{Seed: 1, From: end.AddDate(0, 0, -70), To: end, Events: 600}
)

func names(t *testing.T, folder string) (found []string) {
	require.NoError(t, filepath.WalkDir(folder, func(path string, _ fs.DirEntry, err error) error {
		found = append(found, path)
		return err
	}))
	return found
}

func TestOldDaysLiveOnOnlyAsRollups(t *testing.T) {
	folder := filepath.Join(t.TempDir(), "ledger")
	require.NoError(t, demo.Fill(t.Context(), folder, config))

	store, err := objstore.Open(t.Context(), folder)
	require.NoError(t, err)
	l := ledger.New(store, ledger.Options{Now: func() time.Time { return end }})
	view, err := l.View(t.Context())
	require.NoError(t, err)
	rollups, err := view.Records(t.Context(), schema.Rollups, ledger.Everything)
	require.NoError(t, err)
	var counted, generated int64
	for _, rollup := range rollups {
		counted += *rollup.Count
	}
	parts, err := view.Parts(t.Context(), schema.Activity, ledger.Everything)
	require.NoError(t, err)
	for _, part := range parts {
		assert.Greater(t, part.Day.End(), view.Cutoff())
		if !part.Sealed() {
			counted += int64(part.Rows)
		}
	}
	for item := range sample.Generate(config) {
		if item.IsActivity() {
			generated++
		}
	}
	assert.Equal(t, generated, counted)

	before := names(t, folder)
	require.NoError(t, demo.Fill(t.Context(), folder, sample.Config{Seed: 2, From: config.From, To: end, Events: 100}))
	assert.Equal(t, before, names(t, folder), "a second demo adds nothing")
}

func TestAFolderInUseIsLeftAlone(t *testing.T) {
	withLedger, withFile := filepath.Join(t.TempDir(), "ledger"), t.TempDir()
	w, err := writer.Open(t.Context(), writer.Config{Store: withLedger})
	require.NoError(t, err)
	require.NoError(t, w.Close(t.Context()))
	require.NoError(t, os.WriteFile(filepath.Join(withFile, "notes.txt"), nil, 0o600))
	for _, folder := range []string{withLedger, withFile} {
		before := names(t, folder)
		require.ErrorIs(t, demo.Fill(t.Context(), folder, config), demo.ErrOccupied)
		assert.Equal(t, before, names(t, folder))
	}
}
