package settings

import (
	"errors"
	"math"
	"net"
	"strconv"
	"strings"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/spf13/pflag"

	"github.com/auditlake/auditlake/internal/address"
	"github.com/auditlake/auditlake/internal/timetext"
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

// checked is a flag that takes text as it is, if that passes a check.
type checked struct {
	target *string
	check  func(string) error
}

func (c checked) Type() string   { return "string" }
func (c checked) String() string { return *c.target }

func (c checked) Set(text string) error {
	err := c.check(text)
	if err == nil {
		*c.target = text
	}
	return err
}

// Path is a flag that takes the path of a local file or folder: see [address.CheckPath].
func Path(target *string) pflag.Value { return checked{target, address.CheckPath} }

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

// Duration is a flag that takes a length of time: see [timetext.ParseDuration].
func Duration(target *time.Duration) pflag.Value {
	return &value[time.Duration]{target: target, kind: "duration", parse: timetext.ParseDuration, format: timetext.FormatDuration}
}

// Retention is a [Duration] of at least an hour. Anything shorter is a slip, such as 6m for six months.
func Retention(target *time.Duration) pflag.Value {
	return &value[time.Duration]{target: target, kind: "duration", format: timetext.FormatDuration, parse: func(text string) (time.Duration, error) {
		d, err := timetext.ParseDuration(text)
		if err == nil && d < time.Hour {
			err = errors.New("must be at least an hour; m means minutes, so write months as days, such as 180d")
		}
		return d, err
	}}
}

// Time is a flag that takes a moment: see [timetext.ParseBound].
func Time(target **schema.Millis) pflag.Value {
	return &value[*schema.Millis]{target: target, kind: "time", format: (*schema.Millis).String, parse: func(text string) (*schema.Millis, error) {
		t, err := timetext.ParseBound(text, time.Now())
		return new(schema.MillisOf(t)), err
	}}
}
