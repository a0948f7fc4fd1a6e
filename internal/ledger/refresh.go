package ledger

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/auditlake/auditlake/internal/objstore"
	"github.com/auditlake/auditlake/schema"
)

// A missing log/n+1 proves a view current, and creating it is a commit, only
// while that number cannot have been swept, which takes at least logGrace.
const (
	// reloadAfter is the age at which a view is held against the newest checkpoint again.
	reloadAfter = 5 * time.Minute
	// distrustAfter voids the result of a request that a frozen process has slept through.
	distrustAfter = time.Hour
)

// attempts bounds the repeats of work that a fault, or another process's sweep, broke off.
const attempts = 4

func (v *View) olderThan(age time.Duration) bool {
	now := v.ledger.now()
	return now > v.loadedAt.Add(age) || now < v.loadedAt.Add(-age)
}

// View returns a view that has every commit acknowledged before the call.
// When nothing has changed that takes one request, which concurrent calls share.
func (l *Ledger) View(ctx context.Context) (*View, error) { return l.refresh(ctx, false) }

func (l *Ledger) refresh(ctx context.Context, reload bool) (*View, error) {
	arrival := l.refreshes.Load()
	if err := l.refreshing.Acquire(ctx, 1); err != nil {
		return nil, err
	}
	defer l.refreshing.Release(1)
	if v := l.cached(); l.refreshed > arrival && !reload && (l.unanswered != nil || !v.olderThan(distrustAfter)) {
		return v, l.unanswered // a refresh that began after this call did has ended
	}
	number := l.refreshes.Add(1)
	v, err := l.fetchView(ctx, reload)
	if err == nil || errors.Is(err, objstore.ErrNoAnswer) {
		l.refreshed, l.unanswered = number, err
	}
	return v, err
}

func (l *Ledger) fetchView(ctx context.Context, reload bool) (v *View, err error) {
	v = l.cached()
	if !reload && v != nil && !v.olderThan(reloadAfter) {
		v, err = l.catchUp(ctx, v)
		if err != nil && !isDamage(err) {
			return nil, err
		}
	}
	if reload {
		v = nil
	}
	if v == nil || v.olderThan(reloadAfter) {
		if v, err = l.load(ctx, v); err != nil {
			return nil, err
		}
	}
	return l.adopt(v), nil
}

// WithView calls use with the current view, and again with a newer one if a part was replaced, or expired, while use was reading it.
func (l *Ledger) WithView(ctx context.Context, use func(*View) error) error {
	v, err := l.View(ctx)
	for try := 1; err == nil; try++ {
		firstDay := v.Cutoff().Day()
		failure := use(v)
		if !isDamage(failure) || try == 2*attempts {
			return failure
		}
		previous := v
		if v, err = l.View(ctx); err == nil && v.FilesHash == previous.FilesHash && v.Cutoff().Day() == firstDay {
			return failure
		}
	}
	return err
}

func (l *Ledger) cached() *View {
	l.viewMu.Lock()
	defer l.viewMu.Unlock()
	return l.current
}

// adopt makes v the cached view, unless a newer one has come from the same load.
func (l *Ledger) adopt(v *View) *View {
	l.viewMu.Lock()
	defer l.viewMu.Unlock()
	if c := l.current; c == nil || v.load > c.load || v.load == c.load && v.Number > c.Number {
		l.current = v
	}
	return v
}

// catchUp asks for the next commits, more at a time for as long as it finds them.
func (l *Ledger) catchUp(ctx context.Context, v *View) (*View, error) {
	for found := 0; ; {
		numbers := make([]int64, max(1, min(found, ParallelRequests)))
		for i := range numbers {
			numbers[i] = v.Number + 1 + int64(i)
		}
		entries, err := l.readEntries(ctx, numbers)
		if err != nil {
			return nil, err
		}
		for _, e := range entries {
			if e == nil {
				return v, nil
			}
			if v, err = v.apply(e); err != nil {
				return nil, err
			}
			found++
		}
		if found > 2*compactAfterCommits {
			return nil, nil // far behind, so a checkpoint is the shorter way
		}
	}
}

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
	return err != nil && (!isDamage(err) || previous != nil && previous.Error() == err.Error())
}

func (l *Ledger) loadOnce(ctx context.Context, known *View) (*View, error) {
	started := l.now()
	newest, err := l.newestCheckpoint(ctx)
	if err != nil {
		return nil, err
	}
	var v *View
	var listed []int64
	group, groupCtx := errgroup.WithContext(ctx)
	from := newest
	resumed := known != nil && newest > 0 && known.checkpoint == newest && !known.olderThan(logGrace)
	if resumed {
		v, from = new(*known), known.Number
	} else {
		group.Go(func() (err error) {
			v, err = l.readCheckpoint(groupCtx, newest)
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
	var logged []int64
	if !resumed {
		logged = v.Uncompacted
	}
	entries, err := l.readEntries(ctx, slices.Concat(logged, listed))
	if err != nil {
		return nil, err
	}
	if len(listed) > 0 && entries[len(entries)-1] == nil {
		// It was removed after the listing, which may also have missed the commits that have followed it.
		return nil, damaged(logKey(listed[len(listed)-1]), errMissing)
	}
	v.loadedAt, v.load = started, l.refreshes.Load()
	return v.replay(logged, entries)
}

// listLog returns the numbers of the commits after one, filling in any that a
// listing made during a burst of commits has skipped.
func (l *Ledger) listLog(ctx context.Context, after int64) ([]int64, error) {
	objects, err := l.store.List(ctx, logFolder, logKey(after), 0)
	var numbers []int64
	for _, object := range objects {
		if key := parseKey(object.Key); key.role == logRole {
			for after = max(after+1, key.number-compactAfterCommits); after < key.number; after++ {
				numbers = append(numbers, after)
			}
			numbers = append(numbers, after)
		}
	}
	return numbers, err
}

// replay completes a view that is being built. The first entries are those in logged, and the rest come after the view.
func (v *View) replay(logged []int64, entries []*entry) (*View, error) {
	var hole int64
	for i, number := range logged {
		if entries[i] == nil {
			hole = cmp.Or(hole, number)
			continue
		}
		v.attach(entries[i])
		v.exposedSince = cmp.Or(v.exposedSince, entries[i].Link.At)
	}
	v.sortParts(nil, true)
	last := &entry{Link: v.Link, State: v.State}
	for _, e := range entries[len(logged):] {
		switch {
		case e == nil:
			hole = cmp.Or(hole, last.Link.Number+1)
			continue
		case e.Edit != nil && e.Edit.Reset:
			hole = 0
		case e.Link.Number != last.Link.Number+1:
			hole = cmp.Or(hole, last.Link.Number+1)
		}
		if last = e; hole == 0 {
			var err error
			if v, err = v.apply(e); err != nil {
				return nil, err
			}
		} else if e.Edit != nil {
			v.files = e.Edit.applyTo(v.files) // the rollups and admin records that it sealed have not expired
		}
	}
	if hole == 0 {
		return v, nil
	}
	if v.Link = last.Link; !v.outlived(v.At) {
		return nil, damaged(logKey(hole), errMissing)
	}
	// Nobody maintained this ledger, and lifecycle rules are removing the end of its log, whose rows have all expired.
	v.State, v.hash, v.torn = last.State, hashOf(last.Link), true
	v.Uncompacted, v.logged, v.pairings, v.exposedSince = nil, nil, nil, cmp.Or(v.exposedSince, v.At, schema.Millis(1))
	v.sortParts(nil, true)
	return v, nil
}
