package ledger

import (
	"bytes"
	"encoding/base64"
	"encoding/binary"
	"errors"
	"slices"

	"github.com/FastFilter/xorfilter"
	"github.com/cespare/xxhash/v2"

	"github.com/auditlake/auditlake/schema"
)

// Filter tells which ids a part cannot hold: run ids, session keys, context ids and each row's [lookupKey].
// It takes 18 bits an id, and is wrong once in 65,536 times.
type Filter struct{ fuse *xorfilter.BinaryFuse[uint16] }

// MayHold is false only if no row of the part has the id. A file of format 1 has no filter.
func (f *Filter) MayHold(id string) bool { return f.mayHoldHash(xxhash.Sum64String(id)) }

func (f *Filter) mayHoldHash(hash uint64) bool { return f == nil || f.fuse.Contains(hash) }

func filterHashes(records []*schema.Record) []uint64 {
	var hashes []uint64
	var previous [4]string
	for _, r := range records {
		ids := [4]string{r.RunID, r.SessionKey, r.ContextID, lookupKey(r)}
		for i, id := range ids {
			if id != "" && id != previous[i] && (i == 0 || id != r.RunID) {
				hashes = append(hashes, xxhash.Sum64String(id))
			}
		}
		previous = ids
	}
	hashes = append(hashes, looseEnds(records)...)
	slices.Sort(hashes)
	return slices.Compact(hashes)
}

// covers reports whether the filter lets every row be found.
func (f *Filter) covers(records []*schema.Record) bool {
	return !slices.ContainsFunc(filterHashes(records), func(hash uint64) bool { return !f.mayHoldHash(hash) })
}

func filterOf(records []*schema.Record) *Filter {
	fuse, err := xorfilter.NewBinaryFuse[uint16](filterHashes(records))
	if err != nil {
		return nil // it found no layout, which is all but impossible, and no filter is never wrong
	}
	return &Filter{fuse}
}

// MarshalText writes the library's own layout in base64.
func (f *Filter) MarshalText() ([]byte, error) {
	var data bytes.Buffer
	err := f.fuse.Save(&data)
	return base64.StdEncoding.AppendEncode(nil, data.Bytes()), err
}

// UnmarshalText checks the sizes that the library would trust.
func (f *Filter) UnmarshalText(text []byte) error {
	const header = 28 // a seed and four sizes, then the number of fingerprints
	data, err := base64.StdEncoding.AppendDecode(nil, text)
	if err != nil || len(data) < header || len(data) != header+2*int(binary.LittleEndian.Uint32(data[header-4:])) {
		return errFilter
	}
	if f.fuse, err = xorfilter.LoadBinaryFuse[uint16](bytes.NewReader(data)); err != nil {
		return errFilter
	}
	length, starts := uint64(f.fuse.SegmentLength), uint64(f.fuse.SegmentCountLength)
	if length == 0 || length&(length-1) != 0 || uint64(f.fuse.SegmentLengthMask) != length-1 ||
		starts == 0 || starts%length != 0 || starts+2*length > uint64(len(f.fuse.Fingerprints)) {
		return errFilter
	}
	return nil
}

var errFilter = errors.New("a file's filter is malformed")
