package plan

import (
	"bytes"
	"strconv"
	"testing"
	"time"

	"tideline/internal/fault"
	"tideline/internal/period"
	"tideline/internal/table"
)

func value(t *testing.T, kind table.Kind, text string) table.Value {
	t.Helper()
	v, err := table.Style{}.Parse(table.Type{Kind: kind}, text, time.UTC)
	if err != nil {
		t.Fatal(err)
	}
	return v
}

func TestEachTypeOfTimeColumnIsReadAsAnInstant(t *testing.T) {
	const newYork, havana = "timezone: America/New_York\n", "timezone: America/Havana\n"
	for _, c := range []struct {
		fields     string
		kind       table.Kind
		text, want string
	}{
		{newYork, table.Date, "2026-01-09", "2026-01-09 05:00"},
		{havana, table.Date, "2025-03-09", "2025-03-09 05:00"}, // no midnight
		{havana, table.Date, "2025-11-02", "2025-11-02 04:00"}, // two
		{newYork, table.Timestamp, "2026-07-09T08:30:00", "2026-07-09 12:30"},
		{newYork, table.Timestamp, "2025-11-02T01:30:00", "2025-11-02 05:30"}, // repeated
		{newYork, table.Timestamp, "2025-03-09T02:30:00", "2025-03-09 07:30"}, // skipped
		{newYork, table.TimestampTZ, "2026-01-09T00:00:00Z", "2026-01-09"},
		{newYork, table.Text, "2026", "2026-01-01 05:00"},
		{newYork, table.Text, "2026-07", "2026-07-01 04:00"},
		{newYork, table.Text, "2026-01-09", "2026-01-09 05:00"},
		{newYork, table.Text, "2026-01-09 08:30", "2026-01-09 13:30"},
		{newYork, table.Text, "2026-01-09T08:30:00+05:45", "2026-01-09 02:45"},
		{newYork, table.Integer, "20260109", "2026-01-09 05:00"},
		{newYork + "time_format: seconds", table.Integer, "86400", "1970-01-02"},
		{newYork + "time_format: millis", table.Integer, "-60000", "1969-12-31 23:59"},
	} {
		got, err := newAPI(t, keyed+windowedSQL+c.fields, c.kind).axis.Of(value(t, c.kind, c.text))
		expect(t, c.text+", error", err, nil)
		expect(t, c.text, timeText(got), c.want)
	}
}

func TestTheEndsOfTimeLieOutsideEveryWindow(t *testing.T) {
	for _, kind := range []table.Kind{table.Date, table.Timestamp, table.TimestampTZ} {
		axis := newAPI(t, keyed+windowedSQL, kind).axis
		for text, side := range map[string]string{"infinity": "9000-01-01..", "-infinity": "..1000-01-01", "0001-01-01": "..1000-01-01"} {
			got, err := axis.Of(value(t, kind, text))
			if err != nil || got.IsZero() || !span(side).Contains(got) {
				t.Errorf("%s of %s is %v, %v; want a time in %s", text, kind, got, err, side)
			}
		}
	}
}

func TestAValueThatIsNoTimeIsASchemaMismatch(t *testing.T) {
	for kind, texts := range map[table.Kind][]string{
		table.Text:    {"", "soon", "09/01/2026", "2026-02-30", "2026-13", "20260109"},
		table.Integer: {"0", "-20260109", "2026", "202601", "20260230", "1767916800", "99999999999999999999"},
	} {
		for _, text := range texts {
			if got, err := newAPI(t, keyed+windowedSQL, kind).axis.Of(value(t, kind, text)); !fault.Is(err, fault.SchemaMismatch) {
				t.Errorf("%q is %v, %v", text, got, err)
			}
		}
	}
}

func TestAColumnThatCannotTellPeriodsApartIsRefused(t *testing.T) {
	for kind, grain := range map[table.Kind]string{table.Double: "day", table.Boolean: "day", table.Time: "hour", table.Date: "hour", table.Integer: "hour"} {
		_, err := NewAxis(compile(t, keyed+windowedSQL+"grain: "+grain), table.Column{Name: "t", Type: table.Type{Kind: kind}})
		if !fault.Is(err, fault.InvalidDefinition) {
			t.Errorf("%s by the %s: got %v", kind, grain, err)
		}
	}
}

func TestBoundsAndPredicatesAreInTheColumnsOwnTerms(t *testing.T) {
	for _, c := range []struct {
		kind                   table.Kind
		fields, from, to, cond string
	}{
		{table.Date, "", "2026-01-06", "2026-01-11", `("t" >= DATE '2026-01-06' AND "t" < DATE '2026-01-11')`},
		{table.Timestamp, "", "2026-01-06T00:00:00", "2026-01-11T00:00:00", `("t" >= DATE '2026-01-06' AND "t" < DATE '2026-01-11')`},
		{table.TimestampTZ, "", "2026-01-06T05:00:00Z", "2026-01-11T05:00:00Z", `("t" >= DATE '2026-01-06' AND "t" < DATE '2026-01-11')`},
		{table.Text, "", "2026-01-03", "2026-01-14", `("t" >= '2026-01-06' AND "t" < '2026-01-11')`},
		{table.Integer, "", "20260106", "20260111", `("t" >= 20260106 AND "t" < 20260111)`},
		{table.Integer, "time_format: seconds", "1767675600", "1768107600", `("t" >= 1767675600 AND "t" < 1768107600)`},
		{table.Integer, "time_format: millis", "1767675600000", "1768107600000", `("t" >= 1767675600000 AND "t" < 1768107600000)`},
	} {
		axis := newAPI(t, keyed+windowedSQL+"timezone: America/New_York\n"+c.fields, c.kind).axis
		window := span("2026-01-06 05:00..2026-01-11 05:00")
		from, to := axis.Bounds(window)
		expect(t, "from", table.Style{}.Text(axis.Column.Type, from), c.from)
		expect(t, "to", table.Style{}.Text(axis.Column.Type, to), c.to)
		expect(t, "predicate", axis.Predicate(window), c.cond)
		if from, to := axis.Bounds(period.Range{}); from != nil || to != nil {
			t.Errorf("all time has the bounds %q and %q", from, to)
		}
	}
}

func TestBoundsTakeInEveryValueOfTheirPeriodAroundAClockChange(t *testing.T) {
	for zone, change := range map[string]string{
		"America/New_York": "2025-03-09 07:00", "Europe/Berlin": "2025-10-26 01:00", "Australia/Lord_Howe": "2025-10-04 15:30",
		"Pacific/Chatham": "2025-04-05 14:00", "America/Havana": "2025-03-09 05:00", "America/Santiago": "2025-04-06 03:00", "Pacific/Apia": "2011-12-30 10:00",
	} {
		for _, c := range []struct {
			kind          table.Kind
			layout, grain string
		}{
			{table.Date, time.DateOnly, "day"}, {table.Integer, "20060102", "day"}, {table.Text, "2006-01", "month"},
			{table.Timestamp, time.DateTime, "hour"}, {table.Timestamp, time.DateTime, "day"}, {table.TimestampTZ, time.RFC3339, "hour"},
			{table.Text, time.DateTime, "hour"}, {table.Text, "2006-01-02T15:04:05+14:00", "hour"}, {table.Text, "2006-01-02T15:04:05Z", "hour"},
		} {
			a := newAPI(t, keyed+windowedSQL+"timezone: "+zone+"\ngrain: "+c.grain, c.kind)
			// Every wall time is tried, those that the clocks skip too.
			for quarter := -200; quarter <= 200; quarter++ {
				text := formatWall(at(change).Add(time.Duration(quarter)*15*time.Minute), c.layout)
				v := value(t, c.kind, text)
				instant, err := a.axis.Of(v)
				from, to := a.axis.Bounds(period.Range{Start: a.spec.Grain.Floor(instant), End: a.spec.Grain.Next(instant)})
				if err != nil || bytes.Compare(v, from) < 0 || bytes.Compare(v, to) >= 0 {
					t.Fatalf("%s %s in %s is outside the bounds of its %s: %v", c.kind, strconv.Quote(text), zone, c.grain, err)
				}
			}
		}
	}
}

// formatWall keeps a layout's offset as it is written.
func formatWall(t time.Time, layout string) string {
	const seconds = len(time.DateTime)
	if len(layout) <= seconds || layout == time.RFC3339 {
		return t.Format(layout)
	}
	return t.Format(layout[:seconds]) + layout[seconds:]
}
