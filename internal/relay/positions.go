package relay

import (
	"cmp"
	"crypto/sha256"
	"encoding/hex"
	"strings"

	"github.com/auditlake/auditlake/internal/ledger"
)

// The names of the positions that auditlake itself keeps for an origin.
const (
	// SQLite and Gateway hold a follower's marks, with commas between: a table's name, a space, and a row.
	SQLite  = "sqlite"
	Gateway = "gateway"
	// Handover holds which rows of a follower's source belong to earlier origins.
	Handover = "auditlake.handover"
	// LeasePrefix, with the id of a writer that queues records, holds the time by which that will be heard from again.
	LeasePrefix = "auditlake.writer."
)

// Digest returns a short hash of the texts.
func Digest(texts ...string) string {
	sum := sha256.Sum256([]byte(strings.Join(texts, "\x00")))
	return hex.EncodeToString(sum[:8])
}

// PositionKey returns the name under which the ledger keeps an origin's position.
func PositionKey(origin, name string) string { return name + ":" + Digest(origin) }

// IsFollowed reports whether a follower has mirrored a gateway under an origin.
func IsFollowed(v *ledger.View, origin string) bool {
	return v.Positions[PositionKey(origin, SQLite)] != "" || v.Positions[PositionKey(origin, Gateway)] != ""
}

// PositionsOf returns those of an origin, by name, from positions by [PositionKey].
func PositionsOf(all map[string]string, origin string) map[string]string {
	own, suffix := map[string]string{}, PositionKey(origin, "")
	for key, value := range all {
		if name, found := strings.CutSuffix(key, suffix); found {
			own[name] = value
		}
	}
	return own
}

// Position returns an origin's position, or else the one of that name that format 1 kept for all origins.
func Position(v *ledger.View, origin, name string) string {
	return cmp.Or(v.Positions[PositionKey(origin, name)], v.Positions[name])
}
