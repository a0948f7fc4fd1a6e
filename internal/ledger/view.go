package ledger

import (
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"slices"
	"time"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/auditlake/auditlake/internal/ledger/layout"
	"github.com/auditlake/auditlake/schema"
)

// View is the ledger as one commit left it. It never changes.
type View struct {
	Link
	State

	ledger *Ledger
	// edit is the header of the last edit, and catalog its list of files.
	edit    header
	catalog *catalog
	// editedAt is its time.
	editedAt schema.Millis
	// sinceEdit holds the links of the commits after that.
	sinceEdit []jsontext.Value
	// logged holds the rows of the commits in State.Uncompacted, and pairings those commits' changes to earlier rows.
	logged   Parts
	pairings *loggedPairings

	// loadedAt is when the view, or the one that it grew from, was last held against the newest checkpoint.
	loadedAt schema.Millis
	// load counts those occasions.
	load int64
	// checkpoint is the number of that checkpoint, and exposedSince the time of the oldest commit that it needs or lacks.
	checkpoint   int64
	exposedSince schema.Millis
	// lapsed means that lifecycle rules may have removed commits that no checkpoint covers.
	lapsed bool
	// forgone lists the commits that were then not compacted yet.
	forgone []int64
}

// Blank returns a view with no files that stands at a commit. With zero values it is that of an empty ledger.
func (l *Ledger) Blank(link Link, state State) *View {
	v := &View{Link: link, State: state, ledger: l, edit: header{Files: jsontext.Value("[]")}, catalog: &catalog{}, loadedAt: l.NowMillis()}
	v.FilesHash = sha256.Sum256(v.edit.Files)
	return v
}

// Parts returns the parts of a family that may hold rows of a scope, by descending last sequence. It fetches the
// manifests that it needs and lacks. With a [DamageError] about one of those, it returns what the others list.
func (v *View) Parts(ctx context.Context, family schema.Family, scope Scope) (parts Parts, err error) {
	gather := func(from Parts) {
		for _, p := range from {
			if p.Family == family && scope.Meets(p) {
				parts = append(parts, v.pairings.applyTo(p))
			}
		}
	}
	gather(v.logged)
	err = v.ledger.walk(ctx, v.catalog, func(m *manifest) bool { return m.meets(family, scope) }, func(_ *manifest, c *catalog) { gather(c.Files) })
	slices.SortFunc(parts, newestFirst)
	return parts, err
}

func newestFirst(a, b *Part) int { return cmp.Compare(b.Last, a.Last) }

// Records returns the rows of the parts that [View.Parts] returns. They must not be changed.
func (v *View) Records(ctx context.Context, family schema.Family, scope Scope) ([]*schema.Record, error) {
	parts, err := v.Parts(ctx, family, scope)
	if err != nil {
		return nil, err
	}
	return v.ledger.Records(ctx, parts...)
}

// Unpublished returns the parts of all families that are in the log or under open/, by descending last sequence.
func (v *View) Unpublished() Parts {
	parts := append(v.catalog.Files.Where(func(p *Part) bool { return !p.Published() }), v.logged...)
	for i, p := range parts {
		parts[i] = v.pairings.applyTo(p)
	}
	slices.SortStableFunc(parts, newestFirst)
	return parts
}

// Unsealed returns the activity that no stored rollup counts, expired or not, by descending last sequence.
func (v *View) Unsealed() Parts {
	return v.Unpublished().Where(func(p *Part) bool { return p.Family == schema.Activity && !p.Sealed() })
}

// Extent sums up all parts of a family, expired or not. It makes no request.
func (v *View) Extent(family schema.Family) Extent {
	return (&catalog{Files: slices.Concat(v.catalog.Files, v.logged), Manifests: v.catalog.Manifests}).extentOf(family)
}

// ExtentOf sums up the files of a family that a month's manifest leads to. It makes no request.
func (v *View) ExtentOf(month layout.Period, family schema.Family) Extent {
	return (&catalog{Manifests: slices.DeleteFunc(slices.Clone(v.catalog.Manifests), func(m *manifest) bool { return m.period != month })}).extentOf(family)
}

// Retention is the ledger's policy, as the view's commit repeats it.
func (v *View) Retention() time.Duration {
	if created := v.ledger.marker.Load(); v.Number == 0 && created != nil {
		return (&Link{RetentionMs: created.RetentionMs}).Retention()
	}
	return v.Link.Retention()
}

// Cutoff is the time of the oldest record that is retained now.
func (v *View) Cutoff() schema.Millis { return v.ledger.NowMillis().Add(-v.Retention()) }

// Retains reports whether the ledger has every record of that time: it has neither expired nor been deleted under a shorter policy.
func (v *View) Retains(at schema.Millis) bool {
	return at >= v.Cutoff() && !v.ClosedDays().Has(min(at, schema.MaxSafeInteger).Day())
}

// Outlived reports whether every row that can have been committed at that time has expired.
func (v *View) Outlived(committedAt schema.Millis) bool {
	return committedAt.Add(MaxFuture) < v.Cutoff()
}

// Lapsed reports whether an error in reading a part only means that its day has expired, and that
// lifecycle rules, or maintenance on a full disk, removed its file before any commit said so.
func (v *View) Lapsed(p *Part, err error) bool {
	gone := errors.Is(err, ErrMissing) || p.Target != "" && errors.Is(err, ErrOtherFile) // the file under Target is an older version
	return gone && p.ExpiresBefore(v.Cutoff().Day())
}

// apply returns the view after the next commit.
func (v *View) apply(c *Commit) (*View, error) {
	key := layout.Log(c.Link.Number)
	if c.Link.Prev != v.Hash || c.Link.Number != v.Number+1 {
		return nil, Damaged(key, errors.New("it does not follow from the commit or checkpoint before it"))
	}
	next := *v
	next.takeState(c)
	if c.standsAlone() || v.exposedSince == 0 {
		next.exposedSince = c.Link.At
	}
	if edited, err := next.takeFiles(c); err != nil || !edited && c.State.FilesHash != v.FilesHash {
		return nil, Damaged(key, cmp.Or(err, errStateHash))
	} else if edited {
		next.lapsed = false
		next.logged = v.logged.Where(func(p *Part) bool { return slices.Contains(c.State.Uncompacted, p.commit) })
		next.pairings = v.pairings.of(c.State.Uncompacted)
	}
	next.attach(c)
	return &next, nil
}

// takeState moves a view that is being built on to a commit.
func (v *View) takeState(c *Commit) {
	tables := v.After(c)
	v.Link, v.State = c.Link, c.State
	v.Tables, v.sinceEdit = tables, append(slices.Clip(v.sinceEdit), c.Link.Stored)
}

// takeFiles gives a view that is being built the files of a commit, if that is an edit.
func (v *View) takeFiles(c *Commit) (edited bool, err error) {
	if edit := c.header.Format1Edit; edit != nil {
		c = &Commit{Link: c.Link, State: c.State, header: header{Format: 1, Hash: c.Link.Hash, Link: c.header.Link, State: c.header.State}}
		if c.header.Files, err = edit.applyTo(v.edit.Files); err == nil {
			err = c.decodeFiles()
		}
	}
	if c.catalog != nil {
		v.edit, v.catalog, v.editedAt, v.sinceEdit = c.header, c.catalog, c.Link.At, nil
	}
	return c.catalog != nil, err
}

// attach adds the rows of an uncompacted commit to a view that is being built.
func (v *View) attach(c *Commit) {
	if !slices.Contains(c.State.Uncompacted, c.Link.Number) {
		return
	}
	v.pairings = v.pairings.with(c.Link.Number, c.pairings)
	groups := ByPartition(c.Records)
	for _, group := range c.Link.Groups {
		if records := groups[group.Partition]; len(records) > 0 {
			p := Describe(records)
			p.Key, p.Hash, p.commit, p.records, p.file = layout.Log(c.Link.Number), group.Hash, c.Link.Number, records, c.file
			v.logged = append(slices.Clip(v.logged), p)
		}
	}
}
