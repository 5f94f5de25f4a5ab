package period

import (
	"errors"
	"fmt"
	"strings"
	"time"

	cron "github.com/netresearch/go-cron"
)

// Schedule says when something is due: five-field cron in a zone, or an interval.
type Schedule struct {
	zone  *time.Location
	every Duration
	// wall is in UTC and is asked about wall times only, so that clock changes
	// are decided here and not by the library.
	wall *cron.SpecSchedule
}

// The weekdays of a date repeat within 40 years, also over a century's missing leap day.
var cronParser = cron.MustNewParser(cron.Minute | cron.Hour | cron.Dom | cron.Month | cron.Dow |
	cron.Descriptor | cron.Extended | cron.DowOrDom).WithMaxSearchYears(41)

// ParseSchedule reads five-field cron, a name such as @daily, or "@every 15m".
// L is the last day of the month. If both the day of the month and the day of
// the week are given, either is enough.
func ParseSchedule(text string, zone *time.Location) (*Schedule, error) {
	s, err := parseSchedule(strings.Fields(text), zone)
	if err != nil {
		return nil, fmt.Errorf("%.60q is not a schedule: %w", text, err)
	}
	return s, nil
}

func parseSchedule(fields []string, zone *time.Location) (*Schedule, error) {
	switch {
	case len(fields) == 0:
		return nil, errors.New("it is empty")
	case strings.Contains(fields[0], "TZ="):
		return nil, errors.New("its zone comes from timezone")
	case strings.EqualFold(fields[0], "@every"):
		every, err := ParseDuration(strings.Join(fields[1:], " "))
		if err == nil && every.IsZero() {
			err = errors.New("its interval is zero")
		}
		return &Schedule{zone: zone, every: every}, err
	case fields[0][0] == '@':
		fields[0] = strings.ToLower(fields[0])
	case len(fields) != 5:
		return nil, fmt.Errorf("cron has five fields (minute, hour, day, month, weekday), not %d", len(fields))
	}
	parsed, err := cronParser.Parse(strings.Join(fields, " "))
	if err != nil {
		return nil, err
	}
	wall, ok := parsed.(*cron.SpecSchedule)
	if ok {
		wall.Location = time.UTC
	}
	// The library would search every hour of every year for a minute that is not there.
	if !ok || wall.Minute == 0 || wall.Hour == 0 || wall.Next(time.Unix(0, 0).UTC()).IsZero() {
		return nil, errors.New("it would never fire")
	}
	return &Schedule{zone: zone, wall: wall}, nil
}

// Next gives the first time that is due after the given one, in the schedule's
// zone. What falls in a skipped hour is due once, when the clocks jump. A
// repeated hour counts twice only for a schedule that runs in every hour.
func (s *Schedule) Next(after time.Time) time.Time {
	after = after.In(s.zone)
	if s.wall == nil {
		return s.every.After(after)
	}
	next := after
	for wall := Wall(after); !next.After(after); {
		wall = s.wall.Next(wall)
		if wall.IsZero() {
			return time.Time{}
		}
		next = FromWall(wall, s.zone)
	}
	const everyHour = 1<<24 - 1
	if s.wall.Hour&everyHour != everyHour {
		return next
	}
	// Look for an earlier time by the clocks as they will be once set back.
	offset := offsetAt(after.Unix()+daySeconds, s.zone)
	shift := time.Duration(offset) * time.Second
	for wall := s.wall.Next(after.Add(shift).UTC()); !wall.IsZero() && wall.Add(-shift).Before(next); wall = s.wall.Next(wall) {
		if at := wall.Add(-shift); offsetAt(at.Unix(), s.zone) == offset {
			return at.In(s.zone)
		}
	}
	return next
}
