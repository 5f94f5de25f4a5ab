package kv

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"

	"github.com/dgraph-io/badger/v4"
	"github.com/dgraph-io/badger/v4/options"
	"github.com/dgraph-io/badger/v4/table"
	"github.com/dgraph-io/badger/v4/y"

	"tideline/cache/internal/disk"
)

// This file reads Badger's files without Badger, and changes none. Opening them
// is no way to check them: even read-only, Badger deletes the tables that a cut
// MANIFEST no longer lists, and some damaged tables make it panic in a goroutine
// of its own.

// Badger's layout of a log (.mem or .vlog): a header, and then entries.
const (
	logHeaderBytes = 20
	// commitKey is the key of the entry that ends a transaction.
	commitKey = "!badger!txn"
	// pointerFlag marks a value that says where the real one is in the value log.
	pointerFlag = 1 << 1
)

// A Report is what Inspect found in a database's files.
type Report struct {
	// Damage has one clause for each fault. If it is empty, no acknowledged commit is missing.
	Damage []string
	// Exists is false if no database was ever opened there.
	Exists bool

	intactTables []uint64
	// newest is the highest commit of which there is any sign.
	newest uint64
	// offsets has the entries that are pointed to in each file of the value log, if they are to be checked.
	offsets map[uint32][]uint32
}

func (r *Report) damage(format string, args ...any) {
	r.Damage = append(r.Damage, fmt.Sprintf(format, args...))
}

// Inspect checks that a closed database holds every commit that it acknowledged.
// If tracked is false, the database is from before commit files, or does not exist
// yet, and only losses that left a trace in its own files are found.
func Inspect(dir string, tracked bool, profile Profile) (*Report, error) {
	r := &Report{}
	if profile.checkValueLog {
		r.offsets = map[uint32][]uint32{}
	}
	if err := cmp.Or(r.checkCommits(dir, tracked), r.checkValueLog(dir)); err != nil {
		return nil, disk.Failed("checking "+dir, err)
	}
	return r, nil
}

func (r *Report) checkCommits(dir string, tracked bool) error {
	name := filepath.Base(dir)
	files, err := os.ReadDir(dir)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	tables := map[uint64]uint64{} // the last commit in each intact table
	var logs []string
	for _, file := range files {
		ext := filepath.Ext(file.Name())
		r.Exists = r.Exists || ext == ".mem" || ext == ".sst" || ext == ".vlog"
		if ext == ".mem" {
			logs = append(logs, file.Name())
		} else if id, ok := table.ParseFileID(file.Name()); ok {
			content, err := os.ReadFile(filepath.Join(dir, file.Name()))
			if err != nil {
				return err
			}
			if last, intact := r.checkTable(content, id); intact {
				tables[id], r.newest = last, max(r.newest, last)
			}
		}
	}
	r.intactTables = slices.Sorted(maps.Keys(tables))

	listed, err := readManifest(dir)
	switch {
	case errors.Is(err, fs.ErrPermission):
		return err
	case errors.Is(err, fs.ErrNotExist):
		if tracked || r.Exists {
			r.damage("%s/%s is missing", name, badger.ManifestFilename)
		}
	case err != nil:
		r.damage("%s/%s is damaged", name, badger.ManifestFilename)
	}

	// held is the last commit that Badger would find, and acknowledged the last that it must.
	var held, acknowledged, lastListed uint64
	for _, id := range listed {
		last, intact := tables[id]
		if !intact {
			r.damage("%s/%s is missing or damaged", name, table.IDToFilename(id))
		}
		held, lastListed = max(held, last), id
	}
	slices.SortFunc(logs, compareNumbered)
	for _, log := range logs {
		content, err := os.ReadFile(filepath.Join(dir, log))
		if err != nil {
			return err
		}
		commits, rest := r.replayLog(content)
		for _, commit := range commits {
			if commit == held+1 || !tracked { // untracked, a compaction may have dropped the commits just before
				held = max(held, commit)
			}
			acknowledged = max(acknowledged, commit)
		}
		if !tracked {
			acknowledged = max(acknowledged, lastCommitIn(rest))
		}
	}

	if tracked {
		last, err := readCommitFile(dir)
		if errors.Is(err, errBadCommitFile) || errors.Is(err, fs.ErrNotExist) {
			r.damage("%s is missing or damaged, so it is unknown whether %s is whole", filepath.Base(commitFile(dir)), name)
		} else if err != nil {
			return err
		}
		acknowledged = max(acknowledged, last)
	} else {
		for id, last := range tables {
			if id > lastListed {
				acknowledged = max(acknowledged, last)
			}
		}
	}
	r.newest = max(r.newest, acknowledged)
	if held < acknowledged && len(r.Damage) == 0 {
		r.damage("%s is whole only up to commit %d, but commit %d was acknowledged", name, held, acknowledged)
	}
	return nil
}

// compareNumbered orders file names that are zero-padded numbers, some of which have outgrown the padding.
func compareNumbered(a, b string) int {
	return cmp.Or(cmp.Compare(len(a), len(b)), cmp.Compare(a, b))
}

// readManifest gives the tables that Badger would open, in order.
func readManifest(dir string) ([]uint64, error) {
	f, err := os.Open(filepath.Join(dir, badger.ManifestFilename))
	if err != nil {
		return nil, err
	}
	defer f.Close()
	manifest, _, err := badger.ReplayManifestFile(f, 0, badger.Options{})
	return slices.Sorted(maps.Keys(manifest.Tables)), err
}

// checkTable verifies every checksum of a table, and gives the last commit in it.
func (r *Report) checkTable(content []byte, id uint64) (last uint64, intact bool) {
	defer func() {
		if recover() != nil {
			intact = false
		}
	}()
	// A table ends with its index and that index's checksum, each followed by its
	// length. Badger exits the process if either length is out of range.
	end := len(content)
	for range 2 {
		if end < 4 {
			return 0, false
		}
		end -= 4 + int(binary.BigEndian.Uint32(content[end-4:]))
	}
	if end < 0 {
		return 0, false
	}
	t, err := table.OpenInMemoryTable(content, id, &table.Options{ChkMode: options.OnBlockRead})
	if err != nil || t.VerifyChecksum() != nil {
		return 0, false
	}
	if r.offsets != nil {
		it := t.NewIterator(table.NOCACHE)
		defer it.Close()
		for it.Rewind(); it.Valid(); it.Next() {
			r.notePointer(it.Value().Meta, it.Value().Value)
		}
	}
	return t.MaxVersion(), true
}

// replayLog gives the commits that Badger would replay from a write-ahead log,
// and the bytes from the first entry that it would not accept.
func (r *Report) replayLog(content []byte) (commits []uint64, rest []byte) {
	rest = content[min(len(content), logHeaderBytes):]
	for {
		key, value, size := logEntry(rest)
		if size == 0 {
			return commits, rest
		}
		if string(y.ParseKey(key)) == commitKey {
			commits = append(commits, y.ParseTs(key))
		}
		r.notePointer(rest[0], value)
		rest = rest[size:]
	}
}

// notePointer reads a file's number, a length and an offset.
func (r *Report) notePointer(flags byte, value []byte) {
	if r.offsets != nil && flags&pointerFlag != 0 && len(value) == 12 {
		file := binary.NativeEndian.Uint32(value)
		r.offsets[file] = append(r.offsets[file], binary.NativeEndian.Uint32(value[8:]))
	}
}

func (r *Report) checkValueLog(dir string) error {
	for _, file := range slices.Sorted(maps.Keys(r.offsets)) {
		name := fmt.Sprintf("%06d.vlog", file)
		content, err := os.ReadFile(filepath.Join(dir, name))
		if errors.Is(err, fs.ErrNotExist) {
			continue // it may have been rewritten; Unreadable tells, once the database is open
		} else if err != nil {
			return err
		}
		if slices.ContainsFunc(r.offsets[file], func(offset uint32) bool {
			_, _, size := logEntry(content[min(int(offset), len(content)):])
			return size == 0
		}) {
			r.damage("%s/%s is damaged", filepath.Base(dir), name)
		}
	}
	return nil
}

// logEntry reads two bytes of flags, varints for the lengths of the key and value
// and for an expiry, the key, the value and a CRC. The size is 0 if there is no valid entry.
func logEntry(b []byte) (key, value []byte, size int) {
	var fields [3]uint64
	size = 2
	for i := range fields {
		n := 0
		if size < len(b) {
			fields[i], n = binary.Uvarint(b[size:])
		}
		if n <= 0 || fields[i] > uint64(len(b)) {
			return nil, nil, 0
		}
		size += n
	}
	keyEnd := size + int(fields[0])
	end := keyEnd + int(fields[1])
	if fields[0] <= 8 || end+crc32.Size > len(b) || binary.BigEndian.Uint32(b[end:]) != crc32.Checksum(b[:end], castagnoli) {
		return nil, nil, 0
	}
	return b[size:keyEnd], b[keyEnd:end], end + crc32.Size
}

// lastCommitIn finds the last valid end of a transaction among bytes that follow
// damage. A kill leaves none there, since a log is written in order.
func lastCommitIn(b []byte) (last uint64) {
	const headerBytes = 5 // its lengths are short
	for from := headerBytes; from < len(b); from++ {
		at := bytes.Index(b[from:], []byte(commitKey))
		if at < 0 {
			break
		}
		from += at
		if key, _, size := logEntry(b[from-headerBytes:]); size > 0 {
			last = y.ParseTs(key)
		}
	}
	return last
}
