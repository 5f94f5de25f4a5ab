package kv

import (
	"encoding/binary"
	"errors"
	"os"

	"tideline/cache/internal/disk"
)

// Badger takes a damaged log for one that a crash cut short, and opens without
// its last commits. So the number of the last commit is also kept in a file
// beside the database, for Inspect to hold the database to.

// CommitFileSuffix follows a database's folder in the name of its commit file.
const CommitFileSuffix = ".commit"

var errBadCommitFile = errors.New("the commit file fails its checksum")

// lastCommitKey is set by every commit. Compactions drop deletes, and without it
// the tables would not show how far the commits in them go.
var lastCommitKey = []byte(internalPrefix + "commit")

func commitFile(dir string) string { return dir + CommitFileSuffix }

// encodeCommit is far shorter than a sector, so that overwriting it is atomic.
func encodeCommit(commit uint64) []byte {
	return Set(lastCommitKey, binary.BigEndian.AppendUint64(nil, commit)).sealed
}

func readCommitFile(dir string) (uint64, error) {
	content, err := os.ReadFile(commitFile(dir))
	if err != nil {
		return 0, err
	}
	number, valid := unseal(lastCommitKey, content)
	if !valid || len(number) != 8 {
		return 0, errBadCommitFile
	}
	return binary.BigEndian.Uint64(number), nil
}

// track opens the commit file. If restart is set it writes a new one, after
// moving all earlier commits into tables so that Inspect expects none in a log.
func (db *DB) track(restart bool) (err error) {
	if restart {
		if db.now > 0 {
			if err := db.Compact(); err != nil {
				return err
			}
		}
		if err := disk.WriteFile(commitFile(db.dir), encodeCommit(db.now)); err != nil {
			return err
		}
	}
	db.commitFile, err = os.OpenFile(commitFile(db.dir), os.O_WRONLY|db.profile.commitFileSync, 0)
	return err
}

// acknowledge finishes a commit that Badger has reported as synced.
func (db *DB) acknowledge(commit uint64) error {
	if err := db.logger.failure.Load(); err != nil {
		return *err
	}
	// Badger does not sync the names of the logs that it creates.
	if err := db.dirFile.Sync(); err != nil || db.commitFile == nil {
		return err
	}
	_, err := db.commitFile.WriteAt(encodeCommit(commit), 0)
	return err
}
