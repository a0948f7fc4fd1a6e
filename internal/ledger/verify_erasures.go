package ledger

import (
	"context"
	"fmt"

	"github.com/auditlake/auditlake/schema"
)

func (c *verifier) readTombstones(ctx context.Context) error {
	c.tombstones, c.erasedRows = tombstones{}, map[Hash]bool{}
	for _, p := range c.view.all(schema.Erased) {
		if err := c.noteRead(p, c.Scan(ctx, []*Part{p}, func(_ *Part, r *schema.Record) {
			if !c.tombstones.add(r, p.Key) {
				c.fault(p.Key, "it holds a tombstone of something that cannot be erased")
			}
		})); err != nil {
			return err
		}
	}
	for _, proofs := range c.tombstones {
		for _, proof := range sortProofs(proofs) {
			c.erasedRows[proof.hash] = true
		}
	}
	return nil
}

// checkErasures requires each commit of tombstones to hold the admin record that counts them.
func (c *verifier) checkErasures(ctx context.Context) error {
	admitted := map[int64]int64{}
	if err := c.Scan(ctx, c.view.all(schema.Admin), func(_ *Part, r *schema.Record) {
		if admitted[r.Sequence] = 0; r.Action == schema.AdminErased && r.Count != nil {
			admitted[r.Sequence] = *r.Count
		}
	}); err != nil {
		return c.note(err)
	}
	for number, link := range c.links {
		var erased, recorded int64
		found, lostAt := true, int64(0)
		for _, group := range link.Groups {
			if group.Family == schema.Erased && !c.expired.Has(group.Day) {
				erased += int64(group.Rows)
			} else if group.Family == schema.Admin {
				recorded, found = admitted[group.First]
				lostAt = c.losses[Loss{number, group.Partition}]
			}
		}
		// A record that is missing has been blamed on its file, unless a repair gave it up.
		if erased > recorded && (found || c.against != nil && lostAt > c.against.Commit) {
			c.fault(link.key, fmt.Sprintf("commit %d erased %d records, and its admin record tells of %d", number, erased, recorded))
		}
	}
	return nil
}
