package adhoc

import (
	"context"
	"fmt"
	"time"

	"tideline/internal/api"
	"tideline/internal/auth"
	"tideline/internal/executor"
	"tideline/internal/fault"
	"tideline/internal/period"
	"tideline/internal/sqltext"
	"tideline/internal/table"
	"tideline/queries"
)

// Preview runs the backfill SQL of a spec from queries.CompileSQL for its first rows.
func (q *Queries) Preview(ctx context.Context, c auth.Caller, spec *queries.Spec, start string) (_ api.Result, err error) {
	now := q.Now().In(spec.Zone)
	window := period.Range{Start: previewStart(start, spec, now), End: spec.Grain.Next(now)}
	rows := &firstRows{limit: maxPreviewRows, style: spec.Style}
	if rows.Meta.SQL, err = spec.Backfill.Render(window, now); err != nil {
		return api.Result{}, err
	}
	var target *executor.Target
	if len(spec.Refs) > 0 {
		target, rows.Meta.Sensitivity, err = q.openRefs(c, spec.Refs)
	} else {
		target, err = q.Executor.Source(spec.Source, fault.InvalidDefinition)
	}
	if err != nil {
		return api.Result{}, err
	}
	defer target.Close()
	// Checked bare, so that errors speak of the user's text and not of the LIMIT around it.
	if _, err := target.Describe(ctx, statement(spec, spec.Backfill.Field, rows.Meta.SQL)); err != nil {
		return api.Result{}, err
	}
	limited := fmt.Sprintf("SELECT * FROM (%s\n) AS tideline LIMIT %d", sqltext.Trim(rows.Meta.SQL), maxPreviewRows+1)
	err = sendForCaller(ctx, c, target, statement(spec, spec.Backfill.Field, limited), drainingSink{rows}, executor.Recorder{
		Ended: func(a executor.Attempt) error {
			rows.Meta.Cost = &a.Cost
			return q.book(target, a)
		},
	})
	if err != nil {
		return api.Result{}, err
	}
	return rows.Result, nil
}

// previewStart reads a start that may be half typed; one that is not valid is no bound.
func previewStart(start string, spec *queries.Spec, now time.Time) time.Time {
	if back, err := period.ParseDuration(start); err == nil {
		return spec.Grain.Floor(back.Before(now))
	}
	at, _ := period.ParseTime(start, spec.Zone)
	return spec.Grain.Floor(at)
}

// drainingSink lets a query finish past the rows that are wanted, so that the engine reports its cost.
type drainingSink struct{ *firstRows }

func (q drainingSink) Row(row table.Row) error {
	q.Meta.Truncated = q.Meta.Truncated || q.firstRows.Row(row) != nil
	return nil
}
