package refresh

import (
	"strings"
	"testing"
)

func TestADerivedRefreshKeepsCountingABucketThatBeganBeforeItsWindow(t *testing.T) {
	bucket := func(grain, label string) string {
		return "primary_key: b\ntime_column: b\nlookback: 1d\ngrain: " + grain + "\n" + sql("SELECT CAST("+label+" AS DATE) AS b, sum(n) AS n FROM s GROUP BY 1")
	}
	const sunday = "date_trunc('week', day + 1) - INTERVAL 1 DAY"
	playAll(t, []scenario{
		{"a week from Sunday", bucket("week", sunday), []step{
			{"1 01-11 10", "refresh 01-15", "", "01-11 10"},
			{"1 01-11 10, 2 01-16 5", "refresh 01-16", "", "01-11 15"},
			{"", "refresh 01-22", "", ""},
			{"1 01-11 10, 2 01-16 5, 3 01-23 1", "refresh 01-23", "", "01-11 15, 01-18 1"}}},
		{"a year from February", bucket("month", "date_trunc('year', day - INTERVAL 1 MONTH) + INTERVAL 1 MONTH"), []step{
			{"1 03-11 10", "refresh 06-15", "", "02-01 10"},
			{"1 03-11 10, 2 06-16 5", "refresh 06-16", "", "02-01 15"}}},
		{"weeks that the source has summed", keyed + derived, []step{
			{"1 01-04 1, 2 01-11 1, 3 01-18 1, 4 01-25 1", "refresh 01-30", "", "1 01-04 1, 2 01-11 1, 3 01-18 1, 4 01-25 1"},
			{"1 01-04 9, 2 01-11 1, 3 01-18 1, 4 01-25 2", "refresh 01-31", "", "1 01-04 1, 2 01-11 1, 3 01-18 1, 4 01-25 2"}}},
	})
	for _, label := range []string{"day", "date_trunc('day', day)", "day + 1"} {
		h := newHarness(t, bucket("day", label))
		h.source = "1 01-02 1, 2 01-09 1"
		_, err := h.run("refresh 01-15")
		h.must(err)
		if result, err := h.run("refresh 01-16"); err != nil || !result.Narrowed.Window.Start.Equal(day("01-14")) {
			t.Errorf("days with gaps, as %s: the window is %v (%v)", label, result.Narrowed.Window, err)
		}
	}
}

func TestABackfillOfAllHistoryLoadsRowsWithNoTime(t *testing.T) {
	playAll(t, []scenario{
		{"and audits agree", keyed + windowed, []step{
			{"1 01-09 1, 2 - 2", "refresh 01-10", "null_time", "1 01-09 1, 2 - 2"},
			{"", "refresh 01-11", "", ""},
			{"", "verify 01-11", "drift:0/0/0 null_time", ""}}},
		{"but not those that would fail it", keyed + windowed, []step{
			{"1 - 9, 1 01-09 1, 2 - 2, 2 - 3, - - 4, 3 01-09 3, 3 - 9", "refresh 01-10", "null_time", "1 01-09 1, 3 01-09 3"},
			{"", "verify 01-11", "drift:0/0/0 null_time", ""}}},
		{"unless it has a start", keyed + windowed + "start: 2026-01-01\n", []step{{"1 01-09 1, 2 - 2", "refresh 01-10", "", "1 01-09 1"}}},
		{"an empty one says so", keyed + windowed, []step{{"", "refresh 01-10", "empty_backfill", ""}}},
	})
	h := newHarness(t, keyed+windowed)
	h.play(backfillThree)
	h.covers.NullTime = false // as an earlier release left it
	h.play(step{three + ", 4 - 4", "verify 01-10", "drift:0/0/0", ""})
}

func TestLookaheadKeepsFutureRowsUpToDate(t *testing.T) {
	h := newHarness(t, keyed+replace+windowed+"lookahead: all\n")
	h.play(step{"1 01-09 1, 2 02-01 2, 3 12-01 3", "refresh 01-10", "", "1 01-09 1, 2 02-01 2, 3 12-01 3"},
		step{"1 01-09 1, 2 02-02 2, 3 12-01 4", "verify 01-10 11-01..", "drift:0/0/1", ""},
		step{"", "refresh 01-11", "", "1 01-09 1, 2 02-02 2, 3 12-01 4"},
		step{"", "verify 01-11", "drift:0/0/0", ""})
	h.define(keyed + replace + windowed + "lookahead: 30d\n")
	h.play(step{"", "refresh 01-11", "", "1 01-09 1, 2 02-02 2"})
}

func TestARunSaysWhatItDidNotReadAndWhatItEmptied(t *testing.T) {
	playAll(t, []scenario{
		{"plain SQL that reads less than its lookback", keyed + derived + "incremental_sql: SELECT * FROM s WHERE day >= DATE '2026-01-10'\n", []step{
			backfillThree, {"", "refresh 01-10", "lookback_not_read", ""}, {"", "refresh 01-12", "", ""}}},
		{"a column that is gone", keyed + windowed, []step{
			{"1 01-09 1, 2 01-09 2, 3 01-10 3", "refresh 01-10", "", "1 01-09 1, 2 01-09 2, 3 01-10 3"},
			{"1 01-09 -, 2 01-09 2, 3 01-10 3", "refresh 01-10", "", "1 01-09 -, 2 01-09 2, 3 01-10 3"},
			{"1 01-09 -, 2 01-09 2, 3 01-10 -", "refresh 01-10", "column_emptied", "1 01-09 -, 2 01-09 2, 3 01-10 -"}}},
		{"a range outside the coverage", keyed + windowed + "start: 2026-01-01\n", []step{
			backfillThree, {"", "verify 01-10 03-01..03-02", "drift:0/0/0 range_not_covered", ""}}},
	})
}

func TestARebuildThatWouldDropRowsIsRefusedBeforeItsQuery(t *testing.T) {
	h := newHarness(t, keyed+sql("SELECT * FROM s WHERE day >= {{ sqlDate .Now }} - 9"))
	h.play(backfillThree, step{"", "rebuild 01-10", "", ""}, step{"", "rebuild 01-11", "error:shrink_guard", ""})
	if len(h.sent) != 1 || !strings.HasSuffix(h.sent[0].SQL, "LIMIT 1") {
		t.Errorf("it sent %v", h.sent)
	}
}

func TestISOTextInUpdatedColumnComparesAsAnInstant(t *testing.T) {
	h := newHarness(t, keyed+"updated_column: u\n"+sql(`SELECT id, day, ['2026-01-09T12:00:00+02:00', '2026-01-09T11:00:00Z', '2026-01-09 11:00:00.5'][n] AS u FROM s WHERE W(day" }}`))
	h.play(step{"1 01-09 1, 1 01-09 2, 2 01-09 3, 2 01-09 2", "refresh 01-10", "", "1 01-09 01-09T11:00:00Z, 2 01-09 01-09 11:00:00.5"})
}

func TestNestedFieldsMatchByName(t *testing.T) {
	h := newHarness(t, keyed+sql(`SELECT id, day, [{'a': n, 'b': 0}] AS x FROM s`)+
		`incremental_sql: "SELECT id, day, [{'b': 0, 'a': n}] AS x FROM s WHERE {{ window \"day\" }}"`+"\n")
	h.play(step{"1 01-09 1", "refresh 01-10", "", `1 01-09 [{"a":1,"b":0}]`}, step{"1 01-09 2", "refresh 01-10", "", `1 01-09 [{"a":2,"b":0}]`})
}
