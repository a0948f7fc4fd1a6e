package simulation

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/auditlake/auditlake/internal/api/client"
	"github.com/auditlake/auditlake/internal/objstore"
	"github.com/auditlake/auditlake/schema"
	"github.com/auditlake/auditlake/writer"
)

const (
	readToken  = "PRIVATE-read-token-0123456789"
	writeToken = "PRIVATE-write-token-0123456789"
)

// program is the real auditlake, and the variables that it runs with.
type program struct {
	path string
	env  []string
}

// build leaves the developer's own settings out, so that a test reaches no store or collector but its own.
func build(t *testing.T, store string, env ...string) program {
	t.Helper()
	folder := t.TempDir()
	p := program{path: filepath.Join(folder, "auditlake")}
	out, err := exec.CommandContext(t.Context(), "go", "build", "-ldflags=-s -w", "-o", p.path, "../../cmd/auditlake").CombinedOutput()
	require.NoError(t, err, "%s", out)
	p.env = slices.DeleteFunc(os.Environ(), func(setting string) bool {
		return strings.HasPrefix(setting, "AUDITLAKE_") || strings.HasPrefix(setting, "OTEL_")
	})
	p.env = append(append(p.env, env...), "AUDITLAKE_STORE="+store, "AUDITLAKE_READ_TOKEN="+readToken)
	if objstore.IsS3(store) {
		p.env = append(p.env, "AUDITLAKE_KEY_FILE="+filepath.Join(folder, "key"))
	}
	return p
}

// command is killed with SIGKILL when its context ends.
func (p program) command(ctx context.Context, args ...string) *exec.Cmd {
	command := exec.CommandContext(ctx, p.path, args...)
	command.Env = p.env
	return command
}

// server is a running auditlake serve.
type server struct {
	command        *exec.Cmd
	url            string
	reader, writer *client.Client
	stdout         *bufio.Reader
	stderr         strings.Builder
}

func (p program) serve(ctx context.Context, args ...string) (*server, error) {
	s := &server{command: p.command(ctx, append([]string{"serve", "--listen", "127.0.0.1:0"}, args...)...)}
	s.command.Stderr = &s.stderr
	stdout, err := s.command.StdoutPipe()
	if err == nil {
		err = s.command.Start()
	}
	if err != nil {
		return nil, err
	}
	s.stdout = bufio.NewReader(stdout)
	line, err := s.stdout.ReadString('\n')
	if err != nil {
		err = s.command.Wait()
		return nil, fmt.Errorf("serve did not start (%w): %s", err, &s.stderr)
	}
	s.url = strings.TrimSpace(strings.TrimPrefix(line, "Listening on "))
	if s.reader, err = client.New(s.url, readToken); err == nil {
		s.writer, err = client.New(s.url, writeToken)
	}
	return s, err
}

// stop returns all that the server printed after its address.
func (s *server) stop() (output string, err error) {
	s.reader.Close()
	s.writer.Close()
	_ = s.command.Process.Signal(syscall.SIGTERM) // it may have been killed
	rest, _ := io.ReadAll(s.stdout)
	err = s.command.Wait()
	return string(rest) + s.stderr.String(), err
}

// runStarted is an event that a repeat of the call makes a duplicate of.
func runStarted(id string, at time.Time) writer.Event {
	return writer.Event{SourceID: id, RunID: id, AgentID: "main", Action: schema.RunStarted, Status: schema.Started, OccurredAt: schema.MillisOf(at)}
}

type recordParams[T any] struct {
	Records []T `json:"records"`
}

func (s *server) scrape(t *testing.T) string {
	t.Helper()
	request, err := http.NewRequestWithContext(t.Context(), http.MethodGet, s.url+"/metrics", nil)
	require.NoError(t, err)
	response, err := http.DefaultClient.Do(request)
	require.NoError(t, err)
	defer response.Body.Close()
	text, err := io.ReadAll(response.Body)
	require.NoError(t, err)
	require.Equal(t, http.StatusOK, response.StatusCode)
	return string(text)
}

// total adds up the series of a metric that have all the labels.
func total(t *testing.T, metrics, name string, labels ...string) (sum float64) {
	t.Helper()
	for line := range strings.Lines(metrics) {
		series, value, _ := strings.Cut(strings.TrimSpace(line), " ")
		if metric, have, _ := strings.Cut(series, "{"); metric == name &&
			!slices.ContainsFunc(labels, func(label string) bool { return !strings.Contains(have, label) }) {
			number, err := strconv.ParseFloat(value, 64)
			require.NoError(t, err)
			sum += number
		}
	}
	return sum
}
