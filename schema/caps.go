package schema

// Caps holds how many of each origin's newest records of a family OpenClaw's methods show.
type Caps struct{ Activity, Executions, Progress, Decisions int64 }

// DefaultCaps are OpenClaw's.
var DefaultCaps = Caps{Activity: 100_000, Executions: 100_000, Progress: 200_000, Decisions: 250_000}

// Of returns the cap of a family of audit records.
func (c Caps) Of(family Family) int64 {
	switch family {
	case Executions:
		return c.Executions
	case Progress:
		return c.Progress
	case Decisions:
		return c.Decisions
	default:
		return c.Activity
	}
}
