package analyst

import (
	"slices"
	"sort"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
)

// filter is a condition on one column, as json_serialize_plan writes it. Whatever is not understood lets every value pass.
type filter struct {
	Type       string     `json:"filter_type"`
	Comparison string     `json:"comparison_type"`
	Constant   constant   `json:"constant"`
	Values     []constant `json:"values"`
	Child      *filter    `json:"child_filter"`
	Children   []filter   `json:"child_filters"`
}

type constant struct {
	Type struct {
		ID string `json:"id"`
	} `json:"type"`
	Value jsontext.Value `json:"value"`
}

func (c constant) read(typeID string, into any) bool {
	return c.Type.ID == typeID && c.Value.Kind() != 'n' && json.Unmarshal(c.Value, into) == nil
}

// isHint reports whether the filter only lets a sort skip the rows that it has no use for.
func (f *filter) isHint() bool {
	return f.Type == "DYNAMIC_FILTER" || f.Type == "OPTIONAL_FILTER" && f.Child != nil && f.Child.isHint()
}

// admits reports whether a row may pass, given whether one may pass each comparison.
func (f *filter) admits(compare func(comparison string, with constant) bool) bool {
	switch f.Type {
	case "CONSTANT_COMPARISON":
		return compare(f.Comparison, f.Constant)
	case "IN_FILTER":
		return slices.ContainsFunc(f.Values, func(value constant) bool { return compare("COMPARE_EQUAL", value) })
	case "CONJUNCTION_AND":
		return !slices.ContainsFunc(f.Children, func(child filter) bool { return !child.admits(compare) })
	case "CONJUNCTION_OR":
		return slices.ContainsFunc(f.Children, func(child filter) bool { return child.admits(compare) })
	case "OPTIONAL_FILTER":
		return f.Child == nil || f.Child.admits(compare)
	}
	return true
}

// admitsText reports whether a row may pass, given which values it may hold.
func (f *filter) admitsText(mayHold func(string) bool) bool {
	return f.admits(func(comparison string, with constant) bool {
		var value string
		return comparison != "COMPARE_EQUAL" || !with.read("VARCHAR", &value) || mayHold(value)
	})
}

// admitsRange reports whether a row may pass whose value, of a type that DuckDB holds as a number, lies from least to most.
func (f *filter) admitsRange(typeID string, least, most int64) bool {
	return f.admits(func(comparison string, with constant) bool {
		var value int64
		if !with.read(typeID, &value) {
			return true
		}
		switch comparison {
		case "COMPARE_EQUAL":
			return least <= value && value <= most
		case "COMPARE_LESSTHAN":
			return least < value
		case "COMPARE_LESSTHANOREQUALTO":
			return least <= value
		case "COMPARE_GREATERTHAN":
			return most > value
		case "COMPARE_GREATERTHANOREQUALTO":
			return most >= value
		}
		return true
	})
}

// hull narrows a range to the least that holds every value that may pass. It relies on a range admitting whatever a part of it does.
func hull(from, to int64, admits func(least, most int64) bool) (int64, int64) {
	first := from + int64(sort.Search(int(to-from+1), func(i int) bool { return admits(from, from+int64(i)) }))
	return first, to - int64(sort.Search(int(to-from+1), func(i int) bool { return admits(to-int64(i), to) }))
}
