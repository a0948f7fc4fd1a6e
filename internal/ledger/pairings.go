package ledger

import (
	"context"
	"crypto/sha256"
	"maps"
	"slices"

	"github.com/auditlake/auditlake/schema"
)

// pairingFamily marks the rows of a commit that give stored finishes other starts. They are written into
// those finishes' files and then gone. No hash covers them, since they follow from the rows that one does cover.
const pairingFamily schema.Family = "pairings"

// pairingOf returns what a finish can take from its start, which may be nil.
func pairingOf(finish, start *schema.Record) *schema.Record {
	pairing := &schema.Record{Family: pairingFamily, Event: schema.Event{Sequence: finish.Sequence, OccurredAt: finish.OccurredAt}}
	if start != nil {
		pairing.StartSequence, pairing.ToolName, pairing.AgentID = start.Sequence, start.ToolName, start.AgentID
		pairing.DurationMs = new(int64(max(0, finish.OccurredAt-start.OccurredAt)))
	}
	return pairing
}

// pairings holds the latest pairing of some finishes, by their sequences.
type pairings map[int64]*schema.Record

// applyTo returns the records with their pairings, and changes none of them.
func (ps pairings) applyTo(records []*schema.Record) []*schema.Record {
	records = slices.Clone(records)
	for i, r := range records {
		if pairing := ps[r.Sequence]; pairing != nil && isFinish(r) {
			records[i] = new(*r)
			records[i].Pair(pairing)
		}
	}
	return records
}

// loggedPairings are those of one commit that is not compacted yet.
type loggedPairings struct {
	commit  int64
	records []*schema.Record
}

// withPairings returns, for each part that the log has new pairings for, the part as it is to be read.
func (v *View) withPairings() map[*Part]*Part {
	if len(v.pairings) == 0 {
		return nil
	}
	days, byPart := groupParts(slices.Concat(v.files, v.logged)), map[*Part]pairings{}
	for _, logged := range v.pairings {
		for _, pairing := range logged.records {
			for _, p := range days[Partition{schema.Activity, pairing.OccurredAt.Day()}] {
				if p.First > pairing.Sequence || pairing.Sequence > p.Last {
					continue
				}
				if byPart[p] == nil {
					byPart[p] = pairings{}
				}
				byPart[p][pairing.Sequence] = pairing
			}
		}
	}
	paired := make(map[*Part]*Part, len(byPart))
	for p, ps := range byPart {
		paired[p] = p.with(ps)
	}
	return paired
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

// correction returns the rollups that a sealed file's new pairings will add once they are written into it.
func (p *Part) correction() *Part {
	return &Part{
		Span: Span{Partition: Partition{schema.Rollups, p.Day}, Rows: len(p.pairings)},
		Key:  p.Key, Hash: sha256.Sum256(p.Hash[:]), Oldest: hourOf(p.Oldest), Newest: p.Newest,
		original: p.original, pairings: p.pairings,
	}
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
func (v *View) WithFinishes(_ context.Context, from, to schema.Millis) ([]*Part, schema.Millis, error) {
	if from > to {
		return nil, from, nil
	}
	times := interval{max(around(from).from, v.Cutoff()), to}
	within := where(v.all(schema.Activity), times.meets)
	return where(v.all(schema.Activity), func(p *Part) bool {
		unnamed := p.First <= v.Format1Sequence() && p.Day-1 <= min(to, schema.MaxSafeInteger).Day() // format 1 does not say where its starts are
		return times.meets(p) || p.Oldest > to && (unnamed || slices.ContainsFunc(within, func(q *Part) bool {
			return q.First <= p.OuterStarts.Last && p.OuterStarts.First <= q.Last
		}))
	}), times.from, nil
}
