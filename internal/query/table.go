package query

import (
	"cmp"
	"errors"
	"fmt"
	"hash/maphash"
	"slices"
	"sync"
	"sync/atomic"

	"golang.org/x/sync/semaphore"

	"github.com/auditlake/auditlake/internal/ledger"
	"github.com/auditlake/auditlake/internal/parquet"
	"github.com/auditlake/auditlake/internal/query/duck"
	"github.com/auditlake/auditlake/schema"
)

// table holds those of a family's newest parts that queries have needed. They are all parts of one view, so no row is there twice.
//
// DuckDB has the columns that statements use, and each row's place among the packed records. Were the
// records in DuckDB too, it would take longer to return them than to find them: it reads 2,048 at a time.
type table struct {
	family schema.Family
	keys   []*schema.Column
	memory *database
	budget int64
	// steps counts the family's steps, and reach is how far behind the head a part may end and still be held.
	steps, reach atomic.Int64
	loading      *semaphore.Weighted

	mu   sync.RWMutex
	view *ledger.View
	held map[ledger.Hash]heldPart
	// records has an entry for each part that was added since the table was empty. It is nil once the part is deleted.
	records []*rows
	// The parts with numbers below sorted are stored newest first, together. Sorts counts the statements that have missed that since.
	sorted int64
	sorts  atomic.Int64
	// liveBytes is the memory of the held parts, and deadBytes what DuckDB keeps of the deleted ones.
	liveBytes, deadBytes int64
}

type heldPart struct{ number, last int64 }

// A row's place is its part's number, followed by rowBits for its index in the part.
const rowBits = 32

// keyNames are the columns that a table can match. It holds a hash of each, as DuckDB compares numbers ten times as fast as texts.
// The more selective come first, and all before the time, since DuckDB tries filters in the order of their columns.
var keyNames = []string{
	"execution_id", "context_id", "run_id", "session_key", "error_code", "tool_name", "channel", "agent_id", "origin", "status", "direction", "kind",
}

// seed is secret and new in each process, so that nobody can choose two values with the same 64 bits.
var seed = maphash.MakeSeed()

func hashOf(value string) int64 { return int64(maphash.String(seed, value)) } //nolint:gosec // any 64 bits will do

func asHash(value string) any { return hashOf(value) }

// rowBytes is a table's budget for each row within its reach: about twice what a row of activity takes.
const rowBytes = 768

func newTables(memory *database, budget int64) map[schema.Family]*table {
	tables := map[schema.Family]*table{}
	for family, eighths := range map[schema.Family]int64{schema.Activity: 5, schema.Executions: 1, schema.Progress: 1, schema.Decisions: 1} {
		t := &table{family: family, memory: memory, budget: budget / 8 * eighths, loading: semaphore.NewWeighted(1)}
		for _, name := range keyNames {
			if column := schema.ColumnNamed(name); slices.Contains(family.Columns(), column) {
				t.keys = append(t.keys, column)
			}
		}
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
	return t.has(p)
}

// has needs the mutex, as do the methods that change the table.
func (t *table) has(p *ledger.Part) bool {
	_, held := t.held[p.Hash]
	return held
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
	exists := len(t.records) > 0
	if t.held, t.records, t.sorted, t.liveBytes, t.deadBytes = nil, nil, 0, 0, 0; !exists {
		return nil
	}
	return t.exec("DROP TABLE IF EXISTS %s", t.family)
}

// bytes returns the memory that some rows take: in all, and in DuckDB.
func (t *table) bytes(rs *rows) (all, inDuckDB int64) {
	inDuckDB = int64(8 * (4 + len(t.keys)) * len(rs.ends))
	return inDuckDB + int64(len(rs.packed)+8*len(rs.ends)), inDuckDB
}

// follow moves the table on to a view, and deletes the parts that are not among those that the view still has.
func (t *table) follow(v *ledger.View, kept []*ledger.Part) error {
	stays := make(map[ledger.Hash]bool, len(kept))
	for _, p := range kept {
		stays[p.Hash] = t.reaches(v, p.Last)
	}
	var gone []byte
	for hash, part := range t.held {
		if !stays[hash] {
			all, inDuckDB := t.bytes(t.records[part.number])
			t.liveBytes, t.deadBytes, t.records[part.number] = t.liveBytes-all, t.deadBytes+inDuckDB, nil
			gone = fmt.Appendf(gone, "%d, ", part.number)
			delete(t.held, hash)
		}
	}
	if t.view = v; len(gone) == 0 || len(t.held) > 0 && t.exec("DELETE FROM %s WHERE place >> %d IN (%s)", t.family, rowBits, gone) == nil {
		return nil
	}
	return t.empty()
}

// add takes in a part's rows. A table that is full starts again.
func (t *table) add(p *ledger.Part, rs *rows) error {
	size, _ := t.bytes(rs)
	if t.liveBytes+t.deadBytes+size > t.budget || t.deadBytes > t.budget/8 {
		// Rows that are longer than was thought shorten the reach, or the table would fill again at once.
		if size > t.budget {
			t.reach.Store(min(t.reach.Load(), int64(p.Rows-1)))
		} else if t.liveBytes+size > t.budget/4*3 {
			t.reach.Store(t.reach.Load() * 2 / 3)
		}
		if err := t.empty(); err != nil || size > t.budget {
			return err
		}
	}
	if len(t.records) == 0 {
		var keys string
		for _, column := range t.keys {
			keys += column.Name + " BIGINT, "
		}
		t.held = map[ledger.Hash]heldPart{}
		if err := t.exec("CREATE OR REPLACE TABLE %s (%ssequence BIGINT, occurred_at TIMESTAMPTZ, origin_sequence BIGINT, place BIGINT)", t.family, keys); err != nil {
			return err
		}
	}
	part := heldPart{int64(len(t.records)), p.Last}
	t.held[p.Hash], t.records, t.liveBytes = part, append(t.records, rs), t.liveBytes+size
	if err := t.insert(part.number, rs); err != nil {
		return errors.Join(err, t.empty())
	}
	return nil
}

// insert stores a part newest first.
func (t *table) insert(part int64, rs *rows) error {
	db, err := t.memory.open()
	if err != nil {
		return err
	}
	var r schema.Record
	sequences := make([]int64, len(rs.ends))
	for i := range sequences {
		sequences[i] = rs.at(i).sequence()
	}
	order := parquet.OrderOf(sequences)
	return db.Append(string(t.family), len(rs.ends), func(first int, chunk duck.Chunk) {
		for row := range chunk.Rows {
			index := order[len(order)-1-first-row]
			rs.at(index).Read(&r)
			for i, column := range t.keys {
				chunk.Columns[i].SetInt(row, hashOf(column.Text(&r)))
			}
			for i, value := range []int64{r.Sequence, int64(r.OccurredAt), cmp.Or(r.OriginSequence, r.Sequence), part<<rowBits + int64(index)} {
				chunk.Columns[len(t.keys)+i].SetInt(row, value)
			}
		}
	})
}
