package ledger

import (
	"context"
	"errors"
	"fmt"

	"github.com/auditlake/auditlake/internal/objstore"
	"github.com/auditlake/auditlake/internal/parquet"
)

// DamageError names an object that is missing or is not what the ledger recorded.
type DamageError struct {
	Key   string
	Cause error
}

// Causes of damage.
var (
	ErrMissing   = errors.New("it is missing")
	ErrWrongName = errors.New("its content does not match its name")
	ErrOtherFile = errors.New("it is not the file that the ledger recorded")
)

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

// Damaged returns a [DamageError], or nil if there is no cause.
func Damaged(key string, cause error) error {
	if cause == nil {
		return nil
	}
	return &DamageError{key, cause}
}

// IsDamage reports whether an error is a [DamageError].
func IsDamage(err error) bool {
	_, is := errors.AsType[*DamageError](err)
	return is
}

// IsMendable is true of damage, and false of an object that is only too new to be read.
func IsMendable(err error) bool {
	damage, is := errors.AsType[*DamageError](err)
	return is && !damage.isNewerFormat()
}

// Get fetches an object that must exist.
func (l *Ledger) Get(ctx context.Context, key string) ([]byte, error) {
	data, err := l.store.Get(ctx, key)
	if errors.Is(err, objstore.ErrNotFound) {
		return nil, Damaged(key, ErrMissing)
	}
	return data, err
}

// Put creates an object whose key decides its content, so that finding it there is success.
func (l *Ledger) Put(ctx context.Context, key string, data []byte) error {
	if err := l.store.Create(ctx, key, data); !errors.Is(err, objstore.ErrExists) {
		return err
	}
	return nil
}

// Overwrite swaps an object's content, or creates it if old is nil. It returns [ErrOvertaken] if the object has changed.
func (l *Ledger) Overwrite(ctx context.Context, key string, old, data []byte) (err error) {
	if old == nil {
		err = l.store.Create(ctx, key, data)
	} else {
		err = l.store.Swap(ctx, key, old, data)
	}
	if errors.Is(err, objstore.ErrExists) || errors.Is(err, objstore.ErrChanged) || errors.Is(err, objstore.ErrNotFound) {
		return ErrOvertaken
	}
	return err
}
