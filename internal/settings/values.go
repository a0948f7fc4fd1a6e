package settings

import (
	"errors"
	"fmt"
	"math"
	"net"
	"regexp"
	"strconv"
	"strings"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/spf13/pflag"

	"github.com/auditlake/auditlake/schema"
)

// value is a flag that a pair of functions reads and shows. Its zero value shows as no default.
type value[T comparable] struct {
	target  *T
	kind    string
	parse   func(string) (T, error)
	format  func(T) string
	choices []string
}

func (v *value[T]) Type() string { return v.kind }

func (v *value[T]) Set(text string) error {
	parsed, err := v.parse(strings.TrimSpace(text))
	if err == nil {
		*v.target = parsed
	}
	return err
}

func (v *value[T]) String() string {
	if *v.target == *new(T) {
		return ""
	}
	return v.format(*v.target)
}

// Choices lists the values that shell completion offers.
func (v *value[T]) Choices() []string { return v.choices }

// Choice is a flag that takes one of some names, whatever its letter case, hyphens and underscores.
func Choice[T ~string](target *T, allowed ...T) pflag.Value {
	return &value[T]{target, "name", func(text string) (T, error) { return Choose(text, allowed...) }, func(v T) string { return string(v) }, texts(allowed)}
}

// Choose returns the allowed name that text spells.
func Choose[T ~string](text string, allowed ...T) (T, error) {
	plain := strings.NewReplacer("-", "", "_", "", " ", "").Replace
	for _, name := range allowed {
		if strings.EqualFold(plain(string(name)), plain(text)) {
			return name, nil
		}
	}
	var check schema.Check
	schema.OneOf(&check, "", "?", allowed...)
	return "", check.Err()
}

func switchVar(flags *pflag.FlagSet, target *bool, name, usage string) {
	flags.VarPF(&value[bool]{target: target, kind: "bool", format: strconv.FormatBool, parse: func(text string) (bool, error) {
		switch strings.ToLower(text) {
		case "true", "on", "yes", "1":
			return true, nil
		case "false", "off", "no", "0":
			return false, nil
		}
		return false, errors.New("must be true or false")
	}}, name, "", usage).NoOptDefVal = "true"
}

func count(target *int64) pflag.Value {
	return &value[int64]{target: target, kind: "number", format: humanize.Comma, parse: func(text string) (int64, error) {
		n, err := strconv.ParseInt(strings.NewReplacer(",", "", "_", "").Replace(text), 10, 54)
		if err != nil || n < 1 {
			return 0, errors.New("must be a whole number of at least 1")
		}
		return n, nil
	}}
}

func size(target *int64) pflag.Value {
	return &value[int64]{
		target: target, kind: "size",
		format: func(n int64) string { return humanize.Bytes(uint64(n)) }, //nolint:gosec // it is positive
		parse: func(text string) (int64, error) {
			n, err := humanize.ParseBytes(text)
			if err != nil || n < 1_000_000 || n > math.MaxInt64 {
				return 0, errors.New("must be a size of at least 1MB, such as 256MB or 2GB")
			}
			return int64(n), nil
		},
	}
}

// Address is a flag that takes a host and a port to listen on.
func Address(target *string) pflag.Value {
	return &value[string]{target: target, kind: "address", format: func(text string) string { return text }, parse: func(text string) (string, error) {
		if _, _, err := net.SplitHostPort(text); text != "" && (err != nil || strings.Contains(text, "/")) {
			return "", errors.New("must be a host and a port, such as 127.0.0.1:18790")
		}
		return text, nil
	}}
}

const day = 24 * time.Hour

var longUnit = regexp.MustCompile(`^(\d{1,5})(days?|weeks?|years?|[dwy])(.*)$`)

// Duration is a flag that takes Go's durations, and also days, weeks and years.
func Duration(target *time.Duration) pflag.Value {
	return &value[time.Duration]{target: target, kind: "duration", parse: parseDuration, format: FormatDuration}
}

func parseDuration(text string) (time.Duration, error) {
	text = strings.ToLower(strings.ReplaceAll(text, " ", ""))
	if match := longUnit.FindStringSubmatch(text); match != nil {
		n, _ := strconv.Atoi(match[1])
		text = fmt.Sprintf("%dh%s", n*map[byte]int{'d': 24, 'w': 7 * 24, 'y': 365 * 24}[match[2][0]], match[3])
	}
	d, err := time.ParseDuration(text)
	if err != nil || d <= 0 {
		return 0, errors.New("must be a length of time with its unit, such as 90s, 15m, 24h or 30d")
	}
	return d, nil
}

// FormatDuration writes whole days as days.
func FormatDuration(d time.Duration) string {
	if d%day == 0 {
		return fmt.Sprintf("%dd", d/day)
	}
	return d.String()
}

// Time is a flag that takes a moment: see [ParseTime].
func Time(target **schema.Millis) pflag.Value {
	return &value[*schema.Millis]{target: target, kind: "time", format: (*schema.Millis).String, parse: func(text string) (*schema.Millis, error) {
		t, err := ParseTime(text, time.Now())
		return new(schema.MillisOf(t)), err
	}}
}

var (
	dateLayouts  = []string{"2006-1-2", "2006/1/2", "2006.1.2", "20060102", "2 Jan 2006", "2 January 2006", "Jan 2 2006", "January 2 2006", "2-Jan-2006"}
	clockLayouts = []string{"", "T15:04:05", " 15:04:05", "T15:04", " 15:04"}
	zoneLayouts  = []string{"", "Z07:00", " Z07:00", "Z0700", " Z0700", " UTC", " GMT"}
	dayAndMonth  = regexp.MustCompile(`^\d{1,2}[-/.]\d{1,2}[-/.]\d{2,4}`)
)

// ParseTime reads a date with an optional time and zone (UTC if it has none), Unix
// milliseconds, an age such as 24h, or one of now, today and yesterday.
func ParseTime(text string, now time.Time) (time.Time, error) {
	text = strings.ToUpper(strings.Join(strings.Fields(strings.ReplaceAll(text, ",", " ")), " "))
	switch text {
	case "NOW":
		return now, nil
	case "TODAY":
		return now.Truncate(day), nil
	case "YESTERDAY":
		return now.Truncate(day).Add(-day), nil
	}
	for _, date := range dateLayouts {
		for _, clock := range clockLayouts {
			for _, zone := range zoneLayouts {
				if t, err := time.Parse(date+clock+zone, text); err == nil && t.Unix() >= 0 {
					return t, nil
				}
			}
		}
	}
	if n, err := strconv.ParseInt(text, 10, 54); err == nil && n >= 0 {
		if n > 0 && n < 1e11 {
			return now, errors.New("is too small for Unix milliseconds: if it is in seconds, add 000; if it is an age, add a unit, as in 24h")
		}
		return time.UnixMilli(n), nil
	}
	if age, err := parseDuration(strings.TrimPrefix(strings.TrimSuffix(text, " AGO"), "-")); err == nil {
		return time.UnixMilli(max(0, now.Add(-age).UnixMilli())), nil
	}
	if dayAndMonth.MatchString(text) {
		return now, errors.New("could have the day or the month first: write the year first, as in 2027-01-31")
	}
	return now, errors.New("must be a date such as 2027-01-31, a time such as 2027-01-31T09:30:00Z, Unix milliseconds, or an age such as 24h")
}
