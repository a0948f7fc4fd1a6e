package writer

import (
	"errors"
	"io/fs"
	"os"
	"strings"
	"sync"
	"time"

	"github.com/auditlake/auditlake/internal/telemetry"
)

// What has been written to a spool outlives its process at once, and its host once it is synced.
// A sync takes milliseconds, which Record must not wait for, so it follows in the background.

// syncDelay is how long a record may wait for that sync to begin.
const syncDelay = time.Second

// synced takes the place of the boot id in the state of a claim that was synced as it ended.
const synced = "synced"

// bootID changes when the host starts again. It is empty on a system other than Linux.
var bootID = sync.OnceValue(func() string {
	id, _ := os.ReadFile("/proc/sys/kernel/random/boot_id")
	return strings.TrimSpace(string(id))
})

// syncFile is a variable so that a test can see what a power cut would leave.
var syncFile = (*os.File).Sync

// files returns the paths that sync has to cover: the segments, the state, and the folder that names them.
func (c *claim) files() (paths []string) {
	for _, first := range c.segments {
		paths = append(paths, c.segment(first))
	}
	return append(paths, c.path(stateSuffix), c.folder)
}

// syncAll needs no lock. It passes over a segment that has been committed meanwhile.
func syncAll(paths []string) (err error) {
	for _, path := range paths {
		file, failure := os.Open(path) //nolint:gosec // the user chooses where the spool is
		if failure == nil {
			failure = errors.Join(syncFile(file), file.Close())
		}
		if !errors.Is(failure, fs.ErrNotExist) {
			err = errors.Join(err, failure)
		}
	}
	return err
}

// syncSoon is called with the lock held, after a write to the spool.
func (q *queue) syncSoon() {
	if q.claim.spools && q.nextSync == nil {
		q.nextSync = time.AfterFunc(syncDelay, q.sync)
	}
}

func (q *queue) sync() {
	q.syncing.Lock()
	defer q.syncing.Unlock()
	q.mu.Lock()
	paths, needed := q.claim.files(), len(q.recorded) > 0 || q.drops > 0
	q.nextSync = nil
	q.mu.Unlock()
	if !needed {
		return
	}
	err := syncAll(paths)
	if err != nil && !q.syncFailed {
		q.claim.log.Warn("the spool cannot be synced, so a power cut would lose queued records", "error", telemetry.Describe(err))
	}
	q.syncFailed = err != nil
}
