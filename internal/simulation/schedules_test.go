package simulation

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"runtime"
	"slices"
	"strings"
	"testing"
	"testing/cryptotest"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/auditlake/auditlake/internal/objstore"
	"github.com/auditlake/auditlake/internal/parquet"
	"github.com/auditlake/auditlake/schema"
)

var (
	schedules = flag.Uint64("schedules", 12, "how many schedules to simulate")
	firstSeed = flag.Uint64("seed", 1, "the seed of the first schedule")
	tracing   = flag.Bool("trace", false, "log every request of the simulation")
)

// simulate runs the schedule of a seed, after prepare has had its way with the world.
func simulate(t *testing.T, seed uint64, prepare func(*world)) (objections []string) {
	t.Helper()
	cryptotest.SetGlobalRandom(t, seed) // epochs and ids end up in hashes, and those in keys
	// A channel must not cross the edge of a bubble, and zstd keeps some: in one shared decoder, and in a pool of encoders.
	require.NoError(t, makeSharedDecoder())
	emptyPools()
	defer emptyPools()
	synctest.Test(t, func(t *testing.T) {
		w := newWorld(seed)
		prepare(w)
		objections = w.run(t.Context())
	})
	return objections
}

func makeSharedDecoder() error {
	data, _, err := parquet.Encode(schema.Columns[:1], slices.Repeat([]*schema.Record{{Family: schema.Activity}}, 100), "")
	if err == nil {
		_, _, err = parquet.Decode(data, "")
	}
	return err
}

// emptyPools takes two collections, as a pool keeps its items through one.
func emptyPools() {
	runtime.GC()
	runtime.GC()
}

func TestSchedulesOfFaultsLoseAndRepeatNothing(t *testing.T) {
	tally := map[string]int{}
	for seed := *firstSeed; seed < *firstSeed+*schedules; seed++ {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			objections := simulate(t, seed, func(w *world) {
				if w.tally = tally; *tracing {
					w.trace = t.Logf
				}
			})
			if len(objections) > 0 {
				t.Error(objections[0])
			}
		})
	}
	t.Log(tally)
	if *schedules >= 10 {
		for _, role := range []role{asWriter, asReader, asMaintainer, asEraser} {
			require.Positive(t, tally[role.name], "no %s ever succeeded", role.name)
		}
		require.Positive(t, tally[collected], "no batch went through the inbox")
		for _, fault := range faults {
			require.Positive(t, tally[fault.name], "no request was %s", fault.name)
		}
	}
}

// sabotaged is a store that breaks the protocol in the operations that are set.
type sabotaged struct {
	*witness
	create func(ctx context.Context, key string, data []byte) error
	swap   func(key string) (skip bool)
	// aging is added to the age of every object in a listing.
	aging time.Duration
	hide  func(key string) bool
}

func (s sabotaged) Create(ctx context.Context, key string, data []byte) error {
	if s.create != nil {
		return s.create(ctx, key, data)
	}
	return s.witness.Create(ctx, key, data)
}

func (s sabotaged) Swap(ctx context.Context, key string, old, data []byte) error {
	if s.swap != nil && s.swap(key) {
		return nil
	}
	return s.witness.Swap(ctx, key, old, data)
}

func (s sabotaged) Get(ctx context.Context, key string) ([]byte, error) {
	if s.hide != nil && s.hide(key) {
		return nil, objstore.ErrNotFound
	}
	return s.witness.Get(ctx, key)
}

func (s sabotaged) List(ctx context.Context, folder, after string, limit int) ([]objstore.Object, error) {
	objects, err := s.witness.List(ctx, folder, after, limit)
	for i := range objects {
		objects[i].Age += s.aging
	}
	return objects, err
}

func TestTheSimulationObjectsToABrokenProtocol(t *testing.T) {
	inLog := func(key string) bool { return strings.HasPrefix(key, "log/") }
	for _, c := range []struct {
		name, objection string
		// seed is where the search for a schedule that shows it begins.
		seed     uint64
		sabotage func(*world, *sabotaged)
	}{
		{"create-if-absent is ignored", "acknowledged and never committed", 1, func(w *world, s *sabotaged) {
			s.create = func(ctx context.Context, key string, data []byte) error {
				return errors.Join(w.store.Delete(ctx, key), w.store.Create(ctx, key, data))
			}
		}},
		{"a lost write is acknowledged", "acknowledged and never committed", 1, func(w *world, s *sabotaged) {
			s.create = func(ctx context.Context, key string, data []byte) error {
				if inLog(key) && w.chance(0.2) {
					return nil
				}
				return w.store.Create(ctx, key, data)
			}
		}},
		{"the log is swept without its grace", "acknowledged and never committed", 46, func(_ *world, s *sabotaged) { s.aging = 2 * day }},
		{"the newest commit is not seen at once", "a page skips", 4, func(w *world, s *sabotaged) {
			s.hide = func(key string) bool {
				return w.running.roles[0].name == asReader.name && key == logKey(w.store.commits)
			}
		}},
		{"a file is published under two names", "twice", 1, func(w *world, s *sabotaged) {
			s.create = func(ctx context.Context, key string, data []byte) error {
				if strings.HasPrefix(key, "activity/") {
					_ = w.store.Create(ctx, key+".copy.parquet", data)
				}
				return w.store.Create(ctx, key, data)
			}
		}},
		{"erasure leaves the log as it is", "still holds the erased", 20, func(_ *world, s *sabotaged) { s.swap = inLog }},
	} {
		t.Run(c.name, func(t *testing.T) {
			var all []string
			for seed := c.seed; seed < c.seed+100; seed++ {
				objections := simulate(t, seed, func(w *world) {
					s := &sabotaged{witness: w.store}
					c.sabotage(w, s)
					w.served, w.duckDB = s, false
				})
				if all = append(all, objections...); strings.Contains(strings.Join(objections, "\n"), c.objection) {
					t.Logf("seed %d: %s", seed, objections[0])
					return
				}
			}
			t.Fatalf("no schedule objected that %q, but: %q", c.objection, all)
		})
	}
}
