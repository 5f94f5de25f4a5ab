package period

import (
	"fmt"
	"slices"
	"strings"
)

// startSeparator stands between a grain and its start: "week from sunday".
const startSeparator = " from "

var (
	weekdayNames = strings.Fields("monday tuesday wednesday thursday friday saturday sunday")
	monthNames   = strings.Fields("january february march april may june july august september october november december")
)

// From gives weeks that begin on the named weekday, or quarters or years that
// begin in the named month. The name is in lower case, and may be cut to three
// letters. An empty name leaves g as it is.
func (g Grain) From(name string) (Grain, error) {
	unit, names, cycle := g.Unit(), monthNames, g.Months()
	switch {
	case name == "":
		return g, nil
	case unit == Week:
		names, cycle = weekdayNames, len(weekdayNames)
	case unit != Quarter && unit != Year:
		return g, fmt.Errorf("it applies to a week, quarter or year, and the grain is %s", unit)
	}
	i := slices.IndexFunc(names, func(full string) bool { return len(name) >= 3 && strings.HasPrefix(full, name) })
	switch {
	case i < 0:
		return g, fmt.Errorf("a %s cannot begin with %.60q: name one of %s to %s", unit, name, names[0], names[len(names)-1])
	case i%cycle == 0:
		return unit, nil
	}
	return unit + startSeparator + Grain(names[i%cycle]), nil
}

// Unit gives the grain without its start: Week for weeks from Sunday.
func (g Grain) Unit() Grain {
	unit, _ := g.split()
	return unit
}

// split gives the unit, and the days after Monday or months after January at which it begins.
func (g Grain) split() (unit Grain, offset int) {
	if len(g) <= len(Quarter) {
		return g, 0
	}
	name, start, _ := strings.Cut(string(g), startSeparator)
	return Grain(name), max(0, slices.Index(weekdayNames, start), slices.Index(monthNames, start))
}

// Months is the length of a month, quarter or year, and 0 for a shorter grain.
func (g Grain) Months() int {
	switch g.Unit() {
	case Month:
		return 1
	case Quarter:
		return 3
	case Year:
		return 12
	}
	return 0
}

// MarshalText gives the unit, which is what replies call the grain.
func (g Grain) MarshalText() ([]byte, error) { return []byte(g.Unit()), nil }
