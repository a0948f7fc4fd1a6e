package server

import (
	"bytes"
	"compress/gzip"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"testing/iotest"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/auditlake/auditlake/internal/api/rpc"
	"github.com/auditlake/auditlake/internal/api/wire"
)

func gzipped(t testing.TB, text string) string {
	var packed bytes.Buffer
	w := gzip.NewWriter(&packed)
	_, err := io.WriteString(w, text)
	require.NoError(t, err)
	require.NoError(t, w.Close())
	return packed.String()
}

func postEncoded(t testing.TB, encoding string, body io.Reader) *httptest.ResponseRecorder {
	handler, err := rpc.NewHandler(rpc.Config{Tokens: rpc.Tokens{Read: []string{"read"}}, Methods: map[string]rpc.Method{"size": new(rig).size}})
	require.NoError(t, err)
	request, answer := httptest.NewRequest(http.MethodPost, "/rpc", body), httptest.NewRecorder()
	request.Header.Set("Authorization", "Bearer read")
	request.Header.Set("Content-Encoding", encoding)
	NewHandler(Config{RPC: handler}).ServeHTTP(answer, request)
	return answer
}

func TestContentEncodings(t *testing.T) {
	call := frame("size", "{}")
	packed, nothing := gzipped(t, call), gzipped(t, "")
	for name, c := range map[string]struct {
		encoding, body string
		status         int
		says           string
	}{
		"gzip":            {"gzip", packed, 200, `"payload":2`},
		"its other name":  {"X-Gzip", packed, 200, `"payload":2`},
		"two members":     {"gzip", gzipped(t, call[:9]) + gzipped(t, call[9:]), 200, `"payload":2`},
		"identity":        {"identity", call, 200, `"payload":2`},
		"at the limit":    {"gzip", gzipped(t, frameOfSize(wire.MaxFrameBytes)), 200, `"ok":true`},
		"past the limit":  {"gzip", gzipped(t, frameOfSize(wire.MaxFrameBytes+1)), 413, "larger than"},
		"endless padding": {"gzip", strings.Repeat(nothing, 1+wire.MaxFrameBytes/len(nothing)), 413, "larger than"},
		"plain text":      {"gzip", call, 400, "not valid gzip"},
		"empty":           {"gzip", "", 400, "not valid gzip"},
		"cut":             {"gzip", packed[:len(packed)-3], 400, "not valid gzip"},
		"unknown":         {"br", call, 415, "send gzip"},
		"twice":           {"gzip, gzip", gzipped(t, packed), 415, "send gzip"},
	} {
		answer := postEncoded(t, c.encoding, io.MultiReader(strings.NewReader(c.body))) // of unstated length
		assert.Equal(t, c.status, answer.Code, name)
		assert.Contains(t, answer.Body.String(), c.says, name)
	}
	broken := io.MultiReader(strings.NewReader(packed[:20]), iotest.ErrReader(io.ErrUnexpectedEOF))
	assert.Equal(t, http.StatusRequestTimeout, postEncoded(t, "gzip", broken).Code)
}
