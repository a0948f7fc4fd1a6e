package query

import (
	"context"
	"errors"
	"fmt"
	"hash/maphash"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/auditlake/auditlake/internal/ledger"
	"github.com/auditlake/auditlake/internal/query/duck"
	"github.com/auditlake/auditlake/schema"
)

// table holds, in DuckDB's memory, those of a family's newest parts that queries have needed. They are all parts of one view,
// so no row is there twice. A row has its part's number, its sequence and time, the keys, and the whole record as a [Hit].
type table struct {
	family schema.Family
	keys   []*schema.Column
	memory *database
	budget int64
	// steps counts the family's steps, and reach is how far behind the head a part may end and still be held.
	steps, reach atomic.Int64

	mu   sync.RWMutex
	view *ledger.View
	held map[ledger.Hash]heldPart
	// added counts the parts since the table was empty, and bytes their memory, which deleting them does not free.
	added, bytes int64
}

type heldPart struct{ number, last, bytes int64 }

// keyNames are the columns that a table can match. It holds a hash of each, as DuckDB compares numbers ten times as fast as texts.
var keyNames = []string{
	"origin", "kind", "status", "error_code", "agent_id", "session_key", "run_id", "tool_name", "direction", "channel", "context_id", "execution_id",
}

// seed is secret and new in each process, so that nobody can choose two values with the same 64 bits.
var seed = maphash.MakeSeed()

func hashOf(value string) int64 { return int64(maphash.String(seed, value)) } //nolint:gosec // any 64 bits will do

func asHash(value string) any { return hashOf(value) }

// rowBytes is a table's budget for each row within its reach: about half as much again as a row of activity takes.
const rowBytes = 768

func newTables(memory *database, budget int64) map[schema.Family]*table {
	tables := map[schema.Family]*table{}
	for family, eighths := range map[schema.Family]int64{schema.Activity: 5, schema.Executions: 1, schema.Progress: 1, schema.Decisions: 1} {
		t := &table{family: family, memory: memory, budget: budget / 8 * eighths}
		t.keys = slices.DeleteFunc(slices.Clone(family.Columns()), func(c *schema.Column) bool { return !slices.Contains(keyNames, c.Name) })
		t.reach.Store(t.budget / rowBytes)
		tables[family] = t
	}
	return tables
}

// canMatch reports whether the table has a key for each of the query's conditions.
func (t *table) canMatch(q *Query) bool {
	foreign := func(c schema.Condition) bool { return !slices.Contains(t.keys, c.Column) }
	return !slices.ContainsFunc(q.All, foreign) && !slices.ContainsFunc(q.Any, foreign)
}

func (t *table) reaches(v *ledger.View, last int64) bool {
	return last > v.Heads[t.family]-t.reach.Load()
}

func (t *table) holds(p *ledger.Part) bool {
	if t == nil {
		return false
	}
	t.mu.RLock()
	defer t.mu.RUnlock()
	_, held := t.held[p.Hash]
	return held
}

// lacks returns the parts that are not held. It needs the mutex, as do the methods that change the table.
func (t *table) lacks(parts []*ledger.Part) (missing []*ledger.Part) {
	for _, p := range parts {
		if _, held := t.held[p.Hash]; !held {
			missing = append(missing, p)
		}
	}
	return missing
}

func (t *table) exec(format string, args ...any) error {
	db, err := t.memory.open()
	if err != nil {
		return err
	}
	return db.Exec(fmt.Sprintf(format, args...))
}

// empty frees the table's memory. Whatever fails, none of its rows is used again.
func (t *table) empty() error {
	dropped := t.added > 0
	if t.held, t.added, t.bytes = nil, 0, 0; !dropped {
		return nil
	}
	return t.exec("DROP TABLE IF EXISTS %s", t.family)
}

// follow moves the table on to a view, and deletes the parts that are not among those that the view still has.
func (t *table) follow(v *ledger.View, kept []*ledger.Part) error {
	held := make(map[ledger.Hash]heldPart, len(t.held))
	for _, p := range kept {
		if part, found := t.held[p.Hash]; found && t.reaches(v, p.Last) {
			held[p.Hash] = part
		}
	}
	var gone []byte
	for hash, part := range t.held {
		if _, stays := held[hash]; !stays {
			gone = fmt.Appendf(gone, "%d, ", part.number)
		}
	}
	t.view, t.held = v, held
	if len(gone) == 0 || len(held) > 0 && t.exec("DELETE FROM %s WHERE part IN (%s)", t.family, gone) == nil {
		return nil
	}
	return t.empty()
}

// add takes in a part's rows. Newest first, they take least sorting.
func (t *table) add(p *ledger.Part, rows []Hit) error {
	part := heldPart{last: p.Last}
	for _, hit := range rows {
		part.bytes += int64(len(hit.packed) + 8*(4+len(t.keys)))
	}
	if t.bytes+part.bytes > t.budget {
		live := part.bytes
		for _, held := range t.held {
			live += held.bytes
		}
		if 4*live > 3*t.budget { // its rows are longer than was thought
			t.reach.Store(t.reach.Load() * 2 / 3)
		}
		if err := t.empty(); err != nil || part.bytes > t.budget {
			return err
		}
	}
	if t.added == 0 {
		var keys string
		for _, column := range t.keys {
			keys += ", " + column.Name + " BIGINT"
		}
		t.held = map[ledger.Hash]heldPart{}
		if err := t.exec("CREATE OR REPLACE TABLE %s (part BIGINT, sequence BIGINT, occurred_at TIMESTAMPTZ, record BLOB%s)", t.family, keys); err != nil {
			return err
		}
	}
	t.added, t.bytes, part.number = t.added+1, t.bytes+part.bytes, t.added
	if err := t.insert(part.number, rows); err != nil {
		return errors.Join(err, t.empty())
	}
	t.held[p.Hash] = part
	return nil
}

func (t *table) insert(part int64, rows []Hit) error {
	db, err := t.memory.open()
	if err != nil {
		return err
	}
	var r schema.Record
	return db.Append(string(t.family), len(rows), func(first int, chunk duck.Chunk) {
		for row, hit := range rows[first : first+chunk.Rows] {
			hit.Read(&r)
			chunk.Columns[0].SetInt(row, part)
			chunk.Columns[1].SetInt(row, r.Sequence)
			chunk.Columns[2].SetInt(row, int64(r.OccurredAt))
			chunk.Columns[3].SetBytes(row, hit.packed)
			for i, column := range t.keys {
				chunk.Columns[4+i].SetInt(row, hashOf(column.Text(&r)))
			}
		}
	})
}

// run adds a step's matches if the table is at the view and holds the step's parts. Its other parts have no match in the step.
func (t *table) run(ctx context.Context, v *ledger.View, q *Query, s step, limit int, found *hits) (ran bool, err error) {
	t.mu.RLock()
	defer t.mu.RUnlock()
	if t.view != v || len(t.lacks(s.parts)) > 0 {
		return false, nil
	}
	db, err := t.memory.open()
	if err != nil {
		return false, err
	}
	return true, db.Query(ctx, q.newest(duck.Statement{SQL: "SELECT record FROM " + string(t.family)}, s.bounds(), limit, asHash), found.addPacked)
}
