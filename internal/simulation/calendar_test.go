package simulation

import (
	"strconv"
	"time"
)

// span is a duration as a definition writes it.
type span struct {
	count int
	unit  string // m, h, d, w, mo or y; empty for a span that is not set
}

func (s span) set() bool { return s.unit != "" }

func (s span) String() string {
	if !s.set() {
		return ""
	}
	return strconv.Itoa(s.count) + s.unit
}

// calendar is the oracle's own reckoning of periods, on the standard library
// alone. A wall time is held as a time in UTC.
type calendar struct {
	zone  *time.Location
	grain string
	// zoneless is set if the time column cannot tell a repeated hour from its first time round.
	zoneless bool
}

// Every clock change of the simulated zones falls on this grid.
const quarter = 15 * time.Minute

func (c calendar) wall(t time.Time) time.Time {
	_, offset := t.In(c.zone).Zone()
	return t.UTC().Add(time.Duration(offset) * time.Second)
}

// readings gives the first and last instants at which the clocks show wall. If
// they never do, both are the instant at which they jump over it.
func (c calendar) readings(wall time.Time) (first, last time.Time) {
	for _, near := range []time.Time{wall.AddDate(0, 0, -2), wall.AddDate(0, 0, 2)} {
		t := wall.Add(near.Sub(c.wall(near)))
		if !c.wall(t).Equal(wall) {
			continue
		}
		if last = t; first.IsZero() {
			first = t
		}
	}
	if first.IsZero() {
		for first = wall.Add(-15 * time.Hour).Truncate(quarter); c.wall(first).Before(wall); {
			first = first.Add(quarter)
		}
		last = first
	}
	return first, last
}

func (c calendar) first(wall time.Time) time.Time {
	t, _ := c.readings(wall)
	return t
}

func midnight(wall time.Time) time.Time { return wall.Truncate(24 * time.Hour) }

// floor is the start of the period that holds t.
func (c calendar) floor(t time.Time) time.Time {
	day := midnight(c.wall(t))
	switch c.grain {
	case "hour":
		for t = t.Truncate(quarter); c.wall(t).Minute() != 0; {
			t = t.Add(-quarter)
		}
		return t
	case "week":
		for day.Weekday() != time.Monday {
			day = day.AddDate(0, 0, -1)
		}
	case "month":
		day = day.AddDate(0, 0, 1-day.Day())
	case "year":
		day = day.AddDate(0, 0, 1-day.YearDay())
	}
	return c.first(day)
}

// length is about that of one period.
func (c calendar) length() time.Duration {
	return time.Hour * map[string]time.Duration{"hour": 1, "day": 24, "week": 7 * 24, "month": 30 * 24, "year": 365 * 24}[c.grain]
}

// next is the end of the period that holds t.
func (c calendar) next(t time.Time) time.Time {
	start, stride := c.floor(t), c.length()/4
	for !c.floor(t).After(start) {
		t = t.Add(stride)
	}
	return c.floor(t)
}

// splits reports whether the time column has values that could lie on either side of bound.
func (c calendar) splits(bound time.Time) bool {
	repeated := func(t time.Time) bool {
		first, last := c.readings(c.wall(t))
		return !first.Equal(last)
	}
	return c.zoneless && c.grain == "hour" && repeated(bound) && repeated(bound.Add(-time.Second))
}

// down rounds t to a bound at which the rows can be divided.
func (c calendar) down(t time.Time) time.Time {
	for t = c.floor(t); c.splits(t); {
		t = c.floor(t.Add(-time.Second))
	}
	return t
}

// above is the first such bound after t.
func (c calendar) above(t time.Time) time.Time {
	for t = c.next(t); c.splits(t); {
		t = c.next(t)
	}
	return t
}

// shift moves t by a span, forward for sign 1 and back for -1.
func (c calendar) shift(t time.Time, by span, sign int) time.Time {
	n, wall := sign*by.count, c.wall(t)
	switch {
	case n == 0:
		return t
	case by.unit == "m":
		return t.Add(time.Duration(n) * time.Minute)
	case by.unit == "h":
		return t.Add(time.Duration(n) * time.Hour)
	case c.first(midnight(wall)).Equal(t):
		wall = midnight(wall) // the start of a day leads to the start of a day
	}
	if months := map[string]int{"mo": n, "y": 12 * n}[by.unit]; months != 0 {
		moved := wall.AddDate(0, months, 0)
		if moved.Day() != wall.Day() {
			moved = moved.AddDate(0, 0, -moved.Day()) // the last of a shorter month
		}
		wall = moved
	} else {
		wall = wall.AddDate(0, 0, n*map[string]int{"d": 1, "w": 7}[by.unit])
	}
	if c.wall(c.first(midnight(wall))).Day() != wall.Day() {
		wall = wall.AddDate(0, 0, sign) // over a day that never was
	}
	return c.first(wall)
}

// interval is half-open. A zero bound is none.
type interval struct{ start, end time.Time }

func (i interval) holds(t time.Time) bool {
	return !t.Before(i.start) && (i.end.IsZero() || t.Before(i.end))
}

func later(a, b time.Time) time.Time {
	if b.After(a) {
		return b
	}
	return a
}

func earlier(a, b time.Time) time.Time {
	if b.Before(a) {
		return b
	}
	return a
}
