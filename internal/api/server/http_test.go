package server

import (
	"context"
	"errors"
	"io"
	"net"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/auditlake/auditlake/internal/api/wire"
	"github.com/auditlake/auditlake/schema"
)

// raw opens a connection and sends text on it.
func (r *rig) raw(text string) net.Conn {
	conn, err := net.Dial("tcp", strings.TrimPrefix(r.url, "http://"))
	require.NoError(r.t, err)
	r.t.Cleanup(func() { _ = conn.Close() })
	require.NoError(r.t, conn.SetDeadline(time.Now().Add(patience)))
	_, err = io.WriteString(conn, text)
	require.NoError(r.t, err)
	return conn
}

// rest returns what the server sends until it closes the connection.
func (r *rig) rest(conn net.Conn) string {
	data, err := io.ReadAll(conn)
	require.NoError(r.t, err)
	return string(data)
}

func TestPostStatuses(t *testing.T) {
	r := start(t, nil)
	for _, test := range []struct {
		token, frame string
		status       int
		code         wire.Code
	}{
		{"read", frame("size", "{}"), 200, ""},
		{"write", frame(schema.MethodRecord, "{}"), 200, ""},
		{"read", frameOfSize(wire.MaxFrameBytes), 200, ""},
		{"read", "{", 400, wire.CodeInvalidRequest},
		{"read", frame("nothing", "{}"), 400, wire.CodeInvalidRequest},
		{"", frame("size", "{}"), 401, wire.CodeInvalidRequest},
		{"wrong", frame("size", "{}"), 401, wire.CodeInvalidRequest},
		{"write", frame("size", "{}"), 403, wire.CodeForbidden},
		{"read", frame(schema.MethodRecord, "{}"), 403, wire.CodeForbidden},
		{"read", frame("fill", "{}"), 503, wire.CodeUnavailable},
	} {
		reply := r.post(test.token, test.frame)
		assert.Equal(t, test.status, reply.status, "%s", reply.body)
		assert.Equal(t, "application/json", reply.header.Get("Content-Type"))
		if response := decode(t, reply.body); !response.OK || test.code != "" {
			assert.Equal(t, test.code, response.Error.Code)
		}
	}
	unsized := io.MultiReader(strings.NewReader(frameOfSize(wire.MaxFrameBytes + 1)))
	assert.Equal(t, 413, r.send(http.MethodPost, "/rpc", "read", unsized).status)

	preflight := r.send(http.MethodOptions, "/rpc", "", nil)
	assert.Equal(t, 405, preflight.status)
	assert.Empty(t, preflight.header.Get("Access-Control-Allow-Origin"))
}

func TestRefusalsDoNotWaitForTheBody(t *testing.T) {
	r := start(t, nil)
	for headers, want := range map[string]string{
		"Authorization: Bearer wrong\r\nContent-Length: 100":    "HTTP/1.1 401",
		"Authorization: Basic read\r\nContent-Length: 100":      "HTTP/1.1 401",
		"Authorization: Bearer read\r\nContent-Length: 5000000": "HTTP/1.1 413",
		"Cookie: " + filler[:2*maxHeaderBytes]:                  "HTTP/1.1 431",
	} {
		got := make([]byte, len(want))
		conn := r.raw("POST /rpc HTTP/1.1\r\nHost: h\r\n" + headers + "\r\n\r\n")
		_, err := io.ReadFull(conn, got)
		require.NoError(t, err)
		assert.Equal(t, want, string(got))
		require.NoError(t, conn.Close())
	}
}

func TestSlowHTTPClientsAreClosed(t *testing.T) {
	const short = 200 * time.Millisecond
	r := start(t, func(l *limits, _ *Config) { l.greeting, l.transfer, l.idle = short, short, short })
	silent := r.raw("")
	halfBody := r.raw("POST /rpc HTTP/1.1\r\nHost: h\r\nAuthorization: Bearer read\r\nContent-Length: 9\r\n\r\n{")
	idle := r.raw("GET /healthz HTTP/1.1\r\nHost: h\r\n\r\n")
	assert.Empty(t, r.rest(silent))
	assert.Contains(t, r.rest(halfBody), "HTTP/1.1 408")
	assert.Contains(t, r.rest(idle), "HTTP/1.1 200")
}

func says(text string) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, text) })
}

func TestRoutes(t *testing.T) {
	r := start(t, func(_ *limits, c *Config) { c.Page, c.Metrics = says("page"), says("metrics") })
	for path, want := range map[string]string{"/": "page", "/app.js": "page", "/metrics": "metrics", "/healthz": "ok\n", "/readyz": "ok\n"} {
		assert.Equal(t, want, string(r.get(path).body), path)
	}
	r.connected()

	r = start(t, func(_ *limits, c *Config) { *c = Config{Metrics: says("metrics")} })
	for path, want := range map[string]int{"/": 404, "/rpc": 404, "/metrics": 200, "/healthz": 200} {
		assert.Equal(t, want, r.get(path).status, path)
	}
}

func TestReadinessIsCheckedOnceForManyCallers(t *testing.T) {
	var checks atomic.Int64
	failsOnce := func(context.Context) error {
		if checks.Add(1) == 1 {
			return errors.New("the bucket is gone")
		}
		return nil
	}
	r := start(t, func(l *limits, c *Config) { l.readiness, c.Ready = time.Hour, failsOnce })
	for range 100 {
		reply := r.get("/readyz")
		require.Equal(t, 503, reply.status)
		require.NotContains(t, string(reply.body), "bucket")
	}
	assert.EqualValues(t, 1, checks.Swap(0))
	assert.Contains(t, r.log.String(), "the bucket is gone")

	r = start(t, func(l *limits, c *Config) { l.readiness, c.Ready = time.Millisecond, failsOnce })
	assert.Eventually(t, func() bool { return r.get("/readyz").status == 200 }, patience, time.Millisecond)
}
