// Package timetext reads times and lengths of time as people and programs write them, for records and flags alike.
package timetext

import (
	"errors"
	"regexp"
	"strconv"
	"strings"
	"time"
)

// ErrNoTime means that some text is in none of the forms of a time.
var ErrNoTime = errors.New("is not a time")

var (
	// timeForm matches text in capitals. Its groups are the date, the clock, AM or PM, and the zone.
	timeForm = regexp.MustCompile(`^(?:(?:MON|TUE|WED|THU|FRI|SAT|SUN)[A-Z]*,? )?` +
		`(\d{4}[-/.]\d\d?[-/.]\d\d?|\d{8}|\d\d?[-/., ]+[A-Z]+[-/., ]+\d{4}|[A-Z]+[., ]+\d\d?[, ]+\d{4})` +
		`(?:[T:_, ]+(\d\d?:\d\d(?::\d\d(?:[.,]\d+)?)?|\d{6}(?:[.,]\d+)?) ?([AP]M)?)?[, ]*(.*)$`)
	// offsetForm allows the zone's name after its offset, as Go, JavaScript and Java print it.
	offsetForm    = regexp.MustCompile(`^(?:(?:UTC|GMT)? ?([-+])(\d\d?)(?::?(\d\d))?|Z|UTC|GMT)(?: [A-Z]{3,5}| [-+]\d+| \(.*\)|\[.*\])?$`)
	zoneName      = regexp.MustCompile(`^[A-Z][A-Z_/]+$`)
	dayAndMonth   = regexp.MustCompile(`^\d\d?[-/.]\d\d?[-/.]\d{2,4}`)
	dateSeparator = regexp.MustCompile(`[-/., ]+`)

	dateLayouts  = []string{"2006-1-2", "20060102", "2-Jan-2006", "2-January-2006", "Jan-2-2006", "January-2-2006"}
	clockLayouts = []string{"15:04:05", "15:04", "150405", "3:04:05PM", "3:04PM", ""}
)

// Parse reads a date with an optional time of day and zone. Without a zone, the result is in UTC and zoned is false.
func Parse(text string) (t time.Time, zoned bool, err error) {
	if t, err := time.Parse(time.RFC3339, text); err == nil {
		return t, true, nil // most records end here, many times sooner
	}
	text = strings.ToUpper(strings.Join(strings.Fields(strings.ReplaceAll(text, "−", "-")), " "))
	parts := timeForm.FindStringSubmatch(text)
	if parts == nil && dayAndMonth.MatchString(text) {
		return t, false, errors.New("could have the day or the month first: write the year first, as in 2027-01-31")
	} else if parts == nil {
		return t, false, ErrNoTime
	}
	date, isDate := parseAny(dateLayouts, dateSeparator.ReplaceAllString(parts[1], "-"))
	clock, isClock := parseAny(clockLayouts, parts[2]+parts[3])
	if !isDate || !isClock {
		return t, false, ErrNoTime
	}
	offset, err := parseZone(parts[4])
	return date.Add(clock.Sub(clock.Truncate(day)) - offset), parts[4] != "", err
}

func parseAny(layouts []string, text string) (time.Time, bool) {
	for _, layout := range layouts {
		if t, err := time.Parse(layout, text); err == nil {
			return t, true
		}
	}
	return time.Time{}, false
}

// parseZone returns how far a zone is ahead of UTC.
func parseZone(text string) (time.Duration, error) {
	parts := offsetForm.FindStringSubmatch(text)
	switch {
	case text == "":
		return 0, nil
	case parts == nil && zoneName.MatchString(text):
		return 0, errors.New("gives its zone by a name, and several zones share one: write Z for UTC, or an offset such as +01:00")
	case parts == nil:
		return 0, ErrNoTime
	}
	hours, _ := strconv.Atoi(parts[2]) // either may be absent
	minutes, _ := strconv.Atoi(parts[3])
	if hours > 24 || minutes > 60 { // the bounds of time.Parse
		return 0, ErrNoTime
	}
	offset := time.Duration(hours)*time.Hour + time.Duration(minutes)*time.Minute
	if parts[1] == "-" {
		return -offset, nil
	}
	return offset, nil
}

// ParseBound reads an end of a range: what [Parse] does, Unix milliseconds, an age such as 24h, or one of now, today and yesterday.
func ParseBound(text string, now time.Time) (time.Time, error) {
	switch strings.ToLower(text) {
	case "now":
		return now, nil
	case "today":
		return now.Truncate(day), nil
	case "yesterday":
		return now.Truncate(day).Add(-day), nil
	}
	if t, _, err := Parse(text); err == nil && t.Unix() >= 0 {
		return t, nil
	} else if err != nil && !errors.Is(err, ErrNoTime) {
		return now, err
	}
	if n, err := strconv.ParseInt(text, 10, 54); err == nil && n >= 0 {
		if n > 0 && n < 1e11 {
			return now, errors.New("is too small for Unix milliseconds: if it is in seconds, add 000; if it is an age, add a unit, as in 24h")
		}
		return time.UnixMilli(n), nil
	}
	age, err := ParseDuration(ageMarks.ReplaceAllString(text, ""))
	if errors.Is(err, errNoDuration) {
		err = errors.New("must be a date such as 2027-01-31, a time such as 2027-01-31T09:30:00Z, Unix milliseconds, or an age such as 24h")
	}
	return time.UnixMilli(max(0, now.Add(-age).UnixMilli())), err
}

var ageMarks = regexp.MustCompile(`(?i)^-|\s+ago$`)
