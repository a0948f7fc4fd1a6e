package schema_test

import (
	"strconv"
	"strings"
	"testing"

	"github.com/go-json-experiment/json"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/auditlake/auditlake/schema"
)

// paramsCases lists, for each method, what parameters become and which field a refusal names.
var paramsCases = map[string]struct {
	empty             func() schema.Params
	accepted, refused map[string]string
}{
	schema.MethodList: {
		func() schema.Params { return new(schema.ListParams) },
		map[string]string{
			``:                                      `{"limit":100}`,
			`null`:                                  `{"limit":100}`,
			`{"limit":5e2}`:                         `{"limit":500}`,
			`{"limit":1.0,"cursor":" 007 "}`:        `{"limit":1,"cursor":" 007 "}`,
			`{"after":0,"before":0}`:                `{"after":0,"before":0,"limit":100}`,
			`{"before":9007199254740991}`:           `{"before":9007199254740991,"limit":100}`,
			`{"agentId":"\u00a0\ufeff a b\n"}`:      `{"agentId":"a b","limit":100}`,
			`{"runId":"\u0085r"}`:                   `{"runId":"\u0085r","limit":100}`,
			`{"channel":" slack "}`:                 `{"channel":" slack ","limit":100}`,
			`{"kind":"agent_run","sessionKey":"s"}`: `{"kind":"agent_run","sessionKey":"s","limit":100}`,
			`{"kind":"message","direction":"inbound","status":"blocked"}`: `{"kind":"message","direction":"inbound","status":"blocked","limit":100}`,
		},
		map[string]string{
			`[]`: "", `7`: "", `"x"`: "", `{"toolName":"exec"}`: "toolName", `{"Limit":1}`: "Limit", `{"limit":1,"limit":2}`: "limit",
			`{"limit":0}`: "limit", `{"limit":501}`: "limit", `{"limit":1.5}`: "limit", `{"limit":"1"}`: "limit", `{"limit":null}`: "limit",
			`{"after":-1}`: "after", `{"after":null}`: "after", `{"before":1e20}`: "before", `{"after":2,"before":1}`: "after",
			`{"cursor":""}`: "cursor", `{"cursor":"0"}`: "cursor", `{"cursor":5}`: "cursor", `{"cursor":"9007199254740992"}`: "cursor",
			`{"agentId":""}`: "agentId", `{"agentId":" "}`: "agentId", `{"sessionKey":"\ufeff"}`: "sessionKey", `{"runId":7}`: "runId",
			`{"runId":["a"]}`: "runId", `{"status":["failed","blocked"]}`: "status",
			`{"kind":"Message"}`: "kind", `{"status":"done"}`: "status", `{"direction":"up"}`: "direction", `{"channel":""}`: "channel",
			`{"kind":"message","sessionKey":"s","channel":"c"}`:        "sessionKey",
			`{"kind":"tool_action","channel":"c"}`:                     "channel",
			`{"kind":"agent_run","channel":"c","direction":"inbound"}`: "direction",
			`{"sessionKey":" ","channel":"c"}`:                         "channel",
			`{"sessionKey":"s","channel":"c","direction":"inbound"}`:   "direction",
			`{"kind":"agent_run","channel":"c","cursor":"x"}`:          "channel",
		},
	},
	schema.MethodLegacyList: {
		func() schema.Params { return new(schema.LegacyListParams) },
		map[string]string{`{"kind":"tool_action","runId":" r"}`: `{"kind":"tool_action","runId":"r","limit":100}`},
		map[string]string{`{"kind":"message"}`: "kind", `{"direction":"inbound"}`: "direction", `{"channel":"c"}`: "channel"},
	},
	schema.MethodSearch: {
		func() schema.Params { return new(schema.SearchParams) },
		map[string]string{
			`{"toolName":"exec","errorCode":"tool_failed","origin":"o"}`: `{"toolName":"exec","errorCode":"tool_failed","origin":"o","limit":100}`,
			`{"runId":["b ","a"," b"],"toolName":["exec"]}`:              `{"runId":["a","b"],"toolName":"exec","limit":100}`,
			`{"kind":["message","agent_run"],"channel":"c"}`:             `{"kind":["agent_run","message"],"channel":"c","limit":100}`,
			`{"origin":[` + strings.Repeat(`"o",`, 99) + `"o"]}`:         `{"origin":"o","limit":100}`,
		},
		map[string]string{
			`{"errorCode":"oops"}`: "errorCode", `{"toolName":""}`: "toolName", `{"kind":"agent_run","channel":"c"}`: "channel",
			`{"runId":[]}`: "runId", `{"runId":null}`: "runId", `{"runId":7}`: "runId", `{"runId":["a"," "]}`: "runId", `{"runId":["a",null]}`: "runId.1",
			`{"runId":[["a"]]}`: "runId.0", `{"status":["failed","late"]}`: "status", `{"kind":["message","message"],"sessionKey":"s"}`: "sessionKey",
			`{"origin":[` + strings.Repeat(`"o",`, 100) + `"o"]}`: "origin",
		},
	},
	schema.MethodInspect: {
		func() schema.Params { return new(schema.InspectParams) },
		map[string]string{
			`{"runId":" r "}`: `{"runId":" r ","executionLimit":50,"decisionLimit":50}`,
			`{"executionId":"e","decisionLimit":100,"decisionCursor":"3"}`:     `{"executionId":"e","decisionLimit":100,"decisionCursor":"3"}`,
			`{"runId":"r","decisionCursor":"a:0:0","executionCursor":"a:0:0"}`: `{"runId":"r","decisionCursor":"a:0:0","executionLimit":50,"decisionLimit":50}`,
			`{"executionId":"` + strings.Repeat("😀", 128) + `"}`:               `{"executionId":"` + strings.Repeat("😀", 128) + `","decisionLimit":50}`,
		},
		map[string]string{
			``: "", `{"runId":"r","executionId":"e"}`: "", `{"runId":"` + strings.Repeat("😀", 129) + `"}`: "runId",
			`{"runId":"r","executionLimit":51}`: "executionLimit", `{"runId":"r","decisionLimit":101}`: "decisionLimit",
			`{"executionId":"e","executionLimit":1}`: "executionLimit", `{"executionId":"e","executionCursor":"1"}`: "executionCursor",
			`{"runId":"r","executionCursor":"0"}`: "executionCursor", `{"runId":"r","decisionCursor":"z:0:0"}`: "decisionCursor",
			`{"runId":"r","decisionCursor":"a:0:0","executionCursor":"m:0:0"}`: "executionCursor",
		},
	},
	schema.MethodStats: {
		func() schema.Params { return new(schema.StatsParams) },
		map[string]string{
			``: `{}`, `{"toolName":["read","exec"]}`: `{"toolName":["exec","read"]}`,
			`{"agentId":" a ","bucket":"week","groupBy":["toolName","status"]}`: `{"agentId":"a","bucket":"week","groupBy":["toolName","status"]}`,
		},
		map[string]string{
			`{"bucket":"minute"}`: "bucket", `{"groupBy":["runId"]}`: "groupBy", `{"groupBy":["kind","kind"]}`: "groupBy", `{"groupBy":"kind"}`: "groupBy",
			`{"groupBy":[null]}`: "groupBy.0", `{"runId":"r"}`: "runId", `{"sessionKey":["s"]}`: "sessionKey",
			`{"limit":1}`: "limit", `{"after":2,"before":1}`: "after", `{"errorCode":"oops"}`: "errorCode",
		},
	},
}

func TestParseParams(t *testing.T) {
	for method, cases := range paramsCases {
		t.Run(method, func(t *testing.T) {
			for text, want := range cases.accepted {
				params := cases.empty()
				require.NoError(t, schema.ParseParams([]byte(text), params), text)
				got, err := json.Marshal(params)
				require.NoError(t, err)
				assert.JSONEq(t, want, string(got), text)
			}
			for text, field := range cases.refused {
				var refusal *schema.FieldError
				require.ErrorAs(t, schema.ParseParams([]byte(text), cases.empty()), &refusal, text)
				assert.Equal(t, field, refusal.Field, text)
			}
		})
	}
}

func TestParamsErrorsRepeatNoValue(t *testing.T) {
	for _, text := range []string{`{"kind":"%"}`, `{"limit":"%"}`, `{"after":["%"]}`, `{"cursor":"%"}`, `{"runId":{"a":"%"}}`, `{"runId":%}`, `"%"`} {
		err := schema.ParseParams([]byte(strings.ReplaceAll(text, "%", "private")), new(schema.SearchParams))
		require.Error(t, err, text)
		assert.NotContains(t, err.Error(), "private")
	}
}

func FuzzParseParams(f *testing.F) {
	for _, cases := range paramsCases {
		for _, texts := range []map[string]string{cases.accepted, cases.refused} {
			for text := range texts {
				f.Add([]byte(text))
			}
		}
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		for method, cases := range paramsCases {
			params := cases.empty()
			if err := schema.ParseParams(data, params); err != nil {
				require.IsType(t, &schema.FieldError{}, err, method)
				require.Less(t, len(err.Error()), 512, method)
				continue
			}
			// A client sends normalized parameters, so they must pass again and mean the same.
			normalized, err := json.Marshal(params)
			require.NoError(t, err)
			again := cases.empty()
			require.NoError(t, schema.ParseParams(normalized, again), method)
			require.Equal(t, params, again, method)
		}
	})
}

func FuzzParseCursor(f *testing.F) {
	for cursor, want := range map[string]bool{
		"1": true, "\ufeff007\n": true, "9007199254740991": true,
		"": false, "0": false, "+1": false, "-1": false, "1.0": false, "1e3": false, "0x1": false, "1_0": false, "\u00851": false, "9007199254740992": false,
	} {
		_, ok := schema.ParseCursor(cursor)
		assert.Equal(f, want, ok, cursor)
		f.Add(cursor)
	}
	f.Fuzz(func(t *testing.T, cursor string) {
		if n, ok := schema.ParseCursor(cursor); ok {
			require.True(t, n >= 1 && n <= schema.MaxSafeInteger, n)
			require.Regexp(t, `^[\s\v\pZ\x{feff}]*0*`+strconv.FormatInt(n, 10)+`[\s\v\pZ\x{feff}]*$`, cursor)
		}
	})
}

func FuzzParseStageCursor(f *testing.F) {
	for cursor, want := range map[string]bool{
		"a:0:0": true, "m:1798717732594:2000000000007": true, "f:9007199254740991:1": true,
		"": false, "z:0:0": false, "a:01:1": false, "\ta:1:1": false, "a:1:1\n": false, "a:1": false, "a:-1:1": false, "g:1:9007199254740992": false,
	} {
		_, ok := schema.ParseStageCursor(cursor)
		assert.Equal(f, want, ok, cursor)
		f.Add(cursor)
	}
	f.Fuzz(func(t *testing.T, cursor string) {
		if parsed, ok := schema.ParseStageCursor(cursor); ok {
			require.Equal(t, cursor, parsed.String())
			require.LessOrEqual(t, max(int64(parsed.At), parsed.Row), int64(schema.MaxSafeInteger))
		}
	})
}
