package retention

import (
	"context"
	"crypto/sha256"
	"slices"

	"github.com/go-json-experiment/json"

	"github.com/auditlake/auditlake/internal/ledger"
	"github.com/auditlake/auditlake/internal/ledger/layout"
	"github.com/auditlake/auditlake/internal/parallel"
	"github.com/auditlake/auditlake/internal/parquet"
	"github.com/auditlake/auditlake/schema"
)

// ErasureManifest lists the rows that an operator has erased. It is under history/, where a gateway cannot write.
type ErasureManifest struct {
	Format int `json:"format"`
	// At gives a second attempt an object of its own, which is not swept for the age of the first.
	At   schema.Millis `json:"at,omitzero"`
	Rows []ledger.Hash `json:"rows"`
	// Sequences lead to the commits that hold the rows. Format 1 did not list them.
	Sequences map[schema.Family][]int64 `json:"sequences,omitempty"`
}

func (m ErasureManifest) write(ctx context.Context, l *ledger.Ledger) error {
	data := ledger.Marshal(m)
	return l.Put(ctx, layout.Erasure(sha256.Sum256(data)), data)
}

// ReadErasureManifest checks one against its name.
func ReadErasureManifest(ctx context.Context, l *ledger.Ledger, key string) (m ErasureManifest, err error) {
	data, err := l.Get(ctx, key)
	if err != nil {
		return m, err
	}
	if key != layout.Erasure(sha256.Sum256(data)) || json.Unmarshal(data, &m) != nil {
		return ErasureManifest{}, ledger.Damaged(key, ledger.ErrWrongName)
	} else if err := parquet.CheckFormat(m.Format); err != nil {
		return ErasureManifest{}, ledger.Damaged(key, err)
	}
	return m, nil
}

// erasures is all the manifests together.
type erasures struct {
	rows      map[ledger.Hash]bool
	sequences map[schema.Family][]int64
	format1   bool
}

func readErasures(ctx context.Context, l *ledger.Ledger) (*erasures, error) {
	objects, err := l.Store().List(ctx, layout.ErasureFolder, "", 0)
	if err != nil {
		return nil, err
	}
	manifests, err := parallel.Map(ctx, keysOf(objects), func(ctx context.Context, key string) (ErasureManifest, error) {
		if m, err := ReadErasureManifest(ctx, l, key); !ledger.IsDamage(err) {
			return m, err
		}
		return ErasureManifest{}, nil // it allows nothing, and verify names it
	})
	if err != nil {
		return nil, err
	}
	all := &erasures{rows: map[ledger.Hash]bool{}, sequences: map[schema.Family][]int64{}}
	for _, m := range manifests {
		for _, hash := range m.Rows {
			all.rows[hash] = true
		}
		for family, sequences := range m.Sequences {
			all.sequences[family] = append(all.sequences[family], sequences...)
		}
		all.format1 = all.format1 || m.Format == 1
	}
	for _, sequences := range all.sequences {
		slices.Sort(sequences)
	}
	return all, nil
}

func (e *erasures) holds(r *schema.Record) bool { return len(e.rows) > 0 && e.rows[ledger.RowHash(r)] }

// between reports whether an erased row may have been committed after one state and by another.
func (e *erasures) between(after, by *ledger.State) bool {
	for family, sequences := range e.sequences {
		if i, _ := slices.BinarySearch(sequences, after.Heads[family]+1); i < len(sequences) && sequences[i] <= by.Heads[family] {
			return true
		}
	}
	return e.format1 && after.ID == ""
}
