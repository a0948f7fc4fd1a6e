package wire_test

import (
	"strings"
	"testing"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/auditlake/auditlake/internal/api/wire"
	"github.com/auditlake/auditlake/schema"
)

func nested(levels int) string { return strings.Repeat("[", levels) + strings.Repeat("]", levels) }

var goodFrames = map[string]wire.Request{
	`{"type":"req","id":"1","method":"m"}`:                                  {ID: "1", Method: "m"},
	`{"type":"req","id":"1","method":"m","params":null}`:                    {ID: "1", Method: "m", Params: []byte("null")},
	`{"type":"req","id":"\u0022","method":"m","traceparent":"t"}`:           {ID: `"`, Method: "m", Traceparent: "t"},
	`{"type":"req","id":"1","method":"m","params":{"a":"\ud800","a":1}}`:    {ID: "1", Method: "m", Params: []byte(`{"a":"\ud800","a":1}`)},
	`{ "params" : {"a": [1, "}"]} , "method":"m", "id":"1", "type":"req" }`: {ID: "1", Method: "m", Params: []byte(`{"a": [1, "}"]}`)},
	`{"type":"req","id":"1","method":"m","params":` + nested(31) + `}`:      {ID: "1", Method: "m", Params: []byte(nested(31))},
}

var badFrames = []struct{ frame, id, problem string }{
	{``, "invalid", "must be a JSON object"},
	{`[]`, "invalid", "must be a JSON object"},
	{`{}`, "invalid", "type: must be req"},
	{`{"type":"res","id":"1","method":"m"}`, "1", "type: must be req"},
	{`{"type":"req","method":"m"}`, "invalid", "id: is required"},
	{`{"type":"req","id":7,"method":"m"}`, "invalid", "id: must be a string"},
	{`{"type":"req","id":"` + strings.Repeat("x", 257) + `","method":"m"}`, "invalid", "id: is longer than 256 bytes"},
	{`{"type":"req","id":"1"}`, "1", "method: is required"},
	{`{"type":"req","method":{"a":1},"id":"1"}`, "1", "method: must be a string"},
	{`{"type":"req","id":"1","method":"m","method":"n"}`, "1", "method: is given twice"},
	{`{"type":"req","id":"1","method":"m","params":{},"params":{}}`, "1", "params: is given twice"},
	{`{"extra":[1],"type":"req","id":"1","method":"m"}`, "1", "extra: is not a known field"},
	{`{"type":"req","id":"1","method":"m"} {}`, "1", "after top-level value"},
	{`{"type":"req","id":"1","method":"m","params":{"a":`, "1", "invalid JSON"},
	{`{"type":"req","id":"1","method":"m",}`, "1", "invalid JSON"},
	{`{"type":"req","id":"1","method":"m","params":` + nested(32) + `}`, "1", "nests deeper than 32 levels"},
}

func TestParseRequest(t *testing.T) {
	for frame, want := range goodFrames {
		got, failure := wire.ParseRequest([]byte(frame))
		assert.Nil(t, failure, frame)
		assert.Equal(t, want, got, frame)
	}
	for _, bad := range badFrames {
		got, failure := wire.ParseRequest([]byte(bad.frame))
		require.NotNil(t, failure, bad.frame)
		assert.Equal(t, wire.CodeInvalidRequest, failure.Code, bad.frame)
		assert.Contains(t, failure.Message, bad.problem, bad.frame)
		assert.Equal(t, bad.id, got.ID, bad.frame)
	}
}

func FuzzParseRequest(f *testing.F) {
	for frame := range goodFrames {
		f.Add(frame)
	}
	for _, bad := range badFrames {
		f.Add(bad.frame)
	}
	f.Fuzz(func(t *testing.T, text string) {
		frame := []byte(text)
		request, failure := wire.ParseRequest(frame)
		require.Equal(t, text, string(frame), "the frame is left as it was")
		require.NotEmpty(t, request.ID)
		if failure != nil {
			answer := jsontext.Value(wire.AppendError(nil, request.ID, failure))
			require.True(t, answer.IsValid())
			require.Less(t, len(answer), 4096)
			return
		}
		var plain struct {
			ID     string         `json:"id"`
			Method string         `json:"method"`
			Params jsontext.Value `json:"params"`
		}
		require.NoError(t, json.Unmarshal(frame, &plain, schema.Lenient))
		require.Equal(t, []string{plain.ID, plain.Method, string(plain.Params)}, []string{request.ID, request.Method, string(request.Params)})

		again, failure := wire.ParseRequest(wire.AppendRequest(nil, request.ID, request.Method, request.Params))
		require.Nil(t, failure)
		request.Traceparent = ""
		require.Equal(t, request, again)
	})
}
