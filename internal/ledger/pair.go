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
	runs map[run]*runRows
	// taken holds the sequences of the starts that earlier finishes have, and inSight those of the other stored rows that were read.
	taken, inSight map[int64]bool
	// starts holds the start of each finish that has one.
	starts map[*schema.Record]*schema.Record
}

// runRows holds the starts and finishes of one run.
type runRows struct {
	// fresh are the batch's, and stored are copies of the stored rows that those can affect.
	fresh, stored []*schema.Record
	// first and last are the times of the fresh ones.
	first, last schema.Millis
}

func byRun(records []*schema.Record) map[run]*runRows {
	runs := map[run]*runRows{}
	for _, r := range records {
		if !isStart(r) && !isFinish(r) {
			continue
		}
		key := runOf(r)
		rows := runs[key]
		if rows == nil {
			rows = &runRows{first: r.OccurredAt}
			runs[key] = rows
		}
		rows.fresh, rows.first, rows.last = append(rows.fresh, r), min(rows.first, r.OccurredAt), max(rows.last, r.OccurredAt)
	}
	return runs
}

// since is the time before which the batch can change no finish of the run.
func (r *runRows) since() schema.Millis { return around(r.first).From }

// pair completes the finishes among records that have their sequences, and returns the pairings that those change in stored rows.
func (f *finder) pair(ctx context.Context, v *View, records []*schema.Record) ([]*schema.Record, error) {
	p := &pairer{finder: f, view: v, runs: byRun(records), taken: map[int64]bool{}, starts: make(map[*schema.Record]*schema.Record, len(records)/2)}
	if err := p.readAndMatch(ctx); err != nil {
		return nil, err
	}
	var changed []*schema.Record
	for _, rows := range p.runs {
		for _, r := range rows.fresh {
			if isFinish(r) {
				pairing := pairingOf(r, p.starts[r])
				r.Pair(&pairing)
			}
		}
		for _, r := range rows.stored {
			if isFinish(r) && p.mayChange(r, p.starts[r]) {
				changed = append(changed, new(pairingOf(r, p.starts[r])))
			}
		}
	}
	slices.SortFunc(changed, BySequence)
	return changed, nil
}

// readAndMatch reads the rows that are near the batch or later. Most finishes find their start among those, so older files are seldom read.
func (p *pairer) readAndMatch(ctx context.Context) error {
	near, laterEnds, earlierEnds := wanted{}, wanted{}, wanted{}
	for key, rows := range p.runs {
		near.add(xxhash.Sum64String(key.id), During(rows.since(), around(rows.last).To))
		laterEnds.add(looseEndHash(rows.fresh[0], true), During(rows.first+1, rows.last.Add(reach)))
	}
	read, err := near.parts(ctx, p.view, schema.Activity, Scope{})
	if err != nil {
		return err
	}
	later, err := p.farParts(ctx, read, laterEnds, true)
	if err != nil {
		return err
	}
	read = append(read, later...)
	slices.SortFunc(read, newestFirst)
	if err := p.matchWith(ctx, read, near); err != nil {
		return err
	}
	for _, rows := range p.runs {
		for _, r := range slices.Concat(rows.fresh, rows.stored) {
			if isFinish(r) && !p.isSettled(r, p.starts[r], rows.since()) {
				earlierEnds.add(looseEndHash(r, false), During(r.OccurredAt.Add(-reach), r.OccurredAt-1))
			}
		}
	}
	earlier, err := p.farParts(ctx, read, earlierEnds, false)
	if err != nil || len(earlier) == 0 {
		return err
	}
	return p.matchWith(ctx, earlier, near)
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
	switch rows := p.runs[runOf(r)]; {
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

// matchWith adds the rows of some parts, and matches all anew. It leaves out the starts
// that are taken, the finishes whose starts are out of sight, and the pairs that are all of format 1.
func (p *pairer) matchWith(ctx context.Context, parts Parts, keys wanted) error {
	if err := p.visit(ctx, p.view, parts, keys.keys(), p.gather); err != nil {
		return err
	}
	clear(p.starts)
	p.inSight = map[int64]bool{0: true}
	settled := map[*schema.Record]bool{}
	for _, rows := range p.runs {
		var format1 []*schema.Record
		for _, r := range rows.stored {
			if p.inSight[r.Sequence] = !p.taken[r.Sequence]; p.fromFormat1(r) {
				format1 = append(format1, r)
			}
		}
		match(format1, func(start, finish *schema.Record) { settled[start], settled[finish] = true, true })
		open := slices.DeleteFunc(slices.Clone(rows.stored), func(r *schema.Record) bool {
			return !p.inSight[r.Sequence] || !p.inSight[r.StartSequence] || settled[r]
		})
		match(append(open, rows.fresh...), func(start, finish *schema.Record) { p.starts[finish] = start })
	}
	return nil
}

// isSettled reports whether no row before a time could give a finish another start.
func (p *pairer) isSettled(finish, start *schema.Record, since schema.Millis) bool {
	if start == nil {
		return finish.Sequence <= p.view.Heads[schema.Activity] && finish.StartSequence == 0 // it had none before, either
	}
	return start.OccurredAt >= since && start.ToolCallID == finish.ToolCallID &&
		(finish.ToolCallID != "" || statedTool(start) == statedTool(finish))
}

// mayChange reports whether a stored finish is to get another start.
func (p *pairer) mayChange(finish, start *schema.Record) bool {
	if start == nil {
		return finish.StartSequence != 0 && p.inSight[finish.StartSequence]
	}
	return start.Sequence != finish.StartSequence
}
