package main

import (
	"bytes"
	"fmt"
	"log"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/auditlake/auditlake/internal/api/client"
	"github.com/auditlake/auditlake/internal/api/rpc"
	"github.com/auditlake/auditlake/localstack/stack"
)

// process is a running program.
type process struct {
	command *exec.Cmd
	output  bytes.Buffer
	// err is set before exited is closed.
	err    error
	exited chan struct{}
}

func (b *bench) start(environment []string, program string, args ...string) *process {
	p := &process{command: exec.CommandContext(b.ctx, program, args...), exited: make(chan struct{})} //nolint:gosec // the user names the programs
	p.command.Env, p.command.Stderr = environment, &p.output
	check(p.command.Start())
	go func() {
		p.err = p.command.Wait()
		close(p.exited)
	}()
	return p
}

// sleep reports whether the process outlasts a pause.
func (p *process) sleep(d time.Duration) bool {
	select {
	case <-p.exited:
		return false
	case <-time.After(d):
		return true
	}
}

func (p *process) proc(file string) string {
	text, _ := os.ReadFile(fmt.Sprintf("/proc/%d/%s", p.command.Process.Pid, file))
	return string(text)
}

// peakMemory returns the most resident bytes that the process has held, or 0 once it has exited.
func (p *process) peakMemory() int64 {
	var kibibytes int64
	_, line, _ := strings.Cut(p.proc("status"), "VmHWM:")
	_, _ = fmt.Sscan(line, &kibibytes)
	return kibibytes << 10
}

// settle waits, for up to ten minutes, until the process has used under a twentieth of a core for two seconds.
func (p *process) settle() {
	for i, before := 0, -1<<30; i < 300; i++ {
		var user, system int // in hundredths of a second
		stat := p.proc("stat")
		fields := strings.Fields(stat[strings.LastIndexByte(stat, ')')+1:])
		must(fmt.Sscan(fields[11]+" "+fields[12], &user, &system))
		if user+system-before < 10 || !p.sleep(2*time.Second) {
			return
		}
		before = user + system
	}
}

func (p *process) signal(with syscall.Signal) {
	_ = p.command.Process.Signal(with) // it may have exited
	<-p.exited
}

func (p *process) stop() { p.signal(syscall.SIGTERM) }
func (p *process) kill() { p.signal(syscall.SIGKILL) }

// endpoint is a running server. That of a function has no process.
type endpoint struct {
	*process
	url string
}

// listen starts a server on a free port of loopback, and waits until that is open.
func (b *bench) listen(start func(port string) *process) endpoint {
	free := must(net.Listen("tcp", "127.0.0.1:0"))
	address := free.Addr().String()
	check(free.Close())
	for p := start(strings.TrimPrefix(address, "127.0.0.1:")); ; {
		if conn, err := net.Dial("tcp", address); err == nil {
			check(conn.Close())
			return endpoint{p, "http://" + address}
		} else if !p.sleep(time.Millisecond) {
			log.Panicf("%s did not start: %v\n%s", p.command, p.err, &p.output)
		}
	}
}

// place is where auditlake finds a ledger, and its other settings.
type place struct {
	store     string
	s3        *slowS3
	variables []string
}

// Settings that a measurement adds.
const (
	recording   = "AUDITLAKE_WRITE_TOKEN=" + writeToken
	maintaining = "AUDITLAKE_MAINTENANCE=all"
	uncapped    = "AUDITLAKE_ACTIVITY_CAP=1000000000"
)

func (at place) with(variables ...string) place {
	at.variables = slices.Concat(at.variables, variables)
	return at
}

func (b *bench) environment(at place) []string {
	endpoint := "http://127.0.0.1:1"
	if at.s3 != nil {
		endpoint = at.s3.URL
	}
	return slices.Concat(stack.AWSVariables(endpoint), []string{
		"AUDITLAKE_STORE=" + at.store, "AUDITLAKE_READ_TOKEN=" + token, "AUDITLAKE_KEY=" + b.key,
		"AUDITLAKE_MESSAGES=all", "AUDITLAKE_MAINTENANCE=off", "TMPDIR=" + b.newFolder(),
	}, at.variables)
}

func (b *bench) auditlake(at place, args ...string) *process {
	return b.start(b.environment(at), filepath.Join(b.dist, "auditlake"), args...)
}

// run returns a command's time from start to exit, and its peak memory.
func (b *bench) run(at place, args ...string) (took time.Duration, peak int64) {
	started := time.Now()
	p := b.auditlake(at, args...)
	for p.sleep(2 * time.Millisecond) { // the exit status would count this program's memory too
		peak = max(peak, p.peakMemory())
	}
	if p.err != nil {
		log.Panicf("%s: %v\n%s", p.command, p.err, &p.output)
	}
	return time.Since(started), peak
}

func (b *bench) serve(at place) endpoint {
	return b.listen(func(port string) *process { return b.auditlake(at, "serve", "--listen", "127.0.0.1:"+port) })
}

// emulate runs a function's zip. Its process starts with the first call, as on Lambda.
func (b *bench) emulate(name string, at place) (function endpoint, stop func()) {
	zip := stack.Function{Name: name, Zip: filepath.Join(b.dist, name+".zip"), Memory: 1769, Timeout: 60}
	instance := must(zip.Emulate(b.ctx, b.newFolder(), b.environment(at)))
	return endpoint{url: instance.URL}, instance.Stop
}

// caller returns a method by its name.
type caller func(method string) rpc.Method

func (e endpoint) overHTTP(token string) caller { return must(client.New(e.url, token)).Forward }

func (e endpoint) overWebSocket(token string) caller {
	return must(client.New("ws"+strings.TrimPrefix(e.url, "http"), token)).Forward
}
