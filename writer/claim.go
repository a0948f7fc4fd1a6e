package writer

import (
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"os"
	"path/filepath"
	"strconv"
	"strings"

	"github.com/gofrs/flock"

	"github.com/auditlake/auditlake/internal/objstore"
	"github.com/auditlake/auditlake/internal/relay"
	"github.com/auditlake/auditlake/internal/telemetry"
)

// claim is the local files by which a writer's successor learns how it ended:
//
//	ID.lock       is locked for as long as the process lives
//	ID.state      holds the count of drops that the ledger may lack, or unspooled if queued records are only in memory; then told, telling and boot
//	ID.N.records  with a spool, holds queued records from the Nth on, one a line after the id of its key
//
// The queue's lock guards a writer's own claim.
type claim struct {
	// folder is empty for a writer that has no place for a claim.
	folder, id string
	spools     bool
	log        *slog.Logger

	lock  *flock.Flock
	state *os.File
	// boot is the id of the boot whose memory may hold writes that the disk lacks, or synced.
	boot string
	// begun is set by the first attempt to make the files.
	begun bool
	// told is how many drops the ledger is known to count, and telling how many more are in a record that it may have stored.
	told, telling int64

	// added counts the records, and those up to unspooledTo may be in no segment.
	added, unspooledTo int64
	// segments holds the first record of each. The last one is open if file is set.
	segments []int64
	file     *os.File
	// torn says that the last write may have left half a line.
	torn bool
}

const (
	stateSuffix = ".state"
	unspooled   = -1
)

// newClaim makes no file. An id starts with a hash of the origin, and without a spool of the ledger too, so that a writer succeeds only its like.
func newClaim(config *Config) *claim {
	c := &claim{folder: config.Spool, id: relay.Digest(config.Origin) + "-" + rand.Text(), spools: config.Spool != "", log: config.Logger, boot: bootID()}
	location := config.Store + config.URL
	if c.spools || location == "" {
		return c
	}
	if config.Store != "" && !objstore.IsS3(location) {
		location, _ = filepath.Abs(location) // the store fails as well if there is no working folder
	}
	c.id = relay.Digest(location, config.Origin) + "-" + rand.Text()
	if cache, err := os.UserCacheDir(); err == nil { // a shared temporary folder would let other users forge claims
		c.folder = filepath.Join(cache, "auditlake", "writers")
	}
	return c
}

func (c *claim) path(suffix string) string { return filepath.Join(c.folder, c.id+suffix) }

func (c *claim) segment(first int64) string { return c.path(fmt.Sprintf(".%016d.records", first)) }

// begin takes the lock before it makes the state, so that no living writer is taken for ended.
func (c *claim) begin() (err error) {
	if c.begun = true; c.folder == "" {
		return nil
	} else if err := os.MkdirAll(c.folder, 0o700); err != nil {
		return err
	}
	c.lock = flock.New(c.path(".lock"))
	if err := c.lock.Lock(); err != nil {
		return err
	}
	c.state, err = os.OpenFile(c.path(stateSuffix), os.O_WRONLY|os.O_CREATE, 0o600)
	c.note(0)
	return err
}

// line returns what add takes for an entry. It needs no lock.
func (c *claim) line(e *entry) []byte {
	if !c.spools {
		return nil
	}
	return append(relay.AppendRecord(append(append(make([]byte, 0, 512), e.keyID...), ' '), e.Record), '\n')
}

// add notes a queued record. One that the disk has no room for stays in memory.
func (c *claim) add(line []byte) {
	if !c.begun {
		_ = c.begin() // the lease in the ledger tells the same, only later
	}
	if c.added++; !c.spools {
		return
	}
	var err error
	if c.file == nil {
		if c.file, err = os.OpenFile(c.segment(c.added), os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600); err == nil {
			c.segments = append(c.segments, c.added)
		}
	}
	if c.torn {
		line, c.torn = append([]byte("\n"), line...), false
	}
	if err == nil {
		_, err = c.file.Write(line)
	}
	if err != nil {
		if c.unspooledTo == 0 {
			c.log.Warn("the spool cannot be written, so a crash would lose queued records", "error", telemetry.Describe(err))
		}
		c.unspooledTo = c.added
		c.note(unspooled)
		c.torn = true
	}
}

// release deletes the segments whose records are all among the first settled.
func (c *claim) release(settled int64) {
	c.closeSegment()
	for len(c.segments) > 0 && (c.added <= settled || len(c.segments) > 1 && c.segments[1]-1 <= settled) {
		_ = os.Remove(c.segment(c.segments[0])) // whatever stays is sent again, as duplicates
		c.segments = c.segments[1:]
	}
	if c.unspooledTo <= settled {
		c.unspooledTo = 0
	}
}

func (c *claim) closeSegment() {
	if c.file != nil {
		_ = c.file.Close() // each write has reported its own error
		c.file = nil
	}
}

// note keeps the state true. It overwrites in place, which works on a full disk.
func (c *claim) note(drops int64) {
	if !c.spools || c.unspooledTo > 0 {
		drops = unspooled
	}
	c.write(drops)
}

func (c *claim) write(state int64) {
	if c.state != nil {
		_, _ = c.state.WriteAt(fmt.Appendf(nil, "%20d %20d %20d %-36s\n", state, c.told, c.telling, c.boot), 0) // a state that cannot be read counts as unspooled
	}
}

// end gives the claim up. If keep is set, the files stay for a successor.
func (c *claim) end(keep bool) {
	if c.closeSegment(); c.state != nil {
		_ = c.state.Close() // each write has been made
	}
	if c.lock == nil {
		return
	}
	if !keep {
		_ = errors.Join(os.Remove(c.path(stateSuffix)), os.Remove(c.path(".lock"))) // a successor tries again
	}
	_ = c.lock.Close()
}

// predecessors locks and returns the claims of the writers that have ended without removing theirs.
func (c *claim) predecessors() (ended []*claim) {
	files, _ := os.ReadDir(c.folder) // there is no folder before the first claim
	kin, _, _ := strings.Cut(c.id, "-")
	for _, file := range files {
		id, isState := strings.CutSuffix(file.Name(), stateSuffix)
		if !isState || id == c.id || !strings.HasPrefix(id, kin) {
			continue
		}
		other := &claim{folder: c.folder, id: id}
		other.lock = flock.New(other.path(".lock"))
		if locked, _ := other.lock.TryLock(); !locked {
			continue
		}
		if _, err := os.Stat(other.path(stateSuffix)); errors.Is(err, fs.ErrNotExist) { // it has just closed
			other.end(false)
			continue
		}
		for _, file := range files {
			if rest, own := strings.CutPrefix(file.Name(), id+"."); own {
				if first, _ := strconv.ParseInt(strings.TrimSuffix(rest, ".records"), 10, 64); first > 0 {
					other.segments = append(other.segments, first)
				}
			}
		}
		ended = append(ended, other)
	}
	return ended
}

// read returns a predecessor's count of drops, and whether it may have lost more than those.
func (c *claim) read() (drops int64, lossy bool) {
	text, _ := os.ReadFile(c.path(stateSuffix))
	_, err := fmt.Sscan(string(text), &drops, &c.told, &c.telling, &c.boot)
	if err != nil || drops == unspooled {
		c.telling = 0
		return 0, true
	}
	return drops, c.boot != synced && c.boot != bootID()
}
