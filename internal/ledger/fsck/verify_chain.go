package fsck

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/auditlake/auditlake/internal/ledger"
	"github.com/auditlake/auditlake/internal/ledger/layout"
	"github.com/auditlake/auditlake/schema"
)

func (c *verifier) checkLink(previous, current link) {
	if previous.Number > 0 && current.Number == previous.Number+1 && current.Prev != previous.Hash {
		c.fault(previous.key, fmt.Sprintf("commit %d does not follow from it, so one of the two was replaced", current.Number))
		c.fault(current.key, fmt.Sprintf("it does not follow from commit %d, so one of the two was replaced", previous.Number))
	}
	if current.spare && !mayHaveLapsed(c.clock(), current.At) {
		c.fault(layout.Log(current.Number), ledger.ErrMissing.Error())
	}
	if c.view != nil && current.Number == c.view.Number {
		if current.Hash != c.view.Hash {
			c.fault(current.key, "it is not the commit that queries are answered from")
		}
		c.treeAgrees = c.tree.Root() == c.view.Merkle.Root()
	}
	if d := c.against.Digest; d != nil && current.Number == d.Commit {
		c.digested.link, c.digested.expirableBefore = current, c.expirableBefore
	}
}

// clock returns a view that tells what has expired, even if the ledger cannot be opened.
func (c *verifier) clock() *ledger.View {
	if c.view == nil {
		return c.Blank(c.last.Link, ledger.State{})
	}
	return c.view
}

// checkChain judges what only the whole chain shows.
func (c *verifier) checkChain() {
	clock := c.clock()
	for _, h := range c.unexcusedHoles(clock, clock.Checkpoint()) {
		last := h.next.Number - 1
		if lostAt := c.losses[ledger.Loss{Commit: last}]; lostAt == 0 {
			c.fault(layout.Log(last), fmt.Sprintf("it is missing, and no history holds commits %d to %d", h.first, last))
		} else if c.isGivenUpBehindDigest(last, lostAt) {
			c.fault(layout.Log(last), "it is behind the digest, and a later repair gave it up")
		}
	}
	if v := c.view; v != nil {
		if c.last.Number > v.Number {
			c.fault(layout.Log(v.Number+1), fmt.Sprintf("queries stop before it, and the chain goes on to commit %d", c.last.Number))
		} else {
			c.checkHeads()
		}
		if len(c.faults) == 0 && v.Number > 0 && !c.treeAgrees { // any other fault in the chain says more
			c.fault(layout.Log(v.Number), "its Merkle tree is not that of the commits before it")
		}
		c.expired = closedDays(v, c.expirableBefore).With(ledger.DayRun{Last: v.Cutoff().Day() - 1})
	}
	if c.against.Digest != nil {
		c.checkDigest(clock, *c.against.Digest)
	}
}

func (c *verifier) isGivenUpBehindDigest(commit, lostAt int64) bool {
	d := c.against.Digest
	return d != nil && commit <= d.Commit && d.Commit < lostAt
}

func (c *verifier) checkDigest(clock *ledger.View, digest ledger.Digest) {
	switch k := c.digested; {
	case k.Number == 0 && clock.Outlived(digest.Day.End()):
		c.fault(layout.Log(digest.Commit), "it has expired with every record behind the digest, so the digest proves nothing: use a newer one")
	case k.Number == 0:
		c.fault(layout.Log(digest.Commit), "the digest names it, and the ledger does not have it: history has been cut off")
	case k.Digest() != digest && k.At.Day() > digest.Day && clock.Outlived(digest.Day.End()):
		c.fault(k.key, "it is later than the digest: lifecycle rules removed that commit before a checkpoint covered it, or history has been rewritten")
	case k.Digest() != digest:
		c.fault(k.key, "it does not match the digest: history up to it has been rewritten, or this is another ledger")
	default:
		// A later commit must not be able to call the digest's records, or their commits, expired.
		retained := min(k.Retention(), cmp.Or(c.against.Retention, k.Retention()))
		if clock.Retention() < retained {
			c.fault(layout.Log(clock.Number), "it has a shorter retention than the digest, which hides records: if you chose that, pass it as --retention")
		}
		c.expired = c.expired.Before(max(c.NowMillis().Add(-retained).Day(), k.expirableBefore))
	}
}

// sequenceCheck requires each commit to number its rows on from the one before.
// A jump would push records past their cap, and a step back would slip records in among old ones.
type sequenceCheck struct {
	families map[schema.Family]*numbering
	// unknown is the last commit that is missing, or after which nobody knew the heads.
	unknown          int64
	firstRetentionMs int64
}

// numbering is how far a family's sequences have come.
type numbering struct {
	// The commits up to settled can have given out no sequence after head.
	head, settled int64
	// unlinked holds the sequences that unknown commits may have given out.
	unlinked []ledger.Sequences
}

func (s *sequenceCheck) of(family schema.Family) *numbering {
	if s.families == nil {
		s.families = map[schema.Family]*numbering{}
	}
	if s.families[family] == nil {
		s.families[family] = &numbering{}
	}
	return s.families[family]
}

func (c *verifier) checkSequences(previous, current link) {
	s := &c.sequences
	if current.Number == 1 {
		s.firstRetentionMs = current.RetentionMs
	}
	if current.Number != previous.Number+1 || slices.Contains(current.Lost, ledger.Loss{Commit: previous.Number}) {
		s.unknown = current.Number
	}
	first, rows := map[schema.Family]int64{}, map[schema.Family]int64{}
	for _, group := range current.Groups {
		first[group.Family] = min(cmp.Or(first[group.Family], group.First), group.First)
		rows[group.Family] += int64(group.Rows)
	}
	for family := range first {
		c.resume(family, first[family], current.key)
		s.of(family).head, s.of(family).settled = first[family]+rows[family]-1, current.Number
	}
	for _, group := range current.Groups {
		if group.Last > s.of(group.Family).head {
			c.fault(current.key, fmt.Sprintf("it skips sequences of %s", group.Family))
		}
	}
}

func (c *verifier) checkHeads() {
	if c.last.Number < c.view.Number {
		c.sequences.unknown = c.view.Number
	}
	for _, family := range schema.Families {
		c.resume(family, c.view.Heads[family]+1, layout.Log(c.view.Number))
	}
}

func (c *verifier) resume(family schema.Family, first int64, key string) {
	switch n := c.sequences.of(family); {
	case first > n.head+1 && c.sequences.unknown > n.settled:
		n.unlinked = append(n.unlinked, ledger.Sequences{First: n.head + 1, Last: first - 1})
	case first != n.head+1:
		c.fault(key, fmt.Sprintf("the sequences of %s go from %d to %d", family, n.head, first))
	}
}
