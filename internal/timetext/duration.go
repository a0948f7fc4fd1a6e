package timetext

import (
	"errors"
	"fmt"
	"math"
	"regexp"
	"strconv"
	"strings"
	"time"
)

const day = 24 * time.Hour

var (
	errNoDuration = errors.New("must be a length of time with its unit, such as 90s, 15m, 24h or 30d")

	durationTerm = regexp.MustCompile(`^\+?(\d+\.?\d*|\.\d+)\s*(\pL+)[,\s]*`)
	monthUnit    = regexp.MustCompile(`^(mo|mon|mth|month)s?$`)
	units        = map[string]time.Duration{
		"ns": time.Nanosecond, "us": time.Microsecond, "µs": time.Microsecond, "μs": time.Microsecond, "ms": time.Millisecond,
		"s": time.Second, "sec": time.Second, "second": time.Second, "m": time.Minute, "min": time.Minute, "minute": time.Minute,
		"h": time.Hour, "hr": time.Hour, "hour": time.Hour, "d": day, "day": day, "w": 7 * day, "week": 7 * day, "y": 365 * day, "year": 365 * day,
	}
)

// ParseDuration reads a positive length of time, such as 90s, 1d12h or 2 weeks.
func ParseDuration(text string) (time.Duration, error) {
	var total, previous time.Duration
	for text = strings.TrimSpace(text); text != ""; {
		term := durationTerm.FindStringSubmatch(text)
		if term == nil {
			return 0, errNoDuration
		}
		name := strings.ToLower(term[2])
		unit := units[name]
		if unit == 0 && len(name) > 2 {
			unit = units[strings.TrimSuffix(name, "s")]
		}
		n, _ := strconv.ParseFloat(term[1], 64) // its one error here gives infinity
		switch length := math.Round(n * float64(unit)); {
		case monthUnit.MatchString(name):
			return 0, errors.New("is in months, which differ in length: write days, such as 180d")
		case name == "m" && previous != time.Hour && (term[2] == "M" || previous > day): // as in 6M or 1y6m, but not 1H30M
			return 0, errors.New("is ambiguous, since M could mean months or minutes: write days, such as 180d, or minutes, such as 6min")
		case unit == 0 || float64(total)+length >= math.MaxInt64:
			return 0, errNoDuration
		default:
			total, previous, text = total+time.Duration(length), unit, text[len(term[0]):]
		}
	}
	if total <= 0 {
		return 0, errNoDuration
	}
	return total, nil
}

// FormatDuration writes whole days as days.
func FormatDuration(d time.Duration) string {
	if d%day == 0 {
		return fmt.Sprintf("%dd", d/day)
	}
	return d.String()
}
