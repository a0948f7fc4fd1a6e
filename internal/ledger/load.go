package ledger

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"sync"

	"golang.org/x/sync/errgroup"

	"github.com/auditlake/auditlake/internal/ledger/layout"
	"github.com/auditlake/auditlake/schema"
)

// load starts from the newest checkpoint, or from a known view that is at least as new.
func (l *Ledger) load(ctx context.Context, known *View) (v *View, err error) {
	for range 8 * attempts {
		previous := err
		if v, err = l.loadOnce(ctx, known); isFinal(err, previous) || err == nil && !v.olderThan(distrustAfter) {
			return v, err
		}
		known = nil
	}
	return nil, cmp.Or(err, errors.New("the clock kept jumping while the ledger was read"))
}

// isFinal is false for damage that has been seen only once, which may be another process's sweep.
func isFinal(err, previous error) bool {
	return err != nil && (!IsDamage(err) || previous != nil && previous.Error() == err.Error())
}

// newestRows is how many rows of activity the first query of a process probably wants.
const newestRows = 2000

func (l *Ledger) loadOnce(ctx context.Context, known *View) (*View, error) {
	started := l.NowMillis()
	_, newest, err := l.newest(ctx, layout.CheckpointFolder, layout.KindCheckpoint)
	if err != nil {
		return nil, err
	}
	var v *View
	var logged, listed []int64
	group, groupCtx := errgroup.WithContext(ctx)
	from := newest.Number
	if known != nil && from > 0 && known.checkpoint == from && !known.olderThan(LogGrace) && !known.lapsed {
		v, from = new(*known), known.Number
	} else {
		group.Go(func() (err error) {
			if v, err = l.viewAt(groupCtx, newest.Number); err == nil {
				logged = v.Uncompacted
			}
			return err
		})
	}
	group.Go(func() (err error) {
		listed, err = l.listLog(groupCtx, from)
		return err
	})
	if err := group.Wait(); err != nil {
		return nil, err
	}
	var prefetch sync.WaitGroup
	if len(logged)+len(listed) > 0 { // the newest manifests come in the round trip that the commits need anyway
		prefetch.Go(func() { _, _ = v.Parts(ctx, schema.Activity, Everything.Above(v.Heads[schema.Activity]-newestRows)) })
	}
	commits, err := l.readCommits(ctx, slices.Concat(logged, listed))
	if prefetch.Wait(); err != nil {
		return nil, err
	}
	if len(listed) > 0 && commits[len(commits)-1] == nil {
		// It was removed after the listing, which may also have missed the commits that have followed it.
		return nil, Damaged(layout.Log(listed[len(listed)-1]), ErrMissing)
	}
	v.loadedAt, v.load = started, l.refreshes.Load()
	if v, err = v.replay(logged, commits); err == nil && !v.lapsed {
		v.lapsed, err = v.mayHaveLapsed(ctx)
	}
	if err == nil && v.lapsed { // unless a checkpoint was written just before those commits were removed
		var now layout.Name
		if _, now, err = l.newest(ctx, layout.CheckpointFolder, layout.KindCheckpoint); err == nil && now != newest {
			return l.loadOnce(ctx, nil)
		}
	}
	return v, err
}

// listLog returns the numbers of the commits after one, filling in any that a
// listing made during a burst of commits has skipped.
func (l *Ledger) listLog(ctx context.Context, after int64) ([]int64, error) {
	objects, err := l.store.List(ctx, layout.LogFolder, layout.Log(after), 0)
	var numbers []int64
	for _, object := range objects {
		if key := layout.Parse(object.Key); key.Kind == layout.KindLog {
			for after = max(after+1, key.Number-compactAfterCommits); after < key.Number; after++ {
				numbers = append(numbers, after)
			}
			numbers = append(numbers, after)
		}
	}
	return numbers, err
}

// replay completes a view that is being built. The first commits are those in logged, and the rest come after the view.
func (v *View) replay(logged []int64, commits []*Commit) (_ *View, err error) {
	var hole int64
	for i, number := range logged {
		if commits[i] == nil {
			hole = cmp.Or(hole, number)
			continue
		}
		v.attach(commits[i])
		v.exposedSince = min(cmp.Or(v.exposedSince, commits[i].Link.At), commits[i].Link.At)
	}
	for _, c := range commits[len(logged):] {
		if c == nil || c.Link.Number != v.Number+1 {
			hole = cmp.Or(hole, v.Number+1)
		}
		switch {
		case c == nil:
		case hole != 0 && !c.standsAlone():
			// Its files may hold rollups and admin records, which have not expired. An edit of format 1 needs those before it.
			v.takeState(c)
			_, _ = v.takeFiles(c)
		default:
			if hole != 0 {
				v.Number, v.Hash, hole = c.Link.Number-1, c.Link.Prev, 0
			}
			if v, err = v.apply(c); err != nil {
				return nil, err
			}
		}
	}
	if hole == 0 {
		return v, nil
	} else if !v.Outlived(v.At) {
		return nil, Damaged(layout.Log(hole), ErrMissing)
	}
	// Nobody maintained this ledger, and lifecycle rules are removing the end of its log, whose rows have all expired.
	v.forgone, v.Uncompacted, v.logged, v.pairings, v.lapsed = v.Uncompacted, nil, nil, nil, true
	return v, nil
}
