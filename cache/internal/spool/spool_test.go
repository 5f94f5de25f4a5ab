package spool

import (
	"bytes"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"slices"
	"testing"

	"tideline/cache/internal/disk"
	"tideline/internal/fault"
)

type record struct{ key, value []byte }

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func guardOf(dir string) *disk.Guard { return &disk.Guard{Dir: dir, Free: disk.Free} }

// addRandom adds keys that repeat, share long prefixes and end in zeros.
func addRandom(t *testing.T, s *Spool, seed uint64, n int) (added []record) {
	r := rand.New(rand.NewPCG(seed, 0))
	for i := range n {
		key := bytes.Repeat([]byte("prefix"), r.IntN(4))
		for range r.IntN(12) {
			key = append(key, [...]byte{0, 0, 255, byte(r.Uint32())}[r.IntN(4)])
		}
		added = append(added, record{key, fmt.Appendf(nil, "%*d", r.IntN(200), i)})
		check(t, s.Add(key, added[i].value))
	}
	return added
}

func expectSorted(t *testing.T, s *Spool, want []record) {
	t.Helper()
	slices.SortStableFunc(want, func(a, b record) int { return bytes.Compare(a.key, b.key) })
	it, err := s.Sorted(t.Context())
	check(t, err)
	defer it.Close()
	for i, w := range want {
		if !it.Next() || !bytes.Equal(it.Key(), w.key) || !bytes.Equal(it.Value(), w.value) {
			t.Fatalf("record %d is not %q (error: %v)", i, w.key, it.Err())
		}
	}
	if it.Next() || it.Err() != nil {
		t.Fatalf("it goes on past the end (error: %v)", it.Err())
	}
}

func TestSortIsStableInMemoryOnDiskAndOverSeveralPasses(t *testing.T) {
	for _, limit := range []int{BufferBytes, 1 << 20, 16 << 10} {
		dir := t.TempDir()
		s, err := Open(dir, "run/1", 0, limit, guardOf(dir))
		check(t, err)
		want := addRandom(t, s, 1, 30_000)
		expectSorted(t, s, want)
		expectSorted(t, s, append(want, addRandom(t, s, 2, 100)...))
		if files, _ := os.ReadDir(dir); (len(files) == 0) != (limit == BufferBytes) {
			t.Fatalf("a buffer of %d made the files %v", limit, files)
		}
		check(t, s.Discard())
	}
}

func TestASpoolResumesFromAMarkUnlessItIsDamagedOrGone(t *testing.T) {
	dir := t.TempDir()
	reopen := func(at int64) (*Spool, error) { return Open(dir, "a/b", at, 64<<10, guardOf(dir)) }
	s, err := reopen(0)
	check(t, err)
	want := addRandom(t, s, 1, 2000)
	mark, err := s.Mark()
	check(t, err)
	addRandom(t, s, 2, 2000)
	check(t, s.Rewind(mark))
	expectSorted(t, s, want)
	addRandom(t, s, 3, 2000)
	check(t, s.Close())
	check(t, Discard(dir, func(name string) bool { return name == "a/b" }))
	s, err = reopen(mark)
	check(t, err)
	expectSorted(t, s, append(want, addRandom(t, s, 4, 2000)...))
	_, err = s.file.WriteAt([]byte("damage"), 100)
	check(t, err)
	if it, err := s.Sorted(t.Context()); err == nil && it.Next() || err == nil && !fault.Is(it.Err(), fault.StorageError) {
		t.Fatal("a damaged spool was read")
	}
	check(t, s.Close())
	_, damaged := reopen(mark)
	check(t, Discard(dir, func(string) bool { return false }))
	if _, gone := reopen(mark); !errors.Is(damaged, ErrGone) || !errors.Is(gone, ErrGone) {
		t.Fatalf("damaged gives %v, and gone gives %v", damaged, gone)
	}
}

func TestASpoolThatCannotBeWrittenSaysSo(t *testing.T) {
	dir := t.TempDir()
	full, failing := guardOf(dir), guardOf(dir)
	full.Reserve, failing.Fault = 1<<62, func(string) error { return errors.New("injected") }
	for _, guard := range []*disk.Guard{full, failing} {
		s, err := Open(dir, "a", 0, BufferBytes, guard)
		check(t, err)
		addRandom(t, s, 1, 10)
		if _, err := s.Mark(); !fault.Is(err, fault.StorageError) {
			t.Fatalf("got %v", err)
		}
		check(t, s.Discard())
	}
}
