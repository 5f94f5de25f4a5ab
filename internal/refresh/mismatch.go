package refresh

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"tideline/cache"
	"tideline/internal/period"
	"tideline/internal/table"
)

// keyRows is what one result holds for a key, seen from a region.
type keyRows struct {
	// inside is the row in the region and outside one beyond it, or empty. Of
	// several, the greatest in updated_column counts, or else the last.
	inside, outside table.Row
	count           int  // of the rows inside
	later           bool // some row lies after the region
}

func (k *keyRows) row() table.Row {
	if k.count > 0 {
		return k.inside
	}
	return k.outside
}

// keyIterator groups a sorted result by key.
type keyIterator struct {
	shape  *Shape
	region period.Range
	sorted *cache.SortedIter
	more   bool
	rows   keyRows
}

// take gives the rows of key, which no key that is left comes before.
func (it *keyIterator) take(key []byte) *keyRows {
	k := &it.rows
	*k = keyRows{inside: k.inside[:0], outside: k.outside[:0]}
	for ; it.more && bytes.Equal(it.sorted.Key(), key); it.more = it.sorted.Next() {
		row := table.Row(it.sorted.Value())
		at, into := it.shape.timeOf(row), &k.outside
		if it.shape.Axis == nil || !at.IsZero() && it.region.Contains(at) {
			into = &k.inside
			k.count++
		} else if !it.region.End.IsZero() && !at.Before(it.region.End) {
			k.later = true
		}
		if len(*into) == 0 || it.shape.updated == absent || it.shape.newer(row, *into) >= 0 {
			*into = append((*into)[:0], row...)
		}
	}
	return k
}

// eachKey walks two results together.
func (r *run) eachKey(ctx context.Context, a, b *cache.Spool, region period.Range, visit func(key []byte, a, b *keyRows)) error {
	var sides [2]keyIterator
	for i, spool := range [...]*cache.Spool{a, b} {
		sorted, err := spool.Sorted(ctx)
		if err != nil {
			return err
		}
		defer sorted.Close()
		sides[i] = keyIterator{shape: r.shape, region: region, sorted: sorted, more: sorted.Next()}
	}
	var key []byte
	for x, y := &sides[0], &sides[1]; x.more || y.more; {
		first := x
		if !x.more || y.more && bytes.Compare(y.sorted.Key(), x.sorted.Key()) < 0 {
			first = y
		}
		key = append(key[:0], first.sorted.Key()...)
		visit(key, x.take(key), y.take(key))
	}
	return cmp.Or(sides[0].sorted.Err(), sides[1].sorted.Err())
}

// presence stands for a column in a difference of whether there is a row at all.
const presence = -1

// differingColumns lists where two results differ for a key, within the region.
func (s *Shape) differingColumns(a, b *keyRows) (columns []int) {
	if (a.count == 0) != (b.count == 0) || s.numbered && a.count != b.count {
		return []int{presence}
	}
	if s.numbered || bytes.Equal(a.inside, b.inside) {
		return nil
	}
	for i, c := range s.Layout.Columns {
		if !s.ignored[i] && !table.Near(c.Type, a.inside.At(i), b.inside.At(i)) {
			columns = append(columns, i)
		}
	}
	return columns
}

// isExpectedDifference reports whether right SQL can give this difference between a narrow window and a wider one.
func (s *Shape) isExpectedDifference(narrow, wide *keyRows) bool {
	switch {
	case s.Axis == nil && (narrow.count == 0 || s.numbered && narrow.count < wide.count):
		return true // nothing says that the wider window's row belongs to the narrow one
	case narrow.count == 0:
		return narrow.later
	case wide.count == 0 && wide.later:
		return true // the key's latest state lies beyond the region
	}
	ordered := s.updated != absent && len(wide.row()) > 0 && (s.Axis == nil || wide.count == 0)
	return ordered && s.newer(wide.row(), narrow.inside) > 0
}

// mismatch is a key for which a narrow and a wide window gave other rows.
type mismatch struct {
	key          []byte
	narrow, wide table.Row // empty for none
	columns      []int
	// open says that the row's period has not ended, so the source may well be writing to it.
	open bool
}

// mismatches finds a sample of them. It keeps some for each set of columns, so
// that a column which differs in every row does not crowd out the others.
func (r *run) mismatches(ctx context.Context, narrow, wide *cache.Spool, region period.Range) (found []mismatch, err error) {
	const perSet, maxFound = 8, 256
	counts := map[string]int{}
	err = r.eachKey(ctx, narrow, wide, region, func(key []byte, a, b *keyRows) {
		columns := r.shape.differingColumns(a, b)
		if len(columns) == 0 || len(found) == maxFound || r.shape.isExpectedDifference(a, b) {
			return
		}
		open := r.isOpen(a, b)
		set := fmt.Sprint(open, columns)
		if counts[set]++; counts[set] <= perSet {
			found = append(found, mismatch{slices.Clone(key), slices.Clone(a.row()), slices.Clone(b.row()), columns, open})
		}
	})
	return found, err
}

func (r *run) isOpen(a, b *keyRows) bool {
	row := a.inside
	if a.count == 0 {
		row = b.inside
	}
	return !r.shape.dateOf(row).Before(r.Spec.Grain.Floor(r.Plan.AsOf))
}

// unstableRows is where a query has disagreed with itself: the source is moving, or the SQL is not deterministic.
type unstableRows struct {
	// ended and open are the columns that varied in such periods.
	ended, open map[int]bool
}

// explains reports whether a difference in the column may be noise.
func (n *unstableRows) explains(m mismatch, column int) bool {
	return n.ended[column] || m.open && n.open[column]
}

// remove gives the mismatches that noise does not explain.
func (n *unstableRows) remove(found []mismatch) []mismatch {
	return slices.DeleteFunc(slices.Clone(found), func(m mismatch) bool {
		return !slices.ContainsFunc(m.columns, func(column int) bool { return !n.explains(m, column) })
	})
}

// observe compares two results of one query, and gives the mismatches that still stand.
func (r *run) observe(ctx context.Context, n *unstableRows, first, again *cache.Spool, region period.Range, found []mismatch) ([]mismatch, error) {
	if n.ended == nil {
		n.ended, n.open = map[int]bool{}, map[int]bool{}
	}
	cameOrWent := map[string]bool{}
	for _, m := range found {
		cameOrWent[string(m.key)] = false
	}
	err := r.eachKey(ctx, first, again, region, func(key []byte, a, b *keyRows) {
		for _, column := range r.shape.differingColumns(a, b) {
			if r.isOpen(a, b) {
				n.open[column] = true
			} else {
				n.ended[column] = true
			}
			if _, sampled := cameOrWent[string(key)]; sampled && column == presence {
				cameOrWent[string(key)] = true
			}
		}
	})
	return slices.DeleteFunc(n.remove(found), func(m mismatch) bool { return cameOrWent[string(m.key)] }), err
}

// lostInputs reports whether the narrow row looks like the wide one with some inputs taken away.
func (s *Shape) lostInputs(m mismatch) (lost bool) {
	if len(m.narrow) == 0 || len(m.wide) == 0 {
		return len(m.narrow) == 0
	}
	s.losses(m.wide, m.narrow, func(int, bool) { lost = true })
	return lost
}

// timeOf gives a row's time: zero if it has none, or one that a fetch would refuse.
func (s *Shape) timeOf(row table.Row) time.Time { return timeIn(s.Axis, row, s.time) }

// dateOf is timeOf, but without a time column it takes a date that is part of the key.
func (s *Shape) dateOf(row table.Row) time.Time { return timeIn(s.dates, row, s.date) }
