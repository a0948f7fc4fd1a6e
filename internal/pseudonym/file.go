package pseudonym

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"github.com/gofrs/flock"

	"github.com/auditlake/auditlake/internal/objstore"
)

// File is the path of a key file. Its errors leave the path out, since they reach logs and clients.
type File string

// Find returns the keys in text, or if that is empty, those that read gets from the key file: see [Locate].
func Find(text, store, path string, read func(File) (Ring, error)) (Ring, error) {
	if text != "" {
		ring, err := Parse(text)
		if err != nil {
			return nil, fmt.Errorf("read the pseudonym key: %w", err)
		}
		return ring, nil
	}
	file, err := Locate(store, path)
	if err != nil {
		return nil, err
	}
	return read(file)
}

// Locate returns the key file of a store. That is path if it is set; else
// <folder>.key beside a folder, or a file in the user's configuration folder
// for a bucket. It refuses a file inside the ledger.
func Locate(store, path string) (File, error) {
	switch inFolder := store != "" && !objstore.IsS3(store); {
	case inFolder:
		return locateBeside(store, path)
	case path != "":
		return File(path), nil
	}
	config, err := os.UserConfigDir()
	if err != nil || store == "" {
		return "", errors.New("the key has no default place here: set AUDITLAKE_KEY_FILE or AUDITLAKE_KEY")
	}
	name := sha256.Sum256([]byte(strings.Trim(store[len("s3://"):], "/")))
	return File(filepath.Join(config, "auditlake", fmt.Sprintf("%x.key", name[:8]))), nil
}

func locateBeside(folder, path string) (File, error) {
	folder, err := filepath.Abs(folder)
	if err != nil {
		return "", err
	}
	if path == "" {
		path = folder + ".key"
	}
	if path, err = filepath.Abs(path); err != nil {
		return "", err
	}
	if within, err := filepath.Rel(resolve(folder), resolve(path)); err == nil && filepath.IsLocal(within) {
		return "", errors.New("the key file is inside the ledger, whose readers could then undo its pseudonyms: keep it elsewhere")
	}
	return File(path), nil
}

// resolve follows the symbolic links in as much of a path as exists.
func resolve(path string) string {
	if resolved, err := filepath.EvalSymlinks(path); err == nil {
		return resolved
	}
	if parent := filepath.Dir(path); parent != path {
		return filepath.Join(resolve(parent), filepath.Base(path))
	}
	return path
}

// Load reads the file. If there is none, its error wraps [fs.ErrNotExist].
func (f File) Load() (Ring, error) {
	text, err := os.ReadFile(string(f))
	if err != nil {
		return nil, fileError("read", err)
	}
	ring, err := Parse(string(text))
	return ring, fileError("read", err)
}

// LoadOrCreate reads the file, first making it with the provisional key or a new one if there is none.
// Processes that race get the same key.
func (f File) LoadOrCreate() (Ring, error) {
	if _, err := f.Load(); errors.Is(err, fs.ErrNotExist) {
		ring, err := f.provisional().Load()
		if err != nil {
			ring = Ring{Generate()}
		}
		// A hard link, unlike a rename, fails when its name is taken.
		if err := f.write(ring, os.Link); err != nil && !errors.Is(err, fs.ErrExist) {
			return nil, fileError("create", err)
		}
	}
	return f.LoadFinal("")
}

// LoadOrPropose is for a writer that cannot yet ask its ledger whether that has a key. If there is no file, it
// returns a provisional key. That is kept beside the file, where nobody takes it for the ledger's, and outlasts a restart.
func (f File) LoadOrPropose() (Ring, error) {
	if ring, err := f.Load(); !errors.Is(err, fs.ErrNotExist) {
		return ring, err
	}
	proposed, proposeErr := f.provisional().LoadOrCreate()
	if ring, err := f.Load(); !errors.Is(err, fs.ErrNotExist) { // another process has made it meanwhile
		return ring, err
	}
	return proposed, proposeErr
}

// LoadFinal reads the file once the ledger's key is known. A provisional key is removed, unless it has become that one.
func (f File) LoadFinal(ledgerKey string) (Ring, error) {
	if ring, _ := f.provisional().Load(); ring.Find(ledgerKey) != nil {
		return f.LoadOrCreate()
	}
	_ = os.Remove(string(f.provisional())) // there seldom is one, and one that stays is not used
	return f.Load()
}

func (f File) provisional() File { return f + ".provisional" }

// Rotate puts a new key first in the file, and returns the keys. Writers go on with the key that the ledger names.
func (f File) Rotate() (Ring, error) {
	f = File(resolve(string(f)))
	lock := flock.New(string(f) + ".lock")
	if err := lock.Lock(); err != nil {
		return nil, fileError("lock", err)
	}
	defer lock.Close()
	ring, err := f.Load()
	if err != nil {
		return nil, err
	}
	ring = append(Ring{Generate()}, ring...)
	return ring, fileError("replace", f.write(ring, os.Rename))
}

// write makes the file whole and durable under another name before it installs it, with mode 0600.
func (f File) write(ring Ring, install func(from, to string) error) error {
	folder := filepath.Dir(string(f))
	if err := os.MkdirAll(folder, 0o700); err != nil {
		return err
	}
	scratch, err := os.CreateTemp(folder, ".key-*")
	if err != nil {
		return err
	}
	defer os.Remove(scratch.Name())
	defer scratch.Close()
	if _, err := scratch.WriteString(ring.Text()); err != nil {
		return err
	}
	if err := scratch.Sync(); err != nil {
		return err
	}
	if err := install(scratch.Name(), string(f)); err != nil {
		return err
	}
	parent, err := os.Open(folder) //nolint:gosec // the user chooses where the key is
	if err != nil {
		return err
	}
	defer parent.Close()
	return parent.Sync()
}

func fileError(verb string, err error) error {
	if err == nil {
		return nil
	}
	if cause := errors.Unwrap(err); cause != nil {
		err = cause
	}
	return fmt.Errorf("%s the key file: %w", verb, err)
}
