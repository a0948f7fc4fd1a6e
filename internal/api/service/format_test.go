package service_test

import (
	"errors"
	"flag"
	"io"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/auditlake/auditlake/internal/api/service"
	"github.com/auditlake/auditlake/internal/ingest"
	"github.com/auditlake/auditlake/internal/ledger"
	"github.com/auditlake/auditlake/internal/ledger/fsck"
	"github.com/auditlake/auditlake/internal/ledger/ledgertest"
	"github.com/auditlake/auditlake/internal/ledger/retention"
	"github.com/auditlake/auditlake/internal/objstore"
	"github.com/auditlake/auditlake/internal/objstore/storetest"
	"github.com/auditlake/auditlake/internal/query/analyst"
	"github.com/auditlake/auditlake/internal/query/stats"
	"github.com/auditlake/auditlake/internal/settings"
	"github.com/auditlake/auditlake/schema"
	"github.com/auditlake/auditlake/writer"
)

// The ledger in testdata is never written again: a new format gets a folder of its own beside it.
const (
	frozen    = "testdata/format1"
	day       = ledgertest.Day
	frozenFor = 4 * day // how far its clock had gone on
)

var freeze = flag.Bool("freeze", false, "write the frozen ledger and its answers, if they are not there")

// exchange is a request to the frozen ledger, and its answer.
type exchange struct {
	Method string         `json:"method"`
	Params jsontext.Value `json:"params"`
	Answer jsontext.Value `json:"answer"`
}

type expectations struct {
	Status    *ledger.Status `json:"status"`
	Exchanges []exchange     `json:"exchanges"`
}

func answer(t *testing.T, l *ledger.Ledger, exchanges []exchange) (answered []exchange) {
	t.Helper()
	reader := service.NewReader(l, settings.New())
	defer reader.Close()
	for _, e := range exchanges {
		payload, err := reader.Methods()[e.Method](t.Context(), nil, e.Params)
		require.NoError(t, err)
		answered = append(answered, exchange{e.Method, e.Params, payload})
	}
	return answered
}

func TestFormat1KeepsOpening(t *testing.T) {
	if *freeze {
		writeFrozenLedger(t)
	}
	folder, clock := t.TempDir(), storetest.NewClock()
	clock.Advance(frozenFor)
	require.NoError(t, os.CopyFS(folder, os.DirFS(frozen+"/ledger")))
	l := ledger.New(objstore.Folder(folder), ledger.Options{Now: clock.Now})
	var want expectations
	data, err := os.ReadFile(frozen + "/answers.json")
	require.NoError(t, err)
	require.NoError(t, json.Unmarshal(data, &want))
	digest, err := ledger.ParseDigest(want.Status.Digest)
	require.NoError(t, err)
	status, err := l.Status(t.Context())
	require.NoError(t, err)
	assert.Equal(t, want.Status, status)

	for range 2 { // as it is, and after this version has replayed into it and maintained it
		for i, got := range answer(t, l, want.Exchanges) {
			unidentified := regexp.MustCompile(`,"ledger":\{.*?\}`).ReplaceAllString(string(got.Answer), "") // a random id comes with the first write
			assert.JSONEq(t, string(want.Exchanges[i].Answer), unidentified, "%s %s", got.Method, got.Params)
		}
		verdict, err := fsck.Verify(t.Context(), l, fsck.Against{Digest: &digest})
		require.NoError(t, err)
		assert.Empty(t, verdict.Faults)
		assert.Equal(t, 1, verdict.Erased)

		stored, erased := ledgertest.New(t).Event("run", 3*day), ledgertest.New(t).Event("erased", 3*day)
		erased.EventID = "erased"
		outcomes, err := l.Append(t.Context(), ledger.Batch{Records: []schema.Record{stored, erased}})
		require.NoError(t, err)
		assert.Equal(t, []ledger.Outcome{ledger.Duplicate, ledger.Duplicate}, outcomes)
		_, err = retention.New(l, retention.Options{}).Maintain(t.Context())
		require.NoError(t, err)
	}
}

func writeFrozenLedger(t *testing.T) {
	t.Helper()
	require.NoDirExists(t, frozen)
	ctx, r := t.Context(), ledgertest.New(t)
	first, erased, x := r.Event("run", 3*day), r.Event("erased", 3*day), r.Execution("run", "execution", 3*day)
	erased.EventID = "erased"
	records := []schema.Record{
		first, erased, x, r.Message(x, schema.OutboundQueued, ledgertest.Pseudonym("a")), r.Message(x, schema.OutboundFinished, ledgertest.Pseudonym("a")),
		r.Decision(x, schema.KindApproval, "approval", ""), r.Decision(x, schema.KindFact, "fact", ""), r.Decision(x, schema.KindTask, "task", "running"),
	}
	for range 40 { // enough for dictionaries and compression
		finish := r.Event("run", 2*day)
		finish.Action, finish.Status, finish.ErrorCode = schema.RunFinished, schema.Failed, schema.RunFailed
		records = append(records, finish)
	}
	_, err := r.Append(ctx, ledger.Batch{Records: records, KeyID: "first key", Positions: map[string]string{"follower": "7"}})
	require.NoError(t, err)
	r.Tend()
	r.Advance(frozenFor)
	_, err = r.Erase(ctx, retention.Selection{RunIDs: []string{"erased"}}, "operator")
	require.NoError(t, err)
	require.NoError(t, r.Store.Create(ctx, "stray.txt", []byte("no part of the ledger\n")))
	_, err = fsck.Repair(ctx, r.Keeper, "operator", []string{"stray.txt"})
	require.NoError(t, err)
	require.NoError(t, r.RotateKey(ctx, "second key", "operator"))
	r.Write(r.Event("open", 0))
	r.Tend()
	r.Write(r.Event("unfolded", 0), r.Decision(x, schema.KindTask, "task", schema.Succeeded))

	for _, folder := range strings.Fields("log checkpoints open summaries history/commits history/erasures aside " +
		"activity executions progress decisions admin rollups erased") {
		require.NotEmpty(t, r.Keys(folder+"/"), folder)
	}
	for _, key := range r.Keys("") {
		data, err := r.Store.Get(ctx, key)
		require.NoError(t, err)
		require.NoError(t, objstore.Folder(frozen+"/ledger").Create(ctx, key, data))
	}
	status, err := r.Status(ctx)
	require.NoError(t, err)
	data, err := json.Marshal(expectations{status, answer(t, r.Ledger, []exchange{
		{Method: schema.MethodSearch, Params: []byte(`{"limit":4}`)},
		{Method: schema.MethodList, Params: []byte(`{"cursor":"6"}`)},
		{Method: schema.MethodLegacyList, Params: []byte(`{"runId":"erased"}`)},
		{Method: schema.MethodInspect, Params: []byte(`{"executionId":"execution"}`)},
		{Method: schema.MethodStats, Params: []byte(`{"bucket":"day","groupBy":["kind"]}`)},
	})}, jsontext.WithIndent(" "))
	require.NoError(t, err)
	require.NoError(t, os.WriteFile(filepath.Join(frozen, "answers.json"), append(data, '\n'), 0o644))
}

// Release 0.1.0 made the ledger in this folder from the input beside it, and erased the run "erased".
const frozenRaw = "testdata/format1-raw"

func TestAReplayOfWhatFormat1StoredAddsOnlyWhatItLost(t *testing.T) {
	folder, clock := t.TempDir(), storetest.NewClock()
	clock.Advance(day)
	require.NoError(t, os.CopyFS(folder, os.DirFS(frozenRaw+"/ledger")))
	l := ledger.New(objstore.Folder(folder), ledger.Options{Now: clock.Now})
	calls := func() (lines []string) {
		script, err := analyst.Parse("SELECT tool_name, status, duration_ms FROM tool_calls ORDER BY ALL")
		require.NoError(t, err)
		q, err := analyst.Prepare(t.Context(), l, script, stats.RangeOf(nil, nil))
		require.NoError(t, err)
		defer q.Close()
		require.NoError(t, q.Rows(t.Context(), func(cells []string) error {
			lines = append(lines, strings.Join(cells, " "))
			return nil
		}))
		return lines
	}
	assert.Equal(t, []string{"exec started ", "read succeeded 300", "unknown failed 500"}, calls())

	// The one finish that shares its start's source id was taken for a duplicate then.
	for _, want := range []writer.Counts{{Stored: 1, Duplicate: 15}, {Duplicate: 16}} {
		w, err := writer.Open(t.Context(), writer.Config{
			Store: folder, Now: clock.Now, Messages: writer.MessagesAll, ExecutionIdentity: true, Key: strings.Repeat("0", 32) + ":" + strings.Repeat("1", 64),
		})
		require.NoError(t, err)
		summary, err := (&ingest.Loader{Sink: w}).Load(t.Context(), ingest.Source{Open: func() (io.ReadCloser, error) { return os.Open(frozenRaw + "/input.jsonl") }})
		require.NoError(t, errors.Join(err, w.Close(t.Context())))
		assert.Equal(t, want, writer.Counts{Stored: summary.Stored, Duplicate: summary.Duplicate})
		assert.Equal(t, []string{"exec succeeded 800", "read succeeded 300", "unknown failed 500"}, calls())
	}
	verdict, err := fsck.Verify(t.Context(), l, fsck.Against{})
	require.NoError(t, err)
	assert.Empty(t, verdict.Faults)
}
