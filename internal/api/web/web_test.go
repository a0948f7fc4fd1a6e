package web_test

import (
	"net/http"
	"net/http/httptest"
	"os"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/auditlake/auditlake/internal/api/web"
	"github.com/auditlake/auditlake/schema"
)

func request(method, path, etag string) *httptest.ResponseRecorder {
	r, w := httptest.NewRequest(method, path, nil), httptest.NewRecorder()
	r.Header.Set("If-None-Match", etag)
	web.Handler().ServeHTTP(w, r)
	return w
}

func TestEveryFileIsTypedGuardedAndValidated(t *testing.T) {
	files, err := os.ReadDir("static")
	require.NoError(t, err)
	page := request(http.MethodGet, "/", "")
	assert.Contains(t, page.Body.String(), "<title>auditlake</title>")
	for _, file := range files {
		path := "/" + file.Name()
		answer := request(http.MethodGet, path, `"stale"`)
		require.Equal(t, http.StatusOK, answer.Code, path)
		header := answer.Header()
		assert.NotEmpty(t, header.Get("Content-Type"), path)
		assert.Equal(t, "nosniff", header.Get("X-Content-Type-Options"))
		assert.Equal(t, "no-referrer", header.Get("Referrer-Policy"))
		assert.Equal(t, "no-cache", header.Get("Cache-Control"))
		assert.Regexp(t, "^default-src 'none';.* frame-ancestors 'none';", header.Get("Content-Security-Policy"))
		assert.NotContains(t, header.Get("Content-Security-Policy"), "unsafe")
		assert.Equal(t, http.StatusNotModified, request(http.MethodGet, path, header.Get("ETag")).Code, path)
		assert.Equal(t, path == "/index.html", header.Get("ETag") == page.Header().Get("ETag"), path)
	}
}

func TestNothingElseIsServed(t *testing.T) {
	for _, path := range []string{"/missing.js", "/../web.go", "/static/main.js", "/.", "//"} {
		assert.Equal(t, http.StatusNotFound, request(http.MethodGet, path, "").Code, path)
	}
	assert.Equal(t, http.StatusMethodNotAllowed, request(http.MethodPost, "/", "").Code)
}

func TestTheFiltersOfferEveryValueOfTheSchema(t *testing.T) {
	source := request(http.MethodGet, "/filters.js", "").Body.String()
	offers(t, source, schema.ErrorCodes)
	offers(t, source, schema.Statuses)
	offers(t, source, schema.Kinds)
	offers(t, source, schema.Directions)
}

func offers[T ~string](t *testing.T, source string, values []T) {
	for _, value := range values {
		assert.Contains(t, source, "'"+string(value)+"'")
	}
}
