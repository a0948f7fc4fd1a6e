package query

import (
	"context"
	"slices"
	"strings"

	"github.com/auditlake/auditlake/internal/access"
	"github.com/auditlake/auditlake/internal/ledger"
	"github.com/auditlake/auditlake/internal/query/duck"
	"github.com/auditlake/auditlake/schema"
)

// Query selects retained records of one family.
type Query struct {
	Family schema.Family
	// Every condition of All must hold, and one of Any if there are any.
	All, Any []schema.Condition
	// After and Before bound the time, inclusively.
	After, Before *schema.Millis
	// Above and Below bound the sequence, exclusively. Zero is no bound.
	Above, Below int64
	// Limit is the number of newest matches to return. Zero means all.
	Limit int
	// AnyOrder leaves the matches in the order in which they are stored.
	AnyOrder bool
	// Capped looks only at each origin's newest records, up to the family's cap, as OpenClaw's methods do.
	Capped bool

	floors floors
	// shown leaves out the columns that no event shows.
	shown bool
}

// The columns that callers name in conditions.
var (
	Origin      = schema.ColumnNamed("origin")
	RunID       = schema.ColumnNamed("run_id")
	SessionKey  = schema.ColumnNamed("session_key")
	ContextID   = schema.ColumnNamed("context_id")
	ExecutionID = schema.ColumnNamed("execution_id")
	Kind        = schema.ColumnNamed("kind")
)

// Is returns the condition that a column holds one of some values.
func Is(column *schema.Column, values ...string) schema.Condition {
	return schema.Condition{Column: column, Values: values}
}

// NoMessage holds for the activity of runs and tools.
var NoMessage = Is(Kind, string(schema.KindAgentRun), string(schema.KindToolAction))

// Confine adds to some conditions that of the origins that the context is bound to.
func Confine(ctx context.Context, all []schema.Condition) []schema.Condition {
	if origins := access.Origins(ctx); origins != nil {
		return append(slices.Clip(all), Is(Origin, origins...))
	}
	return all
}

// scope confines a query to what its caller may see, and returns those times and sequences. Here retention, the cap and the cursor become bounds.
func (e *Engine) scope(ctx context.Context, v *ledger.View, q *Query) ledger.Scope {
	if q.All = Confine(ctx, q.All); q.Capped {
		q.floors = floorsOf(v, q, e.caps.Of(q.Family))
	}
	scope := v.Retained(q.Family)
	scope.First, scope.Last = max(q.Above+1, q.floors.first()), v.Heads[q.Family]
	if q.Below > 0 {
		scope.Last = min(scope.Last, q.Below-1)
	}
	if q.After != nil {
		scope.From = max(scope.From, *q.After)
	}
	if q.Before != nil {
		scope.To = *q.Before
	}
	return scope
}

// newest completes the start of a statement, up to its FROM clause, so that it finds the query's newest matches in a scope:
//
//	WHERE sequence >= ? AND sequence <= ? AND occurred_at >= ? AND agent_id = ? AND status IN (?, ?)
//	ORDER BY sequence DESC LIMIT ?
//
// Stored turns a value into what the table or the files hold for it.
func (q *Query) newest(s duck.Statement, scope ledger.Scope, limit int, stored func(string) any) duck.Statement {
	s.Add(" WHERE sequence >= ? AND sequence <= ? AND occurred_at >= ?", scope.First, scope.Last, scope.From)
	if q.Before != nil {
		s.Add(" AND occurred_at <= ?", scope.To)
	}
	for _, c := range q.All {
		AddCondition(&s, " AND ", c, stored)
	}
	joint := " AND ("
	for _, c := range q.Any {
		AddCondition(&s, joint, c, stored)
		joint = " OR "
	}
	if len(q.Any) > 0 {
		s.Add(")")
	}
	q.floors.addCondition(&s, scope, stored)
	if !q.AnyOrder {
		s.Add(" ORDER BY sequence DESC")
	}
	if q.Limit > 0 {
		s.Add(" LIMIT ?", int64(limit))
	}
	return s
}

// AddCondition puts only the column's name into the SQL. The values are parameters, and the empty one stands for NULL.
func AddCondition(s *duck.Statement, joint string, c schema.Condition, stored func(string) any) {
	test := " = ?"
	if len(c.Values) > 1 {
		test = " IN (?" + strings.Repeat(", ?", len(c.Values)-1) + ")"
	}
	if slices.Contains(c.Values, "") {
		s.Add(joint+"coalesce("+c.Column.Name+", ?)"+test, stored(""))
	} else {
		s.Add(joint + c.Column.Name + test)
	}
	for _, value := range c.Values {
		s.Args = append(s.Args, stored(value))
	}
}

// AsText is how files hold a value.
func AsText(value string) any { return value }
