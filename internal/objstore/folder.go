package objstore

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/gofrs/flock"
)

// Scratch is where a [Folder] writes an object before giving it its name. A
// crash can leave a file there, which is listed so that maintenance can remove it.
// Maintenance removes whatever is under this name, so it must be one that nobody else uses.
const Scratch = ".auditlake-tmp/"

const swapLock = ".lock"

// Folder is a [Store] in a local folder, on a file system that has hard links.
type Folder string

// File implements [Store].
func (f Folder) File(key string) string { return filepath.Join(string(f), filepath.FromSlash(key)) }

// Get implements [Store].
func (f Folder) Get(ctx context.Context, key string) ([]byte, error) {
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	data, err := os.ReadFile(f.File(key))
	if errors.Is(err, fs.ErrNotExist) {
		return nil, ErrNotFound
	}
	return data, folderError("read", key, err)
}

// Create implements [Store]. A hard link, unlike a rename, fails when its name is taken.
func (f Folder) Create(ctx context.Context, key string, data []byte) error {
	err := fs.ErrExist
	if _, absent := os.Lstat(f.File(key)); absent != nil { // a lost race then writes nothing, also on a full disk
		err = f.install(ctx, key, data, os.Link)
	}
	if errors.Is(err, fs.ErrExist) {
		// The caller will rely on the winner's object, which may not be synced yet.
		if err = syncFolder(filepath.Dir(f.File(key))); err == nil {
			return ErrExists
		}
	}
	return folderError("create", key, err)
}

// Swap implements [Store].
func (f Folder) Swap(ctx context.Context, key string, old, data []byte) error {
	lock := flock.New(f.File(swapLock))
	if _, err := lock.TryLockContext(ctx, 5*time.Millisecond); err != nil {
		return folderError("lock", key, err)
	}
	defer lock.Close()
	current, err := f.Get(ctx, key)
	if err != nil {
		return err
	}
	if !bytes.Equal(current, old) {
		return ErrChanged
	}
	return folderError("replace", key, f.install(ctx, key, data, os.Rename))
}

// install makes the bytes durable under a scratch name, and then the name that place gives them.
func (f Folder) install(ctx context.Context, key string, data []byte, place func(scratch, name string) error) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	if err := makeFolder(f.File(Scratch)); err != nil {
		return err
	}
	scratch, err := os.CreateTemp(f.File(Scratch), "")
	if err != nil {
		return err
	}
	defer os.Remove(scratch.Name())
	_, err = scratch.Write(data)
	if err := errors.Join(err, scratch.Chmod(0o640), scratch.Sync(), scratch.Close()); err != nil {
		return err
	}
	name := f.File(key)
	if err := makeFolder(filepath.Dir(name)); err != nil {
		return err
	}
	if err := place(scratch.Name(), name); err != nil {
		return err
	}
	return syncFolder(filepath.Dir(name))
}

// List implements [Store].
func (f Folder) List(ctx context.Context, folder, after string, limit int) ([]Object, error) {
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	entries, err := os.ReadDir(f.File(folder))
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, folderError("list", cmp.Or(folder, "the store"), err)
	}
	keyOf := func(entry fs.DirEntry) string {
		if entry.IsDir() {
			return folder + entry.Name() + "/"
		}
		return folder + entry.Name()
	}
	slices.SortFunc(entries, func(a, b fs.DirEntry) int { return strings.Compare(keyOf(a), keyOf(b)) })
	var objects []Object
	for _, entry := range entries {
		switch key := keyOf(entry); {
		case limit > 0 && len(objects) == limit:
			return objects, nil
		case key == swapLock || key == "lost+found/":
		case entry.IsDir():
			inner, err := f.List(ctx, key, after, max(0, limit-len(objects)))
			if err != nil {
				return nil, err
			}
			objects = append(objects, inner...)
		case key > after:
			if info, err := entry.Info(); err == nil {
				objects = append(objects, Object{key, info.Size(), info.ModTime(), time.Since(info.ModTime())})
			} else if !errors.Is(err, fs.ErrNotExist) {
				return nil, folderError("list", key, err)
			}
		}
	}
	return objects, nil
}

// Delete implements [Store].
func (f Folder) Delete(ctx context.Context, key string) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	if err := os.Remove(f.File(key)); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return folderError("delete", key, err)
	}
	if strings.Count(key, "/") > 1 {
		_ = os.Remove(f.File(path.Dir(key))) // a partition's folder goes with its last file
	}
	return nil
}

// Time implements [Store]. A folder has no clock of its own.
func (Folder) Time() time.Time { return time.Time{} }

// makeFolder is os.MkdirAll that also makes each new name durable.
func makeFolder(name string) error {
	err := os.Mkdir(name, 0o750)
	if parent := filepath.Dir(name); errors.Is(err, fs.ErrNotExist) && parent != name {
		if err = makeFolder(parent); err == nil {
			err = os.Mkdir(name, 0o750)
		}
	}
	if errors.Is(err, fs.ErrExist) {
		return nil
	} else if err != nil {
		return err
	}
	return syncFolder(filepath.Dir(name))
}

func syncFolder(name string) error {
	folder, err := os.Open(name) //nolint:gosec // the operator chose the store
	if err != nil {
		return err
	}
	return errors.Join(folder.Sync(), folder.Close())
}

// IsFull reports whether a write failed because the store's disk has no room.
func IsFull(err error) bool { return errors.Is(err, syscall.ENOSPC) || errors.Is(err, syscall.EDQUOT) }

// folderError names the key and leaves out the local path, which must not reach logs or clients.
func folderError(verb, key string, err error) error {
	if err == nil {
		return nil
	}
	errno, _ := errors.AsType[syscall.Errno](err)
	switch {
	case errno == 0:
	case IsFull(errno):
		err = fmt.Errorf("%w: free some space on the store's disk, then try again", errno)
	case errno == syscall.ENOTDIR:
		err = fmt.Errorf("%w: the store must be a folder", errno)
	case errno == syscall.EROFS || errors.Is(errno, fs.ErrPermission):
		err = fmt.Errorf("%w (%w): check the owner and mode of the store's folder", ErrDenied, errno)
	default:
		err = errno
	}
	return fmt.Errorf("%s %s: %w", verb, key, err)
}
