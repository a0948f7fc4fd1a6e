package writer_test

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"log/slog"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strconv"
	"sync/atomic"
	"testing"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/auditlake/auditlake/internal/objstore"
	"github.com/auditlake/auditlake/internal/objstore/storetest"
	"github.com/auditlake/auditlake/internal/pseudonym"
	"github.com/auditlake/auditlake/internal/relay"
	"github.com/auditlake/auditlake/schema"
	"github.com/auditlake/auditlake/writer"
)

// doomed is what a child process does before it waits to be killed.
type doomed struct {
	URL, Spool, Key    string
	Records, QueueSize int
}

const doomedVariable = "WRITER_TEST_CHILD"

func TestMain(m *testing.M) {
	if plan := os.Getenv(doomedVariable); plan != "" {
		if err := liveUntilKilled(plan); err != nil {
			fmt.Println(err)
		}
		return
	}
	cache, err := os.MkdirTemp("", "cache")
	if err != nil {
		panic(err)
	}
	defer os.RemoveAll(cache)
	for _, name := range []string{"XDG_CACHE_HOME", "HOME"} {
		_ = os.Setenv(name, cache)
	}
	m.Run()
}

func liveUntilKilled(plan string) error {
	var d doomed
	if err := json.Unmarshal([]byte(plan), &d); err != nil {
		return err
	}
	brief, cancel := context.WithTimeout(context.Background(), 100*time.Millisecond)
	defer cancel()
	w, err := writer.Open(brief, writer.Config{
		URL: d.URL, Token: token, Origin: "east", Spool: d.Spool, QueueSize: d.QueueSize, Key: d.Key, Messages: writer.MessagesAll,
	})
	if err != nil {
		return err
	}
	for n := range d.Records {
		event := message(strconv.Itoa(n))
		event.RunID = strconv.Itoa(n)
		_ = w.Record(event)
	}
	fmt.Println("queued")
	_, err = io.Copy(io.Discard, os.Stdin)
	return err
}

// start returns once the child has queued its records.
func (d doomed) start(t *testing.T) (kill func()) {
	plan, err := json.Marshal(d)
	require.NoError(t, err)
	child := exec.CommandContext(t.Context(), os.Args[0])
	child.Env = append(os.Environ(), doomedVariable+"="+string(plan))
	_, err = child.StdinPipe()
	require.NoError(t, err)
	out, err := child.StdoutPipe()
	require.NoError(t, err)
	require.NoError(t, child.Start())
	line, _ := bufio.NewReader(out).ReadString('\n')
	require.Equal(t, "queued\n", line)
	return func() {
		require.NoError(t, child.Process.Kill())
		require.ErrorContains(t, child.Wait(), "killed")
	}
}

// notices returns the admin records as "action cause count".
func (r *rig) notices() (found []string) {
	for _, record := range r.stored(schema.Admin) {
		assert.Equal(r, "east", record.Origin)
		found = append(found, fmt.Sprint(record.Action, " ", record.ReasonCode, " ", *record.Count))
	}
	return found
}

func TestASpooledQueueSurvivesKillsDuringAnOutage(t *testing.T) {
	p, spool := newEndpoint(newRig(t).inRealTime()), filepath.Join(t.TempDir(), "spool")
	d := doomed{URL: p.url, Spool: spool, Key: pseudonym.Ring{pseudonym.Generate()}.Text(), Records: 803, QueueSize: 800}
	p.offline.Store(true)
	d.start(t)()
	d.Records = 0
	d.start(t)() // it takes the first one's records over, and is killed in turn

	segments, err := filepath.Glob(filepath.Join(spool, "*.records"))
	require.NoError(t, err)
	require.Len(t, segments, 1)
	text, err := os.ReadFile(segments[0])
	require.NoError(t, err)
	assert.NotContains(t, string(text), "RAW")
	require.NoError(t, os.WriteFile(segments[0], append(append(text, "damaged\n"...), text[:100]...), 0o600))

	p.offline.Store(false)
	require.NoError(t, p.dial(writer.Config{Origin: "east", Spool: spool}).Close(t.Context()))
	records := p.stored(schema.Activity)
	require.Len(t, records, 800)
	for i, record := range records {
		require.Equal(t, strconv.Itoa(i), record.RunID)
	}
	if runtime.GOOS == "linux" { // elsewhere a kill looks like a power cut
		assert.Equal(t, []string{"admin.records.dropped  4"}, p.notices())
	}
	left, err := os.ReadDir(spool)
	require.NoError(t, err)
	assert.Empty(t, left)
}

func TestWithoutASpoolTheNextStartTellsOfAKill(t *testing.T) {
	p := newEndpoint(newRig(t))
	startAndClose := func(origin string) {
		w := p.dial(writer.Config{Origin: origin})
		require.NoError(t, w.Record(run(1)))
		require.NoError(t, w.Close(t.Context()))
	}
	d := doomed{URL: p.url, Key: pseudonym.Ring{pseudonym.Generate()}.Text()}
	d.start(t)() // it has queued nothing
	d.Records = 5
	kill := d.start(t)
	require.Eventually(t, func() bool { return len(p.stored(schema.Activity)) == 5 }, time.Minute, 20*time.Millisecond)
	startAndClose("east")
	startAndClose("east")
	assert.Empty(t, p.notices(), "one is running, and the others lost nothing")

	p.offline.Store(true)
	d.start(t)() // the ledger never heard of this one
	kill()
	p.offline.Store(false)
	startAndClose("west")
	assert.Empty(t, p.notices())
	startAndClose("east")
	startAndClose("east")
	assert.Equal(t, []string{"admin.writer.interrupted ended 0", "admin.writer.interrupted ended 0"}, p.notices())
	assert.NotContains(t, fmt.Sprint(p.view().Positions), relay.LeasePrefix)
}

func TestWhatCloseCouldNotStoreReachesTheNextStart(t *testing.T) {
	for spool, want := range map[string][]string{t.TempDir(): nil, "": {"admin.records.dropped  2"}} {
		r := newRig(t)
		config := writer.Config{Store: t.TempDir(), Origin: "east", Spool: spool}
		w := r.open(config)
		r.fail()
		require.NoError(t, w.Record(run(1)))
		require.NoError(t, w.Record(run(2)))
		require.ErrorAs(t, w.Close(within(r, 10*time.Millisecond)), new(*writer.UnstoredError))
		r.heal()
		require.NoError(t, r.open(config).Close(t.Context()))
		assert.Equal(t, want, r.notices())
		assert.Len(t, r.stored(schema.Activity), 2-2*len(want))
	}
}

func TestASpoolHoldsOnlyWhatIsPending(t *testing.T) {
	r, spool := newRig(t), t.TempDir()
	w, other := r.open(writer.Config{Spool: spool}), r.open(writer.Config{Spool: spool})
	for n := range 3 {
		require.NoError(t, w.Record(run(n)))
		require.NoError(t, w.Flush(t.Context()))
		segments, _ := filepath.Glob(filepath.Join(spool, "*.records"))
		assert.Empty(t, segments)
	}
	assert.Zero(t, other.Stats())
}

func TestAGatewayStartsWhileTheStoreIsDown(t *testing.T) {
	simulate(t, func(r *rig) {
		r.down.Store(true)
		w := r.open(everything)
		require.NoError(r, w.Record(message("1")))
		_, err := w.Append(r.Context(), run(1))
		require.ErrorIs(r, err, errOutage)
		require.NoError(r, r.open(writer.Config{}).Close(r.Context()), "it has nothing to wait for")
		time.Sleep(time.Hour)
		r.down.Store(false)
		time.Sleep(time.Minute)
		assert.Len(r, r.stored(schema.Activity), 1)
	})
}

func TestAKeyMadeDuringAnOutageIsKeptOnlyIfTheLedgerHasNone(t *testing.T) {
	for _, ledgerHasKey := range []bool{false, true} {
		simulate(t, func(r *rig) {
			if ledgerHasKey {
				r.append(r.open(withKey(pseudonym.Generate())), message("elsewhere"))
			}
			config := everything
			config.Spool = r.TempDir()
			r.down.Store(true)
			first := r.open(config)
			require.NoError(r, first.Record(message("1")))
			require.Error(r, first.Close(within(r, time.Second)))
			second := r.open(config)
			require.NoError(r, second.Record(message("2")))
			assert.NoFileExists(r, r.keyFile)

			r.down.Store(false)
			require.NoError(r, second.Close(r.Context()))
			files, _ := filepath.Glob(r.keyFile + "*")
			if ledgerHasKey {
				assert.Empty(r, files)
				assert.EqualValues(r, 2, r.view().Origins[""].Dropped.Count)
				return
			}
			assert.Equal(r, []string{r.keyFile}, files)
			ring, err := pseudonym.File(r.keyFile).Load()
			require.NoError(r, err)
			assert.Equal(r, ring[0].ID(), r.view().KeyID)
			assert.Len(r, r.stored(schema.Activity), 2)
		})
	}
}

func TestOpenTellsAnOutageFromAMistake(t *testing.T) {
	simulate(t, func(r *rig) {
		open := func(auxiliary bool, fault func(context.Context) error) error {
			w, err := writer.Open(r.Context(), writer.Config{
				Auxiliary: auxiliary, Logger: slog.New(slog.DiscardHandler),
				Backend: objstore.Intercept(r.memory, func(ctx context.Context, _ objstore.Op, _ string, _ func() error) error { return fault(ctx) }),
			})
			if err == nil {
				assert.NoError(r, w.Close(within(r, time.Second)))
			}
			return err
		}
		require.NoError(r, open(false, func(ctx context.Context) error { <-ctx.Done(); return ctx.Err() }))
		require.ErrorIs(r, open(true, func(context.Context) error { return errOutage }), errOutage)
		for _, mistake := range []error{objstore.ErrDenied, objstore.SettingError("no such bucket")} {
			require.ErrorIs(r, open(false, func(context.Context) error { return mistake }), mistake)
		}
	})
}

// inRealTime gives the ledger a clock that runs.
func (r *rig) inRealTime() *rig {
	r.now, r.memory = time.Now, storetest.NewMemory(time.Now)
	return r
}

func TestOnlyAnIdleGatewayLeavesSignsOfLife(t *testing.T) {
	simulate(t, func(r *rig) {
		r.inRealTime()
		w, command := r.open(writer.Config{Origin: "east"}), r.open(writer.Config{Origin: "import", Auxiliary: true})
		r.open(writer.Config{Origin: "server", Auxiliary: true})
		require.Error(r, w.Record(writer.Event{}))
		time.Sleep(time.Hour + time.Second)
		assert.EqualValues(r, 12, r.commits.Swap(0))
		v := r.view()
		assert.Equal(r, schema.MillisOf(time.Now().Add(-time.Second)), v.Origins["east"].HeardAt)
		assert.EqualValues(r, 1, v.Origins["east"].Rejected.Count)
		assert.Len(r, v.Origins, 1)

		for n := range 15 {
			r.append(w, run(n))
			time.Sleep(4 * time.Minute)
		}
		assert.EqualValues(r, 15, r.commits.Load())
		r.append(command, run(1))
		assert.Equal(r, []string{"east alive", "import unwatched"}, r.states())
	})
}

// states returns each origin with its state.
func (r *rig) states() (found []string) {
	for _, o := range r.view().ListOrigins().Origins {
		found = append(found, o.Origin+" "+string(o.State))
	}
	return found
}

func TestAGatewayIsWatchedFromItsFirstRecordAndAcrossRestarts(t *testing.T) {
	simulate(t, func(r *rig) {
		r.inRealTime()
		live := func(d time.Duration, inputs ...writer.Input) {
			w := r.open(writer.Config{Origin: "east"})
			r.append(w, inputs...)
			time.Sleep(d)
			require.NoError(r, w.Close(r.Context()))
		}
		live(time.Second, run(1))
		time.Sleep(16 * time.Minute)
		assert.Equal(r, []string{"east silent"}, r.states())
		live(time.Second)
		assert.Equal(r, []string{"east alive"}, r.states())
		for range 10 {
			live(4 * time.Minute)
		}
		assert.Equal(r, []string{"east alive"}, r.states(), "no one life lasted an interval")
	})
}

func TestRejectionsAreCountedOnceWhenAnswersAreLost(t *testing.T) {
	simulate(t, func(r *rig) {
		r.inRealTime()
		w, other := r.open(writer.Config{Origin: "east"}), r.open(writer.Config{Origin: "east"})
		for range 3 {
			r.intercept(func(_ context.Context, send func() error) error {
				_ = send()
				r.down.Store(true) // so that it cannot read the commit back
				return errOutage
			})
			_, err := w.Append(r.Context(), writer.Event{}, run(1))
			require.Error(r, err)
			r.heal()
			r.down.Store(false)
			r.append(other, writer.Event{}, run(2))
		}
		require.NoError(r, w.Flush(r.Context()))
		assert.EqualValues(r, 6, r.view().Origins["east"].Rejected.Count)
	})
}

func TestAWriterThatFellSilentOnAnotherHostIsToldOfOnce(t *testing.T) {
	simulate(t, func(r *rig) {
		r.inRealTime()
		east := writer.Config{Origin: "east"}
		far := &rig{T: r.T, now: r.now, memory: r.memory}
		for n, w := range []*writer.Writer{r.open(east), r.open(east), far.open(east)} {
			require.NoError(r, w.Record(run(n)))
		}
		far.append(far.open(east), run(4)) // it queues nothing, so it takes no lease
		time.Sleep(time.Hour)
		r.down.Store(true)
		far.down.Store(true)
		time.Sleep(3 * time.Hour)
		r.down.Store(false)
		far.down.Store(false)
		time.Sleep(time.Hour)
		assert.Empty(r, r.notices(), "an outage is no writer's end")

		far.down.Store(true)
		time.Sleep(time.Hour)
		assert.Equal(r, []string{"admin.writer.interrupted silent 0"}, r.notices())
	})
}

func TestTheRequestsOfAnIdleDay(t *testing.T) {
	simulate(t, func(r *rig) {
		var reads, writes atomic.Int64
		w, err := writer.Open(r.Context(), writer.Config{
			Maintenance: writer.MaintenanceOff,
			Backend: objstore.Intercept(storetest.NewMemory(time.Now), func(_ context.Context, op objstore.Op, _ string, send func() error) error {
				if op == objstore.OpGet {
					reads.Add(1)
				} else {
					writes.Add(1)
				}
				return send()
			}),
		})
		require.NoError(r, err)
		time.Sleep(24 * time.Hour)
		require.NoError(r, w.Close(r.Context()))
		r.Log(reads.Load(), "GETs,", writes.Load(), "PUTs and LISTs")
		assert.Less(r, reads.Load(), int64(1000))
		assert.Less(r, writes.Load(), int64(1000))
	})
}
