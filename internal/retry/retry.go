// Package retry is the one policy for repeating what has failed: which errors
// are worth another attempt, and how long to pause before it.
package retry

import (
	"context"
	"errors"
	"time"

	"github.com/cenkalti/backoff/v7"
)

// Permanent marks an error that no later attempt can mend. Its text and its chain stay as they are.
func Permanent(err error) error {
	if err == nil {
		return nil
	}
	return &permanent{err}
}

type permanent struct{ error }

func (p *permanent) Unwrap() error { return p.error }
func (*permanent) Permanent() bool { return true }

// IsPermanent reports whether err was marked by [Permanent], or has a method
// Permanent that says so. The outermost such error decides. Every other error may pass.
func IsPermanent(err error) bool {
	marked, ok := errors.AsType[interface {
		error
		Permanent() bool
	}](err)
	return ok && marked.Permanent()
}

// Pauses returns the pauses between attempts. The first is short, since most
// faults touch one request only, and each is about twice the one before.
func Pauses() backoff.BackOff {
	return &backoff.ExponentialBackOff{
		InitialInterval: 25 * time.Millisecond, MaxInterval: 10 * time.Second, Multiplier: 2, RandomizationFactor: 0.5,
	}
}

// Limit says when to give up. A zero field is no limit.
type Limit struct {
	Attempts uint
	// Within is the time after which no attempt starts. It does not end one that is running.
	Within time.Duration
}

// Call repeats attempt until it succeeds, fails with a permanent error or
// reaches the limit, and returns its last result. If ctx ends first, the error is that of ctx.
func Call[T any](ctx context.Context, limit Limit, attempt func() (T, error)) (T, error) {
	result, err := backoff.Retry(ctx, func() (T, error) {
		result, err := attempt()
		if IsPermanent(err) {
			err = backoff.Permanent(err)
		}
		return result, err
	}, backoff.WithBackOff(Pauses()), backoff.WithMaxTries(limit.Attempts), backoff.WithMaxElapsedTime(limit.Within))
	switch {
	case err == nil:
		return result, nil
	case ctx.Err() != nil:
		return result, ctx.Err()
	default:
		return result, backoff.AsRetryError(err).LastErr
	}
}
