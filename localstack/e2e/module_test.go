//go:build integration

package e2e

import (
	"maps"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/go-json-experiment/json"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/auditlake/auditlake/localstack/stack"
	"github.com/auditlake/auditlake/schema"
)

func TestSecretsAreInNoStateAndNoEnvironment(t *testing.T) {
	// The state includes each function's environment.
	state, err := os.ReadFile(filepath.Join(deployed.Folder, "localstack", "terraform.tfstate"))
	require.NoError(t, err)
	for name, form := range map[string]string{"key": `^[0-9a-f]{32}:[0-9a-f]{64}$`, "read_token": `^[0-9a-f]{64}$`, "write_token": `^[0-9a-f]{64}$`} {
		value := secret(t, name)
		require.Regexp(t, form, value)
		assert.NotContains(t, string(state), value[len(value)-32:], name)
	}
	assert.NotEqual(t, secret(t, "read_token"), secret(t, "write_token"))
}

func TestGlueTablesPointAtTheDayPartitions(t *testing.T) {
	type table struct {
		Parameters map[string]string `json:"parameters"`
		Storage    [1]struct {
			Columns []struct {
				Name string `json:"name"`
			} `json:"columns"`
		} `json:"storage_descriptor"`
	}
	tables := resources[table](t, &deployed.Values, "aws_glue_catalog_table")
	assert.Len(t, tables, len(schema.Families)-1)
	for name, table := range tables {
		assert.Equal(t, deployed.Module().Store+"/"+name+"/dt=${dt}/", table.Parameters["storage.location.template"])
		columns := schema.Family(name).Columns()
		require.Len(t, table.Storage[0].Columns, len(columns))
		for i, column := range columns {
			assert.Equal(t, column.Name, table.Storage[0].Columns[i].Name)
		}
	}
}

// The local stack switches TLS and alarms off, so the defaults are checked in the example's plan.
func TestExamplePlansAPrivateBucketAndAlarms(t *testing.T) {
	t.Parallel()
	folder := filepath.Join(deployed.Folder, "infra", "example")
	require.NoError(t, os.CopyFS(folder, os.DirFS("../../infra/example")))
	initialize(t, folder)
	mustTofu(t, folder, "plan", "-out=plan")
	var plan struct {
		Values stack.Values `json:"planned_values"`
	}
	require.NoError(t, json.Unmarshal([]byte(mustTofu(t, folder, "show", "-json", "plan")), &plan))

	bucket := "arn:aws:s3:::" + resources[struct {
		Name string `json:"bucket"`
	}](t, &plan.Values, "aws_s3_bucket")[""].Name
	assert.JSONEq(t, `{"Version": "2012-10-17", "Statement": [{"Sid": "OnlyTLS", "Effect": "Deny", "Principal": "*", "Action": "s3:*",
		"Resource": ["`+bucket+`", "`+bucket+`/*"], "Condition": {"Bool": {"aws:SecureTransport": "false"}}}]}`,
		resources[policyResource](t, &plan.Values, "aws_s3_bucket_policy")[""].Policy)

	blocks := resources[map[string]any](t, &plan.Values, "aws_s3_bucket_public_access_block")[""]
	for _, block := range []string{"block_public_acls", "block_public_policy", "ignore_public_acls", "restrict_public_buckets"} {
		assert.Equal(t, true, blocks[block], block)
	}
	versioning, err := stack.Resources[struct{}](&plan.Values, "aws_s3_bucket_versioning")
	require.NoError(t, err)
	assert.Empty(t, versioning, "old versions would keep erased rows")

	alarms := resources[struct{}](t, &plan.Values, "aws_cloudwatch_metric_alarm")
	assert.ElementsMatch(t, []string{"query-errors", "ingest-errors", "maintain-failed", ""}, slices.Collect(maps.Keys(alarms)))
}
