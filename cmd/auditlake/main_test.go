package main

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/auditlake/auditlake/internal/objstore/storetest"
	"github.com/auditlake/auditlake/schema"
)

// outcome is how a command ended.
type outcome struct {
	code           int
	stdout, stderr string
}

func auditlake(ctx context.Context, stdin string, args ...string) outcome {
	var stdout, stderr strings.Builder
	code := run(ctx, args, strings.NewReader(stdin), &stdout, &stderr)
	return outcome{code, stdout.String(), stderr.String()}
}

func succeed(t *testing.T, stdin string, args ...string) string {
	t.Helper()
	done := auditlake(t.Context(), stdin, args...)
	require.Zero(t, done.code, done.stderr)
	return done.stdout
}

func refuse(t *testing.T, code int, cause string, args ...string) {
	t.Helper()
	done := auditlake(t.Context(), "", args...)
	assert.Equal(t, code, done.code, args)
	assert.Contains(t, done.stdout+done.stderr, cause, args)
}

// finishedRuns returns one failed run an hour, the newest of which is run-0.
func finishedRuns(count int) string {
	var lines strings.Builder
	for age := count - 1; age >= 0; age-- {
		fmt.Fprintf(&lines, `{"action":"agent.run.finished","status":"failed","runId":"run-%d","agentId":"a\u001b[2J","sourceSequence":1,"occurredAt":%d}`+"\n",
			age, time.Now().Add(-time.Duration(age)*time.Hour).UnixMilli())
	}
	return lines.String()
}

func listed(t *testing.T, args ...string) (page schema.ListResult) {
	t.Helper()
	require.NoError(t, json.Unmarshal([]byte(succeed(t, "", append([]string{"list", "--json"}, args...)...)), &page))
	return page
}

// lifeOfALedger is what must work on every kind of store.
func lifeOfALedger(t *testing.T, store string) {
	t.Helper()
	t.Setenv("AUDITLAKE_STORE", store)
	for _, command := range []string{"list", "status", "maintain", "verify", "repair"} {
		refuse(t, exitFailed, "there is no ledger at", command)
	}
	records := finishedRuns(600)
	assert.Contains(t, succeed(t, records, "ingest"), "600 stored")
	assert.Contains(t, succeed(t, records, "ingest"), "0 stored, 600 duplicate")
	succeed(t, "", "maintain")

	page := listed(t, "--status", "FAILED", "--limit", "2")
	require.Len(t, page.Events, 2)
	assert.Equal(t, "run-2", listed(t, "--cursor", page.NextCursor).Events[0].RunID)
	t.Setenv("AUDITLAKE_ACTIVITY_CAP", "550")
	assert.Len(t, listed(t, "--all").Events, 600)
	assert.Len(t, listed(t, "--after", "150m", "--error-code", "run-failed").Events, 3)
	assert.Contains(t, succeed(t, "", "list", "--run", "run-7"), `failed  a\x1b[2J  run-7  agent.run.finished`)
	assert.Contains(t, succeed(t, "", "inspect", "--run", "run-7"), "identity_context_unavailable")

	var status struct {
		Digest string `json:"digest"`
	}
	require.NoError(t, json.Unmarshal([]byte(succeed(t, "", "status", "--json")), &status))
	assert.Equal(t, "Would erase 1 record: 1 activity\n", succeed(t, "", "erase", "--run", "run-70", "--dry-run"))
	assert.Len(t, listed(t, "--run", "run-70").Events, 1)
	succeed(t, "", "erase", "--run", "run-70", "--by", "operator")
	assert.Empty(t, listed(t, "--run", "run-70").Events)
	assert.Regexp(t, `admin.records.erased +operator +1 +run`, succeed(t, "", "status"))
	assert.Contains(t, succeed(t, "", "verify", "--against", status.Digest), "1 erased, 0 unproved, 0 faults")
}

func TestALedgerInAFolder(t *testing.T) { lifeOfALedger(t, filepath.Join(t.TempDir(), "mön ledger")) }
func TestALedgerOnS3(t *testing.T)      { lifeOfALedger(t, storetest.FakeS3(t)) }

func TestListAndInspectTakeTheCapFlagsAndSeePastThem(t *testing.T) {
	store := t.TempDir()
	succeed(t, finishedRuns(3), "ingest", "--store", store)
	assert.Len(t, listed(t, "--store", store, "--activity-cap", "1").Events, 3)
	assert.NotContains(t, succeed(t, "", "inspect", "--store", store, "--run", "run-2", "--activity-cap", "1", "--decisions-cap", "1"), "run_not_found")
	assert.NotContains(t, succeed(t, "", "list", "--help"), "-cap")
}

func TestDamageIsNamedAndRepaired(t *testing.T) {
	store := t.TempDir()
	t.Setenv("AUDITLAKE_STORE", store)
	succeed(t, finishedRuns(100), "ingest")
	files, err := filepath.Glob(store + "/activity/*/*")
	require.NoError(t, err)
	require.NoError(t, os.WriteFile(files[0], []byte("overwritten"), 0o600))
	key := strings.TrimPrefix(files[0], store+"/")
	for _, command := range []string{"list", "verify", "repair"} {
		refuse(t, exitFailed, key, command)
	}
	assert.Contains(t, succeed(t, "", "repair", "--set-aside", key), "100 records; 0 records lost")
	assert.Len(t, listed(t).Events, 100)
	succeed(t, "", "verify")
}

func TestErasureByPlatformIDCoversEveryKey(t *testing.T) {
	t.Setenv("AUDITLAKE_STORE", filepath.Join(t.TempDir(), "ledger"))
	t.Setenv("AUDITLAKE_MESSAGES", "all")
	message := func(id string) string {
		return fmt.Sprintf(`{"sourceId":%q,"action":"message.inbound.processed","status":"succeeded","channel":"sms","actorId":"4242","occurredAt":%d}`,
			id, time.Now().UnixMilli())
	}
	succeed(t, message("before"), "ingest")
	succeed(t, "", "rotate-key")
	assert.Contains(t, succeed(t, message("before")+message("after"), "ingest"), "1 stored, 1 duplicate")
	events := listed(t).Events
	assert.NotEqual(t, events[0].Actor.ID, events[1].Actor.ID)
	assert.Contains(t, succeed(t, "", "erase", "--platform-id", "4242", "--channel", "sms"), "Erased 2 records")
	assert.Regexp(t, `(?s)admin.key.rotated.*admin.records.erased`, succeed(t, "", "status"))
}

func TestOtherFilesInTheStoreAreLeftAlone(t *testing.T) {
	store := t.TempDir()
	t.Setenv("AUDITLAKE_STORE", store)
	notes, longAgo := filepath.Join(store, "tmp", "notes.txt"), time.Now().AddDate(-1, 0, 0)
	saveNotes := func() {
		require.NoError(t, os.MkdirAll(filepath.Dir(notes), 0o700))
		require.NoError(t, os.WriteFile(notes, nil, 0o600))
		require.NoError(t, os.Chtimes(notes, longAgo, longAgo))
	}
	saveNotes()
	for _, args := range [][]string{
		{"ingest"}, {"serve", "--listen", "127.0.0.1:0"}, {"follow", "--once", "--gateway", "ws://" + storetest.FreeAddress(t), "--gateway-token", "t"},
	} {
		refuse(t, exitFailed, "holds other files and no ledger", args...)
	}

	require.NoError(t, os.RemoveAll(filepath.Dir(notes)))
	succeed(t, finishedRuns(1), "ingest")
	saveNotes()
	succeed(t, "", "maintain")
	assert.FileExists(t, notes)
}

// watchedOutput calls a function before each write.
type watchedOutput func()

func (look watchedOutput) Write(text []byte) (int, error) {
	look()
	return len(text), nil
}

func TestStatsHasNoTemporaryFilesWhenAClosedPipeCouldEndIt(t *testing.T) {
	store, temporary := t.TempDir(), t.TempDir()
	succeed(t, finishedRuns(100), "ingest", "--store", store)
	t.Setenv("TMPDIR", temporary)
	assert.Zero(t, run(t.Context(), []string{"stats", "--store", store}, nil, watchedOutput(func() {
		left, err := os.ReadDir(temporary)
		require.NoError(t, err)
		assert.Empty(t, left)
	}), t.Output()))
}

func TestTheVersionIsTheChangelogsNewest(t *testing.T) {
	changelog, err := os.ReadFile("../../CHANGELOG.md")
	require.NoError(t, err)
	_, entries, _ := strings.Cut(string(changelog), "\n## ")
	assert.Equal(t, strings.Fields(entries)[0], release)
	assert.Contains(t, succeed(t, "", "version"), "auditlake "+release)
}

func TestMistakesInUsage(t *testing.T) {
	refuse(t, exitUsage, "no store is set", "list")
	t.Setenv("AUDITLAKE_STORE", t.TempDir())
	for cause, args := range map[string][]string{
		"unknown command":                {"lsit"},
		"must be one of: agent_run":      {"list", "--kind", "run"},
		"day or the month first":         {"list", "--after", "01/02/2027"},
		"must be from 1 to 500":          {"list", "--limit", "501"},
		"must not be empty":              {"list", "--run", ""},
		"applies only to kind message":   {"list", "--kind", "tool_action", "--channel", "slack"},
		"not both":                       {"list", "--store", "a", "--url", "http://127.0.0.1:1"},
		"AUDITLAKE_READ_TOKEN":           {"list", "--url", "http://127.0.0.1:1"},
		"[run execution]":                {"inspect"},
		"for a raw id use --platform-id": {"erase", "--pseudonym", "4242"},
		"as auditlake status prints it":  {"verify", "--against", ""},
	} {
		refuse(t, exitUsage, cause, args...)
	}
	assert.Contains(t, succeed(t, "", "__complete", "list", "--status", ""), "timed_out")
}

// serve runs a server until the test ends, and returns its address and what else it printed.
func serve(t *testing.T, args ...string) (url string, more *bufio.Reader) {
	t.Helper()
	printed, stdout, err := os.Pipe()
	require.NoError(t, err)
	code := make(chan int)
	go func() {
		result := run(t.Context(), append([]string{"serve", "--listen", "127.0.0.1:0"}, args...), nil, stdout, io.Discard)
		stdout.Close()
		code <- result
	}()
	t.Cleanup(func() { assert.Zero(t, <-code, "a server that is told to stop has not failed") })
	more = bufio.NewReader(printed)
	_, err = fmt.Fscanf(more, "Listening on %s\n", &url)
	require.NoError(t, err)
	return url, more
}

func TestServeRecordsAnswersAndForwards(t *testing.T) {
	const readToken, writeToken = "read-0123456789abcdef", "write-0123456789abcdef"
	url, _ := serve(t, "--store", filepath.Join(t.TempDir(), "ledger"), "--read-token", "newer-0123456789abcdef,"+readToken, "--write-token", writeToken)
	assert.Contains(t, succeed(t, finishedRuns(5), "ingest", "--url", url, "--write-token", writeToken), "5 stored")
	rejecting := auditlake(t.Context(), strings.ReplaceAll(finishedRuns(2), "failed", "late"), "ingest", "--url", url, "--write-token", writeToken)
	assert.Contains(t, rejecting.stdout, "2 rejected")
	request, err := http.NewRequestWithContext(t.Context(), http.MethodGet, url+"/metrics", nil)
	require.NoError(t, err)
	response, err := http.DefaultClient.Do(request)
	require.NoError(t, err)
	defer response.Body.Close()
	metrics, err := io.ReadAll(response.Body)
	require.NoError(t, err)
	assert.Subset(t, strings.Split(string(metrics), "\n"),
		[]string{`auditlake_records_rejected_total{cause="invalid_field"} 2`, `auditlake_records_rejected_total{cause="conflict"} 0`})
	front, _ := serve(t, "--url", url, "--read-token", readToken)
	for _, address := range []string{url, "ws" + strings.TrimPrefix(front, "http")} {
		assert.Len(t, listed(t, "--url", address, "--read-token", readToken).Events, 5)
		assert.Contains(t, succeed(t, "", "inspect", "--url", address, "--read-token", readToken, "--run", "none"), "run_not_found")
	}
	refuse(t, exitFailed, "operator.read", "list", "--url", url, "--read-token", writeToken)
}

func TestServeMakesATokenWhenNoneIsSet(t *testing.T) {
	url, more := serve(t, "--store", t.TempDir())
	line, err := more.ReadString('\n')
	require.NoError(t, err)
	assert.Empty(t, listed(t, "--url", url, "--read-token", line[strings.LastIndex(line, " ")+1:]).Events)
	refuse(t, exitFailed, "auditlake: unauthorized: the token", "list", "--url", url, "--read-token", "a guess")
}

func TestServeSaysWhatStopsIt(t *testing.T) {
	taken, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	defer taken.Close()
	refuse(t, exitFailed, "--listen", "serve", "--store", t.TempDir(), "--listen", taken.Addr().String())
	unfilled := filepath.Join(t.TempDir(), "demo")
	refuse(t, exitFailed, "--listen", "demo", "--store", unfilled, "--listen", taken.Addr().String())
	assert.NoDirExists(t, unfilled)
	refuse(t, exitUsage, "a host and a port", "serve", "--listen", "18790")
	refuse(t, exitFailed, "there is no ledger at", "serve", "--store", filepath.Join(t.TempDir(), "mistyped"), "--listen", "127.0.0.1:0")
}
