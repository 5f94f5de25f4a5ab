package refresh

import (
	"bytes"
	"context"
	"slices"

	"tideline/cache"
	"tideline/internal/display"
	"tideline/internal/period"
	"tideline/internal/table"
)

// laterRows holds what the source has in the periods of cached rows that are
// later than the rows that a ranged read returned for their keys. If a key is
// still there, the read only saw its older state. If not, the row has moved back.
type laterRows struct {
	sorted *cache.SortedIter // nil if there are none
	more   bool
	kept   int64
}

// isLater reports whether a cached row lies after a fetched one, where the run has not read.
func isLater(cached, fetched rowScope) bool {
	return !cached.authoritative && !cached.expired && !fetched.at.IsZero() && cached.at.After(fetched.at)
}

// readLaterRows reads the periods of such rows. With updated_column, or the time in the key, there is no need.
func (m *merger) readLaterRows(ctx context.Context) error {
	shape := m.shape
	if m.base == nil || m.Plan.ReplaceAll || !m.Plan.Cuts(m.pieces) || shape.Axis == nil || shape.numbered ||
		shape.updated != absent || slices.Contains(shape.Layout.Key, shape.time) || m.Read[0].End.IsZero() {
		return nil
	}
	if first, err := m.nearest(ranges{{Start: m.Read[0].End}}, false); err != nil || first.IsZero() {
		return err
	}
	periods, err := m.laterPeriods(ctx)
	if err != nil || len(periods) == 0 {
		return err
	}
	const maxRanges = 32 // in one query
	if len(periods) > maxRanges {
		periods = []period.Range{periods[0].Span(periods[len(periods)-1])}
	}
	perQuery := maxRanges
	if m.Spec.Batch != nil {
		periods, perQuery = m.Plan.Pieces(periods), 1
	}
	spool, err := m.tempSpool()
	for group := range slices.Chunk(periods, perQuery) {
		if err == nil {
			err = m.readCheckInto(ctx, spool, m.Plan.SQL, group[0], group[1:])
		}
	}
	if err == nil {
		m.later.sorted, err = spool.Sorted(ctx)
	}
	if err == nil {
		m.later.more = m.later.sorted.Next()
	}
	return err
}

func (m *merger) laterPeriods(ctx context.Context) ([]period.Range, error) {
	finder, starts := m.base.Finder(), map[int64]bool{}
	err := eachRow(ctx, m.spool, func(key []byte, row table.Row) error {
		was, found, err := finder.Get(key)
		if err != nil || !found {
			return err
		}
		cached, err := m.scopeOf(was.Row)
		if isLater(cached, rowScope{at: m.shape.timeOf(row)}) {
			starts[m.Spec.Grain.Floor(cached.at).Unix()] = true
		}
		return err
	})
	return m.Plan.PeriodsOf(sortedTimes(starts)), err
}

// keepsLater reports whether the source still has the key after the fetched row. Keys only go up.
func (m *merger) keepsLater(key []byte, cached rowScope, fetched table.Row) bool {
	l := &m.later
	if l.sorted == nil {
		return false
	}
	at, keeps := m.shape.timeOf(fetched), false
	if !isLater(cached, rowScope{at: at}) {
		return false
	}
	for ; l.more && bytes.Compare(l.sorted.Key(), key) <= 0; l.more = l.sorted.Next() {
		there := m.shape.timeOf(l.sorted.Value())
		keeps = keeps || bytes.Equal(l.sorted.Key(), key) && there.After(at) && !m.authoritative.contains(there)
	}
	if keeps {
		l.kept++
	}
	return keeps
}

// closeLaterRows warns of the rows that were kept.
func (m *merger) closeLaterRows() error {
	l := &m.later
	if l.sorted == nil {
		return nil
	}
	defer l.sorted.Close()
	if l.kept > 0 {
		m.warn("later_row_kept", "For %s the range gave an older row, and the source still has the later one that is cached, so that one was kept. Set updated_column to decide this without a further query.",
			display.Plural(l.kept, "key"))
	}
	return l.sorted.Err()
}
