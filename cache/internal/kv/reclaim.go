package kv

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"unsafe"

	"github.com/dgraph-io/badger/v4"
	"golang.org/x/sys/unix"

	"tideline/cache/internal/disk"
)

const (
	minWaste = 1 << 20
	// A log file is rewritten once this share of it is dead.
	deadShare = 0.2
)

// scratchKey exists only for a moment, to give DropPrefix something to drop.
var scratchKey = []byte(internalPrefix + "scratch")

// Reclaim gives the space of deleted values back to the disk, if there is enough to be worth it.
func (db *DB) Reclaim(ctx context.Context) error {
	db.reclaiming.Lock()
	defer db.reclaiming.Unlock()
	// What an earlier process left is unknown, so the first call always looks.
	waste := db.waste.Load()
	if db.reclaimed && (waste < minWaste || waste < db.size()/20 && db.guard.RoomForRows(0) == nil) {
		return nil
	}
	if err := db.Compact(); err != nil {
		return err
	}
	for {
		if err := ctx.Err(); err != nil {
			return err
		}
		if err := db.rewriteLog(); errors.Is(err, badger.ErrNoRewrite) {
			db.reclaimed = true
			db.waste.Add(-waste)
			return nil
		} else if err != nil {
			return disk.Failed("giving space back", err)
		}
	}
}

func (db *DB) size() int64 {
	var total int64
	entries, _ := os.ReadDir(db.dir)
	for _, e := range entries {
		if info, err := e.Info(); err == nil && filepath.Ext(e.Name()) != ".mem" {
			total += info.Size()
		}
	}
	return total
}

// Compact moves all commits into tables, and has Badger drop and count its dead
// values. DropPrefix is Badger's one call that flushes and compacts on demand.
func (db *DB) Compact() error {
	db.writing.Lock()
	defer db.writing.Unlock()
	if err := db.write([]Op{Set(scratchKey, nil)}); err != nil {
		return err
	}
	db.gate.RLock()
	defer db.gate.RUnlock()
	if db.closed {
		return errClosed
	}
	var tree int
	for _, level := range db.badger.Levels() {
		tree += int(level.Size)
	}
	if err := db.guard.Room(tree); err != nil {
		return err
	}
	return disk.Failed("compacting", db.badger.DropPrefix(scratchKey))
}

func (db *DB) rewriteLog() error {
	db.gate.RLock()
	defer db.gate.RUnlock()
	if db.closed {
		return errClosed
	}
	if err := db.guard.Room(0); err != nil {
		return err
	}
	return db.badger.RunValueLogGC(deadShare)
}

// unmap takes values that were just synced out of the process's resident
// memory, which would otherwise grow by all that a backfill writes. They stay
// in the system's page cache.
//
// A value in the log is lent as a slice of the file's map, locked while it is
// lent, whose capacity runs to the map's end. The one with most capacity is first.
func (db *DB) unmap(ops []Op) {
	txn := db.badger.NewTransactionAt(db.now, false)
	defer txn.Discard()
	mapped := func(key []byte, use func([]byte)) {
		if item, err := txn.Get(key); err == nil {
			_ = item.Value(func(v []byte) error {
				if len(v) > 2*db.profile.inline { // shorter ones may be on the heap
					use(v[:cap(v)])
				}
				return nil
			})
		}
	}
	var first []byte
	longest := 0
	for _, op := range ops {
		mapped(op.key, func(rest []byte) {
			if len(rest) > longest {
				first, longest = op.key, len(rest)
			}
		})
	}
	mapped(first, func(rest []byte) {
		size := uintptr(os.Getpagesize())
		if skip := int(-uintptr(unsafe.Pointer(&rest[0])) % size); skip < len(rest) {
			_ = unix.Madvise(rest[skip:], unix.MADV_DONTNEED) // only advice
		}
	})
}
