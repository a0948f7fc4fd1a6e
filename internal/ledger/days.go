package ledger

import (
	"slices"

	"github.com/auditlake/auditlake/schema"
)

// Days is a set of days, as ascending runs.
type Days []dayRun

type dayRun struct {
	First schema.Day `json:"first"`
	Last  schema.Day `json:"last"`
}

// Has reports whether the day is in the set.
func (s Days) Has(d schema.Day) bool {
	return slices.ContainsFunc(s, func(run dayRun) bool { return run.First <= d && d <= run.Last })
}

// with returns the union, and leaves both sets as they are.
func (s Days) with(more ...dayRun) (union Days) {
	all := slices.Concat(s, more)
	slices.SortFunc(all, func(a, b dayRun) int { return int(a.First - b.First) })
	for _, run := range all {
		if last := len(union) - 1; last >= 0 && run.First <= union[last].Last+1 {
			union[last].Last = max(union[last].Last, run.Last)
		} else {
			union = append(union, run)
		}
	}
	return union
}

// before returns the days of the set that are earlier than a day.
func (s Days) before(end schema.Day) Days { return s.common(Days{{0, end - 1}}) }

// common returns the days that are in both sets.
func (s Days) common(other Days) (both Days) {
	for _, a := range s {
		for _, b := range other {
			if run := (dayRun{max(a.First, b.First), min(a.Last, b.Last)}); run.First <= run.Last {
				both = append(both, run)
			}
		}
	}
	return both
}

func daysOf(parts []*Part) Days {
	runs := make([]dayRun, len(parts))
	for i, p := range parts {
		runs[i] = dayRun{p.Day, p.Day}
	}
	return Days{}.with(runs...)
}
