package follow

import (
	"cmp"
	"context"
	"fmt"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/auditlake/auditlake/schema"
)

// table says how a table of OpenClaw's becomes records. The tables also hold
// prompts, commands and tokens: what selects does not name is never fetched.
type table struct {
	name   string
	family schema.Family
	kind   schema.Kind
	// sequenced tables never reuse a rowid.
	sequenced bool
	joins     []join
	// needs lists the columns without which no row could be mirrored. The table itself is t.
	needs string
	// selects returns the fields that fill r.
	selects func(columns scope, r *row) []field
	// finish, if set, completes a row's record, and reports whether there is one to store.
	finish func(p *pass, from place, r *row) bool
}

// row is a record as it was selected, with what else is needed to finish it.
type row struct {
	rowid int64
	schema.Record
	approval
	// pending rows will change.
	pending bool
	// blocked is the outcome of a task, and miscounted says that a context does not have its stated size.
	blocked, miscounted bool
	// err is set if a value has the wrong type.
	err error
}

func (r *row) mark() mark { return markOf(r.rowid, cmp.Or(r.EventID, r.DecisionID)) }

func (t *table) add(ctx context.Context, p *pass, r *row) error {
	from := place{t.name, r.rowid}
	r.Family, r.Kind = t.family, cmp.Or(t.kind, r.Kind)
	if t.finish != nil && !t.finish(p, from, r) {
		return nil
	}
	return p.add(ctx, from, &r.Record, r.err)
}

// tailed lists the tables that are read from a mark on. Contexts come before what refers to them.
var tailed = []*table{contexts, events, progress, approvals, facts}

const eventNeeds = "t.source_sequence, t.occurred_at, t.action, t.actor_type, t.actor_id, t.agent_id, t.run_id"

// eventFields are those that events and progress share.
func eventFields(r *row) []field {
	return []field{
		integer("t.source_sequence", &r.SourceSequence),
		integer("t.occurred_at", &r.OccurredAt),
		text("t.action", &r.Action),
		text("t.actor_type", &r.Actor.Type),
		text("t.actor_id", &r.Actor.ID),
		text("t.agent_id", &r.AgentID),
		text("t.run_id", &r.RunID),
		text("t.channel", &r.Channel),
		text("t.conversation_kind", &r.ConversationKind),
		nullable("t.duration_ms", &r.DurationMs),
		text("t.account_ref", &r.AccountRef),
		text("t.conversation_ref", &r.ConversationRef),
		text("t.target_ref", &r.TargetRef),
	}
}

func bindingFields(alias string, r *row) []field {
	return []field{text(alias+".context_id", &r.ContextID), text(alias+".execution_id", &r.ExecutionID)}
}

var events = &table{
	name: "audit_events", family: schema.Activity, sequenced: true,
	joins: []join{{"LEFT JOIN", "outbound_message_execution_bindings", "b", "t.direction = 'outbound' AND b.event_id = t.event_id AND b.run_id = t.run_id"}},
	needs: eventNeeds + ", t.event_id, t.status",
	selects: func(_ scope, r *row) []field {
		return append(append(eventFields(r), bindingFields("b", r)...),
			text("t.event_id", &r.EventID),
			text("t.kind", &r.Kind),
			text("t.status", &r.Status),
			text("t.error_code", &r.ErrorCode),
			text("t.session_key", &r.SessionKey),
			text("t.session_id", &r.SessionID),
			text("t.tool_call_id", &r.ToolCallID),
			text("t.tool_name", &r.ToolName),
			text("t.direction", &r.Direction),
			text("t.message_outcome", &r.Outcome),
			text("t.reason_code", &r.ReasonCode),
			text("t.delivery_kind", &r.DeliveryKind),
			text("t.failure_stage", &r.FailureStage),
			nullable("t.result_count", &r.ResultCount),
			text("t.message_ref", &r.MessageRef),
		)
	},
}

var progress = &table{
	name: "outbound_message_progress", family: schema.Progress, sequenced: true,
	needs: eventNeeds + ", t.progress_id, t.channel, t.conversation_kind",
	selects: func(_ scope, r *row) []field {
		return append(append(eventFields(r), bindingFields("t", r)...), text("t.progress_id", &r.EventID), text("t.outcome", &r.Outcome))
	},
}

// mostContextBytes leaves room for members of a newer OpenClaw, which are not stored.
const mostContextBytes = 4 * schema.MaxContextBytes

var contexts = &table{
	name: "execution_identity_contexts", family: schema.Executions,
	needs: "t.context_id, t.execution_id, t.run_id, t.created_at, t.context_json",
	selects: func(_ scope, r *row) []field {
		return append(bindingFields("t", r),
			text("t.execution_id", &r.EventID),
			text("t.run_id", &r.RunID),
			integer("t.created_at", &r.OccurredAt),
			text("t.coverage_state", &r.Coverage),
			test("t.context_bytes IS NOT octet_length(t.context_json)", &r.miscounted),
			text(fmt.Sprintf("iif(octet_length(t.context_json) <= %d, CAST(t.context_json AS TEXT), NULL)", mostContextBytes), &r.Context),
		)
	},
	finish: func(p *pass, from place, r *row) bool {
		if x, known, err := schema.ParseMirroredContext(r.Context); err == nil && isSoundContext(x, r) {
			r.Context, r.AgentID, r.Coverage = known, x.AgentPrincipal.PrincipalRef, x.CoverageState
		} else {
			// The cause is not logged, as it may name a member that is someone's text.
			p.log.Warn("a corrupt context is mirrored without its content", "table", from.table, "row", from.row)
			r.Context = ""
		}
		return true
	},
}

// isSoundContext applies OpenClaw's test of a stored context.
func isSoundContext(x *schema.ExecutionContext, r *row) bool {
	// Format spells JSON as JavaScript does, and keeps the order of members.
	respelled := jsontext.Value(r.Context)
	return !r.miscounted && respelled.Format() == nil && string(respelled) == r.Context &&
		[3]string{x.ContextID, x.ExecutionID, x.RunID} == [3]string{r.ContextID, r.ExecutionID, r.RunID} &&
		x.CreatedAt == r.OccurredAt && (r.Coverage == "" || x.CoverageState == r.Coverage)
}

var facts = &table{
	name: "execution_decision_facts", family: schema.Decisions, kind: schema.KindFact,
	needs: "t.receipt_id, t.context_id, t.execution_id, t.run_id, t.occurred_at",
	selects: func(_ scope, r *row) []field {
		return append(bindingFields("t", r),
			text("t.receipt_id", &r.DecisionID),
			text("t.run_id", &r.RunID),
			integer("t.occurred_at", &r.OccurredAt),
			text("t.action_family", &r.Subject),
			text("t.decision_outcome", &r.Outcome),
			text("t.reason_code", &r.ReasonCode),
			text("t.coverage_state", &r.Coverage),
		)
	},
	finish: func(_ *pass, _ place, r *row) bool {
		r.Outcome, r.Coverage = cmp.Or(r.Outcome, schema.OutcomeUnknown), cmp.Or(r.Coverage, schema.CoverageUnknown)
		return true
	},
}
