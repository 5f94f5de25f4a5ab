package period

import (
	"encoding/json"
	"math/rand/v2"
	"strings"
	"testing"
	"time"
)

func zoneOf(t testing.TB, name string) *time.Location {
	t.Helper()
	zone, err := LoadZone(name)
	if err != nil {
		t.Fatal(err)
	}
	return zone
}

func at(t testing.TB, text, zone string) time.Time {
	t.Helper()
	parsed, err := ParseTime(text, zoneOf(t, zone))
	if err != nil {
		t.Fatal(err)
	}
	return parsed
}

func show(t time.Time) string { return t.Format("2006-01-02T15:04Z07:00") }

func TestDurationsReadAsPeopleSpellThem(t *testing.T) {
	for text, want := range map[string]string{
		"3d": "3d", "3 days": "3d", " 1 Day ": "1d", "3D": "3d", "P3D": "3d", "p2w": "2w", "P6M": "6mo", "PT90M": "90m",
		"PT6H": "6h", "6 months": "6mo", "1yr": "1y", "30s": "30s", "0": "0", "0d": "0d", "1h30m": "90m", "P1Y6M": "18mo", "250y": "250y",
	} {
		if got, err := ParseDuration(text); err != nil || got.String() != want {
			t.Errorf("%q = %v, %v; want %s", text, got, err, want)
		}
	}
}

func TestABadDurationNamesItsCause(t *testing.T) {
	for text, want := range map[string]string{
		"3": "3d for days", "": "not a duration", "P": "not a duration", "1.5d": "whole number", "-3d": "negative", "d": "not a duration",
		"3M": "minutes or months", "1d12h": "no fixed ratio", "3d3d": "not a duration", "3 fortnights": "not a duration",
		"251y": "longer than", "99999999999999999999999h": "longer than", "549755813887y": "longer than",
	} {
		if _, err := ParseDuration(text); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q: %v; want %q", text, err, want)
		}
	}
}

func TestEqualDurationsMayHaveDifferentUnits(t *testing.T) {
	if !Week.Periods(1).Equal(Day.Periods(7)) || !Hour.Periods(0).Equal(Month.Periods(0)) || !Year.Periods(1).Equal(Month.Periods(12)) {
		t.Error("equal durations differ")
	}
	if Day.Periods(1).Equal(Hour.Periods(24)) || Day.Periods(1).Equal(Month.Periods(1)) {
		t.Error("a day equals 24 hours, or a month")
	}
}

func FuzzParseDuration(f *testing.F) {
	for _, seed := range []string{"3d", "P1Y6M", "1h 30m", "0", "250y", "9999999999s"} {
		f.Add(seed)
	}
	now := at(f, "2026-03-31 02:30", "Europe/Paris")
	f.Fuzz(func(t *testing.T, text string) {
		d, err := ParseDuration(text)
		if err != nil {
			return
		}
		var back Duration
		if written, _ := d.MarshalText(); back.UnmarshalText(written) != nil || back != d {
			t.Errorf("%q is written %v and read back %v", text, d, back)
		}
		if d.Before(now).Before(now) == d.IsZero() || d.After(now).After(now) == d.IsZero() || d.Approx() < 0 {
			t.Errorf("%v leads to %v and %v", d, d.Before(now), d.After(now))
		}
	})
}

func TestDurationsFollowTheCalendar(t *testing.T) {
	for _, c := range []struct{ zone, from, by, want string }{
		{"UTC", "2026-03-31 10:00", "-1mo", "2026-02-28T10:00Z"},
		{"UTC", "2024-02-29", "-1y", "2023-02-28T00:00Z"},
		{"UTC", "2024-01-31", "+1mo", "2024-02-29T00:00Z"},
		{"America/New_York", "2026-03-09", "-1d", "2026-03-08T00:00-05:00"},
		{"America/New_York", "2026-03-09", "-24h", "2026-03-07T23:00-05:00"},
		{"America/New_York", "2026-03-09 02:30", "-1d", "2026-03-08T03:00-04:00"},
		{"Europe/Paris", "2026-10-26 02:30", "-1d", "2026-10-25T02:30+02:00"},
		{"Europe/Paris", "2026-10-25T02:30+01:00", "-0d", "2026-10-25T02:30+01:00"},
		{"America/Sao_Paulo", "2018-11-05", "-1d", "2018-11-04T01:00-02:00"},
		{"America/Sao_Paulo", "2018-11-04", "+1d", "2018-11-05T00:00-02:00"},
		{"America/Nuuk", "2024-03-31 23:30", "-1d", "2024-03-30T22:30-02:00"},
		{"Pacific/Apia", "2011-12-31 05:00", "-1d", "2011-12-29T05:00-10:00"},
		{"Pacific/Apia", "2011-12-29 05:00", "+1d", "2011-12-31T05:00+14:00"},
	} {
		d, _ := ParseDuration(c.by[1:])
		move := d.After
		if c.by[0] == '-' {
			move = d.Before
		}
		if got := show(move(at(t, c.from, c.zone))); got != c.want {
			t.Errorf("%s %s %s = %s, want %s", c.zone, c.from, c.by, got, c.want)
		}
	}
}

func TestPeriodsAcrossClockChanges(t *testing.T) {
	for _, c := range []struct {
		zone              string
		grain             Grain
		within, from, end string
	}{
		{"UTC", Week, "2026-01-04 23:59", "2025-12-29T00:00Z", "2026-01-05T00:00Z"},
		{"Asia/Tokyo", Year, "2025-12-31T15:00:00Z", "2026-01-01T00:00+09:00", "2027-01-01T00:00+09:00"},
		{"America/New_York", Month, "2026-03-31 23:00", "2026-03-01T00:00-05:00", "2026-04-01T00:00-04:00"},
		{"America/New_York", Hour, "2026-11-01T01:30-04:00", "2026-11-01T01:00-04:00", "2026-11-01T01:00-05:00"},
		{"America/New_York", Hour, "2026-11-01T01:30-05:00", "2026-11-01T01:00-05:00", "2026-11-01T02:00-05:00"},
		{"America/Sao_Paulo", Day, "2018-11-04 12:00", "2018-11-04T01:00-02:00", "2018-11-05T00:00-02:00"},
		{"America/Havana", Day, "2025-11-02T00:30-05:00", "2025-11-02T00:00-04:00", "2025-11-03T00:00-05:00"},
		{"America/St_Johns", Day, "2006-10-28T23:30-03:30", "2006-10-29T00:00-02:30", "2006-10-30T00:00-03:30"},
		{"Asia/Kathmandu", Hour, "2026-01-01 10:10", "2026-01-01T10:00+05:45", "2026-01-01T11:00+05:45"},
		{"Australia/Lord_Howe", Hour, "2025-10-05 02:40", "2025-10-05T01:00+10:30", "2025-10-05T03:00+11:00"},
		{"Australia/Lord_Howe", Hour, "2025-04-06T01:40+10:30", "2025-04-06T01:00+11:00", "2025-04-06T02:00+10:30"},
		{"Pacific/Apia", Day, "2011-12-29 12:00", "2011-12-29T00:00-10:00", "2011-12-31T00:00+14:00"},
	} {
		within := at(t, c.within, c.zone)
		if from, end := show(c.grain.Floor(within)), show(c.grain.Next(within)); from != c.from || end != c.end {
			t.Errorf("%s %s of %s = %s..%s, want %s..%s", c.zone, c.grain, c.within, from, end, c.from, c.end)
		}
	}
}

// oddChanges are days near which clocks did something awkward.
var oddChanges = [][2]string{
	{"UTC", "1969-12-31"}, {"America/New_York", "2026-03-08"}, {"America/New_York", "2026-11-01"}, {"Europe/Paris", "2040-12-31"},
	{"America/Sao_Paulo", "2018-11-04"}, {"America/Sao_Paulo", "2019-02-17"}, {"America/Havana", "2025-11-02"},
	{"America/St_Johns", "2006-10-29"}, {"America/Nuuk", "2024-03-31"}, {"Australia/Lord_Howe", "2025-10-05"},
	{"Australia/Lord_Howe", "2025-04-06"}, {"Pacific/Chatham", "2025-09-28"}, {"Pacific/Chatham", "2025-04-06"},
	{"Pacific/Apia", "2011-12-31"}, {"Pacific/Kwajalein", "1969-09-30"}, {"Antarctica/Troll", "2025-10-26"},
	{"Asia/Kathmandu", "1986-01-01"}, {"America/Caracas", "2016-05-01"}, {"Africa/Monrovia", "1972-01-07"},
}

func TestPeriodsDivideTimeAndCountAsStepping(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	for _, change := range oddChanges {
		for _, g := range []Grain{Hour, Day, Week, Month, Year} {
			starts := []time.Time{g.Floor(g.Periods(40).Before(at(t, change[1], change[0])))}
			for i := range 80 {
				start, end := starts[i], g.Next(starts[i])
				starts = append(starts, end)
				some := start.Add(1 + time.Duration(random.Int64N(int64(end.Sub(start))-1)))
				for _, in := range []time.Time{start.Add(1), some, end.Add(-1)} {
					if !g.Floor(in).Equal(start) || !g.Next(in).Equal(end) || !g.Ceil(in).Equal(end) || !g.Ceil(start).Equal(start) {
						t.Fatalf("%v %s: %v is in %v..%v, not %v..%v", change, g, in, g.Floor(in), g.Next(in), start, end)
					}
				}
			}
			for range 300 {
				i, j := random.IntN(len(starts)), random.IntN(len(starts))
				from := starts[i].Add(time.Minute)
				if n, to := g.Between(from, starts[j].UTC()), g.Add(from, j-i); n != j-i || !to.Equal(starts[j]) {
					t.Fatalf("%v %s from %v: Between = %d, want %d; Add = %v, want %v", change, g, from, n, j-i, to, starts[j])
				}
			}
		}
	}
}

func TestLongSpansCountEveryClockChange(t *testing.T) {
	// Each of Lord Howe's ten years has two hours of 90 minutes.
	from, to := at(t, "2015-01-01", "Australia/Lord_Howe"), at(t, "2025-01-01", "Australia/Lord_Howe")
	want := int(to.Sub(from)/time.Hour) - 10
	if got := Hour.Between(from, to); got != want || !Hour.Add(to, -want).Equal(from) {
		t.Errorf("%d hours, want %d; back to %v", got, want, Hour.Add(to, -want))
	}
	if got := Day.Between(at(t, "2011-01-01", "Pacific/Apia"), at(t, "2012-01-01", "Pacific/Apia")); got != 364 {
		t.Errorf("Apia had %d days in 2011, want 364", got)
	}
}

func TestTimesReadInTheGivenZone(t *testing.T) {
	for text, want := range map[string]string{
		"2026-07-01": "2026-07-01T00:00+02:00", "2026-07-01 08:30": "2026-07-01T08:30+02:00", "2026-07-01t08:30:00z": "2026-07-01T10:30+02:00",
		"2026-07-01T08:30:00.5-04:00": "2026-07-01T14:30+02:00", "2026-07-01 08:30:00+00": "2026-07-01T10:30+02:00",
		"2026-03-29 02:30": "2026-03-29T03:00+02:00", "2026-10-25 02:30": "2026-10-25T02:30+02:00",
	} {
		if got := show(at(t, text, "Europe/Paris")); got != want {
			t.Errorf("%q = %s, want %s", text, got, want)
		}
	}
	for _, text := range []string{"", "01/02/2026", "2026-02-30", "0001-01-01", "yesterday"} {
		if got, err := ParseTime(text, time.UTC); err == nil {
			t.Errorf("%q = %v, want an error", text, got)
		}
	}
}

func TestAZoneIsAPlaceAndNeverTheHosts(t *testing.T) {
	for name, want := range map[string]string{
		"utc": "UTC", "america/new york": "America/New_York", "Etc/GMT+5": "Etc/GMT+5", "us/eastern": "US/Eastern",
		"America/Port-au-Prince": "America/Port-au-Prince", "Japan": "Japan",
	} {
		if got := zoneOf(t, name).String(); got != want {
			t.Errorf("%q = %s, want %s", name, got, want)
		}
	}
	for _, name := range []string{"", "Local", "local", "localtime", "posix/UTC", "EST", "+02:00", "Mars/Olympus"} {
		if zone, err := LoadZone(name); err == nil {
			t.Errorf("%q = %v, want an error", name, zone)
		}
	}
}

func TestRangesAreHalfOpenAndMayBeUnbounded(t *testing.T) {
	a, b := at(t, "2026-01-01", "Asia/Tokyo"), at(t, "2026-01-02", "Asia/Tokyo")
	day := Range{Start: a}.Intersect(Range{End: b})
	if day != (Range{a, b}) || !day.Contains(a) || day.Contains(b) || day.Empty() || !day.Intersect(Range{Start: b}).Empty() {
		t.Errorf("the day is %v", day)
	}
	if all := (Range{}).In(a.Location()).Outward(Month); all.Empty() || !all.Contains(a) || all != (Range{}) {
		t.Errorf("all time is %v", all)
	}
	text, err := json.Marshal(Range{End: b})
	if want := `{"start":null,"end":"2026-01-01T15:00:00Z"}`; err != nil || string(text) != want {
		t.Errorf("JSON = %s, %v; want %s", text, err, want)
	}
	if err := json.Unmarshal(text, &day); err != nil || !day.Start.IsZero() || !day.End.Equal(b) {
		t.Errorf("read back %v, %v", day, err)
	}
}
