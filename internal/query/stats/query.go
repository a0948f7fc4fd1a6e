package stats

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/auditlake/auditlake/internal/query"
	"github.com/auditlake/auditlake/internal/query/duck"
	"github.com/auditlake/auditlake/schema"
)

// histograms adds up the durations of each row of the answer. A correction is a rollup with a negative count, so a bucket can add up to nothing.
const histograms = `
SELECT {start} AS start{dimensions}, duration_bucket_ms, sum(records)::BIGINT AS total,
	sum(CASE WHEN status = 'started' THEN 0 ELSE records END)::BIGINT,
	sum(CASE WHEN status = 'failed' OR status = 'timed_out' THEN records ELSE 0 END)::BIGINT
FROM ({rollups}) WHERE true{filters}
GROUP BY ALL HAVING total <> 0 ORDER BY start{order}, duration_bucket_ms`

// statement puts only names from closed lists into the SQL. The filters' values are its arguments.
func statement(rollups duck.Statement, p schema.StatsParams, conditions []schema.Condition) duck.Statement {
	start := "NULL::BIGINT"
	if p.Bucket != "" {
		// A timestamp without a zone is cut in UTC, wherever the machine is.
		start = "epoch_ms(date_trunc(" + duck.Quote(string(p.Bucket)) + ", make_timestamp(epoch_us(occurred_at))))"
	}
	var dimensions, order string
	for _, dimension := range p.GroupBy {
		dimensions += ", " + dimension.Column().Name
		order += ", " + dimension.Column().Name + " NULLS FIRST"
	}
	var filters duck.Statement
	for _, c := range conditions {
		query.AddCondition(&filters, " AND ", c, query.AsText)
	}
	return duck.Statement{
		SQL:  strings.NewReplacer("{start}", start, "{dimensions}", dimensions, "{order}", order, "{rollups}", rollups.SQL, "{filters}", filters.SQL).Replace(histograms),
		Args: slices.Concat(rollups.Args, filters.Args),
	}
}

var errTooMany = &schema.FieldError{
	Field:   "groupBy",
	Problem: fmt.Sprintf("gives too many rows (the limit is %d): use a longer bucket, a shorter range, fewer groups or a filter", schema.MaxStatsRows),
}

func count(ctx context.Context, engine *query.Engine, rollups duck.Statement, p schema.StatsParams, conditions []schema.Condition) (rows []schema.StatsRow, err error) {
	if rollups.SQL == "" {
		return nil, nil
	}
	var last histogram
	err = engine.Analyze(ctx, statement(rollups, p, conditions), func(chunk duck.Chunk) error {
		// A file can give a column another type, which the result then has too.
		for i, column := range chunk.Columns {
			if isGroup := i >= 1 && i <= len(p.GroupBy); isGroup && !column.Is(schema.Text) || !isGroup && !column.Is(schema.Integer) {
				return errors.New("a file has another type for a column that the statistics need")
			}
		}
		numbers := chunk.Columns[1+len(p.GroupBy):]
		for i := range chunk.Rows {
			if len(rows) == 0 || !isOfRow(&rows[len(rows)-1], chunk.Columns, i, p.GroupBy) {
				if last.finish(rows); len(rows) == schema.MaxStatsRows {
					return errTooMany
				}
				rows, last = append(rows, newRow(chunk.Columns, i, p.GroupBy)), last[:0]
			}
			row := &rows[len(rows)-1]
			row.Count, row.Finished, row.Failed = row.Count+numbers[1].Int(i), row.Finished+numbers[2].Int(i), row.Failed+numbers[3].Int(i)
			if !numbers[0].IsNull(i) {
				last = append(last, bucket{numbers[0].Int(i), numbers[1].Int(i)})
			}
		}
		return nil
	})
	if errors.Is(err, duck.ErrOutOfMemory) {
		return nil, errTooMany
	}
	last.finish(rows)
	return rows, err
}

func newRow(columns []duck.Vector, i int, groups []schema.Dimension) (row schema.StatsRow) {
	if !columns[0].IsNull(i) {
		row.Start = new(schema.Millis(columns[0].Int(i)))
	}
	for place, dimension := range groups {
		*row.Field(dimension) = strings.Clone(columns[1+place].Text(i))
	}
	return row
}

func isOfRow(row *schema.StatsRow, columns []duck.Vector, i int, groups []schema.Dimension) bool {
	for place, dimension := range groups {
		if *row.Field(dimension) != columns[1+place].Text(i) {
			return false
		}
	}
	return row.Start == nil || *row.Start == schema.Millis(columns[0].Int(i))
}

// histogram holds a row's durations, the shortest first. DuckDB's window functions would take longer to rank them than it takes to add them up.
type histogram []bucket

type bucket struct{ ms, records int64 }

// finish completes the last of the rows, whose histogram this is.
func (h histogram) finish(rows []schema.StatsRow) {
	if len(rows) == 0 {
		return
	}
	row := &rows[len(rows)-1]
	if row.P50Ms, row.P95Ms = h.percentile(50), h.percentile(95); row.Finished > 0 {
		row.FailureRate = new(float64(row.Failed) / float64(row.Finished))
	}
}

// percentile returns the first bucket that reaches its rank. Rounding down keeps the order, so a percentile of exact durations lies in the bucket that their rollups would give.
func (h histogram) percentile(percent int64) *int64 {
	var timed, reached int64
	for _, b := range h {
		timed += b.records
	}
	for _, b := range h {
		if reached += b.records; 100*reached >= percent*timed {
			return new(schema.BucketOf(b.ms))
		}
	}
	return nil
}
