package ledger

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"sync"

	"github.com/auditlake/auditlake/internal/ledger/layout"
	"github.com/auditlake/auditlake/internal/parallel"
	"github.com/auditlake/auditlake/internal/parquet"
	"github.com/auditlake/auditlake/schema"
)

// Edit gathers one change to the files of a view, and commits it together with its effect on the rollups.
// Its methods may be called at once, but for Commit.
type Edit struct {
	ledger *Ledger
	view   *View
	pass   *Pass

	mu     sync.Mutex
	change change
	closed Days
	counts map[schema.Day]*counts
	// staged keeps the bytes of some sealed files, which would otherwise be fetched again to publish them.
	staged      map[Hash][]byte
	stagedBytes int
}

const mostStagedBytes = 32 << 20

// counts holds the rollups of the changes to a day's sealed activity, whose last sequence is through.
type counts struct {
	rollups []*schema.Record
	through int64
}

// NewEdit begins a change. Other commits may come before it, but no other edit.
func (v *View) NewEdit(pass *Pass) *Edit {
	return &Edit{ledger: v.ledger, view: v, pass: pass, counts: map[schema.Day]*counts{}, staged: map[Hash][]byte{}}
}

// IsEmpty reports whether the edit changes no file.
func (e *Edit) IsEmpty() bool { return len(e.change.add)+len(e.change.remove) == 0 }

// Replace takes parts off the list and puts others on it.
func (e *Edit) Replace(old Parts, added ...*Part) {
	e.mu.Lock()
	defer e.mu.Unlock()
	e.change.remove = append(e.change.remove, old.Where(func(p *Part) bool { return !p.InLog() })...)
	e.change.add = append(e.change.add, added...)
}

func (e *Edit) replaces(p *Part) bool {
	e.mu.Lock()
	defer e.mu.Unlock()
	return slices.ContainsFunc(e.change.remove, func(old *Part) bool { return old.Key == p.Key })
}

// Drop takes expired parts off the list and closes their days, so that no replay can be counted a second time.
func (e *Edit) Drop(parts ...*Part) {
	e.Replace(parts)
	e.mu.Lock()
	defer e.mu.Unlock()
	e.closed = e.closed.With(Parts(parts).Days()...)
}

// GoAround deals with an error in reading a part, if the work can go on without that part.
func (e *Edit) GoAround(p *Part, err error) error {
	if e.view.Lapsed(p, err) {
		e.Drop(p)
		return nil
	}
	return e.pass.PassOver(err)
}

// count notes that a sealed file has gained some rows and lost others. Rollups count exactly the sealed activity.
func (e *Edit) count(p *Part, gained, lost []*schema.Record) {
	if p.Family != schema.Activity {
		return
	}
	rollups := recount(gained, lost)
	e.mu.Lock()
	defer e.mu.Unlock()
	if known := cmp.Or(e.counts[p.Day], &counts{}); len(rollups) > 0 {
		e.counts[p.Day] = &counts{append(known.rollups, rollups...), max(known.through, p.Last)}
	}
}

// Revise replaces a file with another version. A sealed file keeps its name, even with
// no row left, so that a reader of the bucket never sees both versions.
func (e *Edit) Revise(ctx context.Context, p *Part, before, after []*schema.Record) error {
	if len(after) == 0 && !p.Sealed() {
		e.Replace(Parts{p})
		return nil
	}
	revised := p.Holding(after)
	if p.Sealed() {
		revised.Target, revised.Replaces = cmp.Or(p.Target, p.Key), p.Replaces || p.Published()
		e.count(revised, after, before)
	}
	e.Replace(Parts{p}, revised)
	return e.Stage(ctx, revised, after)
}

// Stage stores records as a part's file, where nobody reads it until an edit lists it.
func (e *Edit) Stage(ctx context.Context, p *Part, records []*schema.Record) error {
	data, _, err := parquet.Encode(p.Family.Columns(), records, p.Summary)
	if err != nil {
		return err
	}
	return e.stageFile(ctx, p, data)
}

func (e *Edit) stageFile(ctx context.Context, p *Part, data []byte) error {
	sum := parquet.StatedChecksum(data)
	p.Format, p.Hash, p.Bytes = parquet.Format, sum, len(data)
	if p.Key = layout.Open(p.Family, p.Day, e.view.Generation, p.First, sum); p.Family == schema.Summaries {
		p.Key = layout.Summary(p.Day, e.view.Generation, sum)
	}
	e.mu.Lock()
	if p.Target != "" && e.stagedBytes < mostStagedBytes {
		e.staged[sum], e.stagedBytes = data, e.stagedBytes+len(data)
	}
	e.mu.Unlock()
	return e.ledger.Put(ctx, p.Key, data)
}

// Commit makes the change, with whatever else fill puts in its commit, and writes a checkpoint.
func (e *Edit) Commit(ctx context.Context, fill func(*Commit)) (*View, error) {
	// Another process's edit may lack its checkpoint. Once it has one, this edit need not repeat the links before it.
	if !e.view.missedCheckpoint() {
		if _, err := e.view.checkpointed(ctx); err != nil {
			return nil, err
		}
	}
	return e.commitBy(ctx, fill, e.ledger.commit)
}

// Impose is Commit right after the edit's view, whatever the ledger's own newest view is. It is for a repair.
func (e *Edit) Impose(ctx context.Context, fill func(*Commit)) (*View, error) {
	return e.commitBy(ctx, fill, func(ctx context.Context, write draft) (_ *View, err error) {
		v := e.view
		if v.loadedAt = e.ledger.NowMillis(); v.At != 0 || v.Number == 0 { // the time of a commit that cannot be read is unknown
			if v.lapsed, err = v.mayHaveLapsed(ctx); err != nil {
				return nil, err
			}
		}
		return e.ledger.tryCommit(ctx, v, write)
	})
}

func (e *Edit) commitBy(ctx context.Context, fill func(*Commit), commit func(context.Context, draft) (*View, error)) (*View, error) {
	base := e.view
	groups, err := e.stageRollups(ctx)
	if err != nil {
		return nil, err
	}
	files, err := base.editCatalog(ctx, e.change)
	if err != nil {
		return nil, err
	}
	after, err := commit(ctx, func(v *View) (*Commit, error) {
		if v.Generation != base.Generation || v.Epoch != base.Epoch || v.Number < base.Number {
			return nil, ErrOvertaken
		}
		c := v.next()
		c.catalog, c.Link.Groups = files, slices.Clone(groups)
		for _, group := range groups {
			c.State.Heads[schema.Rollups] = group.Last
		}
		c.State.Closed, c.State.Resting = c.State.Closed.With(e.closed...), e.pass.Thorough
		fill(c)
		return c, nil
	})
	if err != nil {
		return nil, err
	}
	return after.checkpointed(ctx)
}

// stageRollups adds the counts to the edit that makes them true, so each row is counted exactly once.
func (e *Edit) stageRollups(ctx context.Context) (groups []Group, err error) {
	days, head := slices.Sorted(maps.Keys(e.counts)), e.view.Heads[schema.Rollups]
	for _, day := range days {
		for _, r := range e.counts[day].rollups {
			head++
			r.Sequence = head
		}
		groups = append(groups, Group{})
	}
	return groups, parallel.Each(ctx, parallel.Requests, days, func(ctx context.Context, i int, day schema.Day) error {
		groups[i] = GroupOf(e.counts[day].rollups)
		groups[i].Through = e.counts[day].through
		return e.seal(ctx, e.counts[day].rollups)
	})
}
