package ledger

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"slices"

	"github.com/auditlake/auditlake/internal/parquet"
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

// Verify reads every object, and holds every retained row against the hash
// chain, and the chain against a digest if there is one. An error means that it could not finish.
func (l *Ledger) Verify(ctx context.Context, against *Digest) (*Verdict, error) {
	for try := 1; ; try++ {
		s, err := l.newInventory(ctx, nil)
		if err != nil {
			return nil, err
		}
		check := &verifier{inventory: s, against: against}
		if err := check.run(ctx); err != nil {
			return nil, err
		}
		slices.SortFunc(s.faults, func(a, b Fault) int { return cmp.Compare(a.Key, b.Key) })
		if check.verdict.Faults = s.faults; len(s.faults) == 0 || try == attempts {
			return &check.verdict, nil
		}
		// Work that went on meanwhile looks like damage, so faults count only if the listing still holds.
		again, err := l.newInventory(ctx, nil)
		if err != nil {
			return nil, err
		}
		if check.view == nil || !again.contradicts(s, check.view.Number) && l.currentEpoch(ctx) == check.view.Epoch {
			return &check.verdict, nil
		}
	}
}

func (l *Ledger) currentEpoch(ctx context.Context) string {
	if v, err := l.View(ctx); err == nil {
		return v.Epoch
	}
	return ""
}

// contradicts reports whether objects of an earlier inventory have gone, or whether
// that missed a piece of the chain up to a commit, as a listing beside writes can.
func (s *inventory) contradicts(earlier *inventory, commit int64) bool {
	for role, keys := range earlier.keys {
		if slices.ContainsFunc(keys, s.lacks(role)) {
			return true
		}
	}
	logs, _ := slices.BinarySearch(s.keys[logRole], logKey(commit+1))
	return slices.ContainsFunc(s.keys[logRole][:logs], earlier.lacks(logRole)) || slices.ContainsFunc(s.keys[linksRole], earlier.lacks(linksRole))
}

func (s *inventory) lacks(role role) func(key string) bool {
	return func(key string) bool {
		_, found := slices.BinarySearch(s.keys[role], key)
		return !found
	}
}

type verifier struct {
	*inventory
	verdict Verdict
	against *Digest
	// view is nil if the ledger cannot be opened.
	view   *View
	keeper *guard
	losses map[Loss]int64
	// expired holds the days whose rows need not all be there.
	expired    Days
	tombstones tombstones
	erasedRows map[Hash]bool
	// unlinked holds the sequences that the commits in holes of the chain may have given out.
	unlinked map[schema.Family][]sequences
}

func (c *verifier) run(ctx context.Context) error {
	for _, keys := range c.keys {
		c.verdict.Objects += len(keys)
	}
	for _, key := range c.keys[foreign] {
		c.fault(key, errAdded.Error())
	}
	if err := c.note(c.checkMarker(ctx)); err != nil {
		return err
	}
	v, err := c.refresh(ctx, true)
	if err := c.note(err); err != nil {
		return err
	}
	if c.view = v; v != nil {
		c.verdict.Digest, c.keeper = v.Link.digest().String(), c.newGuard(v)
		c.keeper.expired = v.closedDays().with(dayRun{0, v.Cutoff().Day() - 1})
		if err := c.readTombstones(ctx); err != nil {
			return err
		}
		// The listing is older than the view.
		listed := int64(0)
		if logs := c.keys[logRole]; len(logs) > 0 {
			listed = parseKey(logs[len(logs)-1]).number
		}
		for number := max(listed+1, v.Number-maxCommitsDuringListing); number <= v.Number; number++ {
			c.keys[logRole] = append(c.keys[logRole], logKey(number))
		}
	}
	if err := c.readChain(ctx, c.checkEntry); err != nil {
		return err
	}
	c.verdict.Commits, c.losses = len(c.links), c.inventory.losses()
	c.checkChain()
	if v != nil {
		if err := c.checkPolicy(ctx); err != nil {
			return err
		}
		if err := c.checkRows(ctx); err != nil {
			return err
		}
		if err := c.checkErasures(ctx); err != nil {
			return err
		}
	}
	return c.checkOtherObjects(ctx)
}

const maxCommitsDuringListing = 1000

var errAdded = errors.New("it is no part of this ledger")

func (c *verifier) checkMarker(ctx context.Context) error {
	found, err := c.readMarker(ctx)
	if err != nil {
		return err
	}
	data, err := c.get(ctx, markerKey)
	if err == nil && !bytes.Equal(data, marshal(found)) {
		return damaged(markerKey, errEdited)
	}
	return err
}

var errEdited = errors.New("it has been edited")

// checkPolicy holds the commits against the policy, which a gateway cannot write.
func (c *verifier) checkPolicy(ctx context.Context) error {
	days, stored, err := c.readExpiredDays(ctx)
	if err == nil && stored != nil && !bytes.Equal(stored, marshal(expiredDays{parquet.Format, days})) {
		err = damaged(expiredDaysKey, errEdited)
	}
	if err := c.note(err); err != nil {
		return err
	}
	policy, err := c.policyFor(ctx, c.view)
	switch {
	case err != nil || policy.RetentionMs == 0 || c.view.follows(policy):
		return c.note(err)
	case policy.hash() != c.view.PolicyHash:
		c.fault(policyKey, "no commit records it: if you changed it, run auditlake maintain")
	case policy.stored == nil && c.view.Number > 0 && c.links[1].RetentionMs == c.view.RetentionMs:
		c.fault(markerKey, "its retention is not the one that the commits follow")
	default:
		c.fault(logKey(c.view.Number), "its retention is not the policy's: run auditlake maintain")
	}
	return nil
}

// checkEntry holds the rows of a log object against its own link. Only erased rows may be absent, and they must be.
func (c *verifier) checkEntry(e *entry) {
	if c.view == nil {
		return
	}
	key, groups := logKey(e.Link.Number), byPartition(e.records)
	for _, group := range e.Link.Groups {
		if group.Family == schema.Rollups {
			continue // they go straight to a file
		}
		var proofs []rowProof
		for _, r := range groups[group.Partition] {
			proofs = append(proofs, rowProof{sequence: r.Sequence, hash: rowHash(r)})
		}
		delete(groups, group.Partition)
		if slices.ContainsFunc(proofs, func(p rowProof) bool { return c.erasedRows[p.hash] }) {
			c.fault(key, stillErasing)
			continue
		}
		erased, _ := group.within(c.tombstones[group.Partition])
		rows, whole := group.within(sortProofs(append(proofs, erased...)))
		if (!whole || len(rows) != len(proofs)+len(erased)) && (len(proofs) >= group.Rows || !c.keeper.hasExpired(group.Partition)) {
			c.fault(key, "its rows are not those that were committed")
		}
	}
	if len(groups) > 0 {
		c.fault(key, "it holds rows that were not committed")
	}
}

const stillErasing = "it still holds erased records: run auditlake maintain"
