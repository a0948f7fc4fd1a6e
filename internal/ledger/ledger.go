// Package ledger keeps records in an object store: it commits them to a log, compacts
// the log into Parquet files, and publishes those by day. docs/storage.md describes the protocol.
//
// Every change is a commit, and a commit is the creation of the next object of
// the log. Nothing else coordinates processes.
package ledger

import (
	"cmp"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/semaphore"

	"github.com/auditlake/auditlake/internal/lru"
	"github.com/auditlake/auditlake/internal/objstore"
	"github.com/auditlake/auditlake/schema"
)

const day = 24 * time.Hour

const (
	// DefaultRetention is the policy of a ledger that is created with no other.
	DefaultRetention = 30 * day
	// MaxFuture is how far ahead of the clock a record may be dated.
	MaxFuture = day
	// MaxBatch is the most records that a caller should put in one commit.
	MaxBatch = 32_768
)

// Options are the settings of one process.
type Options struct {
	// Now is the wall clock. Nil means time.Now.
	Now func() time.Time
	// Backdated lets Now be far behind the store's clock, as it is on purpose in a program that acts out the past.
	Backdated bool
	// Log is told of what an operator should know, and nothing else will tell. It may be nil.
	Log *slog.Logger
	// PublishAfter publishes an open day's rows once they are this old. Zero waits for the day to close.
	PublishAfter time.Duration
}

// Ledger is one process's handle on a ledger. It is safe for concurrent use.
type Ledger struct {
	store     objstore.Store
	options   Options
	manifests *lru.Cache[Hash, *catalog]

	viewMu  sync.Mutex
	current *View

	// refreshing admits one refresh at a time; refreshed is the number of the last whose result
	// its waiters share: a view, or unanswered, which each of them would otherwise wait as long for again.
	refreshing *semaphore.Weighted
	refreshes  atomic.Int64
	refreshed  int64
	unanswered error

	// committing admits one commit at a time, and guards finder.
	committing *semaphore.Weighted
	finder     *finder
	// companyAt is when the process last met another writer's commit on the way to its own.
	companyAt atomic.Int64
	// sharing is true while its batches share their commits with those of others.
	sharing atomic.Bool

	// compacting keeps a process from racing itself.
	compacting *semaphore.Weighted
	// compactionDue is the number of a commit that called for a compaction, or zero.
	compactionDue atomic.Int64

	// marker is ledger.json, once that has been read. It never changes.
	marker atomic.Pointer[Marker]
}

// New returns a handle on the ledger in a store. It makes no request.
func New(store objstore.Store, options Options) *Ledger {
	if options.Now == nil {
		options.Now = time.Now
	}
	options.Log = cmp.Or(options.Log, slog.New(slog.DiscardHandler))
	return &Ledger{
		store: store, options: options, finder: newFinder(), manifests: lru.New[Hash, *catalog](manifestBytes, nil),
		refreshing: semaphore.NewWeighted(1), committing: semaphore.NewWeighted(1), compacting: semaphore.NewWeighted(1),
	}
}

// Store returns the store that holds the ledger.
func (l *Ledger) Store() objstore.Store { return l.store }

// Log returns the log of [Options].
func (l *Ledger) Log() *slog.Logger { return l.options.Log }

const (
	// maxSkew is as far as S3 lets a signer's clock stray from its own.
	maxSkew = 15 * time.Minute
	// ClockSpread is how far two clocks can differ while S3 accepts both.
	ClockSpread = 2 * maxSkew
)

// Now is the wall clock, which unlike Go's monotonic one goes on while a process is frozen.
// If the store has a clock, and they are further apart than S3 allows, it is the store's that counts.
func (l *Ledger) Now() time.Time {
	now := l.options.Now()
	if stores := l.store.Time(); !stores.IsZero() && (now.Sub(stores) > maxSkew || stores.Sub(now) > maxSkew && !l.options.Backdated) {
		return stores
	}
	return now
}

// NowMillis is [Ledger.Now] as records hold times.
func (l *Ledger) NowMillis() schema.Millis { return schema.MillisOf(l.Now()) }
