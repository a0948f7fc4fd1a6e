package follow_test

import (
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/auditlake/auditlake/schema"
)

func TestAFollowerLeavesSignsOnlyWhileTheDatabaseShowsItsGatewayRunning(t *testing.T) {
	r := newRig(t)
	r.signInterval = time.Millisecond
	db := r.database()
	db.Exec("CREATE TABLE state_leases (scope TEXT, lease_key TEXT, expires_at INTEGER)")
	db.Exec("CREATE TABLE gateway_boot_lifecycle (completed_at_ms INTEGER)")
	db.Exec("INSERT INTO state_leases VALUES ('another', 'global', 9e15)")
	heardAt := func() schema.Millis {
		v, err := r.ledger().View(t.Context())
		require.NoError(t, err)
		return v.Origins[""].HeardAt
	}
	boot := "INSERT INTO gateway_boot_lifecycle VALUES (NULL);"
	lease := "INSERT INTO state_leases VALUES ('gateway-owner', 'global', %d);"
	release := "DELETE FROM state_leases WHERE scope = 'gateway-owner';"
	follow := func(change string, alive bool) {
		t.Helper()
		db.Exec(change)
		before := heardAt()
		_, stop := r.run(r.open(db.Path))
		if alive {
			r.eventually("a sign", func() bool { return heardAt() > before })
		} else {
			time.Sleep(1200 * time.Millisecond) // longer than a writer waits before it asks again whether its gateway lives
		}
		stop()
		require.Equal(t, alive, heardAt() > before, change)
		r.clock.Advance(time.Hour)
	}
	follow(boot, true) // a version that takes no lease
	follow(fmt.Sprintf(lease, r.clock.Now().Add(5*time.Minute).UnixMilli()), true)
	follow("SELECT 'it has crashed'", false)
	follow(release+boot+fmt.Sprintf(lease, r.clock.Now().Add(5*time.Minute).UnixMilli()), true)
	follow(release+fmt.Sprintf("UPDATE gateway_boot_lifecycle SET completed_at_ms = %d WHERE rowid = 2", r.clock.Now().UnixMilli()), false)
}
