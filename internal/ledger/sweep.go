package ledger

import (
	"context"
	"errors"
	"slices"
	"strings"
	"time"

	"github.com/auditlake/auditlake/internal/objstore"
	"github.com/auditlake/auditlake/schema"
)

const (
	// logGrace is how long a commit stays in the log after it is folded. Creating
	// a number that was deleted would succeed, so no live process may still be about to try.
	logGrace = day
	// sweepLogEvery lets one history object hold many commits.
	sweepLogEvery = 12 * time.Hour
	// scratchGrace is longer than any write to a folder takes.
	scratchGrace      = time.Hour
	commitsPerHistory = 10_000
)

// sweeper is one pass of deleting what the ledger no longer needs.
type sweeper struct {
	*guard
	*pass
	objects []objstore.Object
	// deleted holds the days that both the view and maintenance's own list have as deleted.
	deleted Days
}

// sweep deletes no file that the view lists. Spare copies of rows go once their day is before retained, the policy's first.
func (l *Ledger) sweep(ctx context.Context, v *View, retained schema.Day, work *pass) error {
	allowed, _, err := l.readExpiredDays(ctx)
	if err := work.passOver(err); err != nil {
		return err
	}
	s := &sweeper{guard: l.newGuard(v), pass: work}
	s.deleted = allowed.common(v.closedDays())
	s.expired = s.deleted.with(dayRun{0, retained - 1})
	if s.objects, err = l.store.List(ctx, "", "", 0); err == nil {
		err = s.sweepFiles(ctx)
	}
	if err == nil {
		err = s.sweepLog(ctx)
	}
	if err == nil && v.Erasing {
		err = s.finishErasure(ctx)
	}
	return err
}

func (s *sweeper) delete(ctx context.Context, keys ...string) error {
	return each(ctx, ParallelRequests, keys, func(ctx context.Context, _ int, key string) error {
		if s.view.olderThan(distrustAfter) {
			return errOvertaken
		}
		err := s.store.Delete(ctx, key)
		if err == nil {
			s.mu.Lock()
			defer s.mu.Unlock()
			s.Deleted++
		}
		return err
	})
}

func (s *sweeper) sweepFiles(ctx context.Context) error {
	v := s.view
	live := map[string]bool{}
	for _, p := range v.files {
		live[p.Key], live[p.Target] = true, true
	}
	var spent, replaced []string
	for _, object := range s.objects {
		key := parseKey(object.Key)
		outlived := object.Age > v.Retention()+(deferralDays+routineDays)*day
		switch superseded := key.number < v.Generation; {
		case live[object.Key]:
		case key.role == publishedRole && key.family.Expires() && s.deleted.Has(key.day),
			key.role == openRole && superseded && s.hasExpired(Partition{key.family, key.day}),
			key.role == checkpointRole && key.number < v.checkpoint,
			key.role == summaryRole && superseded,
			key.role == openRole && superseded && key.family == schema.Rollups, // a fold that lost its race numbered these differently
			key.role == warrantRole && outlived && !v.Erasing,
			key.role == asideRole && outlived,
			strings.HasPrefix(object.Key, objstore.Scratch) && (v.Erasing || object.Age > scratchGrace):
			spent = append(spent, object.Key)
		case key.role == openRole && superseded:
			replaced = append(replaced, object.Key)
		}
	}
	if err := s.delete(ctx, spent...); err != nil {
		return err
	}
	return each(ctx, workers(), replaced, func(ctx context.Context, _ int, key string) error {
		return s.passOver(s.sweepOpen(ctx, key))
	})
}

func (s *sweeper) sweepOpen(ctx context.Context, key string) error {
	name := parseKey(key)
	copies := where(s.parts[Partition{name.family, name.day}], func(p *Part) bool {
		return p.Published() && key == openKey(name.number, p)
	})
	if len(copies) > 0 { // the same bytes under their final name: no need to compare rows
		if _, err := s.Fetch(ctx, copies[0]); err != nil {
			return err
		}
		return s.delete(ctx, key)
	}
	data, err := s.store.Get(ctx, key)
	if errors.Is(err, objstore.ErrNotFound) {
		return nil
	} else if err != nil {
		return err
	}
	if err := s.releaseFile(ctx, key, data); err != nil {
		return err
	}
	return s.delete(ctx, key)
}

// sweepLog moves the links of long-folded commits into history, and deletes their objects.
func (s *sweeper) sweepLog(ctx context.Context) error {
	archived := archivedIn(s.objects)
	var aged []objstore.Object
	var keys, leftover []string
	for _, object := range s.objects {
		switch key := parseKey(object.Key); {
		case key.role != logRole:
		case archived(key.number):
			leftover = append(leftover, object.Key) // a sweep broke off, or a paused writer created it after its number was deleted
		default:
			if keys = append(keys, object.Key); object.Age > logGrace {
				aged = append(aged, object)
			}
		}
	}
	if err := s.delete(ctx, leftover...); err != nil || len(aged) == 0 || aged[0].Age <= logGrace+sweepLogEvery {
		return err
	}
	// The newest aged commit says what had been folded a day ago.
	witness, err := s.readEntry(ctx, parseKey(aged[len(aged)-1].Key).number)
	if errors.Is(err, errMissing) {
		return nil // another sweep is ahead of this one
	} else if err != nil {
		return s.passOver(err)
	}
	below := slices.Min(slices.Concat(witness.State.Uncompacted, s.view.Uncompacted, []int64{witness.Link.Number, s.view.checkpoint}))
	if s.view.checkpoint < witness.State.Generation {
		return nil
	}
	// History must have no gap, so this includes the earlier commits that an erasure has made look young.
	keys = slices.DeleteFunc(keys, func(key string) bool { return key >= logKey(below) })
	for batch := range slices.Chunk(keys, commitsPerHistory) {
		if err := s.archive(ctx, batch); err != nil {
			return s.passOver(err)
		}
	}
	return nil
}

// archivedIn returns a test of whether the history in a listing holds a commit.
func archivedIn(objects []objstore.Object) func(number int64) bool {
	var ranges []name
	for _, object := range objects {
		if key := parseKey(object.Key); key.role == linksRole {
			ranges = append(ranges, key)
		}
	}
	return func(number int64) bool {
		return slices.ContainsFunc(ranges, func(h name) bool { return h.number <= number && number <= h.last })
	}
}

func (s *sweeper) archive(ctx context.Context, keys []string) error {
	var links []Link
	err := s.eachEntry(ctx, keys, func(e *entry, _ []byte, err error) error {
		if err != nil {
			return err
		}
		links = append(links, e.Link)
		return s.release(ctx, logKey(e.Link.Number), e.records)
	})
	if err != nil || len(links) == 0 {
		return err
	}
	// Once another sweep has deleted a commit, what was read under its number may be a frozen writer's.
	history, err := s.store.List(ctx, linksFolder, "", 0)
	if err != nil {
		return err
	}
	if archived := archivedIn(history); slices.ContainsFunc(links, func(k Link) bool { return archived(k.Number) }) {
		return errOvertaken
	}
	if err := s.writeHistory(ctx, links); err != nil {
		return err
	}
	return s.delete(ctx, keys...)
}
