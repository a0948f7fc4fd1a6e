package export

import (
	"encoding/csv"
	"io"
	"slices"
	"strings"
	"unicode"
)

// CSV writes rows that a spreadsheet will not take for formulas.
type CSV struct {
	out     *csv.Writer
	numbers []bool
}

// NewCSV writes the header. Numbers says which columns hold numbers, whose signs are harmless.
func NewCSV(out io.Writer, names []string, numbers []bool) (*CSV, error) {
	c := &CSV{csv.NewWriter(out), make([]bool, len(names))}
	err := c.Row(slices.Clone(names))
	c.numbers = numbers
	return c, err
}

// Row writes the cells, and may change them.
func (c *CSV) Row(cells []string) error {
	for i, cell := range cells {
		if !c.numbers[i] && isFormula(cell) {
			cells[i] = "'" + cell
		}
	}
	return c.out.Write(cells)
}

// isFormula also knows the full-width signs, which spreadsheets accept in East Asian locales.
func isFormula(cell string) bool {
	for _, r := range cell {
		switch {
		case r == ' ':
		case unicode.IsLetter(r), unicode.IsDigit(r):
			return false
		default:
			return unicode.IsSpace(r) || unicode.IsControl(r) || strings.ContainsRune("=+-@＝＋－＠", r)
		}
	}
	return false
}

// Flush writes out what is buffered.
func (c *CSV) Flush() error {
	c.out.Flush()
	return c.out.Error()
}
