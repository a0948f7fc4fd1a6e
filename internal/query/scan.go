package query

import (
	"cmp"
	"slices"
	"strconv"

	"github.com/auditlake/auditlake/internal/duck"
	"github.com/auditlake/auditlake/internal/table"
)

// condition is the query's filters as SQL, over the columns that a [duck.Conn] gives its fields in the order of matches.
func (q *Query) condition() string {
	sql, field := make([]byte, 0, 128), int64(0)
	compare := func(before, operator, after string) {
		sql = strconv.AppendInt(append(append(sql, before...), "code"...), field, 10)
		sql = append(strconv.AppendInt(append(append(sql, operator...), "wanted"...), field, 10), after...)
		field++
	}
	for range q.All {
		compare("", " = ", " AND ")
	}
	for range q.None {
		compare("", " <> ", " AND ")
	}
	if len(q.Any) > 0 {
		sql = append(sql, "(false"...)
		for range q.Any {
			compare(" OR ", " = ", "")
		}
		sql = append(sql, ") AND "...)
	}
	return string(append(sql, "time BETWEEN oldest AND newest"...))
}

// stretch is the rows of one table that a scan covers.
type stretch struct {
	table      *table.Table
	first, end int
}

// blocksOf returns the tables' rows within the sequences. Like an id filter, a dictionary that lacks a required value rules its table out.
func (q *Query) blocksOf(tables []*table.Table, b bounds) (stretches []stretch, blocks []duck.Block) {
	matches := slices.Concat(q.All, q.None, q.Any)
	codes, wanted := make([][]uint32, len(tables)*len(matches)), make([]uint32, len(tables)*len(matches))
	for _, t := range tables {
		first, _ := t.Find(b.floor + 1)
		end, _ := t.Find(b.ceiling + 1)
		block := duck.Block{Codes: codes[:len(matches)], Wanted: wanted[:len(matches)]}
		for i := 0; i < len(matches) && first < end; i++ {
			word := t.Lookup(matches[i].Field.column, matches[i].Value)
			if block.Codes[i], block.Wanted[i] = nil, word.Code; word.Codes != nil {
				block.Codes[i] = word.Codes[first:end]
			}
			if word.Rows == 0 && i < len(q.All) {
				end = first
			}
		}
		if first < end {
			block.Times = t.Times()[first:end]
			stretches, blocks = append(stretches, stretch{t, first, end}), append(blocks, block)
			codes, wanted = codes[len(matches):], wanted[len(matches):]
		}
	}
	return stretches, blocks
}

// scan has DuckDB filter the tables' rows within the bounds, and returns the newest matches.
func (e *Engine) scan(tables []*table.Table, q *Query, b bounds, limit int) (hits []Hit, err error) {
	stretches, blocks := q.blocksOf(tables, b)
	if len(blocks) == 0 {
		return nil, nil
	}
	var positions []int32
	if err := e.withConnection(func(conn *duck.Conn) error {
		positions, err = conn.Select(q.condition(), int64(b.oldest), int64(b.newest), blocks)
		return err
	}); err != nil {
		return nil, err
	}
	hits = make([]Hit, 0, min(len(positions), limit))
	start := 0
	for _, s := range stretches { // positions ascend, and so do the sequences within a stretch
		count, _ := slices.BinarySearch(positions, int32(start+s.end-s.first)) //nolint:gosec // a step has few rows
		for _, position := range slices.Backward(positions[max(0, count-limit):count]) {
			row := s.first + int(position) - start
			hits = append(hits, Hit{s.table.Sequences()[row], s.table, row})
		}
		positions, start = positions[count:], start+s.end-s.first
	}
	slices.SortFunc(hits, func(a, b Hit) int { return cmp.Compare(b.Sequence, a.Sequence) })
	return hits[:min(len(hits), limit)], nil
}
