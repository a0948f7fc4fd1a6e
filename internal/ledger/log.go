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
	"github.com/auditlake/auditlake/internal/objstore"
	"github.com/auditlake/auditlake/internal/parallel"
	"github.com/auditlake/auditlake/internal/parquet"
	"github.com/auditlake/auditlake/schema"
)

// Commit is one object of the log: a Parquet file of rows, with a header in its metadata.
type Commit struct {
	Link    Link
	State   State
	Records []*schema.Record

	pairings []*schema.Record
	// catalog is nil unless the commit is an edit.
	catalog *catalog
	header  header
	// file is the commit's object, if its rows fill a file of one partition. It is then written as that file, so compaction need only copy it.
	file []byte
	// base is the view that a drafted commit follows.
	base *View
}

// header is all of a commit but its rows. It is kept as it is stored, because hashes cover those bytes.
type header struct {
	Format int            `json:"format,omitzero"`
	Hash   Hash           `json:"hash,omitzero"`
	Link   jsontext.Value `json:"link"`
	State  jsontext.Value `json:"state"`
	Files  jsontext.Value `json:"files,omitzero"`
	// Links, in an edit, repeats those since the last checkpoint. So its own checkpoint keeps them if lifecycle rules remove their commits.
	Links []jsontext.Value `json:"links,omitempty"`
	// Format1Edit takes the place of Files in a commit of format 1.
	Format1Edit *format1Edit `json:"edit,omitzero"`
}

// links returns those that the header repeats, and its own.
func (h *header) links() []jsontext.Value {
	if h.Link == nil {
		return nil
	}
	return append(slices.Clip(h.Links), h.Link)
}

func (h *header) linksHash() (sum Hash) {
	if len(h.Links) > 0 {
		sum = sha256.Sum256(Marshal(h.Links))
	}
	return sum
}

// standsAlone reports whether the commit can be read without those before it.
func (c *Commit) standsAlone() bool {
	if edit := c.header.Format1Edit; edit != nil {
		return edit.Reset
	}
	return c.catalog != nil && c.State.ID != "" && !c.needsEarlierRows()
}

func (c *Commit) needsEarlierRows() bool {
	return slices.ContainsFunc(c.State.Uncompacted, func(number int64) bool { return number < c.Link.Number })
}

// Without returns the object of a compacted commit, less some of its rows. Its pairings go too, since they repeat values of rows.
func (c *Commit) Without(gone func(*schema.Record) bool) ([]byte, error) {
	return parquet.EncodeMixed(slices.DeleteFunc(slices.Clone(c.Records), gone), string(Marshal(c.header)))
}

func (c *Commit) encode() (_ []byte, err error) {
	if len(c.Records) < FullRows || len(c.Link.Groups) > 1 || len(c.pairings) > 0 {
		return parquet.EncodeMixed(slices.Concat(c.Records, c.pairings), string(Marshal(c.header)))
	}
	c.file, _, err = parquet.Encode(c.Records[0].Family.Columns(), c.Records, string(Marshal(c.header)))
	return c.file, err
}

var errStateHash = errors.New("its state does not match its hash")

// decodeHeader returns a commit without its rows.
func decodeHeader(number int64, data []byte) (*Commit, error) {
	c := &Commit{}
	h := &c.header
	err := json.Unmarshal(data, h)
	if h.Format != 0 {
		err = cmp.Or(parquet.CheckFormat(h.Format), err)
	}
	if err == nil {
		c.Link, err = DecodeLink(h.Link)
	}
	switch {
	case err != nil:
		return nil, err
	case c.Link.Number != number:
		return nil, errors.New("it is of another commit")
	case h.Hash != (Hash{}) && h.Hash != c.Link.Hash, c.Link.StateHash != sha256.Sum256(h.State):
		return nil, errStateHash
	}
	if err := json.Unmarshal(h.State, &c.State); err != nil {
		return nil, err
	} else if c.State.LinksHash != h.linksHash() {
		return nil, errStateHash
	} else if h.Files == nil {
		return c, nil
	}
	return c, c.decodeFiles()
}

func (c *Commit) decodeFiles() (err error) {
	if c.State.FilesHash != sha256.Sum256(c.header.Files) {
		return errStateHash
	}
	c.catalog, err = decodeCatalog(c.header.Files)
	return err
}

func decodeCommit(number int64, data []byte) (*Commit, error) {
	rows, _, err := parquet.Decode(data, "")
	var c *Commit
	if err == nil {
		c, err = decodeHeader(number, []byte(rows.Note))
	}
	if err != nil {
		return nil, Damaged(layout.Log(number), err)
	}
	if c.Records = rows.Records(); len(c.Link.Groups) == 1 && len(c.Records) > 0 && c.Records[0].Family == "" {
		c.file = data
		for _, r := range c.Records {
			r.Family = c.Link.Groups[0].Family
		}
	}
	if first := slices.IndexFunc(c.Records, func(r *schema.Record) bool { return r.Family == pairingFamily }); first >= 0 {
		c.Records, c.pairings = c.Records[:first:first], c.Records[first:]
	}
	return c, nil
}

// ReadCommit reads an object of the log.
func (l *Ledger) ReadCommit(ctx context.Context, number int64) (*Commit, error) {
	data, err := l.Get(ctx, layout.Log(number))
	if err != nil {
		return nil, err
	}
	return decodeCommit(number, data)
}

// readCommits leaves a nil in the place of each commit that is missing.
func (l *Ledger) readCommits(ctx context.Context, numbers []int64) ([]*Commit, error) {
	return parallel.Map(ctx, numbers, func(ctx context.Context, number int64) (*Commit, error) {
		if c, err := l.ReadCommit(ctx, number); !errors.Is(err, ErrMissing) {
			return c, err
		}
		return nil, nil
	})
}

// logBytesInFlight bounds the memory of reading much of the log.
const logBytesInFlight = 16 << 20

// EachCommit visits the listed objects of the log that still exist, in order. One that cannot be decoded comes with its error.
func (l *Ledger) EachCommit(ctx context.Context, objects []objstore.Object, visit func(c *Commit, data []byte, err error) error) error {
	weight := func(o objstore.Object) int { return max(int(o.Size), logBytesInFlight/parallel.Requests) }
	for _, batch := range parallel.Batches(objects, logBytesInFlight, weight) {
		fetched, err := parallel.Map(ctx, batch, func(ctx context.Context, o objstore.Object) ([]byte, error) {
			data, err := l.store.Get(ctx, o.Key)
			if errors.Is(err, objstore.ErrNotFound) {
				return nil, nil
			} else if data == nil {
				data = []byte{}
			}
			return data, err
		})
		if err != nil {
			return err
		}
		for i, data := range fetched {
			if data == nil {
				continue
			}
			c, err := decodeCommit(layout.Parse(batch[i].Key).Number, data)
			if err := visit(c, data, err); err != nil {
				return err
			}
		}
	}
	return nil
}
