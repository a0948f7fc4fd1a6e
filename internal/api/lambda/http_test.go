package lambda

import (
	"io"
	"net/http"
	"strings"
	"testing"

	"github.com/aws/aws-lambda-go/events"
	"github.com/go-json-experiment/json"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func invoke(t testing.TB, handler http.Handler, event string) (response events.LambdaFunctionURLResponse) {
	t.Helper()
	answer, err := httpEvents{handler}.Invoke(t.Context(), []byte(event))
	require.NoError(t, err)
	require.NoError(t, json.Unmarshal(answer, &response))
	return response
}

var echo = http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
	w.Header().Add("Seen", r.Method+" "+r.URL.String())
	w.Header().Add("Seen", r.Header.Get("Authorization"))
	w.WriteHeader(http.StatusAccepted)
	_, _ = io.Copy(w, r.Body)
})

const httpAPIEvent = `{"version":"2.0","routeKey":"$default","rawPath":"/rpc","rawQueryString":"a=1","headers":{"authorization":"Bearer x"},
	"requestContext":{"stage":"$default","http":{"method":"POST"}},"body":"héllo"}`

func TestEventsBecomeRequests(t *testing.T) {
	assert.Equal(t, events.LambdaFunctionURLResponse{
		StatusCode: http.StatusAccepted, Headers: map[string]string{"Seen": "POST /rpc?a=1, Bearer x"}, Body: "héllo", Cookies: []string{},
	}, invoke(t, echo, httpAPIEvent))

	binary := invoke(t, echo, `{"rawPath":"/","requestContext":{"http":{"method":"POST"}},"body":"/wA=","isBase64Encoded":true}`)
	assert.True(t, binary.IsBase64Encoded)
	assert.Equal(t, "/wA=", binary.Body)
}

func TestOtherEventsAreRefusedWithoutBeingQuoted(t *testing.T) {
	for _, event := range []string{``, `{}`, `"secret"`, `{"httpMethod":"POST","headers":{"authorization":"secret"}}`, `{"headers":"secret"}`} {
		_, err := httpEvents{echo}.Invoke(t.Context(), []byte(event))
		require.ErrorContains(t, err, "payload format 2.0")
		assert.NotContains(t, err.Error(), "secret")
	}
}

func TestAnAnswerThatLambdaWouldDropIsRefused(t *testing.T) {
	response := invoke(t, http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		_, _ = io.WriteString(w, strings.Repeat(`"`, maxResponse/2)) // escaping doubles it
	}), httpAPIEvent)
	assert.Equal(t, http.StatusUnprocessableEntity, response.StatusCode)
	assert.Contains(t, response.Body, "6 MB")
}

func FuzzEvent(f *testing.F) {
	f.Add(httpAPIEvent)
	f.Fuzz(func(t *testing.T, event string) {
		if answer, err := (httpEvents{echo}).Invoke(t.Context(), []byte(event)); err == nil {
			require.NoError(t, json.Unmarshal(answer, new(events.LambdaFunctionURLResponse)))
		}
	})
}
