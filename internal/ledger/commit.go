package ledger

import (
	"context"
	"crypto/rand"
	"crypto/sha256"
	"errors"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/auditlake/auditlake/internal/ledger/layout"
	"github.com/auditlake/auditlake/internal/objstore"
	"github.com/auditlake/auditlake/internal/parquet"
	"github.com/auditlake/auditlake/schema"
)

// draft returns the commit to make after a view, or nil if there is nothing to commit.
type draft func(*View) (*Commit, error)

// next returns a commit that changes nothing, for a draft to fill in.
func (v *View) next() *Commit {
	c := &Commit{
		Link:  Link{Number: v.Number + 1, At: v.ledger.NowMillis(), Prev: v.Hash, Tree: v.Merkle.Root(), PrevAt: v.At, RetentionMs: v.Retention().Milliseconds()},
		State: v.State, base: v,
	}
	c.State.Tables, c.State.LinksHash = Tables{}, Hash{}
	c.State.Heads = map[schema.Family]int64{}
	maps.Copy(c.State.Heads, v.Heads)
	c.State.Uncompacted, c.State.Resting = slices.Clone(v.Uncompacted), false
	if v.Epoch == "" {
		c.NewEpoch()
	}
	if v.ID == "" {
		c.State.ID, c.State.Format1Heads, c.State.Closed = rand.Text(), maps.Clone(v.Heads), v.Closed.With(v.ClosedDays()...)
	}
	if d := v.Deferred; d != nil && c.Link.At.Add(ClockSpread) < d.Since {
		c.State.Deferred = &Deferral{Before: d.Before, Since: d.Since, Doubted: true}
	}
	if v.lapsed {
		c.skipLapsed()
	}
	return c
}

// NewEpoch says that the commit takes rows back.
func (c *Commit) NewEpoch() { c.State.Epoch = rand.Text() }

// Add numbers the records and makes them rows of a commit that is being drafted.
func (c *Commit) Add(records ...*schema.Record) {
	for _, r := range records {
		c.State.Heads[r.Family]++
		r.Sequence = c.State.Heads[r.Family]
	}
	c.countByOrigin(records)
	c.Records = append(c.Records, records...)
}

// finish derives a drafted commit's hashes and header from its content.
func (c *Commit) finish() {
	groups := ByPartition(c.Records)
	for _, partition := range SortedPartitions(groups) {
		c.Link.Groups = append(c.Link.Groups, GroupOf(groups[partition]))
	}
	if len(groups) > 0 {
		c.State.Uncompacted = append(c.State.Uncompacted, c.Link.Number)
	}
	c.State.Resting = c.State.Resting && len(c.State.Uncompacted) == 0
	h := &c.header
	if c.catalog != nil {
		c.State.Tables = c.base.with(c.State.Tables)
		c.State.Receipts = maps.Clone(c.State.Receipts)
		maps.DeleteFunc(c.State.Receipts, func(id string, _ Receipt) bool { return layout.InboxNumber(id)+3*inboxLife < c.Link.Number })
		h.Files, h.Links = Marshal(c.catalog), c.base.linksAfterCheckpoint()
		c.State.Generation, c.State.FilesHash, c.State.LinksHash = c.Link.Number, sha256.Sum256(h.Files), h.linksHash()
	}
	h.State = Marshal(c.State)
	c.Link.StateHash = sha256.Sum256(h.State)
	h.Link = Marshal(c.Link)
	c.Link.Stored, c.Link.Hash = h.Link, sha256.Sum256(h.Link)
	h.Format, h.Hash = parquet.Format, c.Link.Hash
}

// commit drafts and creates the next object of the log, again after each race that it loses. It returns the view after it.
func (l *Ledger) commit(ctx context.Context, write draft) (*View, error) {
	for faults, stale := 0, false; ; {
		after, err := l.commitOnce(ctx, write, stale)
		if stale = !errors.Is(err, errLostRace); err == nil {
			return after, nil
		} else if !stale { // it has read the winner
			continue
		}
		final := errors.Is(err, ErrOvertaken) || errors.Is(err, errCrowded) || errors.Is(err, objstore.ErrDenied) ||
			errors.Is(err, objstore.ErrNoAnswer) || errors.Is(err, ErrWrongKey) && faults > 0
		if faults++; final || faults == attempts || ctx.Err() != nil {
			return nil, err
		}
	}
}

func (l *Ledger) commitOnce(ctx context.Context, write draft, stale bool) (_ *View, err error) {
	if err := l.committing.Acquire(ctx, 1); err != nil {
		return nil, err
	}
	defer l.committing.Release(1)
	v := l.Latest()
	if stale || v == nil || v.olderThan(reloadAfter) {
		if v, err = l.View(ctx); err != nil {
			return nil, err
		}
	}
	return l.tryCommit(ctx, v, write)
}

var (
	errLostRace = errors.New("another writer committed first")
	errCrowded  = errors.New("other writers kept committing first")
	errFrozen   = errors.New("the process was frozen during a commit")
)

// ErrOvertaken means that work was done for a list of files that has changed since.
var ErrOvertaken = errors.New("other processes kept changing the ledger's files: try again")

func (l *Ledger) tryCommit(ctx context.Context, v *View, write draft) (_ *View, err error) {
	if v.lapsed {
		if v, err = v.agreeOnNumber(ctx); err != nil {
			return nil, err
		}
	}
	if v.Number == 0 && l.marker.Load() == nil { // the first commit takes its retention from there
		if _, err := l.Exists(ctx); err != nil {
			return nil, err
		}
	}
	c, err := write(v)
	if c == nil || err != nil {
		return v, err
	}
	if v.exposedFor(maxExposure) {
		// Lifecycle rules are at the commits before this one, or will be long before they reach it, so it must stand alone.
		if c.needsEarlierRows() {
			return nil, ErrOvertaken
		} else if c.catalog == nil {
			c.catalog = new(*v.catalog)
			c.catalog.Format = parquet.Format
		}
	}
	c.finish()
	data, err := c.encode()
	if err == nil && v.atRest() && !c.State.Resting && !v.lapsed {
		err = l.markResumed(ctx, v)
	}
	if err != nil {
		return nil, err
	}
	if v.Stale() {
		return nil, errFrozen
	}
	// The next view is worked out while the store is busy.
	commits, won := []*Commit{c}, sync.OnceValues(func() (*View, error) { return v.apply(c) })
	go won()    //nolint:errcheck // it is called again for its results
	defer won() //nolint:errcheck // a later draft changes the records that it reads
	if createErr := l.store.Create(ctx, layout.Log(c.Link.Number), data); errors.Is(createErr, objstore.ErrDenied) {
		return nil, createErr
	} else if createErr != nil {
		// The write may have taken effect all the same, and "exists" may be the answer to the SDK's repeat of it.
		commits, err = l.readCommits(ctx, following(v.Number, lookAhead))
		if err == nil && commits[0] == nil {
			err = Damaged(layout.Log(c.Link.Number), ErrMissing)
		}
		if err != nil && errors.Is(createErr, objstore.ErrExists) {
			return nil, err
		} else if err != nil {
			return nil, createErr
		}
	}
	if v.Stale() {
		return nil, errFrozen // the number may have been swept, so only the newest checkpoint can say what was stored
	}
	after, err := won()
	if commits[0] != c {
		after, err = v.apply(commits[0])
	}
	if err != nil {
		return nil, err
	} else if l.adopt(after); after.Hash == c.Link.Hash {
		return after, nil
	}
	l.meetCompany()
	if after, _, err = after.applyAll(commits[1:]); err != nil {
		return nil, err
	}
	l.adopt(after)
	return nil, errLostRace
}

// hasCompany reports whether other writers have been at work lately, so that a view is out of date within moments.
func (l *Ledger) hasCompany() bool { return l.metCompanyWithin(10 * time.Second) }

func (l *Ledger) metCompanyWithin(d time.Duration) bool {
	return l.NowMillis() < schema.Millis(l.companyAt.Load()).Add(d)
}

func (l *Ledger) meetCompany() { l.companyAt.Store(int64(l.NowMillis())) }
