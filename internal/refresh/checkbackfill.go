package refresh

import (
	"context"
	"slices"

	"tideline/internal/fault"
	"tideline/internal/period"
	"tideline/internal/plan"
	"tideline/internal/table"
)

// checkBackfill checks a backfill that is staged. One that was cut into pieces
// fails with a finding. The rows of any other are right, so it only warns.
func (r *run) checkBackfill(ctx context.Context) error {
	state := &r.Result.Checks
	*state = plan.Checks{Basis: state.Basis, Finding: state.Finding, Anchor: new(r.Plan.Window.Start.UTC())}
	r.noteUncut()
	if !r.Spec.CheckWindows {
		return nil
	}
	if r.Plan.Cuts(r.pieces) {
		if err := r.checkSplits(ctx); err != nil {
			return err
		}
		if err := r.checkSeams(ctx); err != nil {
			return err
		}
	}
	var err error
	if state.Finding == nil {
		err = r.checkFirstRefresh(ctx)
	}
	switch {
	case state.Finding != nil && !r.Plan.Cuts(r.pieces):
		r.warn(string(fault.WindowDependent), "%s. The backfill's rows are right, but refreshes will fail until the definition changes. %s",
			state.Finding.Message, RemedyText(state.Finding))
		return nil
	case err != nil && r.skipCheck(ctx, err):
		return nil
	}
	return err
}

// checkSeams reads across the places where pieces meet, and compares that with what the pieces gave.
func (r *run) checkSeams(ctx context.Context) error {
	for _, seam := range r.Plan.Seams(r.pieces) {
		r.discardTemps(0)
		t := trial{sql: r.Plan.SQL, narrow: seam.Across, wide: seam.Before.Span(seam.After)}
		found, err := r.compareWithStaged(ctx, &t)
		if err != nil {
			return err
		}
		if len(found) == 0 {
			continue
		}
		// Any of the three windows may be the one that cut a row.
		t.wideRows = nil
		if err := r.try(ctx, &t); err != nil {
			return err
		}
		for _, piece := range [...]period.Range{seam.After, seam.Before} {
			t = trial{sql: t.sql, narrow: piece, wide: t.wide, wideRows: t.wideRows}
			if err := r.try(ctx, &t); err != nil {
				return err
			}
		}
	}
	return nil
}

// compareWithStaged reads a trial's narrow window, and takes the staged rows for its wide one.
func (r *run) compareWithStaged(ctx context.Context, t *trial) (found []mismatch, err error) {
	if t.narrowRows, err = r.readCheck(ctx, t.sql, t.narrow); err != nil {
		return nil, err
	}
	if t.wideRows, err = r.stagedRows(ctx, t.narrow, t.narrowRows); err != nil {
		return nil, err
	}
	return r.mismatches(ctx, t.narrowRows, t.wideRows, t.narrow)
}

// checkFirstRefresh sends the next refresh's query, and compares its rows with the backfill's.
func (r *run) checkFirstRefresh(ctx context.Context) error {
	window, ok := r.Plan.FirstRefresh()
	if !ok {
		return nil
	}
	before := r.spentCU()
	whole := trial{sql: r.Spec.Incremental, narrow: window, wide: r.Plan.Limit(window, period.Range{})}
	found, err := r.compareWithStaged(ctx, &whole)
	if err == nil && len(found) > 0 {
		err = r.findCause(ctx, whole, found, r.spentCU()-before)
	}
	if err != nil {
		return err
	}
	r.Result.Checks.Anchor = new(window.Start.UTC())
	log := newChangeLog(r)
	err = eachRow(ctx, whole.narrowRows, func(_ []byte, row table.Row) error {
		log.markNulls(row)
		return nil
	})
	r.Result.Checks.Nullable = log.nullColumns(r.shape)
	return err
}

// findCause tells why the next refresh disagrees with the backfill: the window,
// a source that moved, or SQL of its own. It reads all history again only if a
// nearer look leaves the question open.
func (r *run) findCause(ctx context.Context, whole trial, found []mismatch, narrowCU float64) error {
	origins := map[int64]bool{}
	for _, m := range found {
		if at := r.shape.dateOf(m.wide); !at.IsZero() {
			origins[r.Spec.Grain.Floor(at).Unix()] = true
		}
	}
	s := r.suspicion(plan.Effect{}, plan.Sampled, sortedTimes(origins))
	s.FetchCU = narrowCU
	near, state := trial{sql: whole.sql, narrow: whole.narrow, narrowRows: whole.narrowRows}, r.Result.Checks
	state.Anchor = nil
	near.wide, near.also = r.Plan.Wider(whole.narrow, state, s)
	if err := r.try(ctx, &near); err != nil {
		return err
	}
	found, err := r.repeat(ctx, &whole, false, near.unstableRows.remove(found))
	if err != nil {
		return err
	}
	sameSQL := whole.sql.SameAs(r.Plan.SQL)
	suspect := func(m mismatch) bool {
		return r.shape.lostInputs(m) || !m.open && (r.shape.dates != nil || whole.sql.Traits.SpansPeriods)
	}
	if !near.wide.Covers(whole.wide) && slices.ContainsFunc(found, suspect) {
		if !sameSQL || len(r.pieces) > 1 {
			whole.wideRows = nil // the backfill is not this query's result
		}
		if err := r.try(ctx, &whole); err != nil {
			return err
		}
	}
	if found = whole.unstableRows.remove(found); len(found) > 0 && !sameSQL {
		r.warn("results_differ", "The incremental SQL gives other rows than the backfill, wherever its window is cut. The backfill gave %s, and the incremental SQL gives %s. Unless that is meant, make the two agree.",
			r.shape.rowText(found[0].wide), r.shape.rowText(found[0].narrow))
	}
	return nil
}

// CheckSQL runs the window check that would follow a backfill, without the
// backfill. The job needs a backfill's plan, and no Base. It fails with
// window_dependent if the check finds against the SQL.
func CheckSQL(ctx context.Context, job Job) error {
	r := &run{Job: job, Result: &Result{}}
	window, ok := r.Plan.FirstRefresh()
	if !ok || !r.Spec.CheckWindows {
		return nil
	}
	if err := r.open(); err != nil {
		return err
	}
	defer r.closeSpools()
	t := trial{sql: r.Spec.Incremental, narrow: window, wide: r.Plan.Limit(window, period.Range{})}
	if !t.sql.Traits.SpansPeriods {
		t.wide = r.Plan.WithMargin(window, period.Day.Periods(31))
	}
	return r.try(ctx, &t)
}
