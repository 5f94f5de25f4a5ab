package cache

import (
	"bytes"
	"runtime"
	"sync"

	"tideline/cache/internal/pace"
	"tideline/cache/internal/tree"
)

const (
	maxLookupWorkers = 4
	// Fewer keys are not worth a goroutine.
	minKeysPerWorker = 32
	// A lookupWorker stops once it has copied this much, and leaves the rest to Get.
	maxWorkerBytes = 1 << 20
)

// Finder looks up ascending primary keys for a merge, and evicts none of the
// readers' leaves. One goroutine uses it at a time, while the version is pinned.
type Finder struct {
	direct  *tree.Finder
	workers []lookupWorker
	ahead   []answer // to the expected keys that have not been asked for
	all     []answer
}

// A lookupWorker looks up a share of the expected keys.
type lookupWorker struct {
	finder *tree.Finder
	rows   []byte
}

type answer struct {
	key, row []byte
	state    tree.State
	known    bool
}

// Finder returns a finder of the version's rows.
func (v *Version) Finder() *Finder {
	f := &Finder{direct: v.trees[0].Finder(), workers: make([]lookupWorker, min(runtime.GOMAXPROCS(0), maxLookupWorkers))}
	for i := range f.workers {
		f.workers[i].finder = v.trees[0].Finder()
	}
	return f
}

// Expect looks up keys that Get is about to be asked for, on several cores, since
// scattered keys each need a leaf decompressed. They must not change until its next call.
func (f *Finder) Expect(keys [][]byte) {
	f.all = f.all[:0]
	for _, key := range keys {
		f.all = append(f.all, answer{key: key})
	}
	f.ahead = f.all
	n := min(len(f.workers), len(keys)/minKeysPerWorker)
	for n > 1 && !pace.MayHelp(n-2) {
		n--
	}
	var others sync.WaitGroup
	for i := n - 1; i >= 0; i-- {
		s, share := &f.workers[i], f.all[i*len(keys)/n:(i+1)*len(keys)/n]
		if i == 0 {
			s.answer(share)
		} else {
			others.Go(func() { s.answer(share) })
		}
	}
	others.Wait()
}

func (s *lookupWorker) answer(share []answer) {
	s.rows = s.rows[:0]
	for i := 0; i < len(share) && len(s.rows) < maxWorkerBytes; i++ {
		row, state, err := s.finder.Find(share[i].key)
		if err != nil {
			return // Get meets it again
		}
		s.rows = append(s.rows, row...)
		share[i].row, share[i].state, share[i].known = s.rows[len(s.rows)-len(row):len(s.rows):len(s.rows)], state, true
	}
}

// Get finds a key's entry, hidden or not, whether or not it was expected. The row is valid until the next call.
func (f *Finder) Get(key []byte) (e Entry, found bool, err error) {
	var a answer
	for len(f.ahead) > 0 {
		order := bytes.Compare(f.ahead[0].key, key)
		if order > 0 {
			break
		} else if order == 0 {
			a = f.ahead[0]
		}
		f.ahead = f.ahead[1:]
	}
	if !a.known {
		a.row, a.state, err = f.direct.Find(key)
	}
	if a.state == tree.Deleted {
		return Entry{}, false, err
	}
	return Entry{Row: a.row, Hidden: a.state == tree.Hidden}, true, nil
}
