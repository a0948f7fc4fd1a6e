//go:build integration

package e2e

import (
	"archive/zip"
	"bytes"
	"debug/buildinfo"
	"debug/elf"
	"fmt"
	"io"
	"io/fs"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"runtime/debug"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/aws/aws-sdk-go-v2/service/secretsmanager"
	"github.com/go-json-experiment/json"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/auditlake/auditlake/internal/api/wire"
	"github.com/auditlake/auditlake/localstack/stack"
	"github.com/auditlake/auditlake/schema"
	"github.com/auditlake/auditlake/writer"
)

func emulate(t *testing.T, function string, variables ...string) *stack.Instance {
	t.Helper()
	instance, err := deployed.Emulate(t.Context(), function, variables...)
	require.NoError(t, err)
	t.Cleanup(func() {
		if instance.Stop(); t.Failed() {
			t.Logf("%s:\n%s", function, logOf(t, instance))
		}
	})
	return instance
}

func logOf(t *testing.T, instance *stack.Instance) string {
	t.Helper()
	log, err := os.ReadFile(instance.Log)
	require.NoError(t, err)
	return string(log)
}

// ownStore gives a test an empty ledger beside the module's.
func ownStore(t *testing.T) string {
	return "AUDITLAKE_STORE=" + deployed.Module().Store + "-" + t.Name()
}

// post sends one frame, with no retry.
func post[P any](t *testing.T, instance *stack.Instance, token, method string, params P) (status int, answer wire.Response) {
	t.Helper()
	encoded, err := json.Marshal(params)
	require.NoError(t, err)
	request, err := http.NewRequestWithContext(t.Context(), http.MethodPost, instance.URL+"rpc", bytes.NewReader(wire.AppendRequest(nil, "1", method, encoded)))
	require.NoError(t, err)
	request.Header.Set("Authorization", "Bearer "+token)
	response, err := http.DefaultClient.Do(request)
	require.NoError(t, err)
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	require.NoError(t, err)
	require.NoError(t, json.Unmarshal(body, &answer), "%s", body)
	return response.StatusCode, answer
}

type batch struct {
	Records []writer.Event `json:"records"`
}

// runs returns the starts of the runs named prefix+from and up.
func runs(prefix string, from, count int, at time.Time) (b batch) {
	for i := range count {
		id := fmt.Sprint(prefix, from+i)
		b.Records = append(b.Records, writer.Event{SourceID: id, RunID: id, AgentID: "main", Action: schema.RunStarted, OccurredAt: schema.MillisOf(at)})
	}
	return b
}

func record(t *testing.T, ingest *stack.Instance, b batch) {
	t.Helper()
	_, answer := post(t, ingest, secret(t, "write_token"), schema.MethodRecord, b)
	require.Nil(t, answer.Error)
	require.Contains(t, string(answer.Payload), fmt.Sprintf(`"stored":%d,`, len(b.Records)))
}

func list(t *testing.T, query *stack.Instance, params schema.LegacyListParams) (page schema.ListResult) {
	t.Helper()
	_, answer := post(t, query, secret(t, "read_token"), schema.MethodList, params)
	require.Nil(t, answer.Error)
	require.NoError(t, json.Unmarshal(answer.Payload, &page))
	return page
}

func maintain(t *testing.T, instance *stack.Instance) {
	t.Helper()
	_, err := instance.Invoke([]byte(`{"source":"aws.events","detail-type":"Scheduled Event","detail":{}}`))
	require.NoError(t, err)
}

func TestTourIngestsListsInspectsAndMaintains(t *testing.T) {
	for _, text := range []string{"tool.action.finished", "tour-execution", `"published":`} {
		assert.Contains(t, tour, text)
	}
	assert.NotContains(t, tour, "+15550100", "a raw platform id")
}

func TestZipsNeedNothingFromTheRuntime(t *testing.T) {
	for _, name := range []string{"query", "ingest", "maintain"} {
		archive, err := zip.OpenReader(filepath.Join(deployed.Folder, "dist", name+".zip"))
		require.NoError(t, err)
		defer archive.Close()
		program, err := fs.ReadFile(archive, "bootstrap")
		require.NoError(t, err)

		file, err := elf.NewFile(bytes.NewReader(program))
		require.NoError(t, err)
		libraries, err := file.ImportedLibraries()
		require.NoError(t, err)
		assert.Empty(t, libraries, name)

		build, err := buildinfo.Read(bytes.NewReader(program))
		require.NoError(t, err)
		assert.Equal(t, name == "query", slices.ContainsFunc(build.Deps, func(m *debug.Module) bool { return strings.Contains(m.Path, "duckdb") }), name)
	}
}

func TestTwoInstancesShareOneCursorChain(t *testing.T) {
	t.Parallel()
	store := ownStore(t)
	queries := []*stack.Instance{emulate(t, "query", store), emulate(t, "query", store)}
	ingests := []*stack.Instance{emulate(t, "ingest", store), emulate(t, "ingest", store)}
	maintainer := emulate(t, "maintain", store)
	maintain(t, maintainer)
	require.Empty(t, list(t, queries[0], schema.LegacyListParams{}).Events, "a store with no ledger is empty")

	written := 0
	write := func(turn, count int) {
		// Records of earlier days are published by the next maintenance, so the chain's rows move between files.
		record(t, ingests[turn%2], runs("run-", written+1, count, time.Now().AddDate(0, 0, -turn%3)))
		written += count
	}
	for turn := range 10 {
		write(turn, 20)
	}

	next, cursor := written, ""
	for turn := 0; turn == 0 || cursor != ""; turn++ {
		page := list(t, queries[turn%2], schema.LegacyListParams{Limit: 17, Cursor: cursor})
		for _, event := range page.Events {
			require.EqualValues(t, next, event.Sequence)
			require.Equal(t, fmt.Sprint("run-", next), event.RunID)
			next--
		}
		cursor = page.NextCursor

		write(turn, 3)
		newest := list(t, queries[turn%2], schema.LegacyListParams{Limit: 1}).Events
		require.EqualValues(t, written, newest[0].Sequence, "an acknowledged record is visible at once")
		if turn%4 == 1 {
			maintain(t, maintainer)
		}
	}
	assert.Zero(t, next, "the chain ended early")
}

func TestABadTokenMakesNoStoreRequestOnAColdStart(t *testing.T) {
	t.Parallel()
	for function, other := range map[string]struct{ method, token string }{
		"query": {schema.MethodList, "write_token"}, "ingest": {schema.MethodRecord, "read_token"},
	} {
		g := newGuard(t, rolePolicy(t, function))
		instance := emulate(t, function, "AWS_ENDPOINT_URL="+g.URL)
		for _, token := range []string{"", "wrong", secret(t, other.token)} {
			status, _ := post(t, instance, token, other.method, struct{}{})
			assert.Equal(t, http.StatusUnauthorized, status)
		}
		assert.Equal(t, []string{"ssm:GetParameter"}, g.kinds())
		log := logOf(t, instance)
		assert.Contains(t, log, `"outcome":"unauthorized"`, "the embedded metric")
		assert.NotContains(t, log, secret(t, other.token))
	}
}

func TestAStalledStoreIsRetryableBeforeTheDeadline(t *testing.T) {
	t.Parallel()
	stalled := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) { <-r.Context().Done() }))
	t.Cleanup(stalled.Close)
	variables := []string{"AWS_ENDPOINT_URL_S3=" + stalled.URL, "AWS_LAMBDA_FUNCTION_TIMEOUT=6"}
	unavailable := func(status int, answer wire.Response) {
		require.Equal(t, http.StatusServiceUnavailable, status)
		assert.Equal(t, wire.CodeUnavailable, answer.Error.Code)
		assert.True(t, answer.Error.Retryable)
	}
	unavailable(post(t, emulate(t, "query", variables...), secret(t, "read_token"), schema.MethodList, struct{}{}))
	unavailable(post(t, emulate(t, "ingest", variables...), secret(t, "write_token"), schema.MethodRecord, runs("run-", 1, 1, time.Now())))
	_, err := emulate(t, "maintain", variables...).Invoke([]byte("{}"))
	assert.ErrorContains(t, err, "deadline exceeded", "a failed invocation is what the alarm counts")
}

func TestQueryServesThePageWithoutTheStore(t *testing.T) {
	t.Parallel()
	g := newGuard(t, rolePolicy(t, "query"))
	response, err := http.Get(emulate(t, "query", "AWS_ENDPOINT_URL="+g.URL).URL)
	require.NoError(t, err)
	defer response.Body.Close()
	assert.Equal(t, http.StatusOK, response.StatusCode)
	assert.Contains(t, response.Header.Get("Content-Type"), "text/html")
	assert.Equal(t, []string{"ssm:GetParameter"}, g.kinds())
}

func TestTokensFromSecretsManager(t *testing.T) {
	t.Parallel()
	made, err := secretsmanager.NewFromConfig(deployed.AWS()).CreateSecret(t.Context(), &secretsmanager.CreateSecretInput{
		Name: new(deployed.Module().FunctionNames["query"]), SecretString: new("new-token,old-token\n"),
	})
	require.NoError(t, err)
	query := emulate(t, "query", ownStore(t), "AUDITLAKE_READ_TOKEN_ARN="+*made.ARN)
	for token, want := range map[string]int{"new-token": http.StatusOK, "old-token": http.StatusOK, secret(t, "read_token"): http.StatusUnauthorized} {
		status, _ := post(t, query, token, schema.MethodList, struct{}{})
		assert.Equal(t, want, status)
	}
}
