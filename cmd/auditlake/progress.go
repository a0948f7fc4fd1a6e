package main

import (
	"fmt"
	"os"
	"sync"
	"time"

	"github.com/spf13/cobra"
	"golang.org/x/term"
)

const clearLine = "\r\x1b[K"

func isTerminal(stream any) bool {
	file, isFile := stream.(*os.File)
	return isFile && term.IsTerminal(int(file.Fd())) //nolint:gosec // a descriptor fits
}

// showProgress keeps a line up to date on a terminal until stop is called. Elsewhere it prints nothing.
func showProgress(command *cobra.Command, line func() string) (stop func()) {
	out := command.ErrOrStderr()
	if !isTerminal(out) {
		return func() {}
	}
	var shown sync.WaitGroup
	done := make(chan struct{})
	shown.Go(func() {
		for tick := time.Tick(500 * time.Millisecond); ; {
			select {
			case <-tick:
				fmt.Fprint(out, clearLine, line())
			case <-done:
				fmt.Fprint(out, clearLine)
				return
			}
		}
	})
	return sync.OnceFunc(func() {
		close(done)
		shown.Wait()
	})
}

// showWorking shows how long work without a count has taken.
func showWorking(command *cobra.Command, what string) (stop func()) {
	started := time.Now()
	return showProgress(command, func() string { return fmt.Sprintf("%s… %s", what, time.Since(started).Round(time.Second)) })
}
