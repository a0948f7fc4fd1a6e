package ledger

import (
	"cmp"
	"slices"
	"strings"

	"github.com/auditlake/auditlake/internal/ledger/layout"
	"github.com/auditlake/auditlake/internal/parquet"
	"github.com/auditlake/auditlake/schema"
)

// Part is an immutable set of rows, sorted by sequence: a Parquet file, or the
// share of one partition in a commit that is not compacted yet.
type Part struct {
	Span
	Key string `json:"key"`
	// Target is the name under which a sealed file is to be published.
	Target string `json:"target,omitzero"`
	// Replaces says that an older version is under that name, which only maintenance may overwrite.
	Replaces bool `json:"replaces,omitzero"`
	// Format is that of the file, or zero for format 1.
	Format int `json:"format,omitzero"`
	// Hash identifies the content: it is the checksum of a file, and the group hash of logged rows.
	Hash   Hash          `json:"hash"`
	Bytes  int           `json:"bytes"`
	Oldest schema.Millis `json:"oldest"`
	Newest schema.Millis `json:"newest"`
	Filter *Filter       `json:"ids,omitzero"`
	// OuterStarts spans the sequences of the starts that the part's finishes name and that are in other parts.
	OuterStarts Sequences `json:"outerStarts,omitzero"`
	// Summary names the kind of summary that the file is a piece of.
	Summary string `json:"summary,omitzero"`

	// commit is the number of the commit that logged rows came in, and records are those rows.
	commit  int64
	records []*schema.Record
	// file is that commit's object, if it is laid out as a file of the family.
	file []byte
	// pairings are those that the log has for the part's rows. They apply to the file that original describes.
	pairings pairings
	original *Part
}

// Derived reports whether the part's rows follow from its object and the log, and so are in no object as they are.
func (p *Part) Derived() bool { return p.original != nil }

// InLog reports whether the part's rows are only in the log, so that it is no file of its own.
func (p *Part) InLog() bool { return p.commit != 0 }

// IsMixed reports whether the part's object holds rows of any families, with a column that tells them apart.
func (p *Part) IsMixed() bool { return p.InLog() && p.file == nil }

// Published reports whether the part is in its family's own folder.
func (p *Part) Published() bool {
	rest, named := strings.CutPrefix(p.Key, string(p.Family))
	return named && strings.HasPrefix(rest, "/")
}

// Sealed reports whether the part is published or about to be. Rollups count exactly the sealed activity.
func (p *Part) Sealed() bool { return p.Target != "" || p.Published() }

// Stored returns the part as its object holds it, without the log's new pairings.
func (p *Part) Stored() *Part { return cmp.Or(p.original, p) }

func (p *Part) isSame(other *Part) bool { return p.Hash == other.Hash }

func (p *Part) isCurrent() bool { return p.Format == parquet.Format }

func (p *Part) isWellNamed() bool {
	key, target := layout.Parse(p.Key), layout.Parse(p.Target)
	return key.Family != "" && (Partition{key.Family, key.Day}) == p.Partition &&
		(p.Target == "" || target.Kind == layout.KindPublished && (Partition{target.Family, target.Day}) == p.Partition)
}

// Seal gives a new file its final name.
func (p *Part) Seal() { p.Target = layout.Published(p.Family, p.Day, p.First, p.Last) }

func (p *Part) extent() Extent {
	x := Extent{Family: p.Family, Scope: Scope{p.Oldest, p.Newest, p.First, p.Last}, Rows: int64(p.Rows), Bytes: p.Bytes}
	if !p.InLog() {
		x.Files = 1
	}
	return x
}

// Describe needs at least one record, and all of one partition.
func Describe(records []*schema.Record) *Part {
	return (&Part{Span: spanOf(records), Oldest: records[0].OccurredAt}).Holding(records)
}

// Holding describes another version of the part. Its ranges never shrink, so that they tell nothing about an erased row.
func (p *Part) Holding(records []*schema.Record) *Part {
	other := &Part{Span: p.Span, Oldest: p.Oldest, Newest: p.Newest}
	if other.Rows = len(records); p.Family != schema.Rollups && p.Family != schema.Summaries {
		other.Filter = filterOf(records)
	}
	for _, r := range records {
		other.Oldest, other.Newest, other.Last = min(other.Oldest, r.OccurredAt), max(other.Newest, r.OccurredAt), max(other.Last, r.Sequence)
		if r.StartSequence != 0 && indexOf(records, r.StartSequence) < 0 {
			other.OuterStarts = other.OuterStarts.with(r.StartSequence)
		}
	}
	return other
}

// Describes reports whether a query that goes by the part's description finds every one of these rows.
func (p *Part) Describes(records []*schema.Record) bool {
	return len(records) == p.Rows && slices.IsSortedFunc(records, BySequence) && p.Filter.covers(records) &&
		!slices.ContainsFunc(records, func(r *schema.Record) bool {
			return PartitionOf(r) != p.Partition || r.Sequence < p.First || r.Sequence > p.Last || r.OccurredAt < p.Oldest || r.OccurredAt > p.Newest ||
				r.StartSequence != 0 && !p.OuterStarts.Has(r.StartSequence) && indexOf(records, r.StartSequence) < 0
		})
}

// indexOf finds a sequence among records that are sorted by it, or returns -1.
func indexOf(records []*schema.Record, sequence int64) int {
	if len(records) == 0 || sequence < records[0].Sequence {
		return -1
	} else if i := sequence - records[0].Sequence; i < int64(len(records)) && records[i].Sequence == sequence { // most parts have no gaps
		return int(i)
	}
	i, found := slices.BinarySearchFunc(records, sequence, func(r *schema.Record, s int64) int { return cmp.Compare(r.Sequence, s) })
	if !found {
		return -1
	}
	return i
}

// Sequences is a range that includes both its ends.
type Sequences struct {
	First int64 `json:"first"`
	Last  int64 `json:"last"`
}

// Has reports whether a sequence is in the range.
func (s Sequences) Has(sequence int64) bool { return s.First <= sequence && sequence <= s.Last }

func (s Sequences) with(sequence int64) Sequences {
	return Sequences{min(cmp.Or(s.First, sequence), sequence), max(s.Last, sequence)}
}

// BySequence orders records.
func BySequence(a, b *schema.Record) int { return cmp.Compare(a.Sequence, b.Sequence) }

// Parts is a list of parts.
type Parts []*Part

// Where returns a new list of the parts that keep accepts.
func (parts Parts) Where(keep func(*Part) bool) (kept Parts) {
	for _, p := range parts {
		if keep(p) {
			kept = append(kept, p)
		}
	}
	return kept
}

// ByPartition keeps the order of the parts.
func (parts Parts) ByPartition() map[Partition]Parts {
	groups := map[Partition]Parts{}
	for _, p := range parts {
		groups[p.Partition] = append(groups[p.Partition], p)
	}
	return groups
}

// ByKey is for files, since the parts of one commit share a key.
func (parts Parts) ByKey() map[string]*Part {
	files := make(map[string]*Part, len(parts))
	for _, p := range parts {
		files[p.Key] = p
	}
	return files
}

// Rows counts the rows of the parts.
func (parts Parts) Rows() (rows int) {
	for _, p := range parts {
		rows += p.Rows
	}
	return rows
}
