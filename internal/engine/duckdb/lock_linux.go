//go:build cgo

package duckdb

import (
	"errors"
	"os"

	"golang.org/x/sys/unix"
)

// lockShared keeps writers out until file is closed, and reports false if one is
// in. DuckDB's own lock belongs to the process, so the first of two queries to
// finish would drop it for both.
func lockShared(file *os.File) bool {
	err := unix.FcntlFlock(file.Fd(), unix.F_OFD_SETLK, &unix.Flock_t{Type: unix.F_RDLCK})
	return !errors.Is(err, unix.EAGAIN) && !errors.Is(err, unix.EACCES)
}
