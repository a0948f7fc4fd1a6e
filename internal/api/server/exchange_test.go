package server

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/coder/websocket"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/auditlake/auditlake/internal/api/rpc"
)

// startStreaming serves these methods: endless, which tells of its first piece and of its end, long, and failsLate.
func startStreaming(t *testing.T, adjust func(*limits)) (r *rig, began, ended chan struct{}) {
	began, ended = make(chan struct{}, 16), make(chan struct{}, 16)
	piece := func(ctx context.Context, dst []byte) ([]byte, error) {
		return rpc.Flush(ctx, append(dst, filler[:rpc.PieceBytes]...))
	}
	methods := map[string]rpc.Method{
		"fill": fill,
		"endless": func(ctx context.Context, dst, _ []byte) ([]byte, error) {
			defer func() { ended <- struct{}{} }()
			dst, err := piece(ctx, dst)
			for began <- struct{}{}; err == nil; {
				assert.Empty(t, dst)
				dst, err = piece(ctx, dst)
			}
			return nil, err
		},
		"long": func(ctx context.Context, dst, _ []byte) (_ []byte, err error) {
			dst = append(dst, '"')
			for i := 0; i < 10 && err == nil; i++ {
				dst, err = piece(ctx, dst)
			}
			return append(dst, '"'), err
		},
		"failsLate": func(ctx context.Context, dst, _ []byte) ([]byte, error) {
			dst, err := piece(ctx, dst)
			return dst, errors.Join(err, errors.New("too late"))
		},
	}
	return start(t, func(l *limits, c *Config) {
		var err error
		c.RPC, err = rpc.NewHandler(rpc.Config{Tokens: rpc.Tokens{Read: []string{"read"}}, Methods: methods, Log: c.Log})
		require.NoError(t, err)
		adjust(l)
	}), began, ended
}

func rawPost(frame string) string {
	return fmt.Sprintf("POST /rpc HTTP/1.1\r\nHost: h\r\nAuthorization: Bearer read\r\nContent-Length: %d\r\n\r\n%s", len(frame), frame)
}

func TestSlowReadersKeepNobodyOut(t *testing.T) {
	r, began, ended := startStreaming(t, func(l *limits) { l.calls = 1 })
	slowPost := r.raw(strings.Repeat(rawPost(frame("endless", "{}")), 3))
	<-began
	slowSocket := r.connected()
	slowSocket.send(frame("endless", "{}"))
	<-began

	assert.Len(t, decode(t, r.post("read", frame("long", "{}")).body).Payload, 10*rpc.PieceBytes+2)
	assert.Len(t, r.connected().call(frame("long", "{}")).Payload, 10*rpc.PieceBytes+2)

	require.NoError(t, errors.Join(slowPost.Close(), slowSocket.CloseNow()))
	<-ended
	<-ended
	assert.Empty(t, r.log.String())
}

func TestLongAnswersPastTheRoomAreRefusedAsRetryable(t *testing.T) {
	r, began, _ := startStreaming(t, func(l *limits) { l.answerBytes = 3 * rpc.PieceBytes / 2 })
	slow := r.raw(rawPost(frame("endless", "{}")))
	<-began
	for _, call := range []string{frame("long", "{}"), frame("fill", "3000000")} {
		assert.True(t, decode(t, r.post("read", call).body).Error.Retryable)
		assert.True(t, r.connected().call(call).Error.Retryable)
	}
	assert.Equal(t, http.StatusOK, r.post("read", frame("fill", "400000")).status)

	require.NoError(t, slow.Close())
	assert.Eventually(t, func() bool { return r.post("read", frame("long", "{}")).status == http.StatusOK }, patience, time.Millisecond)
}

func TestAnAnswerThatFailsHalfwayNeverLooksWhole(t *testing.T) {
	r, _, _ := startStreaming(t, func(*limits) {})
	request, err := http.NewRequest(http.MethodPost, r.url+"/rpc", strings.NewReader(frame("failsLate", "{}")))
	require.NoError(t, err)
	request.Header.Set("Authorization", "Bearer read")
	answer, err := http.DefaultClient.Do(request)
	require.NoError(t, err)
	defer answer.Body.Close()
	_, err = io.ReadAll(answer.Body)
	require.ErrorIs(t, err, io.ErrUnexpectedEOF)

	p := r.connected()
	p.send(frame("failsLate", "{}"))
	_, _, err = p.Read(p.ctx)
	assert.Equal(t, websocket.StatusInternalError, websocket.CloseStatus(err))
}
