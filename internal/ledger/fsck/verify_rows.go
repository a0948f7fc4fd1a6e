package fsck

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"slices"

	"github.com/auditlake/auditlake/internal/ledger"
	"github.com/auditlake/auditlake/internal/ledger/layout"
	"github.com/auditlake/auditlake/internal/parallel"
	"github.com/auditlake/auditlake/internal/parquet"
	"github.com/auditlake/auditlake/schema"
)

// rowCheck holds the rows of files against the groups that commits recorded, some groups at a time.
type rowCheck struct {
	parts map[ledger.Partition]ledger.Parts
	// claims holds the groups that are not checked yet, and progress how far each partition is.
	claims   map[ledger.Partition][]claim
	pending  int
	progress map[ledger.Partition]*progress
}

// progress is what has been found in a partition up to a sequence.
type progress struct {
	through                   int64
	records, erased, unproved int
	// unreadable is true if one of its files is, so that nothing follows from absent rows.
	unreadable bool
	// A later commit may yet excuse the groups that failed, or call the day expired.
	failed    []failure
	unclaimed string
}

type failure struct {
	claim
	found int
}

// Both bound memory: a claim takes 100 bytes, and a partition the records of a file.
const (
	mostClaims       = 200_000
	partitionsAtOnce = 3
)

func (c *verifier) claimRows(ctx context.Context, k link) error {
	if c.rows.claims == nil {
		c.rows.claims = map[ledger.Partition][]claim{}
	}
	for _, group := range k.Groups {
		claims := c.rows.claims[group.Partition]
		// One group is enough to show that a day without files must have expired.
		if len(claims) == 0 || len(c.rows.parts[group.Partition]) > 0 || !c.guard.HasExpired(group.Partition) {
			c.rows.claims[group.Partition] = append(claims, claim{group, k.Number})
			c.rows.pending++
		}
	}
	if c.rows.pending < mostClaims {
		return nil
	}
	return c.checkClaims(ctx, false)
}

// checkClaims checks the pending groups. The last call also looks at the rows after them.
func (c *verifier) checkClaims(ctx context.Context, last bool) error {
	claims := c.rows.claims
	if c.rows.claims, c.rows.pending = nil, 0; c.rows.progress == nil {
		c.rows.progress = map[ledger.Partition]*progress{}
	}
	partitions := ledger.SortedPartitions(claims)
	for _, partition := range ledger.SortedPartitions(c.rows.parts) {
		if last && claims[partition] == nil {
			partitions = append(partitions, partition)
		}
	}
	for _, partition := range partitions {
		c.rows.progress[partition] = cmp.Or(c.rows.progress[partition], &progress{})
	}
	return parallel.Each(ctx, partitionsAtOnce, partitions, func(ctx context.Context, _ int, partition ledger.Partition) error {
		return c.checkPartition(ctx, partition, claims[partition], last)
	})
}

func (c *verifier) checkPartition(ctx context.Context, partition ledger.Partition, claims []claim, last bool) error {
	done, unlinked := c.rows.progress[partition], c.sequences.families[partition.Family]
	start := done.through + 1
	unread := c.rows.parts[partition].Where(func(p *ledger.Part) bool { return start == 1 || p.Last >= start })
	slices.SortFunc(unread, func(a, b *ledger.Part) int { return cmp.Compare(a.First, b.First) })
	erased := c.erasures.tombstones[partition]
	proofs := slices.Clone(erased[placeFor(erased, start):])
	// take returns the proofs up to a sequence that it has not returned before.
	take := func(through int64) (taken []proof, err error) {
		for ; len(unread) > 0 && unread[0].First <= through; unread = unread[1:] {
			more, err := c.readProofs(ctx, unread[0], done)
			if err != nil {
				return nil, err
			}
			proofs = sorted(append(proofs, slices.DeleteFunc(more, func(p proof) bool { return p.sequence < start && start > 1 })...))
		}
		end := placeFor(proofs, through+1)
		taken, proofs = proofs[:end], proofs[end:]
		return taken, nil
	}
	unclaimed := func(rows []proof) {
		for _, row := range rows {
			if done.unproved++; unlinked == nil || !slices.ContainsFunc(unlinked.unlinked, func(s ledger.Sequences) bool { return s.Has(row.sequence) }) {
				done.unclaimed = cmp.Or(done.unclaimed, row.key)
			}
		}
	}
	for _, group := range claims {
		taken, err := take(group.Last)
		if err != nil {
			return err
		}
		rows, whole := within(group.Group, taken)
		unclaimed(taken[:len(taken)-len(rows)])
		if done.through = max(done.through, group.Last); !whole && !done.unreadable {
			done.failed = append(done.failed, failure{group, len(rows)})
		}
		for _, row := range rows {
			if whole && row.erased {
				done.erased++
			} else if whole {
				done.records++
			}
		}
	}
	for last && len(unread)+len(proofs) > 0 {
		through := int64(math.MaxInt64 - 1)
		if len(unread) > 1 {
			through = max(unread[0].First, unread[1].First-1)
		}
		taken, err := take(through)
		if unclaimed(taken); err != nil || through == math.MaxInt64-1 {
			return err
		}
	}
	return nil
}

func (c *verifier) readProofs(ctx context.Context, p *ledger.Part, done *progress) ([]proof, error) {
	records, err := c.readChecked(ctx, p)
	if err != nil {
		done.unreadable = true
		return nil, c.noteRead(p, err)
	} else if !p.InLog() && !p.Describes(records) {
		c.fault(p.Key, "the ledger's description of it is wrong, so queries could miss its rows")
	}
	return proofsOf(records, p.Key), nil
}

// readChecked also looks at what queries go by to skip a file's rows.
func (c *verifier) readChecked(ctx context.Context, p *ledger.Part) ([]*schema.Record, error) {
	if p.InLog() {
		return c.Records(ctx, p)
	}
	data, err := c.Fetch(ctx, p)
	if err != nil {
		return nil, err
	}
	rows, err := parquet.DecodeChecked(data, p.Family)
	if err != nil {
		return nil, ledger.Damaged(p.Key, err)
	}
	return rows.Records(), nil
}

// noteRead lets a file be missing once lifecycle rules may have removed it.
func (c *verifier) noteRead(p *ledger.Part, err error) error {
	if c.view.Lapsed(p, err) {
		return nil
	}
	return c.note(err)
}

// finishRows judges each partition, now that it is known which days have expired and which losses are recorded.
func (c *verifier) finishRows(ctx context.Context) error {
	if err := c.checkClaims(ctx, true); err != nil {
		return err
	}
	for partition, done := range c.rows.progress {
		if done.unreadable || partition.Family.Expires() && c.expired.Has(partition.Day) {
			continue
		}
		c.verdict.Records += done.records
		c.verdict.Erased += done.erased
		c.verdict.Unproved += done.unproved
		for _, f := range done.failed {
			// Of a day that only claims to have expired, just one group was kept, so the loss of that excuses nothing.
			sampled := len(c.rows.parts[partition]) == 0 && c.guard.HasExpired(partition)
			if lostAt := c.lostAt(f.commit, partition); lostAt > 0 && !sampled && !c.isGivenUpBehindDigest(f.commit, lostAt) {
				c.verdict.Unproved += f.Rows
			} else if !c.isBehindDamagedManifest(partition.Day) {
				c.blame(f)
			}
		}
		if done.unclaimed != "" {
			c.fault(done.unclaimed, "it holds rows that no commit recorded")
		}
	}
	return nil
}

// lostAt returns the commit that gave up a group, or 0. An admin record can go with a commit that lapsed before anyone compacted it.
func (c *verifier) lostAt(commit int64, partition ledger.Partition) int64 {
	at := c.losses[ledger.Loss{Commit: commit, Partition: partition}]
	if whole := (ledger.Loss{Commit: commit}); at == 0 && partition.Family == schema.Admin {
		if at = c.losses[whole]; at == 0 && slices.Contains(c.view.Losses(), whole) {
			at = c.view.Number + 1
		}
	}
	return at
}

// isBehindDamagedManifest reports whether the files of a day are unknown, for a fault that has been named already.
func (c *verifier) isBehindDamagedManifest(d schema.Day) bool {
	return slices.ContainsFunc(c.files.Damage, func(err error) bool {
		damage, _ := errors.AsType[*ledger.DamageError](err)
		period := layout.Parse(damage.Key).Period
		return period.Day <= d && d.End() <= period.End()
	})
}

func (c *verifier) blame(f failure) {
	problem := fmt.Sprintf("its rows are not those that commit %d recorded", f.commit)
	if f.found != f.Rows {
		problem = fmt.Sprintf("commit %d recorded %d rows here, and %d are there", f.commit, f.Rows, f.found)
	}
	holders := c.rows.parts[f.Partition].Where(func(p *ledger.Part) bool { return p.First <= f.Last && f.First <= p.Last })
	if len(holders) == 0 {
		c.fault(layout.Folder(layout.Published(f.Family, f.Day, 0, 0)), problem)
	}
	for _, p := range holders {
		c.fault(p.Key, problem)
	}
}
