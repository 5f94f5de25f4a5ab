package console

import (
	"cmp"
	"encoding/json"
	"slices"
	"time"

	"tideline/internal/fault"
	"tideline/internal/period"
)

// windowReading is what one window of a failed window check gave.
type windowReading struct {
	Window period.Range
	Row    json.RawMessage
}

// Readings gives the row of a window_dependent error both ways, the narrow window first.
func (r runView) Readings() (readings []windowReading) {
	d := r.Failure.Details.Dependence
	for _, side := range [...]fault.Reading{d.Narrow, d.Wide} {
		window := period.Range{Start: *cmp.Or(side.Start, &time.Time{}), End: *cmp.Or(side.End, &time.Time{})}
		readings = append(readings, windowReading{window, side.Row})
	}
	return readings
}

func isWindowDependent(w fault.Warning) bool { return w.Code == string(fault.WindowDependent) }

// Dependence is the warning of a failed window check, with its remedy. It is empty if there is none.
func (e *editorView) Dependence() string {
	if at := slices.IndexFunc(e.Stored.Warnings, isWindowDependent); at >= 0 {
		return e.Stored.Warnings[at].Message
	}
	return ""
}
