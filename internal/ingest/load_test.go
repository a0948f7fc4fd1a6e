package ingest_test

import (
	"bytes"
	"compress/gzip"
	"context"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/go-json-experiment/json/jsontext"
	"github.com/klauspost/compress/zstd"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/text/encoding/unicode"

	"github.com/auditlake/auditlake/internal/ingest"
	"github.com/auditlake/auditlake/schema"
	"github.com/auditlake/auditlake/writer"
)

func pretty(text string) string {
	value := jsontext.Value(text)
	if err := value.Indent(jsontext.WithIndent("  ")); err != nil {
		panic(err)
	}
	return string(value)
}

func gzipped(text string) string {
	var out bytes.Buffer
	zip := gzip.NewWriter(&out)
	_, _ = io.WriteString(zip, text)
	_ = zip.Close()
	return out.String()
}

func zstandard(t *testing.T, text string, options ...zstd.EOption) string {
	var out bytes.Buffer
	zip, err := zstd.NewWriter(&out, options...)
	require.NoError(t, err)
	_, _ = io.WriteString(zip, text)
	require.NoError(t, errors.Join(zip.Flush(), zip.Close())) // flushed first, so that the header states the window
	return out.String()
}

func TestEverySpellingOfAFileHoldsTheSameRecords(t *testing.T) {
	a, b, c := raw("1"), raw("2"), raw("3")
	plain := lines(a, b, c)
	utf16, err := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(plain)
	require.NoError(t, err)
	timed := func(spelling string) string { return strings.ReplaceAll(plain, strconv.Itoa(noon), spelling) }
	for name, text := range map[string]string{
		"CRLF and blank lines": a + "\r\n\r\n" + b + "\r\n  \r\n" + c,
		"byte-order marks":     "\uFEFF" + lines(a, "\uFEFF"+b, c),
		"UTF-16":               utf16,
		"gzip":                 gzipped(utf16),
		"zstd":                 zstandard(t, a+"\n") + zstandard(t, lines(b, c), zstd.WithWindowSize(128<<20)),
		"pzstd":                "\x50\x2a\x4d\x18\x04\x00\x00\x00size" + zstandard(t, utf16),
		"repeated and dropped": strings.ReplaceAll(plain, "{", `{"text":1,"text":2,"detail":[{"ref":"x","ref":"y"}],"runId":null,`),
		"ISO without seconds":  timed(`"2027-01-02T12:00Z"`),
		"Go's time":            timed(`"2027-01-02 13:00:00 \u002b0100 CET"`),
		"concatenated":         a + b + pretty(c),
		"arrays":               pretty("["+a+","+b+"]") + "[][" + c + "]",
		"nulls":                strings.ReplaceAll(plain, "{", `{"eventId":null,"type":null,"durationMs":null,"sourceId":null,`),
		"ISO":                  timed(`"2027-01-02T13:00:00.000+01:00"`),
		"ISO with a space":     timed(`"2027-01-02 12:00:00+00"`),
		"quoted time":          timed(`"1798891200000"`),
		"exponent":             timed(`1.7988912e12`),
		"Latin-1 content":      strings.ReplaceAll(plain, "{", "{\"text\":\"caf\xe9 \\ud83d ]}\\\\\",\"events\":[{}],"),
	} {
		r := newRig(t)
		_, faults := r.load(text)
		assert.Empty(t, faults, name)
		assert.Equal(t, "1 2 3", r.runs(), name)
		again, _ := r.load(plain)
		assert.Equal(t, writer.Counts{Duplicate: 3}, again.Counts.Counts, name)
	}
}

func TestABinaryFileIsOneFault(t *testing.T) {
	unmarked, err := unicode.UTF16(unicode.LittleEndian, unicode.IgnoreBOM).NewEncoder().String(lines(raw("1"), raw("2")))
	require.NoError(t, err)
	for _, text := range []string{unmarked, "SQLite format 3\x00\na\nb", gzipped("PAR1\na\nb")} {
		r := newRig(t)
		_, faults := r.load(text, raw("3"))
		require.Len(t, faults, 1)
		assert.Contains(t, faults[0], "it is not JSON text")
		assert.Equal(t, "3", r.runs())
	}
}

func TestExportedEventsAreStoredOldestFirst(t *testing.T) {
	frame := `{"type":"res","id":"7","ok":true,"payload":` + page(4, 3) + `}`
	for name, files := range map[string][]string{
		"one page":       {pretty(page(4, 3, 2, 1))},
		"pages":          {lines(page(4, 3), page(), page(2, 1))},
		"files":          {page(3), page(1), gzipped(page(4)), page(2)},
		"frames":         {pretty(frame) + frame + page(2, 1)},
		"array of pages": {"[" + page(4, 3) + "," + page(2, 1) + "]"},
		"lines":          {lines(exported(4), exported(3), exported(2), exported(1))},
		"other numbers":  {strings.ReplaceAll(page(4, 3, 2, 1), `"sourceSequence":1`, `"schemaVersion":1.0,"sourceSequence":"1"`)},
		"around raw":     {lines(page(2, 1), raw("3"), page(4))},
	} {
		r := newRig(t)
		summary, faults := r.load(files...)
		assert.Empty(t, faults, name)
		assert.Empty(t, summary.DroppedFields, name)
		assert.Equal(t, "1 2 3 4", r.runs(), name)
	}
}

func TestALongExportIsSortedOnDisk(t *testing.T) {
	t.Setenv("TMPDIR", t.TempDir())
	const count = 4000
	random := rand.New(rand.NewPCG(1, 2))
	for name, sequences := range map[string]func(i int) int{
		"oldest first": func(i int) int { return i },
		"newest first": func(i int) int { return count - i },
		"with ties":    func(int) int { return random.IntN(count / 3) },
	} {
		var text strings.Builder
		want := make([][2]int, count)
		for i := range want {
			want[i] = [2]int{sequences(i), i}
			text.WriteString(strings.NewReplacer(
				`"sequence":`+strconv.Itoa(i), fmt.Sprintf(`"sessionKey":%q,"sequence":%d`, strings.Repeat("s", 4000), want[i][0]),
				`.started"`, `.finished","durationMs":0`, `"started"`, `"succeeded"`,
			).Replace(exported(i)))
		}
		slices.SortStableFunc(want, func(a, b [2]int) int { return a[0] - b[0] })
		r := newRig(t)
		r.load(text.String())
		records := r.stored(schema.Activity)
		require.Len(t, records, count, name)
		for i, record := range records {
			require.Equal(t, strconv.Itoa(want[i][1]), record.RunID, name)
			require.Equal(t, new(int64(0)), record.DurationMs, name)
		}
	}
}

func TestABadLineIsNamedAndLosesNoOther(t *testing.T) {
	change := func(from, to string) string { return strings.Replace(raw("bad"), from, to, 1) }
	for bad, problem := range map[string]string{
		`{"action":"agent.ru`:               "cut short",
		`{"action":`:                        "cut short",
		`{"a":[1,`:                          "cut short",
		`{`:                                 "cut short",
		`{"a":1,}`:                          "invalid JSON",
		`starting up, "please" wait`:        "expected a JSON object",
		`{"type":"res","ok":false}`:         "saved response",
		`{"type":"other"}`:                  "type: must be one of",
		`{"type":"tool"}`:                   "event: is required",
		change("{", `{"events":[],`):        "read as a page",
		change("é", "\xe9"):                 "agentId: is not valid UTF-8",
		change(`"é"`, "[]"):                 "agentId: must be a string",
		change("{", `{"outcome":1,`):        "outcome: must be a string",
		change("{", `{"runId":"twice",`):    "duplicate",
		change("occurredAt", "time"):        "occurredAt: is required",
		change("000}", ".5}"):               "occurredAt: looks like a time in seconds",
		change("000}", "000000000}"):        "occurredAt: is far in the future",
		change("1798891200000", `"1/2/27"`): "occurredAt: could have the day or the month first",

		change("1798891200000", `"24h"`):                                           "occurredAt: must be Unix milliseconds",
		change("1798891200000", `"2027-01-02"`):                                    "occurredAt: has no time zone",
		change("{", `{"sourceSequence":1.5,`):                                      "sourceSequence: must be a whole number",
		change("{", `{"text":1,"text":2,"runId":"twice",`):                         "runId: .*duplicate",
		change("1798891200000", `"2027-01-02T12:00:00"`):                           "occurredAt: has no time zone",
		change("é", strings.Repeat("x", 2*ingest.MaxRecordBytes)):                  "larger than",
		change(`"é"`, strings.Repeat("[", 100)+strings.Repeat("]", 100)):           "nested more than",
		strings.Replace(exported(2), `"status":"started"`, `"status":"failed"`, 1): "status: must be one of",
	} {
		r := newRig(t)
		_, faults := r.load(lines(raw("1"), bad, raw("2"), raw("3")))
		assert.Equal(t, "1 2 3", r.runs(), problem)
		if assert.Len(t, faults, 1, problem) {
			assert.Regexp(t, "^a:2: .*"+problem, faults[0])
		}
	}
}

func TestDamageInsideListsAndFiles(t *testing.T) {
	whole := pretty(page(3, 2, 1))
	zipped := gzipped(lines(raw("1"), raw("2")))
	for _, c := range []struct{ text, runs, fault string }{
		{strings.Replace(whole, `"e2",`, `"e2"`, 1), "1 3", "^a:19: .*invalid JSON"},
		{"[" + raw("1") + `,"a,]",` + raw("2") + "]", "1 2", "expected a JSON object"},
		{"[" + raw("1") + "," + raw(strings.Repeat("x", 5<<20)) + "," + raw("2") + "]", "1 2", "larger than"},
		{"[" + raw("1") + ",\n", "1", "never closed"},
		{zstandard(t, lines(raw("1"))) + zstandard(t, raw("2"))[:20], "1", "cannot be read from here on"},
		{"\x28\xb5\x2f\xfd\x00\x90\x01\x00\x00", "", "window size exceeded"}, // a header that asks for 256 MiB
		{zipped[:len(zipped)-4], "1 2", "cannot be read from here on"},
	} {
		r := newRig(t)
		_, faults := r.load(c.text)
		assert.Equal(t, c.runs, r.runs(), c.fault)
		if assert.Len(t, faults, 1, c.fault) {
			assert.Regexp(t, c.fault, faults[0])
		}
	}
}

func TestReadingGoesOnAtTheLineAfterABrokenPrettyPrintedRecord(t *testing.T) {
	r := newRig(t)
	_, faults := r.load(strings.Replace(pretty(page(3, 2, 1)), `"e2"`, `"e2`, 1))
	assert.Equal(t, "1 3", r.runs())
	assert.Regexp(t, "^a:19: .*cut short", faults[0])
	assert.Equal(t, "a:20: expected a JSON object", faults[1])
}

func TestEveryFormIsStoredOnceWithoutItsContent(t *testing.T) {
	r := newRig(t)
	summary, faults := r.load(everyForm, everyForm)
	assert.Empty(t, faults)
	assert.Equal(t, ingest.Counts{
		Counts: writer.Counts{Stored: 10, Duplicate: 10}, Ignored: 2,
		DroppedFields: []string{"applicableGrants.note", "arguments", "data.error", "data.text", "receipt.action.summary", "sessionKey", "text"},
	}, summary.Counts)
	for _, family := range schema.Families {
		for _, record := range r.stored(family) {
			assert.NotContains(t, fmt.Sprint(*record), "CONTENT")
		}
	}
}

func TestARepeatedNameIsHarmlessOnlyWhereItIsDropped(t *testing.T) {
	r := newRig(t)
	repeated := strings.NewReplacer(`"note":`, `"note":1,"note":`, `"summary":`, `"summary":{"a":1,"a":2},"summary":`, `"error":`, `"error":1,"error":`)
	_, faults := r.load(repeated.Replace(everyForm))
	assert.Empty(t, faults)
	again, _ := r.load(everyForm)
	assert.Equal(t, writer.Counts{Duplicate: 10}, again.Counts.Counts)
	_, faults = r.load(strings.Replace(everyForm, `"rawGrantRef":`, `"rawGrantRef":"h","rawGrantRef":`, 1))
	assert.Equal(t, []string{"a:7: applicableGrants.0.rawGrantRef: invalid JSON: duplicate object member name"}, faults)
}

func TestWhatOtherGatewaysSendIsKept(t *testing.T) {
	r := newRig(t)
	summary, faults := r.load(untidy, untidy)
	assert.Empty(t, faults)
	assert.Equal(t, ingest.Counts{Counts: writer.Counts{Stored: 5, Duplicate: 5, Replaced: writer.Replaced{ToolName: 2, ReasonCode: 1}}}, summary.Counts)
	var stored []string
	for _, e := range r.stored(schema.Activity) {
		assert.Equal(t, schema.ToolFailed, e.ErrorCode)
		if stored = append(stored, e.RunID+"|"+e.AgentID+"|"+e.ToolName+"|"+e.ReasonCode); e.DurationMs != nil {
			stored = append(stored, fmt.Sprint(*e.DurationMs, " ms"))
		}
	}
	assert.Equal(t, []string{
		"padded|main|Web Search|rate_limited", "13 ms", "numbers|unknown|検索|429", "0 ms", "prose|unknown|unknown|unknown", "both|unknown|unknown|quota", "stream|unknown|unknown|",
	}, stored)
}

func TestRunEndings(t *testing.T) {
	r := newRig(t)
	for facts, want := range map[string]schema.Status{
		`"phase":"end","stopReason":"stop"`:                                schema.Succeeded,
		`"phase":"error"`:                                                  schema.Failed,
		`"phase":"error","stopReason":"rpc"`:                               schema.Cancelled,
		`"phase":"end","aborted":true`:                                     schema.Cancelled,
		`"phase":"end","aborted":true,"stopReason":"length"`:               schema.Failed,
		`"phase":"end","aborted":true,"stopReason":"timeout"`:              schema.TimedOut,
		`"phase":"end","status":"Canceled","livenessState":"blocked"`:      schema.Blocked,
		`"phase":"end","timeoutPhase":"provider","stopReason":"restart"`:   schema.TimedOut,
		`"phase":"end","timeoutPhase":"queue","livenessState":"abandoned"`: schema.Failed,
	} {
		r.load(fmt.Sprintf(`{"type":"agent","event":{"runId":%q,"stream":"lifecycle","ts":%d,"data":{%s}}}`, facts, noon, facts))
		records := r.stored(schema.Activity)
		assert.Equal(t, facts+string(want), records[len(records)-1].RunID+string(records[len(records)-1].Status))
	}
}

func TestAnOpenPipeIsStoredAsItComesAndCanBeInterrupted(t *testing.T) {
	r := newRig(t)
	pipe, feed := io.Pipe()
	defer feed.Close()
	go func() { _, _ = io.WriteString(feed, lines(raw("1"), "oops")) }()
	ctx, interrupt := context.WithCancel(t.Context())
	defer interrupt()
	loader := ingest.Loader{Sink: r, Report: func(ingest.Fault) { interrupt() }}
	summary, err := loader.Load(ctx, ingest.Source{Open: func() (io.ReadCloser, error) { return pipe, nil }})
	require.ErrorIs(t, err, context.Canceled)
	assert.EqualValues(t, 1, summary.Stored)
}

// FuzzLoad checks that nothing on one line can cost the record on the next.
func FuzzLoad(f *testing.F) {
	for line := range strings.Lines(everyForm + page(2, 1) + "\n[1,{]\n") {
		f.Add(line)
	}
	r := newRig(f)
	f.Fuzz(func(t *testing.T, line string) {
		if line = strings.ReplaceAll(line, "\n", " "); strings.TrimSpace(line) == "" {
			return
		}
		sink := &tap{Sink: r}
		load(t, sink, lines(raw("first"), line, raw("last")))
		require.Contains(t, sink.runs, "last")
		load(t, sink, strings.ReplaceAll(line, ",", ",\n"))
	})
}

// tap notes the runs of the raw events that pass through.
type tap struct {
	ingest.Sink
	runs []string
}

func (t *tap) AppendFrom(ctx context.Context, origin string, inputs ...writer.Input) (writer.Result, error) {
	for _, input := range inputs {
		if event, ok := input.(*writer.Event); ok {
			t.runs = append(t.runs, event.RunID)
		}
	}
	return t.Sink.AppendFrom(ctx, origin, inputs...)
}
