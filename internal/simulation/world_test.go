package simulation

import (
	"context"
	"fmt"
	"math/rand/v2"
	"slices"
	"sync"
	"testing/synctest"
	"time"

	"github.com/auditlake/auditlake/internal/ledger"
	"github.com/auditlake/auditlake/internal/ledger/fsck"
	"github.com/auditlake/auditlake/internal/ledger/retention"
	"github.com/auditlake/auditlake/internal/objstore"
	"github.com/auditlake/auditlake/internal/objstore/storetest"
	"github.com/auditlake/auditlake/internal/query"
	"github.com/auditlake/auditlake/schema"
)

const (
	day  = 24 * time.Hour
	year = 365 * day
	// maxSkew is as far as S3 lets a signer's clock stray from its own.
	maxSkew        = 15 * time.Minute
	stepsOfFaults  = 1500
	stepsToRecover = 20_000
)

func upTo(random *rand.Rand, d time.Duration) time.Duration {
	return time.Duration(random.Int64N(int64(d)))
}

// weather is what a seed decides for a whole schedule. Leaving faults out of some schedules lets the others go deeper.
type weather struct {
	retention, publishAfter        time.Duration
	faults                         []outcome
	faultRate, jumpRate, switching float64
	// lifecycle has S3's own expiry rules at work, and duckDB puts readers on the query engine.
	lifecycle, duckDB bool
	// wrongClocks puts some processes a year out. storeClock lets them see the store's, as on S3.
	wrongClocks, storeClock bool
}

// world is one schedule: processes on one store, of whose requests a scheduler lets one move at a time.
type world struct {
	weather
	random *rand.Rand
	clock  *storetest.Clock
	store  *witness
	// served is the store as processes get it: the witness, unless a test has put something in between.
	served objstore.Store
	trace  func(format string, args ...any)
	// tally counts the outcomes of requests and the operations that succeeded.
	tally map[string]int

	steps, nextJump, thaw int
	processes             []*process
	// aheadSince is when the first process began whose clock is a year ahead.
	aheadSince time.Time
	running    *process
	actors     sync.WaitGroup

	// mu guards what actors change. The scheduler needs no lock while they all wait.
	mu      sync.Mutex
	waiting []*request
	closing bool
	sent    []schema.Record
	cursors map[schema.Family]int64
	digests []string
}

func newWorld(seed uint64) *world {
	w := &world{random: rand.New(rand.NewPCG(seed, 0)), clock: storetest.NewClock(), tally: map[string]int{}, cursors: map[schema.Family]int64{}}
	w.weather = weather{
		retention: pick(w, day, 3*day, ledger.DefaultRetention), publishAfter: pick(w, 0, 0, time.Second),
		faultRate: pick(w, 0.003, 0.01, 0.04), jumpRate: pick(w, 0.001, 0.004, 0.015), switching: pick(w, 0.02, 0.1, 0.5),
		lifecycle: seed%3 == 0, duckDB: seed%4 == 0, faults: []outcome{pick(w, faults...)},
	}
	w.wrongClocks, w.storeClock = seed%2 == 1, w.lifecycle || w.chance(0.3)
	w.store = newWitness(w.clock, w.retention, w.storeClock)
	w.served = w.store
	for _, fault := range faults {
		if w.chance(0.6) {
			w.faults = append(w.faults, fault)
		}
	}
	return w
}

func pick[T any](w *world, choices ...T) T { return choices[w.random.IntN(len(choices))] }

func (w *world) chance(p float64) bool { return w.random.Float64() < p }

// run needs a synctest bubble. It stops at the first objection.
func (w *world) run(ctx context.Context) (objections []string) {
	w.must("prepare", retention.New(ledger.New(w.store, ledger.Options{Now: w.clock.Now}), retention.Options{Retention: w.retention}).Prepare(ctx))
	cast := [][]role{{asWriter}, {asWriter}, {asMaintainer}, {asReader}, {asReader}}
	for _, extra := range [][]role{{asWriter}, {asMaintainer}, {asEraser}, {asEraser}, {asWriter, asMaintainer, asReader}} {
		if w.chance(0.6) {
			cast = append(cast, extra)
		}
	}
	if w.chance(0.3) { // a crowd, whose batches go through the inbox
		cast, w.switching = append(cast, slices.Repeat([][]role{{asWriter}}, 4)...), 0.9
	}
	for _, roles := range cast {
		w.start(roles)
	}
	for w.steps < stepsOfFaults && len(w.store.objections) == 0 {
		w.step()
	}
	w.faultRate, w.jumpRate, w.closing = 0, 0, true
	for len(w.waiting) > 0 && len(w.store.objections) == 0 {
		if w.step(); w.steps == stepsToRecover {
			w.store.object("operations do not end, though the faults have: %v", w.waiting)
		}
	}
	for _, p := range w.processes {
		w.crash(p)
	}
	if w.actors.Wait(); len(w.store.objections) == 0 {
		w.audit(ctx)
	}
	for _, p := range w.processes {
		if p.engine != nil {
			w.must("close", p.engine.Close())
		}
	}
	return w.store.objections
}

func (w *world) newProcess(name string, skew time.Duration, store func(*process) objstore.Store) *process {
	p := &process{world: w, name: fmt.Sprintf("%s-%d", name, len(w.processes)), skew: skew}
	p.ledger = retention.New(ledger.New(store(p), ledger.Options{Now: p.now, PublishAfter: w.publishAfter}), retention.Options{Retention: pick(w, 0, w.retention, w.retention/3, time.Hour)})
	w.processes = append(w.processes, p)
	return p
}

func (w *world) start(roles []role) {
	skew := pick(w, -maxSkew, 0, maxSkew)
	if w.wrongClocks && w.chance(0.3) {
		skew = pick(w, -year, year, year)
	}
	if skew == year && w.aheadSince.IsZero() {
		w.aheadSince = w.clock.Now()
	} else if skew == year && w.aheadForAWeek() {
		skew = 0
	}
	p := w.newProcess(roles[0].name, skew, func(p *process) objstore.Store {
		return objstore.Intercept(w.served, p.submit)
	})
	if p.roles = roles; w.duckDB && roles[len(roles)-1].name == asReader.name {
		p.engine = query.New(p.ledger.Ledger, query.Options{Caps: schema.DefaultCaps, Memory: pick[int64](w, 10_000, 1<<20)})
	}
	ctx, kill := context.WithCancel(context.Background())
	p.kill = kill
	for _, role := range roles {
		a := &actor{process: p, Rand: rand.New(rand.NewPCG(w.random.Uint64(), 0))}
		w.actors.Go(func() { a.play(ctx, role) })
	}
	synctest.Wait()
}

// aheadForAWeek is true once the week is over in which an operator must put a clock back, where the store has none to go by.
func (w *world) aheadForAWeek() bool {
	return !w.storeClock && !w.aheadSince.IsZero() && w.clock.Now().Sub(w.aheadSince) >= 7*day
}

func (a *actor) play(ctx context.Context, role role) {
	for a.submit(ctx, opIdle, role.name, func() error { return nil }) == nil && !a.closing {
		switch err := role.act(a, ctx); {
		case err == nil:
			a.mu.Lock()
			a.tally[role.name]++
			a.mu.Unlock()
		case isDamage(err) && ctx.Err() == nil:
			a.must(a.name, err)
		}
	}
}

// crash ends a process. Of its writes that are on their way, some still land.
func (w *world) crash(p *process) {
	p.dead = true
	p.kill()
	synctest.Wait()
	for _, r := range slices.Clone(w.waiting) {
		if r.from == p && r.answer != nil && w.chance(0.5) {
			w.delay(r)
		} else if r.from == p && r.answer != nil {
			w.reply(r, errUnavailable)
		}
	}
}

func (w *world) restart(p *process) {
	w.crash(p)
	w.start(p.roles)
}

func (w *world) must(what string, err error) {
	if err != nil {
		w.store.locked(func() { w.store.object("%s failed: %v", what, err) })
	}
}

// audit is what a new process finds once all is quiet.
func (w *world) audit(ctx context.Context) {
	p := w.newProcess("auditor", 0, func(*process) objstore.Store { return w.served })
	readAll := func() {
		for _, family := range auditFamilies {
			_, err := p.readPage(ctx, family, 0, len(w.sent)+1)
			w.must("the last reading", err)
		}
		w.must("the last count", p.count(ctx))
	}
	readAll()
	w.must("the replay", p.append(ctx, w.sent))
	for range 2 { // a week lets a deferred deletion happen
		w.must("the last maintenance", (&actor{process: p}).maintain(ctx))
		readAll()
		w.clock.Advance(7 * day)
	}
	p.ledger = retention.New(ledger.New(w.served, ledger.Options{Now: p.now}), retention.Options{DeleteNow: true})
	w.must("the last deletion", (&actor{process: p}).maintain(ctx))
	readAll()
	w.checkPublished()

	var digest *ledger.Digest
	if len(w.digests) > 0 {
		parsed, err := ledger.ParseDigest(pick(w, w.digests...))
		w.must("the digest", err)
		digest = &parsed
	}
	verdict, err := fsck.Verify(ctx, p.ledger.Ledger, fsck.Against{Digest: digest})
	if w.must("verify", err); err == nil && len(verdict.Faults) > 0 {
		w.store.object("verify found faults: %v", verdict.Faults)
	}
}

// checkPublished wants the glob to hold every retained row of a closed day, and no day that expired an hour ago.
func (w *world) checkPublished() {
	now := schema.MillisOf(w.clock.Now())
	cutoff := now.Add(-w.retention)
	for _, family := range auditFamilies {
		published := w.store.glob(family)
		for _, r := range w.store.rows[family] {
			switch end := r.OccurredAt.Day().End().Add(time.Hour); {
			case published[r.id()] && end < cutoff:
				w.store.object("maintenance left the expired %s", r)
			case !published[r.id()] && end < now && r.OccurredAt >= cutoff && r.erased == 0:
				w.store.object("maintenance did not publish %s", r)
			}
		}
	}
}
