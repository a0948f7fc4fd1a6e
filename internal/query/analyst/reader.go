package analyst

import (
	"context"
	"io"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

// WhileRead returns a context that ends, with the cause EPIPE, when out is a pipe whose reader has gone.
// A write would tell as much, but a query may work for hours before its next row.
func WhileRead(ctx context.Context, out io.Writer) (context.Context, context.CancelFunc) {
	ctx, cancel := context.WithCancelCause(ctx)
	if file, ok := out.(syscall.Conn); ok {
		go func() {
			for !hasNoReader(file) {
				select {
				case <-time.After(100 * time.Millisecond):
				case <-ctx.Done():
					return
				}
			}
			cancel(syscall.EPIPE)
		}()
	}
	return ctx, func() { cancel(nil) }
}

func hasNoReader(file syscall.Conn) (gone bool) {
	if raw, err := file.SyscallConn(); err == nil {
		_ = raw.Control(func(descriptor uintptr) {
			state := []unix.PollFd{{Fd: int32(descriptor), Events: unix.POLLOUT}} //nolint:gosec // descriptors are small
			_, err := unix.Poll(state, 0)
			gone = err == nil && state[0].Revents&(unix.POLLERR|unix.POLLHUP) != 0
		})
	}
	return gone
}
