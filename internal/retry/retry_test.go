package retry_test

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/auditlake/auditlake/internal/retry"
)

var errDown = errors.New("down")

func TestCallStops(t *testing.T) {
	refused := fmt.Errorf("read: %w", retry.Permanent(errDown))
	for name, c := range map[string]struct {
		limit    retry.Limit
		takes    time.Duration
		err      error
		attempts int
	}{
		"at a permanent error":     {retry.Limit{}, 0, refused, 1},
		"after its attempts":       {retry.Limit{Attempts: 4}, 0, errDown, 4},
		"when its time has passed": {retry.Limit{Within: 5 * time.Second}, 2 * time.Second, errDown, 3},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				attempts := 0
				_, err := retry.Call(t.Context(), c.limit, func() (int, error) {
					attempts++
					time.Sleep(c.takes)
					return 0, c.err
				})
				assert.Same(t, c.err, err)
				assert.Equal(t, c.attempts, attempts)
			})
		})
	}
}

func TestAnOutageIsLoggedOnceAndWaitedOut(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var log strings.Builder
		outage := &retry.Outage{Log: slog.New(slog.NewTextHandler(&log, nil)), Began: "waiting", Ended: "back"}
		require.NoError(t, outage.WaitOut(t.Context(), func() error { return nil }))
		require.ErrorIs(t, outage.WaitOut(t.Context(), func() error { return retry.Permanent(errDown) }), errDown)
		assert.Empty(t, log.String())

		back := time.Now().Add(time.Hour)
		time.AfterFunc(time.Minute, func() { assert.Same(t, errDown, outage.Err()) })
		require.NoError(t, outage.WaitOut(t.Context(), func() error {
			if time.Now().Before(back) {
				return errDown
			}
			return nil
		}))
		assert.LessOrEqual(t, time.Since(back), 15*time.Second)
		require.NoError(t, outage.Err())
		assert.Regexp(t, `^.*WARN msg=waiting error=down\n.*INFO msg=back\n$`, log.String())

		ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
		defer cancel()
		require.ErrorIs(t, outage.WaitOut(ctx, func() error { return errDown }), context.DeadlineExceeded)
	})
}
