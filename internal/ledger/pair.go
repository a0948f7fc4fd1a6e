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
	// since is, for each run of the batch, the time before which the batch can change no finish.
	since map[run]schema.Millis
	// rows are the batch's, and copies of the stored rows that they can affect.
	rows []*schema.Record
	// taken holds the sequences of the starts that earlier finishes have.
	taken map[int64]bool
	// inSight holds the sequences of the rows that were matched.
	inSight map[int64]bool
}

// pair completes the finishes among records that have their sequences, and returns the pairings that those change in stored rows.
func (f *finder) pair(ctx context.Context, v *View, records []*schema.Record) ([]*schema.Record, error) {
	p := &pairer{finder: f, view: v, since: map[run]schema.Millis{}, taken: map[int64]bool{}}
	near := wanted{}
	for _, r := range records {
		if isStart(r) || isFinish(r) {
			key, since := runOf(r), around(r.OccurredAt).From
			p.rows, p.since[key] = append(p.rows, r), min(since, cmp.Or(p.since[key], since))
			near.add(xxhash.Sum64String(key.id), around(r.OccurredAt))
		}
	}
	fresh := len(p.rows)
	read, err := near.parts(ctx, v, schema.Activity, Scope{})
	if err != nil {
		return nil, err
	}
	later, err := p.farParts(ctx, read, p.rows, true)
	if err != nil {
		return nil, err
	}
	read = append(read, later...)
	slices.SortFunc(read, newestFirst)
	if err := p.visit(ctx, v, read, near.keys(), p.gather); err != nil {
		return nil, err
	}
	starts := p.match()
	// Most finishes have found their start by now, so older files are seldom read.
	unsure := slices.DeleteFunc(slices.Clone(p.rows), func(r *schema.Record) bool { return !isFinish(r) || p.isSettled(r, starts[r]) })
	if earlier, err := p.farParts(ctx, read, unsure, false); err != nil {
		return nil, err
	} else if len(earlier) > 0 {
		if err := p.visit(ctx, v, earlier, near.keys(), p.gather); err != nil {
			return nil, err
		}
		starts = p.match()
	}
	var changed []*schema.Record
	for i, r := range p.rows {
		if !isFinish(r) || i >= fresh && !p.mayChange(r, starts[r]) {
			continue
		}
		if pairing := pairingOf(r, starts[r]); i < fresh {
			r.Pair(&pairing)
		} else {
			changed = append(changed, new(pairing))
		}
	}
	slices.SortFunc(changed, BySequence)
	return changed, nil
}

// farParts returns the parts, nearest first, that are not read yet and may have a loose end of a record's run: later or earlier than it.
func (p *pairer) farParts(ctx context.Context, read Parts, records []*schema.Record, later bool) (Parts, error) {
	ends := wanted{}
	for _, r := range records {
		if later {
			ends.add(looseEndHash(r, later), During(r.OccurredAt+1, r.OccurredAt.Add(reach)))
		} else {
			ends.add(looseEndHash(r, later), During(r.OccurredAt.Add(-reach), r.OccurredAt-1))
		}
	}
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
	since, concerned := p.since[runOf(r)]
	switch {
	case !concerned || !isStart(r) && !isFinish(r) || p.taken[r.Sequence]:
	case isFinish(r) && r.OccurredAt < since && !p.fromFormat1(r):
		p.taken[r.StartSequence] = true
	default:
		p.rows = append(p.rows, new(*r))
	}
}

// fromFormat1 reports whether a row was stored before finishes named their starts.
func (p *pairer) fromFormat1(r *schema.Record) bool {
	return r.StartSequence == 0 && r.Sequence <= p.view.Format1Sequence()
}

// match leaves out the starts that are taken, the finishes whose starts are out of sight, and the pairs that are all of format 1.
func (p *pairer) match() map[*schema.Record]*schema.Record {
	p.inSight = map[int64]bool{0: true}
	var format1 []*schema.Record
	for _, r := range p.rows {
		if p.inSight[r.Sequence] = !p.taken[r.Sequence]; p.fromFormat1(r) {
			format1 = append(format1, r)
		}
	}
	settled := map[*schema.Record]bool{}
	for finish, start := range match(format1) {
		settled[finish], settled[start] = true, true
	}
	return match(slices.DeleteFunc(slices.Clone(p.rows), func(r *schema.Record) bool {
		return !p.inSight[r.Sequence] || !p.inSight[r.StartSequence] || settled[r]
	}))
}

// isSettled reports whether no earlier row could give a finish another start.
func (p *pairer) isSettled(finish, start *schema.Record) bool {
	if start == nil {
		return finish.Sequence <= p.view.Heads[schema.Activity] && finish.StartSequence == 0 // it had none before, either
	}
	return start.OccurredAt >= p.since[runOf(start)] && start.ToolCallID == finish.ToolCallID &&
		(finish.ToolCallID != "" || statedTool(start) == statedTool(finish))
}

// mayChange reports whether a stored finish is to get another start.
func (p *pairer) mayChange(finish, start *schema.Record) bool {
	if start == nil {
		return finish.StartSequence != 0 && p.inSight[finish.StartSequence]
	}
	return start.Sequence != finish.StartSequence
}
