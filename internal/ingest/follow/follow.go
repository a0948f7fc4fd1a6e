// Package follow mirrors the audit history of a running OpenClaw gateway into a
// ledger, from the gateway's SQLite file or through its public RPC.
//
// The ledger drops a record that it already has, so reading a row twice is
// always safe. Whenever a follower is in doubt, it reads again.
package follow

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"sync/atomic"
	"time"

	"github.com/auditlake/auditlake/internal/relay"
	"github.com/auditlake/auditlake/internal/retry"
	"github.com/auditlake/auditlake/schema"
	"github.com/auditlake/auditlake/writer"
)

const (
	// DefaultInterval is the pause between two looks at the source.
	DefaultInterval = time.Second

	// cutoffLasts is how long a follower goes by the retention that an endpoint has told it, since each question costs a call.
	cutoffLasts = time.Minute

	// stopTimeout can be short, since only a checkpoint is left to write once a follower has been told to stop.
	stopTimeout = 3 * time.Second
)

// Source is a [Database] or a [Gateway]. It serves one [Follower].
type Source interface {
	// kind is the name of its position.
	kind() string
	// read adds to the pass every row that lies beyond its marks. An error is waited out unless it is [retry.Permanent].
	read(ctx context.Context, p *pass) error
	// lives reports whether the gateway runs, as far as the last read could tell.
	lives(now schema.Millis) bool
}

// Report says what became of the rows that a follower has read.
type Report struct {
	Stored int64 `json:"stored"`
	// Duplicate rows were in the ledger already, or have been erased from it.
	Duplicate int64 `json:"duplicate"`
	// Expired rows were older than the ledger's retention.
	Expired int64 `json:"expired"`
	// Conflicting contexts differ from those that the ledger has under the same execution ids.
	Conflicting int64 `json:"conflicting"`
	// Gaps counts the admin records that were added: one for each row that cannot be mirrored, and one for each stretch of pruned rows.
	Gaps int64 `json:"gaps"`
	// Pruned is the most rows that the source can have deleted before they were read.
	Pruned int64 `json:"pruned"`
}

// Follower copies one source into one ledger. It runs once.
type Follower struct {
	// Renamed says that the source is known to have been mirrored under another origin, which keeps what it has.
	Renamed bool

	source Source
	config writer.Config
	log    *slog.Logger
	// patient followers wait for a store that is down.
	patient bool

	writer atomic.Pointer[writer.Writer]
	// resumed is set once the place to resume from is known.
	resumed atomic.Bool
	// start is what the ledger said then.
	start relay.State
	// alive says that the last pass succeeded and found the gateway running. The follower leaves signs of life only then.
	alive atomic.Bool
	// checked is set once the source is known to be no other origin's. A pending handover takes effect after a complete pass.
	checked           bool
	handover, pending handover
	// cutoff is the time of the oldest record that the ledger kept at cutoffAt.
	cutoff   schema.Millis
	cutoffAt time.Time
	clock    func() time.Time

	// marks say how far each table has been read, and position is their text as it was last sent for a commit.
	marks    marks
	position string
	report   Report

	storeOutage, sourceOutage retry.Outage
}

// New returns a follower that writes with these settings.
// Those that say what to record do not apply to a mirror.
func New(source Source, config writer.Config) *Follower {
	config.Disabled = true // so that no pseudonym key is looked for
	if config.Logger == nil {
		config.Logger = slog.Default()
	}
	clock := config.Now
	if clock == nil {
		clock = time.Now
	}
	return &Follower{
		source: source, config: config, log: config.Logger, clock: clock,
		storeOutage:  retry.Outage{Log: config.Logger, Began: "waiting for the store", Ended: "the store is back"},
		sourceOutage: retry.Outage{Log: config.Logger, Began: "waiting for the source", Ended: "the source is back"},
	}
}

// Once mirrors what the source holds now. It gives up at the first failure.
func (f *Follower) Once(ctx context.Context) (Report, error) {
	err := f.session(ctx, func() error { return f.mirror(ctx) })
	return f.report, err
}

// Run mirrors the source until ctx ends, and then returns no error. It waits
// out a store or a source that is down, and stops at what waiting cannot mend.
func (f *Follower) Run(ctx context.Context, interval time.Duration) (Report, error) {
	f.patient, f.config.Alive = true, f.alive.Load
	err := f.session(ctx, func() error {
		for ctx.Err() == nil {
			if err := f.sourceOutage.WaitOut(ctx, func() error {
				err := f.mirror(ctx)
				f.alive.Store(err == nil && f.source.lives(f.now()))
				return err
			}); err != nil {
				return err
			}
			select {
			case <-time.After(interval):
			case <-ctx.Done():
			}
		}
		return nil
	})
	if ctx.Err() != nil {
		err = nil // what was read and not stored is read again at the next start
	}
	return f.report, err
}

// Ready returns an error while the follower waits for the store or the source. It is safe for concurrent use.
func (f *Follower) Ready(context.Context) error {
	if !f.resumed.Load() {
		return cmp.Or(f.storeOutage.Err(), errors.New("the ledger is not open yet"))
	}
	return errors.Join(f.storeOutage.Err(), f.sourceOutage.Err())
}

// Stats returns the figures of the follower's writer. It is safe for concurrent use.
func (f *Follower) Stats() writer.Stats {
	if w := f.writer.Load(); w != nil {
		return w.Stats()
	}
	return writer.Stats{}
}

// session opens the ledger, finds the place to resume from, works, and closes the ledger.
func (f *Follower) session(ctx context.Context, work func() error) (err error) {
	f.config.Auxiliary = !f.patient // only a follower that stays can promise signs of life
	if err := f.withStore(ctx, func() error {
		w, err := writer.Open(ctx, f.config)
		f.writer.Store(w)
		if _, misconfigured := errors.AsType[*schema.FieldError](err); misconfigured {
			return retry.Permanent(err)
		}
		return err
	}); err != nil {
		return err
	}
	defer func() {
		closing := ctx
		if ctx.Err() != nil {
			var cancel context.CancelFunc
			closing, cancel = context.WithTimeout(context.WithoutCancel(ctx), stopTimeout)
			defer cancel()
		}
		err = errors.Join(err, f.writer.Load().Close(closing))
	}()
	if f.start, err = f.recall(ctx, relay.Query{Traces: true}); err != nil {
		return err
	}
	f.marks, f.handover = parseMarks(f.start.Positions[f.source.kind()]), parseHandover(f.start.Positions[relay.Handover])
	f.position = f.marks.String()
	f.resumed.Store(true)
	return work()
}

func (f *Follower) recall(ctx context.Context, query relay.Query) (state relay.State, err error) {
	if err = f.withStore(ctx, func() (err error) {
		state, err = f.writer.Load().Recall(ctx, query)
		return err
	}); err == nil {
		f.cutoff, f.cutoffAt = state.Cutoff, time.Now()
	}
	return state, err
}

func (f *Follower) withStore(ctx context.Context, do func() error) error {
	if !f.patient {
		return do()
	}
	return f.storeOutage.WaitOut(ctx, do)
}
