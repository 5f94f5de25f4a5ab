package cache

import (
	"bytes"
	"fmt"
	"maps"
	"slices"
	"testing"
	"time"

	"tideline/internal/table"
)

var (
	integer = table.Type{Kind: table.Integer}
	columns = []table.Column{{Name: "id", Type: integer}, {Name: "n", Type: integer}, {Name: "note", Type: table.Type{Kind: table.Text}}}
	plain   = Layout{Columns: columns, Key: []int{0}}
	timed   = Layout{Columns: columns, Key: []int{0}, Indexes: []Index{{Columns: []int{1}}}}
	epoch   = time.Date(2026, 1, 1, 0, 0, 0, 0, time.UTC)
	later   = epoch.AddDate(1, 0, 0)
)

func check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func openStore(t testing.TB, dir string, o Options) *Store {
	t.Helper()
	s, err := Open(dir, o)
	check(t, err)
	t.Cleanup(func() { s.Close() })
	return s
}

func keyOf(id int) []byte { return table.AppendKey(nil, integer, table.AppendInt(nil, int64(id))) }

func rowOf(id, n int, note []byte) table.Row {
	return table.RowOf(table.AppendInt(nil, int64(id)), table.AppendInt(nil, int64(n)), note)
}

// model is what a version should hold. As changes, an entry with no row is a delete.
type model map[int]Entry

// filled is count rows of about 100 bytes that do not compress to nothing.
func filled(from, count, n int) model {
	m := model{}
	for id := from; id < from+count; id++ {
		x := uint64(id*7919+n+1) * 0x9e3779b97f4a7c15
		m[id] = Entry{Row: rowOf(id, n, fmt.Appendf(nil, "%x%x, and some words that every row repeats to fill it", x, x*x))}
	}
	return m
}

func (m model) with(changes model) model {
	next := model{}
	maps.Copy(next, m)
	maps.Copy(next, changes)
	maps.DeleteFunc(next, func(_ int, e Entry) bool { return e.Row == nil })
	return next
}

// stage applies changes as a merge does, seeking each old row. The caller closes the staging.
func stage(s *Store, t TableID, base *Version, layout Layout, changes model) (*Staging, error) {
	st, err := s.Stage(t, base, layout)
	if err != nil {
		return nil, err
	}
	var old *Iter
	if base != nil {
		old = base.Iter(Range{Hidden: true, Bulk: true})
	}
	for _, id := range slices.Sorted(maps.Keys(changes)) {
		key := keyOf(id)
		var was *Entry
		if old != nil && old.Seek(key) && bytes.Equal(old.Key(), key) {
			was = &Entry{Row: old.Row(), Hidden: old.Hidden()}
		}
		if now := changes[id]; now.Row != nil {
			err = st.Put(key, now, was)
		} else if was != nil {
			err = st.Delete(key, *was)
		}
		if err != nil {
			st.Close()
			return nil, err
		}
	}
	return st, nil
}

// tryLoad publishes changes to version base (0 for none), with a record of the new number.
func tryLoad(t testing.TB, s *Store, id TableID, base uint64, layout Layout, changes model) (uint64, error) {
	var from *Version
	if base > 0 {
		var err error
		from, err = s.Version(id, base)
		check(t, err)
		defer from.Release()
	}
	st, err := stage(s, id, from, layout, changes)
	if err != nil {
		return 0, err
	}
	defer st.Close()
	v, err := st.Finish(t.Context())
	if err != nil {
		return 0, err
	}
	return v.Number(), s.Update(func(tx *Tx) error {
		tx.Publish(st, epoch.Add(time.Duration(v.Number())*time.Minute))
		tx.Put("newest", fmt.Append(nil, v.Number()))
		return nil
	})
}

func load(t testing.TB, s *Store, id TableID, base uint64, layout Layout, changes model) uint64 {
	t.Helper()
	n, err := tryLoad(t, s, id, base, layout, changes)
	check(t, err)
	return n
}

type keyed struct {
	key []byte
	id  int
}

func (m model) inOrder(l Layout, index int) []keyed {
	var all []keyed
	for id, e := range m {
		var key []byte
		if index > 0 {
			key = table.AppendRowKey(nil, l.Columns, l.Indexes[index-1].Columns, e.Row)
		}
		all = append(all, keyed{append(key, keyOf(id)...), id})
	}
	slices.SortFunc(all, func(a, b keyed) int { return bytes.Compare(a.key, b.key) })
	return all
}

func (m model) expectAt(t testing.TB, it *Iter, want keyed) {
	if e := m[want.id]; !bytes.Equal(it.Key(), want.key) || !bytes.Equal(it.PrimaryKey(), keyOf(want.id)) ||
		!bytes.Equal(it.Row(), e.Row) || it.Hidden() != e.Hidden {
		t.Fatalf("at key %x, wanted row %d at %x (error: %v)", it.Key(), want.id, want.key, it.Err())
	}
}

// expect checks all of a published version, in every index.
func (m model) expect(t testing.TB, s *Store, id TableID, number uint64) {
	t.Helper()
	v, err := s.Version(id, number)
	check(t, err)
	defer v.Release()
	m.expectIn(t, v)
}

func (m model) expectIn(t testing.TB, v *Version) {
	t.Helper()
	var visible int64
	for _, e := range m {
		visible += e.counted()
	}
	if v.RowCount() != visible {
		t.Fatalf("%d rows, wanted %d", v.RowCount(), visible)
	}
	for index := range v.trees {
		it := v.Iter(Range{Index: index, Hidden: true})
		for _, want := range m.inOrder(v.Layout(), index) {
			if !it.Next() {
				t.Fatalf("index %d ends before row %d: %v", index, want.id, it.Err())
			}
			m.expectAt(t, it, want)
		}
		if it.Next() || it.Err() != nil {
			t.Fatalf("index %d goes on past its end (error: %v)", index, it.Err())
		}
	}
}
