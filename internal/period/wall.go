// Package period is the calendar: durations, grains, ranges and schedules. All
// of its arithmetic follows the Location of the time that it is given. It reads
// no clock and knows nothing of definitions or SQL.
package period

import (
	"fmt"
	"sort"
	"strings"
	"time"
	_ "time/tzdata" // a host without a zone database still knows every zone
)

const (
	hourSeconds = 60 * 60
	daySeconds  = 24 * hourSeconds
)

func offsetAt(unix int64, zone *time.Location) int64 {
	_, offset := time.Unix(unix, 0).In(zone).Zone()
	return int64(offset)
}

// Wall gives what t's clock shows, as a time in UTC, where days are all alike.
func Wall(t time.Time) time.Time {
	_, offset := t.Zone()
	return t.Add(time.Duration(offset) * time.Second).UTC()
}

// FromWall gives the first instant at which the clocks of zone show wall, or
// jump over it. Only the date and time of day of wall count. Unlike time.Date
// it picks the same side of a clock change in every zone.
func FromWall(wall time.Time, zone *time.Location) time.Time {
	shown := Wall(wall).Unix()
	before, after := offsetAt(shown-daySeconds, zone), offsetAt(shown+daySeconds, zone)
	for _, offset := range [...]int64{before, offsetAt(shown, zone), after} {
		if offsetAt(shown-offset, zone) == offset {
			return time.Unix(shown-offset, int64(wall.Nanosecond())).In(zone)
		}
	}
	from := shown - after
	jump := sort.Search(int(after-before), func(i int) bool { return offsetAt(from+int64(i), zone) != before })
	return time.Unix(from+int64(jump), 0).In(zone)
}

// ParseTime reads a date (the start of that day in zone), a wall time in zone,
// or RFC 3339. The result is in zone.
func ParseTime(text string, zone *time.Location) (time.Time, error) {
	t, ok := parseTime(strings.ToUpper(strings.TrimSpace(text)), zone)
	switch {
	case !ok:
		return time.Time{}, fmt.Errorf("%.60q is not a date such as 2026-01-31 or a time such as 2026-01-31T08:00:00Z", text)
	case t.Year() < 1000:
		// Most likely a typing slip, and too near the zero time, which means unbounded.
		return time.Time{}, fmt.Errorf("%.60q is before the year 1000", text)
	}
	return t, nil
}

func parseTime(text string, zone *time.Location) (time.Time, bool) {
	if t, err := time.Parse(time.DateOnly, text); err == nil {
		return FromWall(t, zone), true
	}
	text = strings.Replace(text, " ", "T", 1)
	for _, layout := range [...]string{"2006-01-02T15:04:05", "2006-01-02T15:04"} {
		if t, err := time.Parse(layout, text); err == nil {
			return FromWall(t, zone), true
		}
		for _, offset := range [...]string{"Z07:00", " Z07:00", "Z0700", " Z0700", "Z07", " UTC"} {
			if t, err := time.Parse(layout+offset, text); err == nil {
				return t.In(zone), true
			}
		}
	}
	return time.Time{}, false
}
