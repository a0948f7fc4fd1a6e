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

// Filter tells which values a part cannot hold: those of [filteredColumns], and each row's [lookupKey].
// It takes 18 bits a value, and is wrong once in 65,536 times.
type Filter struct{ fuse *xorfilter.BinaryFuse[uint16] }

var filteredColumns = func() (columns []*schema.Column) {
	for _, name := range []string{"run_id", "session_key", "context_id", "execution_id", "tool_name", "agent_id", "origin", "channel"} {
		columns = append(columns, schema.ColumnNamed(name))
	}
	return columns
}()

// MayHold is false only if no row of the part has the value in that column. It knows run, session,
// context and execution ids, tools, agents, origins and channels, except in a file of format 1.
func (p *Part) MayHold(column *schema.Column, value string) bool {
	return NewProbe(column, value).MayBeIn(p)
}

// Probe is [Part.MayHold] for many parts.
type Probe struct {
	hash uint64
	// A value is unknown to filters if it is NULL or of another column. A finish may have just taken one that is inferred from its start.
	unknown, inferred bool
}

// NewProbe looks for a value of a column.
func NewProbe(column *schema.Column, value string) Probe {
	return Probe{xxhash.Sum64String(value), value == "" || !slices.Contains(filteredColumns, column), column.Name == "tool_name" || column.Name == "agent_id"}
}

// MayBeIn is false only if no row of the part has the value.
func (x Probe) MayBeIn(p *Part) bool {
	return x.unknown || x.inferred && p.pairings != nil || p.Filter.mayHoldHash(x.hash)
}

// MayHold is false only if no row has the value.
func (f *Filter) MayHold(value string) bool { return f.mayHoldHash(xxhash.Sum64String(value)) }

func (f *Filter) mayHoldHash(hash uint64) bool { return f == nil || f.fuse.Contains(hash) }

func filterHashes(records []*schema.Record) []uint64 {
	hashes := looseEnds(records)
	var lately [1024]uint64 // most values repeat soon, and need not be sorted out later
	add := func(value string) {
		if hash := xxhash.Sum64String(value); value != "" && lately[hash%uint64(len(lately))] != hash {
			hashes, lately[hash%uint64(len(lately))] = append(hashes, hash), hash
		}
	}
	for _, r := range records {
		for _, column := range filteredColumns {
			add(column.Text(r))
		}
		if key := lookupKey(r); key != r.RunID {
			add(key)
		}
	}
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
