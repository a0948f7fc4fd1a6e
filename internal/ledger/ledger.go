// Package ledger keeps records in an object store: it commits them to a log,
// folds the log into Parquet files, publishes those by day, and expires, erases
// and verifies them. docs/storage.md describes the protocol.
//
// Every change is a commit, and a commit is the creation of the next object of
// the log. Nothing else coordinates processes.
package ledger

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"
	"golang.org/x/sync/semaphore"

	"github.com/auditlake/auditlake/internal/objstore"
	"github.com/auditlake/auditlake/internal/parquet"
	"github.com/auditlake/auditlake/schema"
)

const day = 24 * time.Hour

const (
	// DefaultRetention is the policy of a ledger that is created with no other.
	DefaultRetention = 30 * day
	// MaxFuture is how far ahead of the clock a record may be dated.
	MaxFuture = day
	// MaxBatch is the most records that a caller should put in one commit.
	MaxBatch = 16_384

	// ParallelRequests bounds the store requests of one operation.
	ParallelRequests = 40
)

// Options are the settings of one process.
type Options struct {
	// Now is the wall clock. Nil means time.Now.
	Now func() time.Time
	// Backdated lets Now be far behind the store's clock, as it is on purpose in a program that acts out the past.
	Backdated bool
	// Retention, if set, is the policy of a ledger that [Ledger.Prepare] creates, and lengthens that of another. It never shortens one.
	Retention time.Duration
	// DeleteNow has maintenance delete whatever has expired, without the week in which a mistake can be taken back.
	DeleteNow bool
	// Log is told of what an operator should know, and nothing else will tell. It may be nil.
	Log *slog.Logger
	// PublishAfter publishes an open day's rows once they are this old. Zero waits for the day to close.
	PublishAfter time.Duration
}

// Ledger is one process's handle on a ledger. It is safe for concurrent use.
type Ledger struct {
	store   objstore.Store
	options Options

	viewMu  sync.Mutex
	current *View

	// refreshing admits one refresh at a time; refreshed is the number of the last whose result
	// its waiters share: a view, or unanswered, which each of them would otherwise wait as long for again.
	refreshing *semaphore.Weighted
	refreshes  atomic.Int64
	refreshed  int64
	unanswered error

	// committing admits one commit at a time, and guards finder and turns.
	committing *semaphore.Weighted
	finder     *finder
	turns      turns

	// compacting keeps a process from racing itself to fold.
	compacting *semaphore.Weighted
	// compactionDue is the number of a commit that called for a fold, or zero.
	compactionDue atomic.Int64

	// marker is ledger.json, once that has been read. It never changes.
	marker atomic.Pointer[marker]
	// noted is true once the process has said that its retention setting has no effect.
	noted atomic.Bool
}

// New returns a handle on the ledger in a store. It makes no request.
func New(store objstore.Store, options Options) *Ledger {
	if options.Now == nil {
		options.Now = time.Now
	}
	options.Log = cmp.Or(options.Log, slog.New(slog.DiscardHandler))
	return &Ledger{
		store: store, options: options, finder: newFinder(),
		refreshing: semaphore.NewWeighted(1), committing: semaphore.NewWeighted(1), compacting: semaphore.NewWeighted(1),
	}
}

// maxSkew is as far as S3 lets a signer's clock stray from its own.
const maxSkew = 15 * time.Minute

// Now is the wall clock, which unlike Go's monotonic one goes on while a process is frozen.
// If the store has a clock, and they are further apart than S3 allows, it is the store's that counts.
func (l *Ledger) Now() time.Time {
	now := l.options.Now()
	if stores := l.store.Time(); !stores.IsZero() && (now.Sub(stores) > maxSkew || stores.Sub(now) > maxSkew && !l.options.Backdated) {
		return stores
	}
	return now
}

func (l *Ledger) now() schema.Millis { return schema.MillisOf(l.Now()) }

// DamageError names an object that is missing or is not what the ledger recorded.
type DamageError struct {
	Key   string
	Cause error
}

func (e *DamageError) isNewerFormat() bool {
	_, newer := errors.AsType[*parquet.NewerFormatError](e.Cause)
	return newer
}

func (e *DamageError) Error() string {
	if e.isNewerFormat() {
		return fmt.Sprintf("%s cannot be read: %v", e.Key, e.Cause)
	}
	return fmt.Sprintf("%s is damaged: %v (run auditlake verify)", e.Key, e.Cause)
}

func (e *DamageError) Unwrap() error { return e.Cause }

// Permanent reports that waiting mends no damage.
func (*DamageError) Permanent() bool { return true }

var errMissing = errors.New("it is missing")

func damaged(key string, cause error) error {
	if cause == nil {
		return nil
	}
	return &DamageError{key, cause}
}

func isDamage(err error) bool {
	_, is := errors.AsType[*DamageError](err)
	return is
}

// isMendable is true of damage, and false of an object that is only too new to be read.
func isMendable(err error) bool {
	damage, is := errors.AsType[*DamageError](err)
	return is && !damage.isNewerFormat()
}

// get fetches an object that must exist.
func (l *Ledger) get(ctx context.Context, key string) ([]byte, error) {
	data, err := l.store.Get(ctx, key)
	if errors.Is(err, objstore.ErrNotFound) {
		return nil, damaged(key, errMissing)
	}
	return data, err
}

// put creates an object whose key decides its content, so that finding it there is success.
func (l *Ledger) put(ctx context.Context, key string, data []byte) error {
	if err := l.store.Create(ctx, key, data); !errors.Is(err, objstore.ErrExists) {
		return err
	}
	return nil
}

// replaceObject swaps an object's content, or creates it if old is nil.
func (l *Ledger) replaceObject(ctx context.Context, key string, old, data []byte) (err error) {
	if old == nil {
		err = l.store.Create(ctx, key, data)
	} else {
		err = l.store.Swap(ctx, key, old, data)
	}
	if errors.Is(err, objstore.ErrExists) || errors.Is(err, objstore.ErrChanged) || errors.Is(err, objstore.ErrNotFound) {
		return errOvertaken
	}
	return err
}

// each runs do for every item, up to limit at once, and returns the first error.
func each[T any](ctx context.Context, limit int, items []T, do func(ctx context.Context, i int, item T) error) error {
	if len(items) == 1 {
		return do(ctx, 0, items[0])
	}
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(limit)
	for i, item := range items {
		group.Go(func() error { return do(ctx, i, item) })
	}
	return group.Wait()
}
