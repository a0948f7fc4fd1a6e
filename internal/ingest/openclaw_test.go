package ingest_test

import (
	"database/sql"
	"os"
	"strings"
	"testing"

	"github.com/go-json-experiment/json"
	_ "github.com/mattn/go-sqlite3"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/auditlake/auditlake/schema"
)

// What a real gateway was given and what it stored, at recordedAt.
const (
	recorded   = "../../../shared/openclaw/"
	recordedAt = 1_798_890_600_517
)

func readRecorded(t *testing.T, name string) string {
	data, err := os.ReadFile(recorded + name)
	if err != nil {
		t.Skip("the recordings of OpenClaw are not here")
	}
	return string(data)
}

func TestRawInputsGiveWhatOpenClawStored(t *testing.T) {
	inputs := readRecorded(t, "raw-inputs.jsonl")
	db, err := sql.Open("sqlite3", "file:"+recorded+"ledger.sqlite?immutable=1")
	require.NoError(t, err)
	defer db.Close()
	var key string
	require.NoError(t, db.QueryRowContext(t.Context(), `SELECT key_id || ':' || hex(key) FROM audit_identity_keys`).Scan(&key))
	r := newRigAt(t, recordedAt, key)
	summary, faults := r.load(inputs)
	require.Empty(t, faults)
	assert.EqualValues(t, 1, summary.Duplicate)
	assert.EqualValues(t, strings.Count(inputs, "\n"), summary.Stored+summary.Duplicate+summary.Expired)

	// Each pair is one of our columns and its name in OpenClaw's table; a single name is both.
	for table, c := range map[string]struct {
		family  schema.Family
		columns string
	}{
		"audit_events": {schema.Activity, "occurred_at kind action status error_code actor_type actor_id agent_id session_key session_id run_id " +
			"tool_call_id tool_name direction channel conversation_kind outcome=message_outcome reason_code delivery_kind failure_stage " +
			"result_count account_ref conversation_ref message_ref target_ref"},
		"outbound_message_progress":   {schema.Progress, "occurred_at action outcome run_id context_id execution_id account_ref conversation_ref target_ref"},
		"execution_identity_contexts": {schema.Executions, "occurred_at=created_at context_id execution_id run_id coverage_state context_json"},
		"execution_decision_facts": {schema.Decisions, "occurred_at decision_id=receipt_id context_id execution_id run_id subject=action_family " +
			"outcome=decision_outcome coverage_state"},
	} {
		records := r.stored(c.family)
		require.NotEmpty(t, records)
		for _, record := range records {
			var (
				conditions []string
				values     []any
			)
			for pair := range strings.FieldsSeq(c.columns) {
				names := strings.Split(pair, "=")
				conditions = append(conditions, names[len(names)-1]+" IS ?")
				switch column := schema.ColumnNamed(names[0]); {
				case column.IsNull(record):
					values = append(values, nil)
				case column.Type == schema.Text:
					values = append(values, column.Text(record))
				default:
					values = append(values, column.Int(record))
				}
			}
			var matches int
			require.NoError(t, db.QueryRowContext(t.Context(), "SELECT count(*) FROM "+table+" WHERE "+strings.Join(conditions, " AND "), values...).Scan(&matches))
			assert.Positive(t, matches, "%s: %+v", table, *record)
		}
	}
}

func TestOpenClawsExportIsStoredAsItIs(t *testing.T) {
	text := readRecorded(t, "export.json")
	r := newRigAt(t, recordedAt, testKey)
	_, faults := r.load(text)
	require.Empty(t, faults)
	var want schema.ListResult
	require.NoError(t, json.Unmarshal([]byte(text), &want))
	records := r.stored(schema.Activity)
	require.Len(t, records, len(want.Events))
	for i, event := range want.Events {
		var got schema.Event
		require.NoError(t, json.Unmarshal(records[len(records)-1-i].AppendJSON(nil, schema.ShapeV1), &got))
		got.Sequence = event.Sequence
		assert.Equal(t, event, got)
	}
}
