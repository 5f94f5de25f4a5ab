package period

import (
	"strings"
	"testing"
	"time"
)

func TestSchedulesFire(t *testing.T) {
	for _, c := range []struct{ name, zone, text, after, want string }{
		{"in their zone", "Asia/Kolkata", "@Daily", "2026-01-01T19:00:00Z", "2026-01-03T00:00+05:30"},
		{"at an interval", "UTC", "@every 15m", "2026-01-01 00:07", "2026-01-01T00:22Z 2026-01-01T00:37Z"},
		{"on a month's last day", "UTC", "0 23 L * *", "2024-01-31 23:00", "2024-02-29T23:00Z 2024-03-31T23:00Z"},
		{"on the day or the weekday", "UTC", "0 0 13 * fri", "2026-01-08", "2026-01-09T00:00Z 2026-01-13T00:00Z 2026-01-16T00:00Z"},
		{"on the last day or the weekday", "UTC", "0 0 L * 1", "2026-01-27", "2026-01-31T00:00Z 2026-02-02T00:00Z"},
		{"on the weekday alone", "UTC", "0 0 * * 7", "2026-01-01", "2026-01-04T00:00Z 2026-01-11T00:00Z"},
		{"eight years on", "UTC", "0 0 29 2 *", "2096-03-01", "2104-02-29T00:00Z"},
		{"once for a skipped hour", "America/New_York", "15,45 2 * * *", "2026-03-08", "2026-03-08T03:00-04:00 2026-03-09T02:15-04:00"},
		{"once in a repeated hour", "America/New_York", "30 1 * * *", "2026-11-01", "2026-11-01T01:30-04:00 2026-11-02T01:30-05:00"},
		{"not again from within it", "Europe/Paris", "30 2 * * *", "2026-10-25T02:10+01:00", "2026-10-26T02:30+01:00"},
		{"hourly through a repeated hour", "America/New_York", "30 * * * *", "2026-11-01 01:00", "2026-11-01T01:30-04:00 2026-11-01T01:30-05:00 2026-11-01T02:30-05:00"},
		{"hourly through a skipped hour", "America/New_York", "@hourly", "2026-03-08 01:00", "2026-03-08T03:00-04:00 2026-03-08T04:00-04:00"},
		{"through a repeated half hour", "Australia/Lord_Howe", "*/20 * * * *", "2025-04-06 01:30", "2025-04-06T01:40+11:00 2025-04-06T01:40+10:30 2025-04-06T02:00+10:30"},
		{"on a day without a midnight", "America/Sao_Paulo", "@daily", "2018-11-03", "2018-11-04T01:00-02:00 2018-11-05T00:00-02:00"},
		{"past a skipped day", "Pacific/Apia", "@daily", "2011-12-29", "2011-12-31T00:00+14:00 2012-01-01T00:00+14:00"},
	} {
		t.Run(c.name, func(t *testing.T) {
			s, err := ParseSchedule(c.text, zoneOf(t, c.zone))
			if err != nil {
				t.Fatal(err)
			}
			next := at(t, c.after, c.zone).UTC()
			for want := range strings.FieldsSeq(c.want) {
				if next = s.Next(next); show(next) != want {
					t.Fatalf("fires at %s, want %s", show(next), want)
				}
			}
		})
	}
}

func TestABadScheduleNamesItsCause(t *testing.T) {
	for text, want := range map[string]string{
		"": "empty", "0 0 30 2 *": "never", "0 0 31 4,6 *": "never", ", * * * *": "never", "0 0 0 * * *": "five fields", "daily": "five fields",
		"61 * * * *": "61", "@every 0s": "zero", "@every 15": "no unit", "@sometimes": "sometimes", "CRON_TZ=UTC 0 0 * * *": "timezone",
		"@triggered": "not a schedule",
	} {
		if _, err := ParseSchedule(text, time.UTC); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q: %v; want %q", text, err, want)
		}
	}
}
