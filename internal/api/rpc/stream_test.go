package rpc_test

import (
	"context"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/auditlake/auditlake/internal/api/rpc"
	"github.com/auditlake/auditlake/internal/api/wire"
	"github.com/auditlake/auditlake/internal/telemetry"
	"github.com/auditlake/auditlake/schema"
)

func callOnly(ctx context.Context, t *testing.T, method rpc.Method) (string, telemetry.Outcome) {
	handler, err := rpc.NewHandler(rpc.Config{Tokens: rpc.Tokens{Read: []string{"read"}}, Methods: map[string]rpc.Method{"only": method}})
	require.NoError(t, err)
	answer, outcome := handler.Handle(ctx, nil, wire.AppendRequest(nil, "1", "only", []byte("{}")), wire.Grant{Scopes: []wire.Scope{wire.ScopeOf("only")}}, "")
	return string(answer), outcome
}

func TestACallHasADeadline(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		answer, outcome := callOnly(t.Context(), t, func(ctx context.Context, _, _ []byte) ([]byte, error) {
			<-ctx.Done()
			return nil, ctx.Err()
		})
		assert.Equal(t, telemetry.OutcomeUnavailable, outcome)
		assert.Contains(t, answer, "ran out of time")
	})
}

func TestALongAnswerIsSentInPiecesHoweverSlowlyItIsRead(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		method := rpc.Typed(func(context.Context, schema.ListParams) ([]string, error) {
			return slices.Repeat([]string{strings.Repeat("x", 4000)}, 1000), nil
		})
		whole, _ := callOnly(t.Context(), t, method)
		var sent strings.Builder
		rest, outcome := callOnly(rpc.WithStream(t.Context(), func(piece []byte) error {
			assert.Less(t, len(piece), 2*rpc.PieceBytes)
			time.Sleep(time.Minute)
			sent.Write(piece)
			return nil
		}), t, method)
		assert.Equal(t, telemetry.OutcomeOK, outcome)
		assert.LessOrEqual(t, len(rest), rpc.PieceBytes)
		assert.True(t, whole == sent.String()+rest)
	})
}
