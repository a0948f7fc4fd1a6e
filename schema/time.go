package schema

import (
	"errors"
	"math"
	"strconv"
	"time"
)

// MaxSafeInteger is the largest whole number that JavaScript clients read exactly.
const MaxSafeInteger = 1<<53 - 1

// Millis is a moment in Unix milliseconds.
type Millis int64

// MillisOf converts a time.
func MillisOf(t time.Time) Millis { return Millis(t.UnixMilli()) }

// Time converts m to a time in UTC.
func (m Millis) Time() time.Time { return time.UnixMilli(int64(m)).UTC() }

// Add returns the moment d after m.
func (m Millis) Add(d time.Duration) Millis { return m + Millis(d.Milliseconds()) }

// Day returns the UTC day of m.
func (m Millis) Day() Day { return Day(m / millisPerDay) } //nolint:gosec // 2^53 ms is about 10^8 days

// String formats m as ISO 8601 in UTC.
func (m Millis) String() string { return m.Time().Format("2006-01-02T15:04:05.000Z") }

// UnmarshalJSON reads a whole number from 0 to [MaxSafeInteger].
func (m *Millis) UnmarshalJSON(data []byte) error {
	n, err := wholeNumber(data, 0)
	*m = Millis(n)
	return err
}

// Day is a UTC day, counted from 1970-01-01. It is the partition of a record.
type Day int32

const millisPerDay = 86_400_000

// Start returns the first millisecond of d.
func (d Day) Start() Millis { return Millis(d) * millisPerDay }

// End returns the last millisecond of d.
func (d Day) End() Millis { return (d + 1).Start() - 1 }

// String formats d as YYYY-MM-DD.
func (d Day) String() string { return d.Start().Time().Format(time.DateOnly) }

// MarshalText formats d as YYYY-MM-DD.
func (d Day) MarshalText() ([]byte, error) { return []byte(d.String()), nil }

// UnmarshalText reads YYYY-MM-DD.
func (d *Day) UnmarshalText(text []byte) error {
	t, err := time.Parse(time.DateOnly, string(text))
	*d = MillisOf(t).Day()
	return err
}

// wholeNumber reads a JSON number as JavaScript does, where 5, 5.0 and 5e0 are the same integer.
func wholeNumber(data []byte, least float64) (int64, error) {
	if string(data) == "null" {
		return 0, nil
	}
	n, err := strconv.ParseFloat(string(data), 64)
	switch {
	case err != nil || n != math.Trunc(n):
		return 0, errors.New("must be a whole number")
	case n < least:
		return 0, errors.New("must be at least " + strconv.Itoa(int(least)))
	case n > MaxSafeInteger:
		return 0, errors.New("must be below 2^53")
	}
	return int64(n), nil
}
