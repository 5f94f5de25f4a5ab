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
	"io/fs"
	"log/slog"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"

	"tideline/cache/internal/disk"
	"tideline/cache/internal/kv"
	"tideline/cache/internal/tree"
	"tideline/internal/fault"
)

// FormatVersion numbers the layout of the data folder and of backups.
const FormatVersion = 1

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
	sweptKey      = "m/swept" // present only while closed, and if no chunk is left over
)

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
	lastChunk       atomic.Uint64
	closing         sync.Once

	// committing orders the writes that change which tables and versions exist.
	committing sync.Mutex
	// upkeep lets one Collect or Tidy free chunks at a time.
	upkeep sync.Mutex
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
	lock, err := disk.Lock(dir)
	if err != nil {
		return nil, err
	}
	s := &Store{
		dir: dir, lock: lock, log: cmp.Or(o.Logger, slog.New(slog.DiscardHandler)),
		guard:  &disk.Guard{Dir: dir, Reserve: max(cmp.Or(o.MinFreeBytes, 256<<20), disk.Floor*3/2), Free: free, Log: o.Logger},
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
	if err := s.start(); err != nil {
		_ = s.release() // err is the one to tell
		return nil, err
	}
	return s, nil
}

func (s *Store) start() (err error) {
	if err := s.guard.Room(0); err != nil {
		return err
	}
	if err := checkFormat(s.dir); err != nil {
		return err
	}
	if s.records, err = kv.Open(filepath.Join(s.dir, recordsDir), kv.Records, s.guard, s.log); err != nil {
		return err
	}
	if s.chunks, err = kv.Open(filepath.Join(s.dir, chunksDir), kv.Chunks, s.guard, s.log); err != nil {
		return err
	}
	if err := errors.Join(os.MkdirAll(filepath.Join(s.dir, spoolsDir), 0o700), disk.SyncDir(s.dir)); err != nil {
		return disk.Failed("preparing the data folder", err)
	}
	_, swept, err := s.records.Get([]byte(sweptKey))
	if err != nil {
		return err
	}
	// Each start numbers its chunks in a range of its own, so no id is ever reused.
	starts, err := s.count(startsKey, kv.Delete([]byte(sweptKey), 0))
	s.lastChunk.Store(starts << 40)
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

// checkFormat refuses a folder that this release cannot read, and stamps a new one.
func checkFormat(dir string) error {
	text, err := os.ReadFile(filepath.Join(dir, formatFile))
	if errors.Is(err, fs.ErrNotExist) {
		if !holdsData(dir) {
			return stampFormat(dir)
		}
	} else if err != nil {
		return disk.Failed("reading the data folder's format", err)
	}
	format, err := strconv.Atoi(strings.TrimSpace(string(text)))
	if err != nil || format < 1 {
		return fault.New(fault.StorageError, "%s has no readable %q file, so it is damaged, half restored or not a data folder", dir, formatFile).
			WithHint("Choose another folder with --data, or restore a backup into an empty one.")
	}
	return refuseNewer("the data folder "+dir, format)
}

func stampFormat(dir string) error {
	return disk.Failed("stamping the data folder", disk.WriteFile(filepath.Join(dir, formatFile), []byte(strconv.Itoa(FormatVersion)+"\n")))
}

func refuseNewer(what string, format int) error {
	if format <= FormatVersion {
		return nil
	}
	return fault.New(fault.StorageError, "%s has format %d, which is newer than this release's format %d", what, format, FormatVersion).
		WithHint("Nothing was changed. Upgrade Tideline to the release that wrote it, or a later one.")
}

func holdsData(dir string) bool {
	for _, name := range []string{formatFile, recordsDir, chunksDir} {
		if _, err := os.Lstat(filepath.Join(dir, name)); err == nil {
			return true
		}
	}
	return false
}

// Close releases the folder. Whatever needs the disk fails after it.
func (s *Store) Close() (err error) {
	s.closing.Do(func() {
		s.upkeep.Lock()
		defer s.upkeep.Unlock()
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

// MemoryBytes is what the decoded chunks and rendered rows take now.
func (s *Store) MemoryBytes() int64 { return s.pool.Bytes() }
