// Package cache keeps versions of keyed rows, and the records about them, in Badger.
//
// A version is immutable. The next one is staged out of sight, sharing all that
// it does not change, and is published by the same small transaction that
// writes the records. The package knows nothing of definitions, engines or
// HTTP. docs/storage.md describes the bytes.
package cache

import (
	"cmp"
	"encoding/binary"
	"errors"
	"log/slog"
	"os"
	"sync"
	"sync/atomic"

	"tideline/cache/internal/disk"
	"tideline/cache/internal/kv"
	"tideline/cache/internal/tree"
)

// What the store keeps in the data folder.
const (
	formatFile = "format"
	recordsDir = "records"
	chunksDir  = "chunks"
	spoolsDir  = "spools"
)

// The keys of the records database.
const (
	recordPrefix  = "r"
	versionPrefix = "v"
	startsKey     = "m/starts"
	tablesKey     = "m/tables"
	identityKey   = "m/identity" // absent until the first restore or salvage
	sweptKey      = "m/swept"    // present only while closed, and if no chunk is left over
)

// chunkSerialBits is the part of a chunk id that counts within one start.
const chunkSerialBits = 40

// ErrDamaged matches an error for stored bytes that are missing or wrong. It does
// not match a failure that may pass, such as a lack of room or of file descriptors.
var ErrDamaged = disk.ErrDamaged

// DefaultMinFreeBytes is Options.MinFreeBytes unless that is set.
const DefaultMinFreeBytes = 256 << 20

// Options tune a store. The zero value is fit for use.
type Options struct {
	// ChunkCacheBytes bounds the decoded chunks and rendered rows in memory. 0 is 512 MiB.
	ChunkCacheBytes int64
	// MinFreeBytes is the disk space that rows must leave free. 0 is 256 MiB, and the least is 48 MiB.
	MinFreeBytes int64
	Logger       *slog.Logger
	// Fault, if set, is called before each durable step, and fails it by returning
	// an error. The steps are "spool write", "chunk write", "compaction",
	// "manifest", "commit" and "collection". Calls never overlap.
	Fault func(step string) error
}

// Store is an open data folder. It is safe for concurrent use.
type Store struct {
	dir             string
	lock            *os.File
	guard           *disk.Guard
	log             *slog.Logger
	records, chunks *kv.DB
	pool            *tree.Pool
	identity        uint64
	lastChunk       atomic.Uint64
	closing         sync.Once

	// committing orders the writes that change which tables and versions exist.
	committing sync.Mutex
	// collecting lets one Collect or Tidy free chunks at a time.
	collecting sync.Mutex
	// crashed is set until Tidy has looked for what an earlier process left.
	crashed atomic.Bool

	mu     sync.RWMutex
	tables map[TableID]*tableState
}

// Open opens the data folder, creating it if need be.
func Open(dir string, o Options) (*Store, error) { return open(dir, o, disk.Free) }

func open(dir string, o Options, free func(string) (int64, error)) (*Store, error) {
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return nil, disk.Failed("creating the data folder", err)
	}
	s, err := lockStore(dir, o, free)
	if err != nil {
		return nil, err
	}
	if err := s.start(); err != nil {
		_ = s.release() // err is the one to tell
		return nil, err
	}
	return s, nil
}

// lockStore takes the folder, and opens nothing in it.
func lockStore(dir string, o Options, free func(string) (int64, error)) (*Store, error) {
	lock, err := disk.Lock(dir)
	if err != nil {
		return nil, err
	}
	s := &Store{
		dir: dir, lock: lock, log: cmp.Or(o.Logger, slog.New(slog.DiscardHandler)),
		guard:  &disk.Guard{Dir: dir, Reserve: max(cmp.Or(o.MinFreeBytes, DefaultMinFreeBytes), disk.Floor*3/2), Free: free, Log: o.Logger},
		pool:   tree.NewPool(cmp.Or(o.ChunkCacheBytes, 512<<20)),
		tables: map[TableID]*tableState{},
	}
	if o.Fault != nil {
		var one sync.Mutex
		s.guard.Fault = func(step string) error {
			one.Lock()
			defer one.Unlock()
			return o.Fault(step)
		}
	}
	return s, nil
}

func (s *Store) start() error {
	if err := s.guard.Room(0); err != nil {
		return err
	}
	found, err := inspectFolder(s.dir)
	if err != nil {
		return err
	}
	if damage := found.damage(); len(damage) > 0 {
		return damagedFolder(s.dir, damage)
	}
	if err := s.openDatabases(found, ""); err != nil {
		return err
	}
	if unreadable, err := s.records.Unreadable(found.records); err != nil {
		return err
	} else if len(unreadable) > 0 {
		return damagedFolder(s.dir, []string{damagedRecord(unreadable[0])})
	}
	identity, _, err := s.records.Get([]byte(identityKey))
	if err != nil {
		return err
	}
	s.identity, _ = binary.Uvarint(identity)
	_, swept, err := s.records.Get([]byte(sweptKey))
	if err != nil {
		return err
	}
	// Each start numbers its chunks in a range of its own, so no id is ever reused.
	starts, err := s.count(startsKey, kv.Delete([]byte(sweptKey), 0))
	s.lastChunk.Store(starts << chunkSerialBits)
	s.crashed.Store(!swept && starts > 1)
	return err
}

// count adds one to a stored counter, in one transaction with also.
func (s *Store) count(key string, also ...kv.Op) (uint64, error) {
	s.committing.Lock()
	defer s.committing.Unlock()
	stored, _, err := s.records.Get([]byte(key))
	if err != nil {
		return 0, err
	}
	n, _ := binary.Uvarint(stored)
	return n + 1, s.records.Write(append(also, kv.Set([]byte(key), binary.AppendUvarint(nil, n+1))))
}

// Close releases the folder. Whatever needs the disk fails after it.
func (s *Store) Close() (err error) {
	s.closing.Do(func() {
		s.collecting.Lock()
		defer s.collecting.Unlock()
		// Once no chunk can be written, what is left over is known.
		err = s.chunks.Close()
		s.committing.Lock()
		defer s.committing.Unlock()
		if !s.crashed.Load() && len(s.tablesWhere((*tableState).unfinished)) == 0 {
			_ = s.records.Write([]kv.Op{kv.Set([]byte(sweptKey), nil)}) // without it the next start only looks again
		}
		err = errors.Join(err, s.release())
	})
	return err
}

func (s *Store) release() (err error) {
	for _, db := range []*kv.DB{s.chunks, s.records} {
		if db != nil {
			err = cmp.Or(err, db.Close())
		}
	}
	return errors.Join(err, s.lock.Close())
}

// Writable fails with the reason if rows cannot be stored now: the disk is nearly
// full or read-only, or a write has failed.
func (s *Store) Writable() error {
	return cmp.Or(s.records.Writable(), s.chunks.Writable(), s.guard.RoomForRows(0))
}

// MemoryBytes is what the decoded chunks and rendered rows take now.
func (s *Store) MemoryBytes() int64 { return s.pool.Bytes() }
