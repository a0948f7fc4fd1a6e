package ledger

import (
	"math"

	"github.com/auditlake/auditlake/schema"
)

// Scope selects rows by their times and their sequences. Each range includes both its ends.
type Scope struct {
	From, To    schema.Millis
	First, Last int64
}

// Everything selects every row, whether it has expired or not.
var Everything = During(0, math.MaxInt64)

// During selects the rows of a span of time.
func During(from, to schema.Millis) Scope { return Scope{from, to, 0, math.MaxInt64} }

// Retained selects the rows of a family that are retained now.
func (v *View) Retained(family schema.Family) Scope {
	if !family.Expires() {
		return Everything
	}
	return During(v.Cutoff(), math.MaxInt64)
}

// Meets reports whether a part may hold a row of the scope.
func (s Scope) Meets(p *Part) bool {
	return max(s.From, p.Oldest) <= min(s.To, p.Newest) && max(s.First, p.First) <= min(s.Last, p.Last)
}
