package cache

import (
	"bytes"
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"

	"tideline/internal/table"
)

const idSpace = 12_000

func randomChanges(r *rand.Rand, kind int) model {
	changes := model{}
	put := func(id int) {
		// Wide rows, so that few of them fill several pages.
		changes[id] = Entry{Row: rowOf(id, r.IntN(40), bytes.Repeat([]byte{byte(r.IntN(256))}, 400+r.IntN(800))), Hidden: r.IntN(10) == 0}
	}
	from := r.IntN(idSpace)
	switch kind {
	case 0:
		for id := range idSpace {
			if r.IntN(4) > 0 {
				put(id)
			}
		}
	case 1:
		for id := range r.IntN(2500) {
			put(from + id - 1000)
		}
	case 2:
		for id := range r.IntN(6000) {
			changes[from+id-3000] = Entry{}
		}
	default:
		for range 1 + r.IntN(300) {
			if id := r.IntN(idSpace+200) - 100; r.IntN(4) == 0 {
				changes[id] = Entry{}
			} else {
				put(id)
			}
		}
	}
	return changes
}

var hexadecimal = &Renderer{ID: "hex", Append: func(dst []byte, row table.Row) []byte { return fmt.Appendf(dst, "%x", []byte(row[:12])) }}

// walk checks a random range under a random mix of Next and Seek.
func (m model) walk(t *testing.T, r *rand.Rand, v *Version, index int, all []keyed) {
	somewhere := func() []byte {
		if len(all) == 0 || r.IntN(5) == 0 {
			return nil
		}
		key := all[r.IntN(len(all))].key
		return append(bytes.Clone(key[:len(key)-r.IntN(2)]), make([]byte, r.IntN(2))...)
	}
	span := Range{Index: index, From: somewhere(), To: somewhere(), Reverse: r.IntN(2) == 0, Hidden: r.IntN(2) == 0, Bulk: r.IntN(3) == 0}
	want := slices.DeleteFunc(slices.Clone(all), func(k keyed) bool {
		return bytes.Compare(k.key, span.From) < 0 || span.To != nil && bytes.Compare(k.key, span.To) >= 0 || !span.Hidden && m[k.id].Hidden
	})
	direction := 1
	if span.Reverse {
		slices.Reverse(want)
		direction = -1
	}
	it := v.Iter(span)
	defer it.Close()
	for at := -1; at < len(want); {
		var ok bool
		if r.IntN(100) == 0 || at < 0 && r.IntN(2) == 0 {
			key := somewhere()
			for at = max(at, 0); at < len(want) && bytes.Compare(want[at].key, key)*direction < 0; {
				at++
			}
			ok = it.Seek(key)
		} else {
			at, ok = at+1, it.Next()
		}
		if ok != (at < len(want)) {
			t.Fatalf("%+v: moved is %v at %d of %d (error: %v)", span, ok, at, len(want), it.Err())
		} else if ok {
			m.expectAt(t, it, want[at])
			if !bytes.Equal(it.Rendered(hexadecimal), hexadecimal.Append(nil, it.Row())) {
				t.Fatalf("row %d is rendered wrongly", want[at].id)
			}
			if r.IntN(20) == 0 {
				at += m.skim(t, r, it, want[at:])
			}
		}
	}
}

// skim checks that the rows passed over are the first of those ahead, and gives their number.
func (m model) skim(t *testing.T, r *rand.Rand, it *Iter, ahead []keyed) int {
	most, room := r.IntN(200), 1+r.IntN(8000)
	got, n := it.Skim(hexadecimal, most, room)
	var want []byte
	for _, e := range ahead[:n] {
		want = hexadecimal.Append(want, m[e.id].Row)
	}
	if n > most || len(got) >= room || !bytes.Equal(got, want) {
		t.Fatalf("skimming at most %d rows and %d bytes from row %d gave %d rows: %s", most, room, ahead[0].id, n, got)
	}
	m.expectAt(t, it, ahead[n])
	return n
}

// find asks a Finder for ascending keys, of which some were expected and some of those are skipped.
func (m model) find(t *testing.T, r *rand.Rand, v *Version) {
	f := v.Finder()
	for id, stride := 0, 1+r.IntN(idSpace/300); id < idSpace; {
		var asked []int
		var expected [][]byte
		for n := r.IntN(300); n >= 0 && id < idSpace; n, id = n-1, id+1+r.IntN(stride) {
			if r.IntN(8) > 0 {
				expected = append(expected, keyOf(id))
			}
			if r.IntN(8) > 0 {
				asked = append(asked, id)
			}
		}
		f.Expect(expected)
		for _, id := range asked {
			want, present := m[id]
			got, found, err := f.Get(keyOf(id))
			if check(t, err); found != present || !bytes.Equal(got.Row, want.Row) || got.Hidden != want.Hidden {
				t.Fatalf("row %d: the finder found %v, present %v", id, found, present)
			}
		}
	}
}

func (m model) probe(t *testing.T, r *rand.Rand, v *Version) {
	for index := range v.trees {
		all := m.inOrder(v.Layout(), index)
		for range 6 {
			m.walk(t, r, v, index, all)
		}
	}
	m.find(t, r, v)
	for range 50 {
		id := r.IntN(idSpace)
		want, present := m[id]
		got, found, err := v.Get(keyOf(id))
		check(t, err)
		text, shown, err := v.AppendRendered(nil, keyOf(id), hexadecimal)
		check(t, err)
		if found != present || !bytes.Equal(got.Row, want.Row) || got.Hidden != want.Hidden ||
			shown != (present && !want.Hidden) || shown && !bytes.Equal(text, hexadecimal.Append(nil, want.Row)) {
			t.Fatalf("row %d: found %v, shown %v, present %v", id, found, shown, present)
		}
	}
}

func TestVersionsAgreeWithAPlainMap(t *testing.T) {
	if testing.Short() {
		t.Skip("slow")
	}
	both := Layout{Columns: columns, Key: []int{0}, Indexes: []Index{{Columns: []int{1, 0}, Covering: true}, {Columns: []int{1}}}}
	for seed, limit := range []int64{64 << 20, 16 << 20} {
		r, dir, o := rand.New(rand.NewPCG(uint64(seed), 1)), t.TempDir(), Options{ChunkCacheBytes: limit}
		s := openStore(t, dir, o)
		id, err := s.NewTable()
		check(t, err)
		var m, snapshot model
		var number, kept uint64
		layout := timed
		for step := range 36 {
			kind := r.IntN(12) + 1
			if step == 0 {
				kind = 0
			} else if step%9 == 0 {
				layout = []Layout{both, plain, both}[step/9-1]
			}
			changes := randomChanges(r, kind)
			number, m = load(t, s, id, number, layout, changes), m.with(changes)
			if step%4 == 3 {
				check(t, s.Collect(t.Context(), id, []uint64{kept}, later))
				check(t, s.Tidy(t.Context()))
			}
			if step%12 == 7 {
				check(t, s.Close())
				if s = openStore(t, dir, o); kept > 0 {
					snapshot.expect(t, s, id, kept)
				}
				snapshot, kept = m, number
			}
			v, err := s.Version(id, number)
			check(t, err)
			m.expectIn(t, v)
			m.probe(t, r, v)
			if v.Release(); s.MemoryBytes() > limit {
				t.Fatalf("%d bytes are held, over the bound of %d", s.MemoryBytes(), limit)
			}
		}
		none := model{}
		for id := range m {
			none[id] = Entry{}
		}
		model{}.expect(t, s, id, load(t, s, id, number, layout, none))
	}
}

func TestAWarmPageAllocatesNothing(t *testing.T) {
	s := openStore(t, t.TempDir(), Options{})
	v, err := s.Version(1, load(t, s, 1, 0, plain, filled(0, 2000, 0)))
	check(t, err)
	from, out := keyOf(700), make([]byte, 0, 1<<16)
	page := func() {
		it := v.Iter(Range{From: from})
		out, _, _ = v.AppendRendered(out[:0], from, hexadecimal)
		for n := 0; n < 300 && it.Next(); n++ {
			out = append(out, it.Rendered(hexadecimal)...)
		}
	}
	for range 400 {
		page()
	}
	if n := testing.AllocsPerRun(20, page); n > 0 || len(out) != 301*24 {
		t.Fatalf("%v allocations for %d bytes", n, len(out))
	}
}
