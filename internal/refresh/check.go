package refresh

import (
	"context"
	"slices"
	"time"

	"tideline/cache"
	"tideline/internal/fault"
	"tideline/internal/period"
	"tideline/internal/plan"
	"tideline/internal/table"
	"tideline/queries"
)

// A window check reads the same periods with a narrow and a wider window. Right
// SQL gives the same rows for both. The plan decides when to check and how widely.

// trial is the two windows of one check.
type trial struct {
	sql    *queries.SQL
	narrow period.Range
	wide   period.Range
	also   []period.Range // read together with wide
	// narrowRows and wideRows are their results, once known.
	narrowRows, wideRows *cache.Spool
	unstableRows         unstableRows
}

// try runs a trial, and fails with window_dependent if it finds against the SQL.
func (r *run) try(ctx context.Context, t *trial) (err error) {
	if t.narrow.Covers(t.wide) && len(t.also) == 0 {
		return nil
	}
	if t.narrowRows == nil {
		if t.narrowRows, err = r.readCheck(ctx, t.sql, t.narrow); err != nil {
			return err
		}
	}
	if t.wideRows == nil {
		if t.wideRows, err = r.readCheck(ctx, t.sql, t.wide, t.also...); err != nil {
			return err
		}
	}
	found, err := r.mismatches(ctx, t.narrowRows, t.wideRows, t.narrow)
	// Both queries must repeat themselves before the SQL is blamed. The narrow one
	// goes twice in a row, which a source that flips between two states cannot match.
	for i := 0; i < t.repeats() && len(found) > 0 && err == nil; i++ {
		found, err = r.repeat(ctx, t, i%3 == 2, found)
	}
	if err != nil || len(found) == 0 {
		return err
	}
	r.Result.Checks.Finding = r.explain(ctx, t, found)
	r.Result.Checks.Anchor = new(t.wide.Start.UTC())
	return r.Result.Checks.Finding
}

// repeats is how many more queries must agree. Where something is known to vary, a few may agree by chance.
func (t *trial) repeats() int {
	if t.sql.Traits.Random || len(t.unstableRows.ended)+len(t.unstableRows.open) > 0 {
		return 12
	}
	return 3
}

// repeat sends one of a trial's queries again, and gives the mismatches that still stand.
func (r *run) repeat(ctx context.Context, t *trial, wide bool, found []mismatch) ([]mismatch, error) {
	first, window, also := t.narrowRows, t.narrow, []period.Range(nil)
	if wide {
		first, window, also = t.wideRows, t.wide, t.also
	}
	again, err := r.readCheck(ctx, t.sql, window, also...)
	if err != nil {
		return nil, err
	}
	defer again.Discard() //nolint:errcheck // it is temporary
	return r.observe(ctx, &t.unstableRows, first, again, t.narrow, found)
}

// checksWindows reports whether the run cuts windows, and has to answer for them.
func (r *run) checksWindows() bool { return r.Spec.CheckWindows && r.Plan.Cuts(r.pieces) }

// startChecks takes over the stored state.
func (r *run) startChecks() {
	r.Result.Checks = r.Job.Checks.For(r.Spec)
	if r.Job.Checks.Basis == "" && r.Base != nil {
		r.Result.Checks.Unchecked = 1 // the rows come from a release that had no checks
	}
}

// refuseIfKnown fails a run that would use SQL that a check has found against.
func (r *run) refuseIfKnown() error {
	if finding := r.Result.Checks.Finding; finding != nil && r.checksWindows() {
		return finding
	}
	return nil
}

// spentCU is what the run's queries have cost so far; 0 if that is not known.
func (r *run) spentCU() float64 {
	if r.SpentCU == nil {
		return 0
	}
	return r.SpentCU()
}

func (r *run) suspicion(changed plan.Effect, urgency plan.Urgency, origins []time.Time) plan.Suspicion {
	return plan.Suspicion{Effect: changed, Urgency: urgency, Origins: origins, Dated: r.shape.dates != nil,
		FetchCU: r.fetchCU, Periods: r.periodsKept()}
}

// periodsKept counts the periods from the oldest row to the present; 1 without a time column.
func (r *run) periodsKept() int {
	oldest := r.tally.Oldest
	if r.Base != nil && r.shape.Axis != nil && !r.Plan.ReplaceAll {
		// An error here will come up again in the merge.
		oldest, _ = r.nearest(ranges{{}}, false)
	}
	if oldest.IsZero() {
		return 1
	}
	return 1 + max(0, r.Spec.Grain.Between(oldest.In(r.Spec.Zone), r.Plan.AsOf))
}

// checkChanges checks what a refresh or an audit would change, if that is due, and notes the run.
func (r *run) checkChanges(ctx context.Context, log *changeLog) error {
	state := &r.Result.Checks
	if !r.Plan.Cuts(r.pieces) {
		r.noteUncut()
		return nil
	}
	changed, urgency := log.summary(r.shape, *state), plan.NoCheck
	switch {
	case !r.Spec.CheckWindows:
	case !r.Plan.ReportDrift:
		urgency = state.Due(changed)
	case log.any:
		urgency = plan.Mandatory
	}
	if urgency != plan.NoCheck {
		err := r.checkPieces(ctx, r.suspicion(changed, urgency, sortedTimes(log.origins)))
		if err != nil && (urgency == plan.Mandatory || !r.skipCheck(ctx, err)) {
			return err
		}
		state.Nullable = append(slices.Clip(state.Nullable), log.nullColumns(r.shape)...)
		slices.Sort(state.Nullable)
		state.Nullable = slices.Compact(state.Nullable)
	}
	if r.Plan.ReportDrift {
		r.noteRepair()
		return nil
	}
	*state = state.After(changed, urgency != plan.NoCheck, r.checkCost(urgency))
	state.Anchor, state.Repaired = nil, false
	if len(r.Read) == 1 && r.Read[0].Covers(r.Plan.Window) {
		state.Anchor = new(r.Read[0].Start.UTC())
	}
	return nil
}

// checkCost gives the cost of the run's checks, where 1 is that of its fetch.
func (r *run) checkCost(urgency plan.Urgency) float64 {
	const typical, ceiling = 1.5, 10
	switch {
	case urgency == plan.NoCheck:
		return 0
	case r.shape.dates == nil && r.Plan.SQL.Traits.SpansPeriods:
		return 0 // these checks read all history, and a budget would end them just where they are needed
	case r.fetchCU == 0:
		return typical
	}
	// The ceiling keeps one long read from ending the sampling for years.
	return min((r.spentCU()-r.beforeChecksCU)/r.fetchCU, ceiling)
}

// noteUncut notes a run that read everything in one query, or used plain SQL.
func (r *run) noteUncut() {
	state := &r.Result.Checks
	if r.Plan.Whole && len(r.pieces) == 1 {
		state.WholeCU, state.WholePeriods = r.fetchCU, r.periodsKept()
		if r.Plan.Publish && r.Plan.Replace {
			state.Unchecked = 0
		}
	}
	r.noteRepair()
}

// noteRepair moves the anchor back to the window that a repair of recent rows read them with.
func (r *run) noteRepair() {
	state := &r.Result.Checks
	if !r.Plan.Publish || !r.Plan.ReportDrift || r.Drift.Rows() == 0 || state.Anchor == nil {
		return
	}
	if last := len(r.Drifted) - 1; last < 0 || !r.Drifted[last].Period.Before(*state.Anchor) {
		state.Anchor, state.Repaired = new(period.Earlier(*state.Anchor, r.Plan.Window.Start).UTC()), true
	}
}

// skipCheck turns the failure of a check that the run can do without into a warning.
func (r *run) skipCheck(ctx context.Context, err error) bool {
	why := fault.From(err)
	if ctx.Err() != nil || why.Code == fault.WindowDependent || why.Code == fault.DuplicateKey || why.Code == fault.StorageError {
		return false
	}
	r.warn("check_failed", "The window check could not finish, so this run's rows were not checked: %s.", why.Message)
	return true
}

// checkPieces reads again, with a wider window, the pieces in which rows would change.
func (r *run) checkPieces(ctx context.Context, s plan.Suspicion) error {
	fetched, err := r.fetchedRows(ctx)
	if err != nil {
		return err
	}
	if err := r.checkSplits(ctx); err != nil {
		return err
	}
	pieces, count := r.changedPieces(), 1
	if s.Urgency == plan.Mandatory {
		count = 16
	}
	var last trial
	kept := len(r.temps)
	for _, piece := range plan.Spread(pieces, count) {
		t := trial{sql: r.Plan.SQL, narrow: piece, narrowRows: fetched}
		if r.shape.Axis == nil && len(r.pieces) > 1 {
			t.narrowRows = nil // nothing tells which of the fetched rows are this piece's
		}
		t.wide, t.also = r.Plan.Wider(piece, r.Result.Checks, s)
		if last.wideRows != nil && last.wide.Covers(t.wide) {
			t.wide, t.also, t.wideRows = last.wide, last.also, last.wideRows
		} else {
			r.discardTemps(kept)
		}
		if err := r.try(ctx, &t); err != nil {
			return err
		}
		last = t
	}
	return nil
}

func (r *run) changedPieces() []period.Range {
	if r.shape.Axis == nil {
		return r.pieces
	}
	changed := make([]bool, len(r.pieces))
	for _, change := range r.Changes {
		if i := r.pieces.index(change.Period); i != absent {
			changed[i] = true
		}
	}
	var pieces []period.Range
	for i, piece := range r.pieces {
		if changed[i] {
			pieces = append(pieces, piece)
		}
	}
	return pieces
}

// split is a key that two pieces of one run returned, of which the later was kept.
type split struct {
	key            []byte
	earlier, later time.Time
}

// checkSplits asks whether one query over both periods also gives only the later row, as latest-state SQL does.
func (r *run) checkSplits(ctx context.Context) error {
	for _, s := range r.splits {
		piece := r.pieces[r.pieces.index(s.later)]
		t := trial{sql: r.Plan.SQL, narrow: piece, narrowRows: r.spool, wide: piece, also: r.Plan.PeriodsOf([]time.Time{s.earlier})}
		if err := r.try(ctx, &t); err != nil {
			return err
		}
		seen := 0
		err := eachRow(ctx, t.wideRows, func(key []byte, row table.Row) error {
			if !slices.Equal(key, s.key) {
				return nil
			}
			seen++
			if seen > 1 {
				return r.shape.duplicate(t.sql.Field, row, addToKey)
			}
			return nil
		})
		if err != nil {
			return err
		}
	}
	return nil
}
