package follow

import (
	"math"

	"github.com/auditlake/auditlake/schema"
)

// endQueries each ask when the gateway stopped, or will be overdue. The first that has an answer counts.
var endQueries = []string{
	// A running gateway renews this lease every 30 seconds, for five minutes. A crash leaves it, and a clean stop removes it.
	"SELECT expires_at FROM state_leases WHERE scope = 'gateway-owner' AND lease_key = 'global'",
	// A clean stop completes the row of its boot. That tells it from a version that takes no lease.
	"SELECT completed_at_ms FROM gateway_boot_lifecycle ORDER BY rowid DESC LIMIT 1",
}

// livesUntil takes a gateway that leaves no word of itself for one that runs.
func (c *connection) livesUntil() (end schema.Millis) {
	for _, query := range endQueries {
		if c.db.QueryRow(query).Scan(&end) == nil { // it fails if the table, the row or the value is missing
			return end
		}
	}
	return math.MaxInt64
}
