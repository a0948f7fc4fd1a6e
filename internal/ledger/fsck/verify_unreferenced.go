package fsck

import (
	"bytes"
	"context"
	"crypto/sha256"
	"errors"
	"slices"

	"github.com/auditlake/auditlake/internal/ledger"
	"github.com/auditlake/auditlake/internal/ledger/layout"
	"github.com/auditlake/auditlake/internal/ledger/retention"
	"github.com/auditlake/auditlake/internal/ledger/summary"
	"github.com/auditlake/auditlake/internal/parallel"
	"github.com/auditlake/auditlake/internal/parquet"
	"github.com/auditlake/auditlake/schema"
)

func (c *verifier) checkSummaries(ctx context.Context) error {
	months := c.files.Files.Where(func(p *ledger.Part) bool { return p.Family == schema.Summaries }).ByPartition()
	for _, month := range ledger.SortedPartitions(months) {
		if err := c.note(summary.Check(ctx, c.Ledger, c.view, months[month])); err != nil {
			return err
		}
	}
	return nil
}

// checkUnreferenced looks at the objects that the view reads nothing from.
func (c *verifier) checkUnreferenced(ctx context.Context) error {
	listed := map[string]*ledger.Part{}
	for _, p := range c.files.Files {
		listed[p.Key], listed[p.Target] = p, p
	}
	for _, key := range c.files.Manifests {
		listed[key] = &ledger.Part{Key: key}
	}
	keys := c.keys(layout.KindErasure, layout.KindRecentLinks, layout.KindResumed, layout.KindRestart,
		layout.KindInbox, layout.KindManifest, layout.KindPublished, layout.KindOpen, layout.KindSummary)
	return parallel.Each(ctx, partitionsAtOnce, keys, func(ctx context.Context, _ int, key string) error {
		if p := listed[key]; p == nil || p.Key != key {
			return c.noteUnlessSwept(c.checkObject(ctx, key, p))
		}
		return nil
	})
}

func (c *verifier) checkObject(ctx context.Context, key string, sealed *ledger.Part) error {
	kind := layout.Parse(key).Kind
	switch kind {
	case layout.KindErasure:
		_, err := retention.ReadErasureManifest(ctx, c.Ledger, key)
		return err
	case layout.KindRecentLinks:
		_, err := retention.ReadHistory(ctx, c.Ledger, key)
		return err
	case layout.KindRestart:
		_, err := c.ReadRestart(ctx, key)
		return err
	}
	switch data, err := c.Get(ctx, key); {
	case err != nil:
		return err
	case kind == layout.KindManifest:
		return checkNamedFor(key, sha256.Sum256(data))
	case kind == layout.KindInbox:
		_, err = parquet.Checksum(data)
		return ledger.Damaged(key, err)
	case kind != layout.KindResumed:
		return c.checkFile(ctx, key, data, sealed)
	case !bytes.Equal(data, ledger.Marshal(ledger.Marker{Format: parquet.Format})):
		return ledger.Damaged(key, errors.New("it has been edited"))
	}
	return nil
}

// checkFile accepts the final copy of a sealed file, an expired day, and what a compaction left behind for maintenance to delete.
func (c *verifier) checkFile(ctx context.Context, key string, data []byte, sealed *ledger.Part) error {
	name := layout.Parse(key)
	rows, sum, err := parquet.Decode(data, name.Family)
	if err != nil || c.view == nil || c.isBehindDamagedManifest(name.Day) {
		return ledger.Damaged(key, err)
	}
	records, erased := rows.Records(), c.erasures.rows
	switch published := name.Kind == layout.KindPublished; {
	case len(erased) > 0 && slices.ContainsFunc(records, func(r *schema.Record) bool { return erased[ledger.RowHash(r)] }):
		return ledger.Damaged(key, errors.New(stillErasing))
	case sealed != nil && sealed.Hash != sum: // an older version, with fewer rows or other pairings
		if c.guard.Release(ctx, key, records) != nil {
			return ledger.Damaged(key, ledger.ErrOtherFile)
		}
		return nil
	case sealed != nil, published && name.Family.Expires() && c.expired.Has(name.Day):
		return nil
	case published:
		return ledger.Damaged(key, errAdded)
	}
	if err := checkNamedFor(key, sum); err != nil || c.guard.IsStray(name) || name.Family == schema.Summaries {
		return err
	}
	if err = c.guard.Release(ctx, key, records); errors.Is(err, retention.ErrOnlyCopy) {
		return ledger.Damaged(key, errors.New("it holds rows that no file of the ledger has"))
	}
	return err
}

func checkNamedFor(key string, sum ledger.Hash) error {
	if !layout.NamedFor(key, sum) {
		return ledger.Damaged(key, ledger.ErrWrongName)
	}
	return nil
}
