//go:build integration

package e2e

import (
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/auditlake/auditlake/internal/objstore"
	"github.com/auditlake/auditlake/localstack/stack"
	"github.com/auditlake/auditlake/schema"
	"github.com/auditlake/auditlake/writer"
)

// auditlake runs the command on the module's store.
func auditlake(t *testing.T, endpoint, input string, args ...string) string {
	t.Helper()
	command := exec.CommandContext(t.Context(), filepath.Join(deployed.Folder, "bin", "auditlake"), args...)
	command.Env = append(stack.AWSVariables(endpoint), "HOME="+t.TempDir(), "AUDITLAKE_STORE="+deployed.Module().Store, "AUDITLAKE_MAINTENANCE=publish")
	command.Stdin = strings.NewReader(input)
	output, err := command.CombinedOutput()
	require.NoError(t, err, "%s", output)
	return string(output)
}

func TestEveryRequestOfEachRoleIsAllowed(t *testing.T) {
	t.Parallel()
	const get, listBucket, create = "s3:GetObject", "s3:ListBucket", "s3:PutObject s3:if-none-match"
	const swap, remove, getSecret = "s3:PutObject s3:if-match", "s3:DeleteObject", "ssm:GetParameter"
	earlier := time.Now().AddDate(0, 0, -3)
	function := func(name string) (*stack.Instance, *guard) {
		g := newGuard(t, rolePolicy(t, name))
		return emulate(t, name, "AWS_ENDPOINT_URL="+g.URL), g
	}

	// A gateway commits, compacts and publishes a closed day.
	gateway := newGuard(t, managedPolicy(t, "gateway"))
	records, err := json.Marshal(runs("gateway-", 1, 50, earlier).Records)
	require.NoError(t, err)
	auditlake(t, gateway.URL, string(records), "ingest")
	assert.Equal(t, []string{get, listBucket, create}, gateway.kinds())

	// Enough commits that the function compacts the log.
	ingest, g := function("ingest")
	for i := range 70 {
		record(t, ingest, runs("ingest-", i, 1, earlier.AddDate(0, 0, i%4)))
	}
	record(t, ingest, batch{[]writer.Event{{SourceID: "message", Action: schema.InboundProcessed, Status: schema.Succeeded, Channel: "sms", ActorID: "sender"}}})
	assert.Equal(t, []string{get, listBucket, create, getSecret}, g.kinds())

	query, g := function("query")
	assert.Len(t, list(t, query, schema.LegacyListParams{RunID: "gateway-7"}).Events, 1)
	for method, params := range map[string]map[string]string{schema.MethodInspect: {"runId": "tour-run"}, schema.MethodStats: {}, schema.MethodSearch: {}} {
		_, answer := post(t, query, secret(t, "read_token"), method, params)
		assert.Nil(t, answer.Error, method)
	}
	assert.Equal(t, []string{get, listBucket, getSecret}, g.kinds())

	maintainer, g := function("maintain")
	maintain(t, maintainer)
	assert.Equal(t, []string{remove, get, listBucket, create}, g.kinds())

	operator := newGuard(t, managedPolicy(t, "maintenance"))
	auditlake(t, operator.URL, "", "erase", "--run", "gateway-7")
	auditlake(t, operator.URL, "", "verify")
	assert.Equal(t, []string{remove, get, listBucket, swap, create}, operator.kinds())
	assert.Empty(t, list(t, query, schema.LegacyListParams{RunID: "gateway-7"}).Events)

	analyst := newGuard(t, managedPolicy(t, "analyst"))
	assert.Contains(t, auditlake(t, analyst.URL, "", "sql", "--format", "csv", "select count(*) n from activity where run_id like 'gateway-%'"), "49")
	assert.Equal(t, []string{get, listBucket}, analyst.kinds())
}

func TestWhatEachRoleMayNotDo(t *testing.T) {
	write := func(op objstore.Op, key string) access {
		a, _ := writeOf(op, key)
		return a
	}
	read := func(name string) access {
		return access{Action: "ssm:GetParameter", Resource: deployed.Module().SecretARNs[name]}
	}
	const commit = "log/0000000000000001.parquet"
	bucket := strings.TrimSuffix(objectARN(""), "/ledger/")
	anyone := []access{
		{Action: "s3:PutObject", Resource: objectARN(commit)},
		{Action: "s3:PutLifecycleConfiguration", Resource: bucket},
		{Action: "s3:PutBucketPolicy", Resource: bucket},
		{Action: "ssm:PutParameter", Resource: read("key").Resource},
	}
	change := []access{write(objstore.OpSwap, commit), write(objstore.OpDelete, commit),
		write(objstore.OpCreate, "history/x"), write(objstore.OpCreate, "summaries/x"), write(objstore.OpCreate, "aside/x")}
	// These decide what maintenance deletes.
	for _, key := range []string{"policy.json", "history/expired.json"} {
		writes := []access{write(objstore.OpCreate, key), write(objstore.OpSwap, key)}
		for _, a := range writes {
			assert.True(t, rolePolicy(t, "maintain").allows(a), "maintain may not %+v", a)
		}
		change = append(append(change, writes...), write(objstore.OpDelete, key))
		anyone = append(anyone, access{Action: "s3:PutObject", Resource: objectARN(key)})
	}
	change = append(change, write(objstore.OpSwap, "ledger.json"), write(objstore.OpDelete, "ledger.json"))
	manifest := write(objstore.OpCreate, "manifests/x")
	assert.True(t, managedPolicy(t, "gateway").allows(manifest))
	reader := append([]access{write(objstore.OpCreate, commit), manifest, read("key"), read("write_token")}, change...)

	for name, role := range map[string]struct {
		policy  policy
		refused []access
	}{
		"gateway":  {managedPolicy(t, "gateway"), append([]access{read("read_token"), read("write_token")}, change...)},
		"ingest":   {rolePolicy(t, "ingest"), append([]access{read("read_token")}, change...)},
		"query":    {rolePolicy(t, "query"), reader},
		"analyst":  {managedPolicy(t, "analyst"), append([]access{read("read_token")}, reader...)},
		"maintain": {rolePolicy(t, "maintain"), []access{read("key"), read("read_token"), read("write_token")}},
	} {
		for _, a := range append(role.refused, anyone...) {
			assert.False(t, role.policy.allows(a), "%s may %+v", name, a)
		}
	}

	everything := policy{{Effect: "Allow", Action: []string{"*"}, Resource: []string{"*"}}}
	require.True(t, everything.allows(read("key")))
	assert.False(t, append(everything, managedPolicy(t, "analyst")...).allows(read("key")), "an analyst's other policies give no way to the key")
}
