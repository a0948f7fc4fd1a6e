package analyst

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/auditlake/auditlake/internal/ledger"
	"github.com/auditlake/auditlake/internal/query/duck"
	"github.com/auditlake/auditlake/internal/query/stats"
	"github.com/auditlake/auditlake/schema"
)

// Views lists the views.
var Views = []string{"activity", "executions", "progress", "decisions", "admin", "rollups", "runs", "tool_calls"}

// A source is some parts of one family.
type source struct {
	family schema.Family
	parts  []*ledger.Part
}

// A scanner returns a SELECT of the rows of at least one part. It may lack columns that are all NULL.
type scanner func(source) string

// definition returns the query behind a view.
func definition(ctx context.Context, name string, v *ledger.View, times stats.Range, scan scanner) (string, error) {
	switch family := schema.Family(name); name {
	case "runs":
		return calls(ctx, v, schema.KindAgentRun, times, scan)
	case "tool_calls":
		return calls(ctx, v, schema.KindToolAction, times, scan)
	case "rollups":
		hours := times.Hours()
		parts, err := v.Rollups(ctx, hours.Scope())
		return rows(family, parts, hours, scan) + "\nUNION ALL BY NAME\n" + counted(rows(schema.Activity, v.Unsealed(), hours, scan)), err
	default:
		times.From = max(times.From, v.Retained(family).From)
		parts, err := v.Parts(ctx, family, times.Scope())
		return rows(family, parts, times, scan), err
	}
}

// dayOf is the UTC day of a time, whatever the session's zone.
func dayOf(time string) string { return "make_timestamp(epoch_us(" + time + "))::DATE" }

var sqlTypes = map[schema.ColumnType]string{schema.Text: "VARCHAR", schema.Integer: "BIGINT", schema.Timestamp: "TIMESTAMPTZ"}

// rows starts from no rows of all the family's columns, which fixes their order and types whatever the files hold.
func rows(family schema.Family, parts []*ledger.Part, times stats.Range, scan scanner) string {
	var columns []string
	for _, column := range family.Columns() {
		columns = append(columns, "NULL::"+sqlTypes[column.Type]+" AS "+column.Name)
	}
	union := "SELECT " + strings.Join(columns, ", ") + " WHERE false"
	if parts = times.Select(parts); len(parts) > 0 {
		union += "\n  UNION ALL BY NAME " + scan(source{family, parts})
	}
	return fmt.Sprintf("SELECT *, %s AS dt FROM (\n  %s\n) WHERE epoch_ms(occurred_at) BETWEEN %d AND %d", dayOf("occurred_at"), union, times.From, times.To)
}

// scanFiles reads files that have their family's columns, or those that it had in an older format. Their folders' names are not to become columns.
func scanFiles(paths []string) string {
	return "FROM read_parquet(" + duck.List(paths) + ", hive_partitioning = false, union_by_name = true)"
}

// scanStore reads parts where the store has them. A log object holds all families, and only the columns that its rows use.
func scanStore(root string) scanner {
	return func(from source) string {
		var files, commits, scans []string
		for _, p := range slices.Backward(from.parts) {
			if path := root + "/" + p.Key; p.InLog() {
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
			for _, column := range from.family.Columns() {
				names = append(names, column.Name)
			}
			scans = append(scans, fmt.Sprintf("SELECT COLUMNS(%s) FROM read_parquet(%s, hive_partitioning = false, union_by_name = true) WHERE family = %s",
				duck.Quote("^(?:"+strings.Join(names, "|")+")$"), duck.List(slices.Compact(commits)), duck.Quote(string(from.family))))
		}
		return strings.Join(scans, "\n  UNION ALL BY NAME ")
	}
}

// counted is [ledger.Rollup] in SQL, for a DuckDB that has only the files.
func counted(activity string) string {
	var dimensions string
	for _, column := range schema.Rollups.Columns() {
		if column.Type == schema.Text {
			dimensions += column.Name + ", "
		}
	}
	return "SELECT to_timestamp(epoch_ms(occurred_at) // 3600000 * 3600) AS occurred_at, dt, " + dimensions + "count(*) AS records,\n" +
		"  " + stats.DurationBucket + " AS duration_bucket_ms\nFROM (" + activity + ") GROUP BY ALL"
}

const useUTC = "SET TimeZone = 'UTC';\n"

func create(name, query string) string {
	return "CREATE OR REPLACE VIEW " + name + " AS\n" + query + ";\n"
}

// DDL returns statements that give any DuckDB the views, as of one commit, over the store at root: a folder or an s3:// address.
func DDL(ctx context.Context, v *ledger.View, root string, times stats.Range) (string, error) {
	ddl := fmt.Sprintf("-- auditlake's views at commit %d. Print them again for newer rows, or when a file has gone.\n%s", v.Number, useUTC)
	for _, name := range Views {
		query, err := definition(ctx, name, v, times, scanStore(strings.TrimRight(root, "/")))
		if err != nil {
			return "", err
		}
		ddl += "\n" + create(name, query)
	}
	return ddl, nil
}
