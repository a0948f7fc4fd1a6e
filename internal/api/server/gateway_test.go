package server

import (
	"fmt"
	"net/http"
	"regexp"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/coder/websocket"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/auditlake/auditlake/internal/api/rpc"
	"github.com/auditlake/auditlake/internal/api/wire"
	"github.com/auditlake/auditlake/schema"
)

func TestHandshake(t *testing.T) {
	p := start(t, nil).dial()
	assert.Equal(t, "connect.challenge", p.challenge.Event)
	assert.Regexp(t, `^\{"nonce":"\w{26}","ts":\d{13}\}$`, string(p.challenge.Payload))

	hello := string(p.call(connect("read", `["operator.admin","operator.read","audit.record"]`)).Payload)
	hello = regexp.MustCompile(`"connId":"\w+"`).ReplaceAllString(hello, `"connId":"c"`)
	hello = regexp.MustCompile(`"uptimeMs":\d+`).ReplaceAllString(hello, `"uptimeMs":0`)
	assert.JSONEq(t, `{"type":"hello-ok","protocol":4,"server":{"version":"1.2.3","connId":"c"},
		"features":{"methods":["audit.record","fill","hold","size"],"events":["connect.challenge","tick"]},
		"snapshot":{"presence":[],"health":{},"stateVersion":{"presence":0,"health":0},"uptimeMs":0},
		"auth":{"role":"operator","scopes":["operator.read"]},
		"policy":{"maxPayload":4194304,"maxBufferedBytes":4194304,"tickIntervalMs":30000}}`, hello)
}

func TestScopesAreThoseAskedForAndGranted(t *testing.T) {
	r := start(t, nil)
	for _, test := range []struct {
		token, scopes string
		read, record  bool
	}{
		{"read", `["operator.read","audit.record"]`, true, false},
		{"write", `["operator.read","audit.record"]`, false, true},
		{"read", `[]`, false, false},
	} {
		p := r.dial()
		require.True(t, p.call(connect(test.token, test.scopes)).OK)
		assert.Equal(t, test.read, p.call(frame("size", "")).OK, test)
		assert.Equal(t, test.record, p.call(frame(schema.MethodRecord, "")).OK, test)
	}
}

func TestRefusedHandshakes(t *testing.T) {
	r := start(t, nil)
	for _, test := range []struct {
		frame, message, detail string
		closing                websocket.StatusCode
	}{
		{connect("wrong", `[]`), "unauthorized", "AUTH_TOKEN_MISMATCH", 1008},
		{connect("", `[]`), "unauthorized", "AUTH_TOKEN_MISSING", 1008},
		{frame("connect", `{"minProtocol":99,"maxProtocol":99}`), "protocol mismatch", "PROTOCOL_MISMATCH", 1002},
		{frame("connect", `{"minProtocol":1,"maxProtocol":3}`), "protocol mismatch", "PROTOCOL_MISMATCH", 1002},
		{frame("connect", `{"minProtocol":"4"}`), "minProtocol: must be a whole number", "", 1008},
		{frame("connect", ``), "invalid connect params", "", 1008},
		{frame("size", `{}`), "first request must be connect", "", 1008},
		{"hello", "invalid request frame", "", 1008},
	} {
		p := r.dial()
		refusal := p.call(test.frame).Error
		require.NotNil(t, refusal, test.frame)
		assert.Equal(t, wire.CodeInvalidRequest, refusal.Code)
		assert.Contains(t, refusal.Message, test.message)
		assert.Equal(t, test.detail, refusal.DetailCode())
		assert.Equal(t, test.closing, p.closed(), test.frame)
	}
	assert.Zero(t, r.calls.Load())
}

func TestPageFromAnotherOriginIsRefused(t *testing.T) {
	r := start(t, nil)
	for origin, status := range map[string]int{r.url: 101, "https://other.example": 403, "http://127.0.0.1:1": 403, "null": 403} {
		ws, answer, err := websocket.Dial(t.Context(), r.url, &websocket.DialOptions{HTTPHeader: http.Header{"Origin": {origin}}}) //nolint:bodyclose // Dial closes it
		assert.Equal(t, status, answer.StatusCode, origin)
		if err == nil {
			_ = ws.CloseNow()
		}
	}
}

func TestPipelinedRequestsOfEverySizeAreAnsweredInOrder(t *testing.T) {
	p := start(t, nil).connected()
	sizes := []int{65_400, 65_536, rpc.PieceBytes - 50, rpc.PieceBytes, 3 << 20}
	for size := range 400 {
		sizes = append(sizes, size)
	}
	for i, size := range sizes {
		p.send(fmt.Sprintf(`{"type":"req","id":"%03d","method":"fill","params":%d}`, i, size))
	}
	for i, size := range sizes {
		response := p.next()
		require.Equal(t, fmt.Sprintf("%03d", i), response.ID)
		require.Len(t, response.Payload, size+2)
	}
}

func TestBadFrameLeavesTheConnectionOpen(t *testing.T) {
	p := start(t, nil).connected()
	assert.Contains(t, p.call("{").Error.Message, "invalid request frame")
	assert.Equal(t, "2", string(p.call(frame("size", "{}")).Payload))
}

func TestFrameLimits(t *testing.T) {
	r := start(t, nil)
	p := r.dial()
	p.send(connect(filler[:maxConnectBytes], "[]"))
	assert.Equal(t, websocket.StatusMessageTooBig, p.closed())

	p = r.connected()
	for _, size := range []int{smallBytes - 1, smallBytes, smallBytes + 1, wire.MaxFrameBytes} {
		assert.Equal(t, strconv.Itoa(size-len(frame("size", "0"))+1), string(p.call(frameOfSize(size)).Payload))
	}
	p.send(frameOfSize(wire.MaxFrameBytes + 1))
	assert.Equal(t, websocket.StatusMessageTooBig, p.closed())
}

func TestTicksAndPongsKeepAConnection(t *testing.T) {
	const ticks = 20
	p := start(t, func(l *limits, _ *Config) { l.tick, l.silentTicks = 15*time.Millisecond, ticks }).connected()
	for range 2 * ticks {
		tick := p.next()
		require.Equal(t, "tick", tick.Event)
		require.Regexp(t, `^\{"ts":\d{13}\}$`, string(tick.Payload))
	}
}

func TestSlowAndSilentWebSocketsAreClosed(t *testing.T) {
	// With room for one connection, another succeeds only once the slow client has lost its place.
	loses := func(t *testing.T, slow func(*peer)) {
		r := start(t, func(l *limits, _ *Config) {
			l.connections, l.tick, l.transfer, l.silentTicks = 1, 10*time.Millisecond, 200*time.Millisecond, 1<<30
		})
		slow(r.connected())
		require.Eventually(t, r.reachable, patience, 10*time.Millisecond)
	}
	t.Run("never connects", func(t *testing.T) {
		start(t, func(l *limits, _ *Config) { l.greeting = 200 * time.Millisecond }).dial().closed()
	})
	t.Run("says nothing", func(t *testing.T) {
		r := start(t, func(l *limits, _ *Config) { l.tick, l.silentTicks = 10*time.Millisecond, 3 })
		conn := r.raw("GET / HTTP/1.1\r\nHost: h\r\nConnection: Upgrade\r\nUpgrade: websocket\r\n" +
			"Sec-WebSocket-Version: 13\r\nSec-WebSocket-Key: AAAAAAAAAAAAAAAAAAAAAA==\r\n\r\n")
		hello := connect("read", "[]")
		_, err := conn.Write(append([]byte{0x81, 0xfe, 0, byte(len(hello)), 0, 0, 0, 0}, hello...))
		require.NoError(t, err)
		assert.Contains(t, r.rest(conn), "hello-ok")
	})
	t.Run("sends half a frame", func(t *testing.T) {
		loses(t, func(p *peer) {
			half, err := p.Writer(p.ctx, websocket.MessageText)
			require.NoError(t, err)
			_, err = half.Write([]byte(strings.Repeat(" ", smallBytes)))
			require.NoError(t, err)
		})
	})
	t.Run("stops reading", func(t *testing.T) {
		loses(t, func(p *peer) {
			for range 20 {
				p.send(frame("fill", strconv.Itoa(len(filler))))
			}
		})
	})
}

func BenchmarkWebSocketCall(b *testing.B) {
	for _, size := range []int{100, 60_000, 300_000} {
		b.Run(strconv.Itoa(size), func(b *testing.B) {
			p := start(b, nil).connected()
			request, answer := []byte(frame("fill", strconv.Itoa(size))), make([]byte, 2*size)
			b.ReportAllocs()
			for b.Loop() {
				require.NoError(b, p.Write(b.Context(), websocket.MessageText, request))
				_, reader, err := p.Reader(b.Context())
				for err == nil {
					_, err = reader.Read(answer)
				}
			}
		})
	}
}

func TestAConnectionDoesNotOutlastItsToken(t *testing.T) {
	r := start(t, nil)
	// A token's times are whole seconds. Should a slow machine miss one, the next is later.
	for lifetime := time.Second; ; lifetime *= 2 {
		expires := time.Now().Add(lifetime).Truncate(time.Second)
		token, err := wire.SignToken(parent, wire.ScopeRead, []string{"a"}, expires)
		require.NoError(t, err)
		p := r.dial()
		if !p.call(connect(token, `["operator.read"]`)).OK || !p.call(frame("size", "1")).OK {
			require.False(t, time.Now().Before(expires), "a good token was refused")
			continue
		}
		time.Sleep(time.Until(expires))
		refused := p.call(frame("size", "1"))
		assert.Equal(t, "1", refused.ID)
		require.ErrorContains(t, refused.Error, "expired")
		assert.Equal(t, websocket.StatusPolicyViolation, p.closed())
		assert.Equal(t, http.StatusUnauthorized, r.post(token, frame("size", "1")).status)
		assert.EqualValues(t, 1, r.calls.Load())
		return
	}
}
