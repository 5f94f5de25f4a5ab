package kv

import (
	"bytes"
	"encoding/binary"
	"errors"
	"hash/crc32"
	"io"
	"io/fs"
	"log/slog"
	"os"
	"path/filepath"

	"github.com/dgraph-io/badger/v4"
	"github.com/dgraph-io/badger/v4/pb"
	"google.golang.org/protobuf/proto"

	"tideline/cache/internal/disk"
)

// repairHelperFiles mends what holds no data but would stop Badger from opening.
// It follows Inspect, which has found nothing missing.
func repairHelperFiles(dir string) error {
	const discardFile, discardBytes = "DISCARD", 1 << 20
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return err
	}
	files, err := os.ReadDir(dir)
	for _, file := range files {
		info, statErr := file.Info()
		if statErr != nil {
			return statErr
		}
		path, ext := filepath.Join(dir, file.Name()), filepath.Ext(file.Name())
		switch isLog := ext == ".mem" || ext == ".vlog"; {
		case isLog && info.Size() < logHeaderBytes: // as a kill leaves one that is being made or deleted
			err = errors.Join(err, os.Remove(path))
		case isLog:
			err = errors.Join(err, clearKeyID(path))
		case file.Name() == discardFile && info.Size()%discardBytes != 0: // estimates of dead space
			err = errors.Join(err, os.Remove(path))
		case file.Name() == badger.KeyRegistryFileName: // empty, as nothing is encrypted
			if _, bad := badger.OpenKeyRegistry(badger.KeyRegistryOptions{Dir: dir, ReadOnly: true}); bad != nil {
				err = errors.Join(err, os.Remove(path))
			}
		}
	}
	return err
}

// clearKeyID mends the start of a log's header, which names its encryption key and is always 0.
func clearKeyID(path string) error {
	f, err := os.OpenFile(path, os.O_RDWR, 0)
	if err != nil {
		return err
	}
	var id, none [8]byte
	if _, err = io.ReadFull(f, id[:]); err == nil && id != none {
		_, err = f.WriteAt(none[:], 0)
	}
	return errors.Join(err, f.Close())
}

// Salvage opens a database in which Inspect found damage, with all that can still
// be read. It first copies the files that this changes to the folder keep.
func Salvage(dir, keep string, r *Report, profile Profile, guard *disk.Guard, log *slog.Logger) (*DB, error) {
	err := copyFiles(dir, keep, func(name string) bool { return profile.checkValueLog || filepath.Ext(name) != ".vlog" })
	if err == nil {
		err = listTables(dir, r.intactTables)
	}
	if err != nil {
		return nil, disk.Failed("salvaging "+dir, err)
	}
	db, err := open(dir, profile, guard, log)
	if err != nil {
		return nil, err
	}
	db.now = max(db.now, r.newest)
	if err := db.track(true); err != nil {
		return nil, errors.Join(disk.Failed("salvaging "+dir, err), db.Close())
	}
	return db, nil
}

func copyFiles(from, to string, wanted func(name string) bool) error {
	if err := errors.Join(os.MkdirAll(from, 0o700), os.MkdirAll(to, 0o700)); err != nil {
		return err
	}
	files, err := os.ReadDir(from)
	if err != nil {
		return err
	}
	for _, file := range files {
		if !file.Type().IsRegular() || !wanted(file.Name()) {
			continue
		}
		content, err := os.ReadFile(filepath.Join(from, file.Name()))
		if err != nil {
			return err
		}
		if ext := filepath.Ext(file.Name()); ext == ".mem" || ext == ".vlog" { // mostly unused zeros
			content = content[:min(len(content), len(bytes.TrimRight(content, "\x00"))+logHeaderBytes)]
		}
		if err := disk.WriteFile(filepath.Join(to, file.Name()), content); err != nil {
			return err
		}
	}
	return nil
}

// listTables writes a MANIFEST with the tables at level 0, where they may overlap.
// Badger then deletes the others.
func listTables(dir string, tables []uint64) error {
	const header = "Bdgr\x00\x00\x00\x08"
	var set pb.ManifestChangeSet
	for _, id := range tables {
		set.Changes = append(set.Changes, &pb.ManifestChange{Id: id, Op: pb.ManifestChange_CREATE})
	}
	changes, err := proto.Marshal(&set)
	if err != nil {
		return err
	}
	content := binary.BigEndian.AppendUint32([]byte(header), uint32(len(changes)))
	content = binary.BigEndian.AppendUint32(content, crc32.Checksum(changes, castagnoli))
	// Until the salvage has finished, Inspect must go on finding damage.
	if err := os.Remove(commitFile(dir)); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return disk.WriteFile(filepath.Join(dir, badger.ManifestFilename), append(content, changes...))
}

// Unreadable gives the keys whose values are damaged. Only those in the value log can be.
func (db *DB) Unreadable(r *Report) (keys [][]byte, err error) {
	if len(r.offsets) == 0 {
		return nil, nil
	}
	err = db.Scan(Span{KeysOnly: true}, func(item Item) (bool, error) {
		if item.Size >= int64(db.profile.inline) {
			if _, err := db.Read(item.Key, func([]byte) {}); err != nil {
				keys = append(keys, item.Key)
			}
		}
		return true, nil
	})
	return keys, err
}
