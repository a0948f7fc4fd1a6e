package fsck

import (
	"cmp"
	"context"
	"errors"
	"math"
	"slices"

	"github.com/auditlake/auditlake/internal/ledger"
	"github.com/auditlake/auditlake/internal/ledger/layout"
	"github.com/auditlake/auditlake/internal/ledger/retention"
	"github.com/auditlake/auditlake/schema"
)

// link is a piece of the chain, and the object that it was read from.
type link struct {
	ledger.Link
	key string
	// spare says that neither the log nor history has it.
	spare bool
}

// hole is a stretch of commits that nothing holds, from first up to the one before next.
type hole struct {
	first int64
	next  ledger.Link
}

// chain reads the hash chain from history, the log and the checkpoints, trusting none of them. It holds only a few links at a time.
type chain struct {
	*inventory
	// onCommit is given each commit of the log. onLink is given every link in order, with the one before it, which is zero at first.
	onCommit func(*ledger.Commit)
	onLink   func(previous, current link) error

	// unread holds the objects of history and the checkpoints that come later, and pending the links that are not passed on yet.
	unread  []string
	pending map[int64]link
	spares  spares

	last link
	// tree has every link up to the last. After a hole it is in doubt, until a link agrees with it.
	tree    ledger.Tree
	doubted bool
	// newest is the last commit that can be read, from the log or else from a checkpoint.
	newest *ledger.Commit
	// tables are as that commit leaves them.
	tables ledger.Tables
	links  int
	holes  []hole
	// losses holds the first commit that recorded each loss. Only a later one counts: no hash vouches for those before a hole.
	losses map[ledger.Loss]int64
	// expirableBefore is the day before which the retentions so far have let records go.
	expirableBefore schema.Day
}

// placeOf says which link must have been read before an object is. A checkpoint is judged by its commit and the next.
func placeOf(key string) int64 {
	name := layout.Parse(key)
	if name.Kind == layout.KindCheckpoint {
		return name.Number + 2
	}
	return name.Number
}

func (c *chain) read(ctx context.Context) error {
	c.pending, c.losses, c.unread = map[int64]link{}, map[ledger.Loss]int64{}, c.keys(layout.KindCheckpoint, layout.KindLinks)
	slices.SortStableFunc(c.unread, func(a, b string) int { return cmp.Compare(placeOf(a), placeOf(b)) })
	c.spares.checkpoints, c.spares.recent = c.keys(layout.KindCheckpoint), c.keys(layout.KindRecentLinks)
	slices.Reverse(c.spares.checkpoints)
	if err := c.EachCommit(ctx, c.objects[layout.KindLog], func(commit *ledger.Commit, _ []byte, err error) error {
		if err != nil {
			return c.note(err)
		}
		if err := c.readUpTo(ctx, commit.Link.Number); err != nil {
			return err
		}
		if c.add(link{Link: commit.Link, key: layout.Log(commit.Link.Number)}) {
			c.newest, c.tables = commit, c.tables.After(commit)
			c.onCommit(commit)
		}
		return nil
	}); err != nil {
		return err
	}
	return c.readUpTo(ctx, math.MaxInt64)
}

// readUpTo reads the other objects that come before a place, and passes on the links that no later object can bear on.
func (c *chain) readUpTo(ctx context.Context, place int64) error {
	for ; len(c.unread) > 0 && placeOf(c.unread[0]) <= place; c.unread = c.unread[1:] {
		key := c.unread[0]
		err := c.passOnBefore(ctx, placeOf(key)-2)
		if err == nil && layout.Parse(key).Kind == layout.KindCheckpoint {
			err = c.noteUnlessSwept(c.addCheckpoint(ctx, key))
		} else if err == nil {
			links, failure := retention.ReadHistory(ctx, c.Ledger, key)
			for _, k := range links {
				c.add(link{Link: k, key: key})
			}
			err = c.note(failure)
		}
		if err != nil {
			return err
		}
	}
	return c.passOnBefore(ctx, place-2)
}

func (c *chain) add(k link) bool {
	if known, ok := c.pending[k.Number]; ok && known.Hash != k.Hash {
		c.fault(k.key, "it is not the commit that "+known.key+" records")
		return false
	}
	c.pending[k.Number] = k
	return true
}

// addCheckpoint believes a checkpoint if it is a commit of the chain, or so old that lifecycle rules may have removed that commit.
func (c *chain) addCheckpoint(ctx context.Context, key string) error {
	number := layout.Parse(key).Number
	copied, err := c.ReadCheckpoint(ctx, number)
	if err != nil {
		return err
	}
	clock := c.Blank(copied.Link, copied.State)
	original, known := c.pending[number]
	next, followed := c.pending[number+1]
	ahead := c.newest != nil && number > max(c.newest.Link.Number, c.lastLogged)
	switch {
	case known && original.Hash != clock.Hash, !known && followed && next.Prev != clock.Hash:
		return ledger.Damaged(key, errors.New("it is forged: the log has another commit of that number"))
	case !known && ahead && !clock.Outlived(max(clock.At, c.newest.Link.At)):
		c.fault(layout.Log(number), "it is missing, unless the checkpoint of that number is forged")
		return ledger.Damaged(key, errors.New("it is forged, unless its commit is missing from the log"))
	}
	if !known {
		c.pending[number] = link{copied.Link, key, true}
	}
	if c.newest == nil || number > c.newest.Link.Number {
		c.newest, c.tables = copied, copied.State.Tables
	}
	return nil
}

func (c *chain) passOnBefore(ctx context.Context, end int64) (err error) {
	for len(c.pending) > 0 && c.last.Number+1 < end {
		number := c.last.Number + 1
		if _, next := c.pending[number]; !next {
			if number, err = c.nextKnown(ctx, number); err != nil || number >= end {
				return err
			}
		}
		previous := c.last
		current, known := c.pending[number]
		if !known {
			current = c.spares.links[number]
		}
		delete(c.pending, number)
		c.follow(current)
		if err := c.onLink(previous, current); err != nil {
			return err
		}
	}
	return nil
}

func (c *chain) follow(k link) {
	retained := k.Retention()
	if k.Number != c.last.Number+1 {
		c.holes, c.doubted = append(c.holes, hole{c.last.Number + 1, k.Link}), true
	} else if c.last.Number > 0 { // a commit that lengthens the retention closes days under the old one
		retained = min(retained, c.last.Retention())
	}
	c.expirableBefore = max(c.expirableBefore, min(k.At, c.NowMillis().Add(ledger.ClockSpread)).Add(-retained).Day())
	for _, loss := range k.Lost {
		if loss.Commit < k.Number && c.losses[loss] == 0 {
			c.losses[loss] = k.Number
		}
	}
	if k.Tree == (ledger.Tree{}).Root() && len(k.Lost) > 0 { // a repair has started a new tree
		c.tree = ledger.Tree{}
	}
	if k.Tree == c.tree.Root() {
		c.doubted = false
	} else if !c.doubted && (c.tree.Size > 0 || k.Tree != ledger.Hash{}) {
		if c.doubted = true; k.Prev == c.last.Hash { // if it is not, that is the fault
			c.fault(k.key, "its Merkle root is not that of the commits before it")
		}
	}
	c.last, c.tree = k, c.tree.With(&k.Link)
	c.links++
}

// closedDays returns the days that a view has closed and that the recorded retentions could have let go.
func closedDays(v *ledger.View, expirableBefore schema.Day) ledger.Days {
	return v.ClosedDays().With(ledger.DayRun{Last: v.ExpiredBefore - 1}).Before(expirableBefore)
}

// mayHaveLapsed reports whether lifecycle rules can have removed a commit of that time, under a view's retention or one that has been lengthened since.
func mayHaveLapsed(v *ledger.View, at schema.Millis) bool {
	return at != 0 && (v.Outlived(at) || at.Add(ledger.MaxFuture).Day() < v.LapsedBefore)
}

// unexcusedHoles leaves out the holes that lifecycle rules can have made: in format 1, whose checkpoints kept no links, and after a checkpoint.
func (c *chain) unexcusedHoles(v *ledger.View, checkpoint int64) []hole {
	return slices.DeleteFunc(slices.Clone(c.holes), func(h hole) bool {
		afterFormat1 := h.next.Tree == ledger.Hash{} || h.next.Tree == ledger.Tree{}.Root()
		return (afterFormat1 || h.first > checkpoint) && mayHaveLapsed(v, h.next.PrevAt)
	})
}
