package retention

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/auditlake/auditlake/internal/ledger"
	"github.com/auditlake/auditlake/internal/ledger/layout"
	"github.com/auditlake/auditlake/internal/objstore"
	"github.com/auditlake/auditlake/internal/parallel"
	"github.com/auditlake/auditlake/schema"
)

// scratchGrace is longer than any write to a folder takes.
const scratchGrace = time.Hour

// listingPage is what one request to S3 returns.
const listingPage = 1000

// sweeper is one round of deleting what the ledger no longer needs.
type sweeper struct {
	*maintenance
	view  *ledger.View
	guard *Guard
	// closed holds the days that both the view and maintenance's own list have as deleted.
	closed ledger.Days
}

// sweep deletes no file that the view lists. Other copies of rows go once their day is before retained, the policy's first.
func (m *maintenance) sweep(ctx context.Context, v *ledger.View, retained schema.Day) error {
	allowed, _, err := m.ExpiredDays(ctx)
	if err := m.pass.PassOver(err); err != nil {
		return err
	}
	s := &sweeper{maintenance: m, view: v, closed: allowed.Common(v.ClosedDays())}
	s.guard = NewGuard(m.Ledger, v, s.closed.With(ledger.DayRun{Last: retained - 1}))
	steps := []func(context.Context) error{s.sweepClosedDays, s.sweepOpenFiles, s.sweepManifests, s.sweepSummaries, s.sweepCheckpoints, s.sweepByAge, s.sweepLog}
	if v.Erasing {
		steps = append(steps, s.finishErasure)
	}
	for _, step := range steps {
		if err := m.pass.PassOver(step(ctx)); err != nil {
			return err
		}
	}
	return nil
}

// list leaves out the objects that the ledger did not write.
func (s *sweeper) list(ctx context.Context, folder string, limit int) ([]objstore.Object, error) {
	objects, err := s.Store().List(ctx, folder, "", limit)
	return slices.DeleteFunc(objects, func(o objstore.Object) bool { return layout.Parse(o.Key).Kind == layout.Foreign }), err
}

func keysOf(objects []objstore.Object) []string {
	keys := make([]string, len(objects))
	for i, object := range objects {
		keys[i] = object.Key
	}
	return keys
}

func (m *maintenance) delete(ctx context.Context, v *ledger.View, keys ...string) error {
	return parallel.Each(ctx, parallel.Requests, keys, func(ctx context.Context, _ int, key string) error {
		if v.Stale() {
			return ledger.ErrOvertaken
		}
		err := m.Store().Delete(ctx, key)
		if err == nil {
			m.deleted.Add(1)
		}
		return err
	})
}

// deleteIf lists a folder and deletes the objects that are spent.
func (s *sweeper) deleteIf(ctx context.Context, folder string, spent func(objstore.Object, layout.Name) bool) error {
	objects, err := s.Store().List(ctx, folder, "", 0)
	if err != nil {
		return err
	}
	return s.delete(ctx, s.view, keysOf(slices.DeleteFunc(objects, func(o objstore.Object) bool { return !spent(o, layout.Parse(o.Key)) }))...)
}

// isSuperseded reports whether no commit can begin to list an object, and no reader start from a checkpoint before that was so.
func (s *sweeper) isSuperseded(name layout.Name) bool {
	return name.Number < s.view.Generation && s.view.Checkpoint() >= s.view.Generation
}

// sweepClosedDays lists each family's folder only as far as the closed days go, which are its first.
func (s *sweeper) sweepClosedDays(ctx context.Context) error {
	if len(s.closed) == 0 {
		return nil
	}
	end := s.closed[len(s.closed)-1].Last + 1
	listed, err := partsBefore(ctx, s.view, end)
	if err != nil {
		return err
	}
	live := map[string]bool{}
	for _, p := range listed {
		live[p.Key], live[p.Target] = true, true
	}
	return parallel.Each(ctx, parallel.Requests, schema.Families, func(ctx context.Context, _ int, family schema.Family) error {
		for after := ""; family.Expires() && after < layout.Published(family, end, 0, 0); {
			objects, err := s.Store().List(ctx, string(family)+"/", after, listingPage)
			keys := keysOf(objects)
			if err == nil {
				err = s.delete(ctx, s.view, slices.DeleteFunc(slices.Clone(keys), func(key string) bool {
					name := layout.Parse(key)
					return name.Kind != layout.KindPublished || !s.closed.Has(name.Day) || live[key]
				})...)
			}
			if err != nil || len(keys) < listingPage {
				return err
			}
			after = keys[len(keys)-1]
		}
		return nil
	})
}

func (s *sweeper) sweepOpenFiles(ctx context.Context) error {
	objects, err := s.list(ctx, layout.OpenFolder, 0)
	if err != nil {
		return err
	}
	live := s.view.Unpublished().ByKey()
	return parallel.Each(ctx, parallel.Workers(), objects, func(ctx context.Context, _ int, object objstore.Object) error {
		key, name := object.Key, layout.Parse(object.Key)
		if live[key] != nil || name.Number >= s.view.Generation {
			return nil
		}
		if !s.guard.IsStray(name) && !s.guard.HasExpired(ledger.Partition{Family: name.Family, Day: name.Day}) {
			if err := s.releaseOpenFile(ctx, key, name); err != nil {
				return s.pass.PassOver(err)
			}
		}
		return s.delete(ctx, s.view, key)
	})
}

func (s *sweeper) releaseOpenFile(ctx context.Context, key string, name layout.Name) error {
	parts, err := s.view.Parts(ctx, name.Family, ledger.Partition{Day: name.Day}.Scope())
	if err != nil {
		return err
	}
	for _, p := range parts {
		if p = p.Stored(); p.Published() && key == layout.Open(p.Family, p.Day, name.Number, p.First, p.Hash) {
			_, err := s.Fetch(ctx, p) // the same bytes under their final name: no need to compare rows
			return err
		}
	}
	data, err := s.Store().Get(ctx, key)
	if errors.Is(err, objstore.ErrNotFound) {
		return nil
	} else if err != nil {
		return err
	}
	return s.guard.releaseFile(ctx, key, data)
}

// sweepManifests takes the only manifest of a period for a live one, so it need not read the months in which nothing has changed.
func (s *sweeper) sweepManifests(ctx context.Context) error {
	objects, err := s.list(ctx, layout.ManifestFolder, 0)
	versions := map[layout.Period]int{}
	for _, object := range objects {
		versions[layout.Parse(object.Key).Period]++
	}
	var spent []string
	for _, key := range keysOf(objects) {
		name := layout.Parse(key)
		if s.isSuperseded(name) && (versions[name.Period] > 1 || s.view.IsRecent(name.Period)) {
			if live, err := s.view.HasManifest(ctx, key); s.pass.PassOver(err) != nil {
				return err
			} else if !live && err == nil {
				spent = append(spent, key)
			}
		}
	}
	return cmp.Or(err, s.delete(ctx, s.view, spent...))
}

// sweepSummaries likewise reads only the months that have more summaries than the view counts.
func (s *sweeper) sweepSummaries(ctx context.Context) error {
	objects, err := s.list(ctx, layout.SummaryFolder, 0)
	months := map[layout.Period][]string{}
	for _, key := range keysOf(objects) {
		month := layout.MonthOf(layout.Parse(key).Day)
		months[month] = append(months[month], key)
	}
	var spent []string
	for _, month := range slices.SortedFunc(maps.Keys(months), layout.Period.Compare) {
		keys := months[month]
		if len(keys) <= s.view.ExtentOf(month, schema.Summaries).Files {
			continue
		}
		parts, err := s.view.Parts(ctx, schema.Summaries, ledger.ScopeOf(month))
		if err != nil {
			return err
		}
		live := parts.ByKey()
		spent = append(spent, slices.DeleteFunc(keys, func(key string) bool { return live[key] != nil || !s.isSuperseded(layout.Parse(key)) })...)
	}
	return cmp.Or(err, s.delete(ctx, s.view, spent...))
}

func (s *sweeper) sweepByAge(ctx context.Context) error {
	v := s.view
	outlived := func(o objstore.Object) bool { return o.Age > v.Retention()+(ledger.DeferralDays+routineDays)*day }
	spent := func(o objstore.Object, name layout.Name) bool {
		switch name.Kind {
		case layout.KindErasure:
			return outlived(o) && !v.Erasing
		case layout.KindInbox: // whoever still waits for a batch commits it from memory
			return true
		case layout.KindAside:
			return outlived(o)
		}
		return strings.HasPrefix(o.Key, objstore.Scratch) && (v.Erasing || o.Age > scratchGrace)
	}
	return parallel.Each(ctx, parallel.Requests, []string{layout.InboxFolder, layout.ErasureFolder, layout.AsideFolder, objstore.Scratch},
		func(ctx context.Context, _ int, folder string) error { return s.deleteIf(ctx, folder, spent) })
}
