package server

import (
	"crypto/x509"
	"encoding/pem"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/coder/websocket"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/auditlake/auditlake/internal/api/wire"
)

func TestPortInUse(t *testing.T) {
	first, err := Listen("127.0.0.1:0", TLS{})
	require.NoError(t, err)
	defer first.Close()
	address := strings.TrimPrefix(first.URL(), "http://")
	_, err = Listen(address, TLS{})
	assert.EqualError(t, err, address+" is in use: stop the program that has it, or choose another port with --listen")
}

func TestTLS(t *testing.T) {
	donor := httptest.NewTLSServer(nil) // for its certificate, and a client that trusts it
	defer donor.Close()
	key, err := x509.MarshalPKCS8PrivateKey(donor.TLS.Certificates[0].PrivateKey)
	require.NoError(t, err)
	files := TLS{filepath.Join(t.TempDir(), "cert"), filepath.Join(t.TempDir(), "key")}
	require.NoError(t, os.WriteFile(files.CertFile, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: donor.Certificate().Raw}), 0o600))
	require.NoError(t, os.WriteFile(files.KeyFile, pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: key}), 0o600))

	_, err = Listen("127.0.0.1:0", TLS{CertFile: files.CertFile})
	require.ErrorContains(t, err, "both a certificate and its key")
	listener, err := Listen("127.0.0.1:0", files)
	require.NoError(t, err)
	r := startOn(t, listener, nil)
	require.True(t, strings.HasPrefix(r.url, "https://"))

	ws, _, err := websocket.Dial(t.Context(), r.url, &websocket.DialOptions{HTTPClient: donor.Client()}) //nolint:bodyclose // Dial closes it
	require.NoError(t, err)
	defer ws.CloseNow() //nolint:errcheck // the test is over
	assert.True(t, (&peer{Conn: ws, t: t, ctx: t.Context()}).call(connect("read", "[]")).OK)
}

func TestConnectionsPastTheLimitAreClosed(t *testing.T) {
	r := start(t, func(l *limits, _ *Config) { l.connections = 2 })
	first, _ := r.connected(), r.connected()
	assert.Empty(t, r.rest(r.raw("")))
	assert.Contains(t, r.log.String(), "too many connections")

	require.NoError(t, first.CloseNow())
	assert.Eventually(t, r.reachable, patience, time.Millisecond)
}

func TestRequestsPastTheRoomAreRefusedAsRetryable(t *testing.T) {
	large := `"` + filler[:smallBytes] + `"`
	for name, test := range map[string]struct {
		adjust func(*limits, *Config)
		params string
	}{
		"calls": {func(l *limits, _ *Config) { l.calls = 1 }, "{}"},
		"bytes": {func(l *limits, _ *Config) { l.largeBytes = 3 * smallBytes }, large},
	} {
		t.Run(name, func(t *testing.T) {
			r := start(t, test.adjust)
			holder, other, idLast := r.connected(), r.connected(), r.connected()
			holder.send(frame("hold", test.params))
			<-r.held

			refused := other.call(frame("size", test.params))
			assert.Equal(t, "1", refused.ID)
			assert.Equal(t, wire.Unavailable("the server is busy; try again shortly"), refused.Error)
			assert.Equal(t, http.StatusTooManyRequests, r.post("read", frame("size", test.params)).status)
			idLast.send(`{"params":` + large + `,"type":"req","id":"1","method":"size"}`)
			assert.Equal(t, websocket.StatusTryAgainLater, idLast.closed())
			assert.Zero(t, r.calls.Load())

			close(r.release)
			assert.True(t, holder.next().OK)
			assert.True(t, holder.call(frame("size", test.params)).OK, "the room is given back")
		})
	}
}

func TestStopLetsCallsFinish(t *testing.T) {
	r := start(t, nil)
	working, idle, greeting := r.connected(), r.connected(), r.dial()
	working.send(frame("hold", ""))
	posted := make(chan int)
	go func() { posted <- r.post("read", frame("hold", "")).status }()
	<-r.held
	<-r.held

	r.stop()
	assert.Equal(t, websocket.StatusGoingAway, idle.closed())
	assert.Equal(t, websocket.StatusGoingAway, greeting.closed())
	close(r.release)
	assert.True(t, working.next().OK)
	assert.Equal(t, websocket.StatusGoingAway, working.closed())
	assert.Equal(t, http.StatusOK, <-posted)
	require.NoError(t, r.wait())
	assert.Empty(t, r.log.String())
}

func TestStopGivesUpOnAStuckCall(t *testing.T) {
	r := start(t, func(l *limits, _ *Config) { l.grace = 10 * time.Millisecond })
	stuck := r.connected()
	stuck.send(frame("hold", ""))
	<-r.held
	r.stop()
	require.NoError(t, r.wait())
	stuck.closed()
	assert.Contains(t, r.log.String(), "stopped with requests unfinished")
}
