package ledger

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"maps"
	mathrand "math/rand/v2"
	"slices"
	"time"

	"github.com/auditlake/auditlake/internal/objstore"
	"github.com/auditlake/auditlake/schema"
)

// draft returns the commit to make after a view, or nil if there is nothing to commit.
type draft func(*View) (*entry, error)

// next returns an entry that changes nothing, for a draft to fill in.
func (v *View) next() *entry {
	e := &entry{
		Link: Link{
			Number: v.Number + 1, At: v.ledger.now(), Prev: v.hash, PrevAt: v.At,
			RetentionMs: v.Retention().Milliseconds(),
		},
		State: v.State,
	}
	e.State.Heads = map[schema.Family]int64{}
	maps.Copy(e.State.Heads, v.Heads)
	e.State.Uncompacted = slices.Clone(v.Uncompacted)
	if v.Number == 0 {
		e.newEpoch()
	}
	if v.ID == "" {
		e.State.ID, e.State.Format1Head, e.State.Closed = rand.Text(), v.Format1Sequence(), v.closedDays()
	}
	return e
}

func (e *entry) newEpoch() { e.State.Epoch = rand.Text() }

// add numbers the records and makes them the entry's rows.
func (e *entry) add(records ...*schema.Record) {
	for _, r := range records {
		e.State.Heads[r.Family]++
		r.Sequence = e.State.Heads[r.Family]
	}
	e.records = append(e.records, records...)
}

// finish derives the entry's hashes from its content.
func (e *entry) finish(v *View) {
	groups := byPartition(e.records)
	for _, partition := range sortedPartitions(groups) {
		e.Link.Groups = append(e.Link.Groups, groupOf(groups[partition]))
	}
	if len(groups) > 0 {
		e.State.Uncompacted = append(e.State.Uncompacted, e.Link.Number)
	}
	if e.Edit != nil {
		e.State.Generation, e.State.FilesHash = e.Link.Number, hashOf(e.Edit.applyTo(v.files))
	}
	e.Link.StateHash = hashOf(e.State)
}

// commit drafts and creates the next object of the log, again after each race that it loses. It returns the view after it.
func (l *Ledger) commit(ctx context.Context, write draft) (*View, error) {
	if err := l.committing.Acquire(ctx, 1); err != nil {
		return nil, err
	}
	defer l.committing.Release(1)
	l.turns.wait(ctx)
	v := l.cached()
	for faults, stale := 0, v == nil || v.olderThan(reloadAfter); ; stale = true {
		var err error
		if stale {
			v, err = l.View(ctx)
		}
		if err == nil {
			var after *View
			if after, err = l.tryCommit(ctx, v, write); err == nil {
				return after, nil
			}
		}
		if errors.Is(err, errLostRace) {
			l.turns.lost()
			continue
		}
		final := errors.Is(err, errOvertaken) || errors.Is(err, objstore.ErrDenied) || errors.Is(err, objstore.ErrNoAnswer) || errors.Is(err, ErrWrongKey) && stale
		if faults++; final || faults == attempts || ctx.Err() != nil {
			return nil, err
		}
	}
}

var (
	errLostRace = errors.New("another writer committed first")
	errFrozen   = errors.New("the process was frozen during a commit")
	// errOvertaken means that an edit was made for a list of files that has changed since.
	errOvertaken = errors.New("other processes kept changing the ledger's files: try again")
)

func (l *Ledger) tryCommit(ctx context.Context, v *View, write draft) (*View, error) {
	if v.Number == 0 && l.marker.Load() == nil { // the first commit takes its retention from there
		if _, err := l.Exists(ctx); err != nil {
			return nil, err
		}
	}
	e, err := write(v)
	if e == nil || err != nil {
		return v, err
	}
	started := time.Now()
	if (v.torn || v.exposedFor(maxExposure)) && (e.Edit == nil || !e.Edit.Reset) {
		// Lifecycle rules are at the commits before this one, or will be long before they reach it, so it must stand alone.
		if len(e.State.Uncompacted) > 0 {
			return nil, errOvertaken
		}
		e.Edit = &edit{Reset: true, Add: cmp.Or(e.Edit, &edit{}).applyTo(v.files)}
	}
	e.finish(v)
	data, err := e.encode()
	if err != nil {
		return nil, err
	}
	if v.olderThan(distrustAfter) {
		return nil, errFrozen
	}
	winner := e
	if createErr := l.store.Create(ctx, logKey(e.Link.Number), data); createErr != nil {
		if errors.Is(createErr, objstore.ErrDenied) {
			return nil, createErr
		}
		// The write may have taken effect all the same, and "exists" may be the answer to the SDK's repeat of it.
		if winner, err = l.readEntry(ctx, e.Link.Number); err != nil {
			if errors.Is(createErr, objstore.ErrExists) {
				return nil, err
			}
			return nil, createErr
		}
	}
	if v.olderThan(distrustAfter) {
		return nil, errFrozen // the number may have been swept, so only the newest checkpoint can say what was stored
	}
	after, err := v.apply(winner)
	if err != nil {
		return nil, err
	}
	l.adopt(after)
	if after.hash != hashOf(e.Link) {
		return nil, errLostRace
	}
	l.turns.won(time.Since(started))
	return after, nil
}

// commitEdit commits a change to the files of the view that it was worked out on. Other commits may come in between.
func (l *Ledger) commitEdit(ctx context.Context, base *View, change *edit, fill func(*entry)) (*View, error) {
	return l.commit(ctx, func(v *View) (*entry, error) {
		if v.Generation != base.Generation || v.Epoch != base.Epoch || v.Number < base.Number {
			return nil, errOvertaken
		}
		e := v.next()
		e.Edit = change
		fill(e)
		return e, nil
	})
}

// turns keeps racing writers from starving. The winner of a race knows the
// newest commit first and would win the next one too, so after seeing others it pauses.
type turns struct{ lostAt, pauseUntil time.Time }

const (
	raceMemory = 10 * time.Second
	maxPause   = time.Second
)

func (t *turns) lost() { t.lostAt = time.Now() }

func (t *turns) won(took time.Duration) {
	if time.Since(t.lostAt) < raceMemory {
		t.pauseUntil = time.Now().Add(min(maxPause, 2*took+mathrand.N(6*took+1))) //nolint:gosec // jitter
	}
}

func (t *turns) wait(ctx context.Context) {
	if pause := time.Until(t.pauseUntil); pause > 0 {
		select {
		case <-time.After(pause):
		case <-ctx.Done():
		}
	}
}
