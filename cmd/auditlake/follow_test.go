package main

import (
	"context"
	"io"
	"net/http"
	"net/http/httptrace"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/auditlake/auditlake/internal/ingest/follow/followtest"
	"github.com/auditlake/auditlake/internal/objstore/storetest"
	"github.com/auditlake/auditlake/schema"
)

func runFollow(ctx context.Context, args ...string) (code int, stdout, stderr string) {
	var out, diagnostics strings.Builder
	code = run(ctx, append([]string{"follow"}, args...), strings.NewReader(""), &out, &diagnostics)
	return code, out.String(), diagnostics.String()
}

func gatewayWithOneEvent(t *testing.T) (db *followtest.Database, args []string) {
	db = followtest.New(t, filepath.Join(t.TempDir(), "openclaw.sqlite"), time.Now)
	db.Event("run", schema.RunStarted, schema.Started)
	return db, []string{"--store", filepath.Join(t.TempDir(), "ledger"), "--sqlite", db.Path}
}

func TestFollowOnceEndsWithCounts(t *testing.T) {
	db, args := gatewayWithOneEvent(t)
	t.Setenv("AUDITLAKE_GATEWAY", "a variable that --sqlite outranks")
	code, out, diagnostics := runFollow(t.Context(), append(args, "--once")...)
	require.Zero(t, code, diagnostics)
	require.Equal(t, "1 stored, 0 duplicate, 0 expired\n", out)

	db.Event("run", schema.RunFinished, schema.Succeeded)
	db.Event("run", schema.RunFinished, "odd")
	code, out, diagnostics = runFollow(t.Context(), append(args, "--once", "--json")...)
	require.Zero(t, code)
	require.JSONEq(t, `{"stored":1,"duplicate":0,"expired":0,"conflicting":0,"gaps":1,"pruned":0}`, out)
	require.Contains(t, diagnostics, "table=audit_events firstRow=3")
}

func TestFollowNeedsOneUsableSource(t *testing.T) {
	t.Setenv("OPENCLAW_GATEWAY_TOKEN", "")
	for args, want := range map[string]string{
		"":                               "name one source",
		"--sqlite a --gateway b":         "name one source",
		"--gateway b":                    "OPENCLAW_GATEWAY_TOKEN",
		"--gateway b --gateway-token tk": "ws://",
	} {
		code, _, diagnostics := runFollow(t.Context(), strings.Fields(args)...)
		require.Equal(t, exitUsage, code, args)
		require.Contains(t, diagnostics, want)
	}
}

func TestFollowServesMetricsUntilItIsStopped(t *testing.T) {
	_, args := gatewayWithOneEvent(t)
	address := storetest.FreeAddress(t)
	get := func(path string) (status int, body string) {
		response, err := http.Get("http://" + address + path)
		if err != nil {
			return 0, ""
		}
		defer response.Body.Close()
		data, _ := io.ReadAll(response.Body)
		return response.StatusCode, string(data)
	}
	ctx, stop := context.WithCancel(t.Context())
	defer stop()
	ended := make(chan int, 1)
	go func() {
		code, _, _ := runFollow(ctx, append(args, "--listen", address)...)
		ended <- code
	}()
	require.Eventually(t, func() bool {
		_, metrics := get("/metrics")
		return strings.Contains(metrics, "auditlake_writer_stored_total 1\n")
	}, 30*time.Second, 10*time.Millisecond)
	status, _ := get("/readyz")
	require.Equal(t, http.StatusOK, status)
	stop()
	require.Zero(t, <-ended)
}

func TestFollowByURLNeedsOnlyAToken(t *testing.T) {
	db, args := gatewayWithOneEvent(t)
	t.Setenv("AUDITLAKE_WRITE_TOKEN", "a-write-token-for-tests")
	url := serveStore(t, args[1])
	once := func(more ...string) (int, string, string) {
		return runFollow(t.Context(), append([]string{"--url", url, "--sqlite", db.Path, "--once"}, more...)...)
	}
	code, out, diagnostics := once()
	require.Zero(t, code, diagnostics)
	require.Equal(t, "1 stored, 0 duplicate, 0 expired\n", out)

	require.Zero(t, run(t.Context(), []string{"erase", "--store", args[1], "--run", "run"}, nil, io.Discard, io.Discard))
	code, _, diagnostics = once("--origin", "east")
	require.Equal(t, 1, code)
	require.Contains(t, diagnostics, "--renamed")
	_, out, _ = once("--origin", "east", "--renamed")
	require.Equal(t, "0 stored, 0 duplicate, 0 expired\n", out)
	db.Event("next", schema.RunStarted, schema.Started)
	_, out, _ = once("--origin", "east")
	require.Equal(t, "1 stored, 0 duplicate, 0 expired\n", out)
	db.Exec("DELETE FROM audit_events WHERE run_id = 'next'") // so that the table is read again
	_, out, _ = once("--origin", "east")
	require.Equal(t, "0 stored, 0 duplicate, 0 expired\n", out)
	db.Exec("UPDATE audit_events SET sequence = 7")
	once("--origin", "east")
	require.Empty(t, listed(t, "--store", args[1], "--run", "run").Events, "an erased record came back")

	code, _, diagnostics = once("--write-token", "another")
	require.Equal(t, 1, code)
	require.Contains(t, diagnostics, "unauthorized")
}

func TestFollowOnceDoesNotWaitForADeadAddress(t *testing.T) {
	db, _ := gatewayWithOneEvent(t)
	t.Setenv("AUDITLAKE_WRITE_TOKEN", "a-write-token-for-tests")
	for _, scheme := range []string{"http://", "ws://"} {
		var attempts atomic.Int64
		ctx := httptrace.WithClientTrace(t.Context(), &httptrace.ClientTrace{GetConn: func(string) { attempts.Add(1) }})
		code, _, diagnostics := runFollow(ctx, "--url", scheme+storetest.FreeAddress(t), "--sqlite", db.Path, "--once")
		require.Equal(t, exitFailed, code)
		require.Contains(t, diagnostics, "connection refused")
		require.EqualValues(t, 1, attempts.Load())
	}
}
