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
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/go-json-experiment/json"
	"golang.org/x/sync/errgroup"
	"golang.org/x/sync/semaphore"

	"github.com/auditlake/auditlake/internal/objstore"
	"github.com/auditlake/auditlake/internal/retry"
	"github.com/auditlake/auditlake/internal/table"
	"github.com/auditlake/auditlake/schema"
)

const day = 24 * time.Hour

const (
	// DefaultRetention applies until a process with another setting records it in the ledger.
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
	// Retention is how long records are kept. Zero means what the ledger has recorded.
	Retention time.Duration
	// PublishAfter publishes an open day's rows once they are this old. Zero waits for the day to close.
	PublishAfter time.Duration
}

// Ledger is one process's handle on a ledger. It is safe for concurrent use.
type Ledger struct {
	store   objstore.Store
	options Options

	viewMu  sync.Mutex
	current *View

	// refreshing admits one refresh at a time; refreshed is the number of the last that succeeded.
	refreshing *semaphore.Weighted
	refreshes  atomic.Int64
	refreshed  int64

	// committing admits one commit at a time, and guards index and turns.
	committing *semaphore.Weighted
	index      index
	turns      turns

	// folding keeps a process from racing itself to fold.
	folding *semaphore.Weighted
	// foldDue is the number of a commit that called for a fold, or zero.
	foldDue atomic.Int64
}

// New returns a handle on the ledger in a store. It makes no request.
func New(store objstore.Store, options Options) *Ledger {
	if options.Now == nil {
		options.Now = time.Now
	}
	return &Ledger{
		store: store, options: options,
		refreshing: semaphore.NewWeighted(1), committing: semaphore.NewWeighted(1), folding: semaphore.NewWeighted(1),
	}
}

// now is the wall clock, which unlike Go's monotonic one goes on while a process is frozen.
func (l *Ledger) now() schema.Millis { return schema.MillisOf(l.options.Now()) }

type marker struct {
	Format int `json:"format"`
}

// Prepare marks the store as a ledger. It refuses a server that ignores
// If-None-Match, on which two writers would both believe that they had committed.
func (l *Ledger) Prepare(ctx context.Context) error {
	exists, err := l.Exists(ctx)
	if err == nil && !exists {
		err = l.CheckVacant(ctx)
	}
	if err != nil {
		return err
	}
	for range 2 {
		err := l.store.Create(ctx, markerKey, marshal(marker{table.Format}))
		if errors.Is(err, objstore.ErrExists) {
			return nil
		} else if err != nil {
			return err
		}
	}
	return errors.New("this server overwrote an object despite If-None-Match, so it would fork the ledger: " +
		"use S3, a recent MinIO or another store with conditional writes")
}

// ErrOccupied keeps a mistyped store from starting a ledger among someone else's files.
var ErrOccupied = retry.Permanent(errors.New("the store holds other files and no ledger: give a ledger a new or empty folder or prefix of its own"))

// CheckVacant returns [ErrOccupied] unless a ledger may be started in the store.
func (l *Ledger) CheckVacant(ctx context.Context) error {
	objects, err := l.store.List(ctx, "", "", 100)
	if slices.ContainsFunc(objects, func(o objstore.Object) bool { return !isLitter(o) && parseKey(o.Key).role == foreign }) {
		return ErrOccupied
	}
	return err
}

// Exists reports whether a writer has ever opened the store.
func (l *Ledger) Exists(ctx context.Context) (bool, error) {
	data, err := l.store.Get(ctx, markerKey)
	if errors.Is(err, objstore.ErrNotFound) {
		return false, nil
	} else if err != nil {
		return false, err
	}
	var found marker
	return true, damaged(markerKey, cmp.Or(json.Unmarshal(data, &found), table.CheckFormat(found.Format)))
}

// DamageError names an object that is missing or is not what the ledger recorded.
type DamageError struct {
	Key   string
	Cause error
}

func (e *DamageError) isNewerFormat() bool {
	_, newer := errors.AsType[*table.NewerFormatError](e.Cause)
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

// Missing reports whether the object is gone, which is no fault once its rows have expired.
func (e *DamageError) Missing() bool { return errors.Is(e.Cause, errMissing) }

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
