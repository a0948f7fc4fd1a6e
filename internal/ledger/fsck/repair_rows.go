package fsck

import (
	"context"
	"slices"

	"github.com/auditlake/auditlake/internal/ledger"
	"github.com/auditlake/auditlake/internal/ledger/layout"
	"github.com/auditlake/auditlake/internal/parquet"
	"github.com/auditlake/auditlake/schema"
)

func (r *repairer) recoverRows(ctx context.Context) error {
	objects := map[ledger.Partition][]string{}
	addFiles := func(kind layout.Kind) {
		for _, key := range r.keys(kind) {
			name := layout.Parse(key)
			partition := ledger.Partition{Family: name.Family, Day: name.Day}
			objects[partition] = append(objects[partition], key)
		}
	}
	addFiles(layout.KindPublished) // of two copies of a row, the first counts
	for partition := range r.claims {
		objects[partition] = append(objects[partition], r.logged[partition]...)
	}
	addFiles(layout.KindOpen)
	var erased, others []ledger.Partition // the other families need the tombstones
	for _, partition := range ledger.SortedPartitions(objects) {
		if partition.Family == schema.Erased {
			erased = append(erased, partition)
		} else {
			others = append(others, partition)
		}
	}
	closed := r.head.Closed
	for _, partition := range slices.Concat(erased, others) {
		if !partition.Family.Expires() || !closed.Has(partition.Day) {
			if err := r.recoverPartition(ctx, partition, objects[partition]); err != nil {
				return err
			}
		}
	}
	return nil
}

// recoverPartition keeps the published files, and stages the rows that only other objects hold.
func (r *repairer) recoverPartition(ctx context.Context, partition ledger.Partition, keys []string) error {
	proofs := slices.Clone(r.tombstones[partition])
	seen, erased := map[int64]bool{}, map[int64]bool{}
	for _, p := range proofs {
		seen[p.sequence], erased[p.sequence] = true, true
	}
	var loose []*schema.Record
	for _, key := range keys {
		file, records, err := r.readObject(ctx, key, partition)
		if err != nil {
			if err := r.noteUnlessSwept(err); err != nil {
				return err
			}
			continue
		}
		if partition.Family == schema.Rollups && file == nil {
			records = claimed(records, r.claims[partition]) // the rest are of a compaction that lost its race
		}
		unerased := slices.DeleteFunc(slices.Clone(records), func(row *schema.Record) bool { return erased[row.Sequence] })
		for _, row := range unerased {
			if seen[row.Sequence] && file != nil {
				r.fault(key, "it holds rows that another published file has")
			} else if !seen[row.Sequence] {
				seen[row.Sequence], proofs = true, append(proofs, proof{sequence: row.Sequence, hash: ledger.RowHash(row)})
				if r.noteRow(row, key); file == nil {
					loose = append(loose, row)
				}
			}
		}
		if file != nil {
			if err := r.keepPublished(ctx, file, unerased); err != nil {
				return err
			}
		}
	}
	r.countLosses(r.claims[partition], sorted(proofs))
	return r.stageLoose(ctx, partition, loose)
}

// claimed returns the records of the groups that they hold whole.
func claimed(records []*schema.Record, claims []claim) (kept []*schema.Record) {
	proofs := proofsOf(records, "")
	for _, group := range claims {
		if rows, whole := within(group.Group, proofs); whole {
			kept = append(kept, records[placeFor(proofs, group.First):][:len(rows)]...)
		}
	}
	return kept
}

// readObject returns an object's rows of one partition, and its description if it is a published file.
func (r *repairer) readObject(ctx context.Context, key string, partition ledger.Partition) (*ledger.Part, []*schema.Record, error) {
	name := layout.Parse(key)
	if name.Kind == layout.KindLog {
		commit, err := r.ReadCommit(ctx, name.Number)
		if err != nil {
			return nil, nil, err
		}
		return nil, ledger.ByPartition(commit.Records)[partition], nil
	}
	data, err := r.Get(ctx, key)
	if err != nil {
		return nil, nil, err
	}
	rows, sum, err := parquet.Decode(data, name.Family)
	if err != nil {
		return nil, nil, ledger.Damaged(key, err)
	}
	records := rows.Records()
	if name.Kind == layout.KindOpen {
		return nil, records, checkNamedFor(key, sum)
	}
	file := &ledger.Part{Span: ledger.Span{Partition: partition, First: name.Number, Last: name.Last}, Oldest: partition.Day.Start(), Newest: partition.Day.End()}
	if len(records) > 0 {
		file.Oldest, file.Newest = records[0].OccurredAt, records[0].OccurredAt
	}
	if file = file.Holding(records); !file.Describes(records) {
		return nil, nil, ledger.Damaged(key, ledger.ErrWrongName)
	}
	file.Key, file.Format, file.Hash, file.Bytes = key, parquet.Format, sum, len(data)
	return file, records, nil
}

func (r *repairer) noteRow(row *schema.Record, key string) {
	r.head.Heads[row.Family] = max(r.head.Heads[row.Family], row.Sequence)
	if row.Family == schema.Erased {
		r.tombstones.add(row, key)
	} else if row.Family.IsAudit() {
		r.report.Records++
	}
}

// keepPublished lists a published file, or stages its replacement if an erasure has not reached it yet.
func (r *repairer) keepPublished(ctx context.Context, file *ledger.Part, unerased []*schema.Record) error {
	if len(unerased) == file.Rows {
		r.edit.Replace(nil, file)
		return nil
	}
	revised := file.Holding(unerased)
	revised.Target, revised.Replaces = file.Key, true
	r.edit.Replace(nil, revised)
	return r.edit.Stage(ctx, revised, unerased)
}

func (r *repairer) countLosses(claims []claim, proofs []proof) {
	for _, group := range claims {
		loss := ledger.Loss{Commit: group.commit, Partition: group.Partition}
		switch rows, whole := within(group.Group, proofs); {
		case whole:
		case group.ExpiresBefore(r.head.Cutoff().Day()): // lifecycle rules came before maintenance
			r.head.Closed = r.head.Closed.With(ledger.DayRun{First: group.Day, Last: group.Day})
		case r.losses[loss] == 0:
			r.lost, r.report.Lost = append(r.lost, loss), r.report.Lost+int64(max(0, group.Rows-len(rows)))
		}
	}
}

// stageLoose seals the rows that rollups have already counted, and leaves the rest for the next compaction to count.
func (r *repairer) stageLoose(ctx context.Context, partition ledger.Partition, loose []*schema.Record) error {
	slices.SortFunc(loose, ledger.BySequence)
	var sealed int
	var through int64
	for _, group := range r.claims[ledger.Partition{Family: schema.Rollups, Day: partition.Day}] {
		through = max(through, group.Through)
	}
	for partition.Family == schema.Activity && sealed < len(loose) && loose[sealed].Sequence <= through {
		sealed++
	}
	for i, rows := range [][]*schema.Record{loose[:sealed], loose[sealed:]} {
		for chunk := range slices.Chunk(rows, ledger.FullRows) {
			p := ledger.Describe(chunk)
			if i == 0 {
				p.Seal()
			}
			if err := r.edit.Stage(ctx, p, chunk); err != nil {
				return err
			}
			r.edit.Replace(nil, p)
		}
	}
	return nil
}
