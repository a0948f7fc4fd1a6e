package ledger

import (
	"cmp"
	"context"
	"slices"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/auditlake/auditlake/internal/ledger/layout"
	"github.com/auditlake/auditlake/schema"
)

// In format 1 the list of files is one array, sorted by key, and an edit holds only its changes to that.
type format1Edit struct {
	// Reset makes Add the whole list.
	Reset  bool             `json:"reset,omitzero"`
	Remove []string         `json:"remove,omitzero"`
	Add    []jsontext.Value `json:"add,omitzero"`
}

// applyTo leaves each file's entry as it is stored, since the hash of the list covers those bytes.
func (e *format1Edit) applyTo(list jsontext.Value) (jsontext.Value, error) {
	var old []jsontext.Value
	if !e.Reset {
		if err := json.Unmarshal(list, &old); err != nil {
			return nil, err
		}
	}
	type entry struct {
		Key    string `json:"key"`
		stored jsontext.Value
	}
	var entries []entry
	for i, stored := range slices.Concat(old, e.Add) {
		file := entry{stored: stored}
		if err := json.Unmarshal(stored, &file); err != nil {
			return nil, err
		} else if i >= len(old) || !slices.Contains(e.Remove, file.Key) {
			entries = append(entries, file)
		}
	}
	slices.SortFunc(entries, func(a, b entry) int { return cmp.Compare(a.Key, b.Key) })
	files := make([]jsontext.Value, len(entries))
	for i, file := range entries {
		files[i] = file.stored
	}
	return Marshal(files), nil
}

// decodeFormat1Files leaves out the summaries, which maintenance makes anew.
func decodeFormat1Files(list jsontext.Value) (files Parts, err error) {
	err = json.Unmarshal(list, &files)
	return files.Where(func(p *Part) bool { return p == nil || layout.Parse(p.Key).Kind != layout.KindSummary }), err
}

// Format1Head is the last sequence of a family that was stored in format 1.
func (v *View) Format1Head(family schema.Family) int64 {
	if v.ID == "" {
		return v.Heads[family]
	}
	return v.Format1Heads[family]
}

// Format1Sequence is that of activity, whose finishes did not name their starts.
func (v *View) Format1Sequence() int64 { return v.Format1Head(schema.Activity) }

// ClosedDays returns the days whose records have been deleted. Format 1 kept only the end of them.
func (v *View) ClosedDays() Days {
	if v.ID != "" {
		return v.Closed
	}
	rollups := v.catalog.Files.Where(func(p *Part) bool { return p.Family == schema.Rollups })
	if counted := rollups.Days().Before(v.ExpiredBefore); len(counted) > 0 {
		return Days{{counted[0].First, v.ExpiredBefore - 1}}
	}
	return nil
}

// Outdated returns the published files of an older format. They lack the newer columns, row groups and filters.
func (v *View) Outdated() Parts {
	return v.catalog.Files.Where(func(p *Part) bool { return p.Published() && !p.isCurrent() })
}

// Upgrade rewrites such a file. Format 1 left some finishes without a duration, which they now take from a start in the same file.
func (e *Edit) Upgrade(ctx context.Context, p *Part) error {
	before, err := e.ledger.Records(ctx, p)
	if err != nil {
		return e.GoAround(p, err)
	}
	after := slices.Clone(before)
	for _, run := range runsOf(before).all {
		match(run.fresh, func(start, finish *schema.Record) {
			if i := indexOf(before, finish.Sequence); finish.DurationMs == nil {
				after[i] = new(*finish)
				after[i].Pair(schema.Pairing{DurationMs: pairingOf(finish, start).DurationMs})
			}
		})
	}
	return e.Revise(ctx, p, before, after)
}
