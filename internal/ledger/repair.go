package ledger

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/auditlake/auditlake/internal/table"
	"github.com/auditlake/auditlake/schema"
)

// Repair is what a rebuild did.
type Repair struct {
	// SetAside lists the objects that are now under aside/.
	SetAside []string `json:"setAside"`
	Records  int64    `json:"records"`
	// Lost counts the records that the chain knows of and no sound object holds. LostCommits counts commits that could not be read.
	Lost        int64 `json:"lost"`
	LostCommits int   `json:"lostCommits"`
}

// Rebuild works the list of files out again from the objects themselves, and
// commits it with an admin record. The named objects are moved under aside/, and
// their rows are recovered where the log or an open file still holds them. It
// changes nothing while an object that may hold the only copy of a row is unreadable and not named.
func (l *Ledger) Rebuild(ctx context.Context, by string, setAside []string) (*Repair, error) {
	for _, key := range setAside {
		if role := parseKey(key).role; role == markerRole || role == asideRole || strings.Contains("/"+key+"/", "/../") {
			return nil, fmt.Errorf("%s cannot be set aside", key)
		}
	}
	s, err := l.newSurvey(ctx, setAside)
	if err != nil {
		return nil, err
	}
	r := &rebuilder{survey: s, logged: map[Partition][]string{}, report: Repair{SetAside: slices.Clone(setAside)}}
	if err := r.readChain(ctx, func(e *entry) {
		for _, group := range e.Link.Groups {
			r.logged[group.Partition] = append(r.logged[group.Partition], logKey(e.Link.Number))
		}
	}); err != nil {
		return nil, err
	}
	r.findHead(setAside)
	if err := r.recoverRows(ctx); err != nil {
		return nil, err
	}
	if err := r.judgeFaults(); err != nil {
		return nil, err
	}
	if err := r.commitRepair(ctx, by); err != nil {
		return nil, err
	}
	if _, err := l.refresh(ctx, true); err != nil {
		return nil, err
	}
	return &r.report, l.Checkpoint(ctx)
}

type rebuilder struct {
	*survey
	report Repair
	// head is the view that the repair follows. It has no files.
	head *View
	// logged holds the log objects that have rows of each partition.
	logged     map[Partition][]string
	tombstones map[Partition][]rowProof
	files      []*Part
	lost       []Loss
}

func (r *rebuilder) findHead(setAside []string) {
	newest := cmp.Or(r.newest, &entry{})
	r.head = &View{ledger: r.Ledger, Link: newest.Link, State: newest.State, hash: hashOf(newest.Link), loadedAt: r.now()}
	r.head.State = r.head.next().State
	last := r.head.Number
	for _, key := range slices.Concat(r.keys[logRole], setAside) {
		if name := parseKey(key); name.role == logRole {
			last = max(last, name.number)
		}
	}
	for number := range r.links {
		last = max(last, number)
	}
	if unread := last - r.head.Number; unread > 0 {
		// Nobody knows how many sequences those commits gave out, and none may be given out twice.
		for _, family := range schema.Families {
			r.head.Heads[family] += unread * MaxBatch
		}
		r.lost = append(r.lost, Loss{Commit: last})
		r.report.LostCommits += int(unread)
		r.head.Number, r.head.hash, r.head.At = last, Hash{}, 0
	}
	known := r.losses()
	r.holes(r.head, func(first int64, next Link) {
		if loss := (Loss{Commit: next.Number - 1}); known[loss] == 0 {
			r.lost = append(r.lost, loss)
			r.report.LostCommits += int(next.Number - first)
		}
	})
}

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
	r.tombstones = map[Partition][]rowProof{}
	var tombstones, others []Partition // the other families need the tombstones
	for _, partition := range sortedPartitions(objects) {
		if partition.Family == schema.Erased {
			tombstones = append(tombstones, partition)
		} else {
			others = append(others, partition)
		}
	}
	for _, partition := range slices.Concat(tombstones, others) {
		if !partition.Family.Expires() || partition.Day >= r.head.ExpiredBefore && !partition.expiredAt(r.head.deletionCutoff()) {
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
	rows, sum, err := table.Decode(data, name.family)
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
		partition, proof := proofOfTombstone(row, key)
		r.tombstones[partition] = append(r.tombstones[partition], proof)
	} else if slices.Contains(auditFamilies, row.Family) {
		r.report.Records++
	}
}

// keepPublished lists a published file, or stages its replacement if an erasure has not reached it yet.
func (r *rebuilder) keepPublished(ctx context.Context, file *Part, records, unerased []*schema.Record) (err error) {
	if r.files = append(r.files, file); len(unerased) < len(records) {
		file.Target, file.Rows, file.Filter = file.Key, len(unerased), filterOf(unerased)
		_, err = r.createOpen(ctx, r.head, file, unerased)
	}
	return err
}

func (r *rebuilder) countLosses(groups []provable, proofs []rowProof) {
	var known map[Loss]int64
	for _, group := range groups {
		if rows, whole := group.within(proofs); !whole {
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
	sealed := 0
	for partition.Family == schema.Activity && len(counted) > 0 && sealed < len(loose) && loose[sealed].Sequence <= counted[len(counted)-1].Through {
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

// judgeFaults sets bad checkpoints aside, which hold no rows, and asks the operator about anything else that is still there.
func (r *rebuilder) judgeFaults() error {
	var undecided []string
	for _, fault := range r.faults {
		switch role := parseKey(fault.Key).role; {
		case role == checkpointRole:
			r.report.SetAside = append(r.report.SetAside, fault.Key)
		case slices.Contains(r.keys[role], fault.Key):
			undecided = append(undecided, fault.Key+": "+fault.Problem)
		}
	}
	if len(undecided) > 0 {
		return errors.New("restore these objects from a backup, or name each with --set-aside:\n  " + strings.Join(undecided, "\n  "))
	}
	return nil
}

func (r *rebuilder) commitRepair(ctx context.Context, by string) error {
	var moving []string
	e := r.head.next()
	for _, key := range r.report.SetAside {
		data, err := r.get(ctx, key)
		if errors.Is(err, errMissing) {
			continue
		} else if err != nil {
			return err
		}
		if err := r.put(ctx, fmt.Sprintf("%s%016d/%s", asideFolder, e.Link.Number, key), data); err != nil {
			return err
		}
		record := AdminRecord(r.options.Now(), schema.AdminSetAside, by, 0)
		record.Subject, moving = strings.ToValidUTF8(key, "?"), append(moving, key)
		e.add(&record)
	}
	r.report.SetAside = moving
	for _, link := range r.links {
		if parseKey(link.key).role == checkpointRole { // the only trace of its commit, and soon swept
			if err := r.writeHistory(ctx, []Link{link.Link}); err != nil {
				return err
			}
		}
	}
	record := AdminRecord(r.options.Now(), schema.AdminRebuilt, by, r.report.Lost)
	e.add(&record)
	e.State.Unfolded, e.Edit, e.Link.Lost = nil, &edit{Reset: true, Add: r.files}, r.lost
	e.newEpoch()
	after, err := r.tryCommit(ctx, r.head, func(*View) (*entry, error) { return e, nil })
	if err != nil {
		return fmt.Errorf("commit the repair (if a writer came first, stop it and try again): %w", err)
	}
	if err := r.put(ctx, checkpointKey(after.Number), after.encodeCheckpoint()); err != nil {
		return err
	}
	return each(ctx, ParallelRequests, moving, func(ctx context.Context, _ int, key string) error { return r.store.Delete(ctx, key) })
}
