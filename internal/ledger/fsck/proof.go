package fsck

import (
	"cmp"
	"slices"

	"github.com/auditlake/auditlake/internal/ledger"
	"github.com/auditlake/auditlake/schema"
)

// proof stands for a stored row, or an erased one.
type proof struct {
	sequence int64
	hash     ledger.Hash
	// key names the object that holds the row or its tombstone.
	key    string
	erased bool
}

func proofsOf(records []*schema.Record, key string) []proof {
	proofs := make([]proof, len(records))
	for i, r := range records {
		proofs[i] = proof{sequence: r.Sequence, hash: ledger.RowHash(r), key: key}
	}
	return proofs
}

func sorted(proofs []proof) []proof {
	slices.SortStableFunc(proofs, func(a, b proof) int { return cmp.Compare(a.sequence, b.sequence) })
	return proofs
}

// placeFor returns the place of the first of the sorted proofs that has at least the sequence.
func placeFor(proofs []proof, sequence int64) int {
	i, _ := slices.BinarySearchFunc(proofs, sequence, func(p proof, s int64) int { return cmp.Compare(p.sequence, s) })
	return i
}

// claim is a group of rows, and the commit that recorded it.
type claim struct {
	ledger.Group
	commit int64
}

// within returns the sorted proofs that lie in a group's range, and whether they are exactly its rows.
func within(g ledger.Group, proofs []proof) (rows []proof, whole bool) {
	first := placeFor(proofs, g.First)
	rows = proofs[first:max(first, placeFor(proofs, g.Last+1))]
	hashes := make([]ledger.Hash, len(rows))
	for i, row := range rows {
		hashes[i] = row.hash
	}
	return rows, ledger.ChainOf(hashes) == g.Hash
}

// tombstones holds the proofs of erased rows, by the partition that the rows were in.
type tombstones map[ledger.Partition][]proof

// add takes in a row of the erased family. It reports whether that stands for a record which can be erased at all.
func (t tombstones) add(r *schema.Record, key string) bool {
	family := slices.Index(schema.AuditFamilies, schema.Family(r.Subject))
	erased := proof{sequence: r.ErasedSequence, key: key, erased: true}
	if family < 0 || erased.hash.UnmarshalText([]byte(r.ErasedHash)) != nil {
		return false
	}
	partition := ledger.Partition{Family: schema.AuditFamilies[family], Day: r.OccurredAt.Day()}
	t[partition] = append(t[partition], erased)
	return true
}
