package ledger

import (
	"context"
	"slices"
	"time"

	"github.com/auditlake/auditlake/schema"
)

// Rollup counts activity by hour, by the fields that the rollups family shares
// with it, and by duration bucket. Counts of any set of rows merge by adding.
func Rollup(activity []*schema.Record) []*schema.Record {
	var rollups []*schema.Record
	known := map[string]*schema.Record{}
	var key []byte
	for _, r := range activity {
		hour := r.OccurredAt - r.OccurredAt%schema.Millis(time.Hour.Milliseconds())
		bucket := int64(-1)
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
		*rollup.Count++
	}
	return rollups
}

var rollupFields = slices.DeleteFunc(slices.Clone(schema.Rollups.Columns()), func(c *schema.Column) bool { return c.Type != schema.Text })

// Rollups returns the fewest parts that hold every rollup once. Together with
// the [Rollup] of the activity that is not [Part.Sealed], they count every record once.
func (v *View) Rollups() []*Part {
	summaries := where(v.files, (*Part).isSummary)
	through := map[schema.Day]int64{}
	for _, summary := range summaries {
		through[summary.Day] = summary.Last
	}
	return append(summaries, where(v.Parts(schema.Rollups), func(p *Part) bool { return p.Last > through[monthOf(p.Day)] })...)
}

func monthOf(d schema.Day) schema.Day { return d - schema.Day(d.Start().Time().Day()-1) } //nolint:gosec // at most 30

// summarizeAfter is the number of rollup files at which the current month is summarized again.
const summarizeAfter = 8

// summarize copies each month's rollups into one file, so that a year's statistics read few objects.
func (l *Ledger) summarize(ctx context.Context, v *View, change *edit) error {
	months := map[Partition][]*Part{}
	for _, p := range v.Rollups() {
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
	for i, month := range due {
		change.replace(where(months[month], (*Part).isSummary), summaries[i])
	}
	return err
}
