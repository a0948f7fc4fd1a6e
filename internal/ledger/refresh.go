package ledger

import (
	"context"
	"errors"
	"time"

	"github.com/auditlake/auditlake/internal/objstore"
	"github.com/auditlake/auditlake/internal/parallel"
)

// A missing log/n+1 proves a view current, and creating it is a commit, only
// while that number cannot have been swept, which takes at least logGrace.
const (
	// reloadAfter is the age at which a view is held against the newest checkpoint again.
	reloadAfter = 5 * time.Minute
	// distrustAfter voids the result of a request that a frozen process has slept through.
	distrustAfter = time.Hour
)

// LogGrace is how long a commit stays in the log after it is compacted. Creating
// a number that was deleted would succeed, so no live process may still be about to try.
const LogGrace = day

// Stale reports whether the process may have been frozen since it got the view, so that it must not act on it.
func (v *View) Stale() bool { return v.olderThan(distrustAfter) }

// attempts bounds the repeats of work that a fault, or another process's sweep, broke off.
const attempts = 4

func (v *View) olderThan(age time.Duration) bool {
	now := v.ledger.NowMillis()
	return now > v.loadedAt.Add(age) || now < v.loadedAt.Add(-age)
}

// View returns a view that has every commit acknowledged before the call.
// When nothing has changed that takes one request, which concurrent calls share.
func (l *Ledger) View(ctx context.Context) (*View, error) { return l.refresh(ctx, false) }

// Reload is [Ledger.View] as a new process would get it.
func (l *Ledger) Reload(ctx context.Context) (*View, error) {
	l.manifests.Purge()
	return l.refresh(ctx, true)
}

func (l *Ledger) refresh(ctx context.Context, reload bool) (*View, error) {
	arrival := l.refreshes.Load()
	if err := l.refreshing.Acquire(ctx, 1); err != nil {
		return nil, err
	}
	defer l.refreshing.Release(1)
	if v := l.Latest(); l.refreshed > arrival && !reload && (l.unanswered != nil || !v.olderThan(distrustAfter)) {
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
	v = l.Latest()
	if reload = reload || v != nil && v.lapsed; !reload && v != nil && !v.olderThan(reloadAfter) { // lifecycle rules may remove more of a lapsed log at any moment
		v, err = l.catchUp(ctx, v)
		if err != nil && !IsDamage(err) {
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
		if !IsDamage(failure) || try == 2*attempts {
			return failure
		}
		previous := v
		if v, err = l.View(ctx); err == nil && v.FilesHash == previous.FilesHash && v.Cutoff().Day() == firstDay {
			return failure
		}
	}
	return err
}

// RetryEdit repeats work on the files for as long as other processes get their own edits in first.
func (l *Ledger) RetryEdit(ctx context.Context, work func(*View) error) (err error) {
	for range 8 * attempts {
		if err = l.WithView(ctx, work); !errors.Is(err, ErrOvertaken) {
			break
		}
	}
	return err
}

// Latest returns the last view that the process has had, and makes no request. It is nil before the first.
func (l *Ledger) Latest() *View {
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

// lookAhead is how many commits a process asks for at once while there are other writers.
const lookAhead = 3

// following returns so many numbers after one.
func following(number int64, count int) []int64 {
	numbers := make([]int64, count)
	for i := range numbers {
		numbers[i] = number + 1 + int64(i)
	}
	return numbers
}

// catchUp asks for the next commits, more at a time for as long as it finds them.
func (l *Ledger) catchUp(ctx context.Context, v *View) (*View, error) {
	least := 1
	if l.hasCompany() {
		least = lookAhead
	}
	for start := v.Number; v.Number-start <= 2*compactAfterCommits; {
		commits, err := l.readCommits(ctx, following(v.Number, max(least, min(int(v.Number-start), parallel.Requests))))
		if err != nil {
			return nil, err
		}
		var ended bool
		if v, ended, err = v.applyAll(commits); ended || err != nil {
			return v, err
		}
	}
	return nil, nil // far behind, so a checkpoint is the shorter way
}

// poll asks once for the next few commits, and returns how many it has found. The view may still be behind.
func (l *Ledger) poll(ctx context.Context, count int) (found int, err error) {
	v := l.Latest()
	var after *View
	commits, err := l.readCommits(ctx, following(v.Number, count))
	if err == nil {
		after, _, err = v.applyAll(commits)
	}
	if IsDamage(err) || v.olderThan(reloadAfter) {
		after, err = l.View(ctx)
	}
	if err != nil {
		return 0, err
	}
	return int(l.adopt(after).Number - v.Number), nil
}

// applyAll ends at the first commit that is missing.
func (v *View) applyAll(commits []*Commit) (_ *View, ended bool, err error) {
	for _, c := range commits {
		if c == nil {
			return v, true, nil
		} else if v, err = v.apply(c); err != nil {
			return nil, false, err
		}
	}
	return v, false, nil
}
