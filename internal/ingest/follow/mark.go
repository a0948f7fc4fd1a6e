package follow

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/auditlake/auditlake/internal/relay"
	"github.com/auditlake/auditlake/schema"
)

// mark is the row of a table up to which everything is mirrored. A number alone
// would not do: rowids are reused, and a new database counts from 1 again.
type mark struct {
	row int64
	// id is the digest of the row's id, or gone.
	id string
}

// gone stands for a row that the source had deleted when the mark was set.
const gone = "-"

func markOf(row int64, id string) mark { return mark{row, relay.Digest(id)} }

func (m mark) String() string { return fmt.Sprintf("%d %s", m.row, m.id) }

// marks holds the mark of each table or method of a source.
type marks map[string]mark

// Two more entries hold times in place of rows: the newest of the rows that were passed over as expired,
// and the oldest of those passed over as far in the future. A wrong retention or clock can cause either.
const (
	newestExpired = "expired"
	oldestFuture  = "future"
)

func (m marks) noteExpired(at schema.Millis) {
	m[newestExpired] = mark{max(m[newestExpired].row, int64(at)), gone}
}

func (m marks) noteFuture(at schema.Millis) {
	if oldest, noted := m[oldestFuture]; !noted || int64(at) < oldest.row {
		m[oldestFuture] = mark{int64(at), gone}
	}
}

// passedOverBetween reports whether a row that was passed over for its time may lie between the cutoff and now.
func (m marks) passedOverBetween(cutoff, now schema.Millis) bool {
	expired, anyExpired := m[newestExpired]
	future, anyFuture := m[oldestFuture]
	return anyExpired && expired.row >= int64(cutoff) || anyFuture && future.row <= int64(now)
}

// String returns the form that is stored in the ledger.
func (m marks) String() string {
	var entries []string
	for _, name := range slices.Sorted(maps.Keys(m)) {
		entries = append(entries, name+" "+m[name].String())
	}
	return strings.Join(entries, ",")
}

// parseMarks leaves out an entry that it cannot read, whose table is then read from its start.
func parseMarks(text string) marks {
	parsed := marks{}
	for entry := range strings.SplitSeq(text, ",") {
		var name string
		var m mark
		if _, err := fmt.Sscanf(entry, "%s %d %s", &name, &m.row, &m.id); err == nil {
			parsed[name] = m
		}
	}
	return parsed
}
