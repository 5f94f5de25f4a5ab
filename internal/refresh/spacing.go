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
// grain. Windowed SQL fails with outside_window then; for plain SQL,
// openAtBuckets has to infer the period from the cached rows.
func (r *run) warnOfGrain() {
	spacing := r.tally.Spacing
	if !r.Plan.InspectGrain || spacing.Count < len(spacing.Seen) {
		return
	}
	for i, grain := range coarseGrains {
		if !spacing.Inside[i] {
			r.warn("grain_too_fine", "Every value of the time column %s is the start of a %s, but the grain is %s. If the SQL groups by %[2]s, set grain: %[2]s, so that windows, audits and the lookback count in whole %[2]ss.",
				r.shape.Axis, grain, r.Spec.Grain)
			return
		}
	}
}

// openAtBuckets moves the start of each range back to the label of a bucket that
// reaches into it. A week from Sunday has its label before a window that opens on
// Monday, and the filter around plain SQL would leave that row out.
func (r *run) openAtBuckets() error {
	if !r.Plan.FollowsBuckets || r.Base == nil || len(r.Read) == 0 {
		return nil
	}
	var opened ranges
	for _, span := range r.Read {
		labels, err := r.labelsAround(span.Start)
		if err != nil {
			return err
		}
		span.Start = r.Plan.BucketStart(span.Start, labels)
		for len(opened) > 0 && !opened[len(opened)-1].End.Before(span.Start) {
			span, opened = span.Span(opened[len(opened)-1]), opened[:len(opened)-1]
		}
		opened = append(opened, span)
	}
	r.Read, r.Plan.Ranges = opened, opened
	r.Plan.Window, r.Plan.Keep = r.Plan.Window.Span(opened[0]), r.Plan.Keep.Span(opened[0])
	return nil
}

// labelsAround gives a few of the different cached times on each side of at, in order.
func (r *run) labelsAround(at time.Time) (labels []time.Time, err error) {
	const eachSide = 6
	if at.IsZero() {
		return nil, nil
	}
	for _, reverse := range [...]bool{true, false} {
		for bound, n := at, 0; n < eachSide; n++ {
			span := period.Range{Start: bound}
			if reverse {
				span = period.Range{End: bound}
			}
			if bound, err = r.nearest(ranges{span}, reverse); err != nil {
				return nil, err
			} else if bound.IsZero() {
				break
			}
			labels = append(labels, bound)
			if !reverse {
				bound = bound.Add(time.Second)
			}
		}
	}
	slices.SortFunc(labels, time.Time.Compare)
	return labels, nil
}
