package parquet

import (
	"maps"
	"slices"

	"github.com/apache/arrow-go/v18/parquet"
	"github.com/apache/arrow-go/v18/parquet/compress"

	"github.com/auditlake/auditlake/schema"
)

// layout is how a file's columns are encoded.
type layout []parquet.WriterProperty

const (
	// Below fewRows, dictionaries, statistics and compression cost more than they save.
	fewRows = 32
	// pageBytes holds a row group's ids. Every column of a row group has a page in memory at once.
	pageBytes = 640 << 10
	// groupRows is what a reader decodes to get one row. Half as many are read no faster, and take 3% more bytes.
	groupRows = 8192
	// maxStatisticBytes keeps long names out of the footer.
	maxStatisticBytes = 256
)

func plain() layout {
	return layout{parquet.WithDictionaryDefault(false), parquet.WithStats(false), parquet.WithDataPageSize(pageBytes)}
}

// quick is for a file that is only ever read whole.
func quick(columns []*schema.Column) layout {
	l := append(plain(), parquet.WithMaxRowGroupLength(groupRows))
	for _, column := range columns {
		l = append(l, parquet.WithDictionaryFor(column.Name, column.Type == schema.Text && !column.Unique))
	}
	return l
}

// compact makes a small file, whose statistics let a reader skip row groups.
func compact(columns []*schema.Column) layout {
	l := append(plain(), parquet.WithCompression(compress.Codecs.Zstd), parquet.WithCompressionLevel(1), parquet.WithMaxStatsSize(maxStatisticBytes))
	for _, column := range columns {
		l = append(l, parquet.WithStatsFor(column.Name, !column.Unique)) // the least and greatest of random ids rule nothing out
		switch {
		case column.Unique: // with no lengths between them, the digits of ids compress to about four bits each
			l = append(l, parquet.WithEncodingFor(column.Name, parquet.Encodings.DeltaLengthByteArray))
		case column.Type == schema.Timestamp || slices.Contains(rising, column.Name):
			l = append(l, parquet.WithEncodingFor(column.Name, parquet.Encodings.DeltaBinaryPacked))
		default:
			l = append(l, parquet.WithDictionaryFor(column.Name, true))
		}
	}
	return l
}

// rising names the numbers that differ little from one row to the next.
var rising = []string{"sequence", "source_sequence", "start_sequence", "origin_sequence", "erased_sequence"}

// lookedUp names the columns in which queries look for a value that few rows have.
var lookedUp = []string{"run_id", "session_key", "session_id", "context_id", "execution_id", "tool_name"}

// indexed is [compact] in small row groups, with Bloom filters that are sized for the records.
func indexed(columns []*schema.Column, records []*schema.Record) layout {
	l := append(compact(columns), parquet.WithMaxRowGroupLength(groupRows))
	for _, column := range columns {
		// Only zstd shortens random digits. But DuckDB asks the processor for its features at each page
		// of zstd, which in a virtual machine takes longer than reading a page of names or numbers.
		if !holdsLongText(column, records) {
			l = append(l, parquet.WithCompressionFor(column.Name, compress.Codecs.Snappy))
		}
		if !slices.Contains(lookedUp, column.Name) {
			continue
		}
		if values := distinctValues(column, records); values > 0 {
			l = append(l, parquet.WithBloomFilterEnabledFor(column.Name, true), parquet.WithBloomFilterNDVFor(column.Name, int64(values)))
		}
	}
	return l
}

// holdsLongText looks, in a sample of the records, for text as long as a random id.
func holdsLongText(column *schema.Column, records []*schema.Record) bool {
	const samples, long = 251, 32
	for i := 0; column.Type == schema.Text && i < min(samples, len(records)); i++ {
		if len(column.Text(records[i*len(records)/min(samples, len(records))])) >= long {
			return true
		}
	}
	return false
}

// distinctValues counts those of the first row group, which the others are much like. It is 0 only if no row has any.
func distinctValues(column *schema.Column, records []*schema.Record) int {
	values := map[string]struct{}{}
	for group := range slices.Chunk(records, groupRows) {
		for _, r := range group {
			if value := column.Text(r); value != "" {
				values[value] = struct{}{}
			}
		}
		if len(values) > 0 {
			break
		}
	}
	return len(values)
}

// rareCalls is how many rows of a file a tool can have, and still be rare.
const rareCalls = 8

// cluster puts the rows that people search for into row groups of their own, after the rest: whatever
// did not succeed, and the calls of rare tools. A search for it then decodes few other rows. [Decode] sorts by sequence again.
func cluster(records []*schema.Record) [][]*schema.Record {
	isSummary := func(r *schema.Record) bool { return r.Family == schema.Rollups && r.Sequence == 0 }
	if len(records) <= groupRows || records[0].Family != schema.Activity && !isSummary(records[0]) {
		return [][]*schema.Record{records}
	}
	calls := map[string]int{}
	for _, r := range records {
		calls[r.ToolName]++
	}
	maps.DeleteFunc(calls, func(_ string, rows int) bool { return rows > rareCalls })
	usual, unusual := make([]*schema.Record, 0, len(records)), []*schema.Record(nil)
	for _, r := range records {
		if r.Status != schema.Started && r.Status != schema.Succeeded || calls[r.ToolName] > 0 {
			unusual = append(unusual, r)
		} else {
			usual = append(usual, r)
		}
	}
	return [][]*schema.Record{usual, unusual}
}
