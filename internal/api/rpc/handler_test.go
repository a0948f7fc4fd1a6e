package rpc_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/auditlake/auditlake/internal/api/rpc"
	"github.com/auditlake/auditlake/internal/api/wire"
	"github.com/auditlake/auditlake/internal/telemetry"
	"github.com/auditlake/auditlake/schema"
)

var (
	reader   = []wire.Scope{wire.ScopeRead}
	recorder = []wire.Scope{wire.ScopeRecord}
)

func failing(err error) rpc.Method {
	return func(_ context.Context, dst, _ []byte) ([]byte, error) { return append(dst, `{"half":`...), err }
}

var empty rpc.Method = func(_ context.Context, dst, _ []byte) ([]byte, error) { return append(dst, "{}"...), nil }

func newHandler(t testing.TB) (*rpc.Handler, *bytes.Buffer) {
	var log bytes.Buffer
	handler, err := rpc.NewHandler(rpc.Config{
		Tokens: rpc.Tokens{Read: []string{"old", " new ", "", "both"}, Write: []string{"write", "both", "both"}},
		Log:    slog.New(slog.NewTextHandler(&log, nil)),
		Methods: map[string]rpc.Method{
			schema.MethodList:   rpc.Typed(func(_ context.Context, params schema.ListParams) (schema.ListParams, error) { return params, nil }),
			schema.MethodRecord: empty,
			"refusing":          failing(fmt.Errorf("wrapped: %w", &wire.Error{Code: "NOT_PAIRED", Message: "pair first"})),
			"failing":           failing(fmt.Errorf("get log/7: %w", &fs.PathError{Op: "open", Path: "/private/log/7", Err: errors.New("bad disk")})),
			"panicking":         func(context.Context, []byte, []byte) ([]byte, error) { panic("private") },
		},
	})
	require.NoError(t, err)
	return handler, &log
}

func TestHandle(t *testing.T) {
	handler, log := newHandler(t)
	invalid := func(message string) string {
		return `false,"error":{"code":"INVALID_REQUEST","message":"` + message + `"}`
	}
	forbidden := func(scope string) string {
		return strings.ReplaceAll(`false,"error":{"code":"FORBIDDEN","message":"missing scope: %",`+
			`"details":{"code":"MISSING_SCOPE","missingScope":"%","requiredScopes":["%"]}}`, "%", scope)
	}
	for _, test := range []struct {
		method, params string
		scopes         []wire.Scope
		outcome        telemetry.Outcome
		answer         string
	}{
		{schema.MethodList, `{"runId":" r "}`, reader, telemetry.OutcomeOK, `true,"payload":{"runId":"r","limit":100}`},
		{schema.MethodList, ``, reader, telemetry.OutcomeOK, `true,"payload":{"limit":100}`},
		{schema.MethodRecord, `{}`, recorder, telemetry.OutcomeOK, `true,"payload":{}`},
		{schema.MethodList, `{"limit":501}`, reader, telemetry.OutcomeInvalid, invalid("invalid audit.activity.list params: limit: must be from 1 to 500")},
		{schema.MethodList, `{"limit":501}`, recorder, telemetry.OutcomeForbidden, forbidden("operator.read")},
		{schema.MethodRecord, `{}`, reader, telemetry.OutcomeForbidden, forbidden("audit.record")},
		{schema.MethodStats, `{}`, nil, telemetry.OutcomeInvalid, invalid("unknown method: audit.stats")},
		{strings.Repeat("€", 80), `{}`, reader, telemetry.OutcomeInvalid, invalid("unknown method: " + strings.Repeat("€", 21))},
		{"refusing", ``, reader, telemetry.OutcomeUnavailable, `false,"error":{"code":"NOT_PAIRED","message":"pair first"}`},
		{"failing", ``, reader, telemetry.OutcomeUnavailable, `false,"error":{"code":"UNAVAILABLE","message":"get log/7: open 7: bad disk","retryable":true}`},
		{"panicking", ``, reader, telemetry.OutcomeUnavailable, `false,"error":{"code":"UNAVAILABLE","message":"internal error; see the server's log"}`},
	} {
		for range 3 {
			answer, outcome := handler.Handle(t.Context(), []byte("kept"), wire.AppendRequest(nil, "7", test.method, []byte(test.params)), wire.Grant{Scopes: test.scopes}, "")
			assert.Equal(t, `kept{"type":"res","id":"7","ok":`+test.answer+`}`, string(answer))
			assert.Equal(t, test.outcome, outcome, test.answer)
		}
	}
	for _, line := range []string{"scope missing", "call failed", "call panicked"} {
		assert.Equal(t, 1, strings.Count(log.String(), line), line)
	}
	assert.Contains(t, log.String(), "rpc_test.newHandler", "a panic's stack names the function")
	assert.NotContains(t, log.String(), "private")
}

func TestTokens(t *testing.T) {
	handler, _ := newHandler(t)
	for token, want := range map[string][]wire.Scope{"old": reader, "new": reader, "write": recorder, "both": {wire.ScopeRead, wire.ScopeRecord}} {
		grant, refusal := handler.Authenticate(t.Context(), token)
		assert.Nil(t, refusal, token)
		assert.Equal(t, wire.Grant{Scopes: want}, grant, token)
	}
	for token, code := range map[string]string{"": wire.DetailTokenMissing, "ol": wire.DetailTokenMismatch, "OLD": wire.DetailTokenMismatch} {
		grant, refusal := handler.Authenticate(t.Context(), token)
		require.NotNil(t, refusal, token)
		assert.Equal(t, code, refusal.DetailCode())
		assert.Zero(t, grant)
	}

	_, err := rpc.NewHandler(rpc.Config{Tokens: rpc.Tokens{Read: []string{"", " "}}})
	assert.ErrorContains(t, err, "no token is set")
	assert.NotEqual(t, rpc.NewToken(), rpc.NewToken())
}

func BenchmarkHandle(b *testing.B) {
	handler, _ := newHandler(b)
	frame := wire.AppendRequest(nil, "2:c565b89e-0d5d-4b3d-92ff-01ce6ae22d63", schema.MethodRecord, []byte(`{"agentId":"main","limit":100}`))
	var answer []byte
	b.ReportAllocs()
	for b.Loop() {
		answer, _ = handler.Handle(b.Context(), answer[:0], frame, wire.Grant{Scopes: recorder}, "")
	}
}
