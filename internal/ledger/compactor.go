package ledger

import (
	"cmp"
	"context"
	"slices"
	"sync"

	"github.com/auditlake/auditlake/schema"
)

// compactor gathers one change to the files of a view, and commits it together with its effect on the rollups.
type compactor struct {
	*Ledger
	*pass
	view *View

	gathering sync.Mutex
	edit      edit
	closed    Days
	counts    []counted
	// staged keeps the bytes of sealed files, which would otherwise be fetched again to publish them.
	staged map[Hash][]byte
}

// counted holds the rollups of a change to one sealed file of activity, whose last sequence is through.
type counted struct {
	rollups []*schema.Record
	through int64
}

func (l *Ledger) newCompactor(v *View, work *pass) *compactor {
	return &compactor{Ledger: l, pass: work, view: v, staged: map[Hash][]byte{}}
}

func (c *compactor) replace(old []*Part, added ...*Part) {
	c.gathering.Lock()
	defer c.gathering.Unlock()
	c.edit.replace(old, added...)
}

// drop takes expired parts off the list and closes their days, so that no replay can be counted a second time.
func (c *compactor) drop(parts ...*Part) {
	c.gathering.Lock()
	defer c.gathering.Unlock()
	c.edit.replace(parts)
	c.closed = c.closed.with(daysOf(parts)...)
}

// count notes that a sealed file has gained some rows and lost others. Rollups count exactly the sealed activity.
func (c *compactor) count(p *Part, gained, lost []*schema.Record) {
	if p.Family != schema.Activity {
		return
	}
	if rollups := recount(gained, lost); len(rollups) > 0 {
		c.gathering.Lock()
		defer c.gathering.Unlock()
		c.counts = append(c.counts, counted{rollups, p.Last})
	}
}

// revise replaces a file with another version. A sealed file keeps its name, even with
// no row left, so that a reader of the bucket never sees both versions.
func (c *compactor) revise(ctx context.Context, p *Part, before, after []*schema.Record) error {
	if len(after) == 0 && !p.Sealed() {
		c.replace([]*Part{p})
		return nil
	}
	revised := p.holding(after)
	if p.Sealed() {
		revised.Target, revised.Replaces = publishedKey(p), p.Replaces || p.Published()
		c.count(p, after, before)
	}
	if err := c.stage(ctx, revised, after, p.Sealed()); err != nil {
		return err
	}
	c.replace([]*Part{p}, revised)
	return nil
}

func (c *compactor) stage(ctx context.Context, p *Part, records []*schema.Record, sealed bool) error {
	data, err := c.createOpen(ctx, c.view, p, records)
	if err == nil && sealed {
		c.gathering.Lock()
		defer c.gathering.Unlock()
		c.staged[p.Hash] = data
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

// commit makes the change, with whatever else fill puts in its commit.
func (c *compactor) commit(ctx context.Context, fill func(*entry)) (*View, error) {
	groups, head, err := c.stageRollups(ctx)
	if err != nil {
		return nil, err
	}
	return c.commitEdit(ctx, c.view, &c.edit, func(e *entry) {
		if e.Link.Groups = slices.Clone(groups); len(groups) > 0 {
			e.State.Heads[schema.Rollups] = head
		}
		e.State.Closed = e.State.Closed.with(c.closed...)
		fill(e)
	})
}

// stageRollups adds the counts to the edit that makes them true, so each row is counted exactly once.
func (c *compactor) stageRollups(ctx context.Context) (groups []Group, head int64, err error) {
	slices.SortFunc(c.counts, func(a, b counted) int { return cmp.Compare(a.through, b.through) })
	head = c.view.Heads[schema.Rollups]
	for _, count := range c.counts {
		for _, r := range count.rollups {
			head++
			r.Sequence = head
		}
	}
	parts := make([]*Part, len(c.counts))
	if len(parts) > 0 {
		groups = make([]Group, len(parts))
	}
	err = each(ctx, ParallelRequests, c.counts, func(ctx context.Context, i int, count counted) error {
		parts[i], groups[i] = describe(count.rollups), groupOf(count.rollups)
		parts[i].Target, groups[i].Through = publishedKey(parts[i]), count.through
		return c.stage(ctx, parts[i], count.rollups, true)
	})
	c.replace(nil, parts...)
	return groups, head, err
}
