package follow

import (
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"maps"
	"slices"
	"strings"
)

// mark is the last row of a table that needs no further look. A number alone
// would not do: rowids are reused, and a new database counts from 1 again.
type mark struct {
	row int64
	// id is the digest of the row's id, or gone.
	id string
}

// gone stands for a row that the source had deleted when the mark was set.
const gone = "-"

func markOf(row int64, id string) mark { return mark{row, digest(id)} }

func digest(text string) string {
	sum := sha256.Sum256([]byte(text))
	return hex.EncodeToString(sum[:8])
}

// marks holds the mark of each table or method of a source.
type marks map[string]mark

const markFormat = "%s %d %s"

// String returns the form that is stored in the ledger.
func (m marks) String() string {
	var entries []string
	for _, name := range slices.Sorted(maps.Keys(m)) {
		entries = append(entries, fmt.Sprintf(markFormat, name, m[name].row, m[name].id))
	}
	return strings.Join(entries, ",")
}

// parseMarks leaves out an entry that it cannot read, whose table is then read from its start.
func parseMarks(text string) marks {
	parsed := marks{}
	for entry := range strings.SplitSeq(text, ",") {
		var name string
		var m mark
		if _, err := fmt.Sscanf(entry, markFormat, &name, &m.row, &m.id); err == nil {
			parsed[name] = m
		}
	}
	return parsed
}
