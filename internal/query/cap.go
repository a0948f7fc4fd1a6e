package query

import (
	"slices"

	"github.com/auditlake/auditlake/internal/ledger"
	"github.com/auditlake/auditlake/internal/query/duck"
	"github.com/auditlake/auditlake/schema"
)

// floors says which records a family's cap hides: those whose place within their origin is no more than that origin's floor.
// A record's place is never above its sequence, and with one origin it is its sequence. The zero value hides nothing.
type floors struct {
	// doubtful is the last sequence that can be hidden.
	doubtful int64
	// origins are those that the query can match.
	origins []floor
	// Format 1 counted no origins. So up to that sequence there may be others, which all have the same floor.
	format1, others int64
}

type floor struct {
	origin string
	place  int64
}

func floorsOf(v *ledger.View, q *Query, size int64) (f floors) {
	if v.Heads[q.Family] <= size {
		return f
	}
	f.doubtful = v.Heads[q.Family] - size
	add := func(origin string) {
		f.origins = append(f.origins, floor{origin, v.OriginHead(origin, q.Family) - size})
	}
	if named := slices.IndexFunc(q.All, func(c schema.Condition) bool { return c.Column == Origin }); named >= 0 {
		for _, origin := range q.All[named].Values {
			add(origin)
		}
		return f
	}
	f.format1 = v.Format1Head(q.Family)
	f.others, f.origins = f.format1-size, make([]floor, 0, len(v.Origins))
	for origin, o := range v.Origins {
		if _, counted := o.Heads[q.Family]; counted {
			add(origin)
		}
	}
	return f
}

// first returns a sequence before which every record is hidden.
func (f *floors) first() int64 {
	lowest := f.doubtful
	if f.format1 > 0 {
		lowest = min(lowest, f.others)
	}
	for _, o := range f.origins {
		lowest = min(lowest, o.place)
	}
	return lowest + 1
}

// hide reports whether a part's description shows that all its records are hidden.
func (f *floors) hide(p *ledger.Part) bool {
	return p.Last <= f.doubtful && (p.First > f.format1 || p.Last <= f.others) &&
		!slices.ContainsFunc(f.origins, func(o floor) bool { return p.Last > o.place && p.MayHold(Origin, o.origin) })
}

// addCondition leaves out the hidden records of a scope. The floors are two lists, so that the statement is the same for any number of origins.
func (f *floors) addCondition(s *duck.Statement, scope ledger.Scope, stored func(string) any) {
	if scope.First > f.doubtful {
		return
	}
	origins, places := duck.Values{}, duck.Values{}
	for _, o := range f.origins {
		if o.place > 0 {
			origins, places = append(origins, stored(o.origin)), append(places, o.place)
		}
	}
	const place = " AND coalesce(origin_sequence, sequence) > "
	if len(origins) > 0 {
		s.Add(place+"coalesce(list_extract(?, list_position(?, coalesce(origin, ?))), ?)", places, origins, stored(""), f.others)
	} else if f.others > 0 {
		s.Add(place+"?", f.others)
	}
}
