package timetext

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

var now = time.Date(2027, 1, 2, 12, 0, 0, 0, time.UTC)

func TestTimesWithAZone(t *testing.T) {
	for want, spellings := range map[string][]string{
		"2027-01-01T12:00:00Z": {
			"2027-01-01T12:00:00Z", "2027-01-01t12:00z", "2027-01-01T12:00:00 UTC", " 2027-01-01\u00a0 12:00:00 +0000\n", "2027-01-01 13:00:00.000 +01:00",
			"2027-01-01 07:00:00-05", "2027-01-01 07:00:00 −0500", "2027-01-01 17:30 GMT+5:30", "2027-01-02T00:00+12", "20270101T120000Z", "2027/1/1 12:00 GMT",
			"2027-01-01 13:00:00 +0100 CET", "2027-01-01 15:00:00 +0300 +03", "2027-01-01T13:00+01:00[Europe/Paris]", "Fri, 01 Jan 2027 12:00:00 GMT",
			"Fri Jan 01 2027 13:00:00 GMT+0100 (Central European Standard Time)", "01/Jan/2027:12:00:00 +0000", "January 1, 2027, 1:00\u202fPM UTC+1",
		},
		"2027-01-01T12:00:00.25Z": {"2027-01-01T12:00:00.250Z", "2027-01-01 12:00:00,25Z", "2027-01-01 12:00:00.250000000 UTC"},
	} {
		for _, text := range spellings {
			got, zoned, err := Parse(text)
			require.NoError(t, err, text)
			assert.True(t, zoned, text)
			assert.Equal(t, want, got.UTC().Format(time.RFC3339Nano), text)
		}
	}
}

func TestBounds(t *testing.T) {
	for want, spellings := range map[string][]string{
		"2027-01-01T00:00:00Z": {
			"2027-01-01", "2027-1-1", "2027/01/01", "20270101", "1 Jan 2027", "January 1, 2027", "01-jan-2027", "2027-01-01 UTC", "Yesterday", "1798761600000", "1d12h",
		},
		"2027-01-01T12:00:00Z": {"24h", "1d", "-24H", "1 day ago", "2027-01-01 12:00", "2027-01-01T13:00:00+01:00"},
	} {
		for _, text := range spellings {
			got, err := ParseBound(text, now)
			require.NoError(t, err, text)
			assert.Equal(t, want, got.UTC().Format(time.RFC3339Nano), text)
		}
	}
	for text, cause := range map[string]string{
		"1798761600": "seconds", "01/02/2027": "day or the month first", "6M": "ambiguous", "2 months ago": "write days", "2027-01-01 12:00 CST": "offset",
		"2027-02-30": "must be a date", "2027-01-01 25:00": "must be a date", "2027-01-01 12:00+99": "must be a date", "1969-12-31": "must be a date", "": "must be a date",
	} {
		_, err := ParseBound(text, now)
		require.ErrorContains(t, err, cause, text)
	}
}

func TestDurations(t *testing.T) {
	for want, spellings := range map[time.Duration][]string{
		90 * time.Minute: {"90m", "90 min", "90 Minutes", "1h30m", "1H30M", "1.5h", "1 hour, 30 mins", "5400s", "5400000ms"},
		14 * day:         {"14d", "14D", "2w", "2 weeks", "13d24h", "336h0m0s"},
		100 * 365 * day:  {"100y", "36500 days"},
	} {
		for _, text := range spellings {
			got, err := ParseDuration(text)
			require.NoError(t, err, text)
			assert.Equal(t, want, got, text)
		}
	}
	for cause, spellings := range map[string][]string{
		"ambiguous":     {"6M", "6 M", "1Y6M", "1y6m"},
		"in months":     {"6mo", "6 Months", "1 month", "1y6mos"},
		"with its unit": {"", "30", "0d", "-1d", "d", "1,5d", "3 fortnights", "300y", "1e3s"},
	} {
		for _, text := range spellings {
			_, err := ParseDuration(text)
			assert.ErrorContains(t, err, cause, text)
		}
	}
}

func FuzzParseBound(f *testing.F) {
	for _, seed := range []string{"2027-01-01T12:00:00Z", "Fri, 01 Jan 2027 12:00:00 +0100", "1 day ago", "1h30.5m", "1798761600000"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		if got, err := ParseBound(text, now); err == nil {
			require.GreaterOrEqual(t, got.UnixMilli(), int64(0))
		}
		// What the standard library reads in one of these layouts must mean the same here.
		for _, layout := range []string{"2006-01-02T15:04:05Z0700", "2006-01-02T15:04:05Z07", "2006-01-02 15:04:05Z07:00"} {
			if want, err := time.Parse(layout, text); err == nil {
				got, zoned, err := Parse(text)
				require.NoError(t, err)
				require.True(t, zoned && got.Equal(want), got)
			}
		}
	})
}
