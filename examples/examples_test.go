//go:build integration

// Package examples holds the journeys that the docs follow. The one on the local AWS stack is localstack/up.sh.
package examples

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/auditlake/auditlake/internal/ingest/follow/followtest"
	"github.com/auditlake/auditlake/schema"
)

func shell(t *testing.T, script string, args ...string) string {
	t.Helper()
	out, err := exec.CommandContext(t.Context(), "bash", append([]string{"-ec", script, "bash"}, args...)...).CombinedOutput()
	require.NoError(t, err, "%s", out)
	return string(out)
}

func TestJourneys(t *testing.T) {
	bin := t.TempDir()
	shell(t, `go build -o "$1" ../cmd/auditlake`, bin)
	t.Setenv("PATH", bin+string(os.PathListSeparator)+os.Getenv("PATH"))
	t.Setenv("AWS_EC2_METADATA_DISABLED", "true")
	newStore := func() string { return filepath.Join(t.TempDir(), "audit ledger") }

	gateway, mirror := followtest.New(t, filepath.Join(t.TempDir(), "openclaw.sqlite"), time.Now), newStore()
	gateway.Event("fine", schema.RunFinished, schema.Succeeded)
	assert.Contains(t, shell(t, `./mirror.sh "$@"`, mirror, gateway.Path), "No events match", "a day without a failure is no error")
	execution := gateway.Admit("stopped")
	gateway.Event("stopped", schema.RunStarted, schema.Started)
	gateway.Event("stopped", schema.ToolStarted, schema.Started)
	gateway.Resolve(gateway.Ask(execution), "denied_no_route")
	gateway.Event("stopped", schema.ToolFinished, schema.Failed)
	gateway.Event("stopped", schema.RunFinished, schema.Failed)

	t.Run("mirror", func(t *testing.T) {
		out := shell(t, `./mirror.sh "$@"`, mirror, gateway.Path)
		assert.Regexp(t, `failed .* stopped +tool.action.finished:exec`, out)
		assert.Regexp(t, `exec.approval +denied +operator_approval_denied_no_route`, out)
		assert.NotContains(t, out, followtest.Secret)
	})
	t.Run("sql", func(t *testing.T) {
		out := shell(t, `./sql.sh "$@" && cat "$2"`, mirror, filepath.Join(t.TempDir(), "failures.csv"))
		assert.Regexp(t, `exec\W+\d\W+1`, out)
		assert.Regexp(t, `stopped,.*tool_failed`, out)
	})
	t.Run("fleet", func(t *testing.T) {
		args := []string{newStore()}
		for _, status := range []schema.Status{schema.Succeeded, schema.Failed, schema.Cancelled} {
			gateway := followtest.New(t, filepath.Join(t.TempDir(), "openclaw.sqlite"), time.Now)
			gateway.Event("run-1", schema.RunFinished, status)
			args = append(args, gateway.Path)
		}
		seen := strings.Split(shell(t, `./fleet.sh "$@"`, args...), "== ")
		require.Len(t, seen, 4)
		assert.Regexp(t, `(?s)sales-1 .*sales-2 .*failed .*succeeded `, seen[1])
		assert.NotRegexp(t, `support|cancelled`, seen[1])
		assert.Regexp(t, `(?s)support-1 .*cancelled `, seen[2])
		assert.NotRegexp(t, `sales|failed|succeeded`, seen[2])
		assert.Regexp(t, `(?s)sales-1 .*sales-2 .*support-1 `, seen[3])
	})
	t.Run("embed", func(t *testing.T) {
		assert.Regexp(t, `(?s)run-1 +agent.run.finished.*run-1 +agent.run.started`, shell(t, `./embed.sh "$1"`, newStore()))
	})
	t.Run("erase", func(t *testing.T) {
		store := newStore()
		message := func(action, field, id string) string {
			return fmt.Sprintf(`{"action":%q,"status":"succeeded","agentId":"main","channel":"telegram","accountId":"bot-1",%q:%q,"occurredAt":%d}`,
				action, field, id, time.Now().Add(-48*time.Hour).UnixMilli())
		}
		shell(t, `echo "$2" | auditlake ingest --messages all --store "$1"`, store, message("message.inbound.processed", "actorId", "4242")+
			message("message.outbound.finished", "targetId", "4242")+message("message.inbound.processed", "actorId", "5151"))
		out := shell(t, `./erase.sh "$1" telegram bot-1 4242`, store)
		assert.Regexp(t, `(?s)Would erase 2 records.*Erased 2 records.*2 erased.*digest is unchanged.*admin.records.erased +privacy request +2`, out)
		assert.Equal(t, "1\n", shell(t, `auditlake list --store "$1" --json | jq '.events | length'`, store))
	})
}
