package ledger

import (
	"context"
	"iter"
	"slices"
	"strings"

	"github.com/cespare/xxhash/v2"

	"github.com/auditlake/auditlake/internal/lru"
	"github.com/auditlake/auditlake/internal/parallel"
	"github.com/auditlake/auditlake/schema"
)

// lookupKey is shared by a record and every stored row that it could repeat, start or finish.
func lookupKey(r *schema.Record) string {
	if r.RunID == "" || r.Family == schema.Executions {
		return schema.IDStem(r.EventID)
	}
	return strings.TrimSpace(r.RunID) // format 1 did not trim it
}

// multimap holds, for each key, some of the numbers from 0 up.
type multimap[K comparable] struct {
	// last holds each key's latest entry, counted from 1, and each entry leads to the one before it.
	last    map[K]int32
	entries []multimapEntry
}

type multimapEntry struct{ number, previous int32 }

func newMultimap[K comparable](keys, entries int) *multimap[K] {
	return &multimap[K]{make(map[K]int32, keys), make([]multimapEntry, 0, entries)}
}

//nolint:gosec // no part or batch has 2^31 rows
func (m *multimap[K]) add(key K, number int) {
	m.entries = append(m.entries, multimapEntry{int32(number), m.last[key]})
	m.last[key] = int32(len(m.entries))
}

func (m *multimap[K]) hasRepeats() bool { return len(m.entries) > len(m.last) }

// get yields a key's numbers, the latest first.
func (m *multimap[K]) get(key K) iter.Seq[int] {
	return func(yield func(int) bool) {
		for at := m.last[key]; at > 0 && yield(int(m.entries[at-1].number)); {
			at = m.entries[at-1].previous
		}
	}
}

// indexedPart is a part in memory, with its rows by the hash of their [lookupKey].
type indexedPart struct {
	rows *multimap[uint64]
	// row may use the scratch record, or return one that must not be changed.
	row     func(i int, scratch *schema.Record) *schema.Record
	bytes   int
	damaged bool
}

// finder finds the stored rows that bear on new records. It keeps the parts that it has used last.
type finder struct {
	parts *lru.Cache[Hash, *indexedPart]
	// unsealed holds the parts that the next compaction after a generation is likely to replace.
	unsealed   []Hash
	generation int64
}

// finderBytes holds a few full files, and so the newest rows of a busy ledger.
const finderBytes = 64 << 20

func newFinder() *finder { return &finder{parts: lru.New[Hash, *indexedPart](finderBytes, nil)} }

// prune forgets the parts that a compaction has replaced.
func (f *finder) prune(v *View) {
	if f.generation == v.Generation {
		return
	}
	live := v.Unpublished()
	f.generation, f.unsealed = v.Generation, slices.DeleteFunc(f.unsealed, func(hash Hash) bool {
		replaced := !slices.ContainsFunc(live, func(p *Part) bool { return p.Hash == hash })
		if replaced {
			f.parts.Remove(hash)
		}
		return replaced
	})
}

// searchable returns the retained parts of a scope, but for those of a damaged manifest.
func searchable(ctx context.Context, v *View, family schema.Family, scope Scope) (Parts, error) {
	scope.From = max(scope.From, v.Retained(family).From)
	parts, err := v.Parts(ctx, family, scope)
	return parts, recordDespite(ctx, v, err)
}

// recordDespite returns nil for damage. A replay of the rows that it hides is then stored again, which is better than recording nothing.
func recordDespite(ctx context.Context, v *View, err error) error {
	if !IsMendable(err) {
		return err
	}
	if current, viewErr := v.ledger.View(ctx); viewErr != nil {
		return viewErr
	} else if current.Generation != v.Generation { // maintenance may have swept the object
		return errLostRace
	}
	v.ledger.options.Log.Warn("recording goes on without looking for repeats in a damaged file", "error", err)
	return nil
}

// visit passes on the retained rows of the parts that have any of the keys, part by part and the latest first.
// The record is only valid during the call.
func (f *finder) visit(ctx context.Context, v *View, parts []*Part, keys []uint64, visit func(*schema.Record)) error {
	cutoff := v.Cutoff()
	var scratch schema.Record
	for len(parts) > 0 {
		indexed, err := f.load(ctx, v, parts)
		if err != nil {
			return err
		}
		for _, p := range indexed {
			for _, key := range keys {
				for i := range p.rows.get(key) {
					if r := p.row(i, &scratch); r.OccurredAt >= cutoff || !r.Family.Expires() {
						visit(r)
					}
				}
			}
		}
		parts = parts[len(indexed):]
	}
	return nil
}

// load returns the first few parts: as many as can be fetched at once.
func (f *finder) load(ctx context.Context, v *View, parts []*Part) ([]*indexedPart, error) {
	var indexed []*indexedPart
	var absent []int
	for rows := 0; len(indexed) < len(parts) && rows < rowsInFlight; {
		p := parts[len(indexed)]
		held, found := f.parts.Get(p.Hash)
		if !found {
			absent, rows = append(absent, len(indexed)), rows+p.Rows
		}
		indexed = append(indexed, held)
	}
	if err := parallel.Each(ctx, parallel.Requests, absent, func(ctx context.Context, _, i int) (err error) {
		indexed[i], err = indexPart(ctx, v, parts[i])
		return err
	}); err != nil {
		return nil, err
	}
	for _, i := range absent {
		if indexed[i].damaged { // it may be put back
			continue
		} else if f.parts.Add(parts[i].Hash, indexed[i], indexed[i].bytes); !parts[i].Sealed() {
			f.unsealed = append(f.unsealed, parts[i].Hash)
		}
	}
	return indexed, nil
}

// indexPart takes a damaged file for an empty one.
func indexPart(ctx context.Context, v *View, p *Part) (*indexedPart, error) {
	indexed := &indexedPart{row: func(i int, _ *schema.Record) *schema.Record { return p.records[i] }, bytes: 24 * p.Rows}
	count := len(p.records)
	if !p.InLog() {
		rows, err := v.ledger.Read(ctx, p)
		if err == nil {
			count, indexed.bytes = rows.Len(), indexed.bytes+rows.Size()
		} else if err := recordDespite(ctx, v, err); err != nil {
			return nil, err
		}
		indexed.damaged = err != nil
		indexed.row = func(i int, scratch *schema.Record) *schema.Record {
			rows.Row(i, scratch)
			return scratch
		}
	}
	indexed.rows = newMultimap[uint64](count/8, count)
	var scratch schema.Record
	for i := range count {
		indexed.rows.add(xxhash.Sum64String(lookupKey(indexed.row(i, &scratch))), i)
	}
	return indexed, nil
}
