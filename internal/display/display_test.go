package display

import (
	"testing"
	"time"

	"tideline/internal/period"
)

func check(t *testing.T, pairs [][2]string) {
	t.Helper()
	for _, pair := range pairs {
		if pair[0] != pair[1] {
			t.Errorf("got %q, want %q", pair[0], pair[1])
		}
	}
}

func TestFiguresAreRoundedWithoutMisleading(t *testing.T) {
	check(t, [][2]string{
		{Count(-123456), "-123,456"}, {Count(-123), "-123"}, {Count(1000), "1,000"},
		{Units(nil), None}, {Units(new(0.0)), "0"}, {Units(new(0.004)), "0.004"}, {Units(new(999_999.0)), "999,999"},
		{Units(new(999_999.7)), "1.00M"}, {Units(new(904_970_000.0)), "904.97M"}, {Units(new(999_999_999.0)), "1.00B"},
		{Units(new(-1.5e9)), "-1.50B"}, {Units(new(2.5e15)), "2,500.00T"},
		{Percent(nil), None}, {Percent(new(0.9037)), "90.4%"}, {Percent(new(0.9999999)), "99.999%"}, {Percent(new(1.0)), "100.0%"},
		{Percent(new(-0.0001)), "0.0%"}, {Percent(new(-1.5)), "-150.0%"},
		{Money(1234.5, "EUR"), "1,234.50 EUR"}, {Money(-0.000735, ""), "-0.00073"}, {Bytes(1536), "1.5 KiB"}, {Bytes(7), "7 B"},
	})
}

func TestANounAgreesWithItsNumber(t *testing.T) {
	check(t, [][2]string{
		{Plural(1, "row"), "1 row"}, {Plural(0, "row"), "0 rows"}, {Plural(2000, "query"), "2,000 queries"},
		{Plural(2, "day"), "2 days"}, {Plural(2, "refresh"), "2 refreshes"}, {Plural(2, "index"), "2 indexes"}, {Plural(2, "API"), "2 APIs"},
	})
}

func TestTimesAreWrittenInTheZoneGiven(t *testing.T) {
	berlin := Zone("Europe/Berlin")
	at := func(month time.Month, day, hour int) time.Time {
		return time.Date(2026, month, day, hour, 0, 0, 0, berlin).UTC()
	}
	overClockChange, morning := period.Range{Start: at(3, 27, 0), End: at(3, 30, 0)}, at(1, 9, 6)
	check(t, [][2]string{
		{Span(overClockChange, berlin), "27 Mar – 29 Mar 2026"},
		{Span(period.Range{Start: at(1, 9, 0), End: at(1, 10, 0)}, berlin), "9 Jan 2026"},
		{Span(period.Range{End: at(1, 10, 0)}, berlin), "all history to 9 Jan 2026"},
		{Span(period.Range{}, berlin), "all history"},
		{Span(period.Range{Start: morning, End: morning}, berlin), "no period"},
		{Span(period.Range{Start: morning, End: at(1, 10, 0)}, berlin), "9 Jan 2026, 06:00 up to 10 Jan 2026, 00:00"},
		{Window(overClockChange, berlin), "2026-03-27 up to 2026-03-30"},
		{Window(period.Range{End: morning}, berlin), "all up to 2026-01-09T06:00:00+01:00"},
		{Moment(morning, berlin), "9 Jan 2026, 06:00 CET"}, {Moment(morning, Zone("")), "9 Jan 2026, 05:00 UTC"},
		{Took(&morning, new(morning.Add(1234*time.Millisecond))), "1.2s"}, {Took(&morning, nil), None},
		{Relative(morning, morning), "just now"}, {Relative(morning, at(1, 9, 9)), "3 h ago"}, {Relative(at(1, 12, 6), morning), "in 3 days"},
	})
}
