package main

import (
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/spf13/pflag"
	"github.com/stretchr/testify/assert"
)

func TestARepeatedFilterMeansAnyOf(t *testing.T) {
	const token = "read-0123456789abcdef"
	store := filepath.Join(t.TempDir(), "ledger")
	succeed(t, finishedRuns(3), "ingest", "--store", store, "--origin", "a,b")
	succeed(t, finishedRuns(4), "ingest", "--store", store, "--origin", "c")
	succeed(t, finishedRuns(5), "ingest", "--store", store, "--origin", "d")
	url, _ := serve(t, "--store", store, "--read-token", token)
	for _, from := range [][]string{{"--store", store}, {"--url", url, "--read-token", token}} {
		origins := slices.Concat(from, []string{"--origin", "a,b", "--origin", "c", "--status", "Blocked, failed", "--status", "started"})
		assert.Len(t, listed(t, origins...).Events, 7)
		assert.Equal(t, 7, strings.Count(succeed(t, "", append([]string{"export"}, origins...)...), "\n"))
		assert.Contains(t, succeed(t, "", append([]string{"stats", "--json"}, origins...)...), `"count": 7`)
		assert.Len(t, listed(t, append(from, "--run", "run-0", "--run", "run-4 ", "--run", "none", "--limit", "1", "--all")...).Events, 4)
	}
}

func TestEveryOtherFlagIsRefusedWhenRepeated(t *testing.T) {
	t.Chdir(t.TempDir())
	samples := map[string]string{"bool": "true", "duration": "2d", "time": "2d", "size": "9MB", "address": "127.0.0.1:0", "int": "7", "number": "7"}
	for _, command := range newRootCommand().Commands() {
		command.Flags().VisitAll(func(flag *pflag.Flag) {
			if _, isList := flag.Value.(interface{ GetSlice() []string }); isList {
				return
			}
			value, known := samples[flag.Value.Type()]
			if flag.Value.Type() == "name" {
				value, _, _ = strings.Cut(succeed(t, "", "__complete", command.Name(), "--"+flag.Name, ""), "\n")
			} else if !known {
				value = "secret"
			}
			given := "--" + flag.Name + "=" + value
			done := auditlake(t.Context(), "", command.Name(), given, given)
			assert.Equal(t, exitUsage, done.code, given)
			assert.Contains(t, done.stderr, "--"+flag.Name+" takes one value, and was given 2 times")
			assert.NotContains(t, done.stderr, "secret")
		})
	}
	assert.Contains(t, succeed(t, "", "__complete", "list", "--limit", "1", "--status", ""), "timed_out")
}

func TestEraseTakesEveryValue(t *testing.T) {
	t.Setenv("AUDITLAKE_STORE", filepath.Join(t.TempDir(), "ledger"))
	var records strings.Builder
	for _, n := range "123456" {
		fmt.Fprintf(&records, `{"action":"agent.run.started","runId":"r%c","sessionKey":"s,%[1]c ","occurredAt":%d}
			{"action":"message.inbound.processed","status":"succeeded","channel":"sms","actorId":"%[1]c","occurredAt":%[2]d}`, n, time.Now().UnixMilli())
	}
	succeed(t, records.String(), "ingest", "--messages", "all")
	refuse(t, exitUsage, "must not be empty", "erase", "--run", "r1", "--run", "")
	assert.Contains(t, succeed(t, "", "erase", "--session", "s,1", "--session", "s,2 "), "Erased 2 records")
	assert.Contains(t, succeed(t, "", "erase", "--run", "r3", "--run", "r4"), "Erased 2 records")
	assert.Contains(t, succeed(t, "", "erase", "--platform-id", "1", "--platform-id", "2", "--channel", "sms"), "Erased 2 records")
	assert.Len(t, listed(t).Events, 6)
}

func TestEraseAsksWhichOriginIsMeant(t *testing.T) {
	t.Setenv("AUDITLAKE_STORE", filepath.Join(t.TempDir(), "ledger"))
	record := fmt.Sprintf(`{"action":"agent.run.started","runId":"run-1","occurredAt":%d}`, time.Now().UnixMilli())
	succeed(t, record, "ingest")
	succeed(t, record, "ingest", "--origin", "east")
	t.Setenv("AUDITLAKE_ORIGIN", "west") // left in the shell, it must choose nothing
	succeed(t, record, "ingest")
	refuse(t, exitFailed, `["" "east" "west"]`, "erase", "--run", "run-1")
	assert.Contains(t, succeed(t, "", "erase", "--run", "run-1", "--origin", "east"), "Erased 1 record")
	assert.Contains(t, succeed(t, "", "erase", "--run", "run-1", "--no-origin"), "Erased 1 record")
	assert.Len(t, listed(t).Events, 1)
}
