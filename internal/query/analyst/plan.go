package analyst

import (
	"context"
	"database/sql"
	"errors"
	"slices"
	"strings"

	"github.com/go-json-experiment/json"

	"github.com/auditlake/auditlake/internal/query/duck"
)

// To learn which rows a query can touch, DuckDB plans it over an empty table in place of each view.
// The filters that it pushes into a scan of that table hold for every row that the answer depends on.

// standIn starts the names of those tables.
const standIn = "stand_in_for_"

// planning names the optimizers that move filters and limits towards the scans. Others would conclude things from the tables being empty.
var planning = []string{"expression_rewriter", "filter_pullup", "filter_pushdown", "cte_filter_pusher", "cte_inlining", "unused_columns", "top_n"}

// operator is as much of a node of json_serialize_plan as matters here.
type operator struct {
	Type        string       `json:"type"`
	Children    []*operator  `json:"children"`
	Expressions []expression `json:"expressions"`

	// A scan has these.
	Function string `json:"name"`
	Data     struct {
		Table string `json:"table"`
	} `json:"function_data"`
	Names   []string `json:"names"`
	Columns []struct {
		Index uint64 `json:"index"`
	} `json:"column_indexes"`
	Projection []uint64 `json:"projection_ids"`
	Pushed     struct {
		Filters []struct {
			Column uint64 `json:"key"`
			Filter filter `json:"value"`
		} `json:"filters"`
	} `json:"table_filters"`

	// A LIMIT has these.
	LimitValue  limitValue `json:"limit_val"`
	OffsetValue limitValue `json:"offset_val"`

	// An ORDER BY with a LIMIT has these.
	Limit  uint64 `json:"limit"`
	Offset uint64 `json:"offset"`
	Orders []struct {
		Type       string     `json:"type"`
		Expression expression `json:"expression"`
	} `json:"orders"`
}

type expression struct {
	Class string `json:"expression_class"`
	Index uint64 `json:"index"`
}

type limitValue struct {
	Type string `json:"type"`
	Rows uint64 `json:"constant_integer"`
}

// errNoPlan means that nothing is known about what the query reads, and errMistaken that it probably cannot run at all.
var errNoPlan, errMistaken = errors.New("no plan"), errors.New("no valid query")

// plan returns what each scan of a stand-in needs, by view.
func plan(ctx context.Context, conn *sql.Conn, query string) (map[string]needs, error) {
	var disabled, text string
	if err := conn.QueryRowContext(ctx, "SELECT current_setting('disabled_optimizers')").Scan(&disabled); err != nil {
		return nil, err
	}
	if _, err := conn.ExecContext(ctx, duck.OnlyOptimizers(planning...)); err != nil {
		return nil, errNoPlan // the script has locked the settings
	}
	// Within a transaction, now() is the same for the plan and for the query.
	if _, err := conn.ExecContext(ctx, "BEGIN"); err != nil {
		return nil, err
	}
	if err := conn.QueryRowContext(ctx, "SELECT json_serialize_plan(?::VARCHAR, optimize := true)::VARCHAR", query).Scan(&text); err != nil {
		return nil, err
	}
	if _, err := conn.ExecContext(ctx, "SET disabled_optimizers = "+duck.Quote(disabled)); err != nil {
		return nil, err
	}
	scans, unread := readPlan(text)
	if unread != nil {
		// The query may use a connection of its own, which would not see the views of an open transaction.
		if _, err := conn.ExecContext(ctx, "ROLLBACK"); err != nil {
			return nil, err
		}
	}
	return scans, unread
}

func readPlan(text string) (map[string]needs, error) {
	var result struct {
		Failure string      `json:"error_type"`
		Plans   []*operator `json:"plans"`
	}
	if json.Unmarshal([]byte(text), &result) != nil {
		return nil, errNoPlan
	} else if slices.Contains([]string{"parser", "binder", "catalog"}, result.Failure) {
		return nil, errMistaken
	}
	found := scans{byView: map[string]needs{}}
	if len(result.Plans) != 1 || !found.visit(result.Plans[0], nil) || found.count != strings.Count(text, `"table":"`+standIn) {
		return nil, errNoPlan
	}
	return found.byView, nil
}

type scans struct {
	byView map[string]needs
	count  int
}

// harmless names the table functions that cannot run a query of their own, which the plan would not show.
var harmless = []string{"seq_scan", "range", "generate_series", "unnest", "read_parquet", "parquet_scan"}

// visit takes the limit that applies to an operator's rows, if there is one. It reports whether it has understood every scan.
func (s *scans) visit(o *operator, within *limit) bool {
	switch o.Type {
	case "LOGICAL_GET":
		if view, is := strings.CutPrefix(o.Data.Table, standIn); is {
			s.byView[view], s.count = append(s.byView[view], o.need(view, within)), s.count+1
		} else if !slices.Contains(harmless, o.Function) {
			return false
		}
		within = nil
	case "LOGICAL_LIMIT":
		if within = nil; o.LimitValue.Type == "CONSTANT_VALUE" && (o.OffsetValue.Type == "CONSTANT_VALUE" || o.OffsetValue.Type == "UNSET") {
			within = &limit{rows: o.LimitValue.Rows + o.OffsetValue.Rows}
		}
	case "LOGICAL_TOP_N":
		if within = nil; len(o.Orders) > 0 {
			within = &limit{rows: o.Limit + o.Offset, key: &o.Orders[0].Expression, descending: o.Orders[0].Type == "DESCENDING"}
		}
	case "LOGICAL_PROJECTION":
		if within != nil && within.key != nil {
			if key, isColumn := follow(within.key, o.Expressions); isColumn {
				within = &limit{rows: within.rows, key: &key, descending: within.descending}
			} else {
				within = nil
			}
		}
	default:
		within = nil
	}
	return !slices.ContainsFunc(o.Children, func(child *operator) bool { return !s.visit(child, within) })
}

// follow returns the input that an expression stands for, if it is no more than a reference to one.
func follow[T any](e *expression, inputs []T) (T, bool) {
	input, found := at(inputs, e.Index)
	return input, found && e.Class == "BOUND_REF"
}

func at[T any](list []T, index uint64) (item T, found bool) {
	if index < uint64(len(list)) {
		return list[index], true
	}
	return item, false
}

// need sums up a scan.
func (o *operator) need(view string, within *limit) need {
	n := everything[0]
	for _, pushed := range o.Pushed.Filters {
		if column, found := at(o.Names, pushed.Column); found {
			n.narrow(view, column, pushed.Filter)
		}
		if !pushed.Filter.isHint() {
			within = nil // nothing says how many of a part's rows pass
		}
	}
	if within != nil {
		n.rows, n.descending, n.order = within.rows, within.descending, "sequence" // without an order, any rows will do
		if within.key != nil {
			n.order = o.columnOf(within.key)
		}
	}
	return n
}

// columnOf returns the name of the column that an expression over a scan's output stands for, or "".
func (o *operator) columnOf(e *expression) (name string) {
	if place, found := follow(e, o.Projection); found {
		if column, found := at(o.Columns, place); found {
			name, _ = at(o.Names, column.Index)
		}
	}
	return name
}

// limit is the number of an operator's first rows that are used, in the order of a key if there is one.
type limit struct {
	rows       uint64
	key        *expression
	descending bool
}
