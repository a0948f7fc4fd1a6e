package ledger

import (
	"context"
	"crypto/sha256"
	"maps"
	"slices"
	"sync"

	"github.com/auditlake/auditlake/schema"
)

// pairingFamily marks the rows of a commit that give stored finishes other starts. They are written into
// those finishes' files and then gone. No hash covers them, since they follow from the rows that one does cover.
const pairingFamily schema.Family = "pairings"

// pairingOf returns what a finish can take from its start, which may be nil.
func pairingOf(finish, start *schema.Record) schema.Pairing {
	if start == nil {
		return schema.Pairing{}
	}
	duration := int64(max(0, finish.OccurredAt-start.OccurredAt))
	return schema.Pairing{StartSequence: start.Sequence, DurationMs: &duration, ToolName: start.ToolName, AgentID: start.AgentID}
}

// pairingRow returns the row that gives a stored finish another start.
func pairingRow(finish, start *schema.Record) *schema.Record {
	p := pairingOf(finish, start)
	return &schema.Record{Family: pairingFamily, Event: schema.Event{
		Sequence: finish.Sequence, OccurredAt: finish.OccurredAt,
		StartSequence: p.StartSequence, DurationMs: p.DurationMs, ToolName: p.ToolName, AgentID: p.AgentID,
	}}
}

// pairings holds the latest such row of some finishes, by their sequences.
type pairings map[int64]*schema.Record

// applyTo returns the records with their pairings, and changes none of them.
func (ps pairings) applyTo(records []*schema.Record) []*schema.Record {
	records = slices.Clone(records)
	for i, r := range records {
		if row := ps[r.Sequence]; row != nil && isFinish(r) {
			records[i] = new(*r)
			records[i].Pair(schema.Pairing{StartSequence: row.StartSequence, DurationMs: row.DurationMs, ToolName: row.ToolName, AgentID: row.AgentID})
		}
	}
	return records
}

// loggedPairings holds the pairings of the commits that are not compacted yet. Nil holds none.
type loggedPairings struct {
	byCommit map[int64][]*schema.Record
	// applied remembers what they make of a part.
	applied sync.Map
}

func (l *loggedPairings) with(commit int64, records []*schema.Record) *loggedPairings {
	if len(records) == 0 {
		return l
	}
	more := &loggedPairings{byCommit: map[int64][]*schema.Record{commit: records}}
	if l != nil {
		maps.Copy(more.byCommit, l.byCommit)
	}
	return more
}

// of returns the pairings of some commits.
func (l *loggedPairings) of(commits []int64) (kept *loggedPairings) {
	for _, commit := range commits {
		if l != nil {
			kept = kept.with(commit, l.byCommit[commit])
		}
	}
	return kept
}

// all yields the earlier pairings first.
func (l *loggedPairings) all(yield func(*schema.Record) bool) {
	for _, commit := range slices.Sorted(maps.Keys(l.byCommit)) {
		for _, pairing := range l.byCommit[commit] {
			if !yield(pairing) {
				return
			}
		}
	}
}

// applyTo returns a part as it is to be read.
func (l *loggedPairings) applyTo(p *Part) *Part {
	if l == nil || p.Family != schema.Activity {
		return p
	} else if known, found := l.applied.Load(p); found {
		return known.(*Part)
	}
	paired, ps := p, pairings{}
	for pairing := range l.all {
		if pairing.OccurredAt.Day() == p.Day && p.First <= pairing.Sequence && pairing.Sequence <= p.Last {
			ps[pairing.Sequence] = pairing
		}
	}
	if len(ps) > 0 {
		paired = p.with(ps)
	}
	l.applied.Store(p, paired)
	return paired
}

// newlyPaired returns the files of a scope that the log has new pairings for.
func (v *View) newlyPaired(ctx context.Context, scope Scope) (Parts, error) {
	if v.pairings == nil {
		return nil, nil
	}
	var changed Sequences
	for pairing := range v.pairings.all {
		changed = changed.with(pairing.Sequence)
	}
	parts, err := v.Parts(ctx, schema.Activity, Scope{scope.From, scope.To, changed.First, changed.Last})
	return parts.Where((*Part).Derived), err
}

func (p *Part) with(ps pairings) *Part {
	paired, content := *p, p.Hash[:]
	for _, sequence := range slices.Sorted(maps.Keys(ps)) {
		content = appendNumber(appendNumber(content, sequence), ps[sequence].StartSequence)
		if start := ps[sequence].StartSequence; start != 0 {
			paired.OuterStarts = paired.OuterStarts.with(start)
		}
	}
	if paired.Hash, paired.pairings = sha256.Sum256(content), ps; p.InLog() {
		paired.records = ps.applyTo(p.records)
	} else {
		paired.original = p
	}
	return &paired
}

// derive returns the rows of a part that is [Part.Derived].
func (l *Ledger) derive(ctx context.Context, p *Part) ([]*schema.Record, error) {
	before, err := l.Records(ctx, p.original)
	after := p.pairings.applyTo(before)
	if p.Family == schema.Rollups {
		return recount(after, before), err
	}
	return after, err
}

// WithFinishes returns the parts that hold the activity of a range, or the finish of a run or a call
// that starts in it. No such finish is dated before the time that it also returns.
func (v *View) WithFinishes(ctx context.Context, from, to schema.Millis) (Parts, schema.Millis, error) {
	if from > to {
		return nil, from, nil
	}
	times := During(max(around(from).From, v.Cutoff()), to)
	parts, err := v.Parts(ctx, schema.Activity, During(times.From, Everything.To))
	within := parts.Where(times.Meets)
	return parts.Where(func(p *Part) bool {
		unnamed := p.First <= v.Format1Sequence() && p.Day-1 <= min(to, schema.MaxSafeInteger).Day() // format 1 does not say where its starts are
		return times.Meets(p) || unnamed || slices.ContainsFunc(within, func(q *Part) bool {
			return q.First <= p.OuterStarts.Last && p.OuterStarts.First <= q.Last
		})
	}), times.From, err
}
