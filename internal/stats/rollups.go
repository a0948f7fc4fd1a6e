package stats

import (
	"context"
	"errors"
	"math"
	"slices"
	"time"

	"github.com/auditlake/auditlake/internal/duck"
	"github.com/auditlake/auditlake/internal/ledger"
	"github.com/auditlake/auditlake/internal/table"
	"github.com/auditlake/auditlake/schema"
)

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
	const hour = schema.Millis(time.Hour / time.Millisecond)
	return Range{r.From - r.From%hour, max(r.To, r.To-r.To%hour+(hour-1))}
}

// Select returns the parts that may have a row in the range.
func (r Range) Select(parts []*ledger.Part) []*ledger.Part {
	return slices.DeleteFunc(slices.Clone(parts), func(p *ledger.Part) bool { return p.Rows == 0 || p.Newest < r.From || p.Oldest > r.To })
}

// Uncounted returns the activity that no stored rollup counts, expired or not.
func Uncounted(v *ledger.View) []*ledger.Part {
	return slices.DeleteFunc(slices.Clone(v.Parts(schema.Activity)), (*ledger.Part).Sealed)
}

// files returns files of rollups that count each record of the hours once.
func files(l *ledger.Ledger, v *ledger.View, hours Range) []duck.File {
	stored := func(ctx context.Context, parts []*ledger.Part) ([]byte, error) { return l.Fetch(ctx, parts[0]) }
	counted := func(ctx context.Context, parts []*ledger.Part) ([]byte, error) {
		activity, err := l.Records(ctx, parts...)
		if err != nil && !Lapsed(v, parts[0], err) {
			return nil, err
		}
		data, _, err := table.Encode(schema.Rollups.Columns(), ledger.Rollup(activity), "")
		return data, err
	}
	return append(duck.Files(hours.Select(v.Rollups()), stored), duck.Files(hours.Select(Uncounted(v)), counted)...)
}

// Lapsed reports whether err only means that lifecycle rules removed an expired part before any maintenance counted it.
func Lapsed(v *ledger.View, p *ledger.Part, err error) bool {
	damage, is := errors.AsType[*ledger.DamageError](err)
	return is && damage.Missing() && p.Family.Expires() && p.Day.End() < v.Cutoff()
}
