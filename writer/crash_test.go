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
	"slices"
	"strconv"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/auditlake/auditlake/internal/api/wire"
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

// notices returns the admin records as "action cause count", sorted, since those of different writers come in any order.
func (r *rig) notices() (found []string) {
	for _, record := range r.stored(schema.Admin) {
		assert.Equal(r, "east", record.Origin)
		found = append(found, fmt.Sprint(record.Action, " ", record.ReasonCode, " ", *record.Count))
	}
	slices.Sort(found)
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
		assert.Equal(t, []string{"admin.records.dropped  1", "admin.records.dropped  3"}, p.notices())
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

func TestDropsAreCountedOnceWhereverAWriterIsKilled(t *testing.T) {
	simulate(t, func(r *rig) {
		spool, afterKills := r.TempDir(), []string{}
		kill := func() {
			afterKills = append(afterKills, r.TempDir())
			require.NoError(r, os.CopyFS(afterKills[len(afterKills)-1], os.DirFS(spool)))
		}
		w := r.open(writer.Config{Origin: "east", Spool: spool, QueueSize: 1})
		overflow := func(first, drops int) {
			for n := range drops + 1 {
				_ = w.Record(run(first + n))
			}
		}
		for round, drops := range []int{2, 3} {
			r.fail()
			overflow(10*round, drops)
			synctest.Wait()
			kill() // before their record is stored
			r.intercept(func(_ context.Context, send func() error) error {
				defer kill() // between that and the answer
				return send()
			})
			require.NoError(r, w.Flush(r.Context()))
		}
		r.heal()
		for _, spool := range afterKills {
			require.NoError(r, r.open(writer.Config{Origin: "east", Spool: spool}).Close(r.Context()))
		}
		assert.Equal(r, int64(5), w.Stats().Dropped)
		assert.Equal(r, int64(5), r.view().Origins["east"].Dropped.Count)
	})
}

func TestGatewaysThatShareASpoolKeepTheirOwnRecordsAndLosses(t *testing.T) {
	p, spool, parent := newEndpoint(newRig(t).inRealTime()), t.TempDir(), strings.Repeat("p", 32)
	p.offline.Store(true)
	bound, err := wire.SignToken(parent, wire.ScopeRecord, []string{"east"}, time.Time{})
	require.NoError(t, err)
	w, err := writer.Open(within(p.rig, 10*time.Millisecond), writer.Config{
		URL: p.url, Token: bound, Spool: spool, QueueSize: 1, Logger: slog.New(slog.DiscardHandler), // only its token names the origin
	})
	require.NoError(t, err)
	require.NoError(t, w.Record(run(1)))
	require.ErrorIs(t, w.Record(run(2)), writer.ErrQueueFull)
	require.Error(t, w.Close(within(p.rig, 10*time.Millisecond)))

	p.offline.Store(false)
	for _, origin := range []string{"west", "east"} {
		p.bound.Store(&origin)
		require.NoError(t, p.dial(writer.Config{Origin: origin, Spool: spool}).Close(t.Context()))
	}
	records := p.stored(schema.Activity)
	require.Len(t, records, 1)
	assert.Equal(t, "east", records[0].Origin)
	assert.Equal(t, []string{"admin.records.dropped  1"}, p.notices())
}
