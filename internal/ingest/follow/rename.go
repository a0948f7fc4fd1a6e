package follow

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"slices"
	"strconv"

	"github.com/auditlake/auditlake/internal/relay"
	"github.com/auditlake/auditlake/internal/retry"
	"github.com/auditlake/auditlake/schema"
	"github.com/auditlake/auditlake/writer"
)

// ErrRenamed refuses a source that a follower of another origin has mirrored. Records of different
// origins are never duplicates, so reading it again would double them, and bring erased ones back.
var ErrRenamed = retry.Permanent(errors.New("this gateway has been mirrored into the ledger under another origin, or under none, " +
	"and a new one would store its records again, erased ones too: keep that origin; or to rename it, " +
	"stop the gateway, run follow --once with the old origin, and then start follow with the new one and --renamed"))

// randomID is the length from which an id is taken to be one that no other gateway has.
const randomID = 20

// survey looks among the rows that a follower is about to store for those at which a follower of another origin stands.
type survey struct {
	salt   string
	traces map[string]bool
	// beyond holds, for each table that has such a row, how many follow it.
	beyond map[string]int64
}

func (s *survey) see(from place, r *schema.Record) {
	if id := cmp.Or(r.EventID, r.DecisionID); len(id) >= randomID && s.traces[relay.Digest(s.salt, markOf(from.row, id).String())] {
		s.beyond[from.table] = 0
	} else if _, found := s.beyond[from.table]; found {
		s.beyond[from.table]++
	}
}

// checkOrigin surveys the source before the first pass, if the ledger has followers of other origins.
func (f *Follower) checkOrigin(ctx context.Context) error {
	if len(f.start.Traces) == 0 {
		return nil
	}
	s := &survey{f.start.Salt, map[string]bool{}, map[string]int64{}}
	for _, trace := range f.start.Traces {
		s.traces[trace] = true
	}
	dry := &Follower{marks: maps.Clone(f.marks), since: f.since, log: slog.New(slog.DiscardHandler)}
	err := f.source.read(ctx, &pass{Follower: dry, survey: s})
	switch {
	case len(s.beyond) == 0 && (err == nil || retry.IsPermanent(err)): // the pass meets that fault too, and stores what it can
	case err != nil && (len(s.beyond) == 0 || f.Renamed):
		return err
	case !f.Renamed:
		return ErrRenamed
	default:
		if err := f.rename(ctx, s, dry.marks); err != nil {
			return err
		}
	}
	f.start.Traces = nil
	return nil
}

// rename leaves all that the source holds now to the earlier origin. Rows that this had not reached are a gap.
func (f *Follower) rename(ctx context.Context, s *survey, end marks) error {
	since := f.now()
	inputs := []writer.Input{
		writer.Position{Name: relay.Since, Value: strconv.FormatInt(int64(since), 10)},
		writer.Position{Name: f.source.kind(), Value: end.String()},
	}
	for _, table := range slices.Sorted(maps.Keys(s.beyond)) {
		if rows := s.beyond[table]; rows > 0 {
			f.log.Warn("rows that the earlier origin had not reached are not mirrored", "table", table, "rows", rows)
			inputs = append(inputs, writer.Gap{ID: fmt.Sprint(causeRenamed, table, end[table]), Place: table, Cause: causeRenamed, Rows: rows})
		}
	}
	result, err := f.append(ctx, inputs)
	if err == nil {
		f.report.Gaps += result.Stored
		f.marks, f.position, f.since = end, end.String(), since
	}
	return err
}
