package fsck

import (
	"context"
	"maps"
	"slices"

	"github.com/auditlake/auditlake/internal/ledger"
	"github.com/auditlake/auditlake/internal/ledger/layout"
	"github.com/auditlake/auditlake/internal/ledger/retention"
)

// spares are the copies of links that checkpoints keep, and that maintenance moves from those to recent history.
// They are read only where the chain has a gap, as after lifecycle rules have removed commits.
type spares struct {
	// checkpoints and recent hold the objects that are not read yet, the earliest first.
	checkpoints, recent []string
	lastCheckpoint      int64
	links               map[int64]link
}

func (s *spares) add(key string, links []ledger.Link) {
	if s.links == nil {
		s.links = map[int64]link{}
	}
	for _, k := range links {
		s.links[k.Number] = link{k, key, true}
	}
}

// nextKnown returns the first commit, from a missing one on, that has a spare link or is pending.
func (c *chain) nextKnown(ctx context.Context, missing int64) (int64, error) {
	s := &c.spares
	for {
		if _, found := s.links[missing]; found {
			return missing, nil
		}
		maps.DeleteFunc(s.links, func(number int64, _ link) bool { return number < missing })
		next := slices.Min(slices.AppendSeq(slices.Collect(maps.Keys(s.links)), maps.Keys(c.pending)))
		var key string
		var links []ledger.Link
		var err error
		switch {
		case len(s.recent) > 0 && layout.Parse(s.recent[0]).Number < next:
			if key, s.recent = s.recent[0], s.recent[1:]; layout.Parse(key).Last >= missing {
				links, err = retention.ReadHistory(ctx, c.Ledger, key)
			}
		case len(s.checkpoints) > 0 && s.lastCheckpoint < missing:
			key, s.checkpoints = s.checkpoints[0], s.checkpoints[1:]
			if s.lastCheckpoint = layout.Parse(key).Number; s.lastCheckpoint >= missing {
				links, err = c.CheckpointLinks(ctx, s.lastCheckpoint)
			}
		default:
			return next, nil
		}
		if err := c.noteUnlessSwept(err); err != nil {
			return 0, err
		}
		s.add(key, links)
	}
}
