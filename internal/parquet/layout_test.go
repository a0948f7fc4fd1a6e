package parquet

import (
	"bytes"
	"fmt"
	"testing"

	"github.com/apache/arrow-go/v18/parquet"
	"github.com/apache/arrow-go/v18/parquet/file"
	"github.com/apache/arrow-go/v18/parquet/metadata"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/auditlake/auditlake/schema"
)

func TestStatisticsAndBloomFiltersTellTheRowGroupsApart(t *testing.T) {
	const groups = 3
	records := make([]*schema.Record, groups*groupRows)
	for i := range records {
		records[i] = &schema.Record{Family: schema.Activity, Event: schema.Event{Sequence: int64(i + 1), Status: schema.Started, RunID: fmt.Sprint("run-", i/8)}}
	}
	data, _, err := Encode(schema.Activity.Columns(), records, "")
	require.NoError(t, err)
	in, err := file.NewParquetReader(bytes.NewReader(data))
	require.NoError(t, err)
	require.Equal(t, groups, in.NumRowGroups())
	for group := range groups {
		sequences, err := in.MetaData().RowGroup(group).ColumnChunk(in.MetaData().Schema.ColumnIndexByName("sequence"))
		require.NoError(t, err)
		statistics, err := sequences.Statistics()
		require.NoError(t, err)
		assert.EqualValues(t, group*groupRows+1, statistics.(*metadata.Int64Statistics).Min())
		assert.EqualValues(t, (group+1)*groupRows, statistics.(*metadata.Int64Statistics).Max())

		filters, err := in.GetBloomFilterReader().RowGroup(group)
		require.NoError(t, err)
		filter, err := filters.GetColumnBloomFilter(in.MetaData().Schema.ColumnIndexByName("run_id"))
		require.NoError(t, err)
		runs, mistaken := metadata.TypedBloomFilter[parquet.ByteArray]{BloomFilter: filter}, 0
		for i, r := range records {
			if found := runs.Check(parquet.ByteArray(r.RunID)); i/groupRows == group {
				require.True(t, found)
			} else if found {
				mistaken++
			}
		}
		assert.Less(t, mistaken, len(records)/50)
	}
}

func TestOnlyAColumnThatIsNullInEveryRowGroupCountsAsNull(t *testing.T) {
	records := make([]*schema.Record, groupRows+1)
	for i := range records {
		records[i] = &schema.Record{Family: schema.Activity}
	}
	records[0].Origin, records[groupRows].DurationMs = "east", new(int64)
	data, _, err := Encode(schema.Activity.Columns(), records, "")
	require.NoError(t, err)
	assert.Subset(t, Filled(data), map[string]bool{"channel": false, "result_count": false, "origin": true, "duration_ms": true})
	assert.Empty(t, Filled(data[:len(data)/2]))
}

func TestAnIndexThatWouldHideARowIsNoticed(t *testing.T) {
	rows := func(change func(*schema.Record)) (records []*schema.Record) {
		for i := range groupRows + 100 {
			event := schema.Event{Sequence: int64(i + 1), Status: schema.Started, OccurredAt: 1000, RunID: fmt.Sprint("run-", i/8*2), AgentID: "main", DurationMs: new(int64(i - 5))}
			records = append(records, &schema.Record{Family: schema.Activity, Event: event})
		}
		change(records[groupRows+50])
		return records
	}
	honest := rows(func(*schema.Record) {})
	data, _, err := Encode(schema.Activity.Columns(), honest, "")
	require.NoError(t, err)
	decoded, err := DecodeChecked(data, schema.Activity)
	require.NoError(t, err)
	assert.Equal(t, honest, decoded.Records())
	in, err := file.NewParquetReader(bytes.NewReader(data))
	require.NoError(t, err)
	for name, change := range map[string]func(*schema.Record){
		"below the least":       func(r *schema.Record) { r.DurationMs = new(int64(-1)) },
		"above the greatest":    func(r *schema.Record) { r.AgentID = "other" },
		"not in the filter":     func(r *schema.Record) { r.RunID = "run-2055" },
		"in a column of NULLs":  func(r *schema.Record) { r.Channel = "slack" },
		"a NULL that is denied": func(r *schema.Record) { r.AgentID = "" },
	} {
		assert.ErrorIs(t, checkIndex(in, rows(change)), errIndex, name)
	}
}

func TestFailuresAndRareToolsHaveRowGroupsOfTheirOwn(t *testing.T) {
	var records []*schema.Record
	for i := range 2 * groupRows {
		event := schema.Event{Sequence: int64(i + 1), Status: schema.Succeeded, ToolName: "read", DurationMs: new(int64(i))}
		if i%100 == 0 {
			event.Status, event.DurationMs = schema.TimedOut, nil
		} else if i == 7 {
			event.ToolName = "rare"
		}
		records = append(records, &schema.Record{Family: schema.Activity, Event: event})
	}
	data, _, err := Encode(schema.Activity.Columns(), records, "")
	require.NoError(t, err)
	in, err := file.NewParquetReader(bytes.NewReader(data))
	require.NoError(t, err)
	require.Equal(t, 3, in.NumRowGroups())
	assert.EqualValues(t, len(records)/100+2, in.RowGroup(2).NumRows())

	table, _, err := Decode(data, schema.Activity)
	require.NoError(t, err)
	assert.Equal(t, records, table.Records())
	checked, err := DecodeChecked(data, schema.Activity)
	require.NoError(t, err)
	assert.Equal(t, records, checked.Records())
}
