package ledger

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/auditlake/auditlake/schema"
)

func (c *verifier) checkChain() {
	clock := cmp.Or(c.view, &View{ledger: c.Ledger})
	c.holes(clock, func(first int64, next Link) {
		last := next.Number - 1
		if lostAt := c.losses[Loss{Commit: last}]; lostAt == 0 {
			c.fault(logKey(last), fmt.Sprintf("it is missing, and no history holds commits %d to %d", first, last))
		} else if c.isGivenUpBehindDigest(last, lostAt) {
			c.fault(logKey(last), "it is behind the digest, and a later repair gave it up")
		}
	})
	for number, link := range c.links {
		if previous, ok := c.links[number-1]; ok && link.Prev != previous.hash {
			c.fault(previous.key, fmt.Sprintf("commit %d does not follow from it, so one of the two was replaced", number))
			c.fault(link.key, fmt.Sprintf("it does not follow from commit %d, so one of the two was replaced", number-1))
		}
	}
	if c.view != nil {
		c.checkView()
		c.checkSequences()
	}
	if c.against != nil {
		c.checkDigest(clock)
	}
}

func (c *verifier) isGivenUpBehindDigest(commit, lostAt int64) bool {
	return c.against != nil && commit <= c.against.Commit && c.against.Commit < lostAt
}

// checkView holds what queries are answered from against the end of the chain.
func (c *verifier) checkView() {
	v := c.view
	if link, ok := c.links[v.Number]; ok && link.hash != v.hash {
		c.fault(link.key, "it is not the commit that queries are answered from")
	}
	if numbers := c.numbers(); len(numbers) > 0 && slices.Max(numbers) > v.Number {
		c.fault(logKey(v.Number+1), fmt.Sprintf("queries stop before it, and the chain goes on to commit %d", slices.Max(numbers)))
	}
	c.expired = c.closedUpTo(v, v.Number).with(dayRun{0, v.Cutoff().Day() - 1})
}

// checkSequences requires each commit to number its rows on from the one before.
// A jump would push records past their cap, and a step back would slip records in among old ones.
func (c *verifier) checkSequences() {
	c.unlinked = map[schema.Family][]sequences{}
	// heads holds each family's last sequence. The commits up to settled can have given out no later one.
	heads, settled := map[schema.Family]int64{}, map[schema.Family]int64{}
	var previous, unknown int64 // unknown is the last commit that is missing or was given up
	resume := func(family schema.Family, first int64, key string) {
		switch next := heads[family] + 1; {
		case first > next && unknown > settled[family]:
			c.unlinked[family] = append(c.unlinked[family], sequences{next, first - 1})
		case first != next:
			c.fault(key, fmt.Sprintf("the sequences of %s go from %d to %d", family, next-1, first))
		}
	}
	for _, number := range c.numbers() {
		link := c.links[number]
		if number != previous+1 || c.losses[Loss{Commit: previous}] > 0 {
			unknown = number - 1
		}
		first, rows := map[schema.Family]int64{}, map[schema.Family]int64{}
		for _, group := range link.Groups {
			first[group.Family] = min(cmp.Or(first[group.Family], group.First), group.First)
			rows[group.Family] += int64(group.Rows)
		}
		for family := range first {
			resume(family, first[family], link.key)
			heads[family], settled[family] = first[family]+rows[family]-1, number-1
		}
		for _, group := range link.Groups {
			if group.Last > heads[group.Family] {
				c.fault(link.key, fmt.Sprintf("it skips sequences of %s", group.Family))
			}
		}
		previous = number
	}
	if previous < c.view.Number {
		unknown = c.view.Number
	}
	for _, family := range schema.Families {
		if previous <= c.view.Number {
			resume(family, c.view.Heads[family]+1, logKey(c.view.Number))
		}
	}
}

func (c *verifier) checkDigest(clock *View) {
	link, known := c.links[c.against.Commit]
	switch {
	case !known && clock.outlived(c.against.Day.End()):
		c.fault(logKey(c.against.Commit), "it has expired with every record behind the digest, so the digest proves nothing: use a newer one")
	case !known:
		c.fault(logKey(c.against.Commit), "the digest names it, and the ledger does not have it: history has been cut off")
	case link.digest() != *c.against:
		c.fault(link.key, "it does not match the digest: history up to it has been rewritten, or this is another ledger")
	default:
		// A later commit must not be able to call the digest's records, or their commits, expired.
		retention := min(link.retention(), cmp.Or(c.options.Retention, link.retention()))
		if clock.Retention() < retention {
			c.fault(logKey(clock.Number), "it has a shorter retention than the digest, which hides records: if you chose that, pass it as --retention")
		}
		c.expired = c.expired.before(max(c.now().Add(-retention).Day(), c.expirableBefore(link.Number)))
	}
}
