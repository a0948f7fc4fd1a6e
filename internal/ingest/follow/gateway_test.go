package follow_test

import (
	"crypto/rand"
	"fmt"
	"math"
	"net/http"
	"net/http/httptest"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/coder/websocket"
	"github.com/go-json-experiment/json"
	"github.com/stretchr/testify/require"

	"github.com/auditlake/auditlake/internal/api/client"
	"github.com/auditlake/auditlake/internal/api/wire"
	"github.com/auditlake/auditlake/internal/ingest/follow"
	"github.com/auditlake/auditlake/schema"
)

// gateway speaks as much of OpenClaw's protocol as a follower uses.
type gateway struct {
	*rig
	url string

	sync.Mutex
	events   []schema.Event
	sequence int64
	// advertised is what the handshake lists, and refusals holds the error that a method gives, as JSON.
	advertised []string
	refusals   map[string]string
	// ignoresCursors makes it a broken gateway, and down one that drops every connection.
	ignoresCursors, down bool
	// edits turns the JSON of a page into that of a newer gateway.
	edits                   *strings.Replacer
	calls, dropped, refused int
}

func newGateway(r *rig) *gateway {
	g := &gateway{rig: r, advertised: []string{schema.MethodLegacyList, schema.MethodList}, refusals: map[string]string{}, edits: strings.NewReplacer()}
	server := httptest.NewServer(g)
	r.t.Cleanup(server.Close)
	g.url = "ws" + strings.TrimPrefix(server.URL, "http")
	return g
}

func (g *gateway) ServeHTTP(w http.ResponseWriter, request *http.Request) {
	socket, err := websocket.Accept(w, request, nil)
	if err != nil {
		return
	}
	defer socket.CloseNow() //nolint:errcheck // the client may have closed it
	reply := []byte(`{"type":"event","event":"connect.challenge","payload":{"nonce":"n","ts":1}}`)
	for reply != nil && socket.Write(request.Context(), websocket.MessageText, reply) == nil {
		_, frame, err := socket.Read(request.Context())
		if err != nil {
			return
		}
		reply = g.answer(frame)
	}
}

func (g *gateway) answer(frame []byte) []byte {
	g.Lock()
	defer g.Unlock()
	var request struct {
		ID     string                  `json:"id"`
		Method string                  `json:"method"`
		Params schema.LegacyListParams `json:"params"`
	}
	if json.Unmarshal(frame, &request) != nil || g.down {
		g.dropped++
		return nil
	}
	if refusal, refused := g.refusals[request.Method]; refused {
		g.refused++
		return fmt.Appendf(nil, `{"type":"res","id":%q,"ok":false,"error":%s}`, request.ID, refusal)
	}
	methods, _ := json.Marshal(g.advertised)
	payload := fmt.Appendf(nil, `{"type":"hello-ok","protocol":4,"features":{"methods":%s}}`, methods)
	if request.Method != wire.MethodConnect {
		g.calls++
		payload, _ = json.Marshal(g.list(request.Params, request.Method == schema.MethodLegacyList))
	}
	return fmt.Appendf(nil, `{"type":"res","id":%q,"ok":true,"payload":%s}`, request.ID, g.edits.Replace(string(payload)))
}

func (g *gateway) list(params schema.LegacyListParams, legacy bool) (page schema.ListResult) {
	below, err := strconv.ParseInt(params.Cursor, 10, 64)
	if err != nil || g.ignoresCursors {
		below = math.MaxInt64
	}
	for _, event := range slices.Backward(g.events) {
		if event.Sequence >= below || legacy && event.Kind == schema.KindMessage {
			continue
		}
		if len(page.Events) == int(params.Limit) {
			page.NextCursor = fmt.Sprint(page.Events[len(page.Events)-1].Sequence)
			break
		}
		page.Events = append(page.Events, event)
	}
	return page
}

func (g *gateway) change(do func()) {
	g.Lock()
	defer g.Unlock()
	do()
}

func (g *gateway) add(count int, kind schema.Kind) (ids []string) {
	g.Lock()
	defer g.Unlock()
	for range count {
		g.sequence++
		event := schema.Event{
			Sequence: g.sequence, EventID: rand.Text(), OccurredAt: schema.MillisOf(g.clock.Now()), SourceSequence: 1, Kind: kind,
			Action: schema.RunStarted, Status: schema.Started, Actor: schema.Actor{Type: schema.ActorAgent, ID: "main"}, AgentID: "main", RunID: "run",
		}
		if kind == schema.KindMessage {
			event.Action, event.Status = schema.OutboundFinished, schema.Succeeded
			event.Channel, event.ConversationKind = "slack", schema.ConversationDirect
		}
		g.events, ids = append(g.events, event), append(ids, event.EventID)
	}
	return ids
}

func (g *gateway) source() follow.Source {
	remote, err := client.NewGateway(g.url, "token")
	require.NoError(g.t, err)
	g.t.Cleanup(remote.Close)
	return &follow.Gateway{Client: remote}
}

func (g *gateway) once() follow.Report {
	report, err := g.follower(g.source()).Once(g.t.Context())
	require.NoError(g.t, err)
	return report
}

func TestAGatewayIsMirroredOldestFirstAndResumed(t *testing.T) {
	g := newGateway(newRig(t))
	g.origin = "east"
	require.Equal(t, follow.Report{}, g.once())
	want := append(g.add(1200, schema.KindAgentRun), g.add(1, schema.KindMessage)...)
	require.Equal(t, follow.Report{Stored: 1201}, g.once())
	for _, count := range []int{9, 10, 11} { // around the end of the first page
		want = append(want, g.add(count, schema.KindAgentRun)...)
		require.Equal(t, follow.Report{Stored: int64(count)}, g.once())
	}
	require.Equal(t, want, g.column(schema.Activity, "event_id"))
	require.Equal(t, "east", g.records(schema.Activity)[0].Origin)

	g.writes.Store(0)
	g.change(func() { g.calls = 0 })
	require.Equal(t, follow.Report{}, g.once())
	require.Zero(t, g.writes.Load())
	g.change(func() { require.Equal(t, 1, g.calls) })
}

func TestAnOlderGatewayIsReadWithTheOlderMethod(t *testing.T) {
	for _, refusal := range []string{
		`{"code":"INVALID_REQUEST","message":"unknown method: audit.activity.list"}`,
		`{"code":"FORBIDDEN","message":"missing scope: operator.admin"}`,
	} {
		g := newGateway(newRig(t))
		g.advertised, g.refusals[schema.MethodList] = g.advertised[:1], refusal
		message, runs := g.add(1, schema.KindMessage), g.add(2, schema.KindAgentRun)
		require.Equal(t, follow.Report{Stored: 2}, g.once())
		require.Equal(t, 1, g.logged("messages are not mirrored"))

		g.change(func() { clear(g.refusals) }) // an upgrade
		require.Equal(t, follow.Report{Stored: 1, Duplicate: 2}, g.once())
		require.Equal(t, append(runs, message...), g.column(schema.Activity, "event_id"))
	}
}

func TestAReplacedOrPrunedGatewayIsNoticed(t *testing.T) {
	g := newGateway(newRig(t))
	want := g.add(3, schema.KindAgentRun)
	g.once()
	for i, count := range []int{3, 2, 30} {
		g.change(func() { g.events, g.sequence = nil, 0 })
		want = append(want, g.add(count, schema.KindAgentRun)...)
		require.Equal(t, follow.Report{Stored: int64(count)}, g.once())
		require.Equal(t, i+1, g.logged("was replaced"))
	}
	require.Equal(t, want, g.column(schema.Activity, "event_id"))

	g.change(func() { g.sequence += 2 }) // duplicates
	g.add(1, schema.KindAgentRun)
	require.Equal(t, follow.Report{Stored: 1}, g.once())
	g.add(5, schema.KindAgentRun)
	g.change(func() { g.events = g.events[len(g.events)-2:] })
	require.Equal(t, follow.Report{Stored: 2, Gaps: 1, Pruned: 3}, g.once())
}

func TestOutagesOfAGatewayAndOfItsStoreAreWaitedOut(t *testing.T) {
	g := newGateway(newRig(t))
	want := g.add(2, schema.KindAgentRun)
	g.run(g.source())
	g.await(schema.Activity, "event_id", want...)

	g.change(func() { g.refusals[schema.MethodList] = `{"code":"UNAVAILABLE","message":"stopping"}` })
	g.awaitLog("waiting for the source")
	g.change(func() { g.down = true })
	g.eventually("a dropped connection", func() (dropped bool) {
		g.change(func() { dropped = g.dropped > 0 })
		return dropped
	})
	g.failure.Store(&errDown)
	want = append(want, g.add(2, schema.KindAgentRun)...)
	g.change(func() { g.down, g.refusals = false, nil })
	g.awaitLog("waiting for the store")
	g.failure.Store(nil)
	g.await(schema.Activity, "event_id", want...)
	g.awaitLog("the source is back")
}

func TestAFollowerLeavesNoSignsForAGatewayThatIsDown(t *testing.T) {
	g := newGateway(newRig(t))
	g.signInterval = time.Millisecond
	heardAt := func() schema.Millis {
		v, err := g.ledger().View(t.Context())
		require.NoError(t, err)
		return v.Origins[""].HeardAt
	}
	calls := func() (n int) {
		g.change(func() { n = g.refused })
		return n
	}
	awaitRefusals := func() {
		before := calls()
		g.eventually("more attempts", func() bool { return calls() >= before+2 })
	}
	_, stop := g.run(g.source())
	g.eventually("a sign", func() bool { return heardAt() != 0 })
	died := heardAt()
	g.change(func() { g.refusals[schema.MethodList] = `{"code":"UNAVAILABLE","message":"stopping"}` })
	awaitRefusals()
	stop()

	g.clock.Advance(time.Hour)
	g.run(g.source()) // a sign is overdue at its start
	awaitRefusals()
	require.Equal(t, died, heardAt())
	g.change(func() { g.refusals = nil })
	g.eventually("a new sign", func() bool { return heardAt() > died })
}

func TestAGatewayThatRefusesOrMakesNoSenseIsAnError(t *testing.T) {
	for want, spoil := range map[string]func(*gateway){
		"token mismatch": func(g *gateway) {
			g.refusals[wire.MethodConnect] = `{"code":"INVALID_REQUEST","message":"token mismatch"}`
		},
		"operator.admin": func(g *gateway) {
			g.refusals[schema.MethodList] = `{"code":"FORBIDDEN","message":"missing scope: operator.admin"}`
		},
		"not in descending order": func(g *gateway) { g.ignoresCursors = true },
	} {
		g := newGateway(newRig(t))
		g.add(20, schema.KindAgentRun)
		g.change(func() { spoil(g) })
		_, err := g.follower(g.source()).Run(t.Context(), time.Millisecond)
		require.ErrorContains(t, err, want)
	}
	_, err := client.NewGateway("http://127.0.0.1:1", "token")
	require.ErrorContains(t, err, "ws://")
}
