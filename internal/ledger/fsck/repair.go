package fsck

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"math"
	"slices"
	"strings"

	"github.com/auditlake/auditlake/internal/ledger"
	"github.com/auditlake/auditlake/internal/ledger/layout"
	"github.com/auditlake/auditlake/internal/ledger/retention"
	"github.com/auditlake/auditlake/internal/parallel"
	"github.com/auditlake/auditlake/schema"
)

// Report is what a repair did.
type Report struct {
	// SetAside lists the objects that are now under aside/.
	SetAside []string `json:"setAside"`
	Records  int64    `json:"records"`
	// Lost counts the records that the chain knows of and no sound object holds. LostCommits counts commits that could not be read.
	Lost        int64 `json:"lost"`
	LostCommits int   `json:"lostCommits"`
}

// Repair works the list of files out again from the objects themselves, and
// commits it with an admin record. The named objects are moved under aside/, and
// their rows are recovered where the log or an open file still holds them. It
// changes nothing while an object that may hold the only copy of a row is unreadable and not named.
func Repair(ctx context.Context, k *retention.Keeper, by string, setAside []string) (*Report, error) {
	for _, key := range setAside {
		if kind := layout.Parse(key).Kind; kind == layout.KindMarker || kind == layout.KindPolicy || kind == layout.KindAside || strings.Contains("/"+key+"/", "/../") {
			return nil, fmt.Errorf("%s cannot be set aside", key)
		}
	}
	s, err := takeInventory(ctx, k.Ledger, setAside)
	if err != nil {
		return nil, err
	}
	r := &repairer{
		chain: chain{inventory: s}, report: Report{SetAside: slices.Clone(setAside)},
		claims: map[ledger.Partition][]claim{}, logged: map[ledger.Partition][]string{}, tombstones: tombstones{},
	}
	r.onCommit, r.onLink = func(*ledger.Commit) {}, r.noteLink
	if err := r.read(ctx); err != nil {
		return nil, err
	}
	r.findHead(setAside)
	if err := r.recoverRows(ctx); err != nil {
		return nil, err
	}
	if err := r.judgeFaults(); err != nil {
		return nil, err
	}
	if err := r.commit(ctx, by); err != nil {
		return nil, err
	}
	if _, err := k.Reload(ctx); err != nil {
		return nil, err
	}
	return &r.report, k.Publish(ctx)
}

type repairer struct {
	chain
	report Report
	// head is the view that the repair follows. It has no files, and edit gives it those that are found.
	head *ledger.View
	edit *ledger.Edit

	claims map[ledger.Partition][]claim
	// logged holds the log objects that have rows of each partition.
	logged map[ledger.Partition][]string
	// unarchived holds the links that history lacks.
	unarchived []link
	tombstones tombstones
	lost       []ledger.Loss
}

func (r *repairer) noteLink(_, k link) error {
	kind := layout.Parse(k.key).Kind
	for _, group := range k.Groups {
		if r.claims[group.Partition] = append(r.claims[group.Partition], claim{group, k.Number}); kind == layout.KindLog {
			r.logged[group.Partition] = append(r.logged[group.Partition], k.key)
		}
	}
	if kind != layout.KindLinks {
		r.unarchived = append(r.unarchived, k)
	}
	return nil
}

func (r *repairer) findHead(setAside []string) {
	newest := cmp.Or(r.newest, &ledger.Commit{})
	r.head = r.Blank(newest.Link, newest.State)
	r.head.Heads, r.head.Uncompacted, r.head.Tables = map[schema.Family]int64{}, nil, r.tables
	maps.Copy(r.head.Heads, newest.State.Heads)
	last := max(r.head.Number, r.lastLogged, r.last.Number)
	for _, key := range setAside {
		if name := layout.Parse(key); name.Kind == layout.KindLog {
			last = max(last, name.Number)
		}
	}
	if unread := last - r.head.Number; unread > 0 {
		// Nobody knows how many sequences those commits gave out, and none may be given out twice.
		for _, family := range schema.Families {
			r.head.Heads[family] += unread * ledger.MaxBatch
		}
		r.lost = append(r.lost, ledger.Loss{Commit: last})
		r.report.LostCommits += int(unread)
		if r.head.Number, r.head.Hash, r.head.At = last, (ledger.Hash{}), 0; r.last.Number == last {
			r.head.Hash, r.head.At = r.last.Hash, r.last.At
		}
	}
	r.head.Closed, r.head.ExpiredBefore = r.head.Closed.With(ledger.DayRun{Last: r.head.ExpiredBefore - 1}).Before(r.expirableBefore), 0
	for _, h := range r.unexcusedHoles(r.head, math.MaxInt64) {
		if loss := (ledger.Loss{Commit: h.next.Number - 1}); r.losses[loss] == 0 {
			r.lost = append(r.lost, loss)
			r.report.LostCommits += int(h.next.Number - h.first)
		}
	}
	// A tree that lacks leaves cannot be checked, and a backup may yet bring them back. So the ledger starts a new one.
	if r.head.Merkle = r.tree; len(r.lost) > 0 {
		r.head.Merkle = ledger.Tree{}
	}
	// The new manifests must not take the names of those that are damaged.
	r.head.Generation = last
	r.edit = r.head.NewEdit(&ledger.Pass{Thorough: true})
}

// judgeFaults sets bad checkpoints aside, which hold no rows, and asks the operator about anything else that is still there.
func (r *repairer) judgeFaults() error {
	var undecided []string
	for _, fault := range r.faults {
		if layout.Parse(fault.Key).Kind == layout.KindCheckpoint {
			r.report.SetAside = append(r.report.SetAside, fault.Key)
		} else if r.has(fault.Key) {
			undecided = append(undecided, fault.Key+": "+fault.Problem)
		}
	}
	if len(undecided) > 0 {
		return errors.New("restore these objects from a backup, or name each with --set-aside:\n  " + strings.Join(undecided, "\n  "))
	}
	return nil
}

func (r *repairer) commit(ctx context.Context, by string) error {
	var moved []string
	var records []*schema.Record
	for _, key := range r.report.SetAside {
		data, err := r.Get(ctx, key)
		if errors.Is(err, ledger.ErrMissing) {
			continue
		} else if err != nil {
			return err
		}
		if err := r.Put(ctx, layout.Aside(r.head.Number+1, key), data); err != nil {
			return err
		}
		record := ledger.AdminRecord(r.Now(), schema.AdminSetAside, by, 0)
		record.Subject = strings.ToValidUTF8(key, "?")
		moved, records = append(moved, key), append(records, &record)
	}
	r.report.SetAside = moved
	if err := r.saveLinks(ctx); err != nil {
		return err
	}
	record := ledger.AdminRecord(r.Now(), schema.AdminRebuilt, by, r.report.Lost)
	if _, err := r.edit.Impose(ctx, func(c *ledger.Commit) {
		c.Add(append(records, &record)...)
		c.Link.Lost, c.State.Summarized = append(c.Link.Lost, r.lost...), 0
		c.NewEpoch()
	}); err != nil {
		return fmt.Errorf("commit the repair (if a writer came first, stop it and try again): %w", err)
	}
	return parallel.Each(ctx, parallel.Requests, moved, func(ctx context.Context, _ int, key string) error { return r.Store().Delete(ctx, key) })
}

// saveLinks keeps the links that are only in the log or in a checkpoint, since the repair's checkpoint repeats none.
// Those whose commits have gone too early go into history proper, so that verify no longer misses the commits.
func (r *repairer) saveLinks(ctx context.Context) error {
	var recent []ledger.Link
	for _, k := range r.unarchived {
		if !k.spare || mayHaveLapsed(r.head, k.At) {
			recent = append(recent, k.Link)
		} else if err := retention.WriteHistory(ctx, r.Ledger, layout.LinksFolder, k.Link); err != nil {
			return err
		}
	}
	return retention.WriteHistory(ctx, r.Ledger, layout.RecentFolder, recent...)
}
