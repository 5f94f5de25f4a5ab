package templates

import (
	"fmt"
	"text/template"
	"time"

	"tideline/internal/period"
)

// clock is the run's present and zone, which stand in for the host's.
type clock struct {
	now  time.Time
	zone *time.Location
}

// sprigFunctions replaces Sprig's date functions. Where those would fall back
// on the host's clock or ignore a bad argument, these fail.
func (c clock) sprigFunctions() template.FuncMap {
	date := func(layout string, value any) (string, error) {
		t, err := c.timeOf(value)
		return t.Format(layout), err
	}
	modify := func(by string, value any) (time.Time, error) {
		d, err := time.ParseDuration(by)
		if err != nil {
			return time.Time{}, fmt.Errorf("%.60q is not a shift such as -24h; for days, write (.Start.AddDate 0 0 -1)", by)
		}
		t, err := c.timeOf(value)
		return t.Add(d), err
	}
	toDate := func(layout, text string) (time.Time, error) { return time.ParseInLocation(layout, text, c.zone) }
	return template.FuncMap{
		"now":  func() time.Time { return c.now },
		"date": date, "dateInZone": c.dateInZone, "date_in_zone": c.dateInZone,
		"htmlDate":       func(value any) (string, error) { return date(time.DateOnly, value) },
		"htmlDateInZone": func(value any, zone string) (string, error) { return c.dateInZone(time.DateOnly, value, zone) },
		"dateModify":     modify, "date_modify": modify, "mustDateModify": modify, "must_date_modify": modify,
		"toDate": toDate, "mustToDate": toDate,
		"ago": func(value any) (string, error) {
			t, err := c.timeOf(value)
			return c.now.Sub(t).Round(time.Second).String(), err
		},
		"durationRound": func(value any) string {
			if t, ok := value.(time.Time); ok {
				value = c.now.Sub(t).String()
			}
			return library()["durationRound"].(func(any) string)(value)
		},
	}
}

func (c clock) dateInZone(layout string, value any, name string) (string, error) {
	zone := c.zone
	if name != "Local" {
		var err error
		if zone, err = period.LoadZone(name); err != nil {
			return "", err
		}
	}
	t, err := c.timeOf(value)
	return t.In(zone).Format(layout), err
}

// timeOf takes a time, ISO text, or seconds since 1970, into the run's zone.
func (c clock) timeOf(value any) (time.Time, error) {
	switch v := value.(type) {
	case time.Time:
		return v.In(c.zone), nil
	case string:
		return period.ParseTime(v, c.zone)
	case int:
		return time.Unix(int64(v), 0).In(c.zone), nil
	case int64:
		return time.Unix(v, 0).In(c.zone), nil
	}
	return time.Time{}, fmt.Errorf("expected a time such as .Start, not %s", kindOf(value))
}
