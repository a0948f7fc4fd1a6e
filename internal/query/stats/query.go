package stats

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"strings"

	"github.com/duckdb/duckdb-go/v2"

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
func statement(rollups string, p schema.StatsParams) (query string, args []any) {
	start := "NULL::BIGINT"
	if p.Bucket != "" {
		// A timestamp without a zone is cut in UTC, wherever the machine is.
		start = "epoch_ms(date_trunc(" + duck.Quote(string(p.Bucket)) + ", make_timestamp(epoch_us(occurred_at))))"
	}
	var dimensions, filters string
	for _, dimension := range p.GroupBy {
		dimensions += ", " + dimension.Column().Name
	}
	for _, c := range p.Conditions() {
		filters += " AND " + c.Column.Name + " IN (?" + strings.Repeat(", ?", len(c.Values)-1) + ")"
		for _, value := range c.Values {
			args = append(args, value)
		}
	}
	query = strings.NewReplacer("{start}", start, "{dimensions}", dimensions, "{rollups}", rollups, "{filters}", filters).Replace(figures)
	return query, append(args, schema.MaxStatsRows+1)
}

var errTooMany = &schema.FieldError{
	Field:   "groupBy",
	Problem: fmt.Sprintf("gives too many rows (the limit is %d): use a longer bucket, a shorter range, fewer groups or a filter", schema.MaxStatsRows),
}

func (e *Engine) count(ctx context.Context, rollups string, p schema.StatsParams) ([]schema.StatsRow, error) {
	if rollups == "" {
		return nil, nil
	}
	query, args := statement(rollups, p)
	rows, err := e.db.QueryContext(ctx, query, args...)
	if failure, is := errors.AsType[*duckdb.Error](err); is && failure.Type == duckdb.ErrorTypeOutOfMemory {
		return nil, errTooMany
	} else if err != nil {
		return nil, err
	}
	defer rows.Close()
	var found []schema.StatsRow
	var row schema.StatsRow
	values := make([]sql.NullString, len(p.GroupBy))
	targets := []any{&row.Start}
	for i := range values {
		targets = append(targets, &values[i])
	}
	targets = append(targets, &row.Count, &row.Finished, &row.Failed, &row.P50Ms, &row.P95Ms)
	for rows.Next() {
		if err := rows.Scan(targets...); err != nil {
			return nil, err
		}
		for i, dimension := range p.GroupBy {
			*row.Field(dimension) = values[i].String
		}
		if row.FailureRate = nil; row.Finished > 0 {
			row.FailureRate = new(float64(row.Failed) / float64(row.Finished))
		}
		found = append(found, row)
	}
	if len(found) > schema.MaxStatsRows {
		return nil, errTooMany
	}
	return found, rows.Err()
}
