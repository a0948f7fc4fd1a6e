//go:build integration

package main

import (
	"bufio"
	"context"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/auditlake/auditlake/internal/ingest/sample"
)

func TestDemoServesATemporaryLedgerWhateverTheEnvironmentNames(t *testing.T) {
	named, temporary := filepath.Join(t.TempDir(), "ledger"), t.TempDir()
	t.Setenv("AUDITLAKE_STORE", named)
	t.Setenv("AUDITLAKE_READ_TOKEN", "")
	t.Setenv("TMPDIR", temporary)
	ctx, stop := context.WithCancel(t.Context())
	defer stop()
	printed, out := io.Pipe()
	exit := make(chan int, 1)
	go func() {
		exit <- run(ctx, []string{"demo", "--listen", "127.0.0.1:0"}, nil, out, t.Output())
		out.Close()
	}()
	var link string
	for lines := bufio.NewScanner(printed); lines.Scan() && !strings.HasPrefix(lines.Text(), "Stop with"); {
		if rest, found := strings.CutPrefix(lines.Text(), "Web page:"); found {
			link = strings.TrimSpace(rest)
		}
	}
	url, token, found := strings.Cut(link, "#token=")
	require.True(t, found, link)

	page, err := http.Get(url)
	require.NoError(t, err)
	defer page.Body.Close()
	assert.Equal(t, "text/html; charset=utf-8", page.Header.Get("Content-Type"))
	var answer strings.Builder
	assert.Zero(t, run(ctx, []string{"inspect", "--url", url, "--read-token", token, "--run", sample.AmbiguousRunID, "--json"}, nil, &answer, t.Output()))
	assert.Contains(t, answer.String(), "execution_selection_required")

	stop()
	assert.Zero(t, <-exit)
	assert.NoDirExists(t, named)
	left, err := os.ReadDir(temporary)
	require.NoError(t, err)
	assert.Empty(t, left)
}
