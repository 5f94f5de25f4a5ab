package cli

import (
	"time"

	"tideline/internal/api"
	"tideline/internal/cli/screen"
	"tideline/internal/period"
)

// zoneOf is the zone in which an API's periods begin; UTC if its definition is not shown.
func zoneOf(api api.API) *time.Location {
	if api.Definition != nil && api.Definition.Timezone != "" {
		if zone, err := period.LoadZone(api.Definition.Timezone); err == nil {
			return zone
		}
	}
	return time.UTC
}

// instant writes a time as --as-of would take it back.
func instant(t *time.Time, zone *time.Location) string {
	if t == nil || t.IsZero() {
		return screen.None
	}
	return t.In(zone).Format(time.RFC3339)
}

// boundary writes the start of a period, as a date if it is that of a day.
func boundary(t time.Time, zone *time.Location) string {
	if t = t.In(zone); period.Day.Floor(t).Equal(t) {
		return t.Format(time.DateOnly)
	}
	return instant(&t, zone)
}

// window writes a half-open range.
func window(r period.Range, zone *time.Location) string {
	switch {
	case r.Start.IsZero() && r.End.IsZero():
		return screen.None
	case r.Start.IsZero():
		return "all up to " + boundary(r.End, zone)
	case r.End.IsZero():
		return "from " + boundary(r.Start, zone)
	}
	return boundary(r.Start, zone) + " up to " + boundary(r.End, zone)
}

func took(from, to *time.Time) string {
	if from == nil || to == nil {
		return screen.None
	}
	if d := to.Sub(*from); d < time.Second {
		return d.Round(time.Millisecond).String()
	}
	return to.Sub(*from).Round(100 * time.Millisecond).String()
}
