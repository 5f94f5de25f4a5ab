package console

import (
	"time"

	"tideline/internal/api"
	"tideline/internal/display"
	"tideline/internal/period"
	"tideline/queries"
)

// driftRow is one line of a table of drift.
type driftRow struct {
	Period                  string
	Missing, Extra, Changed int64
}

// grain is that of the API's periods.
func (a *apiView) grain() (grain period.Grain) {
	if spec := a.spec(); spec != nil {
		grain = spec.Grain
	}
	return grain
}

// spec is nil for a reader, and for a stored definition that no longer compiles.
func (a *apiView) spec() *queries.Spec {
	if a.Definition == nil {
		return nil
	}
	spec, _ := queries.Compile(*a.Definition)
	return spec
}

func (a *apiView) periodAt(start time.Time, grain period.Grain) period.Range {
	return period.Range{Start: start, End: grain.Next(start.In(a.Zone))}
}

func (a *apiView) driftRows(changes []api.Change, grain period.Grain) []driftRow {
	rows := make([]driftRow, len(changes))
	for i, c := range changes {
		rows[i] = driftRow{display.Span(a.periodAt(c.Period, grain), a.Zone), c.Missing, c.Extra, c.Changed}
	}
	return rows
}

func rowsIn(changes []api.Change) (rows int64) {
	for _, c := range changes {
		rows += c.Rows()
	}
	return rows
}

// repairOf offers the shortest repair that mends this many rows. changes are oldest first.
func (a *apiView) repairOf(changes []api.Change, grain period.Grain, rows int64) []action {
	if !a.Mine || a.ActiveRun != nil || rows == 0 {
		return nil
	}
	if rowsIn(changes) < rows {
		return []action{a.startRun("Repair all history", api.Repair).confirmed("This costs as much as a full refresh. Go on?")}
	}
	span := period.Range{Start: changes[0].Period, End: a.periodAt(changes[len(changes)-1].Period, grain).End}
	return []action{a.startRun("Repair "+display.Span(span, a.Zone), api.Repair, "start", timestamp(span.Start), "end", timestamp(span.End))}
}
