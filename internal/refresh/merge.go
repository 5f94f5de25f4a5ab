package refresh

import (
	"bytes"
	"cmp"
	"context"
	"time"

	"tideline/cache"
	"tideline/internal/plan"
	"tideline/internal/table"
)

// merger walks the result and the cached rows together, in key order.
type merger struct {
	*run
	base    *cache.Version // nil if there are no rows to compare with
	drift   driftLog
	shrink  shrinkCount
	changes changeLog
	later   laterRows
}

func (r *run) merge(ctx context.Context) error {
	m := &merger{run: r, base: r.Base, changes: newChangeLog(r)}
	if m.base != nil && !r.shape.sameRowsAs(m.base.Layout()) {
		m.base, r.Rows.Deleted = nil, r.Base.RowCount()
	}
	if r.Plan.Publish {
		var err error
		if r.Staged, err = r.Store.Stage(r.Table, m.base, r.shape.Layout); err != nil {
			return err
		}
	}
	if err := m.readLaterRows(ctx); err != nil {
		return err
	}
	if err := cmp.Or(m.walk(ctx), m.closeLaterRows()); err != nil {
		return err
	}
	m.drift.finish(r)
	// Before the guard, whose advice to force the run would be wrong for rows that a cut took away.
	if !r.Plan.FromScratch {
		if err := r.checkChanges(ctx, &m.changes); err != nil {
			return err
		}
	}
	if err := m.guard(); err != nil {
		return err
	}
	if !r.Plan.Publish {
		r.Rows, r.Version = Counts{Unchanged: r.Rows.Unchanged}, r.Base
		return nil
	}
	err := r.warnOfEmptiedColumns(ctx, m.changes.emptied)
	if err == nil {
		r.Version, err = r.Staged.Finish(ctx)
	}
	if err == nil && r.Plan.FromScratch {
		err = r.checkBackfill(ctx)
	}
	return err
}

func (m *merger) walk(ctx context.Context) error {
	spool := m.spool
	if m.shape.numbered {
		numbered, err := m.number(ctx)
		if err != nil || numbered == nil {
			return err
		}
		spool = numbered
		if spool != m.spool {
			defer spool.Discard() //nolint:errcheck // a leftover file is swept at the next start
		}
	}
	sorted, err := spool.Sorted(ctx)
	if err != nil {
		return err
	}
	defer sorted.Close()
	cached, err := m.openCached(ctx)
	if err != nil {
		return err
	}
	defer cached.close()
	fetched := m.dedup(sorted)
	ahead := readAhead{from: fetched}
	if some, ok := cached.(*someRows); ok {
		ahead.expect = some.rows.Expect
	}
	key, row, more := ahead.next()
	for step := 0; fetched.err == nil; step++ {
		if step%1024 == 0 && ctx.Err() != nil {
			return context.Cause(ctx)
		}
		due := cached.due()
		switch {
		case more && (due == nil || bytes.Compare(key, due) <= 0):
			err = m.fetched(key, row, cached.take(key))
			key, row, more = ahead.next()
		case due != nil:
			if was := cached.take(due); was != nil {
				err = m.unreturned(due, *was)
			}
		default:
			m.warnOfNullTimes(fetched.dropped)
			return cached.err()
		}
		if err != nil {
			return err
		}
	}
	return fetched.err
}

// fetched merges a row of the result with the cached row of its key, if any.
func (m *merger) fetched(key []byte, row table.Row, was *cache.Entry) error {
	now := cache.Entry{Row: row, Hidden: m.shape.hidden(row)}
	if m.base == nil && m.Plan.FromScratch {
		m.count(false, !now.Hidden)
		return m.Staged.Put(key, now, nil)
	}
	var old rowScope
	diff, shown := substantial, was != nil && !was.Hidden
	if was != nil {
		var err error
		if old, err = m.scopeOf(was.Row); err != nil {
			return err
		}
		if m.keyLeaves(was.Row, old, row) {
			return errKeyLeft
		}
		m.shrink.see(old, shown)
		diff = m.shape.compare(was.Row, row, m.Added)
		outranked := m.shape.updated != absent && !old.authoritative && !old.expired && m.shape.newer(was.Row, row) > 0
		if was.Hidden != now.Hidden {
			diff = substantial
		}
		if outranked || m.keepsLater(key, old, row) || diff <= m.tolerance() {
			m.Rows.Unchanged++
			return nil
		}
	}
	scope, err := m.scopeOf(row)
	if err != nil {
		return err
	}
	m.shrink.move(shown && old.windowed, !now.Hidden && scope.windowed)
	if diff <= ignorable {
		m.Rows.Unchanged++
	} else {
		m.count(shown, !now.Hidden)
		m.drift.add(m.run, scope, was, &now, diff)
	}
	if diff == substantial && (shown || !now.Hidden) && !m.Plan.FromScratch {
		m.changes.add(m.run, was, &now, old.at, scope.at)
	}
	if m.Staged == nil {
		return nil
	}
	return m.Staged.Put(key, now, was)
}

// tolerance is the greatest difference that leaves a cached row as it is.
func (m *merger) tolerance() difference {
	return [...]difference{plan.Exact: identical, plan.IgnoreColumns: ignorable, plan.IgnoreNoise: rounding}[m.Plan.Tolerance]
}

// unreturned decides on a cached row that the result does not have.
func (m *merger) unreturned(key []byte, was cache.Entry) error {
	old, err := m.scopeOf(was.Row)
	if err != nil {
		return err
	}
	m.shrink.see(old, !was.Hidden)
	if !old.expired && (!m.Plan.Replace || !old.authoritative) {
		return nil
	}
	if m.keyLeaves(was.Row, old, nil) {
		return errKeyLeft
	}
	if !was.Hidden {
		m.Rows.Deleted++
		m.shrink.move(old.windowed, false)
	}
	if !old.expired {
		m.drift.add(m.run, old, &was, nil, substantial)
	}
	if !old.expired && !was.Hidden && !m.Plan.FromScratch {
		m.changes.add(m.run, &was, nil, old.at, time.Time{})
	}
	if m.Staged == nil {
		return nil
	}
	return m.Staged.Delete(key, was)
}

func (m *merger) count(shownBefore, shownAfter bool) {
	switch {
	case shownBefore && shownAfter:
		m.Rows.Updated++
	case shownBefore:
		m.Rows.Deleted++
	case shownAfter:
		m.Rows.Inserted++
	default:
		m.Rows.Unchanged++
	}
}
