package ledger

import (
	"slices"

	"github.com/auditlake/auditlake/schema"
)

// Days is a set of days, as ascending runs.
type Days []DayRun

// DayRun is the days from First to Last.
type DayRun struct {
	First schema.Day `json:"first"`
	Last  schema.Day `json:"last"`
}

// Has reports whether the day is in the set.
func (s Days) Has(d schema.Day) bool {
	return slices.ContainsFunc(s, func(run DayRun) bool { return run.First <= d && d <= run.Last })
}

// With returns the union, and leaves both sets as they are.
func (s Days) With(more ...DayRun) (union Days) {
	all := slices.Concat(s, more)
	slices.SortFunc(all, func(a, b DayRun) int { return int(a.First - b.First) })
	for _, run := range all {
		if last := len(union) - 1; last >= 0 && run.First <= union[last].Last+1 {
			union[last].Last = max(union[last].Last, run.Last)
		} else {
			union = append(union, run)
		}
	}
	return union
}

// Before returns the days of the set that are earlier than a day.
func (s Days) Before(end schema.Day) Days { return s.Common(Days{{0, end - 1}}) }

// Common returns the days that are in both sets.
func (s Days) Common(other Days) (both Days) {
	for _, a := range s {
		for _, b := range other {
			if run := (DayRun{max(a.First, b.First), min(a.Last, b.Last)}); run.First <= run.Last {
				both = append(both, run)
			}
		}
	}
	return both
}

// Days returns the days of the parts.
func (parts Parts) Days() Days {
	runs := make([]DayRun, len(parts))
	for i, p := range parts {
		runs[i] = DayRun{p.Day, p.Day}
	}
	return Days{}.With(runs...)
}
