//go:build integration

// Package e2e tests a deployment: up.sh applies the module once, and every test
// works from what it made. LOCALSTACK_ENDPOINT selects a running LocalStack
// instead of moto.
package e2e

import (
	"bufio"
	"errors"
	"fmt"
	"log"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/aws/aws-sdk-go-v2/service/s3"
	"github.com/stretchr/testify/require"

	"github.com/auditlake/auditlake/localstack/stack"
)

var (
	deployed *stack.Stack
	// tour is what up.sh printed.
	tour string
)

func TestMain(m *testing.M) {
	stop, err := up()
	if err != nil {
		log.Fatal(err)
	}
	m.Run()
	if err := stop(); err != nil {
		log.Fatal("stop up.sh: ", err)
	}
}

func up() (stop func() error, err error) {
	endpoint := os.Getenv("LOCALSTACK_ENDPOINT")
	script := exec.Command("../up.sh", "--endpoint", endpoint)
	if endpoint == "" {
		listener, err := net.Listen("tcp", "127.0.0.1:0")
		if err != nil {
			return nil, err
		}
		listener.Close()
		endpoint, script = "http://"+listener.Addr().String(), exec.Command("../up.sh", "--no-docker")
		script.Env = append(os.Environ(), fmt.Sprint("MOTO_PORT=", listener.Addr().(*net.TCPAddr).Port))
	}
	script.Stderr = os.Stderr
	output, err := script.StdoutPipe()
	if err != nil {
		return nil, err
	}
	if err := script.Start(); err != nil {
		return nil, err
	}
	stop = func() error { return errors.Join(script.Process.Signal(syscall.SIGTERM), script.Wait()) }
	for lines := bufio.NewScanner(output); lines.Scan(); tour += lines.Text() + "\n" {
		if env, ready := strings.CutPrefix(lines.Text(), "source "); ready {
			if deployed, err = stack.Load(endpoint, filepath.Dir(env)); err != nil {
				return nil, errors.Join(err, stop())
			}
			return stop, nil
		}
	}
	return nil, fmt.Errorf("%sup.sh ended early: %w", tour, script.Wait())
}

func resources[T any](t *testing.T, values *stack.Values, resourceType string) map[string]T {
	t.Helper()
	found, err := stack.Resources[T](values, resourceType)
	require.NoError(t, err)
	require.NotEmpty(t, found, resourceType)
	return found
}

func secret(t *testing.T, name string) string {
	t.Helper()
	value, err := deployed.Secret(t.Context(), name)
	require.NoError(t, err)
	return value
}

// locate returns a store's bucket, and the prefix of its ledger.
func locate(store string) (bucket, root string) {
	bucket, root, _ = strings.Cut(strings.TrimPrefix(store, "s3://"), "/")
	return bucket, root + "/"
}

func s3Client() *s3.Client {
	return s3.NewFromConfig(deployed.AWS(), func(o *s3.Options) { o.UsePathStyle = true })
}
