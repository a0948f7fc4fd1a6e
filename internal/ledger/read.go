package ledger

import (
	"context"
	"slices"

	"github.com/auditlake/auditlake/internal/parallel"
	"github.com/auditlake/auditlake/internal/parquet"
	"github.com/auditlake/auditlake/schema"
)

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
	data, err := l.Get(ctx, p.Key)
	if IsDamage(err) && p.Target != "" {
		if data, targetErr := l.Get(ctx, p.Target); !IsDamage(targetErr) {
			return data, targetErr
		}
	}
	return data, err
}

func (p *Part) check(sum Hash, err error) error {
	if err == nil && sum != p.Hash {
		err = ErrOtherFile
	}
	return Damaged(p.Key, err)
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
	lists, err := parallel.Map(ctx, parts, func(ctx context.Context, p *Part) ([]*schema.Record, error) {
		if p.InLog() {
			return p.records, nil
		} else if p.Derived() {
			return l.derive(ctx, p)
		}
		rows, err := l.Read(ctx, p)
		if err != nil {
			return nil, err
		}
		return rows.Records(), nil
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

// Scan is [Ledger.Scan], but passes over the parts that have lapsed.
func (v *View) Scan(ctx context.Context, parts []*Part, visit func(*Part, *schema.Record)) error {
	return v.ledger.scanExcept(ctx, parts, v.Lapsed, visit)
}

func (l *Ledger) scanExcept(ctx context.Context, parts []*Part, skip func(*Part, error) bool, visit func(*Part, *schema.Record)) error {
	for _, batch := range parallel.Batches(parts, rowsInFlight, func(p *Part) int { return p.Rows }) {
		tables, err := parallel.Map(ctx, batch, func(ctx context.Context, p *Part) (*parquet.Table, error) {
			if p.InLog() {
				return nil, nil
			} else if rows, err := l.Read(ctx, p); !skip(p, err) {
				return rows, err
			}
			return nil, nil
		})
		if err != nil {
			return err
		}
		var r schema.Record
		for i, p := range batch {
			for _, logged := range p.records {
				visit(p, logged)
			}
			for row := 0; tables[i] != nil && row < tables[i].Len(); row++ {
				tables[i].Row(row, &r)
				visit(p, &r)
			}
		}
	}
	return nil
}
