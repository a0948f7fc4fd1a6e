package ingest_test

import (
	"context"
	"fmt"
	"net/http/httptest"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/auditlake/auditlake/internal/api/client"
	"github.com/auditlake/auditlake/internal/api/rpc"
	"github.com/auditlake/auditlake/internal/api/server"
	"github.com/auditlake/auditlake/internal/ingest"
	"github.com/auditlake/auditlake/internal/telemetry"
	"github.com/auditlake/auditlake/schema"
	"github.com/auditlake/auditlake/writer"
)

func unobserved(telemetry.Cause, string, int) {}

func TestTheMethodAnswersForEachRecord(t *testing.T) {
	r := newRig(t)
	const undated = `{"action":"agent.run.started","runId":"now","prompt":"\ud83d"}`
	params := `{"origin":"east","records":[` + raw("1") + `,7,` + raw("1") + `,{"action":"agent.run.started"},` + undated + `,` + undated + `]}`
	answer, err := rpc.Recording(r, unobserved)(t.Context(), nil, []byte(params))
	require.NoError(t, err)
	assert.JSONEq(t, `{"stored":3,"duplicate":1,"expired":0,"ignored":0,"leftOut":{"disabled":0,"messages":0,"executionIdentity":0},
		"droppedFields":["prompt"],
		"rejected":[{"index":1,"message":"expected a JSON object"},{"index":3,"field":"runId","message":"is required"}]}`, string(answer))
	assert.Equal(t, "east", r.stored(schema.Activity)[0].Origin)
}

func TestRejectionsAreObservedByCause(t *testing.T) {
	identity := strings.Split(everyForm, "\n")[6]
	records := []string{
		`7`, `{"action":"agent.run.started","runId":"CONTENT","runId":"r"}`, raw(""), raw(" "), `{"action":"CONTENT"}`, raw("good"),
		`{"type":"agent","event":{"data":{"endedAt":"CONTENT"}}}`, `{"action":"agent.run.started","runId":"r","occurredAt":1798891200}`,
		identity, strings.Replace(identity, `"agentId":"a"`, `"agentId":"b"`, 1),
	}
	var seen []string
	method := rpc.Recording(newRig(t), func(cause telemetry.Cause, field string, records int) {
		seen = append(seen, fmt.Sprintf("%d %s %s", records, cause, field))
	})
	_, err := method(t.Context(), nil, []byte(`{"records":[`+strings.Join(records, ",")+`]}`))
	require.NoError(t, err)
	assert.ElementsMatch(t, []string{"2 malformed ", "2 missing_field runId", "1 invalid_field action", "2 invalid_time data", "1 conflict "}, seen)
}

func TestTheMethodRefusesBadParameters(t *testing.T) {
	method := rpc.Recording(newRig(t), unobserved)
	for params, field := range map[string]string{
		``: "records", `{"records":{}}`: "records", `{"events":[]}`: "events", `{"records":[],"origin":1}`: "origin",
		`{"records":[` + strings.Repeat("{},", ingest.MaxCallRecords) + `{}]}`: "records",
	} {
		_, err := method(t.Context(), nil, []byte(params))
		var invalid *schema.FieldError
		require.ErrorAs(t, err, &invalid)
		assert.Equal(t, field, invalid.Field)
	}
}

func TestARemoteLoadStoresWhatALocalOneDoes(t *testing.T) {
	local, far := newRig(t), newRig(t)
	calls := 0
	handler, err := rpc.NewHandler(rpc.Config{Tokens: rpc.Tokens{Write: []string{"a-write-token-for-tests"}}, Methods: map[string]rpc.Method{
		schema.MethodRecord: func(ctx context.Context, dst, params []byte) ([]byte, error) {
			calls++
			assert.False(t, strings.Contains(string(params), "CONTENT"), "content must not leave the machine")
			return rpc.Recording(far, unobserved)(ctx, dst, params)
		},
	}})
	require.NoError(t, err)
	endpoint := httptest.NewServer(server.NewHandler(server.Config{RPC: handler}))
	defer endpoint.Close()
	remote, err := client.New(endpoint.URL, "a-write-token-for-tests")
	require.NoError(t, err)
	defer remote.Close()

	var large strings.Builder
	for n := range 1200 {
		large.WriteString(lines(raw(strconv.Itoa(n) + strings.Repeat("x", 4000))))
	}
	files := []string{everyForm + untidy, large.String() + raw("")}
	want, wantFaults := local.load(files...)
	got, faults := load(t, ingest.Endpoint{Client: remote}, files...)
	assert.Equal(t, want, got)
	assert.Equal(t, writer.Replaced{ToolName: 2, ReasonCode: 1}, got.Replaced)
	assert.Equal(t, []string{"b:1201: runId: is required"}, faults)
	assert.Equal(t, wantFaults, faults)
	assert.Greater(t, calls, 1)
	for _, family := range []schema.Family{schema.Activity, schema.Executions, schema.Decisions} {
		assert.True(t, assert.ObjectsAreEqual(local.stored(family), far.stored(family)), family)
	}
	again, _ := far.load(files...)
	assert.Equal(t, writer.Counts{Duplicate: want.Stored}, again.Counts.Counts)
}

func FuzzMethod(f *testing.F) {
	for line := range strings.Lines(everyForm) {
		f.Add([]byte(`{"records":[` + line + `]}`))
	}
	f.Add([]byte(`{"records":[{"action":"agent.run.started","runId":{"CONTENT":1,"CONTENT":2}},{"CONTENT":1,"CONTENT":2}]}`))
	r := newRig(f)
	f.Fuzz(func(t *testing.T, params []byte) {
		method := rpc.Recording(r, func(_ telemetry.Cause, field string, _ int) { require.Regexp(t, `^([a-z][A-Za-z_]*)?$`, field) })
		if _, err := method(t.Context(), nil, params); err != nil {
			var invalid *schema.FieldError
			require.ErrorAs(t, err, &invalid, "bad input must never look like a store failure")
		}
	})
}
