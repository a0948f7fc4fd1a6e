package filecache

import (
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"sync"

	"github.com/gofrs/flock"
)

const (
	folderPrefix = "auditlake-cache-"
	// lockName is a file that stays locked for as long as the folder's process lives.
	lockName = "lock"
)

// folder is a private folder under TMPDIR.
type folder struct {
	path string

	mu     sync.Mutex
	lock   *flock.Flock
	closed bool
}

func newFolder() *folder {
	parent, err := filepath.Abs(os.TempDir())
	if err != nil {
		parent = os.TempDir() // then create reports it
	}
	return &folder{path: filepath.Join(parent, folderPrefix+rand.Text())}
}

// create looks at the disk each time, since systems clear old temporary files from under a server.
func (f *folder) create() error {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.closed {
		return errors.New("the file cache is closed")
	}
	if err := os.Mkdir(f.path, 0o700); errors.Is(err, fs.ErrExist) {
		return nil
	} else if err != nil {
		return err
	}
	removeAbandoned(filepath.Dir(f.path))
	// The lock gets its name once it is held, so that no other process takes this folder for abandoned.
	// Where files cannot be locked, the folder has none, and is left alone.
	f.unlock()
	f.lock = flock.New(filepath.Join(f.path, "new-"+lockName))
	if locked, _ := f.lock.TryLock(); !locked {
		return nil
	}
	return os.Rename(f.lock.Path(), filepath.Join(f.path, lockName))
}

// removeAbandoned clears up after processes that were killed.
func removeAbandoned(parent string) {
	entries, _ := os.ReadDir(parent)
	for _, entry := range entries {
		if path := filepath.Join(parent, entry.Name()); entry.IsDir() && strings.HasPrefix(entry.Name(), folderPrefix) {
			lock := flock.New(filepath.Join(path, lockName), flock.SetFlag(os.O_RDWR))
			if abandoned, _ := lock.TryLock(); abandoned {
				_, _ = os.RemoveAll(path), lock.Close() // it may be another user's
			}
		}
	}
}

func (f *folder) unlock() {
	if f.lock != nil {
		_ = f.lock.Close()
	}
}

func (f *folder) remove() error {
	f.mu.Lock()
	defer f.mu.Unlock()
	defer f.unlock()
	if f.closed = true; f.lock == nil {
		return nil
	}
	err := os.RemoveAll(f.path)
	if err != nil {
		err = os.RemoveAll(f.path) // a fetch that nobody waits for may have just added its file
	}
	return explain(err)
}

// explain keeps local paths out of a server's log.
func explain(err error) error {
	if failure, ok := errors.AsType[*fs.PathError](err); ok {
		return fmt.Errorf("queries need a temporary folder with room for the files that they read; set TMPDIR to one: %w", failure.Err)
	}
	return err
}
