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

// figures adds up a histogram for each row, and takes each percentile from the first bucket that reaches its rank.
// A correction is a rollup with a negative count, so a bucket can add up to nothing.
const figures = `
WITH buckets AS (
	SELECT {start} AS start{dimensions}, duration_bucket_ms AS bucket, sum(records)::BIGINT AS total,
		sum(CASE WHEN status = 'started' THEN 0 ELSE records END)::BIGINT AS finished,
		sum(CASE WHEN status = 'failed' OR status = 'timed_out' THEN records ELSE 0 END)::BIGINT AS failed
	FROM ({rollups}) WHERE true{filters}
	GROUP BY ALL HAVING total <> 0
), ranked AS (
	SELECT *, sum(if(bucket IS NULL, 0, total)) OVER (PARTITION BY start{dimensions} ORDER BY bucket ROWS UNBOUNDED PRECEDING)::BIGINT AS reached,
		sum(if(bucket IS NULL, 0, total)) OVER (PARTITION BY start{dimensions} ORDER BY bucket ROWS BETWEEN UNBOUNDED PRECEDING AND UNBOUNDED FOLLOWING)::BIGINT AS timed
	FROM buckets
)
SELECT start{dimensions}, sum(total)::BIGINT, sum(finished)::BIGINT, sum(failed)::BIGINT,
	min(if(100 * reached >= 50 * timed, bucket, NULL)), min(if(100 * reached >= 95 * timed, bucket, NULL))
FROM ranked GROUP BY ALL ORDER BY ALL NULLS FIRST LIMIT ?`

// statement puts only names from closed lists into the SQL. The filters' values are its arguments.
func statement(rollups duck.Statement, p schema.StatsParams, conditions []schema.Condition) duck.Statement {
	start := "NULL::BIGINT"
	if p.Bucket != "" {
		// A timestamp without a zone is cut in UTC, wherever the machine is.
		start = "epoch_ms(date_trunc(" + duck.Quote(string(p.Bucket)) + ", make_timestamp(epoch_us(occurred_at))))"
	}
	var dimensions string
	for _, dimension := range p.GroupBy {
		dimensions += ", " + dimension.Column().Name
	}
	var filters duck.Statement
	for _, c := range conditions {
		query.AddCondition(&filters, " AND ", c, query.AsText)
	}
	return duck.Statement{
		SQL:  strings.NewReplacer("{start}", start, "{dimensions}", dimensions, "{rollups}", rollups.SQL, "{filters}", filters.SQL).Replace(figures),
		Args: append(slices.Concat(rollups.Args, filters.Args), int64(schema.MaxStatsRows+1)),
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
	err = engine.Analyze(ctx, statement(rollups, p, conditions), func(chunk duck.Chunk) error {
		// A file can give a column another type, which the result then has too.
		for i, column := range chunk.Columns {
			if isGroup := i >= 1 && i <= len(p.GroupBy); isGroup && !column.Is(schema.Text) || !isGroup && !column.Is(schema.Integer) {
				return errors.New("a file has another type for a column that the statistics need")
			}
		}
		for i := range chunk.Rows {
			rows = append(rows, readRow(chunk.Columns, i, p.GroupBy))
		}
		return nil
	})
	if errors.Is(err, duck.ErrOutOfMemory) || len(rows) > schema.MaxStatsRows {
		return nil, errTooMany
	}
	return rows, err
}

func readRow(columns []duck.Vector, i int, groups []schema.Dimension) (row schema.StatsRow) {
	if !columns[0].IsNull(i) {
		row.Start = new(schema.Millis(columns[0].Int(i)))
	}
	for place, dimension := range groups {
		*row.Field(dimension) = strings.Clone(columns[1+place].Text(i))
	}
	numbers := columns[1+len(groups):]
	if row.Count, row.Finished, row.Failed = numbers[0].Int(i), numbers[1].Int(i), numbers[2].Int(i); row.Finished > 0 {
		row.FailureRate = new(float64(row.Failed) / float64(row.Finished))
	}
	// Rounding down keeps the order, so a percentile of exact durations lies in the bucket that their rollups would give.
	if !numbers[3].IsNull(i) {
		row.P50Ms, row.P95Ms = new(schema.BucketOf(numbers[3].Int(i))), new(schema.BucketOf(numbers[4].Int(i)))
	}
	return row
}
