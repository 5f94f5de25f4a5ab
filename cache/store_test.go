package cache

import (
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"
	"slices"
	"syscall"
	"testing"
	"time"
)

func TestScanKeepsToItsPrefixInBothDirections(t *testing.T) {
	s := openStore(t, t.TempDir(), Options{})
	var keys []string
	for i := range 2500 {
		keys = append(keys, fmt.Sprintf("run/%04d", i))
	}
	check(t, s.Update(func(tx *Tx) error {
		for _, key := range append([]string{"run", "run0", "s"}, keys...) {
			tx.Put(key, []byte(key))
		}
		return nil
	}))
	expect := func(span Span, want []string) {
		t.Helper()
		var got []string
		check(t, s.Scan(span, func(key string, value []byte) (bool, error) {
			got = append(got, key)
			return key == string(value), nil
		}))
		if span.Reverse {
			slices.Reverse(got)
		}
		if !slices.Equal(got, want) {
			t.Fatalf("%+v: %d keys, wanted %d", span, len(got), len(want))
		}
	}
	expect(Span{Prefix: "run/"}, keys)
	expect(Span{Prefix: "run/", Reverse: true}, keys)
	expect(Span{Prefix: "run/", After: keys[99]}, keys[100:])
	expect(Span{Prefix: "run/", After: keys[99], Reverse: true}, keys[:99])
	expect(Span{Prefix: "run/", After: "z", Reverse: true}, keys)
	check(t, s.DeletePrefix("run/"))
	expect(Span{}, []string{"run", "run0", "s"})
}

func TestCollectSparesTheNewestKeptPinnedAndRecent(t *testing.T) {
	s := openStore(t, t.TempDir(), Options{})
	for n := range 6 {
		load(t, s, 1, uint64(n), timed, filled(0, 500, n))
	}
	pinned, err := s.Version(1, 3)
	check(t, err)
	check(t, s.Collect(t.Context(), 1, []uint64{1}, epoch.Add(6*time.Minute)))
	for n, spared := range []bool{true, false, true, false, true, true} {
		if spared {
			filled(0, 500, n).expect(t, s, 1, uint64(n+1))
		} else if _, err := s.Version(1, uint64(n+1)); !errors.Is(err, ErrNoVersion) {
			t.Fatalf("version %d gives %v", n+1, err)
		}
	}
	// Pins outlast both an abandoned staging and the table itself.
	st, err := stage(s, 1, nil, timed, filled(0, 500, 9))
	check(t, err)
	abandoned, err := st.Finish(t.Context())
	check(t, err)
	abandoned.Retain()
	st.Close()
	check(t, s.Update(func(tx *Tx) error { tx.DropTable(1); return nil }))
	check(t, s.Tidy(t.Context()))
	filled(0, 500, 2).expectIn(t, pinned)
	filled(0, 500, 9).expectIn(t, abandoned)
	pinned.Release()
	abandoned.Release()
	check(t, s.Tidy(t.Context()))
	if left := chunkBytes(t, s); left != 0 || s.MemoryBytes() != 0 {
		t.Fatalf("a dropped table left %d bytes of chunks, and %d in memory", left, s.MemoryBytes())
	}
}

func TestALoadThatChangesNothingMakesNoVersion(t *testing.T) {
	s := openStore(t, t.TempDir(), Options{})
	load(t, s, 1, 0, timed, filled(0, 10, 0))
	if n := load(t, s, 1, 1, timed, filled(0, 10, 0)); n != 1 {
		t.Fatalf("made version %d", n)
	}
}

func TestThirtySnapshotsTakeUnderTwiceTheSpaceOfOne(t *testing.T) {
	if testing.Short() {
		t.Skip("slow")
	}
	const rows = 40_000
	for name, stride := range map[string]int{"clustered": 1, "scattered": 100} {
		s := openStore(t, t.TempDir(), Options{})
		number := load(t, s, 1, 0, plain, filled(0, rows, 0))
		one := chunkBytes(t, s)
		for n := 1; n < 30; n++ {
			changes := model{}
			for i := range rows / 100 {
				id := rows - 1 - i*stride - n
				changes[id] = filled(id, 1, n)[id]
			}
			number = load(t, s, 1, number, plain, changes)
		}
		all := chunkBytes(t, s)
		if t.Logf("%s: %.2f times one", name, float64(all)/float64(one)); all >= 2*one {
			t.Fail()
		}
	}
}

func TestTidyGivesSpaceBack(t *testing.T) {
	if testing.Short() {
		t.Skip("slow")
	}
	dir := t.TempDir()
	s := openStore(t, dir, Options{})
	noise, x := make([]byte, 20<<10), uint64(1)
	var number uint64
	for range 8 {
		rows := model{}
		for id := range 600 {
			for i := range noise {
				x = x*6364136223846793005 + 1442695040888963407
				noise[i] = byte(x >> 56)
			}
			rows[id] = Entry{Row: rowOf(id, 0, noise)}
		}
		number = load(t, s, 1, number, plain, rows)
		check(t, s.Collect(t.Context(), 1, nil, later))
		check(t, s.Tidy(t.Context()))
		rows.expect(t, s, 1, number)
	}
	var used int64
	check(t, filepath.WalkDir(dir, func(_ string, e fs.DirEntry, err error) error {
		if err != nil {
			return err
		}
		info, err := e.Info()
		if err == nil {
			used += 512 * info.Sys().(*syscall.Stat_t).Blocks
		}
		return err
	}))
	live := chunkBytes(t, s)
	if t.Logf("%d bytes on disk for %d live", used, live); used > 2*live {
		t.Fail()
	}
}
