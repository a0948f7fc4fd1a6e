// Package objstore gives the ledger the five operations that it needs from an
// object store, on S3 and on a local folder.
package objstore

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/auditlake/auditlake/internal/address"
	"github.com/auditlake/auditlake/internal/retry"
)

// Errors that callers act on.
var (
	ErrNotFound = errors.New("no such object")
	// ErrExists may be the answer to a repeat of the caller's own successful write.
	ErrExists = errors.New("the object exists")
	// ErrChanged means that an object no longer holds the bytes that a swap expected.
	ErrChanged = errors.New("the object has changed")
	// ErrDenied means that the credentials do not allow the request, so repeating it is useless.
	ErrDenied = retry.Permanent(errors.New("access denied"))
	// ErrNoAnswer means that a request stalled each time that it was sent, so repeating it at once only makes the caller wait.
	ErrNoAnswer = errors.New("the store does not answer")
)

// Object is an entry of a listing.
type Object struct {
	Key      string
	Size     int64
	Modified time.Time
	// Age is by the clock that dated the object, whatever this process takes the time to be.
	Age time.Duration
}

// Store is a strongly consistent set of objects, safe for use by many
// goroutines and processes. Keys are slash-separated paths. An object is seen
// whole or not at all, and a write that returns nil is durable. A write that
// fails with an error not named here may or may not have taken effect.
type Store interface {
	// Get returns the object, or ErrNotFound.
	Get(ctx context.Context, key string) ([]byte, error)
	// Create stores the object unless the key is taken. Of racing calls at most one returns nil; the others get ErrExists.
	Create(ctx context.Context, key string, data []byte) error
	// Swap replaces an object that holds exactly old, or returns ErrChanged or ErrNotFound. Only erasure and repair use it.
	Swap(ctx context.Context, key string, old, data []byte) error
	// List returns the objects under a folder ("" or ending in "/") whose keys are greater than after,
	// in ascending order. A limit of 0 means all of them.
	List(ctx context.Context, folder, after string, limit int) ([]Object, error)
	// Delete removes the object. A missing object is no error.
	Delete(ctx context.Context, key string) error
	// Time returns the present by the store's own clock, to about a second. It makes no request.
	// It is zero before the first answer, and for a store that has no clock of its own.
	Time() time.Time
	// File returns the local file that holds an object, or "" for a store that is not on the disk.
	File(key string) string
}

// IsS3 reports whether a location names a bucket and not a folder.
func IsS3(location string) bool { return strings.HasPrefix(strings.ToLower(location), "s3://") }

// Open returns the store at a location: a folder, or s3://bucket/prefix. It makes no request and creates nothing.
func Open(ctx context.Context, location string) (Store, error) {
	switch err := address.CheckStore(location); {
	case location == "":
		return nil, errors.New("no store is set: give a folder or s3://bucket/prefix with --store or AUDITLAKE_STORE")
	case err != nil:
		return nil, fmt.Errorf("the store %w", err)
	case IsS3(location):
		return openS3(ctx, location[len("s3://"):])
	}
	return Folder(location), nil
}
