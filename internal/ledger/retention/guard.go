package retention

import (
	"context"
	"errors"
	"slices"

	"golang.org/x/sync/semaphore"

	"github.com/auditlake/auditlake/internal/ledger"
	"github.com/auditlake/auditlake/internal/ledger/layout"
	"github.com/auditlake/auditlake/internal/lru"
	"github.com/auditlake/auditlake/internal/parquet"
	"github.com/auditlake/auditlake/schema"
)

// Guard decides whether an object may be destroyed. It believes no commit,
// since a gateway can forge one: it looks for each row in the files themselves.
type Guard struct {
	ledger *ledger.Ledger
	view   *ledger.View
	// expired holds the days whose rows need be nowhere.
	expired ledger.Days
	tables  *lru.Cache[ledger.Hash, *parquet.Table]

	// reading guards erasures, and keeps two goroutines from reading one file.
	reading  *semaphore.Weighted
	erasures *erasures
}

const guardBytes = 64 << 20

// NewGuard returns a guard for the files of a view.
func NewGuard(l *ledger.Ledger, v *ledger.View, expired ledger.Days) *Guard {
	return &Guard{ledger: l, view: v, expired: expired, reading: semaphore.NewWeighted(1), tables: lru.New[ledger.Hash, *parquet.Table](guardBytes, nil)}
}

// ErrOnlyCopy is the cause of a guard's refusal.
var ErrOnlyCopy = errors.New("it holds records that no file of the ledger has, so it is kept")

// Release returns nil if every row has expired, is in a file of the view, or is in an erasure manifest.
func (g *Guard) Release(ctx context.Context, key string, records []*schema.Record) error {
	absent, err := g.notInFiles(ctx, slices.DeleteFunc(slices.Clone(records), func(r *schema.Record) bool { return g.HasExpired(ledger.PartitionOf(r)) }))
	if err != nil || len(absent) == 0 {
		return err
	}
	erased, err := g.erased(ctx)
	if err == nil && slices.ContainsFunc(absent, func(r *schema.Record) bool { return !erased.holds(r) }) {
		return ledger.Damaged(key, ErrOnlyCopy)
	}
	return err
}

// IsStray reports whether an unlisted open file may hold rows that the ledger never had. A compaction that lost its race numbered its rollups differently.
func (g *Guard) IsStray(open layout.Name) bool {
	return open.Family == schema.Rollups || g.mayHaveLapsed(open.Family, open.Day.Start())
}

// mayHaveLapsed is true of an admin record so old that a lapse may have given up its commit before anyone compacted that.
func (g *Guard) mayHaveLapsed(family schema.Family, at schema.Millis) bool {
	return family == schema.Admin && g.view.Outlived(at)
}

// HasExpired reports whether the rows of a partition need be nowhere.
func (g *Guard) HasExpired(p ledger.Partition) bool {
	return p.Family.Expires() && g.expired.Has(p.Day)
}

func (g *Guard) releaseFile(ctx context.Context, key string, data []byte) error {
	rows, _, err := parquet.Decode(data, layout.Parse(key).Family)
	if err != nil {
		return ledger.Damaged(key, err)
	}
	return g.Release(ctx, key, rows.Records())
}

// notInFiles returns the records that no part of the view has.
func (g *Guard) notInFiles(ctx context.Context, records []*schema.Record) (absent []*schema.Record, err error) {
	groups := ledger.ByPartition(records)
	for _, partition := range ledger.SortedPartitions(groups) {
		sought := groups[partition]
		parts, err := g.view.Parts(ctx, partition.Family, partition.Scope())
		if err != nil {
			return nil, err
		}
		for _, p := range parts {
			within := func(r *schema.Record) bool { return p.First <= r.Sequence && r.Sequence <= p.Last }
			if !slices.ContainsFunc(sought, within) {
				continue
			}
			rows, err := g.table(ctx, p.Stored())
			if g.view.Lapsed(p, err) {
				continue
			} else if err != nil {
				return nil, err
			}
			var twin schema.Record
			sought = slices.DeleteFunc(sought, func(r *schema.Record) bool {
				i, found := rows.Find(r.Sequence)
				if found {
					rows.Row(i, &twin)
				}
				return found && ledger.RowHash(&twin) == ledger.RowHash(r)
			})
		}
		absent = append(absent, sought...)
	}
	return absent, nil
}

func (g *Guard) table(ctx context.Context, p *ledger.Part) (*parquet.Table, error) {
	if err := g.reading.Acquire(ctx, 1); err != nil {
		return nil, err
	}
	defer g.reading.Release(1)
	if rows, held := g.tables.Get(p.Hash); held {
		return rows, nil
	}
	rows, err := g.ledger.Read(ctx, p)
	if err == nil {
		g.tables.Add(p.Hash, rows, rows.Size())
	}
	return rows, err
}

func (g *Guard) erased(ctx context.Context) (_ *erasures, err error) {
	if err := g.reading.Acquire(ctx, 1); err != nil {
		return nil, err
	}
	defer g.reading.Release(1)
	if g.erasures == nil {
		g.erasures, err = readErasures(ctx, g.ledger)
	}
	return g.erasures, err
}
