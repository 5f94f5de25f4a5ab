package console

import (
	"cmp"
	"encoding/json"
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
