package stats

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/auditlake/auditlake/internal/ledger"
	"github.com/auditlake/auditlake/internal/parquet"
	"github.com/auditlake/auditlake/internal/query/duck"
	"github.com/auditlake/auditlake/schema"
)

// DurationBucket is [schema.BucketOf] in SQL, over the duration of an activity row.
const DurationBucket = "(duration_ms >> " + droppedBits + ") << " + droppedBits

const droppedBits = "greatest(0, length(bin(duration_ms)) - 4)"

// source is some parts of one family, of which the rows in a range count.
type source struct {
	family schema.Family
	parts  []*ledger.Part
	times  Range
}

// sources count each record of a range once: rollups for its whole hours, and activity for the rest and for what has no rollup yet.
func sources(ctx context.Context, v *ledger.View, times Range) (all []source, err error) {
	whole := times.wholeHours()
	cut := []Range{times}
	if whole.From <= whole.To {
		rollups, err := v.Rollups(ctx, whole.Scope())
		if err != nil {
			return nil, err
		}
		all, cut = []source{{schema.Rollups, rollups, whole}, {schema.Activity, v.Unsealed(), whole}}, []Range{{times.From, whole.From - 1}}
		if whole.To < times.To {
			cut = append(cut, Range{whole.To + 1, times.To})
		}
	}
	for _, times := range cut {
		parts, err := v.Parts(ctx, schema.Activity, times.Scope())
		if err != nil {
			return nil, err
		}
		all = append(all, source{schema.Activity, parts, times})
	}
	return all, nil
}

// scan returns the source's rows as rollups. An activity row is a rollup of one.
func (s source) scan(paths []string) string {
	columns := "duration_bucket_ms, records"
	if s.family == schema.Activity {
		columns = DurationBucket + " AS duration_bucket_ms, 1::BIGINT AS records"
	}
	for _, dimension := range schema.Dimensions {
		columns += ", " + dimension.Column().Name
	}
	return fmt.Sprintf("SELECT occurred_at, %s FROM read_parquet(%s, hive_partitioning = false) WHERE epoch_ms(occurred_at) BETWEEN %d AND %d",
		columns, duck.List(paths), s.times.From, s.times.To)
}

// withRollups keeps the files of a range in the folder while use runs. Its argument is SQL for their rows, or empty if there is no file.
func (e *Engine) withRollups(ctx context.Context, v *ledger.View, times Range, use func(rollups string) error) error {
	all, err := sources(ctx, v, times)
	if err != nil {
		return err
	}
	files := make([][]duck.File, len(all))
	for i, s := range all {
		files[i] = Files(e.ledger, v, s.times.Select(s.parts))
	}
	return e.folder.With(ctx, slices.Concat(files...), func(paths []string) error {
		var scans []string
		for i, s := range all {
			if count := len(files[i]); count > 0 {
				scans, paths = append(scans, s.scan(paths[:count])), paths[count:]
			}
		}
		return use(strings.Join(scans, " UNION ALL "))
	})
}

// Files returns parts of one family as Parquet files.
func Files(l *ledger.Ledger, v *ledger.View, parts []*ledger.Part) []duck.File {
	return duck.Files(parts, func(ctx context.Context, parts []*ledger.Part) ([]byte, error) { return fileOf(ctx, l, v, parts) })
}

// fileOf returns one stored part, or any number of those in the log, as a Parquet file.
func fileOf(ctx context.Context, l *ledger.Ledger, v *ledger.View, parts []*ledger.Part) ([]byte, error) {
	columns := parts[0].Family.Columns()
	if !parts[0].InLog() {
		data, err := l.Fetch(ctx, parts[0])
		if v.Lapsed(parts[0], err) {
			data, _, err = parquet.Encode(columns, nil, "")
		}
		return data, err
	}
	oldestFirst := slices.Clone(parts)
	slices.Reverse(oldestFirst)
	records, err := l.Records(ctx, oldestFirst...)
	if err != nil {
		return nil, err
	}
	data, _, err := parquet.Encode(columns, records, "")
	return data, err
}
