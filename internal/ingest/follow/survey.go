package follow

import (
	"cmp"
	"context"
	"log/slog"
	"slices"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/auditlake/auditlake/internal/ledger"
	"github.com/auditlake/auditlake/internal/relay"
	"github.com/auditlake/auditlake/internal/retry"
	"github.com/auditlake/auditlake/schema"
)

// survey is a pass that stores nothing, and finds out whether the rows that it would store have been mirrored under another origin.
//
// There are two signs of that. Another follower may stand at one of the rows, which holds even when the ledger has lost them.
// Or the ledger has, or has erased, one of the first rows of a table, which holds even when the source has lost the later ones.
type survey struct {
	salt   string
	traces map[string]bool
	sample []jsontext.Value
	tables map[string]*surveyed

	// foreign is the verdict, and end the marks after the rows.
	foreign bool
	end     marks
}

// surveyed sums up the rows of a table.
type surveyed struct {
	bound
	sampled int
	// unreached is the most rows that the other follower can have left, and for owners, those whose status may yet change.
	unreached int64
}

// samplePerTable keeps the sample of the five tables that are tailed within [relay.MaxSample].
const samplePerTable = relay.MaxSample / 5

// surveyFrom surveys the rows beyond some marks.
func (f *Follower) surveyFrom(ctx context.Context, from marks) (*survey, error) {
	s := &survey{salt: f.start.Salt, traces: map[string]bool{}, tables: map[string]*surveyed{}, end: from}
	for _, trace := range f.start.Traces {
		s.traces[trace] = true
	}
	dry := &Follower{marks: from, handover: f.handover, start: f.start, clock: f.clock, log: slog.New(slog.DiscardHandler)}
	readErr := f.source.read(ctx, &pass{Follower: dry, cutoff: f.cutoff, survey: s})
	if !s.foreign && len(s.sample) > 0 {
		state, err := f.recall(ctx, relay.Query{Sample: s.sample})
		if err != nil {
			return s, err
		}
		s.foreign = state.Foreign
	}
	if !s.foreign && retry.IsPermanent(readErr) {
		return s, nil // the pass meets that fault too, and stores what it can
	}
	return s, readErr
}

func (s *survey) see(p *pass, from place, r *schema.Record) {
	t := s.tables[from.source()]
	if t == nil {
		t = &surveyed{}
		s.tables[from.source()] = t
	}
	storable := r.OccurredAt >= p.cutoff
	if t.Row = max(t.Row, from.row); r.OccurredAt > max(p.now(), p.start.Now).Add(ledger.MaxFuture) {
		p.marks.noteFuture(r.OccurredAt) // no follower has stored it, and this one comes back for it
		storable = false
	} else {
		t.At = max(t.At, r.OccurredAt)
	}
	if r.Kind.IsLifecycle() {
		if storable && isOpen(r) {
			t.unreached++
		}
		return
	}
	id := cmp.Or(r.EventID, r.DecisionID)
	if s.traces[relay.Digest(s.salt, markOf(from.row, id).String())] {
		// A follower that has handed over may stand at a row that it passed over as far in the future.
		s.foreign, t.unreached = s.foreign || relay.IsRandomID(id) && from.row > p.handover[from.source()].Row, 0
	} else if storable {
		t.unreached++
	}
	sampled := *r
	sampled.EventID = id // a decision has none before it has an origin
	if storable && t.sampled < samplePerTable && relay.IsRandomID(id) && sampled.ValidateMirrored() == nil {
		s.sample, t.sampled = append(s.sample, relay.AppendRecord(nil, *r)), t.sampled+1
	}
}

// isOpen reports whether a scheduled run, task or flow has yet to end.
func isOpen(r *schema.Record) bool {
	return slices.Contains([]schema.Status{"queued", "running", "waiting"}, r.Status) || r.Kind == schema.KindFlow && r.Status == schema.Blocked
}
