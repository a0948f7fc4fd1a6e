package follow

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/go-json-experiment/json"

	"github.com/auditlake/auditlake/internal/relay"
	"github.com/auditlake/auditlake/internal/retry"
	"github.com/auditlake/auditlake/schema"
	"github.com/auditlake/auditlake/writer"
)

// ErrRenamed refuses a source that a follower of another origin has mirrored. Records of different
// origins are never duplicates, so reading it again would double them, and bring erased ones back.
var ErrRenamed = retry.Permanent(errors.New("this gateway has been mirrored into the ledger under another origin, or under none, " +
	"and a new one would store its records again, erased ones too: keep that origin; or to rename it, " +
	"run follow --once with the old origin, and then start follow with the new one and --renamed"))

// handover holds, for each table of the source, the bound of the rows that belong to earlier origins.
type handover map[string]bound

// bound is the highest number and the latest time of some rows. A newer row is past one of them:
// its time if numbers are reused or the database is replaced, and its number if it is late or a clock is wrong.
type bound struct {
	Row int64         `json:"row"`
	At  schema.Millis `json:"at"`
}

func (h handover) covers(from place, r *schema.Record) bool {
	b, bounded := h[from.source()]
	return bounded && from.row <= b.Row && r.OccurredAt <= b.At
}

// with also covers the rows of a survey.
func (h handover) with(s *survey) handover {
	wider := handover{}
	maps.Copy(wider, h)
	for table, t := range s.tables {
		wider[table] = bound{max(h[table].Row, t.Row), max(h[table].At, t.At)}
	}
	return wider
}

func (h handover) position() writer.Position {
	text, _ := json.Marshal(h, json.Deterministic(true)) // it holds only names and numbers
	return writer.Position{Name: relay.Handover, Value: string(text)}
}

// parseHandover returns nil if there is none. The survey finds the rows of one that cannot be read.
func parseHandover(text string) (h handover) {
	_ = json.Unmarshal([]byte(text), &h)
	return h
}

// checkOrigin surveys the source before the first pass, if the ledger has followers of other origins.
// It returns the handover to store once that pass is complete, if any.
func (f *Follower) checkOrigin(ctx context.Context) (handover, error) {
	if len(f.start.Traces) == 0 {
		return nil, nil
	}
	s, err := f.surveyFrom(ctx, maps.Clone(f.marks))
	switch {
	case s.foreign && !f.Renamed:
		return nil, ErrRenamed
	case err != nil:
		return nil, err
	case s.foreign:
		return nil, f.rename(ctx, s)
	case !f.start.Upgraded || f.handover != nil || len(f.marks) == 0:
		return nil, nil
	}
	// Format 1 let an origin change, and took the earlier one's events for duplicates. They are none now, if a table is read again.
	if s, err = f.surveyFrom(ctx, marks{}); s.foreign {
		return f.handover.with(s), err
	}
	return handover{}, err
}

// rename leaves all that the source holds now to the earlier origin. What that will never have is a gap.
func (f *Follower) rename(ctx context.Context, s *survey) error {
	h := f.handover.with(s)
	inputs := []writer.Input{h.position(), writer.Position{Name: f.source.kind(), Value: s.end.String()}}
	for _, table := range slices.Sorted(maps.Keys(s.tables)) {
		if t := s.tables[table]; t.unreached > 0 {
			f.log.Warn("rows that the earlier origin had not reached, or not seen end, are not mirrored", "table", table, "atMost", t.unreached)
			inputs = append(inputs, writer.Gap{ID: fmt.Sprint(causeRenamed, table, t.bound), Place: table, Cause: causeRenamed, Rows: t.unreached})
		}
	}
	result, err := f.append(ctx, inputs)
	if err == nil {
		f.report.Gaps += result.Stored
		f.marks, f.position, f.handover = s.end, s.end.String(), h
	}
	return err
}
