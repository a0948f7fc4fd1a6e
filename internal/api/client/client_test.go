package client_test

import (
	"context"
	"errors"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/go-json-experiment/json/jsontext"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/auditlake/auditlake/internal/api/client"
	"github.com/auditlake/auditlake/internal/api/rpc"
	"github.com/auditlake/auditlake/internal/api/server"
	"github.com/auditlake/auditlake/internal/api/wire"
	"github.com/auditlake/auditlake/schema"
)

func echo(_ context.Context, dst, params []byte) ([]byte, error) { return append(dst, params...), nil }

// serve runs a real server until stop is called or the test ends.
func serve(t *testing.T, address string, methods map[string]rpc.Method) (host string, stop func()) {
	handler, err := rpc.NewHandler(rpc.Config{Methods: methods, Tokens: rpc.Tokens{Read: []string{"read", "both"}, Write: []string{"both"}}})
	require.NoError(t, err)
	listener, err := server.Listen(address, server.TLS{})
	require.NoError(t, err)
	ctx, cancel := context.WithCancel(t.Context())
	var serving sync.WaitGroup
	serving.Go(func() { assert.NoError(t, listener.Serve(ctx, server.Config{RPC: handler})) })
	stop = func() {
		cancel()
		serving.Wait()
	}
	t.Cleanup(stop)
	return strings.TrimPrefix(listener.URL(), "http://"), stop
}

const maxTries = 3

func open(t *testing.T, address, token string) *client.Client {
	c, err := client.New(address, token)
	require.NoError(t, err)
	c.LimitAttempts(maxTries)
	t.Cleanup(c.Close)
	return c
}

func failureOf(t *testing.T, client *client.Client, method string) *wire.Error {
	var failure *wire.Error
	require.ErrorAs(t, client.Call(t.Context(), method, 1, new(int)), &failure)
	return failure
}

func overBoth(t *testing.T, test func(t *testing.T, scheme string)) {
	for _, scheme := range []string{"http", "ws"} {
		t.Run(scheme, func(t *testing.T) { test(t, scheme+"://") })
	}
}

func TestConcurrentCallsGetTheirOwnAnswers(t *testing.T) {
	overBoth(t, func(t *testing.T, scheme string) {
		host, _ := serve(t, "127.0.0.1:0", map[string]rpc.Method{schema.MethodList: echo, schema.MethodRecord: echo})
		client := open(t, scheme+host, "both")
		var callers sync.WaitGroup
		for i := range 40 {
			callers.Go(func() {
				var got int
				assert.NoError(t, client.Call(t.Context(), []string{schema.MethodList, schema.MethodRecord}[i%2], i, &got))
				assert.Equal(t, i, got)
			})
		}
		callers.Wait()
	})
}

func TestOnlyRetryableErrorsAreRepeated(t *testing.T) {
	overBoth(t, func(t *testing.T, scheme string) {
		var calls atomic.Int64
		failing := func(times int64, err error) rpc.Method {
			return func(ctx context.Context, dst, params []byte) ([]byte, error) {
				if calls.Add(1) <= times {
					return nil, err
				}
				return echo(ctx, dst, params)
			}
		}
		down := errors.New("the store is down")
		host, _ := serve(t, "127.0.0.1:0", map[string]rpc.Method{
			"flaky": failing(2, down), "down": failing(99, down), "picky": failing(99, wire.Invalid("no\x1b[2J")), schema.MethodRecord: echo,
		})
		client := open(t, scheme+host, "read")

		require.NoError(t, client.Call(t.Context(), "flaky", 1, new(int)))
		assert.EqualValues(t, 3, calls.Swap(0))
		assert.Equal(t, wire.Unavailable("the store is down"), failureOf(t, client, "down"))
		assert.EqualValues(t, maxTries, calls.Swap(0))
		assert.Equal(t, wire.Invalid("no\uFFFD[2J"), failureOf(t, client, "picky"))
		assert.EqualValues(t, 1, calls.Swap(0))

		assert.Equal(t, wire.DetailMissingScope, failureOf(t, client, schema.MethodRecord).DetailCode())
		assert.Equal(t, wire.DetailTokenMismatch, failureOf(t, open(t, scheme+host, "wrong"), "flaky").DetailCode())
		assert.Equal(t, wire.TooLarge(), client.Call(t.Context(), "flaky", strings.Repeat("x", wire.MaxFrameBytes-10), new(string)))
		assert.Zero(t, calls.Load())
	})
}

func TestCallsSurviveARestart(t *testing.T) {
	overBoth(t, func(t *testing.T, scheme string) {
		methods := map[string]rpc.Method{"echo": echo}
		host, stop := serve(t, "127.0.0.1:0", methods)
		client := open(t, scheme+host, "read")
		require.NoError(t, client.Call(t.Context(), "echo", 1, new(int)))
		stop()
		assert.Contains(t, failureOf(t, client, "echo").Message, "cannot reach "+host)
		serve(t, host, methods)
		assert.NoError(t, client.Call(t.Context(), "echo", 1, new(int)))
	})
}

func TestCancellingEndsACall(t *testing.T) {
	overBoth(t, func(t *testing.T, scheme string) {
		ctx, cancel := context.WithCancel(t.Context())
		returned := make(chan struct{})
		defer close(returned)
		host, _ := serve(t, "127.0.0.1:0", map[string]rpc.Method{"slow": func(ctx context.Context, dst, params []byte) ([]byte, error) {
			cancel()
			<-returned
			return echo(ctx, dst, params)
		}})
		assert.ErrorIs(t, open(t, scheme+host, "read").Call(ctx, "slow", 1, new(int)), context.Canceled)
	})
}

func TestAnswersThatAreNoFrames(t *testing.T) {
	overBoth(t, func(t *testing.T, scheme string) {
		for status, tries := range map[int]int64{429: maxTries, 502: maxTries, 403: 1, 404: 1, 200: 1, 307: 1} {
			var requests atomic.Int64
			other := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
				requests.Add(1)
				w.Header().Set("Location", "/elsewhere")
				w.WriteHeader(status)
				_, _ = io.WriteString(w, `{"Message":"from something in between"}`)
			}))
			failure := failureOf(t, open(t, scheme+other.Listener.Addr().String(), "read"), "echo")
			other.Close()
			assert.Contains(t, failure.Message, http.StatusText(status))
			assert.Equal(t, tries, requests.Load(), status)
		}
	})
}

func TestForward(t *testing.T) {
	overBoth(t, func(t *testing.T, scheme string) {
		far, _ := serve(t, "127.0.0.1:0", map[string]rpc.Method{"echo": echo})
		good, bad := open(t, scheme+far, "read"), open(t, scheme+far, "wrong")
		near, _ := serve(t, "127.0.0.1:0", map[string]rpc.Method{"echo": good.Forward("echo"), "gone": good.Forward("gone"), "bad": bad.Forward("echo")})
		client := open(t, "ws://"+near, "read")

		var got jsontext.Value
		require.NoError(t, client.Call(t.Context(), "echo", jsontext.Value(`{"a":[1]}`), &got))
		assert.Equal(t, `{"a":[1]}`, string(got))
		assert.Equal(t, wire.Invalid("unknown method: gone"), failureOf(t, client, "gone"))
		assert.Contains(t, failureOf(t, client, "bad").Message, "refused this server's token")

		methods, err := client.Methods(t.Context())
		require.NoError(t, err)
		assert.Equal(t, []string{"bad", "echo", "gone"}, methods)
	})
}

func TestAddresses(t *testing.T) {
	for address, want := range map[string]string{
		"https://h.example": "https://h.example/rpc", "https://h.example/": "https://h.example/rpc",
		"http://h.example/stage/": "http://h.example/stage/rpc", "http://h.example/rpc": "http://h.example/rpc",
	} {
		assert.Equal(t, want, open(t, address, "t").PostURL())
	}
	for _, address := range []string{"", "h.example:80", "ftp://h.example", "http://", "http://user:secret@h.example", "http://h.example:secret"} {
		_, err := client.New(address, "t")
		require.ErrorContains(t, err, "the URL must", address)
		assert.NotContains(t, err.Error(), "secret")
	}
	_, err := client.New("http://h.example", " ")
	assert.ErrorContains(t, err, "needs a token")
}
