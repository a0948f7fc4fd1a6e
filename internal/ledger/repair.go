package ledger

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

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
		if role := parseKey(key).role; role == markerRole || role == policyRole || role == asideRole || strings.Contains("/"+key+"/", "/../") {
			return nil, fmt.Errorf("%s cannot be set aside", key)
		}
	}
	s, err := l.newInventory(ctx, setAside)
	if err != nil {
		return nil, err
	}
	r := &rebuilder{inventory: s, logged: map[Partition][]string{}, tombstones: tombstones{}, report: Repair{SetAside: slices.Clone(setAside)}}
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
	return &r.report, l.Compact(ctx)
}

type rebuilder struct {
	*inventory
	report Repair
	// head is the view that the repair follows. It has no files.
	head *View
	// logged holds the log objects that have rows of each partition.
	logged     map[Partition][]string
	tombstones tombstones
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
		r.head.Number, r.head.hash, r.head.At = last, r.links[last].hash, r.links[last].At
	}
	r.head.Closed, r.head.ExpiredBefore = r.closedUpTo(r.head, last), 0
	known := r.losses()
	r.holes(r.head, func(first int64, next Link) {
		if loss := (Loss{Commit: next.Number - 1}); known[loss] == 0 {
			r.lost = append(r.lost, loss)
			r.report.LostCommits += int(next.Number - first)
		}
	})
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
		record := AdminRecord(r.Now(), schema.AdminSetAside, by, 0)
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
	record := AdminRecord(r.Now(), schema.AdminRebuilt, by, r.report.Lost)
	e.add(&record)
	e.State.Uncompacted, e.Edit, e.Link.Lost = nil, &edit{Reset: true, Add: r.files}, r.lost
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
