package query

import "github.com/auditlake/auditlake/schema"

// Field is a text column that queries can match.
type Field struct{ column *schema.Column }

// Fields.
var (
	AgentID     = Field{schema.ColumnNamed("agent_id")}
	SessionKey  = Field{schema.ColumnNamed("session_key")}
	RunID       = Field{schema.ColumnNamed("run_id")}
	Kind        = Field{schema.ColumnNamed("kind")}
	Status      = Field{schema.ColumnNamed("status")}
	Direction   = Field{schema.ColumnNamed("direction")}
	Channel     = Field{schema.ColumnNamed("channel")}
	ToolName    = Field{schema.ColumnNamed("tool_name")}
	ErrorCode   = Field{schema.ColumnNamed("error_code")}
	Origin      = Field{schema.ColumnNamed("origin")}
	ContextID   = Field{schema.ColumnNamed("context_id")}
	ExecutionID = Field{schema.ColumnNamed("execution_id")}
)

// inFilter reports whether a part's filter knows the field's values.
func (f Field) inFilter(family schema.Family) bool {
	return f == RunID || f == SessionKey || f == ContextID || f == ExecutionID && family == schema.Executions
}
