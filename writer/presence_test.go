package writer_test

import (
	"context"
	"log/slog"
	"path/filepath"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/auditlake/auditlake/internal/objstore"
	"github.com/auditlake/auditlake/internal/objstore/storetest"
	"github.com/auditlake/auditlake/internal/pseudonym"
	"github.com/auditlake/auditlake/schema"
	"github.com/auditlake/auditlake/writer"
)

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
