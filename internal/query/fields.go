package query

import "github.com/auditlake/auditlake/schema"

// Field is a text column that queries can match.
type Field struct{ column *schema.Column }

// Fields.
var (
	SessionKey  = Field{schema.ColumnNamed("session_key")}
	RunID       = Field{schema.ColumnNamed("run_id")}
	Kind        = Field{schema.ColumnNamed("kind")}
	ContextID   = Field{schema.ColumnNamed("context_id")}
	ExecutionID = Field{schema.ColumnNamed("execution_id")}
)

// inFilter reports whether a part's filter knows the field's values.
func (f Field) inFilter(family schema.Family) bool {
	return f == RunID || f == SessionKey || f == ContextID || f == ExecutionID && family == schema.Executions
}
