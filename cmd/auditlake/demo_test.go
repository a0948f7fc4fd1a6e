package main

import (
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestDemoRefusesABucketAndAFolderInUse(t *testing.T) {
	used := t.TempDir()
	require.NoError(t, os.WriteFile(filepath.Join(used, "notes.txt"), nil, 0o600))
	for store, want := range map[string]string{used: "new or empty folder", "s3://bucket/audit": "not a path"} {
		var complaint strings.Builder
		assert.Equal(t, exitUsage, run(t.Context(), []string{"demo", "--store", store, "--listen", "127.0.0.1:0"}, nil, io.Discard, &complaint))
		assert.Contains(t, complaint.String(), want)
	}
}
