// Package kv is Badger made safe for the cache: synced atomic writes that check
// for room first, checksummed values, reads that never wait for a sync, and
// space that can be given back. It does not know what keys and values mean.
package kv

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"log/slog"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/dgraph-io/badger/v4"
	"github.com/dgraph-io/badger/v4/options"

	"tideline/cache/internal/disk"
	"tideline/internal/fault"
)

// Profile tunes a database to what it holds.
type Profile struct {
	memTable int64
	inline   int // values this long or longer go to the value log
}

var (
	// Records keeps values in the tree: Badger cuts a value log short at its
	// first bad entry, which would lose the good records after it.
	Records = Profile{memTable: 16 << 20, inline: 128 << 10}
	// Chunks keeps values in the value log, so that compactions move only keys.
	Chunks = Profile{memTable: 4 << 20, inline: 256}
)

const (
	// The log file being written cannot be collected, so its size bounds the waste.
	logFileBytes = 8 << 20
	// MaxValue is the longest value.
	MaxValue = logFileBytes - 1<<17
	// BatchOps is the count at which to cut a long series of writes.
	BatchOps = 1000
	// BatchBytes is the size at which to cut one.
	BatchBytes = 2 << 20
)

var errClosed = fault.New(fault.StorageError, "the cache is closed").WithHint("The server is stopping. Try again once it is back.")

// DB is one Badger database. It sets Badger's timestamps itself, because in
// Badger's own scheme a read waits for every commit that is being synced.
type DB struct {
	badger  *badger.DB
	dir     string
	profile Profile
	guard   *disk.Guard

	// gate is shared by every use of Badger, and held alone to unmap or remap its files.
	gate   sync.RWMutex
	closed bool

	writing sync.Mutex
	broken  atomic.Pointer[error]
	// waste estimates the bytes that Reclaim could give back.
	waste      atomic.Int64
	reclaiming sync.Mutex
	reclaimed  bool

	clock   sync.Mutex
	now     uint64
	readers map[uint64]int
}

// Open opens or creates a database. The caller holds the folder's lock.
func Open(dir string, profile Profile, guard *disk.Guard, log *slog.Logger) (*DB, error) {
	if err := removeEmptyLogs(dir); err != nil {
		return nil, disk.Failed("opening "+dir, err)
	}
	o := badger.DefaultOptions(dir).WithLogger(logger{log}).WithMetricsEnabled(false).
		WithSyncWrites(true).WithDetectConflicts(false).
		WithMemTableSize(profile.memTable).WithNumMemtables(2).WithNumCompactors(2).
		WithValueThreshold(int64(profile.inline)).WithValueLogFileSize(logFileBytes).
		WithCompression(options.None).WithBlockCacheSize(0).
		WithVerifyValueChecksum(true).WithChecksumVerificationMode(options.OnTableAndBlockRead).
		// With one level under level 0, a forced compaction brings each delete to its value.
		WithBaseLevelSize(256 << 20)
	b, err := openBadger(o)
	if err != nil {
		cause, _, _ := strings.Cut(err.Error(), "\n")
		return nil, fault.New(fault.StorageError, "%s cannot be opened: %s", dir, cause).
			WithHint("Check the folder's permissions. If it is damaged, restore a backup into an empty folder (tideline restore FILE).")
	}
	return &DB{badger: b, dir: dir, profile: profile, guard: guard, now: b.MaxVersion(), readers: map[uint64]int{}}, nil
}

func openBadger(o badger.Options) (b *badger.DB, err error) {
	defer func() {
		if p := recover(); p != nil { // Badger panics on some damaged tables
			err = fmt.Errorf("%v", p)
		}
	}()
	return badger.OpenManaged(o)
}

// removeEmptyLogs clears what a kill leaves while Badger makes or deletes a log.
func removeEmptyLogs(dir string) error {
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return err
	}
	entries, err := os.ReadDir(dir)
	for _, e := range entries {
		if ext := filepath.Ext(e.Name()); ext != ".mem" && ext != ".vlog" {
			continue
		}
		if info, statErr := e.Info(); statErr == nil && info.Size() == 0 {
			err = errors.Join(err, os.Remove(filepath.Join(dir, e.Name())))
		}
	}
	return err
}

// Close waits for the calls in progress. Later ones fail.
func (db *DB) Close() error {
	db.gate.Lock()
	defer db.gate.Unlock()
	if db.closed {
		return nil
	}
	db.closed = true
	// Closing flushes the memtable, which a full disk would make fatal. The log has it all.
	if err := db.guard.Room(-disk.Floor / 2); err != nil {
		return err
	}
	return disk.Failed("closing", db.badger.Close())
}

// Op sets or deletes one key.
type Op struct {
	key, sealed []byte
	frees       int64
}

// Set stores a copy of value.
func Set(key, value []byte) Op {
	sealed := append(make([]byte, 0, len(value)+crc32.Size), value...)
	return Op{key: key, sealed: binary.BigEndian.AppendUint32(sealed, checksum(key, value))}
}

// Delete removes a key whose value takes about size bytes.
func Delete(key []byte, size int64) Op { return Op{key: key, frees: size} }

// Size is about what the operation writes.
func (op Op) Size() int { return len(op.key) + len(op.sealed) + 32 }

var castagnoli = crc32.MakeTable(crc32.Castagnoli)

// checksum covers the key too, so that one value cannot pass for another.
func checksum(key, value []byte) uint32 {
	return crc32.Update(crc32.Checksum(key, castagnoli), castagnoli, value)
}

func unseal(key, sealed []byte) ([]byte, bool) {
	end := len(sealed) - crc32.Size
	if end < 0 || binary.BigEndian.Uint32(sealed[end:]) != checksum(key, sealed[:end]) {
		return nil, false
	}
	return sealed[:end:end], true
}

// Broken is the error of a commit that may or may not have reached the disk.
// Nothing more is written after one; the next start finds out which it was.
func (db *DB) Broken() error {
	if err := db.broken.Load(); err != nil {
		return *err
	}
	return nil
}

// Write applies all of ops or none, and syncs.
func (db *DB) Write(ops []Op) error {
	if len(ops) == 0 {
		return nil
	}
	db.writing.Lock()
	defer db.writing.Unlock()
	return db.write(ops)
}

// WriteAll applies any number of small ops, but not atomically.
func (db *DB) WriteAll(ops []Op) error {
	for ; len(ops) > BatchOps; ops = ops[BatchOps:] {
		if err := db.Write(ops[:BatchOps]); err != nil {
			return err
		}
	}
	return db.Write(ops)
}

func (db *DB) write(ops []Op) error {
	size, waste := 0, int64(0)
	for _, op := range ops {
		size += op.Size()
		waste += op.frees
		if len(op.sealed) < db.profile.inline {
			waste += int64(op.Size()) // the write-ahead log holds it until a flush
		}
	}
	if size > MaxValue { // Badger would grow the log's map under its readers
		db.gate.Lock()
		defer db.gate.Unlock()
	} else {
		db.gate.RLock()
		defer db.gate.RUnlock()
	}
	if db.closed {
		return errClosed
	}
	if err := db.Broken(); err != nil {
		return err
	}
	if err := db.guard.Room(size); err != nil {
		return err
	}
	if err := db.commit(ops); err != nil {
		return err
	}
	db.waste.Add(waste)
	if size >= BatchBytes/2 {
		db.unmap(ops)
	}
	return nil
}

func (db *DB) commit(ops []Op) error {
	txn := db.badger.NewTransactionAt(db.now, true)
	defer txn.Discard()
	for _, op := range ops {
		var err error
		switch {
		case len(op.sealed) > MaxValue:
			err = badger.ErrTxnTooBig
		case op.sealed == nil:
			err = txn.Delete(op.key)
		default:
			err = txn.Set(op.key, op.sealed)
		}
		if errors.Is(err, badger.ErrTxnTooBig) {
			return fault.New(fault.TooLarge, "the change is too large to store in one transaction").
				WithHint("Nothing was changed. Make it in smaller parts.")
		} else if err != nil {
			return disk.Failed("writing", err)
		}
	}
	if err := txn.CommitAt(db.now+1, nil); err != nil {
		err = fault.New(fault.StorageError, "a write to the data folder failed: %v", err).
			WithHint("Check the disk, then restart the server. Reads go on until then.")
		db.broken.Store(&err)
		return err
	}
	db.clock.Lock()
	db.now++
	oldest := db.now
	for at := range db.readers {
		oldest = min(oldest, at)
	}
	db.clock.Unlock()
	db.badger.SetDiscardTs(oldest)
	return nil
}

// logger passes on Badger's complaints, and its chatter only when debugging.
type logger struct{ to *slog.Logger }

func (l logger) Errorf(format string, args ...any)   { l.log(slog.LevelError, format, args) }
func (l logger) Warningf(format string, args ...any) { l.log(slog.LevelWarn, format, args) }
func (l logger) Infof(format string, args ...any)    { l.log(slog.LevelDebug, format, args) }
func (logger) Debugf(string, ...any)                 {}

func (l logger) log(level slog.Level, format string, args []any) {
	if ctx := context.Background(); l.to.Enabled(ctx, level) {
		l.to.Log(ctx, level, strings.TrimSpace(fmt.Sprintf(format, args...)), "in", "badger")
	}
}
