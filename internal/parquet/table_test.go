package parquet

import (
	"bytes"
	"encoding/hex"
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/auditlake/auditlake/schema"
)

func randomRecords(family schema.Family, count int) []*schema.Record {
	random := rand.New(rand.NewPCG(uint64(count), 0))
	records := make([]*schema.Record, count)
	for i := range records {
		r := &schema.Record{Family: family}
		for _, column := range family.Columns() {
			switch {
			case !column.Required && random.IntN(3) == 0:
			case column.Type != schema.Text:
				column.SetInt(r, new(random.Int64N(3)<<random.IntN(50)))
			default:
				column.SetText(r, []string{"a", "é\x00\"", checksumMark, strings.Repeat("long", 200), fmt.Sprint(random.Int())}[random.IntN(5)])
			}
		}
		r.Sequence, records[i] = int64(2*i+1), r
	}
	return records
}

func TestRecordsComeBackUnchanged(t *testing.T) {
	for _, family := range schema.Families {
		counts := []int{0, 1, fewRows, 1500}
		if family == schema.Rollups { // it has each type of column
			counts = append(counts, 2*groupRows+1)
		}
		for _, count := range counts {
			records := randomRecords(family, count)
			data, sum, err := Encode(family.Columns(), records, "a note with "+blankChecksum)
			require.NoError(t, err)
			decoded, decodedSum, err := Decode(data, family)
			require.NoError(t, err)
			assert.Equal(t, sum, decodedSum)
			assert.Equal(t, "a note with "+blankChecksum, decoded.Note)
			require.Equal(t, records, decoded.Records())
			mixed, err := EncodeMixed(records, "")
			require.NoError(t, err)
			decoded, _, err = Decode(mixed, "")
			require.NoError(t, err)
			require.Equal(t, records, decoded.Records())
			require.Equal(t, records, Of(family, records).Records())

			row, found := decoded.Find(int64(2*count - 1))
			assert.Equal(t, count > 0, found)
			assert.Equal(t, max(0, count-1), row)
		}
	}
}

func TestAColumnOfSeveralPagesComesBackUnchanged(t *testing.T) {
	records := make([]*schema.Record, 3000)
	for i := range records { // enough distinct text to overflow the dictionary
		records[i] = &schema.Record{Family: schema.Activity, Event: schema.Event{RunID: strings.Repeat(fmt.Sprint(i), 400)}}
	}
	data, _, err := Encode(schema.Activity.Columns(), records, "")
	require.NoError(t, err)
	decoded, _, err := Decode(data, schema.Activity)
	require.NoError(t, err)
	require.Equal(t, records, decoded.Records())
}

func TestEveryChangedByteIsNoticed(t *testing.T) {
	data, _, err := Encode(schema.Admin.Columns(), randomRecords(schema.Admin, 2), "")
	require.NoError(t, err)
	for i := range data {
		changed := bytes.Clone(data)
		changed[i] ^= 1
		_, _, err := Decode(changed, schema.Admin)
		require.ErrorIs(t, err, errChecksum, "byte %d", i)
		_, _, err = Decode(data[:i], schema.Admin)
		require.ErrorIs(t, err, errChecksum, "cut at %d", i)
	}
}

func TestANewerFormatIsRefused(t *testing.T) {
	data, _, err := Encode(schema.Admin.Columns(), nil, "")
	require.NoError(t, err)
	data = bytes.Replace(data, []byte(formatKey+"\x18\x012"), []byte(formatKey+"\x18\x013"), 1)
	sum, place := measure(data)
	hex.Encode(place, sum[:])
	_, _, err = Decode(data, schema.Admin)
	require.ErrorAs(t, err, new(*NewerFormatError))
}
