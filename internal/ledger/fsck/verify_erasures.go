package fsck

import (
	"context"
	"fmt"
	"slices"

	"github.com/auditlake/auditlake/internal/ledger"
	"github.com/auditlake/auditlake/schema"
)

// erasureCheck holds what has been erased, and the commits that did it.
type erasureCheck struct {
	tombstones tombstones
	rows       map[ledger.Hash]bool
	commits    []link
}

// partsOf returns the listed parts of a family.
func (c *verifier) partsOf(family schema.Family) (parts ledger.Parts) {
	for _, partition := range ledger.SortedPartitions(c.rows.parts) {
		if partition.Family == family {
			parts = append(parts, c.rows.parts[partition]...)
		}
	}
	return parts
}

func (c *verifier) readTombstones(ctx context.Context) error {
	x := &c.erasures
	x.tombstones, x.rows = tombstones{}, map[ledger.Hash]bool{}
	for _, p := range c.partsOf(schema.Erased) {
		if err := c.noteRead(p, c.Scan(ctx, ledger.Parts{p}, func(_ *ledger.Part, r *schema.Record) {
			if !x.tombstones.add(r, p.Key) {
				c.fault(p.Key, "it holds a tombstone of something that cannot be erased")
			}
		})); err != nil {
			return err
		}
	}
	for _, proofs := range x.tombstones {
		for _, erased := range sorted(proofs) {
			x.rows[erased.hash] = true
		}
	}
	return nil
}

func (c *verifier) noteErasure(k link) {
	if slices.ContainsFunc(k.Groups, func(g ledger.Group) bool { return g.Family == schema.Erased }) {
		c.erasures.commits = append(c.erasures.commits, k)
	}
}

// checkErasures requires each commit of tombstones to hold the admin record that counts them.
func (c *verifier) checkErasures(ctx context.Context) error {
	admitted := map[int64]int64{}
	if err := c.Scan(ctx, c.partsOf(schema.Admin), func(_ *ledger.Part, r *schema.Record) {
		if admitted[r.Sequence] = 0; r.Action == schema.AdminErased && r.Count != nil {
			admitted[r.Sequence] = *r.Count
		}
	}); err != nil {
		return c.note(err)
	}
	for _, k := range c.erasures.commits {
		var erased, recorded int64
		found, lostAt := true, int64(0)
		for _, group := range k.Groups {
			if group.Family == schema.Erased && !c.expired.Has(group.Day) {
				erased += int64(group.Rows)
			} else if group.Family == schema.Admin {
				recorded, found = admitted[group.First]
				lostAt = c.lostAt(k.Number, group.Partition)
			}
		}
		// A record that is missing has been blamed on its file, unless a repair gave it up.
		if d := c.against.Digest; erased > recorded && (found || d != nil && lostAt > d.Commit) {
			c.fault(k.key, fmt.Sprintf("commit %d erased %d records, and its admin record tells of %d", k.Number, erased, recorded))
		}
	}
	return nil
}
