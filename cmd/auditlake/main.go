// Command auditlake records, serves and looks after a metadata-only audit ledger in a folder or on S3.
package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"os/signal"
	"runtime/debug"
	"syscall"
	"time"
)

// Exit codes.
const (
	exitFailed      = 1
	exitUsage       = 2
	exitInterrupted = 130
	exitBrokenPipe  = 141
)

// stopTimeout ends a command that a signal has not, such as one that writes to a pipe that nobody reads.
// The ledger is safe from a stop at any moment.
const stopTimeout = 9 * time.Second

func main() {
	// A reader such as head that has had enough would otherwise kill the process, and leave its copies of the ledger behind.
	signal.Notify(make(chan os.Signal, 1), syscall.SIGPIPE)
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM, syscall.SIGHUP)
	context.AfterFunc(ctx, func() {
		stop() // a second signal ends the process at once
		time.Sleep(stopTimeout)
		os.Exit(exitInterrupted)
	})
	os.Exit(run(ctx, os.Args[1:], os.Stdin, os.Stdout, os.Stderr))
}

func run(ctx context.Context, args []string, stdin io.Reader, stdout, stderr io.Writer) int {
	root := newRootCommand()
	root.SetArgs(args)
	root.SetIn(stdin)
	root.SetOut(stdout)
	root.SetErr(stderr)
	command, err := root.ExecuteContextC(ctx)
	if err == nil {
		return 0
	}
	if ctx.Err() != nil && errors.Is(err, context.Canceled) {
		fmt.Fprintln(stderr, "auditlake: interrupted")
		return exitInterrupted
	}
	if failure, is := errors.AsType[*fs.PathError](err); is && failure.Path == os.Stdout.Name() && errors.Is(failure, syscall.EPIPE) {
		return exitBrokenPipe
	}
	fmt.Fprintln(stderr, "auditlake:", printableLines(err.Error()))
	if _, misused := errors.AsType[usageError](err); misused || command == root || !command.SilenceUsage {
		fmt.Fprintf(stderr, "Run '%s --help' for usage.\n", command.CommandPath())
		return exitUsage
	}
	return exitFailed
}

// usageError is a mistake on the command line that only the command itself could find.
type usageError struct{ error }

func (e usageError) Unwrap() error { return e.error }

func misuse(message string) error { return usageError{errors.New(message)} }

// setGCPercent trades memory against time, unless the user has done so.
func setGCPercent(percent int) {
	if os.Getenv("GOGC") == "" {
		debug.SetGCPercent(percent)
	}
}
