package ledger

import (
	"cmp"
	"slices"
	"strings"
	"time"

	"github.com/auditlake/auditlake/schema"
)

const (
	// clockStep is how far a finish may be dated before its start, unless a call id ties the two together.
	clockStep = time.Minute
	// jitter is how far it may be if a later finish would fit the start too.
	jitter = time.Second
)

func isStart(r *schema.Record) bool {
	return r.Action == schema.RunStarted || r.Action == schema.ToolStarted
}

func isFinish(r *schema.Record) bool {
	return r.Action == schema.RunFinished || r.Action == schema.ToolFinished
}

// statedTool is empty for an event that did not name its tool.
func statedTool(r *schema.Record) string {
	if r.Inferred&schema.InferredTool != 0 || r.ToolName == schema.UnknownName {
		return ""
	}
	return r.ToolName
}

// clue is what a start and a finish of one run must agree in, in one round of matching.
type clue struct{ callID, tool string }

func (c clue) compare(other clue) int {
	if order := strings.Compare(c.callID, other.callID); order != 0 {
		return order
	}
	return strings.Compare(c.tool, other.tool)
}

// rounds match on less and less, but never two different call ids. Each says which of the rows that are left take part.
var rounds = []func(start bool, callID, tool string) (clue, bool){
	func(_ bool, callID, tool string) (clue, bool) { return clue{callID, tool}, true },
	func(_ bool, callID, _ string) (clue, bool) { return clue{callID: callID}, callID != "" },
	func(start bool, callID, tool string) (clue, bool) { return clue{tool: tool}, start || callID == "" },
	func(start bool, callID, tool string) (clue, bool) { return clue{tool: tool}, !start || callID == "" },
	func(start bool, callID, tool string) (clue, bool) { return clue{}, start || callID+tool == "" },
	func(start bool, callID, tool string) (clue, bool) { return clue{}, !start || callID+tool == "" },
}

// match passes on each finish of one run that has a start, and returns the rows that are left. The result depends on the rows alone, not on their order of arrival.
//
// A finish takes the latest start that is still open, as brackets are matched, so a call that
// never finishes leaves the others as they are. Failing that, it may take a start just after it.
func match(rows []*schema.Record, pair func(start, finish *schema.Record)) []*schema.Record {
	rank := func(r *schema.Record) int { // a call often starts in the millisecond in which the last one ended
		if isStart(r) {
			return 1
		}
		return 0
	}
	rows = slices.Clone(rows)
	slices.SortFunc(rows, func(a, b *schema.Record) int {
		if a.OccurredAt != b.OccurredAt {
			return cmp.Compare(a.OccurredAt, b.OccurredAt)
		}
		return cmp.Or(rank(a)-rank(b), cmp.Compare(a.EventID, b.EventID))
	})
	clues, places := make([]clue, len(rows)), make([]int, 0, len(rows))
	for _, round := range rounds {
		if !slices.ContainsFunc(rows, isStart) || !slices.ContainsFunc(rows, isFinish) {
			break
		}
		places = places[:0]
		for i, r := range rows {
			if shared, takesPart := round(isStart(r), r.ToolCallID, statedTool(r)); takesPart {
				clues[i], places = shared, append(places, i)
			}
		}
		slices.SortFunc(places, func(i, j int) int { return cmp.Or(clues[i].compare(clues[j]), i-j) })
		for from, to := 0, 0; from < len(places); from = to {
			for to < len(places) && clues[places[to]] == clues[places[from]] {
				to++
			}
			matchGroup(rows, places[from:to], func(start, finish int) {
				pair(rows[start], rows[finish])
				rows[start], rows[finish] = nil, nil
			})
		}
		rows = slices.DeleteFunc(rows, func(r *schema.Record) bool { return r == nil })
	}
	return rows
}

// matchGroup pairs the rows at some places, which are in order of time.
func matchGroup(rows []*schema.Record, places []int, pair func(start, finish int)) {
	var open, early []int
	var closers map[int]*schema.Record
	for n, i := range places {
		switch {
		case !isStart(rows[i]) && len(open) > 0:
			pair(open[len(open)-1], i)
			open = open[:len(open)-1]
			continue
		case !isStart(rows[i]):
			early = append(early, i)
			continue
		case len(early) > 0 && closers == nil:
			closers = closersOf(rows, places[n:])
		}
		if last := len(early) - 1; last >= 0 && finishesEarly(rows[i], rows[early[last]], closers[i]) {
			pair(i, early[last])
			early = early[:last]
		} else {
			open = append(open, i)
		}
	}
}

// closersOf returns the finish of each start, as brackets are matched.
func closersOf(rows []*schema.Record, places []int) map[int]*schema.Record {
	closers := map[int]*schema.Record{}
	var open []int
	for _, i := range places {
		if last := len(open) - 1; isStart(rows[i]) {
			open = append(open, i)
		} else if last >= 0 {
			closers[open[last]], open = rows[i], open[:last]
		}
	}
	return closers
}

// finishesEarly reports whether a start goes with a finish that is dated before it, and not with the later one that would close it.
func finishesEarly(start, early, closer *schema.Record) bool {
	gap, most := start.OccurredAt-early.OccurredAt, clockStep
	if start.ToolCallID != "" && start.ToolCallID == early.ToolCallID {
		most = retryWindow
	}
	if closer != nil && closer.OccurredAt <= early.OccurredAt.Add(retryWindow) {
		most = min(jitter, time.Duration(closer.OccurredAt-start.OccurredAt-1)*time.Millisecond)
	}
	return int64(gap) <= most.Milliseconds()
}
