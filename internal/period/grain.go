package period

import (
	"fmt"
	"math"
	"strings"
	"time"
)

// Grain is a kind of period. The periods of a grain divide time without gap or
// overlap, and none is empty. An hour begins whenever the clocks show a whole
// hour, so a repeated hour is two periods, and a half-hour clock change makes
// one of 90 minutes. The empty Grain acts as Day.
type Grain string

// The grains. A week begins on Monday and a year in January, unless From moves them.
const (
	Hour    Grain = "hour"
	Day     Grain = "day"
	Week    Grain = "week"
	Month   Grain = "month"
	Quarter Grain = "quarter"
	Year    Grain = "year"
)

// ParseGrain reads a grain in any letter case, also as "days" or "daily".
func ParseGrain(text string) (Grain, error) {
	switch strings.ToLower(strings.TrimSpace(text)) {
	case "hour", "hours", "hourly":
		return Hour, nil
	case "day", "days", "daily":
		return Day, nil
	case "week", "weeks", "weekly":
		return Week, nil
	case "month", "months", "monthly":
		return Month, nil
	case "quarter", "quarters", "quarterly":
		return Quarter, nil
	case "year", "years", "yearly":
		return Year, nil
	}
	return "", fmt.Errorf("%.60q is not a grain: hour, day, week, month, quarter or year", text)
}

// Periods gives the duration of n periods; a negative n counts as none.
func (g Grain) Periods(n int) Duration {
	count := int64(max(n, 0))
	switch g.Unit() {
	case Quarter:
		return Duration{3 * count, months}
	case Hour:
		return Duration{count, hours}
	case Week:
		return Duration{count, weeks}
	case Month:
		return Duration{count, months}
	case Year:
		return Duration{count, years}
	}
	return Duration{count, days}
}

// Floor gives the start of the period that holds t. It keeps the zero time,
// which stands for no bound.
func (g Grain) Floor(t time.Time) time.Time {
	if t.IsZero() {
		return t
	}
	start, _ := g.bounds(t)
	return start
}

// Next gives the end of the period that holds t.
func (g Grain) Next(t time.Time) time.Time {
	_, end := g.bounds(t)
	return end
}

// Ceil gives t if a period starts there, else the end of its period. It keeps
// the zero time.
func (g Grain) Ceil(t time.Time) time.Time {
	start, end := g.bounds(t)
	if t.IsZero() || start.Equal(t) {
		return t
	}
	return end
}

// Add gives the start of the period n after t's; n may be negative.
func (g Grain) Add(t time.Time, n int) time.Time {
	start, _ := g.bounds(t)
	if g == Hour {
		t, _ = g.bounds(time.Unix(start.Unix()+int64(n)*hourSeconds, 0).In(t.Location()))
	} else {
		t = FromWall(g.wallAdd(g.wallFloor(Wall(start)), n), t.Location())
	}
	// That is off by the long hours and skipped days on the way.
	short := n - g.Between(start, t)
	for ; short > 0; short-- {
		t = g.Next(t)
	}
	for ; short < 0; short++ {
		t, _ = g.bounds(t.Add(-time.Second))
	}
	return t
}

// Between counts the periods from a's to b's, in a's Location. It is negative
// if b's comes first.
func (g Grain) Between(a, b time.Time) int {
	b, _ = g.bounds(b.In(a.Location()))
	a, _ = g.bounds(a)
	switch {
	case b.Before(a):
		return -g.Between(b, a)
	case g.Months() > 0:
		return ((b.Year()-a.Year())*12 + int(b.Month()-a.Month())) / g.Months()
	case g.Unit() == Week:
		return int((g.wallFloor(Wall(b)).Unix() - g.wallFloor(Wall(a)).Unix()) / (7 * daySeconds))
	}
	// Stride over each stretch with one offset, and step over the changes.
	length, count := int64(g.Periods(1).Approx()/time.Second), int64(0)
	for a.Before(b) {
		until := b
		if _, change := a.ZoneBounds(); !change.IsZero() && change.Before(b) {
			until = change.Add(-time.Second)
		}
		if stride := (until.Unix() - a.Unix()) / length; stride > 1 {
			a, _ = g.bounds(time.Unix(a.Unix()+(stride-1)*length, 0).In(a.Location()))
			count += stride - 1
		}
		a = g.Next(a)
		count++
	}
	return int(count)
}

func (g Grain) bounds(t time.Time) (start, end time.Time) {
	if g == Hour {
		return hourBounds(t)
	}
	wall := g.wallFloor(Wall(t))
	end = FromWall(wall, t.Location())
	// Twice if the clocks have gone back over the start of the next period.
	for !end.After(t) {
		wall = g.wallAdd(wall, 1)
		start, end = end, FromWall(wall, t.Location())
	}
	return start, end
}

func hourBounds(t time.Time) (time.Time, time.Time) {
	now, zone := t.Unix(), t.Location()
	start, end := int64(math.MinInt64), int64(math.MaxInt64)
	for _, near := range [...]int64{now - 2*hourSeconds, now + 2*hourSeconds} {
		whole := now - pastHour(now+offsetAt(near, zone))
		for at := whole - hourSeconds; at <= whole+2*hourSeconds; at += hourSeconds {
			switch {
			case at <= start || at >= end || pastHour(at+offsetAt(at, zone)) != 0:
			case at <= now:
				start = at
			default:
				end = at
			}
		}
	}
	return time.Unix(start, 0).In(zone), time.Unix(end, 0).In(zone)
}

func pastHour(wall int64) int64 { return (wall%hourSeconds + hourSeconds) % hourSeconds }

// wallFloor and wallAdd serve days and longer.
func (g Grain) wallFloor(wall time.Time) time.Time {
	year, month, day := wall.Date()
	switch unit, offset := g.split(); unit {
	case Week:
		day -= (int(wall.Weekday()) + 13 - offset) % 7
	case Month, Quarter, Year:
		month, day = month-time.Month((int(month)+11-offset)%unit.Months()), 1
	}
	return time.Date(year, month, day, 0, 0, 0, 0, time.UTC)
}

func (g Grain) wallAdd(wall time.Time, n int) time.Time {
	switch unit := g.Unit(); unit {
	case Week:
		return wall.AddDate(0, 0, 7*n)
	case Month, Quarter, Year:
		return wall.AddDate(0, n*unit.Months(), 0)
	}
	return wall.AddDate(0, 0, n)
}
