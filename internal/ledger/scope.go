package ledger

import (
	"math"

	"github.com/auditlake/auditlake/internal/ledger/layout"
	"github.com/auditlake/auditlake/schema"
)

// Scope selects rows by their times and their sequences. Each range includes both its ends. The zero value selects no record.
type Scope struct {
	From  schema.Millis `json:"from"`
	To    schema.Millis `json:"to"`
	First int64         `json:"first"`
	Last  int64         `json:"last"`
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
func (s Scope) Meets(p *Part) bool { return s.overlaps(Scope{p.Oldest, p.Newest, p.First, p.Last}) }

func (s Scope) overlaps(other Scope) bool {
	return max(s.From, other.From) <= min(s.To, other.To) && max(s.First, other.First) <= min(s.Last, other.Last)
}

// Above narrows the scope to the sequences after one.
func (s Scope) Above(sequence int64) Scope {
	s.First = max(s.First, sequence+1)
	return s
}

// ScopeOf selects the rows of a day or a month.
func ScopeOf(p layout.Period) Scope { return During(p.Day.Start(), p.End()) }

// Scope selects the rows of the partition's day.
func (p Partition) Scope() Scope { return ScopeOf(layout.Period{Day: p.Day}) }
