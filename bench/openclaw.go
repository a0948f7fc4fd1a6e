package main

import (
	"bytes"
	"context"
	"database/sql"
	_ "embed"
	"fmt"
	"os"
	"os/exec"
	"time"

	_ "github.com/mattn/go-sqlite3" // the driver
)

// openClawSettings keep the gateway on loopback, with all that would call out switched off.
//
//go:embed openclaw.json
var openClawSettings []byte

func (b *bench) besideOpenClaw() {
	if _, err := exec.LookPath(b.openClaw); err != nil {
		fmt.Println("\nSkipped OpenClaw, which is not installed: see docs/performance.md.")
		return
	}
	x, state := b.export(fleet{events: b.usual, tools: 20, agents: 10, origins: 1}), b.newFolder()
	check(os.WriteFile(state+"/openclaw.json", openClawSettings, 0o600))
	start := func() endpoint {
		return b.listen(func(port string) *process {
			return b.start([]string{
				"PATH=" + os.Getenv("PATH"), "HOME=" + state, "TMPDIR=" + state, "OPENCLAW_STATE_DIR=" + state, "OPENCLAW_GATEWAY_TOKEN=" + token,
				"OPENCLAW_NO_RESPAWN=1", "OPENCLAW_SKIP_CHANNELS=1", "DO_NOT_TRACK=1", "AWS_EC2_METADATA_DISABLED=true", "METADATA_SERVER_DETECTION=none",
			}, b.openClaw, "gateway", "run", "--port", port)
		})
	}
	first, _ := b.firstAnswer(start) // which makes the database
	first.stop()
	database := state + "/state/openclaw.sqlite"
	fillOpenClaw(database, x)
	at := place{store: b.newStore()}
	b.run(at, "follow", "--once", "--sqlite", database)
	b.run(at, "maintain")

	theirs, theirStart := b.firstAnswer(start)
	theirs.settle()
	ours, ourStart := b.firstAnswer(func() endpoint { return b.serve(at) })
	c := newComparison("Beside OpenClaw", b.usual,
		b.gateway("OpenClaw", theirs, theirs.overWebSocket(token), func() int64 { return must(os.Stat(database)).Size() }),
		b.gateway("auditlake", ours, ours.overWebSocket(token), ledgerBytes(at)))
	compare(c, "Start to first answer", span, theirStart, ourStart)
	b.race(c, x.runs, 200, newestPage, fullPage, oneRun, oneSession, failures, unknownRun, pastHour, noMatch)
}

// firstAnswer starts a server, and asks until it answers. OpenClaw opens its port some time before that.
func (b *bench) firstAnswer(start func() endpoint) (server endpoint, took time.Duration) {
	took = timed(func() {
		server = start()
		list := server.overWebSocket(token)(newestPage.method)
		for deadline := time.Now().Add(2 * time.Minute); ; {
			// A short deadline keeps the client's growing pauses out of the figure.
			ctx, cancel := context.WithTimeout(b.ctx, time.Second)
			_, err := list(ctx, nil, nil)
			if cancel(); err == nil || time.Now().After(deadline) || !server.sleep(10*time.Millisecond) {
				check(err)
				return
			}
		}
	})
	return server, took
}

// fillOpenClaw puts an export into the database of a stopped gateway, which has no method that records.
func fillOpenClaw(database string, x export) {
	db := must(sql.Open("sqlite3", database))
	defer db.Close()
	lines := bytes.TrimSpace(must(os.ReadFile(x.file)))
	must(db.Exec(`
		INSERT INTO audit_events (event_id, source_id, source_sequence, occurred_at, kind, action, status, error_code,
			actor_type, actor_id, agent_id, session_key, run_id, tool_call_id, tool_name)
		SELECT e->>'eventId', e->>'eventId', e->>'sourceSequence', e->>'occurredAt', e->>'kind', e->>'action', e->>'status', e->>'errorCode',
			e->>'$.actor.type', e->>'$.actor.id', e->>'agentId', e->>'sessionKey', e->>'runId', e->>'toolCallId', e->>'toolName'
		FROM (SELECT value AS e FROM json_each(?) ORDER BY key)`, "["+string(bytes.ReplaceAll(lines, []byte("\n"), []byte(",")))+"]"))
}
