package ledger

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"github.com/auditlake/auditlake/schema"
)

// noteRead lets a file be missing once lifecycle rules may have removed it.
func (c *verifier) noteRead(p *Part, err error) error {
	if c.view.Lapsed(p, err) {
		return nil
	}
	return c.note(err)
}

// mostPartitionsAtOnce bounds memory: each holds the records of one file, and 64 bytes for every row of its day.
const mostPartitionsAtOnce = 4

func (c *verifier) checkRows(ctx context.Context) error {
	groups, parts := c.groups(), groupParts(c.view.parts())
	for partition := range parts {
		if groups[partition] == nil {
			groups[partition] = []provable{}
		}
	}
	return each(ctx, min(workers(), mostPartitionsAtOnce), sortedPartitions(groups), func(ctx context.Context, _ int, partition Partition) error {
		proofs, readable := slices.Clone(c.tombstones[partition]), true
		for _, p := range parts[partition] {
			p = cmp.Or(p.original, p)
			records, err := c.Records(ctx, p)
			if readable = readable && err == nil; c.noteRead(p, err) != nil {
				return err
			} else if err == nil && !p.InLog() && !p.describes(records) {
				c.fault(p.Key, "the ledger's description of it is wrong, so queries could miss its rows")
			}
			for _, r := range records {
				proofs = append(proofs, rowProof{sequence: r.Sequence, hash: rowHash(r), key: p.Key})
			}
		}
		if readable && (!partition.Family.Expires() || !c.expired.Has(partition.Day)) {
			c.checkPartition(partition.Family, groups[partition], parts[partition], sortProofs(proofs))
		}
		return nil
	})
}

// describes allows ranges that are wider than the rows, as erasure leaves them.
func (p *Part) describes(records []*schema.Record) bool {
	return len(records) == p.Rows && slices.IsSortedFunc(records, bySequence) && p.Filter.covers(records) &&
		!slices.ContainsFunc(records, func(r *schema.Record) bool {
			return partitionOf(r) != p.Partition || r.Sequence < p.First || r.Sequence > p.Last || r.OccurredAt < p.Oldest || r.OccurredAt > p.Newest ||
				r.StartSequence != 0 && !p.OuterStarts.has(r.StartSequence) && indexOf(records, r.StartSequence) < 0
		})
}

func (c *verifier) checkPartition(family schema.Family, groups []provable, parts []*Part, proofs []rowProof) {
	var records, erased, unproved int
	for _, group := range groups {
		rows, whole := group.within(proofs)
		for i, row := range rows {
			if rows[i].claimed = true; whole && row.erased {
				erased++
			} else if whole {
				records++
			}
		}
		lostAt := c.losses[Loss{group.commit, group.Partition}]
		switch {
		case whole:
		case lostAt > 0 && !c.isGivenUpBehindDigest(group.commit, lostAt):
			unproved += group.Rows
		default:
			c.blame(group, parts, len(rows))
		}
	}
	for _, row := range proofs {
		if row.claimed {
			continue
		}
		if unproved++; !c.inHole(family, row.sequence) {
			c.fault(row.key, "it holds rows that no commit recorded")
			break
		}
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	c.verdict.Records += records
	c.verdict.Erased += erased
	c.verdict.Unproved += unproved
}

// inHole reports whether a commit that the chain lacks, for a reason that checkChain has judged, can have given out the sequence.
func (c *verifier) inHole(family schema.Family, sequence int64) bool {
	return slices.ContainsFunc(c.unlinked[family], func(s sequences) bool { return s.has(sequence) })
}

func (c *verifier) blame(group provable, parts []*Part, found int) {
	problem := fmt.Sprintf("its rows are not those that commit %d recorded", group.commit)
	if found != group.Rows {
		problem = fmt.Sprintf("commit %d recorded %d rows here, and %d are there", group.commit, group.Rows, found)
	}
	holders := where(parts, func(p *Part) bool { return p.First <= group.Last && group.First <= p.Last })
	if len(holders) == 0 {
		holders = []*Part{{Key: fmt.Sprintf("%s/dt=%s/", group.Family, group.Day)}}
	}
	for _, p := range holders {
		c.fault(p.Key, problem)
	}
}
