package analyst

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/go-json-experiment/json"

	"github.com/auditlake/auditlake/internal/ledger"
	"github.com/auditlake/auditlake/internal/query/duck"
	"github.com/auditlake/auditlake/internal/query/export"
	"github.com/auditlake/auditlake/internal/query/filecache"
	"github.com/auditlake/auditlake/internal/query/stats"
	"github.com/auditlake/auditlake/schema"
)

// Views lists the views.
var Views = []string{"activity", "executions", "progress", "decisions", "admin", "rollups", "runs", "tool_calls"}

// views writes the queries behind the views, as of one commit.
type views struct {
	ledger *ledger.Ledger
	view   *ledger.View
	times  stats.Range
	// scan returns a SELECT of the rows of at least one part. It may lack columns that are all NULL.
	scan func(context.Context, filecache.Source) (string, error)
}

// definition returns the query behind a view. It may leave out the rows that none of the scans can touch.
func (vs *views) definition(ctx context.Context, name string, scans needs) (string, error) {
	switch name {
	case "runs":
		return vs.calls(ctx, schema.KindAgentRun, scans)
	case "tool_calls":
		return vs.calls(ctx, schema.KindToolAction, scans)
	case "rollups":
		return vs.rollups(ctx, scans)
	}
	family, times := schema.Family(name), vs.times
	times.From = max(times.From, vs.view.Retained(family).From)
	parts, err := vs.view.Parts(ctx, family, scans.within(times).Scope())
	if err != nil {
		return "", err
	}
	return vs.rows(ctx, family, times, scans.choose(parts, func(n need, parts []*ledger.Part) []*ledger.Part { return n.first(n.matching(parts), times) }))
}

// rollups adds the counts of the activity that no stored rollup has.
func (vs *views) rollups(ctx context.Context, scans needs) (string, error) {
	hours := vs.times.Hours()
	touched := scans.within(hours)
	if touched.From > touched.To {
		return vs.rows(ctx, schema.Rollups, hours, nil)
	}
	parts, err := vs.view.Rollups(ctx, touched.Scope())
	if err != nil {
		return "", err
	}
	var counts []string
	for _, p := range touched.Hours().Select(vs.view.Unsealed()) {
		activity, err := vs.ledger.Records(ctx, p)
		if err != nil && !vs.view.Lapsed(p, err) {
			return "", err
		}
		counts = append(counts, literal(schema.Rollups, ledger.Rollup(activity)))
	}
	return vs.rows(ctx, schema.Rollups, hours, scans.choose(parts, need.matching), counts...)
}

// literal returns a SELECT of records that have no sequence yet. DuckDB reads JSON many times as fast as VALUES.
func literal(family schema.Family, records []*schema.Record) string {
	columns := slices.DeleteFunc(slices.Clone(family.Columns()), func(c *schema.Column) bool { return c.Name == "sequence" })
	rows, values := make([][]string, len(records)), make([]string, len(columns))
	for i, column := range columns {
		values[i] = fmt.Sprintf("nullif(cells[%d], '')::%s AS %s", i+1, sqlTypes[column.Type], column.Name)
		for row, r := range records {
			rows[row] = append(rows[row], export.Cell(column, r))
		}
	}
	text, _ := json.Marshal(rows) // stored text is valid UTF-8
	return "SELECT " + strings.Join(values, ", ") + " FROM (SELECT unnest(" + duck.Quote(string(text)) + "::JSON::VARCHAR[][]) AS cells)"
}

// dayOf is the UTC day of a time, whatever the session's zone.
func dayOf(time string) string { return "make_timestamp(epoch_us(" + time + "))::DATE" }

var sqlTypes = map[schema.ColumnType]string{schema.Text: "VARCHAR", schema.Integer: "BIGINT", schema.Timestamp: "TIMESTAMPTZ"}

// rows starts from no rows of all the family's columns, which fixes their order and types whatever the files hold.
func (vs *views) rows(ctx context.Context, family schema.Family, times stats.Range, parts []*ledger.Part, more ...string) (string, error) {
	var columns []string
	for _, column := range family.Columns() {
		columns = append(columns, "NULL::"+sqlTypes[column.Type]+" AS "+column.Name)
	}
	selects := []string{"SELECT " + strings.Join(columns, ", ") + " WHERE false"}
	if parts = times.Select(parts); len(parts) > 0 {
		scan, err := vs.scan(ctx, filecache.Source{Family: family, Parts: parts})
		if err != nil {
			return "", err
		}
		selects = append(selects, scan)
	}
	return fmt.Sprintf("SELECT *, %s AS dt FROM (\n  %s\n) WHERE epoch_ms(occurred_at) BETWEEN %d AND %d",
		dayOf("occurred_at"), strings.Join(append(selects, more...), "\n  UNION ALL BY NAME "), times.From, times.To), nil
}

func scanFiles(paths []string) string { return "FROM " + filecache.Scan(duck.List(paths)) }

// scanStore reads parts where the store has them. A log object holds all families, and only the columns that its rows use.
func scanStore(root string) func(context.Context, filecache.Source) (string, error) {
	return func(_ context.Context, from filecache.Source) (string, error) {
		var files, commits, scans []string
		for _, p := range slices.Backward(from.Parts) {
			if path := root + "/" + p.Key; p.IsMixed() {
				commits = append(commits, path)
			} else if p.Family != schema.Rollups || !p.Derived() {
				files = append(files, path)
			}
		}
		if len(files) > 0 {
			scans = append(scans, scanFiles(files))
		}
		if len(commits) > 0 {
			var names []string
			for _, column := range from.Family.Columns() {
				names = append(names, column.Name)
			}
			scans = append(scans, fmt.Sprintf("SELECT COLUMNS(%s) %s WHERE family = %s",
				duck.Quote("^(?:"+strings.Join(names, "|")+")$"), scanFiles(slices.Compact(commits)), duck.Quote(string(from.Family))))
		}
		return strings.Join(scans, "\n  UNION ALL BY NAME "), nil
	}
}

const useUTC = "SET TimeZone = 'UTC';\n"

func create(name, query string) string {
	return "CREATE OR REPLACE VIEW " + name + " AS\n" + query + ";\n"
}

// DDL returns statements that give any DuckDB the views, as of one commit, over the store at root: a folder or an s3:// address.
func DDL(ctx context.Context, l *ledger.Ledger, v *ledger.View, root string, times stats.Range) (string, error) {
	ddl := fmt.Sprintf("-- auditlake's views at commit %d. Print them again for newer rows, or when a file has gone.\n%s", v.Number, useUTC)
	vs := views{l, v, times, scanStore(strings.TrimRight(root, "/"))}
	for _, name := range Views {
		query, err := vs.definition(ctx, name, everything)
		if err != nil {
			return "", err
		}
		ddl += "\n" + create(name, query)
	}
	return ddl, nil
}
