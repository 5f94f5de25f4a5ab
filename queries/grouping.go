package queries

import (
	"cmp"
	"slices"
	"strings"
	"time"

	"tideline/internal/fault"
	"tideline/internal/period"
	"tideline/internal/sqltext"
)

// newYear begins a week, a month, a quarter and a year.
func newYear(zone *time.Location) time.Time {
	return time.Date(2024, time.January, 1, 0, 0, 0, 0, zone)
}

// truncUnits are the units of date_trunc that a window can cut through.
var truncUnits = map[string]struct {
	days  int          // in the one that begins at newYear
	grain period.Grain // the shortest that holds it whole
}{
	"day": {1, period.Day}, "week": {7, period.Week}, "month": {31, period.Month},
	"quarter": {91, period.Quarter}, "year": {366, period.Year},
}

// groupingWarnings tell of a refresh whose rows stand for a longer period than
// the grain. Without a time column the window then overwrites a whole period
// with a part of it; a derived refresh leaves the row out. Neither run fails.
func (s *Spec) groupingWarnings() []fault.Warning {
	q, d := s.Incremental, s.Definition
	if q == nil || !q.Windowed || s.Grain != s.Grain.Unit() { // with period_start, the SQL shifts what it rounds
		return nil
	}
	calls := sqltext.Truncations(q.sample)
	groups, checked := sqltext.HasWord(q.sample, "GROUP"), map[string]bool{}
	for _, call := range calls {
		unit, known := truncUnits[call.Unit]
		namesPeriod := strings.EqualFold(call.Column, d.TimeColumn) ||
			(d.TimeColumn == "" && groups && slices.ContainsFunc(d.PrimaryKey, sameName(call.Column)))
		if !known || call.Column == "" || !namesPeriod || checked[call.Unit] {
			continue
		}
		checked[call.Unit] = true
		first := newYear(s.Zone)
		last := s.Grain.Floor(first.AddDate(0, 0, unit.days).Add(-time.Second))
		roundsBound := slices.ContainsFunc(calls, func(c sqltext.Truncation) bool { return c.OfLiteral && c.Unit == call.Unit })
		if last.After(first) && (q.Derived || (!roundsBound && q.differs(first, last))) {
			return []fault.Warning{fault.Warn("grain_too_fine",
				"%s rounds %q to the %s, but the grain is %s, so a refresh would read part of a %[3]s or none of it. Set grain: %[5]s and time_column: %[6]s.",
				q.Field, call.Column, call.Unit, s.Grain, unit.grain, cmp.Or(d.TimeColumn, call.Column))}
		}
	}
	return nil
}

// differs reports whether the text is not the same for windows that start at a and at the later b.
func (q *SQL) differs(a, b time.Time) bool {
	end := b.AddDate(1, 0, 0)
	from, errA := q.Render(period.Range{Start: a, End: end}, end)
	to, errB := q.Render(period.Range{Start: b, End: end}, end)
	return errA == nil && errB == nil && from != to
}
