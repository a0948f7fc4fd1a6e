package query

import (
	"cmp"
	"context"
	"errors"
	"math"
	"slices"
	"strings"

	"github.com/auditlake/auditlake/internal/ledger"
	"github.com/auditlake/auditlake/internal/query/duck"
	"github.com/auditlake/auditlake/internal/query/filecache"
	"github.com/auditlake/auditlake/schema"
)

// Candidates returns the parts that could hold a match, by descending last sequence.
func (e *Engine) Candidates(ctx context.Context, v *ledger.View, q Query) ([]*ledger.Part, error) {
	scope := e.scope(ctx, v, &q)
	return q.candidates(ctx, v, scope)
}

func (q *Query) candidates(ctx context.Context, v *ledger.View, scope ledger.Scope) ([]*ledger.Part, error) {
	parts, err := v.Parts(ctx, q.Family, scope)
	return q.narrow(parts), err
}

// narrow removes the parts whose descriptions show that they have no match.
func (q *Query) narrow(parts []*ledger.Part) []*ledger.Part {
	keepAny := func(conditions ...schema.Condition) {
		var probes []ledger.Probe
		for _, c := range conditions {
			for _, value := range c.Values {
				probes = append(probes, ledger.NewProbe(c.Column, value))
			}
		}
		parts = slices.DeleteFunc(parts, func(p *ledger.Part) bool {
			return !slices.ContainsFunc(probes, func(x ledger.Probe) bool { return x.MayBeIn(p) })
		})
	}
	for _, c := range q.All {
		keepAny(c)
	}
	if len(q.Any) > 0 {
		keepAny(q.Any...)
	}
	return slices.DeleteFunc(parts, func(p *ledger.Part) bool { return p.Rows == 0 || q.floors.hide(p) })
}

// A step fetches at most firstStepRows, so that a cold query fetches little that it does not need. That doubles with each step.
// With the files that are cached already, it reads at most mostStepFiles.
const (
	firstStepRows = 1 << 17
	mostStepRows  = 1 << 20
	mostStepFiles = 64
)

// step is a range of sequences that one statement covers, and every part that could have a match in it.
type step struct {
	ledger.Scope
	parts []*ledger.Part
}

// cut leaves out the sequences of the parts from that index on, unless no sequence would be left.
func (s step) cut(index int) (step, bool) {
	if index < len(s.parts) {
		first := s.parts[index].Last + 1
		if first > s.Last {
			return s, false
		}
		s.First, s.parts = max(s.First, first), s.parts[:index]
	}
	s.parts = slices.DeleteFunc(slices.Clone(s.parts), func(p *ledger.Part) bool { return p.Last < s.First })
	return s, true
}

// bounds returns the least scope that holds the step's matches.
func (s step) bounds() ledger.Scope {
	s.First = max(s.First, slices.MinFunc(s.parts, func(a, b *ledger.Part) int { return cmp.Compare(a.First, b.First) }).First)
	return s.Scope
}

// Select returns the matches in a view, newest first by sequence. Call it within [Engine.WithView].
// If the context is bound to origins, only their records match.
//
// It steps down through ranges of sequences that should each just fill the page, so that it reads and sorts few other rows.
func (e *Engine) Select(ctx context.Context, v *ledger.View, q Query) ([]Hit, error) {
	rest, limit := e.scope(ctx, v, &q), cmp.Or(q.Limit, math.MaxInt32)
	var found []Hit
	span := e.firstSpan(ctx, v, &q, rest, limit)
	top, err := q.top(ctx, v, rest, span)
	for room := firstStepRows; err == nil && rest.First <= rest.Last && len(found) < limit; {
		var s step
		if s, err = q.nextStep(ctx, v, rest, top, span); err != nil {
			break
		}
		before := len(found)
		if top = min(top, s.Last); len(s.parts) > 0 {
			s, err = e.run(ctx, v, &q, s, room, limit-before, &found)
			room = min(2*room, mostStepRows)
		}
		if errors.Is(err, duck.ErrOutOfMemory) && s.First < s.Last { // the rows are unusually long
			top, span, err = s.Last, (s.Last-s.bounds().First+1)/4+1, nil
			continue
		}
		span = spanFor(limit-len(found), float64(len(found)-before)/float64(max(1, top-s.First+1)))
		rest.Last = s.First - 1
	}
	return found, err
}

// nextStep covers the sequences from the end of the rest to a span below top.
func (q *Query) nextStep(ctx context.Context, v *ledger.View, rest ledger.Scope, top, span int64) (s step, err error) {
	s.Scope = rest
	if !q.hasID() { // few parts hold an id, and they may be anywhere, so for one the whole list is fetched at once
		s.First = max(rest.First, min(top, rest.Last)-span+1)
	}
	if s.parts, err = q.candidates(ctx, v, s.Scope); len(s.parts) > 0 {
		s.Last = min(s.Last, s.parts[0].Last)
		s.First = max(s.First, min(top, s.Last)-span+1)
		s, _ = s.cut(len(s.parts))
	}
	return s, err
}

// run adds the matches of a step, or of its newer end, and returns what it has covered.
func (e *Engine) run(ctx context.Context, v *ledger.View, q *Query, s step, room, limit int, found *[]Hit) (step, error) {
	if covered, ran, err := e.runOnTable(ctx, v, q, s, limit, found); ran || err != nil {
		return covered, err
	}
	for i, p := range s.parts {
		if !e.files.Holds(p) {
			room -= p.Rows
		}
		if (room < 0 || i >= mostStepFiles) && i > 0 {
			if shorter, ok := s.cut(i); ok {
				s = shorter
				break
			}
		}
	}
	return s, e.runOnFiles(ctx, v, q, s, limit, func(chunk duck.Chunk, columns []int) error {
		read := rows{family: q.Family}
		err := read.addChunk(chunk, columns)
		for row := range read.ends {
			*found = append(*found, read.at(row))
		}
		return err
	})
}

// runOnFiles passes on each chunk with the indexes of its columns among the family's.
func (e *Engine) runOnFiles(ctx context.Context, v *ledger.View, q *Query, s step, limit int, visit func(duck.Chunk, []int) error) error {
	return e.files.With(ctx, v, []filecache.Source{{Family: q.Family, Parts: s.parts}}, func(files []filecache.Files) error {
		var names []string
		var columns []int
		for i, column := range q.Family.Columns() {
			if column.Required || !files[0].AllNull(column) && (column.InEvent() || !q.shown) {
				names, columns = append(names, column.Name), append(columns, i)
			}
		}
		table, paths := files[0].Table()
		slices.Reverse(paths) // once it has enough of the newest rows, DuckDB skips the older row groups
		from := duck.Statement{SQL: "SELECT " + strings.Join(names, ", ") + " FROM " + table, Args: []any{paths}}
		return e.scan(ctx, q.newest(from, s.bounds(), limit, AsText), func(chunk duck.Chunk) error { return visit(chunk, columns) })
	})
}

// Prefetch fetches the files of some parts together, which saves the round trips of later queries that need them in turn.
func (e *Engine) Prefetch(ctx context.Context, v *ledger.View, parts []*ledger.Part) error {
	return e.files.With(ctx, v, stored(parts), func([]filecache.Files) error { return nil })
}

func stored(parts []*ledger.Part) (sources []filecache.Source) {
	for _, p := range parts {
		if !p.InLog() {
			sources = append(sources, filecache.Source{Family: p.Family, Parts: []*ledger.Part{p}})
		}
	}
	return sources
}

// Holds reports whether the parts can be read without a request.
func (e *Engine) Holds(parts []*ledger.Part) bool {
	return !slices.ContainsFunc(parts, func(p *ledger.Part) bool { return !p.InLog() && !e.tables[p.Family].holds(p) && !e.files.Holds(p) })
}
