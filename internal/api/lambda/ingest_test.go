package lambda

import (
	"bytes"
	"compress/gzip"
	"context"
	"encoding/base64"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"os"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/aws/aws-lambda-go/events"
	awslambda "github.com/aws/aws-lambda-go/lambda"
	"github.com/go-json-experiment/json"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/auditlake/auditlake/internal/api/wire"
	"github.com/auditlake/auditlake/internal/ledger"
	"github.com/auditlake/auditlake/internal/ledger/ledgertest"
	"github.com/auditlake/auditlake/internal/objstore"
	"github.com/auditlake/auditlake/internal/objstore/storetest"
	"github.com/auditlake/auditlake/internal/telemetry"
	"github.com/auditlake/auditlake/schema"
	"github.com/auditlake/auditlake/writer"
)

const (
	parameterARN = "arn:aws:ssm:us-east-1:123456789012:parameter/"
	run          = `{"action":"agent.run.started","runId":"run"}`
	message      = `{"action":"message.inbound.processed","status":"succeeded","channel":"sms","actorId":"sender"}`
)

func keyOf(digit string) string { return strings.Repeat(digit, 32) + ":" + strings.Repeat(digit, 64) }

// rig is an ingest function, with a stand-in for SSM.
type rig struct {
	*testing.T
	function   awslambda.Handler
	store      objstore.Store
	clock      *storetest.Clock
	parameters sync.Map
	output     bytes.Buffer
	requests   atomic.Int64
	down       atomic.Bool
}

func newRig(t *testing.T, variables ...string) *rig {
	r := &rig{T: t, clock: storetest.NewClock(), store: storetest.NewMemory(time.Now)}
	r.parameters.Store("token", "first")
	ssm := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, request *http.Request) {
		var input struct{ Name string }
		assert.NoError(t, json.UnmarshalRead(request.Body, &input))
		if value, found := r.parameters.Load(strings.TrimPrefix(input.Name, parameterARN)); found {
			fmt.Fprintf(w, `{"Parameter":{"Value":%q}}`, value)
		} else {
			http.Error(w, `{"__type":"ParameterNotFound"}`, http.StatusBadRequest)
		}
	}))
	t.Cleanup(ssm.Close)
	storetest.UseEndpoint(t, ssm.URL)
	for _, variable := range append([]string{"AUDITLAKE_STORE=" + storetest.Location, "AUDITLAKE_WRITE_TOKEN_ARN=" + parameterARN + "token"}, variables...) {
		name, value, _ := strings.Cut(variable, "=")
		t.Setenv(name, value)
	}

	log := slog.New(slog.NewTextHandler(&r.output, nil))
	f, err := fromEnvironment(t.Context(), log)
	require.NoError(t, err)
	f.telemetry, err = telemetry.New(t.Context(), telemetry.NewCloudWatch(&r.output, "ingest", r.clock.Now), log)
	require.NoError(t, err)
	f.now, f.Store = r.clock.Now, objstore.Intercept(r.store, func(_ context.Context, _ objstore.Op, _ string, send func() error) error {
		if r.requests.Add(1); r.down.Load() {
			return errors.New("the store is down")
		}
		return send()
	})
	r.function = Ingest(f)
	return r
}

func (r *rig) record(token, record string, wantStatus int) string {
	r.Helper()
	return r.post(token, `{"type":"req","id":"1","method":"audit.record","params":{"records":[`+record+`]}}`, wantStatus)
}

func (r *rig) post(token, frame string, wantStatus int) string {
	r.Helper()
	event := events.LambdaFunctionURLRequest{
		RawPath: "/rpc", Headers: map[string]string{"authorization": "Bearer " + token},
		Body: frame,
	}
	event.RequestContext.HTTP.Method = http.MethodPost
	payload, err := json.Marshal(event)
	require.NoError(r, err)
	ctx, cancel := context.WithTimeout(r.Context(), time.Minute)
	defer cancel()
	payload, err = r.function.Invoke(ctx, payload)
	require.NoError(r, err)
	var response events.LambdaFunctionURLResponse
	require.NoError(r, json.Unmarshal(payload, &response))
	require.Equal(r, wantStatus, response.StatusCode, response.Body)
	return response.Body
}

func TestABadTokenMakesNoStoreRequest(t *testing.T) {
	r := newRig(t)
	r.parameters.Store("token", keyOf("a"))
	for _, token := range []string{"wrong", bound(t, keyOf("b"), time.Time{}), bound(t, keyOf("a"), time.Now().Add(-time.Hour))} {
		r.record(token, run, http.StatusUnauthorized)
	}
	assert.Zero(t, r.requests.Load())
}

func bound(t *testing.T, parent string, expires time.Time) string {
	token, err := wire.SignToken(parent, wire.ScopeRecord, []string{"east"}, expires)
	require.NoError(t, err)
	return token
}

func TestABoundTokenWritesAsItsOriginUntilItsParentIsWithdrawn(t *testing.T) {
	r := newRig(t, "AUDITLAKE_ORIGIN=west")
	r.parameters.Store("token", keyOf("a"))
	token := bound(t, keyOf("a"), time.Time{})
	r.record(token, run, http.StatusOK)
	stored := ledgertest.Stored(t, ledger.New(r.store, ledger.Options{}), schema.Activity)
	require.Len(t, stored, 1)
	assert.Equal(t, "east", stored[0].Origin)

	r.parameters.Store("token", keyOf("b"))
	r.clock.Advance(secretsLast)
	r.record(token, run, http.StatusUnauthorized)
}

func TestAGatewayWritesThroughTheFunctionWithItsKey(t *testing.T) {
	r := newRig(t, "AUDITLAKE_MESSAGES=all", "AUDITLAKE_KEY="+keyOf("a"))
	functionURL := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, request *http.Request) {
		frame, _ := io.ReadAll(request.Body)
		_, _ = io.WriteString(w, r.post("first", string(frame), http.StatusOK))
	}))
	defer functionURL.Close()
	for _, gateway := range []struct {
		key    string
		stored int64
	}{{keyOf("b"), 0}, {keyOf("a"), 1}} {
		w, err := writer.Open(t.Context(), writer.Config{
			URL: functionURL.URL, Token: "first", Origin: "east", Key: gateway.key, Messages: writer.MessagesAll, Logger: slog.New(slog.DiscardHandler),
		})
		require.NoError(t, err)
		result, err := w.Append(t.Context(), writer.Event{Action: schema.InboundProcessed, Status: schema.Succeeded, Channel: "sms", ActorID: "sender"})
		require.NoError(t, errors.Join(err, w.Close(t.Context())))
		assert.Equal(t, gateway.stored, result.Stored)
	}
	v, err := ledger.New(r.store, ledger.Options{}).View(t.Context())
	require.NoError(t, err)
	assert.Len(t, v.Origins, 1, "the function is no gateway")
	assert.EqualValues(t, 1, v.Origins["east"].Rejected.Count)
	assert.Empty(t, v.Positions)
}

func TestAGzippedRequestIsStored(t *testing.T) {
	var body bytes.Buffer
	packer := gzip.NewWriter(&body)
	fmt.Fprint(packer, `{"type":"req","id":"1","method":"audit.record","params":{"records":[{"action":"agent.run.started","agentId":"main","runId":"r"}]}}`)
	require.NoError(t, packer.Close())
	answer, err := newRig(t).function.Invoke(t.Context(), fmt.Appendf(nil, `{"rawPath":"/rpc","requestContext":{"http":{"method":"POST"}},
		"headers":{"authorization":"Bearer first","content-encoding":"gzip"},"isBase64Encoded":true,"body":%q}`, base64.StdEncoding.EncodeToString(body.Bytes())))
	require.NoError(t, err)
	assert.Contains(t, string(answer), `\"stored\":1`)
}

func TestCheckpointsEndBeforeTheAnswer(t *testing.T) {
	r := newRig(t)
	for range 200 {
		r.record("first", run, http.StatusOK)
		if checkpoints, _ := r.store.List(t.Context(), "checkpoints/", "", 0); len(checkpoints) > 0 {
			assert.Equal(t, r.requests.Load(), countedRequests(t, r.output.String()), "a request came after the metrics were sent")
			return
		}
	}
	t.Fatal("the function never compacted the log")
}

func countedRequests(t *testing.T, output string) (total int64) {
	for line := range strings.Lines(output) {
		var metric struct {
			Requests int64 `json:"auditlake_store_requests_total"`
		}
		require.NoError(t, json.Unmarshal([]byte(line), &metric))
		total += metric.Requests
	}
	return total
}

func TestRejectedRecordsAreCountedAndLogged(t *testing.T) {
	r := newRig(t)
	for range 3 {
		r.record("first", run+`,{"action":"MARKER","MARKER":1},{"action":"MARKER"}`, http.StatusOK)
	}
	output := r.output.String()
	assert.Equal(t, 3, strings.Count(output, `"cause":"invalid_field","auditlake_records_rejected_total":2}`))
	assert.Equal(t, 1, strings.Count(output, `msg="records rejected" cause=invalid_field field=action records=2`))
	assert.NotContains(t, output, "MARKER")
}

func TestAStoreFailureIsRetryableColdAndWarm(t *testing.T) {
	r := newRig(t)
	for range 2 {
		r.down.Store(true)
		assert.Contains(t, r.record("first", run, http.StatusServiceUnavailable), `"retryable":true`)
		r.down.Store(false)
		assert.Contains(t, r.record("first", run, http.StatusOK), `"stored":1`)
	}
}

func TestAWarmInstanceTakesUpRotatedSecrets(t *testing.T) {
	r := newRig(t, "AUDITLAKE_MESSAGES=all", "AUDITLAKE_KEY_ARN="+parameterARN+"key")
	r.parameters.Store("key", keyOf("a"))
	assert.Contains(t, r.record("first", message, http.StatusOK), `"stored":1`)

	r.parameters.Store("token", "second")
	r.parameters.Store("key", keyOf("b")+"\n"+keyOf("a"))
	r.record("first", run, http.StatusOK)
	r.clock.Advance(secretsLast)
	r.record("first", run, http.StatusUnauthorized)
	r.record("second", run, http.StatusOK)

	require.NoError(t, ledger.New(r.store, ledger.Options{}).RotateKey(t.Context(), strings.Repeat("b", 32), "operator"))
	assert.Contains(t, r.record("second", message, http.StatusOK), `"stored":1`)
}

func TestNoKeyFileIsMade(t *testing.T) {
	home := t.TempDir()
	r := newRig(t, "AUDITLAKE_MESSAGES=all", "HOME="+home, "XDG_CONFIG_HOME="+home)
	assert.Contains(t, r.record("first", message, http.StatusServiceUnavailable), "AUDITLAKE_KEY_ARN")
	files, err := os.ReadDir(home)
	require.NoError(t, err)
	assert.Empty(t, files)
}

func TestASecretThatCannotBeLoadedAdmitsNobody(t *testing.T) {
	for variable, cause := range map[string]string{
		"AUDITLAKE_WRITE_TOKEN_ARN=" + parameterARN + "absent": "ParameterNotFound",
		"AUDITLAKE_WRITE_TOKEN_ARN=first":                      "must be the ARN",
		"AUDITLAKE_WRITE_TOKEN_ARN=":                           "no token is set",
		"AUDITLAKE_WRITE_TOKEN=first":                          "both set",
	} {
		t.Run(cause, func(t *testing.T) {
			r := newRig(t, variable)
			assert.Contains(t, r.record("first", run, http.StatusServiceUnavailable), "UNAVAILABLE")
			assert.Contains(t, r.output.String(), cause)
			assert.NotContains(t, r.output.String(), "first")
			assert.Zero(t, r.requests.Load())
		})
	}
}
