// Package disk guards the data folder: its lock, its free room, and the errors
// that tell a user about either. It knows nothing of what is stored.
package disk

import (
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"os"
	"path/filepath"
	"syscall"

	"golang.org/x/sys/unix"

	"tideline/internal/fault"
)

// Floor is the room that Badger needs to flush and compact. Badger writes
// through memory maps, so on a full disk it dies where others get an error.
const Floor = 32 << 20

// Guard is asked before each write.
type Guard struct {
	Dir string
	// Reserve is the room that rows must leave free, so that records can still be written.
	Reserve int64
	// Free measures the room left on Dir's disk.
	Free func(dir string) (int64, error)
	// Log, if set, is told of each step when debugging.
	Log *slog.Logger
	// Fault, if set, may fail a step.
	Fault func(step string) error
}

// Step announces a durable step.
func (g *Guard) Step(step string) error {
	if g.Log != nil {
		g.Log.Debug("writing", "step", step)
	}
	if g.Fault == nil {
		return nil
	}
	return Failed(step, g.Fault(step))
}

// RoomForRows fails unless size more bytes would leave the reserve.
func (g *Guard) RoomForRows(size int) error { return g.room(int64(size), g.Reserve) }

// Room fails unless size more bytes would leave the floor.
func (g *Guard) Room(size int) error { return g.room(int64(size), Floor) }

func (g *Guard) room(size, spare int64) error {
	free, err := g.Free(g.Dir)
	if err != nil {
		return Failed("measuring free space", err)
	}
	if free-size >= spare {
		return nil
	}
	return fault.New(fault.StorageError, "the data folder's disk is nearly full: %d MiB are free, and %d MiB must stay free", free>>20, spare>>20).
		WithHint("Nothing was changed. Make room on that disk, or keep fewer rows or snapshots, and try again.")
}

// Writable fails if files cannot be created in dir, as after a remount as read-only.
func Writable(dir string) error {
	if err := unix.Access(dir, unix.W_OK); err != nil {
		return fault.New(fault.StorageError, "the folder %s cannot be written: %v", dir, err).
			WithHint("Nothing was changed. Check the disk, how it is mounted, and the folder's permissions.")
	}
	return nil
}

// Free is the room that an ordinary user has left on dir's disk.
func Free(dir string) (int64, error) {
	var stat syscall.Statfs_t
	if err := syscall.Statfs(dir, &stat); err != nil {
		return 0, err
	}
	return int64(stat.Bavail) * int64(stat.Bsize), nil //nolint:unconvert // the types differ by system
}

// Lock takes the folder until the result is closed or the process ends.
func Lock(dir string) (*os.File, error) {
	f, err := os.Open(dir)
	if err != nil {
		return nil, Failed("opening the data folder", err)
	}
	if err = syscall.Flock(int(f.Fd()), syscall.LOCK_EX|syscall.LOCK_NB); err == nil {
		return f, nil
	}
	f.Close()
	if errors.Is(err, syscall.EWOULDBLOCK) {
		return nil, fault.New(fault.StorageError, "the data folder %s is in use by another Tideline process", dir).
			WithHint("Stop that process, or choose another folder with --data.")
	}
	return nil, Failed("locking the data folder", err)
}

// SyncDir makes the names in a folder durable.
func SyncDir(dir string) error {
	f, err := os.Open(dir)
	if err != nil {
		return err
	}
	defer f.Close()
	return f.Sync()
}

// WriteFile replaces a file in one durable step.
func WriteFile(path string, content []byte) error {
	f, err := os.OpenFile(path+".new", os.O_WRONLY|os.O_CREATE|os.O_TRUNC, 0o600)
	if err != nil {
		return err
	}
	_, err = f.Write(content)
	if err = errors.Join(err, f.Sync(), f.Close()); err == nil {
		err = os.Rename(f.Name(), path)
	}
	if err != nil {
		os.Remove(f.Name())
		return err
	}
	return SyncDir(filepath.Dir(path))
}

// InheritOwner gives all that is under path the owner of the folder like. It
// acts only for root, whose files the folder's owner could not read.
func InheritOwner(path, like string) error {
	var owner unix.Stat_t
	if err := unix.Stat(like, &owner); err != nil || os.Geteuid() != 0 || owner.Uid == 0 {
		return err
	}
	return filepath.WalkDir(path, func(name string, _ fs.DirEntry, err error) error {
		if err != nil {
			return err
		}
		return os.Lchown(name, int(owner.Uid), int(owner.Gid))
	})
}

// failure is a storage_error that still matches its cause.
type failure struct {
	shown *fault.Error
	cause error
}

func (f failure) Error() string   { return f.shown.Error() }
func (f failure) Unwrap() []error { return []error{f.shown, f.cause} }

// Failed turns an error of the system into a storage_error. It keeps nil, and
// errors that already have a code.
func Failed(doing string, err error) error {
	if _, coded := errors.AsType[*fault.Error](err); coded || err == nil {
		return err
	}
	return failure{cause: err, shown: fault.New(fault.StorageError, "storage failed (%s): %v", doing, err).
		WithHint("Check the data folder's disk, free space and permissions, and try again.")}
}

// ErrDamaged is the cause of every error from Damaged.
var ErrDamaged = errors.New("cache: stored bytes are damaged")

// Damaged reports stored bytes that are missing or are not those written.
func Damaged(format string, args ...any) error {
	return failure{cause: ErrDamaged, shown: fault.New(fault.StorageError, "the cache is damaged: %s", fmt.Sprintf(format, args...)).
		WithHint("Rebuild the API (tideline rebuild NAME), or restore a backup (tideline restore FILE).")}
}
