package export_test

import (
	"context"
	"encoding/csv"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/auditlake/auditlake/internal/ledger/ledgertest"
	"github.com/auditlake/auditlake/internal/ledger/retention"
	"github.com/auditlake/auditlake/internal/query/export"
	"github.com/auditlake/auditlake/internal/query/stats/statstest"
	"github.com/auditlake/auditlake/schema"
)

var lineFormats = []export.Format{export.FormatJSONLines, export.FormatCSV}

// feed is an export with an output file and a position, of a ledger of its own.
type feed struct {
	*rig
	t      *testing.T
	sample *statstest.Sample
	events int
}

func newFeed(t *testing.T, format export.Format) *feed {
	s, folder := statstest.InMemory(t), t.TempDir()
	f := &feed{rig: newRig(t, s.Ledger, schema.Filters{}, filepath.Join(folder, "position")), t: t, sample: s}
	f.Format, f.Output = format, filepath.Join(folder, "audit feed.log")
	return f
}

// add commits events whose cells need quotes and hold a line break.
func (f *feed) add(count int) {
	for range count {
		f.events++
		f.sample.Commit(statstest.Event(schema.Event{
			OccurredAt: f.sample.Ago(time.Hour), Action: schema.RunStarted, RunID: fmt.Sprint("run-", f.events), AgentID: "a \"b\",\nç",
		}))
	}
}

func (f *feed) run() {
	f.t.Helper()
	require.NoError(f.t, f.Run(f.t.Context()))
}

// whole returns what one export of everything writes.
func (f *feed) whole() string {
	r := newRig(f.t, f.sample.Ledger, schema.Filters{}, "")
	r.Format = f.Format
	require.NoError(f.t, r.Run(f.t.Context()))
	return r.out.String()
}

// join returns the content of files as if they were one, having checked that each has the header of CSV.
func (f *feed) join(paths ...string) (all string) {
	for i, path := range paths {
		text := read(f.t, path)
		if f.Format == export.FormatCSV && i > 0 {
			header, _, _ := strings.Cut(all, "\n")
			require.True(f.t, strings.HasPrefix(text, header), path)
			text = text[len(header)+1:]
		}
		all += text
	}
	return all
}

// follow starts to follow. Stop waits for the export to end.
func (f *feed) follow() (stop func()) {
	ctx, cancel := context.WithCancel(f.t.Context())
	job, ended := f.Export, make(chan error, 1)
	job.Poll = time.Millisecond
	go func() { ended <- job.Run(ctx) }()
	return func() {
		cancel()
		require.ErrorIs(f.t, <-ended, context.Canceled)
	}
}

func (f *feed) awaitPosition() {
	require.Eventually(f.t, func() bool {
		data, _ := os.ReadFile(f.Position)
		return strings.HasPrefix(string(data), fmt.Sprintf(`{"sequence":%d,`, f.events))
	}, 30*time.Second, time.Millisecond)
}

func read(t *testing.T, path string) string {
	data, err := os.ReadFile(path)
	require.NoError(t, err)
	return string(data)
}

func write(t *testing.T, path, text string) {
	require.NoError(t, os.WriteFile(path, []byte(text), 0o600))
}

func TestAFeedCutAtAnyByteResumesWithEachEventOnce(t *testing.T) {
	for _, format := range lineFormats {
		f := newFeed(t, format)
		for range 2 { // from an empty ledger, and from a file with events
			f.run()
			position, before := read(t, f.Position), read(t, f.Output)
			f.add(2)
			want := f.whole()
			for cut := len(before); cut <= len(want); cut += (1 + cut%3) * 6 / ledgertest.Rounds(6) {
				write(t, f.Position, position)
				write(t, f.Output, want[:cut])
				f.run()
				require.Equal(t, want, read(t, f.Output), "cut at %d", cut)
			}
		}
	}
}

func TestAFeedThatFailsWhileItCatchesUpStillRepeatsNothing(t *testing.T) {
	f := newFeed(t, export.FormatJSONLines)
	f.run()
	f.add(3)
	write(t, f.Output, f.whole())
	source := f.Source
	f.Source = func(ctx context.Context, filters schema.Filters, after int64, emit func(export.Batch)) error {
		return source(ctx, filters, after, func(b export.Batch) {
			b.Through, b.Events = 0, func(func(*schema.Record) bool) {}
			emit(b)
		})
	}
	f.run()
	f.Source = source
	f.run()
	require.Equal(t, f.whole(), read(t, f.Output))
}

func TestAFeedFollowsRotation(t *testing.T) {
	for name, rotate := range map[string]func(t *testing.T, path, old string){
		"rename": func(t *testing.T, path, old string) { require.NoError(t, os.Rename(path, old)) },
		"rename and create": func(t *testing.T, path, old string) {
			require.NoError(t, os.Rename(path, old))
			write(t, path, "")
		},
		"copytruncate": func(t *testing.T, path, old string) {
			write(t, old, read(t, path))
			require.NoError(t, os.Truncate(path, 0))
		},
		"delete": func(t *testing.T, path, old string) {
			write(t, old, read(t, path))
			require.NoError(t, os.Remove(path))
		},
	} {
		for _, format := range lineFormats {
			t.Run(name+" "+string(format), func(t *testing.T) {
				f := newFeed(t, format)
				stop := f.follow()
				for _, suffix := range []string{".2", ".1"} {
					f.add(2)
					f.awaitPosition()
					if suffix == ".1" {
						stop() // the second rotation comes between two runs
					}
					rotate(t, f.Output, f.Output+suffix)
				}
				f.add(3)
				f.run()
				require.Equal(t, f.whole(), f.join(f.Output+".2", f.Output+".1", f.Output))
			})
		}
	}
}

func TestAFileRenamedAfterAKillIsRepairedAndNotRepeated(t *testing.T) {
	for _, format := range lineFormats {
		f := newFeed(t, format)
		f.run()
		f.add(3)
		want := f.whole()
		write(t, f.Output, want[:len(want)-20])
		require.NoError(t, os.Rename(f.Output, f.Output+"-20270101"))
		write(t, f.Output+"-twin", want) // another consumer's
		f.run()
		require.Equal(t, want, f.join(f.Output+"-20270101", f.Output))
		require.Equal(t, 1, strings.Count(read(t, f.Output), "run-"))
	}
}

func TestAFileGetsOnlyTheEventsThatItLacks(t *testing.T) {
	for _, format := range lineFormats {
		for _, position := range []string{"none", "lost", `{"sequence":1}`} {
			f := newFeed(t, format)
			f.add(3)
			write(t, f.Output, strings.TrimSuffix(f.whole(), "\n"))
			if position == "none" {
				f.Position = ""
			} else if position != "lost" {
				write(t, f.Position, position)
			}
			for range 2 {
				f.add(1)
				f.run()
				require.Equal(t, f.whole(), read(t, f.Output), position)
			}
		}
	}
}

func TestAFinishThatHasSinceBeenPairedIsNotRepeated(t *testing.T) {
	for _, format := range lineFormats {
		f := newFeed(t, format)
		f.Position = ""
		call := schema.Event{OccurredAt: f.sample.Ago(time.Hour), Action: schema.ToolFinished, Status: schema.Succeeded, RunID: "run", AgentID: "main", ToolName: "exec"}
		f.sample.Commit(statstest.Event(call))
		f.run()
		call.OccurredAt, call.Action, call.Status = call.OccurredAt-250, schema.ToolStarted, schema.Started
		f.sample.Commit(statstest.Event(call))
		require.False(t, strings.HasPrefix(f.whole(), read(t, f.Output)), "the start changes the line of the finish")
		f.run()
		require.Equal(t, 1, strings.Count(read(t, f.Output), string(schema.ToolFinished)))
		require.Equal(t, 1, strings.Count(read(t, f.Output), string(schema.ToolStarted)))
	}
}

func TestABrokenLineDoesNotStandForItsEvent(t *testing.T) {
	for _, format := range lineFormats {
		for _, glued := range []bool{false, true} {
			f := newFeed(t, format)
			f.sample.Commit(f.sample.Runs(1, day)...)
			lines := strings.SplitAfter(f.whole(), "\n")
			broken := lines[1][:len(lines[1])*3/4]
			if !glued {
				broken += "\n"
			}
			write(t, f.Output, lines[0]+broken+lines[2])
			f.run()
			require.Contains(t, read(t, f.Output), "\n"+lines[1])
		}
	}
}

func TestAStrayQuoteHidesNoLaterEvent(t *testing.T) {
	f := newFeed(t, export.FormatCSV)
	f.sample.Commit(f.sample.Runs(1, day)...)
	content := strings.Replace(f.whole(), "\n", "\n1,\"cut\n", 1)
	write(t, f.Output, content)
	f.run()
	require.Equal(t, content, read(t, f.Output))
}

func TestAFileThatIsNoSuchExportIsLeftAlone(t *testing.T) {
	for _, format := range append(lineFormats, export.FormatParquet) {
		f := newFeed(t, format)
		f.add(1)
		for _, content := range []string{"notes\nwithout an end", `{"setting":1}`, "PAR1"} {
			write(t, f.Output, content)
			require.ErrorContains(t, f.Run(t.Context()), "name another")
			require.Equal(t, content, read(t, f.Output))
		}
		require.NoError(t, os.Remove(f.Output))
		f.run()
		want := f.whole()
		require.Equal(t, want, read(t, f.Output))

		f.Format = map[bool]export.Format{true: export.FormatJSONLines, false: export.FormatCSV}[format == export.FormatCSV]
		require.ErrorContains(t, f.Run(t.Context()), "name another")
		require.Equal(t, want, read(t, f.Output))
		for output, want := range map[string]string{os.DevNull: "no regular file", f.Position: "a file each", t.TempDir(): "is a directory"} {
			f.Output = output
			require.ErrorContains(t, f.Run(t.Context()), want)
		}
	}
}

func TestTwoExportsCannotShareAFileOrAPosition(t *testing.T) {
	f := newFeed(t, export.FormatJSONLines)
	stop := f.follow()
	f.add(1)
	f.awaitPosition()
	link := f.Position + " link"
	require.NoError(t, os.Symlink(f.Position, link))
	for _, files := range [][2]string{{f.Output, ""}, {"", f.Position}, {"", link}} {
		second := f.Export
		second.Output, second.Position = files[0], files[1]
		require.ErrorIs(t, second.Run(t.Context()), export.ErrInUse)
	}
	stop()
	f.run()
	require.Equal(t, f.whole(), read(t, f.Output))
}

func TestAResumedRedirectionStartsOnANewLine(t *testing.T) {
	for _, format := range lineFormats {
		f := newFeed(t, format)
		path := f.Output
		f.Output = ""
		appendTo := func(text string) {
			file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600)
			require.NoError(t, err)
			defer file.Close()
			_, err = file.WriteString(text)
			require.NoError(t, err)
			f.add(1)
			f.Out = file
			f.run()
		}
		appendTo("")
		appendTo("")
		require.Equal(t, f.whole(), read(t, path))

		const cut = `3,"half`
		appendTo(cut)
		ended := map[export.Format]string{export.FormatJSONLines: cut + "\n", export.FormatCSV: cut + "\"\n"}[format]
		require.Equal(t, f.whole(), strings.Replace(read(t, path), ended, "", 1))
		if format == export.FormatCSV {
			reader := csv.NewReader(strings.NewReader(read(t, path)))
			reader.FieldsPerRecord = -1
			rows, err := reader.ReadAll()
			require.NoError(t, err)
			require.Len(t, rows, 5)
		}
	}
}

func FuzzAFeedHasEveryEventWhateverFollowsItsMark(f *testing.F) {
	for _, tail := range []string{"", "\"", "a\n\"b\nc", "\x00\x00\n", `{"eventType":"tool_ac`} {
		f.Add(tail, true)
		f.Add(tail, false)
	}
	f.Fuzz(func(t *testing.T, tail string, asCSV bool) {
		f := newFeed(t, map[bool]export.Format{true: export.FormatCSV, false: export.FormatJSONLines}[asCSV])
		f.add(1)
		f.run()
		before := read(t, f.Output)
		write(t, f.Output, before+tail)
		f.add(1)
		f.run()
		kept, begins := strings.CutPrefix(read(t, f.Output), before)
		kept, ends := strings.CutSuffix(kept, f.whole()[len(before):])
		require.True(t, begins && ends && strings.HasPrefix(tail, kept))
		require.True(t, kept == "" || strings.HasSuffix(kept, "\n"))
	})
}

func TestAFileThatIsCutAfterItsPositionWasSavedGetsItsEventsAgain(t *testing.T) {
	for _, format := range lineFormats {
		f := newFeed(t, format)
		for _, lost := range []int{30, 900} {
			f.add(12)
			f.run()
			want := f.whole()
			require.NoError(t, os.Truncate(f.Output, int64(len(want)-lost)))
			f.run()
			require.Equal(t, want, read(t, f.Output))
		}
	}
}

func TestAFeedComesBackForEventsThatWereOnlyHidden(t *testing.T) {
	f := newFeed(t, export.FormatJSONLines)
	keep := func(d time.Duration) {
		require.NoError(t, f.sample.SetRetention(t.Context(), retention.PolicyChange{Retention: d, MayShorten: true}))
		f.run()
	}
	f.sample.Commit(f.sample.Runs(2, 20*day)...)
	f.run()
	f.sample.Commit(f.sample.Runs(10, 20*day)...)
	keep(3 * day)
	f.add(2)
	keep(9 * day)
	keep(30 * day)
	f.run()
	require.ElementsMatch(t, strings.Split(f.whole(), "\n"), strings.Split(read(t, f.Output), "\n"))
}
