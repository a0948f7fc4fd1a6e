package writer_test

import (
	"bytes"
	"context"
	"log/slog"
	"runtime"
	"strconv"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/apache/arrow-go/v18/parquet/compress"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/auditlake/auditlake/internal/ledger"
	"github.com/auditlake/auditlake/internal/objstore"
	"github.com/auditlake/auditlake/internal/objstore/storetest"
	"github.com/auditlake/auditlake/internal/pseudonym"
	"github.com/auditlake/auditlake/schema"
	"github.com/auditlake/auditlake/writer"
)

// simulate runs a test in virtual time, so that waits and deadlines cost nothing.
func simulate(t *testing.T, test func(r *rig)) {
	// Arrow's zstd codec shares channels, which may not cross into or out of virtual time. Its
	// one decoder must be made first, and two collections empty its pool of encoders.
	codec, err := compress.GetCodec(compress.Codecs.Zstd)
	require.NoError(t, err)
	codec.Decode(nil, nil)
	emptyPools := func() { runtime.GC(); runtime.GC() }
	emptyPools()
	defer emptyPools()
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t)
		r.virtual = true
		test(r)
	})
}

func within(r *rig, d time.Duration) context.Context {
	ctx, cancel := context.WithTimeout(r.Context(), d)
	r.Cleanup(cancel)
	return ctx
}

func TestABurstDuringAnOutageIsStoredWholeAndInOrder(t *testing.T) {
	simulate(t, func(r *rig) {
		const burst = 20_000
		w := r.open(writer.Config{})
		r.fail()
		for n := range burst {
			require.NoError(r, w.Record(run(n)))
		}
		_, err := w.Append(r.Context(), run(-1))
		require.ErrorIs(r, err, errOutage, "Append does not wait an outage out")
		assert.EqualValues(r, burst, w.Stats().Pending)

		r.heal()
		require.NoError(r, w.Flush(r.Context()))
		records := r.stored(schema.Activity)
		require.Len(r, records, burst)
		for _, record := range records {
			require.Equal(r, strconv.FormatInt(record.Sequence-1, 10), record.RunID)
		}
	})
}

func TestATrickleSharesOneCommit(t *testing.T) {
	simulate(t, func(r *rig) {
		w := r.open(writer.Config{})
		for n := range 9 {
			require.NoError(r, w.Record(run(n)))
			time.Sleep(100 * time.Millisecond)
		}
		time.Sleep(writer.DefaultSignInterval - time.Second)
		assert.EqualValues(r, 9, w.Stats().Stored)
		assert.EqualValues(r, 1, r.commits.Load())
	})
}

func TestConcurrentAppendsShareACommit(t *testing.T) {
	simulate(t, func(r *rig) {
		w := r.open(writer.Config{})
		r.intercept(func(_ context.Context, send func() error) error {
			time.Sleep(100 * time.Millisecond)
			return send()
		})
		var group sync.WaitGroup
		for n := range 20 {
			group.Go(func() { assert.EqualValues(r, 1, r.append(w, run(n)).Stored) })
		}
		group.Wait()
		assert.LessOrEqual(r, r.commits.Load(), int64(2))
	})
}

func TestAFullQueueDropsAndSaysSoOnce(t *testing.T) {
	simulate(t, func(r *rig) {
		w := r.open(writer.Config{QueueSize: 10})
		r.fail()
		for n := range 13 {
			if err := w.Record(run(n)); n >= 10 {
				require.ErrorIs(r, err, writer.ErrQueueFull)
			}
		}
		time.Sleep(time.Minute)
		r.intercept(func(_ context.Context, send func() error) error { // each commit lands, and its answer is lost
			_ = send()
			return errOutage
		})
		time.Sleep(5 * time.Minute)
		r.heal()
		require.NoError(r, w.Flush(r.Context()))

		var told int64
		for _, notice := range r.stored(schema.Admin) {
			assert.Equal(r, schema.AdminDropped, notice.Action)
			told += *notice.Count
		}
		assert.EqualValues(r, 3, told)
		assert.EqualValues(r, 3, w.Stats().Dropped)
		assert.Len(r, r.stored(schema.Activity), 10)
	})
}

func TestDeadlinesSayWhatWasNotStored(t *testing.T) {
	for name, fault := range map[string]func(context.Context, func() error) error{
		"down":  func(context.Context, func() error) error { return errOutage },
		"stuck": func(ctx context.Context, _ func() error) error { <-ctx.Done(); return ctx.Err() },
	} {
		t.Run(name, func(t *testing.T) {
			simulate(t, func(r *rig) {
				w := r.open(writer.Config{})
				r.intercept(fault)
				require.NoError(r, w.Record(run(1)))
				require.NoError(r, w.Record(run(2)))
				_, err := w.Append(within(r, time.Second), run(3))
				require.Error(r, err)
				for _, finish := range []func(context.Context) error{w.Flush, w.Close} {
					var unstored *writer.UnstoredError
					started := time.Now()
					require.ErrorAs(r, finish(within(r, time.Minute)), &unstored)
					assert.Equal(r, time.Minute, time.Since(started), "in virtual time")
					assert.EqualValues(r, 2, unstored.Records)
					require.ErrorIs(r, unstored, context.DeadlineExceeded)
				}
				assert.Equal(r, writer.Stats{Accepted: 2, Dropped: 2}, w.Stats())
				require.ErrorIs(r, w.Record(run(4)), writer.ErrClosed)
			})
		})
	}
}

func TestTheCountsBalanceAtEveryInstant(t *testing.T) {
	r := newRig(t)
	w := r.open(writer.Config{QueueSize: 64})
	var group sync.WaitGroup
	for worker := range 6 {
		group.Go(func() {
			for n := range 300 {
				switch event := run(worker/2*1000 + n); {
				case n%50 == 0:
					ctx, cancel := context.WithTimeout(t.Context(), time.Duration(n)*20*time.Microsecond)
					_, _ = w.Append(ctx, event, writer.Event{})
					_ = w.Flush(ctx)
					cancel()
				case n%7 == 0:
					event.OccurredAt = schema.MillisOf(r.now().AddDate(-1, 0, 0))
					fallthrough
				default:
					_ = w.Record(event)
				}
				assertBalanced(t, w.Stats())
			}
		})
	}
	group.Wait()
	require.NoError(t, w.Close(t.Context()))
	assert.Zero(t, w.Stats().Pending)
	assert.Len(t, r.stored(schema.Activity), int(w.Stats().Stored))
}

func TestAPositionIsNeverAheadOfItsRecords(t *testing.T) {
	simulate(t, func(r *rig) {
		w := r.open(writer.Config{})
		inputs := []writer.Input{writer.Position{Name: "source", Value: "end"}}
		for n := range ledger.MaxBatch + 5 {
			inputs = append(inputs, run(n))
		}
		r.intercept(func(_ context.Context, send func() error) error {
			r.fail()
			return send()
		})
		first, err := w.Append(r.Context(), inputs...)
		require.ErrorIs(r, err, errOutage)
		position, err := w.Position(r.Context(), "source")
		require.NoError(r, err)
		assert.Empty(r, position)

		r.heal()
		second := r.append(w, inputs...)
		assert.Positive(r, first.Stored)
		assert.Equal(r, writer.Counts{Duplicate: first.Stored, Stored: ledger.MaxBatch + 5 - first.Stored}, second.Counts)
		position, _ = r.open(writer.Config{}).Position(r.Context(), "source")
		assert.Equal(r, "end", position)
		require.ErrorContains(r, w.Record(inputs[0]), "needs Append")
	})
}

func TestARejectedInputWithholdsThePosition(t *testing.T) {
	r := newRig(t)
	withOwnKey := everything
	withOwnKey.Key = pseudonym.Ring{pseudonym.Generate()}.Text()
	early, earlyToo, w := r.open(withOwnKey), r.open(withOwnKey), r.open(everything)
	r.append(w, identity())
	positionAfter := func(w *writer.Writer, inputs ...writer.Input) string {
		result := r.append(w, append(inputs, writer.Position{Name: "source", Value: "end"})...)
		require.Len(t, result.Rejected, 1)
		position, err := w.Position(t.Context(), "source")
		require.NoError(t, err)
		return position
	}
	assert.Empty(t, positionAfter(w, run(1), writer.Event{}))
	assert.Empty(t, positionAfter(early, run(2), message("refused by the commit")))
	long := []writer.Input{message("refused by an earlier commit")}
	for range ledger.MaxBatch {
		long = append(long, run(3))
	}
	assert.Empty(t, positionAfter(earlyToo, long...))
	other := identity()
	other.AgentID = "other"
	assert.Equal(t, "end", positionAfter(w, other), "a conflict never passes")
}

func TestCloseTellsOfEveryDrop(t *testing.T) {
	simulate(t, func(r *rig) {
		w := r.open(writer.Config{QueueSize: 1})
		r.fail()
		for n := range 4 { // the notice is drafted after the first drop
			_ = w.Record(run(n))
			time.Sleep(time.Minute)
		}
		r.intercept(func(_ context.Context, send func() error) error {
			time.Sleep(time.Second)
			return send()
		})
		require.NoError(r, w.Close(r.Context()))
		var told int64
		for _, notice := range r.stored(schema.Admin) {
			told += *notice.Count
		}
		assert.EqualValues(r, 3, told)
	})
}

func TestMaintenanceWithoutDeleteStillPublishes(t *testing.T) {
	simulate(t, func(r *rig) {
		t := r.T
		var log bytes.Buffer
		memory := storetest.NewMemory(time.Now)
		w, err := writer.Open(t.Context(), writer.Config{
			Logger: slog.New(slog.NewTextHandler(&log, nil)),
			Backend: objstore.Intercept(memory, func(_ context.Context, op objstore.Op, _ string, send func() error) error {
				if op == objstore.OpDelete {
					return objstore.ErrDenied
				}
				return send()
			}),
		})
		require.NoError(t, err)
		for day := range 5 {
			require.NoError(t, w.Record(run(day)))
			time.Sleep(24 * time.Hour)
		}
		time.Sleep(12 * time.Hour)
		published, err := memory.List(t.Context(), "activity/", "", 0)
		require.NoError(t, err)
		require.NoError(t, w.Close(t.Context()))
		assert.Len(t, published, 5)
		assert.Equal(t, 1, strings.Count(log.String(), "\n"), log.String())
		assert.Contains(t, log.String(), "may not delete")
	})
}

func TestOpenRefusesBadSettings(t *testing.T) {
	folder := t.TempDir()
	for problem, config := range map[string]writer.Config{
		"no store":             {},
		"off, direct, all":     {Store: folder, Messages: "some"},
		"inside the ledger":    {Store: folder, Messages: writer.MessagesAll, KeyFile: folder + "/key"},
		"one or the other":     {Store: folder, URL: "http://127.0.0.1:1", Token: "t"},
		"needs a token":        {URL: "http://127.0.0.1:1"},
		"needs a URL":          {Store: folder, Token: "t"},
		"must start with http": {URL: "example", Token: "t"},
		"required with a URL":  {URL: "http://127.0.0.1:1", Token: "t", Messages: writer.MessagesAll},
		"must be a folder":     {Store: "writer.go/ledger"},
		"spool folder":         {Store: folder, Spool: "writer.go/spool"},
		"32 hex digits":        {Store: folder, ExecutionIdentity: true, Key: "short"},
	} {
		_, err := writer.Open(t.Context(), config)
		assert.ErrorContains(t, err, problem)
	}
}
