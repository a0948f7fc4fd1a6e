package fsck

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	"github.com/auditlake/auditlake/internal/ledger"
	"github.com/auditlake/auditlake/internal/ledger/layout"
	"github.com/auditlake/auditlake/internal/ledger/retention"
	"github.com/auditlake/auditlake/internal/objstore"
	"github.com/auditlake/auditlake/schema"
)

// Verdict is the outcome of a verification.
type Verdict struct {
	// Digest is that of the ledger as it was verified.
	Digest  string `json:"digest,omitzero"`
	Commits int    `json:"commits"`
	Objects int    `json:"objects"`
	// Records counts those that match the chain, and Erased those that a recorded erasure removed.
	Records int `json:"records"`
	Erased  int `json:"erased"`
	// Unproved counts the records whose commits a recorded repair could not recover, or lifecycle rules removed.
	Unproved int     `json:"unproved"`
	Faults   []Fault `json:"faults"`
}

// Against is what a verifier knows from outside the ledger.
type Against struct {
	// Digest may be nil.
	Digest *ledger.Digest
	// Retention, if set, is one that the ledger may have been shortened to since the digest.
	Retention time.Duration
}

// attempts bounds the verifications that other processes' work can spoil.
const attempts = 4

// Verify reads every object, and holds every retained row against the hash
// chain, and the chain against a digest if there is one. An error means that it could not finish.
func Verify(ctx context.Context, l *ledger.Ledger, against Against) (*Verdict, error) {
	for try := 1; ; try++ {
		s, err := takeInventory(ctx, l, nil)
		if err != nil {
			return nil, err
		}
		c := &verifier{chain: chain{inventory: s}, against: against}
		if err := c.run(ctx); err != nil {
			return nil, err
		}
		slices.SortFunc(s.faults, func(a, b Fault) int { return cmp.Compare(a.Key, b.Key) })
		if c.verdict.Faults = s.faults; len(s.faults) == 0 || try == attempts || c.view == nil {
			return &c.verdict, nil
		}
		// Work that went on meanwhile looks like damage, so faults count only if the listing still holds.
		again, err := takeInventory(ctx, l, nil)
		if err != nil {
			return nil, err
		}
		if v, err := l.View(ctx); err == nil && v.Epoch == c.view.Epoch && v.Generation == c.view.Generation && !again.contradicts(s, c.view.Number) {
			return &c.verdict, nil
		}
	}
}

// contradicts reports whether objects of an earlier inventory have gone, or whether
// that missed a piece of the chain up to a commit, as a listing beside writes can.
func (s *inventory) contradicts(earlier *inventory, commit int64) bool {
	for kind := range earlier.objects {
		if kind != layout.KindInbox && slices.ContainsFunc(earlier.keys(kind), func(key string) bool { return !s.has(key) }) {
			return true
		}
	}
	return slices.ContainsFunc(s.keys(layout.KindLog, layout.KindLinks, layout.KindRecentLinks), func(key string) bool { return layout.Parse(key).Number <= commit && !earlier.has(key) })
}

type verifier struct {
	chain
	verdict Verdict
	against Against
	// view is nil if the ledger cannot be opened.
	view  *ledger.View
	files ledger.Listing
	guard *retention.Guard
	// expired holds the days whose rows need not all be there. It is known once the chain has been read.
	expired ledger.Days

	// treeAgrees says that the chain up to the view has the view's tree.
	treeAgrees bool

	sequences sequenceCheck
	rows      rowCheck
	erasures  erasureCheck
	// digested is the link that the digest names.
	digested struct {
		link
		expirableBefore schema.Day
	}
}

func (c *verifier) run(ctx context.Context) error {
	for _, objects := range c.objects {
		c.verdict.Objects += len(objects)
	}
	for _, key := range c.keys(layout.Foreign) {
		c.fault(key, errAdded.Error())
	}
	_, err := c.Marker(ctx)
	if err := cmp.Or(c.note(err), c.note(c.open(ctx))); err != nil {
		return err
	}
	c.onCommit, c.onLink = c.checkCommit, func(previous, current link) error {
		if c.checkLink(previous, current); c.view == nil || current.Number > c.view.Number {
			return nil
		}
		c.checkSequences(previous, current)
		c.noteErasure(current)
		return c.claimRows(ctx, current)
	}
	if err := c.read(ctx); err != nil {
		return err
	}
	c.verdict.Commits = c.links
	if c.checkChain(); c.view != nil {
		if err := cmp.Or(c.checkPolicy(ctx), c.finishRows(ctx), c.checkErasures(ctx), c.checkSummaries(ctx)); err != nil {
			return err
		}
	}
	return c.checkUnreferenced(ctx)
}

// maxCommitsDuringListing bounds the commits that are taken to have come between the listing and the view.
const maxCommitsDuringListing = 1000

// open reads what queries are answered from.
func (c *verifier) open(ctx context.Context) error {
	v, err := c.Reload(ctx)
	if err != nil {
		return err
	}
	if c.files, err = v.List(ctx); err != nil {
		return err
	}
	for _, damage := range c.files.Damage {
		if err := c.note(damage); err != nil {
			return err
		}
	}
	links, err := v.RecentLinks()
	if err != nil {
		return err
	}
	c.spares.add(layout.Log(v.Generation), links)
	c.view, c.verdict.Digest = v, v.Digest().String()
	c.guard = retention.NewGuard(c.Ledger, v, v.ClosedDays().With(ledger.DayRun{Last: v.Cutoff().Day() - 1}))
	for number := max(c.lastLogged+1, v.Number-maxCommitsDuringListing); number <= v.Number; number++ {
		c.objects[layout.KindLog] = append(c.objects[layout.KindLog], objstore.Object{Key: layout.Log(number)})
	}
	c.rows.parts = append(v.Unpublished().Where((*ledger.Part).InLog), c.files.Files...).Where(func(p *ledger.Part) bool { return p.Family != schema.Summaries }).ByPartition()
	return c.readTombstones(ctx)
}

var errAdded = errors.New("it is no part of this ledger")

// checkPolicy holds the commits against the policy, which a gateway cannot write.
func (c *verifier) checkPolicy(ctx context.Context) error {
	keeper := retention.New(c.Ledger, retention.Options{})
	if _, _, err := keeper.ExpiredDays(ctx); c.note(err) != nil {
		return err
	}
	switch policy, err := keeper.PolicyFor(ctx, c.view); {
	case err != nil || policy.RetentionMs == 0 || policy.IsFollowedBy(c.view):
		return c.note(err)
	case policy.Hash() != c.view.PolicyHash:
		c.fault(layout.Policy, "no commit records it: if you changed it, run auditlake maintain")
	case policy.Hash() == ledger.Hash{} && c.sequences.firstRetentionMs == c.view.RetentionMs:
		c.fault(layout.Marker, "its retention is not the one that the commits follow")
	default:
		c.fault(layout.Log(c.view.Number), "its retention is not the policy's: run auditlake maintain")
	}
	return nil
}

// checkCommit holds the rows of a log object against its own link. Only erased rows may be absent, and they must be.
func (c *verifier) checkCommit(commit *ledger.Commit) {
	if c.view == nil {
		return
	}
	key, groups := layout.Log(commit.Link.Number), ledger.ByPartition(commit.Records)
	for _, group := range commit.Link.Groups {
		if group.Family == schema.Rollups {
			continue // they go straight to a file
		}
		proofs := proofsOf(groups[group.Partition], key)
		delete(groups, group.Partition)
		if slices.ContainsFunc(proofs, func(p proof) bool { return c.erasures.rows[p.hash] }) {
			c.fault(key, stillErasing)
			continue
		}
		erased, _ := within(group, c.erasures.tombstones[group.Partition])
		rows, whole := within(group, sorted(append(proofs, erased...)))
		if (!whole || len(rows) != len(proofs)+len(erased)) && (len(proofs) >= group.Rows || !c.guard.HasExpired(group.Partition)) {
			c.fault(key, "its rows are not those that were committed")
		}
	}
	if len(groups) > 0 {
		c.fault(key, "it holds rows that were not committed")
	}
}

const stillErasing = "it still holds erased records: run auditlake maintain"
