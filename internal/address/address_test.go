package address_test

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/auditlake/auditlake/internal/address"
)

func TestRealPathsPass(t *testing.T) {
	for _, path := range []string{
		"", ".", "ledger", "../a b/ledger/", "/srv/Ann's ledger", "the Smiths'", "'90s/ledger", "l’été", "mön/監査", `my "best" ledger`, "a~b/~c", "./~",
		"US$5", "costs in $", "100%", "a%20b%20c", "backup 2027-01-31T09:30", "audit:prod", "arnold", "s3", "s3-copy/x", "what?", "it's [a] dt=1 (copy) {2}",
	} {
		assert.NoError(t, address.CheckPath(path), path)
		assert.NoError(t, address.CheckStore(path), path)
	}
	for _, store := range []string{"s3://audit", "S3://audit.eu/", "s3://Old_Bucket/Ann's team/監査 #1"} {
		assert.NoError(t, address.CheckStore(store), store)
		assert.ErrorContains(t, address.CheckPath(store), "not a path", store)
	}
}

func TestSlipsAreNamed(t *testing.T) {
	for cause, texts := range map[string][]string{
		"quotes":          {`"ledger"`, `'ledger'`, "“ledger”", "‘a b’", "`pwd`/ledger", `"/srv/a`, `/srv/a"`, `'/srv'/a`, `/srv/"a b"/c`, `"s3://audit/prod"`, `s3://audit/"prod"`},
		"variable":        {"$HOME/ledger", "/srv/$env/a", "ledger-$ENV", "led$USER", "$1", "a${B}", "$(pwd)/a", `%APPDATA%\a`, "/srv/{{ name }}", "s3://$BUCKET/a", "s3://<bucket>/a"},
		"control":         {"ledger\r", " ledger", "ledger\u00a0", "\ufeffledger", "a\nb", "s3://audit/prod "},
		"next flag":       {"--json"},
		"home folder":     {"~", "~/ledger", "~ann/ledger"},
		"ARN":             {"arn:aws:s3:::audit/prod", "ARN:aws:secretsmanager:eu-west-1:1:secret:key"},
		"network address": {"gs://audit", "file:///srv/a", "file:/srv/a", "s3:/audit", "s3:audit", "s3//audit/prod", "minio:9000/audit", "s3a://audit", "localhost:9000/audit", "10.0.0.1:9000", "audit.s3.amazonaws.com/prod"},
		"Windows":         {`C:\ledger`, "d:/ledger", `\\server\share`},
	} {
		for _, text := range texts {
			assert.ErrorContains(t, address.CheckPath(text), cause, text)
			assert.ErrorContains(t, address.CheckStore(text), cause, text)
		}
	}
	for text, cause := range map[string]string{
		"s3://audit/prod?region=eu-west-1": "query", "s3://audit?x": "query", "-": "standard input",
		"s3://": "no bucket", "s3:///prod": "no bucket", "s3://id:secret@audit": "no bucket", "s3://minio:9000/audit": "no bucket", "s3://arn:aws:s3:::audit": "no bucket",
	} {
		assert.ErrorContains(t, address.CheckStore(text), cause, text)
	}
}

func TestNames(t *testing.T) {
	for _, name := range []string{"", "gw-1", "Ann's gateway", "https://gw.example.com", "arn:aws:ecs:eu-west-1:1:task/a", "~ann"} {
		assert.NoError(t, address.CheckName(name), name)
	}
	for _, name := range []string{`"gw"`, `'gw'`, "$HOSTNAME", "gw-${N}", "gw\n"} {
		assert.Error(t, address.CheckName(name), name)
	}
}
