//go:build integration

package e2e

import (
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/aws/aws-sdk-go-v2/service/s3"
	"github.com/aws/aws-sdk-go-v2/service/s3/types"
	"github.com/go-json-experiment/json"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// heldWarning is part of what the module says while the rules are longer than the policy.
const heldWarning = "The lifecycle rules stay at"

// The provider waits a minute for each change of the rules, so only the first is applied. The others are planned.
func TestRetentionDaysKeepsPolicyAndRulesInStep(t *testing.T) {
	d := newDeployment(t)
	created := make(chan error, 1)
	go func() { // that minute passes while other tests run
		_, err := d.tofu(deployed.Endpoint, 180, "apply", "-auto-approve")
		created <- err
	}()
	t.Parallel()
	require.NoError(t, <-created)
	d.record(0, 15, 50, 100, 170)
	d.expect(outcome{policyDays: 180, ruleDays: 180, records: 5})
	assert.Contains(t, d.plan(180), "No changes.")
	assert.Contains(t, d.run("", "ingest", "--retention", "365d"), "the retention setting is ignored")

	// An apply that cannot lengthen the rules must leave the policy as it is.
	fixedRules := proxy(t, func(r *http.Request) bool { return r.Method != http.MethodPut || !r.URL.Query().Has("lifecycle") })
	output, err := d.tofu(fixedRules, 365, "apply", "-auto-approve")
	require.ErrorContains(t, err, "AccessDenied")
	assert.Regexp(t, `days += 180 -> 365\n`, output)
	d.expect(outcome{policyDays: 180, ruleDays: 180, records: 5})

	assert.Contains(t, d.apply(30), heldWarning+" 180 days")
	d.expect(outcome{policyDays: 30, ruleDays: 180, records: 2})

	// A second slip starts the week again, and does not make the first one final.
	d.backdateChange(6 * day)
	d.apply(7)
	d.expect(outcome{policyDays: 7, ruleDays: 180, records: 1})
	d.backdateChange(7*day + time.Hour)
	assert.Contains(t, d.plan(7), "No changes.")
	d.backdateChange(day)
	assert.Regexp(t, `days += 180 -> 7\n`, d.plan(7))

	assert.NotContains(t, d.apply(180), heldWarning)
	d.expect(outcome{policyDays: 180, ruleDays: 180, records: 5})

	// As after an upgrade from 0.1.0 or a destroy, the module finds a ledger whose retention it does not know.
	_, err = s3Client().DeleteObject(t.Context(), &s3.DeleteObjectInput{Bucket: &d.bucket, Key: &d.policyKey})
	require.NoError(t, err)
	assert.Regexp(t, `days += 180 -> 73000\n`, d.plan(30))
}

// deployment is a second call of the module, for a test that changes it.
type deployment struct {
	*testing.T
	folder, name             string
	store, bucket, policyKey string
}

func newDeployment(t *testing.T) *deployment {
	d := &deployment{T: t, folder: filepath.Join(deployed.Folder, "retention"), name: fmt.Sprint("retention-", os.Getpid())}
	d.store = strings.Replace(deployed.Module().Store, strings.TrimSuffix(deployed.Module().FunctionNames["query"], "-query"), d.name, 1)
	bucket, root := locate(d.store)
	d.bucket, d.policyKey = bucket, root+"policy.json"
	require.NoError(t, os.Mkdir(d.folder, 0o700))
	require.NoError(t, os.Symlink("../localstack/main.tf", filepath.Join(d.folder, "main.tf")))
	initialize(t, d.folder)
	return d
}

// tofu plans or applies with a value of retention_days.
func (d *deployment) tofu(endpoint string, days int, args ...string) (string, error) {
	override := fmt.Appendf(nil, "module \"auditlake\" { retention_days = %d }\n", days)
	if err := os.WriteFile(filepath.Join(d.folder, "override.tf"), override, 0o600); err != nil {
		return "", err
	}
	return tofu(d.T, d.folder, endpoint, append(args, "-var=name="+d.name, "-var=architecture=x86_64")...)
}

func (d *deployment) plan(days int) string {
	d.Helper()
	output, err := d.tofu(deployed.Endpoint, days, "plan")
	require.NoError(d, err)
	return output
}

func (d *deployment) apply(days int) string {
	d.Helper()
	output, err := d.tofu(deployed.Endpoint, days, "apply", "-auto-approve")
	require.NoError(d, err)
	return output
}

func (d *deployment) run(input string, args ...string) string {
	d.Helper()
	return auditlake(d.T, deployed.Endpoint, input, append(args, "--store", d.store)...)
}

// record stores one record for each age in days.
func (d *deployment) record(ages ...int) {
	d.Helper()
	var b batch
	for _, age := range ages {
		b.Records = append(b.Records, runs("aged-", age, 1, time.Now().AddDate(0, 0, -age)).Records...)
	}
	input, err := json.Marshal(b.Records)
	require.NoError(d, err)
	d.run(string(input), "ingest")
}

// outcome is the ledger's retention, that of the rule for activity, and how many records a query finds.
type outcome struct{ policyDays, ruleDays, records int }

// expect runs maintenance, and then asks the ledger and the bucket.
func (d *deployment) expect(want outcome) {
	d.Helper()
	d.run("", "maintain")
	var status struct {
		RetentionMs int64 `json:"retentionMs"`
	}
	require.NoError(d, json.Unmarshal([]byte(d.run("", "status", "--json")), &status))
	require.Equal(d, want, outcome{
		policyDays: int(status.RetentionMs / day.Milliseconds()),
		ruleDays:   expiryOf(d.T, d.store)["activity/"],
		records:    strings.Count(d.run("", "sql", "--format", "csv", "select run_id from activity"), "aged-"),
	})
	d.run("", "verify")
}

// backdateChange makes the module believe that the retention last changed earlier, since OpenTofu's clock cannot be set.
func (d *deployment) backdateChange(by time.Duration) {
	object, err := s3Client().HeadObject(d.Context(), &s3.HeadObjectInput{Bucket: &d.bucket, Key: &d.policyKey})
	require.NoError(d, err)
	changed, err := time.Parse(time.RFC3339, object.Metadata["changed"])
	require.NoError(d, err)
	object.Metadata["changed"] = changed.Add(-by).Format(time.RFC3339)
	_, err = s3Client().CopyObject(d.Context(), &s3.CopyObjectInput{
		Bucket: &d.bucket, Key: &d.policyKey, CopySource: new(d.bucket + "/" + d.policyKey),
		ContentType: object.ContentType, Metadata: object.Metadata, MetadataDirective: types.MetadataDirectiveReplace,
	})
	require.NoError(d, err)
}
