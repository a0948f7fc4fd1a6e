package ledger

import (
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	"github.com/auditlake/auditlake/schema"
)

const (
	// The log is folded into files after this many commits or rows, which bounds what a cold reader fetches from it.
	foldAfterCommits = 32
	foldAfterRows    = 2 * MaxBatch
	// A day's rows are published once there are fullRows of them, and no file is merged past twice that.
	fullRows = 32_768
	// An open file of fewer rows than this is always merged with new ones.
	smallRows = 2048
	// closeAfter is how long a day is left open for rows that are on their way.
	closeAfter = 5 * time.Minute
	// openAfter is more than the clock skew that S3 tolerates. Lifecycle rules
	// count from a file's creation, so none may be published before its day begins.
	openAfter = 20 * time.Minute
)

// dueToFold is true for one commit in a row of them, so that one of many writers folds.
func (v *View) dueToFold() bool {
	return v.logIsFull() || (v.Number-v.Generation)%foldAfterCommits == 0
}

func (v *View) logIsFull() bool {
	rows := 0
	for _, p := range v.unfolded {
		if rows += p.Rows; p.Family == schema.Admin {
			return true // admin records outlive the log, so they do not wait in it
		}
	}
	return rows >= foldAfterRows
}

// Upkeep folds the log if a commit of this process has made that due, and otherwise makes no request.
func (l *Ledger) Upkeep(ctx context.Context) error {
	due, v := l.foldDue.Swap(0), l.cached()
	if due == 0 || v.Generation > due && !v.logIsFull() {
		return nil
	}
	_, err := l.tidy(ctx, pass{})
	if errors.Is(err, errOvertaken) {
		return nil // whoever came first has done the work
	}
	return err
}

// Checkpoint folds the log, publishes what is due and writes a checkpoint. It only reads and creates objects.
func (l *Ledger) Checkpoint(ctx context.Context) error {
	_, err := l.tidy(ctx, pass{thorough: true})
	return err
}

// pass says how far a fold goes.
type pass struct {
	// thorough insists on finishing, and publishes past days although late rows are still arriving.
	thorough bool
	// mayOverwrite finishes erasures, which only maintenance has the right to.
	mayOverwrite bool
}

// tidy returns the number of files that it published.
func (l *Ledger) tidy(ctx context.Context, how pass) (published int, err error) {
	if err := l.folding.Acquire(ctx, 1); err != nil {
		return 0, err
	}
	defer l.folding.Release(1)
	once := func(v *View) (err error) {
		f := &folder{Ledger: l, pass: how, staged: map[Hash][]byte{}}
		if v, err = f.fold(ctx, v); err == nil {
			v, err = f.publish(ctx, v)
		}
		if err != nil {
			return err
		}
		published += f.published
		return l.saveCheckpoint(ctx, v)
	}
	if how.thorough {
		err = l.insist(ctx, once)
	} else {
		err = l.WithView(ctx, once)
	}
	return published, err
}

// insist repeats work on the files for as long as other processes get their own edits in first.
func (l *Ledger) insist(ctx context.Context, work func(*View) error) (err error) {
	for range 8 * attempts {
		if err = l.WithView(ctx, work); !errors.Is(err, errOvertaken) {
			break
		}
	}
	return err
}

// folder is one pass of folding and publishing.
type folder struct {
	*Ledger
	pass
	published int

	mu     sync.Mutex
	edit   edit
	counts []counted
	// staged keeps the bytes of sealed files, which would otherwise be fetched again to publish them.
	staged map[Hash][]byte
}

// counted holds the rollups of a day's newly sealed activity.
type counted struct {
	rollups []*schema.Record
	through int64
}

// fold moves unfolded rows into open files, and seals the files that are due, in one commit.
func (f *folder) fold(ctx context.Context, v *View) (*View, error) {
	open := groupParts(where(v.parts(), func(p *Part) bool { return !p.Sealed() }))
	if err := each(ctx, workers(), sortedPartitions(open), func(ctx context.Context, _ int, partition Partition) error {
		return f.foldPartition(ctx, v, open[partition])
	}); err != nil {
		return nil, err
	}
	groups, head, err := f.stageRollups(ctx, v)
	if err != nil {
		return nil, err
	}
	if len(f.edit.Add)+len(f.edit.Remove)+len(v.Unfolded) == 0 && !v.torn {
		return v, nil
	}
	return f.commitEdit(ctx, v, &f.edit, func(e *entry) {
		e.State.Unfolded = slices.DeleteFunc(e.State.Unfolded, func(number int64) bool { return number <= v.Number })
		if e.Link.Groups = groups; len(groups) > 0 {
			e.State.Heads[schema.Rollups] = head
		}
	})
}

// foldPartition merges a partition's unfolded rows with the newest of its open
// files. Files of very different sizes stay apart, so that a row is rewritten a few times and not at every fold.
func (f *folder) foldPartition(ctx context.Context, v *View, parts []*Part) error {
	slices.SortFunc(parts, func(a, b *Part) int { return int(a.First - b.First) })
	seal := f.dueToSeal(parts)
	from, rows := len(parts), 0
	for ; from > 0; from-- {
		p := parts[from-1]
		alike := seal || rows > 0 && p.Rows <= max(smallRows, 2*rows)
		if !p.InLog() && (!alike || rows > 0 && rows+p.Rows > 2*fullRows) {
			break
		}
		rows += p.Rows
	}
	if from < len(parts) {
		if err := f.rewrite(ctx, v, parts[from:], seal); err != nil {
			return err
		}
	}
	for i := 0; seal && i < from; i++ {
		if err := f.rewrite(ctx, v, parts[i:i+1], true); err != nil {
			return err
		}
	}
	return nil
}

func (f *folder) dueToSeal(parts []*Part) bool {
	now, first := f.now(), parts[0]
	rows, oldest, busy := 0, first.Oldest, false
	for _, p := range parts {
		rows, oldest, busy = rows+p.Rows, min(oldest, p.Oldest), busy || p.InLog()
	}
	switch {
	case !first.Family.Expires():
		return true
	case now < first.Day.Start().Add(openAfter):
		return false
	case now > first.Day.End().Add(closeAfter):
		return f.thorough || !busy || rows >= fullRows/2
	}
	return rows >= fullRows || f.options.PublishAfter > 0 && now >= oldest.Add(f.options.PublishAfter)
}

// rewrite replaces parts with one open file, which it may also seal.
func (f *folder) rewrite(ctx context.Context, v *View, parts []*Part, seal bool) error {
	records, err := f.Records(ctx, parts...)
	if errors.Is(err, errMissing) && parts[0].Day.End() < v.Cutoff() {
		err, records = nil, nil // lifecycle rules came before maintenance
	}
	if err != nil {
		return err
	}
	var added []*Part
	if len(records) > 0 {
		p := new(*parts[0])
		if len(parts) > 1 || p.InLog() {
			slices.SortFunc(records, bySequence)
			p = describe(records)
			if err := f.stage(ctx, v, p, records, seal); err != nil {
				return err
			}
		}
		if added = []*Part{p}; seal {
			p.Target = publishedKey(p)
		}
	}
	var rollups []*schema.Record
	if seal && parts[0].Family == schema.Activity {
		rollups = Rollup(records)
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	f.edit.replace(parts, added...)
	if len(rollups) > 0 {
		f.counts = append(f.counts, counted{rollups, added[0].Last})
	}
	return nil
}

func (f *folder) stage(ctx context.Context, v *View, p *Part, records []*schema.Record, seal bool) error {
	data, err := f.createOpen(ctx, v, p, records)
	if err == nil && seal {
		f.mu.Lock()
		defer f.mu.Unlock()
		f.staged[p.Hash] = data
	}
	return err
}

// createOpen stores records as the part's file under open/, where nobody reads it until an edit lists it.
func (l *Ledger) createOpen(ctx context.Context, v *View, p *Part, records []*schema.Record) ([]byte, error) {
	data, err := p.encode(records)
	if err != nil {
		return nil, err
	}
	p.Key = openKey(v.Generation, p)
	return data, l.put(ctx, p.Key, data)
}

// stageRollups adds the counts of the newly sealed activity to the edit that seals it, so each row is counted exactly once.
func (f *folder) stageRollups(ctx context.Context, v *View) (groups []Group, head int64, err error) {
	slices.SortFunc(f.counts, func(a, b counted) int { return int(a.through - b.through) })
	head = v.Heads[schema.Rollups]
	for _, count := range f.counts {
		for _, r := range count.rollups {
			head++
			r.Sequence = head
		}
	}
	parts := make([]*Part, len(f.counts))
	if len(parts) > 0 {
		groups = make([]Group, len(parts))
	}
	err = each(ctx, ParallelRequests, f.counts, func(ctx context.Context, i int, count counted) error {
		parts[i], groups[i] = describe(count.rollups), groupOf(count.rollups)
		parts[i].Target, groups[i].Through = publishedKey(parts[i]), count.through
		return f.stage(ctx, v, parts[i], count.rollups, true)
	})
	f.edit.replace(nil, parts...)
	return groups, head, err
}
