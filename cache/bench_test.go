package cache

import (
	"math/rand/v2"
	"testing"

	"tideline/internal/table"
)

const benchRows = 1_000_000

// unsorted is the benchmark's table, in the order in which it arrives.
func unsorted() (keys, rows [][]byte) {
	for _, id := range rand.New(rand.NewPCG(1, 1)).Perm(benchRows) {
		keys, rows = append(keys, keyOf(id)), append(rows, filled(id, 1, id*7919%benchRows)[id].Row)
	}
	return keys, rows
}

func backfill(b *testing.B, s *Store, keys, rows [][]byte) *Version {
	id, err := s.NewTable()
	check(b, err)
	spool, err := s.Spool("", 0)
	check(b, err)
	defer spool.Close()
	for i, key := range keys {
		if err := spool.Add(key, rows[i]); err != nil {
			b.Fatal(err)
		}
	}
	sorted, err := spool.Sorted(b.Context())
	check(b, err)
	defer sorted.Close()
	st, err := s.Stage(id, nil, timed)
	check(b, err)
	defer st.Close()
	for sorted.Next() {
		if err := st.Put(sorted.Key(), Entry{Row: sorted.Value()}, nil); err != nil {
			b.Fatal(err)
		}
	}
	check(b, sorted.Err())
	v, err := st.Finish(b.Context())
	check(b, err)
	check(b, s.Update(func(tx *Tx) error { tx.Publish(st, epoch); return nil }))
	return v.Retain()
}

// BenchmarkMillionRows stores, reads and merges into one table, so that the figures can be compared.
func BenchmarkMillionRows(b *testing.B) {
	s, r := openStore(b, b.TempDir(), Options{}), rand.New(rand.NewPCG(2, 2))
	keys, rows := unsorted()
	v := backfill(b, s, keys, rows)
	b.Run("store", func(b *testing.B) {
		for b.Loop() {
			backfill(b, s, keys, rows).Release()
		}
		b.ReportMetric(float64(chunkBytes(b, s))/float64(b.N+1)/benchRows, "disk-B/row")
	})
	number, n := v.Number(), benchRows
	merge := func(pick func(i int) int) func(*testing.B) {
		return func(b *testing.B) {
			for b.Loop() {
				b.StopTimer()
				changes := model{}
				n++
				for i := range 10_000 {
					id := pick(i)
					changes[id] = filled(id, 1, n)[id]
				}
				b.StartTimer()
				number = load(b, s, v.Table(), number, timed, changes)
			}
		}
	}
	json := &Renderer{ID: "json", Append: func(dst []byte, row table.Row) []byte { return table.Style{}.AppendObject(dst, columns, row) }}
	pages := func(size int) func(*testing.B) {
		return func(b *testing.B) {
			newest, err := s.Version(v.Table(), number)
			check(b, err)
			defer newest.Release()
			var out []byte
			page := func() {
				it := newest.Iter(Range{From: keys[r.IntN(benchRows)]})
				out = out[:0]
				for i := 0; i < size && it.Next(); i++ {
					out = append(out, it.Rendered(json)...)
				}
			}
			for range 40_000 {
				page()
			}
			b.ReportAllocs()
			for b.Loop() {
				page()
			}
		}
	}
	b.Run("page", pages(100))
	b.Run("row", pages(1))
	b.Run("merge clustered", merge(func(i int) int { return benchRows - i }))
	b.Run("merge scattered", merge(func(int) int { return r.IntN(benchRows) }))
	b.Run("page after merges", pages(100))
}
