package ledger

import (
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"slices"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/auditlake/auditlake/internal/ledger/layout"
	"github.com/auditlake/auditlake/internal/parallel"
	"github.com/auditlake/auditlake/internal/parquet"
	"github.com/auditlake/auditlake/schema"
)

// catalog lists files: some itself, and the rest through manifests, which are catalogs too.
//
// An edit's catalog lists the files that are not published yet, the manifests of the newest days, and those of
// months. A month's lists its summaries and the manifests of its older days, and a day's its published files.
type catalog struct {
	Format    int         `json:"format"`
	Files     Parts       `json:"files,omitempty"`
	Manifests []*manifest `json:"manifests,omitempty"`
	// Recent is the first day whose manifest an edit's catalog lists itself.
	Recent schema.Day `json:"recent,omitzero"`
}

// manifest names a stored catalog, and says enough of its files to tell whether a reader needs it.
type manifest struct {
	Key     string   `json:"key"`
	Hash    Hash     `json:"hash"`
	Extents []Extent `json:"extents"`

	period layout.Period
}

// Extent sums up some files of one family.
type Extent struct {
	Family schema.Family `json:"family"`
	Scope
	Rows  int64 `json:"rows"`
	Files int   `json:"files"`
	Bytes int   `json:"bytes"`
}

func (x *Extent) add(more Extent) {
	if x.Files+int(x.Rows) == 0 {
		x.Scope = more.Scope
	}
	x.Scope = Scope{min(x.From, more.From), max(x.To, more.To), min(x.First, more.First), max(x.Last, more.Last)}
	x.Rows, x.Files, x.Bytes = x.Rows+more.Rows, x.Files+more.Files, x.Bytes+more.Bytes
}

func (c *catalog) extents() (sums []Extent) {
	add := func(more Extent) {
		i := slices.IndexFunc(sums, func(x Extent) bool { return x.Family == more.Family })
		if i < 0 {
			i, sums = len(sums), append(sums, Extent{Family: more.Family})
		}
		sums[i].add(more)
	}
	for _, p := range c.Files {
		add(p.extent())
	}
	for _, m := range c.Manifests {
		for _, x := range m.Extents {
			add(x)
		}
	}
	return sums
}

func (c *catalog) extentOf(family schema.Family) Extent {
	for _, x := range c.extents() {
		if x.Family == family {
			return x
		}
	}
	return Extent{Family: family}
}

// meets reports whether the manifest may lead to a family's rows in a scope.
func (m *manifest) meets(family schema.Family, scope Scope) bool {
	return slices.ContainsFunc(m.Extents, func(x Extent) bool { return x.Family == family && scope.overlaps(x.Scope) })
}

// decodeCatalog keeps a forged list from leading anyone to read, or to write, an object that is no file of a ledger.
func decodeCatalog(data jsontext.Value) (c *catalog, err error) {
	if c = new(catalog); data.Kind() == '[' {
		c.Files, err = decodeFormat1Files(data)
	} else if err = json.Unmarshal(data, c); c.Format != 0 || err == nil {
		err = cmp.Or(parquet.CheckFormat(c.Format), err)
	}
	if err != nil {
		return nil, err
	}
	for _, m := range c.Manifests {
		if m == nil || layout.Parse(m.Key).Kind != layout.KindManifest {
			return nil, errors.New("it lists a manifest under the wrong name")
		}
		m.period = layout.Parse(m.Key).Period
	}
	if slices.ContainsFunc(c.Files, func(p *Part) bool { return p == nil || !p.isWellNamed() }) {
		return nil, errors.New("it lists a file under the wrong name")
	}
	return c, nil
}

// manifestBytes holds those of some hundred million rows.
const manifestBytes = 64 << 20

func (l *Ledger) readManifest(ctx context.Context, m *manifest) (*catalog, error) {
	if c, held := l.manifests.Get(m.Hash); held {
		return c, nil
	}
	data, err := l.Get(ctx, m.Key)
	if err != nil {
		return nil, err
	} else if sha256.Sum256(data) != m.Hash {
		return nil, Damaged(m.Key, ErrOtherFile)
	}
	c, err := decodeCatalog(data)
	if err == nil {
		l.manifests.Add(m.Hash, c, len(data))
	}
	return c, Damaged(m.Key, err)
}

// walk visits a catalog with a nil manifest, and then the manifests that lead from it and that enter accepts, a level in each
// round trip. It goes around those that are damaged, and returns the first such error at the end.
func (l *Ledger) walk(ctx context.Context, root *catalog, enter func(*manifest) bool, visit func(*manifest, *catalog)) (damage error) {
	visit(nil, root)
	for level := root.Manifests; len(level) > 0; {
		var next, absent []*manifest
		take := func(m *manifest, c *catalog) {
			visit(m, c)
			next = append(next, c.Manifests...)
		}
		for _, m := range level {
			if !enter(m) {
				continue
			} else if c, held := l.manifests.Get(m.Hash); held {
				take(m, c)
			} else {
				absent = append(absent, m)
			}
		}
		read, failures := make([]*catalog, len(absent)), make([]error, len(absent))
		if err := parallel.Each(ctx, parallel.Requests, absent, func(ctx context.Context, i int, m *manifest) error {
			if read[i], failures[i] = l.readManifest(ctx, m); IsMendable(failures[i]) {
				return nil
			}
			return failures[i]
		}); err != nil {
			return err
		}
		for i, m := range absent {
			if damage = cmp.Or(damage, failures[i]); read[i] != nil {
				take(m, read[i])
			}
		}
		level = next
	}
	return damage
}

// Listing is all that a view refers to.
type Listing struct {
	// Files are as they are stored, without the log's new pairings.
	Files     Parts
	Manifests []string
	// Damage holds an error for each manifest that cannot be read or is not as the list of it says.
	Damage []error
}

// List reads every manifest.
func (v *View) List(ctx context.Context) (all Listing, err error) {
	unread := map[*manifest]bool{}
	err = v.ledger.walk(ctx, v.catalog, func(m *manifest) bool {
		all.Manifests, unread[m] = append(all.Manifests, m.Key), true
		return true
	}, func(m *manifest, c *catalog) {
		delete(unread, m)
		if all.Files = append(all.Files, c.Files...); m != nil && !slices.Equal(m.Extents, c.extents()) {
			all.Damage = append(all.Damage, Damaged(m.Key, errors.New("the ledger's description of it is wrong, so queries could miss its files")))
		}
	})
	if !IsMendable(err) {
		return all, err
	}
	for m := range unread {
		if _, err := v.ledger.readManifest(ctx, m); err != nil {
			all.Damage = append(all.Damage, err)
		}
	}
	return all, nil
}

// IsRecent reports whether the view can tell a period's manifest without a request.
func (v *View) IsRecent(period layout.Period) bool {
	return period.Month || period.Day >= v.catalog.Recent
}

// HasManifest reports whether the view refers to a manifest.
func (v *View) HasManifest(ctx context.Context, key string) (found bool, err error) {
	period := layout.Parse(key).Period
	err = v.ledger.walk(ctx, v.catalog, func(m *manifest) bool {
		found = found || m.Key == key
		return !v.IsRecent(period) && m.period == layout.MonthOf(period.Day)
	}, func(*manifest, *catalog) {})
	return found, err
}
