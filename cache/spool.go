package cache

import (
	"path/filepath"

	"tideline/cache/internal/spool"
)

// Spool sorts any number of records in bounded memory: Add them, and read them
// with Sorted. Mark makes those so far durable, and Rewind goes back to a mark.
// Close keeps the file, and Discard removes it.
type Spool = spool.Spool

// SortedIter reads a Spool in order of key, and equal keys in order of arrival.
type SortedIter = spool.Iter

// ErrNoSpool means that a spool cannot be resumed from the mark given.
var ErrNoSpool = spool.ErrGone

// Spool starts an empty spool if resumeAt is 0, and else resumes one from a
// mark. One named "" is temporary. A small one touches no disk until it is marked.
func (s *Store) Spool(name string, resumeAt int64) (*Spool, error) {
	return spool.Open(s.spools(), name, resumeAt, spool.BufferBytes, s.guard)
}

// TempSpool starts a temporary spool in the version's store, for sorting its rows.
// The spool holds about four times bufferBytes in memory.
func (v *Version) TempSpool(bufferBytes int) (*Spool, error) {
	return spool.Open(v.store.spools(), "", 0, bufferBytes, v.store.guard)
}

// DiscardSpools removes the named spools that keep does not want.
func (s *Store) DiscardSpools(keep func(name string) bool) error {
	return spool.Discard(s.spools(), keep)
}

func (s *Store) spools() string { return filepath.Join(s.dir, spoolsDir) }
