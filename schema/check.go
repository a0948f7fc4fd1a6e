package schema

import (
	"fmt"
	"slices"
	"strings"
	"unicode/utf16"
)

// FieldError says which field of a record or request is wrong, by its JSON name.
// It never repeats the value, which may be content.
type FieldError struct {
	Field   string
	Problem string
}

func (e *FieldError) Error() string {
	if e.Field == "" {
		return e.Problem
	}
	return e.Field + ": " + e.Problem
}

// Check collects the first [FieldError] of a series of rules. The zero value is ready.
type Check struct {
	first *FieldError
	// mirrored opens the lists that a newer OpenClaw may extend: see [Record.ValidateMirrored].
	mirrored bool
}

// Err returns the first rule that failed, or nil.
func (c *Check) Err() error {
	if c.first == nil {
		return nil
	}
	return c.first
}

// That records the problem unless holds is true.
func (c *Check) That(holds bool, field, problem string) {
	if !holds && c.first == nil {
		c.first = &FieldError{field, problem}
	}
}

// NoError records the problem that another check has found, if any.
func (c *Check) NoError(field string, err error) {
	if err != nil {
		c.That(false, field, err.Error())
	}
}

// Length requires text of least to most UTF-16 code units, which is how OpenClaw counts.
func (c *Check) Length(field, value string, least, most int) {
	c.That(len(value) >= least, field, "is required")
	if len(value) > most && len(utf16.Encode([]rune(value))) > most {
		c.That(false, field, fmt.Sprintf("is longer than %d characters", most))
	}
}

// ID requires an identifier of 1 to [MaxIDLength] characters.
func (c *Check) ID(field, value string) { c.Length(field, value, 1, MaxIDLength) }

// OneOf requires one of the allowed values. List "" to make the field optional.
func OneOf[T ~string](c *Check, field string, value T, allowed ...T) {
	if c.first != nil || slices.Contains(allowed, value) {
		return
	}
	var names []string
	for _, name := range allowed {
		if name != "" && !slices.Contains(names, string(name)) {
			names = append(names, string(name))
		}
	}
	switch {
	case len(names) == 0:
		c.That(false, field, "does not apply to this action and status")
	case value == "":
		c.That(false, field, "is required: use "+strings.Join(names, ", "))
	default:
		c.That(false, field, "must be one of: "+strings.Join(names, ", "))
	}
}

// PseudonymPrefix starts every pseudonym: hmac-sha256:v1:<32 hex digits of key id>:<64 hex digits>.
const PseudonymPrefix = "hmac-sha256:v1:"

// IsPseudonym reports whether value has the form of a pseudonym.
func IsPseudonym(value string) bool {
	rest, found := strings.CutPrefix(value, PseudonymPrefix)
	return found && len(rest) == 32+1+64 && rest[32] == ':' && isHex(rest[:32]) && isHex(rest[33:])
}

// A table, because branching on random digits is mispredicted half the time.
var notHex = func() (table [256]byte) {
	for i := range table {
		if !strings.ContainsRune("0123456789abcdef", rune(i)) {
			table[i] = 1
		}
	}
	return table
}()

func isHex(text string) bool {
	var bad byte
	for i := range len(text) {
		bad |= notHex[text[i]]
	}
	return bad == 0
}

func (c *Check) pseudonym(field, value string) {
	c.That(value == "" || IsPseudonym(value), field, "must be a pseudonym ("+PseudonymPrefix+"…), never a platform id")
}
