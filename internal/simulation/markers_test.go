package simulation

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/go-json-experiment/json/jsontext"
	"github.com/stretchr/testify/require"

	"github.com/auditlake/auditlake/internal/api/client"
	"github.com/auditlake/auditlake/internal/ingest"
	"github.com/auditlake/auditlake/internal/objstore"
	"github.com/auditlake/auditlake/internal/parquet"
	"github.com/auditlake/auditlake/schema"
)

// Both markers must stay out of logs, metrics and spans. One marks metadata that the ledger is meant to store.
const (
	private = "PRIVATE"
	stored  = "STORED"
)

// markedRecords are stored, but for the last two, which are rejected. NOW stands for the time.
var markedRecords = []string{
	`{"action":"agent.run.started","status":"started","runId":"STORED-run","agentId":"STORED-agent","sessionKey":"STORED-session",
	  "sourceId":"PRIVATE-source-1","occurredAt":NOW,"prompt":"PRIVATE prompt","PRIVATE-field":{"nested":["PRIVATE"]}}`,
	`{"action":"tool.action.started","status":"started","runId":"STORED-run","toolName":"STORED_tool","toolCallId":"PRIVATE-call",
	  "sourceId":"PRIVATE-source-2","occurredAt":NOW,"args":{"path":"/home/PRIVATE/notes"}}`,
	`{"action":"tool.action.finished","status":"failed","runId":"STORED-run","toolName":"cat /home/PRIVATE/notes",
	  "sourceId":"PRIVATE-source-3","occurredAt":NOW,"error":"PRIVATE failure","result":"PRIVATE result"}`,
	`{"action":"message.inbound.processed","status":"succeeded","channel":"telegram","conversationKind":"direct","actorId":"PRIVATE-sender",
	  "accountId":"PRIVATE-account","conversationId":"PRIVATE-chat","messageId":"PRIVATE-message","sessionKey":"PRIVATE-session",
	  "sourceId":"PRIVATE-source-4","occurredAt":NOW,"text":"PRIVATE text"}`,
	`{"action":"message.outbound.queued","status":"started","channel":"telegram","conversationKind":"direct","runId":"STORED-run",
	  "targetId":"PRIVATE-target","accountId":"PRIVATE-account","sourceId":"PRIVATE-source-5","occurredAt":NOW,"text":"PRIVATE reply"}`,
	`{"type":"identity","PRIVATE":1,"envelope":{"contextId":"STORED-context","executionId":"STORED-execution","runId":"STORED-run","createdAt":NOW,
	  "runtimeInstanceId":"PRIVATE-runtime","agentId":"STORED-agent","runtime":{"kind":"embedded"},"apiKey":"PRIVATE-key",
	  "ingress":{"kind":"channel","boundary":"channel.inbound","rawSourceRef":"PRIVATE-ingress"},
	  "invoker":{"state":"present","kind":"person","rawPrincipalRef":"PRIVATE-principal"},"applicableGrants":[{"rawGrantRef":"PRIVATE-grant"}]}}`,
	`{"type":"approval","event":{"id":"STORED-approval","kind":"exec","status":"allowed","decision":"allow-once","terminalReason":"user",
	  "runId":"STORED-run","occurredAt":NOW,"command":"rm PRIVATE"}}`,
	`{"action":"PRIVATE action","occurredAt":NOW}`,
	`{"action":"agent.run.finished","status":"PRIVATE status","runId":"PRIVATE-run","occurredAt":"PRIVATE time"}`,
}

// collector keeps the OTLP requests that it is sent. Protocol buffers leave text as it is.
type collector struct {
	mu    sync.Mutex
	spans strings.Builder
}

func (c *collector) ServeHTTP(_ http.ResponseWriter, r *http.Request) {
	c.mu.Lock()
	defer c.mu.Unlock()
	_, _ = io.Copy(&c.spans, r.Body)
}

func TestMarkersReachNoLogMetricSpanOrObject(t *testing.T) {
	var traces collector
	collecting := httptest.NewServer(&traces)
	defer collecting.Close()
	folder := filepath.Join(t.TempDir(), "PRIVATE-path", "ledger")
	p := build(t, folder, "OTEL_EXPORTER_OTLP_ENDPOINT="+collecting.URL)
	s, err := p.serve(t.Context(), "--write-token", writeToken, "--messages", "all", "--execution-identity", "--maintenance", "off")
	require.NoError(t, err)

	t.Run("10,000 bad tokens make no store request", func(t *testing.T) { sendBadTokens(t, s) })
	records := strings.ReplaceAll(strings.Join(markedRecords, ","), "NOW", fmt.Sprint(time.Now().Add(-day).UnixMilli()))
	for _, url := range []string{s.url, strings.Replace(s.url, "http", "ws", 1)} {
		plantMarkers(t, url, records)
	}
	objects := decodeAll(t, folder)
	out, err := p.command(t.Context(), "maintain", "--publish-after", "1s").CombinedOutput()
	require.NoError(t, err, "%s", out)
	objects += decodeAll(t, folder)
	breakStore(t, s, folder)

	metrics := s.scrape(t)
	log, _ := s.stop() // it cannot write its last checkpoint
	collecting.Close()
	spans := traces.spans.String()
	require.Contains(t, metrics, schema.MethodRecord)
	require.Contains(t, spans, schema.MethodRecord)
	require.Contains(t, log, "level=")
	require.Less(t, len(log), 10_000, "the log is bounded")
	for name, text := range map[string]string{"log": log, "metrics": metrics, "spans": spans} {
		requireNoMarker(t, name, text, private, stored)
	}
	for _, kept := range []string{"STORED_tool", "STORED-context", "STORED-approval", string(schema.Progress) + "/"} {
		require.Contains(t, objects, kept)
	}
	key, err := os.ReadFile(folder + ".key")
	require.NoError(t, err)
	secret := strings.TrimSpace(string(key[strings.LastIndex(string(key), ":")+1:]))
	requireNoMarker(t, "objects", objects, private, secret)
	requireNoMarker(t, "telemetry", log+metrics+spans, secret)
}

func requireNoMarker(t *testing.T, name, text string, markers ...string) {
	t.Helper()
	for _, marker := range markers {
		if at := strings.Index(text, marker); at >= 0 {
			t.Errorf("a marker is in the %s: %q", name, text[max(0, at-200):min(len(text), at+100)])
		}
	}
}

func sendBadTokens(t *testing.T, s *server) {
	const storeRequests, calls = "auditlake_store_requests_total", 10_000
	before := s.scrape(t)
	require.Positive(t, total(t, before, storeRequests), "the counter works")
	for i := range calls {
		request, err := http.NewRequestWithContext(t.Context(), http.MethodPost, s.url+"/rpc?PRIVATE",
			strings.NewReader(`{"type":"req","id":"PRIVATE","method":"audit.activity.list","params":{"runId":"PRIVATE"}}`))
		require.NoError(t, err)
		request.Header.Set("Authorization", fmt.Sprint("Bearer PRIVATE-bad-token-", i))
		request.Header.Set("User-Agent", private)
		response, err := http.DefaultClient.Do(request)
		require.NoError(t, err)
		_, _ = io.Copy(io.Discard, response.Body)
		require.NoError(t, response.Body.Close())
		require.Equal(t, http.StatusUnauthorized, response.StatusCode)
	}
	after := s.scrape(t)
	require.EqualValues(t, calls, total(t, after, "auditlake_rpc_calls_total"))
	require.Equal(t, total(t, before, storeRequests), total(t, after, storeRequests))
}

func plantMarkers(t *testing.T, url, records string) {
	t.Helper()
	call := func(token, method, params string, result any) error {
		c, err := client.New(url, token)
		require.NoError(t, err)
		defer c.Close()
		return c.Call(t.Context(), method, jsontext.Value(params), result)
	}
	var answer ingest.Answer
	require.NoError(t, call(writeToken, schema.MethodRecord, `{"origin":"STORED-origin","records":[`+records+`]}`, &answer))
	require.Len(t, answer.Rejected, 2)
	require.EqualValues(t, len(markedRecords)-2, answer.Stored+answer.Duplicate)

	for _, c := range []struct {
		token, method, params string
		ok                    bool
	}{
		{readToken, schema.MethodList, `{"runId":"STORED-run"}`, true},
		{readToken, schema.MethodLegacyList, `{"agentId":"PRIVATE-filter","sessionKey":"PRIVATE-filter"}`, true},
		{readToken, schema.MethodSearch, `{"toolName":"PRIVATE-filter","origin":"PRIVATE-filter"}`, true},
		{readToken, schema.MethodStats, `{"agentId":"PRIVATE-filter"}`, true},
		{readToken, schema.MethodInspect, `{"runId":"STORED-run"}`, true},
		{readToken, schema.MethodInspect, `{"executionId":"PRIVATE-filter"}`, true},
		{readToken, schema.MethodList, `{"cursor":"PRIVATE-cursor"}`, false},
		{readToken, schema.MethodList, `{"status":"PRIVATE-status","PRIVATE-parameter":1}`, false},
		{readToken, "PRIVATE.method", `{}`, false},
		{readToken, schema.MethodRecord, `{"records":[` + records + `]}`, false},
		{writeToken, schema.MethodList, `{"runId":"PRIVATE-filter"}`, false},
		{"PRIVATE-bad-token", "PRIVATE.method", `{}`, false},
	} {
		err := call(c.token, c.method, c.params, new(jsontext.Value))
		require.Equal(t, c.ok, err == nil, "%s %s: %v", c.method, c.params, err)
	}
}

// breakStore makes a read and a write fail in the file system, whose errors name paths.
func breakStore(t *testing.T, s *server, folder string) {
	t.Helper()
	commits, err := os.ReadDir(filepath.Join(folder, "log"))
	require.NoError(t, err)
	require.NoError(t, os.MkdirAll(filepath.Join(folder, logKey(int64(len(commits)+1)), "in the way"), 0o750))
	require.NoError(t, os.RemoveAll(filepath.Join(folder, "checkpoints")))
	require.NoError(t, os.Symlink("checkpoints", filepath.Join(folder, "checkpoints")))
	ctx, stop := context.WithCancel(t.Context())
	var calls sync.WaitGroup
	defer calls.Wait()
	defer stop()
	calls.Go(func() { _ = s.reader.Call(ctx, schema.MethodList, schema.LegacyListParams{}, new(jsontext.Value)) })
	calls.Go(func() {
		record := jsontext.Value(`{"records":[{"action":"agent.run.started","status":"started","runId":"STORED-late"}]}`)
		_ = s.writer.Call(ctx, schema.MethodRecord, record, new(jsontext.Value))
	})
	for _, method := range []string{schema.MethodList, schema.MethodRecord} {
		for deadline := time.Now().Add(time.Minute); total(t, s.scrape(t), "auditlake_rpc_calls_total", method, "unavailable") == 0; {
			require.True(t, time.Now().Before(deadline), "%s never failed", method)
			time.Sleep(10 * time.Millisecond)
		}
	}
}

// decodeAll returns every key and object of a store, and the text of each row, which compression could hide.
func decodeAll(t *testing.T, folder string) string {
	t.Helper()
	store := objstore.Folder(folder)
	objects, err := store.List(t.Context(), "", "", 0)
	require.NoError(t, err)
	var all strings.Builder
	for _, object := range objects {
		data, err := store.Get(t.Context(), object.Key)
		require.NoError(t, err)
		if fmt.Fprintln(&all, object.Key, string(data)); strings.HasSuffix(object.Key, ".parquet") {
			rows, _, err := parquet.Decode(data, "")
			require.NoError(t, err)
			for _, r := range rows.Records() {
				fmt.Fprintln(&all, *r)
			}
		}
	}
	return all.String()
}
