package writer_test

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/go-json-experiment/json/jsontext"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/auditlake/auditlake/internal/access"
	"github.com/auditlake/auditlake/internal/api/rpc"
	"github.com/auditlake/auditlake/internal/api/server"
	"github.com/auditlake/auditlake/internal/ledger"
	"github.com/auditlake/auditlake/internal/pseudonym"
	"github.com/auditlake/auditlake/internal/relay"
	"github.com/auditlake/auditlake/internal/telemetry"
	"github.com/auditlake/auditlake/schema"
	"github.com/auditlake/auditlake/writer"
)

const token = "a-write-token-for-tests"

// endpoint is a real server on a rig's ledger, which keeps what it is sent.
type endpoint struct {
	*rig
	url    string
	server *writer.Writer
	// offline answers as a proxy whose server is gone.
	offline atomic.Bool
	// bound, if set, is the one origin that callers may write as.
	bound atomic.Pointer[string]

	mu   sync.Mutex
	sent bytes.Buffer
}

func newEndpoint(r *rig) *endpoint {
	p := &endpoint{rig: r, server: r.open(writer.Config{Auxiliary: true})}
	handler, err := rpc.NewHandler(rpc.Config{Tokens: rpc.Tokens{Write: []string{token}}, Methods: rpc.RecordMethods(p.server, func(telemetry.Cause, string, int) {})})
	require.NoError(r, err)
	routes := server.NewHandler(server.Config{RPC: handler})
	web := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, request *http.Request) {
		body, _ := io.ReadAll(request.Body)
		p.mu.Lock()
		p.sent.Write(body)
		p.mu.Unlock()
		if origin := p.bound.Load(); origin != nil {
			request = request.WithContext(access.Bind(request.Context(), *origin))
		}
		if request.Body = io.NopCloser(bytes.NewReader(body)); p.offline.Load() {
			w.WriteHeader(http.StatusBadGateway)
		} else {
			routes.ServeHTTP(w, request)
		}
	}))
	r.Cleanup(web.Close)
	p.url = web.URL
	return p
}

func (p *endpoint) dial(config writer.Config) *writer.Writer {
	config.URL, config.Token, config.Logger = p.url, token, slog.New(slog.DiscardHandler)
	w, err := writer.Open(p.Context(), config)
	require.NoError(p, err)
	p.Cleanup(func() {
		assert.NoError(p, w.Close(context.Background()))
		assertBalanced(p.T, w.Stats())
	})
	return w
}

func (r *rig) view() *ledger.View {
	v, err := r.ledger().View(r.Context())
	require.NoError(r, err)
	return v
}

func withKey(keys ...*pseudonym.Key) writer.Config {
	config := everything
	config.Key = pseudonym.Ring(keys).Text()
	return config
}

func everyForm(at schema.Millis) []writer.Input {
	inbound, queued, x := message("m"), message("q"), identity()
	inbound.OccurredAt, inbound.SourceSequence, x.CreatedAt = at, 1, at
	queued.OccurredAt, queued.SourceSequence, queued.Action, queued.Status, queued.ActorID = at, 2, schema.OutboundQueued, "", ""
	other := x
	other.AgentID = "other"
	return []writer.Input{
		inbound, queued, x, other, writer.Event{},
		writer.Event{SourceID: "RAW-1", SourceSequence: 3, OccurredAt: at - 7, Action: schema.ToolStarted, AgentID: "main", RunID: "r", ToolName: "検索", ToolCallID: "RAW-call"},
		writer.Event{SourceID: "RAW-2", SourceSequence: 4, OccurredAt: at, Action: schema.ToolFinished, Status: schema.Failed, RunID: "r", ToolCallID: "RAW-call", ErrorCode: "RAW in prose"},
		writer.Event{SourceSequence: 5, OccurredAt: at, Action: schema.ToolStarted, RunID: "r\n\"", ToolName: "cat /home/RAW"},
		writer.Event{SourceSequence: 6, OccurredAt: at.Add(-2 * ledger.DefaultRetention), Action: schema.RunStarted, RunID: "old"},
		writer.Approval{ID: "a", Kind: "exec", OccurredAt: at, Status: "expired", RunID: "r"},
		writer.Fact{ID: "f", OccurredAt: at, Outcome: schema.OutcomeAllowed, ContextID: "c", ExecutionID: "x", RunID: "r"},
		writer.Lifecycle{Kind: schema.KindTask, ID: "t", Status: "running", CreatedAt: at, ContextID: "c", ExecutionID: "x"},
		writer.Gap{ID: "g", Place: "audit_events 9-11", Cause: "pruned", Rows: 3},
	}
}

func TestAnEndpointStoresAndCountsAsAStoreDoes(t *testing.T) {
	near, far := newRig(t), newEndpoint(newRig(t))
	config := withKey(pseudonym.Generate())
	config.Origin = "east"
	direct, remote := near.open(config), far.dial(config)
	inputs := everyForm(schema.MillisOf(near.now()))
	for range 2 {
		assert.Equal(t, near.append(direct, inputs...), far.append(remote, inputs...))
	}
	assert.Equal(t, direct.Stats(), remote.Stats())
	assert.EqualValues(t, 10, remote.Stats().Stored)
	for _, family := range schema.AuditFamilies {
		assert.NotEmpty(t, far.stored(family))
		assert.Equal(t, near.stored(family), far.stored(family))
	}
	assert.Equal(t, near.view().KeyID, far.view().KeyID)
	assert.NotContains(t, far.sent.String(), "RAW")
	require.NoError(t, remote.Flush(t.Context()))
	assert.EqualValues(t, 4, far.view().Origins["east"].Rejected.Count)
}

func TestABatchLargerThanAFrameIsSentInOrder(t *testing.T) {
	p := newEndpoint(newRig(t))
	inputs := []writer.Input{writer.Position{Name: "source", Value: "end"}}
	for n := range 1200 {
		event := run(n)
		event.SessionKey = strings.Repeat("x", 4000)
		inputs = append(inputs, event)
	}
	assert.EqualValues(t, 1200, p.append(p.dial(writer.Config{}), inputs...).Stored)
	for _, record := range p.stored(schema.Activity) {
		require.Equal(t, fmt.Sprint(record.Sequence-1), record.RunID)
	}
	assert.Equal(t, "end", relay.Position(p.view(), "", "source"))
}

func TestARecordThatTheEndpointRefusesHoldsUpOnlyItsPosition(t *testing.T) {
	p := newEndpoint(newRig(t))
	w := p.dial(writer.Config{})
	prose := writer.Exported{
		EventID: "e", SourceSequence: 1, OccurredAt: schema.MillisOf(p.now()), Action: schema.ToolStarted,
		Actor: schema.Actor{Type: schema.ActorAgent, ID: "main"}, AgentID: "main", RunID: "r", ToolName: "rm -rf /home",
	}
	result := p.append(w, run(1), prose, run(2), writer.Position{Name: "source", Value: "end"})
	assert.EqualValues(t, 2, result.Stored)
	require.Len(t, result.Rejected, 1)
	assert.Equal(t, 1, result.Rejected[0].Index)
	assert.Empty(t, relay.Position(p.view(), "", "source"))
}

func TestEachOriginHasItsOwnPositions(t *testing.T) {
	p := newEndpoint(newRig(t))
	_, err := p.ledger().Append(t.Context(), ledger.Batch{Positions: map[string]string{"old": "of format 1"}})
	require.NoError(t, err)
	position := func(w *writer.Writer, name string) string {
		value, err := w.Position(t.Context(), name)
		require.NoError(t, err)
		return value
	}
	east, west := p.dial(writer.Config{Origin: "east"}), p.dial(writer.Config{Origin: "west"})
	p.append(east, writer.Position{Name: "source", Value: "1"})
	p.append(west, writer.Position{Name: "source", Value: "2"}, writer.Position{Name: "old"}, writer.Position{Name: relay.PositionKey("east", "source"), Value: "3"})
	assert.Equal(t, "1", position(east, "source"))
	assert.Equal(t, "2", position(west, "source"))
	assert.Empty(t, position(east, "old"))
	direct := p.open(writer.Config{Origin: "east"})
	assert.Equal(t, "1", position(direct, "source"))
	assert.Equal(t, "of format 1", position(direct, "old"))
	p.append(direct, writer.Position{Name: "old"})
	assert.Empty(t, position(direct, "old"))

	var many []writer.Input
	for n := range relay.MaxPositions {
		many = append(many, writer.Position{Name: fmt.Sprint(n), Value: "v"})
	}
	_, err = east.Append(t.Context(), many...)
	require.ErrorContains(t, err, "at most 500")
}

func TestABoundCallerWritesOnlyAsItsOrigin(t *testing.T) {
	p := newEndpoint(newRig(t))
	p.append(p.dial(writer.Config{Origin: "theirs", Auxiliary: true}), writer.Position{Name: "source", Value: "theirs"})
	p.bound.Store(new("mine"))
	exported := writer.Exported{
		Origin: "theirs", EventID: "e", SourceSequence: 1, OccurredAt: schema.MillisOf(p.now()), Action: schema.RunStarted,
		Actor: schema.Actor{Type: schema.ActorAgent, ID: "main"}, AgentID: "main", RunID: "r",
	}
	w := p.dial(writer.Config{Origin: "theirs"})
	position, err := w.Position(t.Context(), "source")
	require.NoError(t, err)
	assert.Empty(t, position)
	p.append(w, run(1), exported, writer.Position{Name: "source", Value: "mine"})
	p.append(w, run(2), writer.Event{})
	exported.EventID = "raw"
	_, err = p.server.AppendFrom(access.Bind(t.Context(), "mine"), "theirs", run(3), exported, writer.Event{})
	require.NoError(t, err)

	v := p.view()
	assert.NotContains(t, v.Origins, "theirs")
	assert.EqualValues(t, 5, v.Origins["mine"].Heads[schema.Activity])
	assert.EqualValues(t, 2, v.Origins["mine"].Rejected.Count)
	assert.Equal(t, "theirs", relay.Position(v, "theirs", "source"))
}

func TestAGatewayFollowsTheLedgersKey(t *testing.T) {
	p := newEndpoint(newRig(t))
	first, second := pseudonym.Generate(), pseudonym.Generate()
	stranger := p.dial(withKey(pseudonym.Generate()))
	p.append(p.dial(withKey(first)), message("1"))
	result := p.append(stranger, message("2"), run(1))
	assert.EqualValues(t, 1, result.Stored)
	require.Len(t, result.Rejected, 1)
	require.ErrorIs(t, result.Rejected[0].Err, writer.ErrWrongKey)

	w := p.dial(withKey(second, first))
	require.NoError(t, p.ledger().RotateKey(t.Context(), second.ID(), "operator"))
	assert.EqualValues(t, 1, p.append(w, message("3")).Stored)
	assert.EqualValues(t, 1, p.append(w, message("4")).Stored)
	assert.Contains(t, p.stored(schema.Activity)[3].AccountRef, second.ID())
}

func TestARefusedTokenFailsOpen(t *testing.T) {
	_, err := writer.Open(t.Context(), writer.Config{URL: newEndpoint(newRig(t)).url, Token: "another"})
	require.ErrorContains(t, err, "unauthorized")
}

func TestAGatewayGoesByTheEndpointsClockIfItsOwnIsWrong(t *testing.T) {
	p := newEndpoint(newRig(t))
	w := p.dial(writer.Config{Now: func() time.Time { return p.now().AddDate(1, 0, 0) }})
	assert.EqualValues(t, 1, p.append(w, run(1)).Stored)
}

func TestTheEndpointTrustsNoField(t *testing.T) {
	p := newEndpoint(newRig(t))
	const id = `"event_id":"7d444840-9dc0-11d1-b245-5ffdce74fad2"`
	at := fmt.Sprintf(`,"occurred_at":%d`, p.now().UnixMilli())
	tool := `{"family":"activity",` + id + at + `,"source_sequence":1,"kind":"tool_action","action":"tool.action.started","status":"started",` +
		`"actor_type":"agent","actor_id":"main","agent_id":"main","run_id":"r"`
	task := `{"family":"decisions",` + id + at + `,"kind":"task","status":"running","decision_id":"t","context_id":"c","execution_id":"x"`
	admin := `{"family":"admin",` + id + at + `,"records":1,"actor_id":"writer"`
	send := func(text string) relay.Receipt {
		receipt, err := p.server.Relay(t.Context(), relay.Commit{Records: []jsontext.Value{[]byte(text + "}")}})
		require.NoError(t, err)
		return receipt
	}
	for text, field := range map[string]string{
		tool + `,"CONTENT":"x"`:                                       "",
		tool + `,"context_json":"CONTENT"`:                            "",
		tool + `,"run_id":"twice"`:                                    "",
		tool + `,"sequence":1`:                                        "sequence",
		tool + `,"start_sequence":1`:                                  "start_sequence",
		tool + `,"origin_sequence":1`:                                 "origin_sequence",
		tool + `,"inferred":1`:                                        "inferred",
		tool + `,"tool_name":"cat /home/CONTENT"`:                     "tool_name",
		tool + `,"tool_name":{"CONTENT":1}`:                           "tool_name",
		tool + `,"tool_call_id":"some CONTENT"`:                       "tool_call_id",
		tool + `,"reason_code":"some CONTENT"`:                        "reasonCode",
		tool + `,"message_ref":"CONTENT"`:                             "messageRef",
		tool + `,"origin":"` + strings.Repeat("x", 300) + `"`:         "origin",
		task + `,"subject":"some CONTENT"`:                            "subject",
		task + `,"outcome":"some CONTENT"`:                            "outcome",
		task + `,"coverage_state":"some CONTENT"`:                     "coverage_state",
		admin + `,"action":"admin.records.erased"`:                    "action",
		admin + `,"action":"admin.records.dropped","subject":"a b c"`: "subject",
		`{"family":"erased",` + id + at:                               "family",
		`{"family":"rollups"` + at:                                    "family",
	} {
		rejected := send(text).Rejected
		require.Len(t, rejected, 1, text)
		assert.Equal(t, field, rejected[0].Field, text)
		assert.NotContains(t, rejected[0].Message, "CONTENT")
	}
	assert.Zero(t, p.view().Number)
	for _, text := range []string{tool, task, admin + `,"action":"admin.records.dropped"`} {
		assert.Equal(t, relay.Receipt{Outcomes: []ledger.Outcome{ledger.Stored}}, send(text))
	}
	for field, call := range map[string]relay.Commit{
		"keyId":            {KeyID: "CONTENT"},
		"position.value":   {Positions: map[string]string{"p": strings.Repeat("x", 2000)}},
		"signs.rejected":   {Signs: map[string]ledger.Sign{"": {Rejected: map[string]ledger.Sequences{"w": {First: 2, Last: 1}}}}},
		"signs.intervalMs": {Signs: map[string]ledger.Sign{"": {IntervalMs: -1}}},
	} {
		_, err := p.server.Relay(t.Context(), call)
		require.ErrorContains(t, err, field)
	}
}
