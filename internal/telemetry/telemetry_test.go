package telemetry_test

import (
	"bytes"
	"context"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"os"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	otlp "go.opentelemetry.io/proto/otlp/trace/v1"
	"google.golang.org/protobuf/proto"

	"github.com/auditlake/auditlake/internal/api/rpc"
	"github.com/auditlake/auditlake/internal/api/server"
	"github.com/auditlake/auditlake/internal/api/wire"
	"github.com/auditlake/auditlake/internal/objstore"
	"github.com/auditlake/auditlake/internal/telemetry"
	"github.com/auditlake/auditlake/schema"
)

const (
	marker = "MARKER"
	token  = "good-" + marker
)

// rig is a handler whose list method asks a store for the run, and whose stats method fails.
type rig struct {
	*telemetry.Telemetry
	handler http.Handler
	log     bytes.Buffer
}

// collector receives spans over OTLP.
type collector struct {
	mu       sync.Mutex
	received []byte
}

func TestMain(m *testing.M) {
	for _, variable := range os.Environ() {
		if name, _, _ := strings.Cut(variable, "="); strings.HasPrefix(name, "OTEL_") {
			_ = os.Unsetenv(name)
		}
	}
	m.Run()
}

func collect(t *testing.T) *collector {
	c := new(collector)
	listener := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		c.mu.Lock()
		defer c.mu.Unlock()
		c.received = append(c.received, body...) // protobuf messages merge when joined
	}))
	t.Cleanup(listener.Close)
	t.Setenv("OTEL_EXPORTER_OTLP_ENDPOINT", listener.URL)
	return c
}

func (c *collector) spans(t *testing.T) (spans []*otlp.Span) {
	c.mu.Lock()
	defer c.mu.Unlock()
	var traces otlp.TracesData
	require.NoError(t, proto.Unmarshal(c.received, &traces))
	for _, resource := range traces.ResourceSpans {
		spans = append(spans, resource.ScopeSpans[0].Spans...)
	}
	return spans
}

func newRig(t *testing.T, metrics telemetry.Metrics) *rig {
	r := new(rig)
	log := slog.New(slog.NewTextHandler(&r.log, nil))
	var err error
	r.Telemetry, err = telemetry.New(t.Context(), metrics, log)
	require.NoError(t, err)
	t.Cleanup(func() { assert.NoError(t, r.Close(t.Context())) })
	store := objstore.Intercept(objstore.Folder(t.TempDir()), r.CountStore)
	handler, err := rpc.NewHandler(rpc.Config{Tokens: rpc.Tokens{Read: []string{token}}, Observer: r, Log: log, Methods: map[string]rpc.Method{
		schema.MethodList: rpc.Typed(func(ctx context.Context, params schema.ListParams) (bool, error) {
			_, err := store.Get(ctx, "runs/r"+params.RunID)
			return err == nil, nil
		}),
		schema.MethodStats: func(_ context.Context, dst, _ []byte) ([]byte, error) {
			return dst, &fs.PathError{Op: "open", Path: "/home/" + marker + "/ledger.json", Err: fs.ErrPermission}
		},
		schema.MethodRecord: func(context.Context, []byte, []byte) ([]byte, error) { return nil, errors.New("not reached") },
		schema.MethodSearch: func(_ context.Context, _, params []byte) ([]byte, error) { panic(string(params)) },
	}})
	require.NoError(t, err)
	r.handler = server.NewHandler(server.Config{RPC: handler, Log: log})
	return r
}

func (r *rig) post(path, token, traceparent, frame string) int {
	request := httptest.NewRequest(http.MethodPost, path, strings.NewReader(frame))
	request.Header = http.Header{"Authorization": {"Bearer " + token}, "Traceparent": {traceparent}, "Tracestate": {"k=" + marker}}
	recorder := httptest.NewRecorder()
	r.handler.ServeHTTP(recorder, request)
	return recorder.Code
}

func (r *rig) call(method, params string) {
	r.post("/rpc", token, "", string(wire.AppendRequest(nil, marker, method, []byte(params))))
}

func scrape(metrics *telemetry.Prometheus) string {
	recorder := httptest.NewRecorder()
	metrics.ServeHTTP(recorder, httptest.NewRequest(http.MethodGet, "/metrics", nil))
	return recorder.Body.String()
}

func TestPrometheus(t *testing.T) {
	metrics := telemetry.NewPrometheus()
	r := newRig(t, metrics)
	r.WatchWriter(func() telemetry.WriterStats {
		return telemetry.WriterStats{Pending: 3, OldestPending: 1500 * time.Millisecond, Stored: 5, Duplicate: 6, Dropped: 7}
	})
	for _, method := range []string{schema.MethodList, schema.MethodList, schema.MethodStats, schema.MethodRecord, "other"} {
		r.call(method, "")
	}
	for _, err := range []error{nil, objstore.ErrExists, objstore.ErrChanged, objstore.ErrDenied, context.Canceled, io.EOF} {
		assert.Equal(t, err, r.CountStore(t.Context(), objstore.OpCreate, "key", func() error { return err }))
	}
	assert.Subset(t, strings.Split(scrape(metrics), "\n"), []string{
		`auditlake_rpc_calls_total{method="audit.activity.list",outcome="ok"} 2`,
		`auditlake_rpc_calls_total{method="audit.stats",outcome="unavailable"} 1`,
		`auditlake_rpc_calls_total{method="audit.record",outcome="forbidden"} 1`,
		`auditlake_rpc_calls_total{method="unknown",outcome="invalid"} 1`,
		`auditlake_rpc_duration_seconds_count{method="audit.activity.list",outcome="ok"} 2`,
		`auditlake_store_requests_total{op="get",outcome="not_found"} 2`,
		`auditlake_store_requests_total{op="create",outcome="ok"} 1`,
		`auditlake_store_requests_total{op="create",outcome="conflict"} 2`,
		`auditlake_store_requests_total{op="create",outcome="denied"} 1`,
		`auditlake_store_requests_total{op="create",outcome="cancelled"} 1`,
		`auditlake_store_requests_total{op="create",outcome="error"} 1`,
		`auditlake_writer_queued_records 3`, `auditlake_writer_lag_seconds 1.5`,
		`auditlake_writer_stored_total 5`, `auditlake_writer_duplicates_total 6`, `auditlake_writer_dropped_total 7`,
	})
}

func TestCloudWatchReportsEachInvocationOnce(t *testing.T) {
	var out bytes.Buffer
	r := newRig(t, telemetry.NewCloudWatch(&out, "query", func() time.Time { return time.UnixMilli(1234) }))
	flushed := func() []string {
		defer out.Reset()
		require.NoError(t, r.Flush(t.Context()))
		return strings.Fields(out.String())
	}
	const head = `{"_aws":{"Timestamp":1234,"CloudWatchMetrics":[{"Namespace":"auditlake","Dimensions":`

	r.End(t.Context(), schema.MethodList, telemetry.OutcomeOK, 250*time.Millisecond)
	for range 2 {
		require.NoError(t, r.CountStore(t.Context(), objstore.OpGet, "key", func() error { return nil }))
	}
	assert.Equal(t, []string{
		head + `[["function","method","outcome"]],"Metrics":[{"Name":"auditlake_rpc_calls_total","Unit":"Count"},` +
			`{"Name":"auditlake_rpc_duration_seconds","Unit":"Seconds"}]}]},"function":"query","method":"audit.activity.list","outcome":"ok",` +
			`"auditlake_rpc_calls_total":1,"auditlake_rpc_duration_seconds":0.25}`,
		head + `[["function","op","outcome"]],"Metrics":[{"Name":"auditlake_store_requests_total","Unit":"Count"}]}]},` +
			`"function":"query","op":"get","outcome":"ok","auditlake_store_requests_total":2}`,
	}, flushed())

	var stats telemetry.WriterStats
	r.WatchWriter(func() telemetry.WriterStats { return stats })
	for _, added := range []int64{5, 2} {
		stats.Stored += added
		assert.Contains(t, flushed()[0], fmt.Sprintf(`"auditlake_writer_stored_total":%d}`, added))
	}
	assert.Empty(t, flushed())
}

func TestSpansContinueTheCallersTrace(t *testing.T) {
	collector := collect(t)
	r := newRig(t, telemetry.NewPrometheus())
	parent := func(digit string) string {
		return "00-" + strings.Repeat(digit, 32) + "-" + strings.Repeat(digit, 16) + "-01"
	}
	r.post("/rpc", token, parent("a"), `{"type":"req","id":"1","method":"audit.activity.list"}`)
	r.post("/rpc", token, parent("a"), `{"type":"req","id":"1","method":"audit.stats","traceparent":"`+parent("b")+`"}`)
	r.post("/rpc", token, "nonsense", `{"type":"req","id":"1","method":"other"}`)
	r.post("/rpc", "wrong", parent("a"), `{"type":"req","id":"1","method":"audit.stats"}`)
	require.NoError(t, r.Flush(t.Context()))

	var got []string
	spans := collector.spans(t)
	for _, span := range spans {
		got = append(got, fmt.Sprintf("%s %s %s %x", span.Name, span.Attributes[1].Value.GetStringValue(), span.Status.GetCode(), span.ParentSpanId))
	}
	require.Equal(t, []string{
		"audit.activity.list ok STATUS_CODE_UNSET aaaaaaaaaaaaaaaa",
		"audit.stats unavailable STATUS_CODE_ERROR bbbbbbbbbbbbbbbb",
		"unknown invalid STATUS_CODE_UNSET ",
	}, got)
	assert.Equal(t, strings.Repeat("b", 32), hex.EncodeToString(spans[1].TraceId))
}

func TestTracingThatIsOffCostsNothing(t *testing.T) {
	for name, value := range map[string]string{
		"OTEL_EXPORTER_OTLP_ENDPOINT": "", "OTEL_SDK_DISABLED": "true", "OTEL_TRACES_EXPORTER": "none", "OTEL_EXPORTER_OTLP_PROTOCOL": "grpc",
	} {
		t.Run(name, func(t *testing.T) {
			collect(t)
			t.Setenv(name, value)
			r := newRig(t, telemetry.NewPrometheus())
			assert.Zero(t, testing.AllocsPerRun(100, func() {
				r.End(r.Begin(t.Context(), schema.MethodList, ""), schema.MethodList, telemetry.OutcomeOK, time.Millisecond)
			}))
		})
	}
}

func TestBadTokensReachNothingAndCannotFloodTheLog(t *testing.T) {
	metrics := telemetry.NewPrometheus()
	r := newRig(t, metrics)
	for i := range 10_000 {
		require.Equal(t, http.StatusUnauthorized, r.post("/rpc", fmt.Sprint(marker, i), "", `{"type":"req","id":"1","method":"audit.activity.list"}`))
	}
	figures := scrape(metrics)
	assert.Contains(t, figures, `auditlake_rpc_calls_total{method="unknown",outcome="unauthorized"} 10000`)
	assert.NotContains(t, figures, "audit.activity.list")
	assert.NotContains(t, figures, "auditlake_store_requests_total")
	assert.Contains(t, r.log.String(), `msg="token refused" reason=AUTH_TOKEN_MISMATCH`)
	assert.Less(t, r.log.Len(), 1000)
}

func TestMarkersAppearInNoLogMetricOrSpan(t *testing.T) {
	prometheus, embedded := telemetry.NewPrometheus(), new(bytes.Buffer)
	for metrics, figures := range map[telemetry.Metrics]func() string{
		prometheus: func() string { return scrape(prometheus) },
		telemetry.NewCloudWatch(embedded, "query", time.Now): embedded.String,
	} {
		collector := collect(t)
		r := newRig(t, metrics)
		for _, method := range []string{schema.MethodList, schema.MethodStats, schema.MethodRecord, schema.MethodSearch, marker} {
			for _, params := range []string{`{"runId":"%","agentId":"%"}`, `{"%":1}`, `{"kind":"%"}`, `{"%":%}`} {
				r.call(method, strings.ReplaceAll(params, "%", marker))
			}
		}
		r.post("/rpc?"+marker, token, marker, `{"type":"req","id":"1","method":"audit.activity.list","traceparent":"`+marker+`"}`)
		r.post("/"+marker, token, "", marker)
		r.post("/rpc", marker, "", marker)
		require.NoError(t, r.Flush(t.Context()))

		require.Len(t, collector.spans(t), 21)
		for _, output := range []string{r.log.String(), figures(), string(collector.received)} {
			assert.Contains(t, output, schema.MethodStats)
			assert.NotContains(t, output, marker)
		}
	}
}
