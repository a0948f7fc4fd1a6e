package ledger

import (
	"context"
	"crypto/sha256"
	"encoding/binary"
	"hash/maphash"
	"iter"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/auditlake/auditlake/schema"
)

// Rollup counts activity by hour, by the fields that the rollups family shares
// with it, and by duration bucket. Counts of any set of rows merge by adding.
func Rollup(activity []*schema.Record) []*schema.Record { return recount(activity, nil) }

// recount returns the rollups that add some activity to the counts, and take other activity off them.
func recount(added, removed []*schema.Record) []*schema.Record {
	t := NewTally(time.Hour)
	for _, r := range added {
		t.Add(r, 1)
	}
	for _, r := range removed {
		t.Add(r, -1)
	}
	return slices.Concat(slices.Collect(t.Rollups(math.MaxInt32))...)
}

// Tally adds up activity, or rollups, by period and by the columns of the rollups family.
type Tally struct {
	period  schema.Millis
	columns []*schema.Column
	counts  []count
	places  map[string]int32
	key     []byte
}

// count has a key that holds its period, bucket and texts.
type count struct {
	key     string
	records int64
}

// NewTally returns a tally that does not tell apart the values of some columns.
func NewTally(period time.Duration, without ...*schema.Column) *Tally {
	columns := slices.DeleteFunc(slices.Clone(schema.Rollups.Columns()), func(c *schema.Column) bool {
		return c.Type != schema.Text || slices.Contains(without, c)
	})
	return &Tally{period: schema.Millis(period.Milliseconds()), columns: columns, places: map[string]int32{}}
}

// Add counts a record so many times.
func (t *Tally) Add(r *schema.Record, times int64) {
	bucket := int64(-1)
	if r.DurationBucket != nil {
		bucket = *r.DurationBucket
	} else if r.DurationMs != nil {
		bucket = schema.BucketOf(*r.DurationMs)
	}
	t.key = appendNumber(binary.BigEndian.AppendUint64(t.key[:0], uint64(r.OccurredAt-r.OccurredAt%t.period)), bucket) //nolint:gosec // no time is negative
	for _, column := range t.columns {
		t.key = appendText(t.key, column.Text(r))
	}
	place, known := t.places[string(t.key)]
	if !known {
		place = int32(len(t.counts)) //nolint:gosec // callers bound the number of counts
		t.counts = append(t.counts, count{key: string(t.key)})
		t.places[t.counts[place].key] = place
	}
	t.counts[place].records += times
}

// Len returns the number of counts.
func (t *Tally) Len() int { return len(t.counts) }

// Fingerprint is the same for any tallies that add up to the same counts, when theirs are added up too.
func (t *Tally) Fingerprint(seed maphash.Seed) (sum uint64) {
	for _, c := range t.counts {
		sum += maphash.String(seed, c.key) * uint64(c.records) //nolint:gosec // it is meant to wrap
	}
	return sum
}

// Reset removes every count.
func (t *Tally) Reset() {
	clear(t.places)
	t.counts = t.counts[:0]
}

// Rollups yields the counts, so many at a time, in the order of their keys, in which they compress best. It leaves out those that add up to nothing.
func (t *Tally) Rollups(atOnce int) iter.Seq[[]*schema.Record] {
	return func(yield func([]*schema.Record) bool) {
		counts := slices.DeleteFunc(slices.Clone(t.counts), func(c count) bool { return c.records == 0 })
		slices.SortFunc(counts, func(a, b count) int { return strings.Compare(a.key, b.key) })
		for chunk := range slices.Chunk(counts, atOnce) {
			if !yield(t.recordsOf(chunk)) {
				return
			}
		}
	}
}

func (t *Tally) recordsOf(counts []count) (rollups []*schema.Record) {
	records := make([]schema.Record, len(counts))
	for i := range counts {
		r, key := &records[i], counts[i].key
		t.key = append(t.key[:0], key...)
		bucket, read := binary.Varint(t.key[8:])
		r.Family, r.OccurredAt, r.Count = schema.Rollups, schema.Millis(binary.BigEndian.Uint64(t.key)), &counts[i].records //nolint:gosec // Add wrote it
		if read += 8; bucket >= 0 {
			r.DurationBucket = new(bucket)
		}
		for _, column := range t.columns {
			length, more := binary.Uvarint(t.key[read:])
			start := read + more
			read = start + int(length) //nolint:gosec // appendText wrote it
			column.SetText(r, key[start:read])
		}
		rollups = append(rollups, r)
	}
	return rollups
}

// Rollups returns the parts that hold the rollups of a scope. Together with the [Rollup] of
// [View.Unsealed], they count every record once. Those that the log's new pairings call for have no sequences yet.
func (v *View) Rollups(ctx context.Context, scope Scope) (Parts, error) {
	parts, err := v.Parts(ctx, schema.Rollups, scope)
	if err != nil {
		return nil, err
	}
	corrections, err := v.Corrections(ctx, scope.From, scope.To)
	return append(parts, corrections...), err
}

// Corrections returns the rollups of a span of time that the log's new pairings will add once they are written into sealed files.
func (v *View) Corrections(ctx context.Context, from, to schema.Millis) (corrections Parts, err error) {
	end := min(to, schema.MaxSafeInteger).Day().End() // a rollup is dated before the rows that it counts
	paired, err := v.newlyPaired(ctx, During(max(from, v.Cutoff()), end))
	for _, p := range paired.Where((*Part).Sealed) {
		corrections = append(corrections, &Part{
			Span: Span{Partition: Partition{schema.Rollups, p.Day}, Rows: len(p.pairings)},
			Key:  p.Key, Hash: sha256.Sum256(p.Hash[:]), Oldest: p.Day.Start(), Newest: p.Newest,
			original: p.original, pairings: p.pairings,
		})
	}
	return corrections, err
}
