package ledger

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	"github.com/auditlake/auditlake/schema"
)

const (
	// The log is compacted into files after this many commits or rows, which bounds what a cold reader fetches from it.
	compactAfterCommits = 32
	compactAfterRows    = 2 * MaxBatch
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

// dueToCompact is true for one commit in a row of them, so that one of many writers compacts.
func (v *View) dueToCompact() bool {
	return v.logIsFull() || (v.Number-v.Generation)%compactAfterCommits == 0
}

func (v *View) logIsFull() bool {
	rows := 0
	for _, p := range v.logged {
		if rows += p.Rows; p.Family == schema.Admin {
			return true // admin records outlive the log, so they do not wait in it
		}
	}
	return rows >= compactAfterRows
}

// CompactIfDue compacts the log if a commit of this process has made that due, and otherwise makes no request.
func (l *Ledger) CompactIfDue(ctx context.Context) error {
	due, v := l.compactionDue.Swap(0), l.cached()
	if due == 0 || v.Generation > due && !v.logIsFull() {
		return nil
	}
	if err := l.compact(ctx, &pass{}); !errors.Is(err, errOvertaken) { // if it is, whoever came first has done the work
		return err
	}
	return nil
}

// Compact takes up a changed policy, compacts the log, publishes what is due and writes a checkpoint.
// It only reads and creates objects. It goes around a damaged object, and names that in its error at the end.
func (l *Ledger) Compact(ctx context.Context) error {
	work := &pass{thorough: true}
	err := work.confirm(func() error {
		if err := work.passOver(l.adoptPolicy(ctx)); err != nil {
			return err
		}
		return l.compact(ctx, work)
	})
	return cmp.Or(err, work.damage)
}

// compactAround is a thorough compaction for a caller whom a damaged file does not concern.
func (l *Ledger) compactAround(ctx context.Context) error {
	return l.compact(ctx, &pass{thorough: true})
}

func (l *Ledger) compact(ctx context.Context, work *pass) error {
	if err := l.compacting.Acquire(ctx, 1); err != nil {
		return err
	}
	defer l.compacting.Release(1)
	once := func(v *View) (err error) {
		c := l.newCompactor(v, work)
		if v, err = c.compactLog(ctx); err == nil {
			v, err = l.publish(ctx, v, c.staged, work)
		}
		if err != nil {
			return err
		}
		return l.saveCheckpoint(ctx, v)
	}
	if work.thorough {
		return l.retryEdit(ctx, once)
	}
	return l.WithView(ctx, once)
}

// retryEdit repeats work on the files for as long as other processes get their own edits in first.
func (l *Ledger) retryEdit(ctx context.Context, work func(*View) error) (err error) {
	for range 8 * attempts {
		if err = l.WithView(ctx, work); !errors.Is(err, errOvertaken) {
			break
		}
	}
	return err
}

// compactLog moves the log's rows and pairings into files, and seals the files that are due, in one commit.
func (c *compactor) compactLog(ctx context.Context) (*View, error) {
	v := c.view
	changing := groupParts(where(v.parts(), func(p *Part) bool { return !p.Sealed() || p.Derived() }))
	if err := each(ctx, workers(), sortedPartitions(changing), func(ctx context.Context, _ int, partition Partition) error {
		return c.compactPartition(ctx, changing[partition])
	}); err != nil {
		return nil, err
	}
	if c.edit.isEmpty() && len(v.Uncompacted) == 0 && !v.torn {
		return v, nil
	}
	return c.commit(ctx, func(e *entry) {
		e.State.Uncompacted = slices.DeleteFunc(e.State.Uncompacted, func(number int64) bool { return number <= v.Number })
	})
}

// compactPartition merges a partition's rows from the log with the newest of its open files. Files
// of very different sizes stay apart, so that a row is rewritten a few times and not at every compaction.
func (c *compactor) compactPartition(ctx context.Context, parts []*Part) error {
	open := where(parts, func(p *Part) bool { return !p.Sealed() })
	slices.SortFunc(open, func(a, b *Part) int { return cmp.Compare(a.First, b.First) })
	seal := len(open) > 0 && c.dueToSeal(open)
	from, rows := len(open), 0
	for ; from > 0; from-- {
		p := open[from-1]
		alike := seal || rows > 0 && p.Rows <= max(smallRows, 2*rows)
		if !p.InLog() && (!alike || rows > 0 && rows+p.Rows > 2*fullRows) {
			break
		}
		rows += p.Rows
	}
	if err := c.merge(ctx, open[from:], seal); err != nil {
		return err
	}
	for _, p := range parts {
		var err error
		switch {
		case slices.Contains(open[from:], p):
		case p.Sealed():
			err = c.applyPairings(ctx, p)
		case seal || p.Derived():
			err = c.merge(ctx, []*Part{p}, seal)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (c *compactor) dueToSeal(parts []*Part) bool {
	now, first := c.now(), parts[0]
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
		return c.thorough || !busy || rows >= fullRows/2
	}
	return rows >= fullRows || c.options.PublishAfter > 0 && now >= oldest.Add(c.options.PublishAfter)
}

// merge replaces open parts with one open file, which it may also seal. It leaves a damaged file as it is.
func (c *compactor) merge(ctx context.Context, parts []*Part, seal bool) error {
	lists, read := make([][]*schema.Record, len(parts)), make([]*Part, len(parts))
	if err := each(ctx, ParallelRequests, parts, func(ctx context.Context, i int, p *Part) (err error) {
		if lists[i], err = c.Records(ctx, p); err == nil {
			read[i] = p
		}
		return c.goAround(p, err)
	}); err != nil {
		return err
	}
	read = where(read, func(p *Part) bool { return p != nil })
	records := slices.Concat(lists...)
	if len(records) == 0 {
		c.replace(read)
		return nil
	}
	merged := new(*read[0])
	if len(read) > 1 || merged.InLog() || merged.Derived() {
		slices.SortFunc(records, bySequence)
		merged = describe(records)
		if err := c.stage(ctx, merged, records, seal); err != nil {
			return err
		}
	}
	if seal {
		merged.Target = publishedKey(merged)
		c.count(merged, records, nil)
	}
	c.replace(read, merged)
	return nil
}

// goAround deals with an error in reading a part, if the work can go on without that part.
func (c *compactor) goAround(p *Part, err error) error {
	if c.view.Lapsed(p, err) {
		c.drop(p)
		return nil
	}
	return c.passOver(err)
}

// applyPairings writes the pairings that the log has changed into a sealed file.
func (c *compactor) applyPairings(ctx context.Context, p *Part) error {
	before, err := c.Records(ctx, p.original)
	if err != nil {
		return c.goAround(p, err)
	}
	return c.revise(ctx, p.original, before, p.pairings.applyTo(before))
}
