package follow

import (
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/auditlake/auditlake/schema"
)

// layout holds the columns of each table of a database. Versions of OpenClaw differ in both.
type layout map[string][]string

// join adds another table to a query, if the database has it and the columns of the condition.
type join struct{ operator, table, alias, on string }

// scope holds the columns under each alias of a query.
type scope map[string][]string

var columnReference = regexp.MustCompile(`\b([a-z])\.(\w+)`)

// lacks returns the first column of an expression that the query does not have, or "".
func (s scope) lacks(expression string) string {
	for _, match := range columnReference.FindAllStringSubmatch(expression, -1) {
		if !slices.Contains(s[match[1]], match[2]) {
			return match[2]
		}
	}
	return ""
}

// allOf joins the conditions that can be tested.
func (s scope) allOf(conditions []string) string {
	testable := slices.DeleteFunc(slices.Clone(conditions), func(condition string) bool { return s.lacks(condition) != "" })
	return "(" + strings.Join(append(testable, "true"), ") AND (") + ")"
}

// query returns the statement that selects a page of a table, and where its values go.
// A field whose column is missing is left out, and stays empty, unless the table needs it.
func (l layout) query(t *table, into *row) (statement string, targets []any, err error) {
	columns, from := scope{"t": l[t.name]}, t.name+" t"
	for _, j := range t.joins {
		if columns[j.alias] = l[j.table]; columns.lacks(j.on) == "" {
			from += fmt.Sprintf(" %s %s %s ON %s", j.operator, j.table, j.alias, j.on)
		} else {
			delete(columns, j.alias)
		}
	}
	if column := columns.lacks(t.needs); column != "" {
		return "", nil, fmt.Errorf("cannot read %s: it has no column %s, so this OpenClaw is newer than auditlake: upgrade auditlake, or use --gateway", t.name, column)
	}
	expressions, targets := []string{"t.rowid"}, []any{&into.rowid}
	for _, f := range t.selects(columns, into) {
		if columns.lacks(f.expression) != "" {
			continue
		}
		expressions, targets = append(expressions, f.expression), append(targets, scanner(func(value any) {
			if !f.set(value) && into.err == nil {
				into.err = &schema.FieldError{Field: strings.TrimPrefix(f.expression, "t."), Problem: "has the wrong type"}
			}
		}))
	}
	return fmt.Sprintf("SELECT %s FROM %s WHERE t.rowid BETWEEN ? AND ? ORDER BY t.rowid LIMIT %d", strings.Join(expressions, ", "), from, pageRows), targets, nil
}

type scanner func(value any)

func (s scanner) Scan(value any) error {
	s(value)
	return nil
}

// field is one thing to select, and where its value goes. A NULL gives the zero value.
type field struct {
	expression string
	// set reports whether the value has the right type. One that has not counts as NULL, where database/sql would convert it.
	set func(value any) bool
}

func typed[V string | int64](expression string, set func(value V, present bool)) field {
	return field{expression, func(value any) bool {
		v, present := value.(V)
		set(v, present)
		return present || value == nil
	}}
}

func text[T ~string](expression string, into *T) field {
	return typed(expression, func(v string, _ bool) { *into = T(v) })
}

func integer[T ~int64](expression string, into *T) field {
	return typed(expression, func(v int64, _ bool) { *into = T(v) })
}

func nullable(expression string, into **int64) field {
	return typed(expression, func(v int64, present bool) {
		if *into = nil; present {
			*into = new(v)
		}
	})
}

func test(expression string, into *bool) field {
	return typed(expression, func(v int64, _ bool) { *into = v != 0 })
}
