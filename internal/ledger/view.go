package ledger

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	"github.com/auditlake/auditlake/schema"
)

// View is the ledger as one commit left it. It never changes.
type View struct {
	Link
	State

	ledger *Ledger
	hash   Hash
	// files are sorted by key; logged holds the rows of the commits in State.Uncompacted.
	files  []*Part
	logged []*Part
	// pairings are those commits' changes to earlier rows, and paired holds what they make of the parts concerned.
	pairings []loggedPairings
	paired   map[*Part]*Part
	families map[schema.Family][]*Part

	// loadedAt is when the view, or the one that it grew from, was last held against the newest checkpoint.
	loadedAt schema.Millis
	// load counts those occasions.
	load int64
	// checkpoint is the number of that checkpoint, and exposedSince the time of the oldest commit that it needs or lacks.
	checkpoint   int64
	exposedSince schema.Millis
	// torn means that lifecycle rules have removed commits since the checkpoint, so the next edit must stand alone.
	torn bool
}

// Parts returns the parts that hold a family's rows, by descending last sequence. Some rows may have expired.
func (v *View) all(family schema.Family) []*Part { return v.families[family] }

// Retained returns the parts of a family that can hold a retained row.
func (v *View) retained(family schema.Family) []*Part {
	cutoff := v.Cutoff()
	return where(v.all(family), func(p *Part) bool { return !family.Expires() || p.Newest >= cutoff })
}

// Retention is the ledger's policy, as the view's commit repeats it.
func (v *View) Retention() time.Duration {
	if created := v.ledger.marker.Load(); v.Number == 0 && created != nil {
		return (&Link{RetentionMs: created.RetentionMs}).retention()
	}
	return v.retention()
}

// Format1Sequence is the last activity sequence that was stored in format 1, whose finishes do not name their starts.
func (v *View) Format1Sequence() int64 {
	if v.ID == "" {
		return v.Heads[schema.Activity]
	}
	return v.Format1Head
}

// Cutoff is the time of the oldest record that is retained now.
func (v *View) Cutoff() schema.Millis { return v.ledger.now().Add(-v.Retention()) }

// Retains reports whether the ledger has every record of that time: it has neither expired nor been deleted under a shorter policy.
func (v *View) Retains(at schema.Millis) bool {
	return at >= v.Cutoff() && !v.closedDays().Has(min(at, schema.MaxSafeInteger).Day())
}

// clockSpread is how far two clocks can differ while S3 accepts both.
const clockSpread = 2 * maxSkew

// outlived reports whether every row that can have been committed at that time has expired.
func (v *View) outlived(committedAt schema.Millis) bool {
	return committedAt.Add(MaxFuture) < v.Cutoff()
}

// parts returns every part but the summaries, which are copies.
func (v *View) parts() []*Part {
	parts := append(where(v.files, func(p *Part) bool { return !p.isSummary() }), v.logged...)
	for i, p := range parts {
		parts[i] = cmp.Or(v.paired[p], p)
	}
	return parts
}

// apply returns the view after the next commit.
func (v *View) apply(e *entry) (*View, error) {
	reset := e.Edit != nil && e.Edit.Reset
	if !reset && (e.Link.Prev != v.hash || e.Link.Number != v.Number+1) {
		return nil, damaged(logKey(e.Link.Number), errors.New("it does not follow from the commit or checkpoint before it"))
	}
	next := *v
	next.Link, next.State, next.hash = e.Link, e.State, hashOf(e.Link)
	if reset || v.exposedSince == 0 {
		next.exposedSince = e.Link.At
	}
	filesHash := v.FilesHash
	if e.Edit != nil {
		next.files, next.torn = e.Edit.applyTo(v.files), false
		filesHash = hashOf(next.files)
	}
	if filesHash != e.State.FilesHash {
		return nil, damaged(logKey(e.Link.Number), errStateHash)
	}
	next.logged = where(v.logged, func(p *Part) bool { return slices.Contains(e.State.Uncompacted, p.commit) })
	next.pairings = slices.DeleteFunc(slices.Clone(v.pairings), func(p loggedPairings) bool { return !slices.Contains(e.State.Uncompacted, p.commit) })
	next.attach(e)
	next.sortParts(v, e.Edit != nil || len(e.pairings) > 0)
	return &next, nil
}

func (e *edit) applyTo(files []*Part) []*Part {
	removed := make(map[string]bool, len(e.Remove))
	for _, key := range e.Remove {
		removed[key] = true
	}
	files = append(where(files, func(p *Part) bool { return !e.Reset && !removed[p.Key] }), e.Add...)
	slices.SortFunc(files, func(a, b *Part) int { return cmp.Compare(a.Key, b.Key) })
	return files
}

// attach adds the rows of an logged commit to a view that is being built.
func (v *View) attach(e *entry) {
	if len(e.pairings) > 0 {
		v.pairings = append(slices.Clip(v.pairings), loggedPairings{e.Link.Number, e.pairings})
	}
	groups := byPartition(e.records)
	for _, group := range e.Link.Groups {
		if records := groups[group.Partition]; len(records) > 0 {
			p := describe(records)
			p.Key, p.Hash, p.commit, p.records = logKey(e.Link.Number), group.Hash, e.Link.Number, records
			v.logged = append(v.logged, p)
		}
	}
}

// sortParts fills in families. A commit that only adds rows puts them in front of the previous view's.
func (v *View) sortParts(previous *View, olderChanged bool) {
	v.families = make(map[schema.Family][]*Part, len(schema.Families))
	parts := where(v.logged, func(p *Part) bool { return p.commit == v.Number })
	if olderChanged {
		v.paired = v.withPairings()
		parts = v.parts()
	}
	slices.SortFunc(parts, func(a, b *Part) int { return cmp.Compare(b.Last, a.Last) })
	for _, p := range parts {
		v.families[p.Family] = append(v.families[p.Family], p)
	}
	if !olderChanged {
		for family, older := range previous.families {
			if newer := v.families[family]; newer != nil {
				older = append(newer, older...)
			}
			v.families[family] = older
		}
	}
}

// Parts returns the parts of a family that may hold rows of a scope, by descending last sequence.
func (v *View) Parts(_ context.Context, family schema.Family, scope Scope) ([]*Part, error) {
	return where(v.families[family], scope.Meets), nil
}

// Unsealed returns the activity that no stored rollup counts, expired or not, by descending last sequence.
func (v *View) Unsealed() []*Part {
	return where(v.families[schema.Activity], func(p *Part) bool { return !p.Sealed() })
}

// Records returns the rows of the parts that [View.Parts] returns. They must not be changed.
func (v *View) Records(ctx context.Context, family schema.Family, scope Scope) ([]*schema.Record, error) {
	parts, err := v.Parts(ctx, family, scope)
	if err != nil {
		return nil, err
	}
	return v.ledger.Records(ctx, parts...)
}
