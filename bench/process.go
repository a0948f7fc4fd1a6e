package main

import (
	"bufio"
	"bytes"
	"fmt"
	"log"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"time"

	"github.com/auditlake/auditlake/internal/api/client"
	"github.com/auditlake/auditlake/internal/api/rpc"
	"github.com/auditlake/auditlake/localstack/stack"
)

// place is where a process finds a ledger, and its other settings.
type place struct {
	store     string
	s3        *slowS3
	variables []string
}

func (b *bench) environment(at place) []string {
	endpoint := "http://127.0.0.1:1"
	if at.s3 != nil {
		endpoint = at.s3.URL
	}
	return append(append(stack.AWSVariables(endpoint), "AUDITLAKE_STORE="+at.store, "AUDITLAKE_READ_TOKEN="+token, "TMPDIR="+b.folder,
		"AUDITLAKE_MESSAGES=all", "AUDITLAKE_MAINTENANCE=off", "AUDITLAKE_KEY="+string(must(os.ReadFile(b.folder+"/key")))), at.variables...)
}

func (b *bench) command(at place, args ...string) *exec.Cmd {
	command := exec.CommandContext(b.ctx, filepath.Join(b.dist, "auditlake"), args...) //nolint:gosec // the program under test
	command.Env, command.Stderr = b.environment(at), new(bytes.Buffer)
	return command
}

// run returns a command's time from start to exit, and its peak memory.
func (b *bench) run(at place, args ...string) (took time.Duration, megabytes int) {
	command, done := b.command(at, args...), make(chan error)
	took = timed(func() {
		check(command.Start())
		go func() { done <- command.Wait() }()
		for tick := time.Tick(5 * time.Millisecond); ; {
			select {
			case <-tick: // the exit status would count this program's memory too
				megabytes = max(megabytes, peakMemory(command.Process.Pid))
			case err := <-done:
				if err != nil {
					log.Panic(args, err, command.Stderr)
				}
				return
			}
		}
	})
	return took, megabytes
}

func peakMemory(pid int) (megabytes int) {
	status, _ := os.ReadFile(fmt.Sprintf("/proc/%d/status", pid))
	_, line, _ := strings.Cut(string(status), "VmHWM:")
	_, _ = fmt.Sscan(line, &megabytes)
	return megabytes * 1024 / 1e6
}

// endpoint is a running server or function.
type endpoint struct {
	url  string
	pid  int
	stop func()
}

func (b *bench) serve(at place) endpoint {
	command := b.command(at, "serve", "--listen", "127.0.0.1:0")
	out := must(command.StdoutPipe())
	check(command.Start())
	line := strings.Fields(must(bufio.NewReader(out).ReadString('\n')))
	return endpoint{line[len(line)-1], command.Process.Pid, func() {
		check(command.Process.Signal(syscall.SIGTERM))
		check(command.Wait())
	}}
}

// emulate runs a function's zip. Its process starts with the first call, as on Lambda.
func (b *bench) emulate(name string, at place) endpoint {
	function := stack.Function{Name: name, Zip: filepath.Join(b.dist, name+".zip"), Memory: 1769, Timeout: 60}
	instance := must(function.Emulate(b.ctx, must(os.MkdirTemp(b.folder, name)), b.environment(at)))
	return endpoint{url: instance.URL, stop: instance.Stop}
}

// caller returns a method by its name.
type caller func(method string) rpc.Method

func (e endpoint) overHTTP(token string) caller { return must(client.New(e.url, token)).Forward }

func (e endpoint) overWebSocket(token string) caller {
	return must(client.New("ws"+strings.TrimPrefix(e.url, "http"), token)).Forward
}
