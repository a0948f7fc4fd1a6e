package settings

import (
	"errors"
	"fmt"
	"strings"

	"github.com/spf13/pflag"

	"github.com/auditlake/auditlake/schema"
)

// list is a flag that gains values each time it is given.
type list[S ~[]T, T ~string] struct {
	target *S
	// allowed is nil for free text, which may hold commas and so is never split.
	allowed []T
}

// Texts is a flag that takes some text, and may be repeated.
func Texts[S ~[]string](target *S) pflag.Value { return &list[S, string]{target: target} }

// Choices is a flag that takes names as [Choice] does, separated by commas, and may be repeated.
func Choices[S ~[]T, T ~string](target *S, allowed ...T) pflag.Value {
	return &list[S, T]{target, allowed}
}

func (l *list[S, T]) Set(text string) error {
	if l.allowed == nil {
		if schema.Trim(text) == "" {
			return errors.New("must not be empty") // or --run "$UNSET" would select everything
		}
		*l.target = append(*l.target, T(text))
		return nil
	}
	for name := range strings.SplitSeq(text, ",") {
		chosen, err := Choose(name, l.allowed...)
		if err != nil {
			return err
		}
		*l.target = append(*l.target, chosen)
	}
	return nil
}

func (l *list[S, T]) Type() string   { return "names" }
func (l *list[S, T]) String() string { return strings.Join(l.GetSlice(), ",") }

// GetSlice marks the flag as one that may be repeated.
func (l *list[S, T]) GetSlice() []string { return texts(*l.target) }

// Choices lists the values that shell completion offers.
func (l *list[S, T]) Choices() []string { return texts(l.allowed) }

func texts[T ~string](values []T) (plain []string) {
	for _, value := range values {
		plain = append(plain, string(value))
	}
	return plain
}

// single is a flag that takes one value. It does not refuse a second itself, since
// the flag parser would print that value, which may be a token, and shell completion parses twice.
type single struct {
	pflag.Value
	given int
}

func (s *single) Set(text string) error {
	s.given++
	return s.Value.Set(text)
}

// CountRepeats prepares the declared flags for [CheckRepeats].
func CountRepeats(flags *pflag.FlagSet) {
	flags.VisitAll(func(flag *pflag.Flag) {
		if _, isList := flag.Value.(interface{ GetSlice() []string }); !isList {
			flag.Value = &single{Value: flag.Value}
		}
	})
}

// CheckRepeats refuses a flag that takes one value and was given several, of which only the last would count.
func CheckRepeats(flags *pflag.FlagSet) (err error) {
	flags.Visit(func(flag *pflag.Flag) {
		if value, ok := flag.Value.(*single); ok && value.given > 1 {
			err = errors.Join(err, fmt.Errorf("--%s takes one value, and was given %d times", flag.Name, value.given))
		}
	})
	return err
}
