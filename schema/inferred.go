package schema

import "cmp"

// UnknownName stands for an agent or a tool that an event did not name.
const UnknownName = "unknown"

// Inferred is the set of fields that a finish takes from its start, because it did not state them.
type Inferred int64

// The fields.
const (
	InferredDuration Inferred = 1 << iota
	InferredTool
	InferredAgent
)

// Pairing is what a finish can take from its start. The zero value is that of a finish without one.
type Pairing struct {
	StartSequence     int64
	DurationMs        *int64
	ToolName, AgentID string
}

// Pair gives a finish the start sequence of a pairing, and of its duration, tool and agent those that the finish did not state.
func (r *Record) Pair(pairing Pairing) {
	r.StartSequence = pairing.StartSequence
	if r.DurationMs == nil || r.Inferred&InferredDuration != 0 {
		if r.DurationMs, r.Inferred = pairing.DurationMs, r.Inferred|InferredDuration; r.DurationMs == nil {
			r.Inferred &^= InferredDuration
		}
	}
	if r.Inferred&InferredTool != 0 {
		r.ToolName = cmp.Or(pairing.ToolName, UnknownName)
	}
	if r.Inferred&InferredAgent != 0 {
		r.AgentID = cmp.Or(pairing.AgentID, UnknownName)
	}
}

// Stated returns the record as its source stated it, which no later row changes.
func (r *Record) Stated() Record {
	stated := *r
	stated.Pair(Pairing{})
	stated.Inferred = 0
	return stated
}
