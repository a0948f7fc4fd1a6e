package ledger

import (
	"cmp"
	"context"
	"slices"

	"github.com/cespare/xxhash/v2"

	"github.com/auditlake/auditlake/internal/parallel"
	"github.com/auditlake/auditlake/schema"
)

// run is the rows within which starts and finishes are paired: a run's own, or those of its tool calls.
type run struct {
	origin, id string
	kind       schema.Kind
}

func runOf(r *schema.Record) run { return run{r.Origin, lookupKey(r), r.Kind} }

// looseEnds returns the hashes of a part's starts and finishes whose partners are not in it. Only those matter to rows that are far away in time.
func looseEnds(records []*schema.Record) (hashes []uint64) {
	finished := make([]bool, len(records))
	for _, r := range records {
		if !isFinish(r) {
			continue
		}
		if i := indexOf(records, r.StartSequence); i >= 0 {
			finished[i] = true
		} else if hashes = append(hashes, looseEndHash(r, true)); r.StartSequence != 0 {
			hashes = append(hashes, looseEndHash(r, false)) // it shows that its start is taken
		}
	}
	for i, r := range records {
		if isStart(r) && !finished[i] {
			hashes = append(hashes, looseEndHash(r, false))
		}
	}
	return hashes
}

// looseEndHash is in the filter of a part that has a loose end of the record's run which matters to earlier rows, or else to later ones.
func looseEndHash(r *schema.Record, toEarlier bool) uint64 {
	hash := xxhash.Sum64String(lookupKey(r)) ^ xxhash.Sum64String(string(r.Kind))
	if toEarlier {
		return ^hash
	}
	return hash
}

// farRows bounds the rows that are read for the loose ends of one batch, in each direction of time.
const farRows = 1 << 20

// pairer pairs a batch's starts and finishes with each other and with stored ones.
type pairer struct {
	*finder
	view *View
	runs
	// taken holds the sequences of the starts that earlier finishes have.
	taken map[int64]bool
}

// runs holds the runs of a batch in the order in which their rows lie in memory, and by their keys.
type runs struct {
	all   []*runRows
	byKey map[run]*runRows
}

// runRows holds the starts and finishes of one run.
type runRows struct {
	// fresh are the batch's, and stored are copies of the stored rows that those can affect.
	fresh, stored []*schema.Record
	// first and last are the times of the fresh ones.
	first, last schema.Millis
	// changed holds the rows that give stored finishes other starts.
	changed []*schema.Record
}

func runsOf(records []*schema.Record) runs {
	rs := runs{byKey: make(map[run]*runRows, len(records)/4)}
	for _, r := range records {
		if !isStart(r) && !isFinish(r) {
			continue
		}
		key := runOf(r)
		rows := rs.byKey[key]
		if rows == nil {
			rows = &runRows{first: r.OccurredAt}
			rs.all, rs.byKey[key] = append(rs.all, rows), rows
		}
		rows.fresh, rows.first, rows.last = append(rows.fresh, r), min(rows.first, r.OccurredAt), max(rows.last, r.OccurredAt)
	}
	return rs
}

// since is the time before which the batch can change no finish of the run.
func (r *runRows) since() schema.Millis { return around(r.first).From }

// pair completes the finishes among records that have their sequences, and returns the pairings that those change in stored rows.
// It reads the rows that are near the batch or later. Most finishes find their start among those, so older files are seldom read.
func (f *finder) pair(ctx context.Context, v *View, records []*schema.Record) (changed []*schema.Record, err error) {
	p := &pairer{f, v, runsOf(records), map[int64]bool{}}
	near, laterEnds := make(wanted, len(p.all)), make(wanted, len(p.all))
	for _, rows := range p.all {
		near.add(xxhash.Sum64String(lookupKey(rows.fresh[0])), During(rows.since(), around(rows.last).To))
		laterEnds.add(looseEndHash(rows.fresh[0], true), During(rows.first+1, rows.last.Add(reach)))
	}
	read, err := near.parts(ctx, v, schema.Activity, Scope{})
	if err != nil {
		return nil, err
	}
	later, err := p.farParts(ctx, read, laterEnds, true)
	if err != nil {
		return nil, err
	}
	read = append(read, later...)
	slices.SortFunc(read, newestFirst)
	earlierEnds, err := p.matchWith(ctx, read, near)
	if err != nil {
		return nil, err
	}
	earlier, err := p.farParts(ctx, read, earlierEnds, false)
	if err == nil && len(earlier) > 0 {
		_, err = p.matchWith(ctx, earlier, near)
	}
	for _, rows := range p.all {
		changed = append(changed, rows.changed...)
	}
	slices.SortFunc(changed, BySequence)
	return changed, err
}

// farParts returns the parts, nearest first, that are not read yet and may have some loose ends: later or earlier than the batch.
func (p *pairer) farParts(ctx context.Context, read Parts, ends wanted, later bool) (Parts, error) {
	parts, err := searchable(ctx, p.view, schema.Activity, ends.span())
	far := parts.Where(func(part *Part) bool {
		return !slices.ContainsFunc(read, part.isSame) &&
			(part.pairings != nil || ends.mayBeIn(part, false)) // new pairings can make new loose ends
	})
	if slices.SortFunc(far, func(a, b *Part) int { return cmp.Compare(b.Newest, a.Newest) }); later {
		slices.Reverse(far)
	}
	if len(far) == 0 {
		return nil, err
	}
	return parallel.Batches(far, farRows, func(part *Part) int { return part.Rows })[0], err
}

func (p *pairer) gather(r *schema.Record) {
	switch rows := p.byKey[runOf(r)]; {
	case rows == nil || !isStart(r) && !isFinish(r) || p.taken[r.Sequence]:
	case isFinish(r) && r.OccurredAt < rows.since() && !p.fromFormat1(r):
		p.taken[r.StartSequence] = true
	default:
		rows.stored = append(rows.stored, new(*r))
	}
}

// fromFormat1 reports whether a row was stored before finishes named their starts.
func (p *pairer) fromFormat1(r *schema.Record) bool {
	return r.StartSequence == 0 && r.Sequence <= p.view.Format1Sequence()
}

// matchWith adds the rows of some parts, and pairs all anew. It returns the loose ends in earlier rows that could change that.
func (p *pairer) matchWith(ctx context.Context, parts Parts, keys wanted) (wanted, error) {
	if err := p.visit(ctx, p.view, parts, keys.keys(), p.gather); err != nil {
		return nil, err
	}
	earlierEnds := wanted{}
	for _, rows := range p.all {
		rows.changed = nil
		open, inSight := p.openRows(rows.stored)
		settle := func(start, finish *schema.Record) {
			if !p.isSettled(finish, start, rows.since()) {
				earlierEnds.add(looseEndHash(finish, false), During(finish.OccurredAt.Add(-reach), finish.OccurredAt-1))
			}
			switch {
			case finish.Sequence > p.view.Heads[schema.Activity]:
				finish.Pair(pairingOf(finish, start))
			case start != nil && start.Sequence != finish.StartSequence, start == nil && finish.StartSequence != 0 && inSight[finish.StartSequence]:
				rows.changed = append(rows.changed, pairingRow(finish, start))
			}
		}
		for _, r := range append(match(append(rows.stored[:open:open], rows.fresh...), settle), rows.stored[open:]...) {
			if isFinish(r) {
				settle(nil, r)
			}
		}
	}
	return earlierEnds, nil
}

// openRows moves to the front the stored rows that are to be matched, and counts them. It leaves out the starts
// that are taken, the finishes whose starts are out of sight, and the pairs that are all of format 1.
func (p *pairer) openRows(stored []*schema.Record) (open int, inSight map[int64]bool) {
	if len(stored) == 0 {
		return 0, nil
	}
	inSight, settled := map[int64]bool{0: true}, map[*schema.Record]bool{}
	var format1 []*schema.Record
	for _, r := range stored {
		if inSight[r.Sequence] = !p.taken[r.Sequence]; p.fromFormat1(r) {
			format1 = append(format1, r)
		}
	}
	match(format1, func(start, finish *schema.Record) { settled[start], settled[finish] = true, true })
	for i, r := range stored {
		if inSight[r.Sequence] && inSight[r.StartSequence] && !settled[r] {
			stored[open], stored[i] = r, stored[open]
			open++
		}
	}
	return open, inSight
}

// isSettled reports whether no row before a time could give a finish another start.
func (p *pairer) isSettled(finish, start *schema.Record, since schema.Millis) bool {
	if start == nil {
		return finish.Sequence <= p.view.Heads[schema.Activity] && finish.StartSequence == 0 // it had none before, either
	}
	return start.OccurredAt >= since && start.ToolCallID == finish.ToolCallID &&
		(finish.ToolCallID != "" || statedTool(start) == statedTool(finish))
}
