package main

import (
	"os"
	"testing"

	"github.com/spf13/pflag"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/auditlake/auditlake/writer"
)

func TestWhatIsNoPathIsRefusedWhereverOneIsTaken(t *testing.T) {
	t.Chdir(t.TempDir())
	for _, slip := range []string{"arn:aws:s3:::audit/prod", `"ledger"`, "$HOME/ledger", "~/ledger", "s3://audit/prod?region=eu-west-1"} {
		paths := 0
		for _, command := range newRootCommand().Commands() {
			command.Flags().VisitAll(func(flag *pflag.Flag) {
				if takes, _ := pflag.UnquoteUsage(flag); takes == "file" || takes == "folder" {
					paths++
					refuse(t, exitUsage, "--"+flag.Name+`" flag: `, command.Name(), "--"+flag.Name, slip)
				}
			})
		}
		assert.Greater(t, paths, 20)
		refuse(t, exitUsage, slip, "ingest", "--store", "ledger", slip)
		for _, variable := range []string{"AUDITLAKE_STORE", "AUDITLAKE_KEY_FILE"} {
			t.Setenv(variable, slip)
			refuse(t, exitUsage, variable, "ingest")
			t.Setenv(variable, "")
		}
		for field, config := range map[string]writer.Config{"Store": {Store: slip}, "KeyFile": {Store: "ledger", KeyFile: slip}} {
			_, err := writer.Open(t.Context(), config)
			assert.ErrorContains(t, err, field)
		}
	}
	refuse(t, exitUsage, "quotes", "ingest", "--store", "ledger", "--origin", `"gw"`)
	_, err := writer.Open(t.Context(), writer.Config{Store: "ledger", Origin: `'gw'`})
	require.ErrorContains(t, err, "quotes")
	made, err := os.ReadDir(".")
	require.NoError(t, err)
	assert.Empty(t, made)

	succeed(t, finishedRuns(1), "ingest", "--store", "Ann's 監査 ledger", "--key-file", "l’été.key", "--origin", "Ann's gateway", "--messages", "all")
	assert.FileExists(t, "l’été.key")
}

func TestARetentionThatIsSurelyASlipIsRefused(t *testing.T) {
	for retention, cause := range map[string]string{"6M": "ambiguous", "6m": "at least an hour", "6mo": "write days", "6 months": "write days", "30": "unit"} {
		refuse(t, exitUsage, cause, "ingest", "--store", t.TempDir(), "--retention", retention)
	}
}
