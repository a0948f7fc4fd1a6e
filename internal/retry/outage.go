package retry

import (
	"context"
	"log/slog"
	"sync/atomic"
)

// Outage tracks whether something that a process depends on is down. It logs
// the start and the end of that, and nothing between. It is safe for concurrent use.
type Outage struct {
	Log *slog.Logger
	// Began is the warning at the first failure, and Ended the line at the next success.
	Began, Ended string

	failure atomic.Pointer[error]
}

// Err returns the latest failure during an outage, and otherwise nil.
func (o *Outage) Err() error {
	if failure := o.failure.Load(); failure != nil {
		return *failure
	}
	return nil
}

// Observe notes the result of an attempt.
func (o *Outage) Observe(err error) {
	if err == nil {
		if o.failure.Swap(nil) != nil {
			o.Log.Info(o.Ended)
		}
	} else if o.failure.Swap(&err) == nil {
		o.Log.Warn(o.Began, "error", err)
	}
}

// WaitOut repeats attempt until it succeeds or fails with a permanent error, or ctx ends.
func (o *Outage) WaitOut(ctx context.Context, attempt func() error) error {
	_, err := Call(ctx, Limit{}, func() (struct{}, error) {
		err := attempt()
		if ctx.Err() == nil && !IsPermanent(err) {
			o.Observe(err)
		}
		return struct{}{}, err
	})
	return err
}
