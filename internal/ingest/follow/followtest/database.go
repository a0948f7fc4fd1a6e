// Package followtest builds SQLite databases that a follower takes for an OpenClaw gateway's.
package followtest

import (
	"crypto/rand"
	"crypto/sha256"
	"database/sql"
	"encoding/base64"
	"fmt"
	"maps"
	"net/url"
	"slices"
	"strings"
	"testing"
	"time"

	_ "github.com/mattn/go-sqlite3" // the driver
	"github.com/stretchr/testify/require"

	"github.com/auditlake/auditlake/schema"
)

// Secret is in every column that holds content: prompts, commands, goals, errors and source ids.
const Secret = "private-words"

// Pseudonym is the reference that stands for everyone.
var Pseudonym = schema.PseudonymPrefix + strings.Repeat("a", 32) + ":" + strings.Repeat("b", 64)

// Database is a gateway's database in WAL mode, open for writing until the test ends. It is not safe for concurrent use.
type Database struct {
	Path string

	t   testing.TB
	db  *sql.DB
	now func() time.Time
}

// New makes a database whose rows are dated by a clock.
func New(t testing.TB, path string, now func() time.Time) *Database {
	address := url.URL{Scheme: "file", Path: path, RawQuery: "_journal_mode=WAL&_synchronous=OFF"}
	db, err := sql.Open("sqlite3", address.String())
	require.NoError(t, err)
	db.SetMaxOpenConns(1)
	d := &Database{path, t, db, now}
	t.Cleanup(d.Close)
	d.create(Events)
	return d
}

// Close is the gateway stopping.
func (d *Database) Close() { require.NoError(d.t, d.db.Close()) }

// Exec runs a statement, in which each $1, $2… stands for a value.
func (d *Database) Exec(statement string, values ...any) {
	d.t.Helper()
	_, err := d.db.Exec(statement, values...)
	require.NoError(d.t, err)
}

// Atomically makes several changes in one transaction.
func (d *Database) Atomically(change func()) {
	d.Exec("SAVEPOINT change")
	change()
	d.Exec("RELEASE change")
}

// Column returns the values of a column, in the order of rowids.
func (d *Database) Column(table, column string) (values []string) {
	rows, err := d.db.Query(fmt.Sprintf("SELECT %s FROM %s ORDER BY rowid", column, table))
	require.NoError(d.t, err)
	defer rows.Close()
	for rows.Next() {
		var value string
		require.NoError(d.t, rows.Scan(&value))
		values = append(values, value)
	}
	require.NoError(d.t, rows.Err())
	return values
}

func (d *Database) create(table string) {
	d.Exec(fmt.Sprintf("CREATE TABLE IF NOT EXISTS %s (%s)", table, layout[table]))
}

type row map[string]any

func (d *Database) insert(table string, parts ...row) {
	d.create(table)
	all := row{}
	for _, part := range parts {
		maps.Copy(all, part)
	}
	columns := slices.Sorted(maps.Keys(all))
	var values []any
	for _, column := range columns {
		values = append(values, all[column])
	}
	d.Exec(fmt.Sprintf("INSERT INTO %s (%s) VALUES (?%s)", table, strings.Join(columns, ", "), strings.Repeat(", ?", len(columns)-1)), values...)
}

func (d *Database) millis() int64 { return d.now().UnixMilli() }

// Execution names one execution of a run of the agent "main".
type Execution struct{ ContextID, ExecutionID, RunID string }

func (x Execution) binding() row {
	return row{"context_id": x.ContextID, "execution_id": x.ExecutionID}
}

// Admit adds the identity context of a new execution of a run.
func (d *Database) Admit(runID string) Execution {
	x := Execution{rand.Text(), rand.Text(), runID}
	record, err := (&schema.ExecutionContext{
		SchemaVersion: 1, ContextID: x.ContextID, ExecutionID: x.ExecutionID, RunID: runID, CreatedAt: schema.Millis(d.millis()),
		TrustDomain:     schema.TrustDomain{Kind: "gateway-cell", DomainRef: Pseudonym, State: schema.EvidencePresent},
		Invoker:         schema.Party{State: schema.EvidenceAbsent},
		Ingress:         schema.Ingress{Kind: "local-cli", Boundary: "test", State: schema.EvidencePresent},
		AgentPrincipal:  schema.Principal{Kind: "agent", DomainRef: Pseudonym, PrincipalRef: "main"},
		AgentDefinition: schema.AgentDefinition{DefinitionRef: "main", State: schema.EvidencePresent},
		RuntimeInstance: schema.RuntimeInstance{RuntimeRef: Pseudonym, Kind: "embedded", State: schema.EvidencePresent},
		CoverageState:   schema.CoverageUnattributed, MissingEvidence: []string{"invoker.principal"},
	}).Record()
	require.NoError(d.t, err)
	d.insert(Contexts, x.binding(), row{
		"run_id": runID, "created_at": record.OccurredAt, "coverage_state": record.Coverage,
		"context_bytes": len(record.Context), "context_json": record.Context,
	})
	return x
}

func (d *Database) occurrence(runID string, action schema.Action) row {
	return row{
		"source_id": Secret + rand.Text(), "schema_version": 1, "source_sequence": 1, "occurred_at": d.millis(),
		"action": action, "actor_type": "agent", "actor_id": "main", "agent_id": "main", "run_id": runID,
	}
}

// Event adds the start or the end of a run, or of a call of the tool "exec", and returns its id.
func (d *Database) Event(runID string, action schema.Action, status schema.Status) string {
	r := schema.Record{Event: schema.Event{EventID: rand.Text(), Action: action, Status: status}}
	r.Complete()
	own := row{"event_id": r.EventID, "kind": r.Kind, "status": status, "session_key": "agent:main:main"}
	if r.ErrorCode != "" {
		own["error_code"] = r.ErrorCode
	}
	if r.Kind == schema.KindToolAction {
		own["tool_name"] = "exec"
	}
	d.insert(Events, d.occurrence(runID, action), own)
	return r.EventID
}

// Send adds a message that an execution queued and then sent.
func (d *Database) Send(x Execution) {
	id, message := rand.Text(), row{"channel": "telegram", "conversation_kind": "direct", "conversation_ref": Pseudonym}
	d.Atomically(func() {
		d.insert(Progress, d.occurrence(x.RunID, schema.OutboundQueued), message, x.binding(),
			row{"progress_id": rand.Text(), "outcome": "queued"})
		d.insert(Events, d.occurrence(x.RunID, schema.OutboundFinished), message, row{
			"event_id": id, "kind": "message", "status": "succeeded", "direction": "outbound", "message_outcome": "sent",
			"duration_ms": 0, "result_count": 1,
		})
		d.insert(MessageBindings, x.binding(), row{"event_id": id, "run_id": x.RunID})
	})
}

// Fact adds the choice of a model, and returns its id.
func (d *Database) Fact(x Execution) string {
	id := rand.Text()
	d.insert(Facts, x.binding(), row{
		"receipt_id": id, "run_id": x.RunID, "occurred_at": d.millis(), "action_family": "model-routing", "decision_outcome": "allowed",
		"reason_code": "model_selected", "coverage_state": "attribution-only", "receipt_json": `{"summary":"` + Secret + `"}`,
	})
	return id
}

// Ask adds a pending request to approve a command, and returns its id.
func (d *Database) Ask(x Execution) string {
	id, now := rand.Text(), d.millis()
	ref := sha256.Sum256([]byte("exec\x00" + id))
	d.Atomically(func() {
		d.insert(Approvals, row{
			"approval_id": id, "resolution_ref": base64.RawURLEncoding.EncodeToString(ref[:]), "kind": "exec", "status": "pending",
			"presentation_json":        `{"kind":"exec","commandText":"` + Secret + `","allowedDecisions":["allow-once","allow-always","deny"]}`,
			"reviewer_device_ids_json": `["` + Secret + `"]`, "audience_session_keys_json": "[]", "requested_by_device_token_auth": 0,
			"source_run_id": x.RunID, "created_at_ms": now, "updated_at_ms": now, "expires_at_ms": now + 60_000,
		})
		d.insert(ApprovalBindings, row{"approval_id": id, "source_context_id": x.ContextID, "source_execution_id": x.ExecutionID})
	})
	return id
}

// Resolve ends an approval in the way that has this reason in [schema.ApprovalEndings].
func (d *Database) Resolve(id, reason string) {
	end := schema.ApprovalEndings[slices.IndexFunc(schema.ApprovalEndings, func(end schema.ApprovalEnding) bool { return end.Reason == reason })]
	d.Exec(`UPDATE operator_approvals SET status = $1, decision = $2, terminal_reason = $3, resolved_at_ms = $4, updated_at_ms = $4,
		resolver_kind = 'device', resolver_id = $5 WHERE approval_id = $6`, end.Status, end.Decision, end.TerminalReason, d.millis(), Secret, id)
}

var ownerTables = map[schema.Kind]struct{ name, id, created, content string }{
	schema.KindCron: {CronRuns, "receipt_id", "started_at_ms", "error_text"},
	schema.KindTask: {Tasks, "task_id", "created_at", "task"},
	schema.KindFlow: {Flows, "flow_id", "created_at", "goal"},
}

// Start adds a running scheduled run, task or flow.
func (d *Database) Start(kind schema.Kind, id string) {
	t := ownerTables[kind]
	d.insert(t.name, row{t.id: id, t.created: d.millis(), "status": "running", t.content: Secret})
}

// Bind makes a scheduled run, task or flow the owner of an execution.
func (d *Database) Bind(kind schema.Kind, id string, x Execution) {
	d.insert(OwnerBindings, x.binding(), row{"owner_kind": kind, "owner_id": id})
}

// SetStatus changes the status of a scheduled run, task or flow.
func (d *Database) SetStatus(kind schema.Kind, id string, status schema.Status) {
	t := ownerTables[kind]
	d.Exec(fmt.Sprintf("UPDATE %s SET status = $1 WHERE %s = $2", t.name, t.id), status, id)
}
