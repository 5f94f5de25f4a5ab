package cache

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

// imageOf copies an open folder, which gives its files as a kill would leave them.
func imageOf(t *testing.T, dir string) string {
	image := t.TempDir()
	for name, content := range filesOf(t, dir) {
		check(t, os.MkdirAll(filepath.Dir(filepath.Join(image, name)), 0o700))
		check(t, os.WriteFile(filepath.Join(image, name), []byte(content), 0o600))
	}
	return image
}

// filesOf leaves out most of the zeros at the end of a log.
func filesOf(t *testing.T, dir string) map[string]string {
	files := map[string]string{}
	check(t, fs.WalkDir(os.DirFS(dir), ".", func(name string, e fs.DirEntry, err error) error {
		if err != nil || e.IsDir() {
			return err
		}
		content, err := os.ReadFile(filepath.Join(dir, name))
		if ext := filepath.Ext(name); ext == ".mem" || ext == ".vlog" {
			for len(content) > 2<<16 && bytes.Count(content[len(content)-2<<16:], []byte{0}) == 2<<16 {
				content = content[:len(content)-1<<16]
			}
		}
		files[name] = string(content)
		return err
	}))
	return files
}

// alter changes the last file that matches.
func alter(t *testing.T, dir, pattern string, change func([]byte) []byte) {
	names, err := filepath.Glob(filepath.Join(dir, pattern))
	check(t, err)
	content, err := os.ReadFile(slices.Max(names))
	check(t, err)
	check(t, os.WriteFile(slices.Max(names), change(content), 0o600))
}

func cutOneByte(b []byte) []byte { return b[:len(b)-1] }

func flipIn(text string) func([]byte) []byte {
	return func(b []byte) []byte {
		b[bytes.Index(b, []byte(text))] ^= 1
		return b
	}
}

func put(t *testing.T, s *Store, key, value string) {
	check(t, s.Update(func(tx *Tx) error { tx.Put(key, []byte(value)); return nil }))
}

func TestLostCommitsAreRefusedUntouchedAndCanBeSalvaged(t *testing.T) {
	if testing.Short() {
		t.Skip("slow")
	}
	dir, rows := t.TempDir(), filled(0, 500, 0)
	s := openStore(t, dir, Options{})
	put(t, s, "first", "in the first table")
	check(t, s.Close())
	s = openStore(t, dir, Options{})
	load(t, s, 1, 0, timed, rows)
	put(t, s, "second", "in the second table")
	check(t, s.Close())
	stopped := imageOf(t, dir)
	s = openStore(t, dir, Options{})
	put(t, s, "third", "in the log")
	killed := imageOf(t, dir)

	for _, c := range []struct {
		name, image, file string
		change            func([]byte) []byte
		kept              string // the records that a salvage finds
		tracedInFormat1   bool
	}{
		{"a cut manifest", stopped, "records/MANIFEST", cutOneByte, "first second", true},
		{"a cut manifest before a whole log", killed, "records/MANIFEST", cutOneByte, "first second third", false},
		{"the chunks' manifest", stopped, "chunks/MANIFEST", cutOneByte, "first second", true},
		{"a flip in the log", killed, "records/*.mem", flipIn("in the log"), "first second", true},
		{"an empty log", killed, "records/*.mem", func([]byte) []byte { return nil }, "first second", false},
		{"half a table", stopped, "records/*.sst", func(b []byte) []byte { return b[:len(b)/2] }, "first", true},
		{"a flip in a table", stopped, "records/*.sst", flipIn("in the second table"), "first", true},
		{"the commit file", stopped, "records.commit", cutOneByte, "first second", false},
		{"the format file", stopped, "format", func([]byte) []byte { return nil }, "first second", false},
	} {
		for format := 1; format <= FormatVersion; format++ {
			if format == 1 && !c.tracedInFormat1 {
				continue
			}
			t.Run(fmt.Sprint(c.name, " in format ", format), func(t *testing.T) {
				dir := imageOf(t, c.image)
				check(t, stampFormat(dir, format))
				alter(t, dir, c.file, c.change)
				before := filesOf(t, dir)
				_, err := Open(dir, Options{})
				expectRefusal(t, err, "--accept-data-loss")
				if !maps.Equal(before, filesOf(t, dir)) {
					t.Error("the refusal changed the folder")
				}

				result, err := Salvage(dir, Options{})
				if check(t, err); len(result.Damage) == 0 {
					t.Error("the salvage reports no damage")
				}
				s := openStore(t, dir, Options{})
				var kept []string
				check(t, s.Scan(Span{}, func(key string, _ []byte) (bool, error) {
					if key != "newest" {
						kept = append(kept, key)
					}
					return true, nil
				}))
				if got := strings.Join(kept, " "); got != c.kept {
					t.Errorf("the salvage kept %q, not %q", got, c.kept)
				}
				if slices.Contains(kept, "second") {
					rows.expect(t, s, 1, 1)
				}
				if id, err := s.NewTable(); err != nil || id <= 1 || s.identity == 0 {
					t.Errorf("the next table is %d and the identity %d: %v", id, s.identity, err)
				}
				openStore(t, imageOf(t, dir), Options{}) // and a kill after it is no new loss
			})
		}
	}
}

func TestMissingRecordsAreNotAnEmptyStore(t *testing.T) {
	for format := 1; format <= FormatVersion; format++ {
		dir := t.TempDir()
		check(t, openStore(t, dir, Options{}).Close())
		check(t, errors.Join(stampFormat(dir, format), os.RemoveAll(filepath.Join(dir, recordsDir))))
		_, err := Open(dir, Options{})
		expectRefusal(t, err, "missing")
	}
}

func TestADamagedLongRecordIsRefusedAndCanBeDropped(t *testing.T) {
	dir := t.TempDir()
	s := openStore(t, dir, Options{})
	put(t, s, "long", strings.Repeat("long", 100_000))
	check(t, s.Close())
	alter(t, dir, "records/*.vlog", flipIn("longlong"))
	before := filesOf(t, dir)
	_, err := Open(dir, Options{})
	expectRefusal(t, err, "--accept-data-loss")
	if !maps.Equal(before, filesOf(t, dir)) {
		t.Error("the refusal changed the folder")
	}
	_, err = Salvage(dir, Options{})
	check(t, err)
	if _, found, err := openStore(t, dir, Options{}).Get("long"); found || err != nil {
		t.Errorf("after the salvage: %v, %v", found, err)
	}
}

func TestSalvageLeavesAnIntactFolderAsItIs(t *testing.T) {
	dir := t.TempDir()
	check(t, openStore(t, dir, Options{}).Close())
	result, err := Salvage(dir, Options{})
	if check(t, err); len(result.Damage) > 0 || result.Kept != "" || openStore(t, dir, Options{}).identity != 0 {
		t.Errorf("it reported %+v, or changed the identity", result)
	}
}

func TestEachRestoreHasANewIdentityAndAnUnfinishedOneCanBeRepeated(t *testing.T) {
	s := openStore(t, t.TempDir(), Options{})
	load(t, s, 1, 0, plain, filled(0, 10, 0))
	var backup bytes.Buffer
	check(t, s.Backup(t.Context(), &backup))
	seen := []uint64{0}
	for moved := range len(dataFiles) {
		// The folder as a kill leaves it, after so many of the restored files were moved into place.
		dir := t.TempDir()
		check(t, Restore(dir, bytes.NewReader(backup.Bytes())))
		check(t, os.Mkdir(filepath.Join(dir, restoringDir), 0o700))
		for _, name := range dataFiles[:len(dataFiles)-moved] {
			check(t, os.Rename(filepath.Join(dir, name), filepath.Join(dir, restoringDir, name)))
		}
		expectRefusal(t, Restore(dir, strings.NewReader("no backup")), "cannot be restored")
		_, err := Open(dir, Options{})
		expectRefusal(t, err, "did not finish")

		check(t, Restore(dir, bytes.NewReader(backup.Bytes())))
		v, err := openStore(t, dir, Options{}).Version(1, 1)
		if check(t, err); slices.Contains(seen, v.StoreID()) {
			t.Fatalf("the identity %d is not new", v.StoreID())
		}
		seen = append(seen, v.StoreID())
	}
}

func TestAVersionPinnedPastItsExpiryIsFreedOnceReleased(t *testing.T) {
	s := openStore(t, t.TempDir(), Options{})
	load(t, s, 1, 0, plain, filled(0, 500, 0))
	pinned, err := s.Version(1, 1)
	check(t, err)
	load(t, s, 1, 1, plain, filled(0, 500, 1))
	check(t, s.Collect(t.Context(), 1, nil, later))
	check(t, s.Tidy(t.Context()))
	filled(0, 500, 0).expectIn(t, pinned)
	both := chunkBytes(t, s)

	pinned.Release()
	check(t, s.Tidy(t.Context()))
	if _, err := s.Version(1, 1); !errors.Is(err, ErrNoVersion) || chunkBytes(t, s) > both*2/3 {
		t.Errorf("the version gives %v, and %d of %d bytes are left", err, chunkBytes(t, s), both)
	}
}
