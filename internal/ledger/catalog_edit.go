package ledger

import (
	"cmp"
	"context"
	"crypto/sha256"
	"maps"
	"slices"

	"github.com/auditlake/auditlake/internal/ledger/layout"
	"github.com/auditlake/auditlake/internal/parallel"
	"github.com/auditlake/auditlake/internal/parquet"
	"github.com/auditlake/auditlake/schema"
)

// recentDays is how many days' manifests an edit lists itself. It covers the default retention, so that is read in one round trip.
const recentDays = 35

// change is what is to be done to a catalog and the manifests below it.
type change struct {
	remove, add Parts
	// older holds the manifests of days that are no longer recent.
	older []*manifest
}

// editCatalog stores the manifests that a change needs, and returns the catalog for its commit.
func (v *View) editCatalog(ctx context.Context, ch change) (*catalog, error) {
	days := map[schema.Day]bool{}
	for _, m := range v.catalog.Manifests {
		days[m.period.Day] = days[m.period.Day] || !m.period.Month
	}
	for _, p := range ch.add {
		days[p.Day] = days[p.Day] || p.Published() && p.Family != schema.Summaries
	}
	maps.DeleteFunc(days, func(_ schema.Day, listed bool) bool { return !listed })
	root := *v.catalog
	if sorted := slices.Sorted(maps.Keys(days)); len(sorted) > recentDays {
		root.Recent = max(root.Recent, sorted[len(sorted)-recentDays])
	}
	return v.rewrite(ctx, root, nil, ch)
}

// below returns the period of the manifest to which a catalog passes a file on. The catalog is that of a period, or with none an edit's.
func (c *catalog) below(period *layout.Period, p *Part) (child layout.Period, passed bool) {
	summary := p.Family == schema.Summaries
	switch {
	case !p.Published() || !p.isCurrent(): // both will soon be replaced
		return child, false
	case period == nil && (summary || p.Day < c.Recent):
		return layout.MonthOf(p.Day), true
	}
	return layout.Period{Day: p.Day}, period == nil || period.Month && !summary
}

// rewrite applies a change to a copy of a catalog. What it cannot pass on to a damaged manifest stays in the catalog.
func (v *View) rewrite(ctx context.Context, c catalog, period *layout.Period, ch change) (*catalog, error) {
	changes := map[layout.Period]*change{}
	changeOf := func(child layout.Period) *change {
		if changes[child] == nil {
			changes[child] = &change{}
		}
		return changes[child]
	}
	own := c.Files.ByKey()
	for _, p := range ch.remove {
		if child, passed := c.below(period, p); passed && own[p.Key] == nil {
			changeOf(child).remove = append(changeOf(child).remove, p)
		}
		delete(own, p.Key)
	}
	c.Format, c.Files = parquet.Format, append(Parts(slices.Collect(maps.Values(own))), ch.add...).Where(func(p *Part) bool {
		child, passed := c.below(period, p)
		if passed {
			changeOf(child).add = append(changeOf(child).add, p)
		}
		return !passed
	})
	manifests := map[layout.Period]*manifest{}
	for _, m := range slices.Concat(c.Manifests, ch.older) {
		if month := layout.MonthOf(m.period.Day); !m.period.Month && m.period.Day < c.Recent {
			changeOf(month).older = append(changeOf(month).older, m)
		} else {
			manifests[m.period] = m
		}
	}

	children := slices.SortedFunc(maps.Keys(changes), layout.Period.Compare)
	stored, damaged := make([]*manifest, len(children)), make([]bool, len(children))
	if err := parallel.Each(ctx, parallel.Requests, children, func(ctx context.Context, i int, child layout.Period) (err error) {
		stored[i], err = v.rewriteManifest(ctx, manifests[child], child, *changes[child])
		if damaged[i] = IsMendable(err) && len(changes[child].remove) == 0; damaged[i] {
			return nil
		}
		return err
	}); err != nil {
		return nil, err
	}
	c.Manifests = nil
	for i, child := range children {
		if damaged[i] {
			c.Files, c.Manifests = append(c.Files, changes[child].add...), append(c.Manifests, changes[child].older...)
		} else if manifests[child] = stored[i]; stored[i] == nil {
			delete(manifests, child)
		}
	}
	c.Manifests = slices.AppendSeq(c.Manifests, maps.Values(manifests))
	slices.SortFunc(c.Manifests, func(a, b *manifest) int { return cmp.Compare(a.Key, b.Key) })
	slices.SortFunc(c.Files, func(a, b *Part) int { return cmp.Compare(a.Key, b.Key) })
	return &c, nil
}

// rewriteManifest takes nil for a period that has no manifest yet, and returns nil for one that is left with nothing.
func (v *View) rewriteManifest(ctx context.Context, old *manifest, period layout.Period, ch change) (_ *manifest, err error) {
	c := &catalog{}
	if old != nil {
		if c, err = v.ledger.readManifest(ctx, old); err != nil {
			return nil, err
		}
	}
	if c, err = v.rewrite(ctx, *c, &period, ch); err != nil || len(c.Files)+len(c.Manifests) == 0 {
		return nil, err
	}
	data := Marshal(c)
	m := &manifest{Hash: sha256.Sum256(data), Extents: c.extents(), period: period}
	if old != nil && old.Hash == m.Hash {
		return old, nil
	}
	m.Key = layout.Manifest(period, v.Generation, m.Hash)
	if err := v.ledger.Put(ctx, m.Key, data); err != nil {
		return nil, err
	}
	if old != nil {
		v.ledger.manifests.Remove(old.Hash)
	}
	v.ledger.manifests.Add(m.Hash, c, len(data))
	return m, nil
}
