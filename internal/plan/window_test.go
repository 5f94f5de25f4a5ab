package plan

import (
	"testing"

	"tideline/internal/fault"
	"tideline/internal/table"
)

func TestTheWindowOpensALookbackBeforeTheLastSuccess(t *testing.T) {
	for _, c := range []struct{ name, fields, through, asOf, want string }{
		{"a day later", "lookback: 3d", "2026-01-09 08:00", "2026-01-10 08:00", "2026-01-06..2026-01-11"},
		{"after an outage", "lookback: 3d", "2026-01-09 08:00", "2026-02-20 08:00", "2026-01-06..2026-02-21"},
		{"at the same instant", "lookback: 3d", "2026-01-09 08:00", "2026-01-09 08:00", "2026-01-06..2026-01-10"},
		{"at midnight", "lookback: 0", "2026-01-09", "2026-01-10", "2026-01-09..2026-01-11"},
		{"with part of a period", "lookback: 6h", "2026-01-09 05:59", "2026-01-09 12:00", "2026-01-08..2026-01-10"},
		{"with just enough of one", "lookback: 6h", "2026-01-09 06:00", "2026-01-09 12:00", "2026-01-09..2026-01-10"},
		{"not before the start", "lookback: 3d\nstart: 2026-01-08", "2026-01-09 08:00", "2026-01-10 08:00", "2026-01-08..2026-01-11"},
		{"a start that is a duration stays put", "lookback: 3d\nstart: 1d", "2026-01-09 08:00", "2026-01-20 08:00", "2026-01-08..2026-01-21"},
		{"not before the cut-off", "lookback: 3d\nretention: 5d", "2026-01-09 08:00", "2026-01-20 08:00", "2026-01-15..2026-01-21"},
		{"by the hour", "lookback: 90m\ngrain: hour", "2026-01-09 08:20", "2026-01-09 09:20", "2026-01-09 06:00..2026-01-09 10:00"},
		{"by the week, from Monday", "lookback: 3d\ngrain: week", "2026-01-07 08:00", "2026-01-11 23:59", "2025-12-29..2026-01-12"},
		{"by the month", "lookback: 1mo\ngrain: month", "2026-03-31 08:00", "2026-04-01", "2026-02-01..2026-05-01"},
		{"a month back from the 31st", "lookback: 1mo", "2026-03-31 08:00", "2026-04-01", "2026-02-28..2026-04-02"},
		{"by the year", "lookback: 1mo\ngrain: year", "2026-01-31 08:00", "2026-06-01", "2025-01-01..2027-01-01"},
		{"over a short day", "lookback: 1d\ntimezone: America/New_York", "2026-03-09 04:30", "2026-03-09 12:00", "2026-03-08 05:00..2026-03-10 04:00"},
		{"24 hours over a short day", "lookback: 24h\ntimezone: America/New_York", "2026-03-09 04:30", "2026-03-09 12:00", "2026-03-07 05:00..2026-03-10 04:00"},
		{"in hours that begin at a quarter past", "lookback: 0\ngrain: hour\ntimezone: Asia/Kathmandu", "2026-01-09 08:00", "2026-01-09 08:15", "2026-01-09 07:15..2026-01-09 09:15"},
		{"on a day with no midnight", "lookback: 0\ntimezone: America/Havana", "2026-03-08 12:00", "2026-03-08 13:00", "2026-03-08 05:00..2026-03-09 04:00"},
		{"with a longer probe_lookback", "lookback: 1d\nprobe_lookback: 1w\n" + probeSQL, "2026-01-09 08:00", "2026-01-10 08:00", "2026-01-02..2026-01-11"},
		{"with a shorter probe_lookback", "lookback: 3d\nprobe_lookback: 1d\n" + probeSQL, "2026-01-09 08:00", "2026-01-10 08:00", "2026-01-06..2026-01-11"},
	} {
		p := newAPI(t, "primary_key: id\n"+windowedSQL+c.fields, table.TimestampTZ).refresh(c.through, c.asOf)
		expect(t, c.name, spanText(p.Window), c.want)
		expect(t, c.name+", read", spanText(p.Ranges...), c.want)
		expect(t, c.name+", kind", p.Kind, Incremental)
		expect(t, c.name+", covered through", timeText(p.Next.Through), c.asOf)
	}
}

func TestEachPolicyAndKindOfSQLGetsItsPlan(t *testing.T) {
	const (
		first, second, late = "2026-01-09 08:00", "2026-01-10 08:00", "2026-01-13 08:00"
		start               = "start: 2026-01-01\n"
	)
	for _, c := range []struct {
		name, definition     string
		runs                 []string
		window, keep, traits string
	}{
		{"backfill", keyed + windowedSQL, []string{first},
			"..2026-01-10", "..2026-01-10", "backfill_sql bounded whole replace all"},
		{"backfill from a start", keyed + windowedSQL + "start: 1w\ngrain: week", []string{first},
			"2025-12-29..2026-01-12", "2025-12-29..2026-01-12", "backfill_sql bounded whole replace all"},
		{"backfill before its start", keyed + windowedSQL + "start: 2062-01-01", []string{first},
			"2026-01-10..2026-01-10", "2026-01-10..2026-01-10", "backfill_sql bounded whole replace all start_in_future"},
		{"backfill within retention", keyed + windowedSQL + start + "retention: 4d", []string{first},
			"2026-01-05..2026-01-10", "2026-01-05..2026-01-10", "backfill_sql bounded whole replace all expire=2026-01-05"},
		{"plain backfill, sent as it is", keyed + plainSQL, []string{first},
			"..2026-01-10", "..", "backfill_sql whole replace all short"},
		{"plain backfill, whose later rows are left to its filter", keyed + derivedSQL, []string{first},
			"..2026-01-10", "..2026-01-10", "backfill_sql whole replace all short"},
		{"plain backfill from a start", keyed + derivedSQL + start, []string{first},
			"2026-01-01..2026-01-10", "2026-01-01..2026-01-10", "backfill_sql wrap bounded whole replace all short"},
		{"merge", keyed + windowedSQL, []string{first, second},
			"2026-01-06..2026-01-11", "2026-01-06..2026-01-11", "backfill_sql bounded"},
		{"replace_window", keyed + windowedSQL + "policy: replace_window", []string{first, second},
			"2026-01-06..2026-01-11", "2026-01-06..2026-01-11", "backfill_sql bounded replace"},
		{"a probe replaces by default", keyed + windowedSQL + probeSQL, []string{first, second},
			"2026-01-06..2026-01-11", "2026-01-06..2026-01-11", "backfill_sql bounded replace"},
		{"derived", keyed + derivedSQL, []string{first, second},
			"2026-01-06..2026-01-11", "2026-01-06..2026-01-11", "backfill_sql wrap bounded short"},
		{"derived, after an outage", keyed + derivedSQL, []string{first, late},
			"2026-01-06..2026-01-14", "2026-01-06..2026-01-14", "backfill_sql wrap bounded short gap=2026-01-09"},
		{"plain", keyed + plainSQL, []string{first, second},
			"2026-01-07..2026-01-11", "..", "incremental_sql"},
		{"plain, just reaching the last refresh", keyed + plainSQL, []string{first, "2026-01-12 23:59"},
			"2026-01-09..2026-01-13", "..", "incremental_sql"},
		{"plain, after an outage", keyed + plainSQL, []string{first, late},
			"..2026-01-14", "..", "backfill_sql whole short gap=2026-01-09 gap_closed_by_backfill"},
		{"full", "policy: full\n" + derivedSQL, []string{first, second},
			"..2026-01-11", "..", "backfill_sql whole replace all"},
		{"full, with retention", "policy: full\nretention: 1w\n" + derivedSQL, []string{first, second},
			"2026-01-03..2026-01-11", "2026-01-03..2026-01-11", "backfill_sql wrap bounded whole replace all expire=2026-01-03"},
		{"append's backfill", "policy: append\nlookback: 3d\n" + derivedSQL, []string{first},
			"..2026-01-06", "..2026-01-06", "backfill_sql wrap bounded whole replace all short"},
		{"append", "policy: append\nlookback: 3d\n" + windowedSQL, []string{first, late},
			"2026-01-06..2026-01-10", "2026-01-06..2026-01-10", "backfill_sql bounded"},
		{"plain append", "policy: append\nbackfill_sql: SELECT * FROM s", []string{first, late},
			"2026-01-13..2026-01-14", "..", "backfill_sql"},
		{"plain append without a key, after an outage", "policy: append\nlookback: 3d\n" + plainSQL, []string{first, late},
			"2026-01-10..2026-01-14", "..", "incremental_sql gap_not_closed"},
	} {
		p := newAPI(t, c.definition, table.Date).refresh(c.runs...)
		expect(t, c.name+", window", spanText(p.Window), c.window)
		expect(t, c.name+", rows kept", spanText(p.Keep), c.keep)
		expect(t, c.name, traits(p), c.traits)
	}
}

func TestAppendReadsEachPeriodOnceHoweverTheLookbackChanges(t *testing.T) {
	a := newAPI(t, "policy: append\nlookback: 1d\n"+windowedSQL, table.Date)
	for _, c := range []struct{ lookback, asOf, want string }{
		{"1d", "2026-01-09 08:00", "..2026-01-08"},
		{"1d", "2026-01-09 23:59", ""},
		{"1d", "2026-01-10", "2026-01-08..2026-01-09"},
		{"5d", "2026-01-11", ""},
		{"5d", "2026-01-15", "2026-01-09..2026-01-10"},
		{"0", "2026-01-15 12:00", "2026-01-10..2026-01-15"},
	} {
		a.spec = compile(t, "policy: append\nlookback: "+c.lookback+"\n"+windowedSQL)
		expect(t, c.asOf, spanText(a.refresh(c.asOf).Ranges...), c.want)
	}
}

func TestTheCutOffNeverMovesBackUntilARebuild(t *testing.T) {
	a := newAPI(t, keyed+windowedSQL+"retention: 2d", table.Date)
	a.refresh("2026-01-09 08:00")
	a.spec = compile(t, keyed+windowedSQL+"retention: 1w")
	expect(t, "refresh", spanText(a.refresh("2026-01-10 08:00").Window), "2026-01-07..2026-01-11")
	p := a.run(Request{Kind: Rebuild, AsOf: at("2026-01-10 09:00")})
	expect(t, "rebuild", spanText(p.Window), "2026-01-03..2026-01-11")
	expect(t, "its kind", p.Kind, Backfill)
}

func TestAStartInTheFutureReadsNothingUntilItComes(t *testing.T) {
	a := newAPI(t, keyed+windowedSQL+"start: 2026-02-01", table.Date)
	expect(t, "backfill", spanText(a.refresh("2026-01-09 08:00").Ranges...), "")
	expect(t, "before it", spanText(a.refresh("2026-01-31 08:00").Ranges...), "")
	expect(t, "on the day", spanText(a.refresh("2026-02-01 08:00").Ranges...), "2026-02-01..2026-02-02")
}

// New York shows 01:00 to 02:00 twice on 2 November 2025, from 05:00 and from 06:00 UTC.
func TestNoBoundCutsARepeatedHourThatTheColumnCannotTellApart(t *testing.T) {
	for _, c := range []struct{ name, fields, through, asOf, zoneless, zoned string }{
		{"the start", "lookback: 0", "06:30", "08:30", "05:00..2025-11-02 09:00", "06:00..2025-11-02 09:00"},
		{"the end", "lookback: 0", "04:30", "05:30", "04:00..2025-11-02 07:00", "04:00..2025-11-02 06:00"},
		{"the backfill's start", "lookback: 1d\nstart: 2h", "08:30", "09:30", "05:00..2025-11-02 10:00", "06:00..2025-11-02 10:00"},
		{"the cut-off", "lookback: 1d\nretention: 3h", "08:30", "09:30", "05:00..2025-11-02 10:00", "06:00..2025-11-02 10:00"},
		{"append's end", "lookback: 0\npolicy: append", "04:30", "06:30", "04:00..2025-11-02 05:00", "04:00..2025-11-02 06:00"},
	} {
		const day = "2025-11-02 "
		for kind, want := range map[table.Kind]string{table.Timestamp: c.zoneless, table.Text: c.zoneless, table.TimestampTZ: c.zoned} {
			p := newAPI(t, "primary_key: id\n"+windowedSQL+newYorkHour+c.fields, kind).refresh(day+c.through, day+c.asOf)
			expect(t, c.name+" of "+string(kind), spanText(p.Window), day+want)
			if p.Next.Kept().After(p.Window.Start) || p.Expire.After(p.Window.Start) {
				t.Errorf("%s of %s: it reads from %s, but keeps from %s", c.name, kind, p.Window.Start, p.Next.Kept())
			}
		}
	}
}

func TestAnAuditReadsTheCoveredPartOfItsRangeAndLeavesCoverageAlone(t *testing.T) {
	const (
		merge   = keyed + windowedSQL + "start: 2026-01-01\n"
		covered = "2026-01-01..2026-01-10"
	)
	for _, c := range []struct{ name, definition, asked, window, traits string }{
		{"all that is covered", merge, "..", covered, "backfill_sql bounded whole replace"},
		{"rounded outward", merge, "2026-01-03 12:00..2026-01-05 00:01", "2026-01-03..2026-01-06", "backfill_sql bounded replace"},
		{"with no end", merge, "2026-01-03..", "2026-01-03..2026-01-10", "backfill_sql bounded replace"},
		{"with no start", merge, "..2026-01-03", "2026-01-01..2026-01-03", "backfill_sql bounded replace"},
		{"before the start", merge, "2025-12-01..2026-01-03", "2026-01-01..2026-01-03", "backfill_sql bounded replace range_not_covered"},
		{"wholly before it", merge, "2025-12-01..2025-12-03", "", "backfill_sql bounded replace range_not_covered"},
		{"up to the present at most", merge, "2026-01-08..2026-03-01", "2026-01-08..2026-01-21", "backfill_sql bounded replace"},
		{"from the last cut-off", merge + "retention: 4d", "..", "2026-01-05..2026-01-10", "backfill_sql bounded whole replace"},
		{"append, as far as it has settled", merge + "policy: append", "2026-01-03..2026-03-01", "2026-01-03..2026-01-06", "backfill_sql bounded replace"},
		{"plain SQL, whole", keyed + plainSQL, "..", "..2026-01-10", "backfill_sql whole replace short"},
		{"plain SQL, in part", keyed + plainSQL, "2026-01-03..2026-01-05", "2026-01-03..2026-01-05", "backfill_sql wrap bounded replace short"},
		{"full, of plain SQL", "policy: full\n" + derivedSQL, "..", "..2026-01-10", "backfill_sql whole replace all"},
		{"full, up to the last refresh's end", "policy: full\n" + windowedSQL, "..", "..2026-01-10", "backfill_sql bounded whole replace"},
		{"no time column", keyed + "backfill_sql: SELECT * FROM s WHERE {{ window \"t\" }}", "..", "..2026-01-10", "backfill_sql bounded whole replace all"},
	} {
		for _, kind := range []Kind{Verify, Repair} {
			a := newAPI(t, c.definition, table.Date)
			a.refresh("2026-01-09 08:00")
			before := a.coverage
			p := a.run(Request{Kind: kind, AsOf: at("2026-01-20 08:00"), Range: span(c.asked)})
			expect(t, c.name+", read", spanText(p.Ranges...), c.window)
			expect(t, c.name, traits(p), c.traits)
			expect(t, c.name+", kind", p.Kind, kind)
			expect(t, c.name+", coverage", a.coverage, before)
		}
	}
}

func TestARepairThatNobodyAskedForDeletesNoMoreThanARefresh(t *testing.T) {
	for definition, deletes := range map[string]bool{
		keyed: false, keyed + "policy: append\n": false, keyed + "policy: replace_window\n": true,
		"policy: append\nlookback: 3d\n": true, // a row without a key can only be replaced
	} {
		a := newAPI(t, definition+windowedSQL, table.Date)
		a.refresh("2026-01-09 08:00")
		expect(t, definition, a.run(Request{Kind: Repair, AsOf: at("2026-01-10"), Unasked: true}).Replace, deletes)
	}
}

func TestOnlyPlainSQLWarnsThatItIgnoresAGivenClock(t *testing.T) {
	for sql, want := range map[string]string{plainSQL: "incremental_sql as_of_ignored", windowedSQL: "backfill_sql bounded"} {
		a := newAPI(t, keyed+sql, table.Date)
		a.refresh("2026-01-09 08:00")
		expect(t, sql, traits(a.run(Request{Kind: Refresh, AsOf: at("2026-01-10"), AsOfGiven: true})), want)
	}
}

func TestForceLiftsTheShrinkGuard(t *testing.T) {
	a := newAPI(t, keyed+windowedSQL+"max_shrink: 0.2", table.Date)
	expect(t, "without", a.refresh("2026-01-09").MaxShrink, 0.2)
	expect(t, "with", a.run(Request{Kind: Refresh, AsOf: at("2026-01-10"), Force: true}).MaxShrink, 1)
}

func TestARequestThatCannotBePlannedIsRefusedByName(t *testing.T) {
	const untimed = "policy: full\nbackfill_sql: SELECT 1"
	now := at("2026-01-10")
	for _, c := range []struct {
		name, definition string
		loaded           bool
		request          Request
		code             fault.Code
		field            string
	}{
		{"a clock that goes back", keyed + windowedSQL, true, Request{Kind: Refresh, AsOf: at("2026-01-09 07:59")}, fault.BadRequest, "as_of"},
		{"a refresh of a range", keyed + windowedSQL, true, Request{Kind: Refresh, AsOf: now, Range: span("2026-01-01..")}, fault.BadRequest, "start"},
		{"an audit before the backfill", keyed + windowedSQL, false, Request{Kind: Verify, AsOf: now}, fault.NotReady, ""},
		{"a range with no time column", untimed, true, Request{Kind: Repair, AsOf: now, Range: span("..2026-01-05")}, fault.BadRequest, "start"},
		{"an empty range", keyed + windowedSQL, true, Request{Kind: Verify, AsOf: now, Range: span("2026-01-05..2026-01-05")}, fault.BadRequest, "start"},
	} {
		a := newAPI(t, c.definition, table.Date)
		if c.loaded {
			a.refresh("2026-01-09 08:00")
		}
		_, err := a.try(c.request)
		if why := fault.From(err); why == nil || why.Code != c.code || why.Details.Field != c.field || why.Hint == "" {
			t.Errorf("%s: got %#v, want %s at %q with a hint", c.name, why, c.code, c.field)
		}
	}
}
