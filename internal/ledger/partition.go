package ledger

import (
	"cmp"
	"maps"
	"slices"

	"github.com/auditlake/auditlake/schema"
)

// Partition is one day of one family.
type Partition struct {
	Family schema.Family `json:"family"`
	Day    schema.Day    `json:"day"`
}

// PartitionOf returns the partition that holds a record.
func PartitionOf(r *schema.Record) Partition { return Partition{r.Family, r.OccurredAt.Day()} }

func (p Partition) compare(q Partition) int {
	return cmp.Or(cmp.Compare(p.Family, q.Family), cmp.Compare(p.Day, q.Day))
}

// ExpiresBefore reports whether the partition has expired once a day is the first that is retained.
func (p Partition) ExpiresBefore(retained schema.Day) bool {
	return p.Family.Expires() && p.Day < retained
}

// SortedPartitions returns the keys of a map by family and day.
func SortedPartitions[V any](m map[Partition]V) []Partition {
	return slices.SortedFunc(maps.Keys(m), Partition.compare)
}

// ByPartition keeps the order of the records.
func ByPartition(records []*schema.Record) map[Partition][]*schema.Record {
	groups := map[Partition][]*schema.Record{}
	for len(records) > 0 {
		partition, run := PartitionOf(records[0]), 1
		for run < len(records) && PartitionOf(records[run]) == partition {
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
	return Span{PartitionOf(records[0]), records[0].Sequence, records[len(records)-1].Sequence, len(records)}
}
