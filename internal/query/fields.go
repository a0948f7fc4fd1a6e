package query

import (
	"slices"

	"github.com/auditlake/auditlake/schema"
)

// Field is a text column that queries can match.
type Field string

// Fields.
const (
	AgentID     Field = "agent_id"
	SessionKey  Field = "session_key"
	RunID       Field = "run_id"
	Kind        Field = "kind"
	Status      Field = "status"
	Direction   Field = "direction"
	Channel     Field = "channel"
	ToolName    Field = "tool_name"
	ErrorCode   Field = "error_code"
	Origin      Field = "origin"
	ContextID   Field = "context_id"
	ExecutionID Field = "execution_id"
)

// fields lists what can be matched in each family.
var fields = map[schema.Family][]Field{
	schema.Activity:   {AgentID, SessionKey, RunID, Kind, Status, Direction, Channel, ToolName, ErrorCode, Origin, ContextID},
	schema.Executions: {RunID, ExecutionID},
	schema.Progress:   {RunID, ContextID},
	schema.Decisions:  {RunID, ContextID},
}

// inFilter reports whether a part's filter knows the field's values.
func (f Field) inFilter(family schema.Family) bool {
	return slices.Contains([]Field{RunID, SessionKey, ContextID}, f) || f == ExecutionID && family == schema.Executions
}
