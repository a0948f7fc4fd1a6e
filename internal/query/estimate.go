package query

import (
	"context"
	"slices"

	"github.com/auditlake/auditlake/internal/ledger"
	"github.com/auditlake/auditlake/schema"
)

// The guesses in this file size a query's steps. They affect its speed, and never its answer.

// spanFor returns a number of sequences that should hold the wanted matches, with room to spare.
func spanFor(wanted int, density float64) int64 {
	if density >= 1 {
		return int64(wanted)
	}
	return int64(min(1.2*float64(wanted+4)/density, schema.MaxSafeInteger))
}

// firstSpan goes by the conditions. But one statement over all within a table's reach is quickest
// if it can stop at its limit, or if most parts lack a value, which is then rare.
func (e *Engine) firstSpan(ctx context.Context, v *ledger.View, q *Query, scope ledger.Scope, limit int) int64 {
	span, t := spanFor(limit, q.density()), e.tables[q.Family]
	if len(q.All) == 0 || !t.isWarm() {
		return span
	}
	if scope.First = max(scope.First, v.Heads[q.Family]-t.reach.Load()+1); scope.Last-scope.First < span {
		return span
	}
	parts, _ := v.Parts(ctx, q.Family, scope) // a step that needs them reports any error
	all := len(parts)
	parts = q.narrow(parts)
	t.mu.RLock()
	defer t.mu.RUnlock()
	if 2*len(parts) < all || t.inOrder(parts) {
		return scope.Last - scope.First + 1
	}
	return span
}

// density guesses the share of rows that match.
func (q *Query) density() float64 {
	density := 1.0
	for _, c := range slices.Concat(q.All, q.Any) {
		switch {
		case c.Column == SessionKey: // one may last a minute, or hold all that an agent does
			density /= 512
		case isID(c):
			return 0
		case c.Column == Kind:
			density /= 2
		default:
			density /= 32
		}
	}
	return density
}

func isID(c schema.Condition) bool {
	return c.Column == RunID || c.Column == SessionKey || c.Column == ContextID || c.Column == ExecutionID
}

func (q *Query) hasID() bool {
	return slices.ContainsFunc(q.All, isID) || slices.ContainsFunc(q.Any, isID)
}

// top guesses the last sequence that is not too late for the query.
func (q *Query) top(ctx context.Context, v *ledger.View, scope ledger.Scope, span int64) (int64, error) {
	if q.Before == nil || q.hasID() {
		return scope.Last, nil
	}
	// The view fetches only the lists of parts that a window meets, so the window grows slowly until it meets one.
	window := scope
	for size := max(span, 4096); window.Last >= scope.First; size += size / 4 {
		window.First = max(scope.First, window.Last-size+1)
		parts, err := v.Parts(ctx, q.Family, window)
		if err != nil || len(parts) > 0 {
			return min(scope.Last, lastBy(parts, scope.To)), err
		}
		window.Last = window.First - 1
	}
	return 0, nil
}

// lastBy takes each part's rows to be evenly spread over its times, and errs low. It passes over the few late rows that stretch a part's sequences.
func lastBy(parts []*ledger.Part, at schema.Millis) (last int64) {
	for _, p := range parts {
		share := 1.0
		if p.Newest > at {
			share = float64(at-p.Oldest)/float64(p.Newest-p.Oldest) - 1.0/64
		}
		last = max(last, p.First+int64(share*float64(p.Rows-1)))
	}
	return last
}
