package main

import (
	"fmt"
	"maps"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/go-json-experiment/json/jsontext"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/auditlake/auditlake/internal/api/client"
	"github.com/auditlake/auditlake/internal/api/wire"
	"github.com/auditlake/auditlake/internal/ledger"
	"github.com/auditlake/auditlake/internal/ledger/ledgertest"
	"github.com/auditlake/auditlake/internal/objstore"
	"github.com/auditlake/auditlake/internal/relay"
	"github.com/auditlake/auditlake/schema"
)

const (
	wholeRead  = "read-0123456789abcdef0123456789abcdef"
	wholeWrite = "write-0123456789abcdef0123456789abcdef"
)

// teams is a server over a ledger in which origins use the same ids.
type teams struct {
	*testing.T
	store, url string
}

func newTeams(t *testing.T) teams {
	t.Setenv("AUDITLAKE_READ_TOKEN", wholeRead)
	t.Setenv("AUDITLAKE_WRITE_TOKEN", wholeWrite)
	store := filepath.Join(t.TempDir(), "ledger")
	url, _ := serve(t, "--store", store, "--maintenance", "off", "--origin", "theirs")
	return teams{t, store, url}
}

func (s teams) token(scope string, origins ...string) string {
	args := []string{"token", "--scope", scope, "--expires", "1h"}
	for _, origin := range origins {
		args = append(args, "--origin", origin)
	}
	return strings.TrimSpace(succeed(s.T, "", args...))
}

// work stores runs that each have an identity, some approvals, an event of now and one of three days ago.
func (s teams) work(origin string, approvals int, runs ...string) {
	r := ledgertest.New(s.T)
	r.Advance(time.Since(r.Now()))
	var records []schema.Record
	for _, run := range runs {
		x := r.Execution(run, "execution-of-"+run, 0)
		records = append(records, x, r.Event(run, 3*ledgertest.Day), r.Event(run, 0))
		for i := range approvals {
			records = append(records, r.Decision(x, schema.KindApproval, fmt.Sprint(i), ""))
		}
	}
	for i := range records {
		records[i].Origin = origin
	}
	_, err := ledger.New(objstore.Folder(s.store), ledger.Options{}).Append(s.Context(), ledger.Batch{Records: records})
	require.NoError(s, err)
}

func (s teams) dial(url, token string) *client.Client {
	remote, err := client.New(url, token)
	require.NoError(s, err)
	s.Cleanup(remote.Close)
	return remote
}

// ofTheMoment matches what an answer says of the clock.
var ofTheMoment = regexp.MustCompile(`,?"(now|cutoff|retainedFrom)":\d+`)

// ask returns the answer or the error.
func (s teams) ask(remote *client.Client, method, params string) string {
	var answer jsontext.Value
	if err := remote.Call(s.Context(), method, jsontext.Value(params), &answer); err != nil {
		return "error: " + err.Error()
	}
	return ofTheMoment.ReplaceAllString(string(answer), "")
}

func socket(url string) string { return "ws" + strings.TrimPrefix(url, "http") }

func TestABoundTokenReachesNoOtherOriginInAnyMethod(t *testing.T) {
	s := newTeams(t)
	now := time.Now().UnixMilli()
	relayed := ledgertest.New(t).Event("relayed", 0)
	relayed.Origin, relayed.OccurredAt = "theirs", schema.Millis(now)
	inspections := []string{`{"runId":"run-1"}`, `{"executionId":"execution-of-run-1"}`, `{"runId":"only-theirs"}`, `{"executionId":"execution-of-only-theirs"}`}
	// Each call would show or change the other origin, were the token not bound.
	calls := map[string][]string{
		schema.MethodList:       {`{}`, `{"runId":"only-theirs"}`, `{"limit":2}`},
		schema.MethodLegacyList: {`{}`, `{"sessionKey":"session-of-run-1"}`},
		schema.MethodSearch:     {`{}`, `{"origin":"theirs"}`, `{"origin":["mine","theirs"]}`},
		schema.MethodInspect:    inspections,
		schema.MethodExplain:    append(inspections, `{"runId":"run-1","origin":"theirs"}`, `{"runId":"run-1","noOrigin":true}`),
		schema.MethodStats:      {`{}`, `{"groupBy":["origin"]}`, `{"origin":"theirs"}`, `{"bucket":"hour"}`, `{"bucket":"month","groupBy":["agentId"]}`},
		schema.MethodOrigins:    {`{}`, `{"origin":"theirs"}`},

		schema.MethodRecord: {
			`{"records":[{"action":"agent.run.started","runId":"unnamed"}]}`,
			`{"origin":"theirs","records":[{"action":"agent.run.started","runId":"raw"},{"action":"no such action"}]}`,
			fmt.Sprintf(`{"records":[{"schemaVersion":1,"eventType":"agent_run","redaction":"metadata_only","eventId":"e","sequence":1,"sourceSequence":1,"occurredAt":%d,`+
				`"origin":"theirs","kind":"agent_run","action":"agent.run.started","status":"started","agentId":"main","runId":"exported","actor":{"type":"agent","id":"main"}}]}`, now),
		},
		schema.MethodWriterCommit: {
			fmt.Sprintf(`{"origin":"theirs","records":[%s]}`, relay.AppendRecord(nil, relayed)),
			`{"origin":"theirs","positions":{"place":"7"},"signs":{"theirs":{"intervalMs":1000},"":{}}}`,
		},
		schema.MethodWriterState: {`{"origin":"theirs","owners":true}`},
	}
	served, err := s.dial(socket(s.url), wholeRead).Methods(t.Context())
	require.NoError(t, err)
	require.ElementsMatch(t, served, slices.Collect(maps.Keys(calls)), "each method needs calls that would reach another origin")
	each := func(scope wire.Scope, try func(method, params string)) {
		for _, method := range served {
			for _, params := range calls[method] {
				if wire.ScopeOf(method) == scope {
					try(method, params)
				}
			}
		}
	}

	// A read token gets what the whole ledger gave while it held no other origin, but for the ledger's head.
	s.work("mine", 1, "run-1")
	reader, alone := s.dial(s.url, wholeRead), map[string]string{}
	each(wire.ScopeRead, func(method, params string) { alone[method+params] = s.ask(reader, method, params) })
	s.work("theirs", 2, "run-1", "only-theirs")
	s.work("", 3, "run-1")
	overHTTP, _ := serve(t, "--url", s.url)
	overSocket, _ := serve(t, "--url", socket(s.url))
	for range 2 { // from the log, and then from files, rollups and summaries
		for _, url := range []string{s.url, socket(s.url), socket(overHTTP), overSocket} {
			bound := s.dial(url, s.token("read", "mine", "silent"))
			each(wire.ScopeRead, func(method, params string) {
				want := alone[method+params]
				assert.NotContains(t, want, "error: ")
				assert.NotEqual(t, want, s.ask(reader, method, params), "%s %s tests nothing", method, params)
				assert.Equal(t, regexp.MustCompile(`,"head":\d+`).ReplaceAllString(want, ""), s.ask(bound, method, params), "%s %s", method, params)
			})
		}
		succeed(t, "", "maintain", "--store", s.store)
	}

	// A record token leaves the other origins as they were.
	others, recorder := s.dial(s.url, s.token("read", "theirs")), s.dial(s.url, wholeWrite)
	theirs := func() []string {
		return []string{
			s.ask(others, schema.MethodSearch, `{}`), s.ask(others, schema.MethodOrigins, `{}`), s.ask(recorder, schema.MethodWriterState, `{"origin":"theirs"}`),
			s.ask(reader, schema.MethodExplain, `{"runId":"unnamed","noOrigin":true}`),
		}
	}
	before := theirs()
	for _, url := range []string{s.url, socket(s.url)} {
		bound := s.dial(url, s.token("record", "mine"))
		each(wire.ScopeRecord, func(method, params string) {
			assert.NotRegexp(t, "^error|theirs", s.ask(bound, method, params), "%s %s", method, params)
			assert.Contains(t, s.ask(others, method, params), "missing scope")
		})
		assert.Contains(t, s.ask(bound, schema.MethodList, `{}`), "missing scope")
	}
	assert.Equal(t, before, theirs())
	for _, run := range []string{"unnamed", "raw", "exported", "relayed"} {
		assert.Contains(t, s.ask(reader, schema.MethodSearch, `{"origin":"mine"}`), `"runId":"`+run+`"`)
	}
	assert.Contains(t, s.ask(recorder, schema.MethodWriterState, `{"origin":"mine"}`), `"place":"7"`)
}

func TestCommandsTellOriginsApart(t *testing.T) {
	s := newTeams(t)
	t.Setenv("AUDITLAKE_URL", s.url)
	s.work("team-a", 1, "run-1")
	assert.NotContains(t, succeed(t, "", "list"), "ORIGIN")
	s.work("team-b", 2, "run-1")
	s.work("", 3, "run-1")
	assert.Regexp(t, `^TIME +ORIGIN +KIND.*\n\S+ +team-b +agent_run.*\n$`, succeed(t, "", "list", "--origin", "team-b", "--limit", "1"))

	refuse(t, exitFailed, `["" "team-a" "team-b"]`, "inspect", "--run", "run-1")
	refuse(t, exitFailed, `["" "team-a" "team-b"]`, "inspect", "--store", s.store, "--execution", "execution-of-run-1")
	for flag, approvals := range map[string]int{"--origin=team-a": 1, "--origin=team-b": 2, "--no-origin": 3} {
		assert.Equal(t, approvals, strings.Count(succeed(t, "", "inspect", "--run", "run-1", flag), "operator_approval_allowed_once"))
	}

	both, one := s.token("read", "team-a", "team-b"), s.token("read", "team-b")
	refuse(t, exitFailed, `(["team-a" "team-b"])`, "inspect", "--run", "run-1", "--read-token", both)
	t.Setenv("AUDITLAKE_READ_TOKEN", one)
	assert.Regexp(t, `^Origin +team-b\n`, succeed(t, "", "inspect", "--run", "run-1"))
	assert.NotContains(t, succeed(t, "", "list")+succeed(t, "", "status")+succeed(t, "", "stats", "--group-by", "origin"), "team-a")
	feed := []string{"export", "--position", filepath.Join(t.TempDir(), "position")}
	for _, events := range []int{2, 0} {
		exported := succeed(t, "", feed...)
		assert.Equal(t, events, strings.Count(exported, "\n"))
		assert.Equal(t, events, strings.Count(exported, `"origin":"team-b"`))
	}
}

func TestTokenSaysWhyItSignsNothing(t *testing.T) {
	t.Setenv("AUDITLAKE_READ_TOKEN", wholeRead)
	bound := strings.TrimSpace(succeed(t, "", "token", "--scope", "read", "--origin", "a"))
	for cause, args := range map[string][]string{
		`"scope" not set`:       {"--origin", "a"},
		`"origin" not set`:      {"--scope", "read"},
		"must not be empty":     {"--scope", "read", "--origin", ""},
		"nothing has filled in": {"--scope", "read", "--origin", "$TEAM"},
		"a length of time":      {"--scope", "read", "--origin", "a", "--expires", "0s"},
		"AUDITLAKE_WRITE_TOKEN": {"--scope", "record", "--origin", "a"},
		"too short to sign":     {"--scope", "read", "--origin", "a", "--read-token", wholeRead[:31] + "," + wholeRead},
		"itself bound":          {"--scope", "read", "--origin", "b", "--read-token", bound},
	} {
		refuse(t, exitUsage, cause, append([]string{"token"}, args...)...)
	}
}
