package wire

import (
	"slices"

	"github.com/auditlake/auditlake/schema"
)

// Scope is a right that a token grants.
type Scope string

// The scopes. Neither implies the other.
const (
	ScopeRead   Scope = "operator.read"
	ScopeRecord Scope = "audit.record"
)

// ScopeOf returns the scope that a method needs.
func ScopeOf(method string) Scope {
	if slices.Contains(schema.RecordMethods, method) {
		return ScopeRecord
	}
	return ScopeRead
}
