package stats

import (
	"math"
	"slices"
	"time"

	"github.com/auditlake/auditlake/internal/ledger"
	"github.com/auditlake/auditlake/schema"
)

const hour = schema.Millis(time.Hour / time.Millisecond)

// Range is a span of time that includes both its ends.
type Range struct{ From, To schema.Millis }

// RangeOf returns the range between two optional bounds.
func RangeOf(after, before *schema.Millis) Range {
	r := Range{0, math.MaxInt64}
	if after != nil {
		r.From = *after
	}
	if before != nil {
		r.To = *before
	}
	return r
}

// Hours returns the whole hours that the range touches.
func (r Range) Hours() Range {
	return Range{r.From - r.From%hour, max(r.To, r.To-r.To%hour+(hour-1))}
}

// wholeHours returns the hours that lie wholly in the range. If there is none, it ends before it begins.
func (r Range) wholeHours() Range {
	return Range{r.From + (hour-r.From%hour)%hour, r.To - (r.To%hour+1)%hour}
}

// countable widens each end that cuts an hour in which the range needs rows that are not retained, as only that hour's rollups are left.
func (r Range) countable(retains func(schema.Millis) bool) Range {
	hours := r.Hours()
	if !retains(r.From) {
		r.From = hours.From
	}
	if !retains(max(r.From, r.To-r.To%hour)) {
		r.To = hours.To
	}
	return r
}

// Scope selects the rows of the range.
func (r Range) Scope() ledger.Scope { return ledger.During(r.From, r.To) }

// Select returns the parts that may have a row in the range.
func (r Range) Select(parts []*ledger.Part) []*ledger.Part {
	return slices.DeleteFunc(slices.Clone(parts), func(p *ledger.Part) bool { return !r.overlaps(p) })
}

func (r Range) overlaps(p *ledger.Part) bool {
	return p.Rows > 0 && max(r.From, p.Oldest) <= min(r.To, p.Newest)
}
