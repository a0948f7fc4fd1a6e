package query

import (
	"cmp"
	"math"
	"slices"
	"strconv"

	"github.com/auditlake/auditlake/internal/ledger"
	"github.com/auditlake/auditlake/internal/parquet"
	"github.com/auditlake/auditlake/internal/query/duck"
)

// scan is one step of a query: what DuckDB is to evaluate, and on which rows.
type scan struct {
	*Query
	bounds
	matches []Match
	// A bound on the time is left out when it cuts through none of the parts.
	cutsOld, cutsNew bool

	blocks []duck.Block
	// starts holds the table and the first row of each block.
	starts []Hit
}

// condition is the filters as SQL, over the terms that add gives a block.
func (s *scan) condition() string {
	sql, term := append(make([]byte, 0, 128), "true"...), int64(0)
	compare := func(joint, operator string) {
		sql = strconv.AppendInt(append(append(sql, joint...), "code"...), term, 10)
		sql = strconv.AppendInt(append(append(sql, operator...), "wanted"...), term, 10)
		term++
	}
	for range s.All {
		compare(" AND ", " = ")
	}
	for range s.None {
		compare(" AND ", " <> ")
	}
	if len(s.Any) > 0 {
		sql = append(sql, " AND (false"...)
		for range s.Any {
			compare(" OR ", " = ")
		}
		sql = append(sql, ')')
	}
	if s.cutsOld {
		compare(" AND ", " >= ")
	}
	if s.cutsNew {
		compare(" AND ", " <= ")
	}
	return string(sql)
}

// add takes in a part's rows within the sequences. Like an id filter, a dictionary that lacks a required value rules the part out.
func (s *scan) add(p *ledger.Part, t *parquet.Table) {
	first, end := 0, t.Len()
	if p.First <= s.floor {
		first, _ = t.Find(s.floor + 1)
	}
	if p.Last > s.ceiling {
		end, _ = t.Find(s.ceiling + 1)
	}
	if first >= end {
		return
	}
	terms := make([]duck.Term, len(s.matches), len(s.matches)+2)
	for i, m := range s.matches {
		word := m.lookup(t)
		if word.Rows == 0 && i < len(s.All) {
			return
		}
		if terms[i].Wanted = word.Code; word.Codes != nil {
			terms[i].Codes = word.Codes[first:end]
		}
	}
	from, to := duck.Term{}, duck.Term{Wanted: math.MaxUint32}
	if p.Oldest < s.oldest { // a candidate that a bound cuts has that bound within its day
		from = duck.Term{Codes: t.TimesOfDay()[first:end], Wanted: uint32(s.oldest - p.Day.Start())} //nolint:gosec // see above
	}
	if p.Newest > s.newest {
		to = duck.Term{Codes: t.TimesOfDay()[first:end], Wanted: uint32(s.newest - p.Day.Start())} //nolint:gosec // see above
	}
	if s.cutsOld {
		terms = append(terms, from)
	}
	if s.cutsNew {
		terms = append(terms, to)
	}
	s.blocks, s.starts = append(s.blocks, duck.Block{Rows: end - first, Terms: terms}), append(s.starts, Hit{table: t, row: first})
}

// lookup finds a match's value in a table. Several values are given one code, so that the SQL is the same as for one.
func (m Match) lookup(t *parquet.Table) parquet.Word {
	word := t.Lookup(m.Field.column, m.Value)
	if len(m.Or) == 0 {
		return word
	}
	merged, wanted := parquet.Word{Codes: make([]uint32, t.Len()), Code: 1}, map[uint32]bool{word.Code: true}
	for _, value := range m.Or {
		wanted[t.Lookup(m.Field.column, value).Code] = true
	}
	for row, code := range word.Codes {
		if wanted[code] {
			merged.Codes[row] = merged.Code
			merged.Rows++
		}
	}
	return merged
}

// newestHits turns positions into hits. Positions ascend, and so do the sequences within a block.
func (s *scan) newestHits(positions []uint32, limit int) []Hit {
	hits, before := make([]Hit, 0, min(len(positions), limit)), 0
	for i, start := range s.starts {
		count, _ := slices.BinarySearch(positions, uint32(before+s.blocks[i].Rows)) //nolint:gosec // a step has few rows
		if count > 0 {
			sequences := start.table.Sequences()
			for _, position := range slices.Backward(positions[max(0, count-limit):count]) {
				row := start.row + int(position) - before
				hits = append(hits, Hit{sequences[row], start.table, row})
			}
		}
		positions, before = positions[count:], before+s.blocks[i].Rows
	}
	slices.SortFunc(hits, func(a, b Hit) int { return cmp.Compare(b.Sequence, a.Sequence) })
	return hits[:min(len(hits), limit)]
}

// scan has DuckDB filter the parts' rows within the bounds, and returns the newest matches.
func (e *Engine) scan(parts []*ledger.Part, tables []*parquet.Table, q *Query, b bounds, limit int) (hits []Hit, err error) {
	s := scan{Query: q, bounds: b, matches: slices.Concat(q.All, q.None, q.Any)}
	for _, p := range parts {
		s.cutsOld, s.cutsNew = s.cutsOld || p.Oldest < b.oldest, s.cutsNew || p.Newest > b.newest
	}
	for i, p := range parts {
		s.add(p, tables[i])
	}
	if len(s.blocks) == 0 {
		return nil, nil
	}
	err = e.withConnection(func(conn *duck.Conn) error {
		positions, err := conn.Select(s.condition(), s.blocks)
		hits = s.newestHits(positions, limit)
		return err
	})
	return hits, err
}
