package ledger

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"runtime"
	"slices"
	"strings"

	"github.com/auditlake/auditlake/internal/parquet"
	"github.com/auditlake/auditlake/schema"
)

// Partition is one day of one family.
type Partition struct {
	Family schema.Family `json:"family"`
	Day    schema.Day    `json:"day"`
}

func partitionOf(r *schema.Record) Partition { return Partition{r.Family, r.OccurredAt.Day()} }

func (p Partition) compare(q Partition) int {
	return cmp.Or(cmp.Compare(p.Family, q.Family), cmp.Compare(p.Day, q.Day))
}

// expiresBefore reports whether the partition has expired once a day is the first that is retained.
func (p Partition) expiresBefore(retained schema.Day) bool {
	return p.Family.Expires() && p.Day < retained
}

func sortedPartitions[V any](m map[Partition]V) []Partition {
	return slices.SortedFunc(maps.Keys(m), Partition.compare)
}

func byPartition(records []*schema.Record) map[Partition][]*schema.Record {
	groups := map[Partition][]*schema.Record{}
	for len(records) > 0 {
		partition, run := partitionOf(records[0]), 1
		for run < len(records) && partitionOf(records[run]) == partition {
			run++
		}
		groups[partition], records = append(groups[partition], records[:run]...), records[run:]
	}
	return groups
}

// Span is a number of rows of one partition, with sequences from First to Last.
// Rows of other days may have sequences in between.
type Span struct {
	Partition
	First int64 `json:"first"`
	Last  int64 `json:"last"`
	Rows  int   `json:"rows"`
}

func spanOf(records []*schema.Record) Span {
	return Span{partitionOf(records[0]), records[0].Sequence, records[len(records)-1].Sequence, len(records)}
}

// Part is an immutable set of rows, sorted by sequence: a Parquet file, or the
// share of one partition in a commit that is not folded yet.
type Part struct {
	Span
	Key string `json:"key"`
	// Target is the name under which a sealed file is to be published.
	Target string `json:"target,omitzero"`
	// Replaces says that an older version is under that name, which only maintenance may overwrite.
	Replaces bool `json:"replaces,omitzero"`
	// Hash identifies the content: it is the checksum of a file, and the group hash of logged rows.
	Hash   Hash          `json:"hash"`
	Bytes  int           `json:"bytes"`
	Oldest schema.Millis `json:"oldest"`
	Newest schema.Millis `json:"newest"`
	// Format1Filter is no longer read, but the hash of a list of files covers it.
	Format1Filter []byte  `json:"filter,omitzero"`
	Filter        *Filter `json:"ids,omitzero"`
	// OuterStarts spans the sequences of the starts that the part's finishes name and that are in other parts.
	OuterStarts sequences `json:"outerStarts,omitzero"`

	// commit is the number of the commit that logged rows came in, and records are those rows.
	commit  int64
	records []*schema.Record
	// pairings are those that the log has for the part's rows. They apply to the file that original describes.
	pairings pairings
	original *Part
}

// Derived reports whether the part's rows follow from its object and the log, and so are in no object as they are.
func (p *Part) Derived() bool { return p.original != nil }

// InLog reports whether the part's rows are only in the log, so that it is no file of its own.
func (p *Part) InLog() bool { return p.commit != 0 }

// Published reports whether the part is in its family's own folder.
func (p *Part) Published() bool { return strings.HasPrefix(p.Key, string(p.Family)+"/") }

// Sealed reports whether the part is published or about to be. Rollups count exactly the sealed activity.
func (p *Part) Sealed() bool { return p.Target != "" || p.Published() }

func (p *Part) isSummary() bool { return strings.HasPrefix(p.Key, summaryFolder) }

// describe needs at least one record.
func describe(records []*schema.Record) *Part {
	p := &Part{Span: spanOf(records), Oldest: records[0].OccurredAt}
	for _, r := range records {
		p.Oldest, p.Newest = min(p.Oldest, r.OccurredAt), max(p.Newest, r.OccurredAt)
	}
	return p.holding(records)
}

// holding describes another version of the part, with the same ranges.
func (p *Part) holding(records []*schema.Record) *Part {
	other := &Part{Span: p.Span, Oldest: p.Oldest, Newest: p.Newest}
	if other.Rows = len(records); p.Family != schema.Rollups {
		other.Filter = filterOf(records)
	}
	for _, r := range records {
		if r.StartSequence != 0 && indexOf(records, r.StartSequence) < 0 {
			other.OuterStarts = other.OuterStarts.with(r.StartSequence)
		}
	}
	return other
}

// indexOf finds a sequence among records that are sorted by it, or returns -1.
func indexOf(records []*schema.Record, sequence int64) int {
	i, found := slices.BinarySearchFunc(records, sequence, func(r *schema.Record, s int64) int { return cmp.Compare(r.Sequence, s) })
	if !found {
		return -1
	}
	return i
}

// sequences is a range that includes both its ends. The zero value holds no sequence.
type sequences struct {
	First int64 `json:"first"`
	Last  int64 `json:"last"`
}

func (s sequences) has(sequence int64) bool { return s.First <= sequence && sequence <= s.Last }

func (s sequences) with(sequence int64) sequences {
	return sequences{min(cmp.Or(s.First, sequence), sequence), max(s.Last, sequence)}
}

// encode makes records the content of the part.
func (p *Part) encode(records []*schema.Record) ([]byte, error) {
	data, sum, err := parquet.Encode(p.Family.Columns(), records, "")
	p.Hash, p.Bytes = sum, len(data)
	return data, err
}

var errOtherFile = errors.New("it is not the file that the ledger recorded")

// Fetch returns a part as a checked Parquet file with its family's columns.
func (l *Ledger) Fetch(ctx context.Context, p *Part) ([]byte, error) {
	if p.InLog() || p.Derived() {
		records, err := l.Records(ctx, p)
		if err != nil {
			return nil, err
		}
		data, _, err := parquet.Encode(p.Family.Columns(), records, "")
		return data, err
	}
	data, err := l.fetchUnchecked(ctx, p)
	if err != nil {
		return nil, err
	}
	sum, err := parquet.Checksum(data)
	return data, p.check(sum, err)
}

// fetchUnchecked falls back on a sealed part's final name, as its staged copy is removed once that exists.
func (l *Ledger) fetchUnchecked(ctx context.Context, p *Part) ([]byte, error) {
	data, err := l.get(ctx, p.Key)
	if isDamage(err) && p.Target != "" {
		if data, targetErr := l.get(ctx, p.Target); !isDamage(targetErr) {
			return data, targetErr
		}
	}
	return data, err
}

func (p *Part) check(sum Hash, err error) error {
	if err == nil && sum != p.Hash {
		err = errOtherFile
	}
	return damaged(p.Key, err)
}

// Read returns the rows of a part. A [DamageError] may only mean that a newer
// commit has replaced the part: see [Ledger.WithView].
func (l *Ledger) Read(ctx context.Context, p *Part) (*parquet.Table, error) {
	if p.InLog() || p.Derived() {
		records, err := l.Records(ctx, p)
		return parquet.Of(p.Family, records), err
	}
	data, err := l.fetchUnchecked(ctx, p)
	if err != nil {
		return nil, err
	}
	rows, sum, err := parquet.Decode(data, p.Family)
	return rows, p.check(sum, err)
}

// Records returns the rows of the parts, in the parts' order. They must not be changed.
func (l *Ledger) Records(ctx context.Context, parts ...*Part) ([]*schema.Record, error) {
	lists := make([][]*schema.Record, len(parts))
	err := each(ctx, ParallelRequests, parts, func(ctx context.Context, i int, p *Part) (err error) {
		if p.InLog() {
			lists[i] = p.records
			return nil
		} else if p.Derived() {
			lists[i], err = l.derive(ctx, p)
			return err
		}
		rows, err := l.Read(ctx, p)
		if err == nil {
			lists[i] = rows.Records()
		}
		return err
	})
	return slices.Concat(lists...), err
}

// rowsInFlight bounds the memory of work on many parts.
const rowsInFlight = 120_000

// Scan passes each row of the parts to visit, in the parts' order and in
// bounded memory. The record is only valid during the call.
func (l *Ledger) Scan(ctx context.Context, parts []*Part, visit func(*Part, *schema.Record)) error {
	return l.scanExcept(ctx, parts, func(*Part, error) bool { return false }, visit)
}

// scan passes over the parts that have lapsed.
func (v *View) scan(ctx context.Context, parts []*Part, visit func(*Part, *schema.Record)) error {
	return v.ledger.scanExcept(ctx, parts, v.Lapsed, visit)
}

func (l *Ledger) scanExcept(ctx context.Context, parts []*Part, skip func(*Part, error) bool, visit func(*Part, *schema.Record)) error {
	for len(parts) > 0 {
		count, rows := 0, 0
		for ; count < len(parts) && rows < rowsInFlight; count++ {
			rows += parts[count].Rows
		}
		tables := make([]*parquet.Table, count)
		if err := each(ctx, ParallelRequests, parts[:count], func(ctx context.Context, i int, p *Part) (err error) {
			if p.InLog() {
				return nil
			}
			if tables[i], err = l.Read(ctx, p); skip(p, err) {
				tables[i], err = nil, nil
			}
			return err
		}); err != nil {
			return err
		}
		var r schema.Record
		for i, p := range parts[:count] {
			for _, logged := range p.records {
				visit(p, logged)
			}
			for row := 0; tables[i] != nil && row < tables[i].Len(); row++ {
				tables[i].Row(row, &r)
				visit(p, &r)
			}
		}
		parts = parts[count:]
	}
	return nil
}

// workers is how many parts are rewritten at once: enough to overlap requests with encoding.
func workers() int { return 2 * runtime.GOMAXPROCS(0) }

func bySequence(a, b *schema.Record) int { return cmp.Compare(a.Sequence, b.Sequence) }

// where returns the parts that keep accepts.
func where(parts []*Part, keep func(*Part) bool) (kept []*Part) {
	for _, p := range parts {
		if keep(p) {
			kept = append(kept, p)
		}
	}
	return kept
}

func groupParts(parts []*Part) map[Partition][]*Part {
	groups := map[Partition][]*Part{}
	for _, p := range parts {
		groups[p.Partition] = append(groups[p.Partition], p)
	}
	return groups
}
