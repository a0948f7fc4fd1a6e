//go:build integration

package e2e

import (
	"fmt"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/auditlake/auditlake/localstack/stack"
)

// tofu runs OpenTofu on the root module in a folder. As in up.sh, the stack is also its proxy.
func tofu(t *testing.T, folder, endpoint string, args ...string) (string, error) {
	var complaints strings.Builder
	command := exec.CommandContext(t.Context(), "tofu", args...)
	command.Dir, command.Stderr = folder, &complaints
	command.Env = append(stack.AWSVariables(endpoint), "HTTP_PROXY="+deployed.Endpoint, "HTTPS_PROXY="+deployed.Endpoint,
		"HOME="+t.TempDir(), "TF_INPUT=false", "TF_CLI_ARGS=-no-color")
	output, err := command.Output()
	if err != nil {
		err = fmt.Errorf("tofu %s: %w\n%s%s", args[0], err, output, &complaints)
	}
	return string(output), err
}

func mustTofu(t *testing.T, folder string, args ...string) string {
	t.Helper()
	output, err := tofu(t, folder, deployed.Endpoint, args...)
	require.NoError(t, err)
	return output
}

// initialize gives a root module the provider that up.sh installed.
func initialize(t *testing.T, folder string) {
	t.Helper()
	mustTofu(t, folder, "init", "-plugin-dir="+filepath.Join(deployed.Folder, "localstack", ".terraform", "providers"))
}
