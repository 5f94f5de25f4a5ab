package display

import (
	"fmt"
	"time"

	"tideline/internal/period"
)

// Times have two forms. Instant, Boundary and Window can be pasted back into a
// flag or a request. Moment and Span are for prose, pages and charts.

// Zone loads a time zone that a definition has already passed with. An empty name is UTC.
func Zone(name string) *time.Location {
	if zone, err := period.LoadZone(name); err == nil {
		return zone
	}
	return time.UTC
}

// Instant writes a time in RFC 3339.
func Instant(t *time.Time, zone *time.Location) string {
	if t == nil || t.IsZero() {
		return None
	}
	return t.In(zone).Format(time.RFC3339)
}

// Boundary writes the start of a period: a date if it is midnight, else an Instant.
func Boundary(t time.Time, zone *time.Location) string {
	if t = t.In(zone); isMidnight(t) {
		return t.Format(time.DateOnly)
	}
	return Instant(&t, zone)
}

func isMidnight(t time.Time) bool { return period.Day.Floor(t).Equal(t) }

// Window writes a half-open range by its boundaries: "2026-01-05 up to 2026-01-09".
func Window(r period.Range, zone *time.Location) string {
	switch {
	case r.Start.IsZero() && r.End.IsZero():
		return None
	case r.Start.IsZero():
		return "all up to " + Boundary(r.End, zone)
	case r.End.IsZero():
		return "from " + Boundary(r.Start, zone)
	}
	return Boundary(r.Start, zone) + " up to " + Boundary(r.End, zone)
}

const (
	dayLayout    = "2 Jan 2006"
	minuteLayout = "2 Jan 2006, 15:04"
)

// Moment writes a time to the minute, with its zone: "9 Jan 2026, 06:00 CET".
func Moment(t time.Time, zone *time.Location) string { return t.In(zone).Format(minuteLayout + " MST") }

// Span writes a half-open range. Whole days are named by the first and the last: "5 Jan – 8 Jan 2026".
func Span(r period.Range, zone *time.Location) string {
	r = r.In(zone)
	layout, end, until := minuteLayout, r.End, " up to "
	if isMidnight(r.Start) && isMidnight(r.End) {
		layout, end, until = dayLayout, r.End.AddDate(0, 0, -1), " – "
	}
	first, last := r.Start.Format(layout), end.Format(layout)
	switch {
	case r.Start.IsZero() && r.End.IsZero():
		return "all history"
	case r.Start.IsZero():
		return "all history to " + last
	case r.End.IsZero():
		return "from " + first
	case r.Empty():
		return "no period"
	case first == last:
		return first
	case layout == dayLayout && r.Start.Year() == end.Year():
		first = r.Start.Format("2 Jan")
	}
	return first + until + last
}

// Took writes the time between two instants, or None if either is missing.
func Took(from, to *time.Time) string {
	if from == nil || to == nil {
		return None
	}
	length := to.Sub(*from)
	switch {
	case length < time.Second:
		return length.Round(time.Millisecond).String()
	case length < time.Minute:
		return length.Round(100 * time.Millisecond).String()
	}
	return length.Round(time.Second).String()
}

// Relative writes how far t is from now: "3 h ago", "in 5 min".
func Relative(t, now time.Time) string {
	const day = 24 * time.Hour
	var length string
	switch gap := now.Sub(t).Abs(); {
	case gap < time.Minute && !t.After(now):
		return "just now"
	case gap < time.Hour:
		length = fmt.Sprintf("%d min", max(1, gap/time.Minute))
	case gap < 2*day:
		length = fmt.Sprintf("%d h", gap/time.Hour)
	default:
		length = Plural(int64(gap.Round(day)/day), "day")
	}
	if t.After(now) {
		return "in " + length
	}
	return length + " ago"
}
