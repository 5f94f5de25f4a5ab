package tree

import (
	"bytes"
	"fmt"
	"sync"
	"testing"
)

// shelf keeps chunks in memory, and counts the reads of them.
type shelf struct {
	sync.Mutex
	chunks map[ID][]byte
	last   ID
	reads  int
}

func (s *shelf) NewID() ID         { s.last++; return s.last }
func (s *shelf) Step(string) error { return nil }

func (s *shelf) Store(id ID, stored []byte) error {
	s.Lock()
	defer s.Unlock()
	s.chunks[id] = bytes.Clone(stored)
	return nil
}

func (s *shelf) read(id ID, use func([]byte)) (bool, error) {
	s.reads++
	use(s.chunks[id])
	return true, nil
}

func TestAFinderSeldomReadsALeafForAKeyThatIsNotThere(t *testing.T) {
	if testing.Short() {
		t.Skip("slow")
	}
	const entries, stride, poolBytes = 200_000, 400, 2 << 20 // each key that is asked for has a leaf of its own
	key := func(n int) []byte { return fmt.Appendf(nil, "%08d", n) }
	s := &shelf{chunks: map[ID][]byte{}}
	w := NewWriter(s)
	e, err := New(0, s.read, NewPool(poolBytes)).Edit(w)
	if err != nil {
		t.Fatal(err)
	}
	e.ExpectFinders()
	for n := range entries {
		if err := e.Add(key(2*n), make([]byte, 100), State(n%2)); err != nil {
			t.Fatal(err)
		}
	}
	written, err := e.Finish()
	if err != nil || w.Wait() != nil {
		t.Fatal(err, w.Wait())
	}
	reads := func(tree *Tree, from, step int) int {
		s.reads = 0
		for n, f := from, tree.Finder(); n < 2*entries; n += step {
			if _, state, err := f.Find(key(n)); err != nil || (state == Deleted) != (n%2 == 1) {
				t.Fatalf("key %d has the state %d: %v", n, state, err)
			}
		}
		return s.reads
	}
	const asked = 2 * entries / stride
	if n := reads(written, 1, stride); n > asked/10 {
		t.Errorf("%d new keys took %d reads in the process that wrote the leaves", asked, n)
	}
	reads(written, 0, 2)

	restarted := New(written.Root(), s.read, NewPool(2*poolBytes))
	if first, second := reads(restarted, 1, stride), reads(restarted, 3, stride); first < asked || second > asked/10 {
		t.Errorf("%d new keys took %d reads after a restart, and their neighbours %d", asked, first, second)
	}
	reads(restarted, 0, 2)
}
