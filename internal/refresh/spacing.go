package refresh

import (
	"slices"
	"time"

	"tideline/internal/period"
)

// coarseGrains are the ones that a result may be grouped by unnoticed, longest first.
var coarseGrains = [...]period.Grain{period.Year, period.Month, period.Week, period.Day}

// Spacing is what a result's times say of the period that it is grouped by.
type Spacing struct {
	// Inside rules out each of coarseGrains: it is no longer than the API's, or some time is not its start.
	Inside [len(coarseGrains)]bool `json:"inside"`
	// Seen holds the first few different times, since one or two prove nothing.
	Seen  [3]int64 `json:"seen"`
	Count int      `json:"count"`
}

// see notes a time. A grain is not tried again once ruled out, so most results cost nothing.
func (s *Spacing) see(at time.Time, own period.Grain) {
	for i, grain := range coarseGrains {
		s.Inside[i] = s.Inside[i] || grain.Periods(1).Approx() <= own.Periods(1).Approx() || !grain.Floor(at).Equal(at)
	}
	if s.Count < len(s.Seen) && !slices.Contains(s.Seen[:s.Count], at.Unix()) {
		s.Seen[s.Count] = at.Unix()
		s.Count++
	}
}

// warnOfGrain tells of plain SQL that seems to group by a longer period than the
// grain. Windowed SQL fails with outside_window then, but the filter around
// plain SQL would leave out the current period's row without a sign.
func (r *run) warnOfGrain() {
	spacing := r.tally.Spacing
	if !r.Plan.InspectGrain || spacing.Count < len(spacing.Seen) {
		return
	}
	for i, grain := range coarseGrains {
		if !spacing.Inside[i] {
			r.warn("grain_too_fine", "Every value of the time column %s is the start of a %s, but the grain is %s. If the SQL groups by %[2]s, set grain: %[2]s; otherwise a row stops being refreshed when its first %[3]s leaves the lookback.",
				r.shape.Axis, grain, r.Spec.Grain)
			return
		}
	}
}
