package main

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestIngestNamesBadRecordsAndCountsTheRest(t *testing.T) {
	folder := t.TempDir()
	store, file := filepath.Join(folder, "ledger"), filepath.Join(folder, "né 1.jsonl")
	records := fmt.Sprintf(`{"action":"agent.run.started","runId":"r","occurredAt":%d,"pro\u001bmpt":"x"}
{"action":"message.inbound.processed","status":"succeeded","channel":"irc","occurredAt":%[1]d}
`, time.Now().UnixMilli())
	require.NoError(t, os.WriteFile(file, []byte(records+`{"action":"agent.run.started","runId":"r"}`), 0o600))
	ingest := func(stdin string, args ...string) (code int, stdout, stderr string) {
		var out, errs strings.Builder
		code = run(t.Context(), append([]string{"ingest", "--store", store}, args...), strings.NewReader(stdin), &out, &errs)
		return code, out.String(), errs.String()
	}

	code, _, stderr := ingest("", file, file+".missing")
	assert.Equal(t, exitFailed, code)
	assert.Contains(t, stderr, "no such file")
	assert.NoDirExists(t, store)

	code, stdout, stderr := ingest("", file)
	assert.Equal(t, exitFailed, code)
	assert.Contains(t, stderr, file+":3: occurredAt: is required")
	assert.Equal(t, `1 stored, 0 duplicate, 0 expired, 1 left out, 1 rejected
1 left out: messages, which --messages all records
Fields dropped: pro\x1bmpt
`, stdout)

	code, stdout, _ = ingest(records, "--messages", "all", "--json")
	assert.Zero(t, code)
	assert.JSONEq(t, `{"stored":1,"duplicate":1,"expired":0,"ignored":0,"rejected":0,"droppedFields":["pro\u001bmpt"],
		"leftOut":{"disabled":0,"messages":0,"executionIdentity":0}}`, stdout)
	assert.FileExists(t, store+".key")
}
