package ledger

import (
	"context"
	"crypto/sha256"
	"errors"

	"github.com/go-json-experiment/json"
	"golang.org/x/sync/semaphore"

	"github.com/auditlake/auditlake/internal/parquet"
	"github.com/auditlake/auditlake/schema"
)

// guard decides whether an object may be destroyed. It believes no commit,
// since a gateway can forge one: it looks for each row in the files themselves.
type guard struct {
	*Ledger
	view  *View
	parts map[Partition][]*Part
	// expired holds the days whose rows need be nowhere.
	expired Days

	// reading guards the rest, and is held while the store answers.
	reading  *semaphore.Weighted
	tables   map[*Part]*parquet.Table
	rows     int
	warrants map[Hash]bool
}

func (l *Ledger) newGuard(v *View) *guard {
	return &guard{Ledger: l, view: v, parts: groupParts(v.parts()), reading: semaphore.NewWeighted(1), tables: map[*Part]*parquet.Table{}}
}

var errOnlyCopy = errors.New("it holds records that no file of the ledger has, so it is kept")

// release returns nil if every row has expired, is in a file of the view, or was erased under a warrant.
func (c *guard) release(ctx context.Context, key string, records []*schema.Record) error {
	for _, r := range records {
		if c.hasExpired(partitionOf(r)) {
			continue
		}
		accounted, err := c.inFiles(ctx, r)
		if err == nil && !accounted {
			accounted, err = c.warranted(ctx, r)
		}
		if err != nil {
			return err
		} else if !accounted {
			return damaged(key, errOnlyCopy)
		}
	}
	return nil
}

func (c *guard) hasExpired(p Partition) bool { return p.Family.Expires() && c.expired.Has(p.Day) }

func (c *guard) releaseFile(ctx context.Context, key string, data []byte) error {
	rows, _, err := parquet.Decode(data, parseKey(key).family)
	if err != nil {
		return damaged(key, err)
	}
	return c.release(ctx, key, rows.Records())
}

func (c *guard) inFiles(ctx context.Context, r *schema.Record) (bool, error) {
	for _, p := range c.parts[partitionOf(r)] {
		if r.Sequence < p.First || r.Sequence > p.Last {
			continue
		}
		rows, err := c.table(ctx, p)
		if c.view.Lapsed(p, err) {
			return false, nil
		} else if err != nil {
			return false, err
		}
		if i, found := rows.Find(r.Sequence); found {
			var twin schema.Record
			rows.Row(i, &twin)
			return rowHash(&twin) == rowHash(r), nil
		}
	}
	return false, nil
}

func (c *guard) table(ctx context.Context, p *Part) (*parquet.Table, error) {
	if err := c.reading.Acquire(ctx, 1); err != nil {
		return nil, err
	}
	defer c.reading.Release(1)
	if rows, cached := c.tables[p]; cached {
		return rows, nil
	}
	rows, err := c.Read(ctx, p)
	if err != nil {
		return nil, err
	}
	if c.rows += p.Rows; c.rows > 4*rowsInFlight {
		c.tables, c.rows = map[*Part]*parquet.Table{}, p.Rows
	}
	c.tables[p] = rows
	return rows, nil
}

func (c *guard) warranted(ctx context.Context, r *schema.Record) (warranted bool, err error) {
	if err := c.reading.Acquire(ctx, 1); err != nil {
		return false, err
	}
	defer c.reading.Release(1)
	if c.warrants == nil {
		c.warrants, err = c.readWarrants(ctx)
	}
	return len(c.warrants) > 0 && c.warrants[rowHash(r)], err
}

// warrant lists the hashes of rows that an operator has erased. It is under history/, where a gateway cannot write.
type warrant struct {
	Format int    `json:"format"`
	Rows   []Hash `json:"rows"`
}

func (l *Ledger) writeWarrant(ctx context.Context, rows []Hash) error {
	data := marshal(warrant{parquet.Format, rows})
	return l.put(ctx, warrantKey(sha256.Sum256(data)), data)
}

func (l *Ledger) readWarrant(ctx context.Context, key string) ([]Hash, error) {
	data, err := l.get(ctx, key)
	if err != nil {
		return nil, err
	}
	var w warrant
	if key != warrantKey(sha256.Sum256(data)) || json.Unmarshal(data, &w) != nil {
		return nil, damaged(key, errWrongName)
	}
	if err := parquet.CheckFormat(w.Format); err != nil {
		return nil, damaged(key, err)
	}
	return w.Rows, nil
}

var errWrongName = errors.New("its content does not match its name")

func (l *Ledger) readWarrants(ctx context.Context) (map[Hash]bool, error) {
	objects, err := l.store.List(ctx, warrantFolder, "", 0)
	if err != nil {
		return nil, err
	}
	warranted := map[Hash]bool{}
	for _, object := range objects {
		rows, err := l.readWarrant(ctx, object.Key)
		if err != nil && !isDamage(err) { // a damaged warrant allows nothing, and verify names it
			return nil, err
		}
		for _, hash := range rows {
			warranted[hash] = true
		}
	}
	return warranted, nil
}
