package ledger

import (
	"context"
	"slices"

	"github.com/auditlake/auditlake/internal/parquet"
	"github.com/auditlake/auditlake/schema"
)

func (r *rebuilder) recoverRows(ctx context.Context) error {
	objects := map[Partition][]string{}
	addFiles := func(keys []string) {
		for _, key := range keys {
			name := parseKey(key)
			objects[Partition{name.family, name.day}] = append(objects[Partition{name.family, name.day}], key)
		}
	}
	groups := r.groups()
	addFiles(r.keys[publishedRole]) // of two copies of a row, the first counts
	for partition := range groups {
		objects[partition] = append(objects[partition], r.logged[partition]...)
	}
	addFiles(r.keys[openRole])
	var erased, others []Partition // the other families need the tombstones
	for _, partition := range sortedPartitions(objects) {
		if partition.Family == schema.Erased {
			erased = append(erased, partition)
		} else {
			others = append(others, partition)
		}
	}
	closed := r.head.Closed
	for _, partition := range slices.Concat(erased, others) {
		if !partition.Family.Expires() || !closed.Has(partition.Day) {
			counted := groups[Partition{schema.Rollups, partition.Day}]
			if err := r.recoverPartition(ctx, partition, objects[partition], groups[partition], counted); err != nil {
				return err
			}
		}
	}
	return nil
}

// recoverPartition keeps the published files, and stages the rows that only other objects hold.
func (r *rebuilder) recoverPartition(ctx context.Context, partition Partition, keys []string, groups, counted []provable) error {
	proofs := slices.Clone(r.tombstones[partition])
	seen, erased := map[int64]bool{}, map[int64]bool{}
	for _, proof := range proofs {
		seen[proof.sequence], erased[proof.sequence] = true, true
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
		if partition.Family == schema.Rollups && file == nil && !slices.ContainsFunc(groups, func(g provable) bool {
			return g.Hash == chainOf(rowHashes(records))
		}) {
			continue // of a fold that lost its race
		}
		unerased := slices.DeleteFunc(slices.Clone(records), func(row *schema.Record) bool { return erased[row.Sequence] })
		for _, row := range unerased {
			if seen[row.Sequence] && file != nil {
				r.fault(key, "it holds rows that another published file has")
			} else if !seen[row.Sequence] {
				seen[row.Sequence], proofs = true, append(proofs, rowProof{sequence: row.Sequence, hash: rowHash(row)})
				r.noteRow(row, key)
				if file == nil {
					loose = append(loose, row)
				}
			}
		}
		if file != nil {
			if err := r.keepPublished(ctx, file, records, unerased); err != nil {
				return err
			}
		}
	}
	r.countLosses(groups, sortProofs(proofs))
	return r.stageLoose(ctx, partition, loose, counted)
}

// readObject returns an object's rows of one partition, and its description if it is a published file.
func (r *rebuilder) readObject(ctx context.Context, key string, partition Partition) (*Part, []*schema.Record, error) {
	name := parseKey(key)
	if name.role == logRole {
		e, err := r.readEntry(ctx, name.number)
		if err != nil {
			return nil, nil, err
		}
		return nil, byPartition(e.records)[partition], nil
	}
	data, err := r.get(ctx, key)
	if err != nil {
		return nil, nil, err
	}
	rows, sum, err := parquet.Decode(data, name.family)
	if err != nil {
		return nil, nil, damaged(key, err)
	}
	records := rows.Records()
	file := &Part{Oldest: partition.Day.Start(), Newest: partition.Day.End()}
	if len(records) > 0 {
		file = describe(records)
	}
	file.Span, file.Key, file.Hash, file.Bytes = Span{partition, name.number, name.last, len(records)}, key, sum, len(data)
	if name.role == openRole {
		return nil, records, checkNamedForContent(key, sum)
	} else if key != publishedKey(file) || !file.describes(records) {
		return nil, nil, damaged(key, errWrongName)
	}
	return file, records, nil
}

func (r *rebuilder) noteRow(row *schema.Record, key string) {
	r.head.Heads[row.Family] = max(r.head.Heads[row.Family], row.Sequence)
	if row.Family == schema.Erased {
		r.tombstones.add(row, key)
	} else if slices.Contains(auditFamilies, row.Family) {
		r.report.Records++
	}
}

// keepPublished lists a published file, or stages its replacement if an erasure has not reached it yet.
func (r *rebuilder) keepPublished(ctx context.Context, file *Part, records, unerased []*schema.Record) (err error) {
	if r.files = append(r.files, file); len(unerased) < len(records) {
		file.Target, file.Replaces, file.Rows, file.Filter = file.Key, true, len(unerased), filterOf(unerased)
		_, err = r.createOpen(ctx, r.head, file, unerased)
	}
	return err
}

func (r *rebuilder) countLosses(groups []provable, proofs []rowProof) {
	var known map[Loss]int64
	for _, group := range groups {
		if rows, whole := group.within(proofs); !whole && group.expiresBefore(r.head.Cutoff().Day()) {
			r.head.Closed = r.head.Closed.with(dayRun{group.Day, group.Day}) // lifecycle rules came before maintenance
		} else if !whole {
			if known == nil {
				known = r.losses()
			}
			if loss := (Loss{group.commit, group.Partition}); known[loss] == 0 {
				r.lost, r.report.Lost = append(r.lost, loss), r.report.Lost+int64(max(0, group.Rows-len(rows)))
			}
		}
	}
}

// stageLoose seals the rows that rollups have already counted, and leaves the rest for the next fold to count.
func (r *rebuilder) stageLoose(ctx context.Context, partition Partition, loose []*schema.Record, counted []provable) error {
	slices.SortFunc(loose, bySequence)
	var sealed int
	var through int64
	for _, group := range counted {
		through = max(through, group.Through)
	}
	for partition.Family == schema.Activity && sealed < len(loose) && loose[sealed].Sequence <= through {
		sealed++
	}
	for i, rows := range [][]*schema.Record{loose[:sealed], loose[sealed:]} {
		for chunk := range slices.Chunk(rows, fullRows) {
			p := describe(chunk)
			if i == 0 {
				p.Target = publishedKey(p)
			}
			if _, err := r.createOpen(ctx, r.head, p, chunk); err != nil {
				return err
			}
			r.files = append(r.files, p)
		}
	}
	return nil
}
