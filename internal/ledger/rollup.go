package ledger

import (
	"context"
	"slices"
	"time"

	"github.com/auditlake/auditlake/schema"
)

// Rollup counts activity by hour, by the fields that the rollups family shares
// with it, and by duration bucket. Counts of any set of rows merge by adding.
func Rollup(activity []*schema.Record) []*schema.Record { return recount(activity, nil) }

// recount returns the rollups that add some activity to the counts, and take other activity off them.
func recount(added, removed []*schema.Record) (rollups []*schema.Record) {
	known := map[string]*schema.Record{}
	var key []byte
	count := func(r *schema.Record, weight int64) {
		hour, bucket := hourOf(r.OccurredAt), int64(-1)
		if r.DurationMs != nil {
			bucket = schema.BucketOf(*r.DurationMs)
		}
		key = appendNumber(appendNumber(key[:0], int64(hour)), bucket)
		for _, column := range rollupFields {
			key = appendText(key, column.Text(r))
		}
		rollup := known[string(key)]
		if rollup == nil {
			rollup = &schema.Record{Family: schema.Rollups, Event: schema.Event{OccurredAt: hour}, Count: new(int64)}
			if bucket >= 0 {
				rollup.DurationBucket = new(bucket)
			}
			for _, column := range rollupFields {
				column.SetText(rollup, column.Text(r))
			}
			known[string(key)], rollups = rollup, append(rollups, rollup)
		}
		*rollup.Count += weight
	}
	for _, r := range added {
		count(r, 1)
	}
	for _, r := range removed {
		count(r, -1)
	}
	return slices.DeleteFunc(rollups, func(r *schema.Record) bool { return *r.Count == 0 })
}

func hourOf(at schema.Millis) schema.Millis { return at - at%schema.Millis(time.Hour.Milliseconds()) }

var rollupFields = slices.DeleteFunc(slices.Clone(schema.Rollups.Columns()), func(c *schema.Column) bool { return c.Type != schema.Text })

// Rollups returns the fewest parts that hold every rollup once. Together with
// the [Rollup] of the activity that is not [Part.Sealed], they count every record once.
func (v *View) Rollups(_ context.Context, scope Scope) ([]*Part, error) {
	parts := v.storedRollups()
	for _, p := range v.retained(schema.Activity) {
		if p.Derived() && p.Sealed() {
			parts = append(parts, p.correction())
		}
	}
	return where(parts, During(scope.From, scope.To).Meets), nil
}

func (v *View) storedRollups() []*Part {
	summaries := where(v.files, (*Part).isSummary)
	through := map[schema.Day]int64{}
	for _, summary := range summaries {
		through[summary.Day] = summary.Last
	}
	return append(summaries, where(v.all(schema.Rollups), func(p *Part) bool { return p.Last > through[monthOf(p.Day)] })...)
}

func monthOf(d schema.Day) schema.Day { return d - schema.Day(d.Start().Time().Day()-1) } //nolint:gosec // at most 30

// summarizeAfter is the number of rollup files at which the current month is summarized again.
const summarizeAfter = 8

// summarize copies each month's rollups into one file, so that a year's statistics read few objects.
func (l *Ledger) summarize(ctx context.Context, v *View, change *edit) error {
	months := map[Partition][]*Part{}
	for _, p := range v.storedRollups() {
		month := Partition{schema.Rollups, monthOf(p.Day)}
		months[month] = append(months[month], p)
	}
	due := slices.DeleteFunc(sortedPartitions(months), func(month Partition) bool {
		files := len(months[month])
		return files < 2 || files < summarizeAfter && month.Day >= monthOf(l.now().Day())
	})
	summaries := make([]*Part, len(due))
	err := each(ctx, workers()/2, due, func(ctx context.Context, i int, month Partition) error {
		records, err := l.Records(ctx, months[month]...)
		if err != nil {
			return err
		}
		slices.SortFunc(records, bySequence)
		p := describe(records)
		p.Partition = month
		data, err := p.encode(records)
		if err != nil {
			return err
		}
		p.Key, summaries[i] = summaryKey(v.Generation, p), p
		return l.put(ctx, p.Key, data)
	})
	if err != nil {
		return err
	}
	for i, month := range due {
		change.replace(where(months[month], (*Part).isSummary), summaries[i])
	}
	return nil
}
