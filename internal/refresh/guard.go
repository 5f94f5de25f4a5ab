package refresh

import (
	"context"
	"time"

	"tideline/cache"
	"tideline/internal/display"
	"tideline/internal/fault"
	"tideline/internal/period"
	"tideline/internal/plan"
	"tideline/internal/table"
)

// shrinkCount follows the number of visible rows in the run's window.
type shrinkCount struct {
	seen int64 // of the cached rows that the merge visited
	lost int64 // less those gained
}

func (c *shrinkCount) see(s rowScope, shown bool) {
	if shown && s.windowed {
		c.seen++
	}
}

func (c *shrinkCount) move(wasIn, isIn bool) {
	if wasIn {
		c.lost++
	}
	if isIn {
		c.lost--
	}
}

const forceHint = "Nothing was changed. If the source is still loading, run again later. If the rows are really gone, run again with force, or raise max_shrink."

const unreachedHint = "Nothing was changed. Make the SQL reach further back, keep the old rows with a repair in place of a rebuild, or run again with force to drop them."

// guardBeforeRebuild saves a rebuild that guardRebuild would refuse. Plain SQL
// that counts back from the present is first asked for the oldest cached period.
func (r *run) guardBeforeRebuild(ctx context.Context) error {
	p := r.Plan
	if !p.FromScratch || !p.MayFallShort || !p.SQL.Traits.ReadsClock || p.MaxShrink >= 1 || r.Base == nil || r.Resume != nil ||
		!r.shape.sameRowsAs(r.Base.Layout()) || indexOn(r.Base.Layout(), r.shape.time) == absent {
		return nil
	}
	oldest, err := r.nearest(ranges{p.Window}, false)
	if err != nil || oldest.IsZero() {
		return nil //nolint:nilerr // the new definition may read the old times in another way
	}
	reaches, err := r.returnsRows(ctx, period.Range{Start: p.Window.Start, End: r.Spec.Grain.Next(oldest)})
	if err != nil || reaches {
		return err
	}
	return fault.New(fault.ShrinkGuard, "the rebuild would drop the rows of %s, and perhaps later ones, which the backfill SQL no longer returns; it was not run", r.when(oldest)).
		WithField("backfill_sql").WithRemedies(fault.Force).WithHint(unreachedHint)
}

// guard refuses a result that would take away too many rows.
func (m *merger) guard() error {
	switch {
	case m.Base == nil || !m.Plan.Publish:
		return nil
	case m.Plan.FromScratch || m.base == nil:
		return m.guardRebuild()
	case m.shrink.lost <= 0:
		return nil
	}
	before := m.shrink.seen
	switch {
	case m.visitsAll():
	case m.shape.Axis == nil:
		before = m.Base.RowCount()
	default:
		before = 0
		err := m.scan(m.Plan.Window, false, func(_ time.Time, _ []byte, hidden bool) (bool, error) {
			if !hidden {
				before++
			}
			return true, nil
		})
		if err != nil {
			return err
		}
	}
	return m.checkShrink(before, before-m.shrink.lost)
}

func (m *merger) checkShrink(before, after int64) error {
	const slack = 1e-9 // so that 0.3 of 10 rows is 3
	if m.Plan.MaxShrink >= 1 || float64(before-after) <= m.Plan.MaxShrink*float64(before)+slack {
		return nil
	}
	return fault.New(fault.ShrinkGuard, "the run would take its window from %s to %s, which is more than max_shrink (%g) allows",
		display.Plural(before, "row"), display.Count(after), m.Plan.MaxShrink).
		WithField("max_shrink").WithRemedies(fault.Force).WithHint(forceHint)
}

// guardRebuild compares a result that replaces everything with the old rows, which may have other columns.
func (m *merger) guardRebuild() error {
	var oldest time.Time // before which the SQL may simply not reach
	if m.Plan.MayFallShort {
		oldest = m.oldestReturned()
	}
	var before, unreached, outside int64
	err := m.eachOldTime(func(at time.Time, known bool) {
		switch {
		case known && at.Before(m.Plan.Window.Start) && !m.Plan.Window.Start.IsZero():
			outside++
		case known && !oldest.IsZero() && at.Before(oldest):
			unreached++
			fallthrough
		default:
			before++
		}
	})
	if err != nil {
		return err
	}
	if unreached > 0 && m.Plan.MaxShrink < 1 {
		return fault.New(fault.ShrinkGuard, "the rebuild would drop %s from before %s, the oldest period that the backfill SQL returns", display.Plural(unreached, "row"), m.when(oldest)).
			WithField("backfill_sql").WithRemedies(fault.Force).WithHint(unreachedHint)
	}
	if outside > 0 && m.Plan.WarnOfDroppedHistory {
		m.warn("history_dropped", "The backfill dropped %s from before %s, because it now starts there.", display.Plural(outside, "row"), m.when(m.Plan.Window.Start))
	}
	after := m.Base.RowCount() + m.Rows.Inserted - m.Rows.Deleted
	return m.checkShrink(before, after)
}

// eachOldTime visits the visible rows of Base with their value in the new time column, where they have one.
func (m *merger) eachOldTime(visit func(at time.Time, known bool)) error {
	columns := m.Base.Layout().Columns
	var axis *plan.Axis
	position := absent
	if m.shape.Axis != nil {
		position = table.Find(columns, m.shape.Axis.Column.Name)
	}
	if position != absent {
		axis, _ = plan.NewAxis(m.Spec, columns[position])
	}
	rows := m.Base.Iter(cache.Range{Bulk: true})
	defer rows.Close()
	for rows.Next() {
		if axis == nil || rows.Row().At(position) == nil {
			visit(time.Time{}, false)
			continue
		}
		at, err := axis.Of(rows.Row().At(position))
		visit(at, err == nil)
	}
	return rows.Err()
}
