package ledger

import (
	"github.com/cespare/xxhash/v2"

	"github.com/auditlake/auditlake/schema"
)

// Filter is a Bloom filter of a part's run ids, session keys and context ids,
// and in the executions family its execution ids. It is wrong about once in
// 2,000 times. It is plain bytes, so that a checkpoint needs no more parsing.
type Filter []byte

const (
	filterBytesPerID = 2
	filterProbes     = 10
)

// MayHold is false only if no row of the part has the id.
func (f Filter) MayHold(id string) bool {
	if len(f) == 0 {
		return false
	}
	hash := xxhash.Sum64String(id)
	for probe := range uint64(filterProbes) {
		if at, bit := f.place(hash, probe); f[at]&bit == 0 {
			return false
		}
	}
	return true
}

func (f Filter) place(hash, probe uint64) (at uint64, bit byte) {
	place := (hash + probe*0x9e3779b97f4a7c15) * (hash>>32 | 1) >> 16 % (8 * uint64(len(f)))
	return place / 8, 1 << (place % 8)
}

func filterOf(records []*schema.Record) Filter {
	hashes := map[uint64]struct{}{}
	var previous [4]string
	for _, r := range records {
		ids := [4]string{r.RunID, r.SessionKey, r.ContextID}
		if r.Family == schema.Executions {
			ids[3] = r.ExecutionID
		}
		for i, id := range ids {
			if id != "" && id != previous[i] {
				hashes[xxhash.Sum64String(id)] = struct{}{}
			}
		}
		previous = ids
	}
	if len(hashes) == 0 {
		return nil
	}
	f := make(Filter, filterBytesPerID*len(hashes)+8)
	for hash := range hashes {
		for probe := range uint64(filterProbes) {
			at, bit := f.place(hash, probe)
			f[at] |= bit
		}
	}
	return f
}
