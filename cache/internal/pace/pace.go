// Package pace keeps a core free for readers while rows are being written. Go
// looks for new requests only every 10 ms once all its cores are busy, so a
// refresh that takes them all delays reads by that much. Cores belong to the
// process, and so does this package's state.
package pace

import (
	"runtime"
	"sync/atomic"
	"time"
)

// lull is how long after a read the writers may have every core again.
const lull = 50 * time.Millisecond

var (
	began = time.Now()
	// read is set by readers and cleared by writers, so that only writers pay for the clock.
	read       atomic.Bool
	quietAfter atomic.Int64 // since began
)

// NoteRead says that a client is reading.
func NoteRead() {
	if !read.Load() {
		read.Store(true)
	}
}

// MayHelp reports whether a writer that has so many goroutines helping it may
// hand work to one more. If not, it should do the work itself.
func MayHelp(helping int) bool {
	now := time.Since(began)
	if read.Swap(false) {
		quietAfter.Store(int64(now + lull))
	}
	const writerAndReaders = 2
	return int64(now) >= quietAfter.Load() || helping+writerAndReaders < runtime.GOMAXPROCS(0)
}
