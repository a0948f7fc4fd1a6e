package ledger

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	"github.com/auditlake/auditlake/internal/parallel"
	"github.com/auditlake/auditlake/schema"
)

const (
	// The log is compacted into files after this many commits or rows, which bounds what a cold reader fetches from it.
	compactAfterCommits = 32
	compactAfterRows    = 32_000
	// FullRows is how many rows of a day are published together. No file is merged past twice that.
	FullRows = 32_000
	// An open file of fewer rows than this is always merged with new ones.
	smallRows = 2048
	// smallFiles is how many small files a past day may have. Later rows go into the last of them.
	smallFiles = 3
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

// logIsFull is also true of a single admin record, which must outlive the log.
func (v *View) logIsFull() bool {
	return v.logged.Rows() >= compactAfterRows || slices.ContainsFunc(v.logged, func(p *Part) bool { return p.Family == schema.Admin })
}

// CompactIfDue compacts the log if a commit of this process has made that due, and otherwise makes no request.
func (l *Ledger) CompactIfDue(ctx context.Context) error {
	due, v := l.compactionDue.Swap(0), l.Latest()
	if due == 0 || v.Generation > due && !v.logIsFull() {
		return nil
	}
	if err := l.Compact(ctx, &Pass{}); !errors.Is(err, ErrOvertaken) { // if it is, whoever came first has done the work
		return err
	}
	return nil
}

// Compact moves the log's rows into files, and publishes those that are due. Unless the pass may overwrite, it only reads and creates objects.
func (l *Ledger) Compact(ctx context.Context, pass *Pass) error {
	if err := l.compacting.Acquire(ctx, 1); err != nil {
		return err
	}
	defer l.compacting.Release(1)
	once := func(v *View) (err error) {
		if v.lapsed { // its commit brings an admin record
			if v, err = v.NewEdit(pass).compactLog(ctx); err != nil {
				return err
			}
		}
		e := v.NewEdit(pass)
		if v, err = e.compactLog(ctx); err != nil {
			return err
		}
		return v.publish(ctx, pass, e.staged)
	}
	if pass.Thorough {
		return l.RetryEdit(ctx, once)
	}
	return l.WithView(ctx, once)
}

// compactLog moves the log's rows and pairings into files, and seals the files that are due, in one commit.
func (e *Edit) compactLog(ctx context.Context) (*View, error) {
	v := e.view
	paired, err := v.newlyPaired(ctx, Everything)
	if err := e.pass.PassOver(err); err != nil {
		return nil, err
	}
	changing := append(v.Unpublished().Where(func(p *Part) bool { return !p.Sealed() }), paired.Where((*Part).Sealed)...).ByPartition()
	if err := parallel.Each(ctx, parallel.Workers(), SortedPartitions(changing), func(ctx context.Context, _ int, partition Partition) error {
		return e.compactPartition(ctx, changing[partition])
	}); err != nil {
		return nil, err
	}
	if e.IsEmpty() && v.Number == v.Generation && len(v.Uncompacted) == 0 && !v.lapsed && !v.missedCheckpoint() && (v.atRest() || !e.pass.Thorough) {
		return v.checkpointed(ctx)
	}
	return e.Commit(ctx, func(c *Commit) {
		c.State.Uncompacted = slices.DeleteFunc(c.State.Uncompacted, func(number int64) bool { return number <= v.Number })
	})
}

// compactPartition gives files to a partition's rows from the log, and writes the log's pairings into those that it has.
func (e *Edit) compactPartition(ctx context.Context, parts Parts) error {
	open := parts.Where(func(p *Part) bool { return !p.Sealed() })
	slices.SortFunc(open, func(a, b *Part) int { return cmp.Compare(a.First, b.First) })
	seal := len(open) > 0 && e.dueToSeal(open)
	if seal && !e.pass.Thorough { // late rows wait for a pass that may be able to do without another file
		last, err := e.fileToExtend(ctx, Span{open[0].Partition, open[0].First, 0, open.Rows()})
		if seal = last == nil; err != nil {
			return err
		}
	}
	for len(open) > 0 {
		run := max(1, slices.IndexFunc(open, (*Part).isReady))
		if !slices.ContainsFunc(open, (*Part).isReady) {
			run = len(open)
		}
		if err := e.mergeNewest(ctx, open[:run], seal); err != nil {
			return err
		}
		open = open[run:]
	}
	for _, p := range parts.Where((*Part).Sealed) {
		if !e.replaces(p) {
			if err := e.GoAround(p, e.extend(ctx, p, nil)); err != nil {
				return err
			}
		}
	}
	return nil
}

// isReady reports whether a part's commit can be its file as it is.
func (p *Part) isReady() bool { return p.file != nil && p.pairings == nil }

// mergeNewest merges rows from the log with the newest of some open files. Files of very
// different sizes stay apart, so that a row is rewritten a few times and not at every compaction.
func (e *Edit) mergeNewest(ctx context.Context, open Parts, seal bool) error {
	from, rows := len(open), 0
	for ; from > 0; from-- {
		p := open[from-1]
		alike := seal || rows > 0 && p.Rows <= max(smallRows, 2*rows)
		if !p.InLog() && (!alike || rows > 0 && rows+p.Rows > 2*FullRows) {
			break
		}
		rows += p.Rows
	}
	for _, p := range open[:from] {
		if seal || p.Derived() || p.InLog() {
			if err := e.merge(ctx, Parts{p}, seal); err != nil {
				return err
			}
		}
	}
	return e.merge(ctx, open[from:], seal)
}

func (e *Edit) dueToSeal(parts Parts) bool {
	now, first, publishAfter := e.ledger.NowMillis(), parts[0], e.ledger.options.PublishAfter
	switch {
	case !first.Family.Expires():
		return true
	case now < first.Day.Start().Add(openAfter):
		return false
	case e.isPast(first.Day):
		return e.pass.Thorough || !slices.ContainsFunc(parts, (*Part).InLog) || parts.Rows() >= FullRows/2
	}
	return parts.Rows() >= FullRows || publishAfter > 0 && slices.ContainsFunc(parts, func(p *Part) bool { return now >= p.Oldest.Add(publishAfter) })
}

func (e *Edit) isPast(d schema.Day) bool { return e.ledger.NowMillis() > d.End().Add(closeAfter) }

// merge replaces open parts with one file, which it may also seal. It leaves a damaged file as it is.
func (e *Edit) merge(ctx context.Context, parts Parts, seal bool) error {
	if len(parts) == 1 && parts[0].isReady() {
		logged := parts[0]
		p := &Part{Span: logged.Span, Oldest: logged.Oldest, Newest: logged.Newest, Filter: logged.Filter, OuterStarts: logged.OuterStarts}
		return e.stageFile(ctx, e.add(p, logged.records, seal), logged.file)
	}
	lists, read := make([][]*schema.Record, len(parts)), make(Parts, len(parts))
	if err := parallel.Each(ctx, parallel.Requests, parts, func(ctx context.Context, i int, p *Part) (err error) {
		if lists[i], err = e.ledger.Records(ctx, p); err == nil {
			read[i] = p
		}
		return e.GoAround(p, err)
	}); err != nil {
		return err
	}
	e.Replace(read.Where(func(p *Part) bool { return p != nil }))
	records := slices.Concat(lists...)
	if slices.SortFunc(records, BySequence); len(records) == 0 {
		return nil
	} else if seal {
		return e.seal(ctx, records)
	}
	return e.Stage(ctx, e.add(Describe(records), records, false), records)
}

// add lists a new file.
func (e *Edit) add(p *Part, records []*schema.Record, seal bool) *Part {
	if seal {
		p.Seal()
		e.count(p, records, nil)
	}
	e.Replace(nil, p)
	return p
}

// seal gives records their final file: a new one, or the last of a past day that has enough small files already, if the pass may overwrite that.
func (e *Edit) seal(ctx context.Context, records []*schema.Record) error {
	last, err := e.fileToExtend(ctx, spanOf(records))
	if err != nil {
		return err
	} else if last != nil && e.pass.Release != nil {
		if err := e.extend(ctx, last, records); !IsMendable(err) {
			return err
		}
	}
	return e.Stage(ctx, e.add(Describe(records), records, true), records)
}

// fileToExtend returns nil if the rows are to have a file of their own.
func (e *Edit) fileToExtend(ctx context.Context, rows Span) (*Part, error) {
	if !e.isPast(rows.Day) || rows.Rows >= FullRows/2 {
		return nil, nil
	}
	parts, err := e.view.Parts(ctx, rows.Family, rows.Scope())
	if err != nil {
		return nil, e.pass.PassOver(err)
	}
	small := parts.Where(func(p *Part) bool { return p.Sealed() && p.Rows < FullRows/2 })
	if len(small) < smallFiles || small[0].Last >= rows.First || e.replaces(small[0]) {
		return nil, nil
	}
	return small[0], nil
}

// extend writes the pairings that the log has changed, and any later records, into a sealed file.
func (e *Edit) extend(ctx context.Context, p *Part, later []*schema.Record) error {
	before, err := e.ledger.Records(ctx, p.Stored())
	if err != nil {
		return err
	}
	return e.Revise(ctx, p.Stored(), before, append(p.pairings.applyTo(before), later...))
}
