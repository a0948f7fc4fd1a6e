package main

import (
	"context"
	"io"
	"net"
	"testing"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/auditlake/auditlake/internal/objstore/storetest"
	"github.com/auditlake/auditlake/schema"
	"github.com/auditlake/auditlake/writer"
)

// serveStore runs auditlake serve until the test ends, and returns its URL once it listens.
func serveStore(t *testing.T, store string) string {
	address := storetest.FreeAddress(t)
	ctx, stop := context.WithCancel(context.Background())
	ended := make(chan int, 1)
	go func() {
		ended <- run(ctx, []string{"serve", "--store", store, "--listen", address}, nil, io.Discard, io.Discard)
	}()
	t.Cleanup(func() {
		stop()
		assert.Zero(t, <-ended)
	})
	require.Eventually(t, func() bool {
		connection, err := net.Dial("tcp", address)
		return err == nil && connection.Close() == nil
	}, 30*time.Second, 10*time.Millisecond)
	return "http://" + address
}

func TestStatusTellsADeadGatewayFromAnIdleOne(t *testing.T) {
	store := t.TempDir()
	for origin, ago := range map[string]time.Duration{"dead": time.Hour, "idle": time.Minute, "": time.Hour} {
		w, err := writer.Open(t.Context(), writer.Config{Store: store, Origin: origin, Now: func() time.Time { return time.Now().Add(-ago) }})
		require.NoError(t, err)
		_, err = w.Append(t.Context(), writer.Event{Action: schema.RunStarted, RunID: "run-1"}, writer.Event{}, writer.Gap{ID: "g", Cause: "pruned", Rows: 12})
		require.NoError(t, err)
		require.NoError(t, w.Close(t.Context()))
	}
	succeed(t, finishedRuns(1), "ingest", "--store", store, "--origin", "import")
	t.Setenv("AUDITLAKE_READ_TOKEN", "a-read-token-for-tests")
	url := serveStore(t, store)

	refuse(t, exitFailed, `has not heard from the origin "west"`, "retire", "--store", store, "--origin", "west")
	refuse(t, exitUsage, "no-origin", "retire", "--store", store)
	assert.Equal(t, "Retired (none)\n", succeed(t, "", "retire", "--store", store, "--no-origin", "--by", "operator"))
	for flag, place := range map[string]string{"--store": store, "--url": url} {
		assert.Regexp(t, `ORIGIN +STATE +LAST RECORD +LAST HEARD +DROPPED +MISSED +REJECTED +INTERRUPTED
\(none\) +retired .*
dead +silent +20\S+ +20\S+ +0 +12 +1 +0
idle +alive .*
import +unwatched .*`, succeed(t, "", "status", flag, place))
		var result schema.OriginsResult
		require.NoError(t, json.Unmarshal([]byte(succeed(t, "", "status", flag, place, "--json")), &result))
		require.Len(t, result.Origins, 4)
		assert.EqualValues(t, 12, result.Origins[1].Missed.Count)
	}
	assert.Regexp(t, `admin.records.missed +\S+ +12 +pruned +dead`, succeed(t, "", "status", "--store", store))
}
