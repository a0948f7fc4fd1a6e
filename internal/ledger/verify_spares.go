package ledger

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"strings"

	"github.com/auditlake/auditlake/internal/parquet"
	"github.com/auditlake/auditlake/schema"
)

// checkOtherObjects looks at the files that the view does not read rows from.
func (c *verifier) checkOtherObjects(ctx context.Context) error {
	for _, key := range c.keys[warrantRole] {
		if _, err := c.readWarrant(ctx, key); c.noteUnlessSwept(err) != nil {
			return err
		}
	}
	listed := map[string]*Part{}
	for _, p := range cmp.Or(c.view, &View{}).files {
		listed[p.Key], listed[p.Target] = p, p
		if p.isSummary() {
			if err := c.note(c.checkSummary(ctx, p)); err != nil {
				return err
			}
		}
	}
	keys := slices.Concat(c.keys[publishedRole], c.keys[openRole], c.keys[summaryRole])
	return each(ctx, workers(), keys, func(ctx context.Context, _ int, key string) error {
		if p := listed[key]; p == nil || p.Key != key {
			return c.noteUnlessSwept(c.checkSpare(ctx, key, p))
		}
		return nil
	})
}

func (c *verifier) checkSummary(ctx context.Context, summary *Part) error {
	copied, err := c.Records(ctx, summary)
	if err != nil {
		return err
	}
	if summary.Rows != len(copied) || slices.ContainsFunc(copied, func(r *schema.Record) bool { return r.OccurredAt < summary.Oldest || r.OccurredAt > summary.Newest }) ||
		len(where(c.view.files, func(p *Part) bool { return p.isSummary() && p.Day == summary.Day })) > 1 {
		return damaged(summary.Key, errors.New("the ledger lists it wrongly, so statistics could miss its counts or take them twice"))
	}
	originals, err := c.Records(ctx, where(c.view.all(schema.Rollups), func(p *Part) bool {
		return monthOf(p.Day) == summary.Day && p.Last <= summary.Last
	})...)
	if slices.SortFunc(originals, bySequence); err == nil && !slices.Equal(rowHashes(copied), rowHashes(originals)) {
		return damaged(summary.Key, errors.New("it is not a copy of its month's rollups"))
	}
	return err
}

// checkSpare accepts the final copy of a sealed file, an expired day, and what a fold left behind for maintenance to delete.
func (c *verifier) checkSpare(ctx context.Context, key string, sealed *Part) error {
	data, err := c.get(ctx, key)
	if err != nil {
		return err
	}
	name := parseKey(key)
	rows, sum, err := parquet.Decode(data, name.family)
	if err != nil || c.view == nil {
		return damaged(key, err)
	}
	records := rows.Records()
	switch partition := (Partition{name.family, name.day}); {
	case slices.ContainsFunc(records, func(r *schema.Record) bool { return len(c.erasedRows) > 0 && c.erasedRows[rowHash(r)] }):
		return damaged(key, errors.New(stillErasing))
	case sealed != nil && sealed.Hash != sum: // an older version, with other pairings
		if len(records) != sealed.Rows || c.keeper.release(ctx, key, records) != nil {
			return damaged(key, errOtherFile)
		}
		return nil
	case sealed != nil:
		return nil
	case name.role == publishedRole && partition.Family.Expires() && c.expired.Has(partition.Day):
		return nil
	case name.role == publishedRole:
		return damaged(key, errAdded)
	}
	if err := checkNamedForContent(key, sum); err != nil || name.family == schema.Rollups {
		return err
	}
	if err = c.keeper.release(ctx, key, records); errors.Is(err, errOnlyCopy) {
		return damaged(key, errors.New("it holds rows that no file of the ledger has"))
	}
	return err
}

func checkNamedForContent(key string, sum Hash) error {
	if !strings.HasSuffix(key, "-"+sum.short()+".parquet") {
		return damaged(key, errWrongName)
	}
	return nil
}
