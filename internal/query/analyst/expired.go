package analyst

import (
	"context"
	"fmt"

	"github.com/auditlake/auditlake/internal/ledger"
	"github.com/auditlake/auditlake/internal/query/stats"
	"github.com/auditlake/auditlake/schema"
)

// NoteExpired says which part of a range has no rows any more, or returns "".
// The note keeps an answer about the rest from being taken for one about the whole range.
func NoteExpired(ctx context.Context, l *ledger.Ledger, times stats.Range) (string, error) {
	v, err := l.View(ctx)
	if err != nil {
		return "", err
	}
	const counted = "only the rollups view and auditlake stats count them."
	if times.From < v.Cutoff() {
		return fmt.Sprintf("The range begins before the retained rows, which start at %s. Earlier events have expired: %s", v.Cutoff(), counted), nil
	}
	for day := min(times.To, schema.MillisOf(l.Now())).Day(); day.End() >= times.From; day-- {
		if !v.Retains(day.End()) {
			return fmt.Sprintf("The range has days, up to %s, whose events were deleted under a shorter policy: %s", day, counted), nil
		}
	}
	return "", nil
}
