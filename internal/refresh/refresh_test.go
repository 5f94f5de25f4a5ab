package refresh

import "testing"

const (
	keyed    = "primary_key: id\ntime_column: day\nlookback: 2d\n"
	windowed = "backfill_sql: SELECT * FROM s WHERE {{ window \"day\" }}\n"
	derived  = "backfill_sql: SELECT * FROM s\n"
	replace  = "policy: replace_window\n"
	three    = "1 01-01 1, 2 01-09 2, 3 01-10 3"
)

var backfillThree = step{three, "refresh 01-10", "", three}

func TestEachPolicyChangesOnlyWhatItMay(t *testing.T) {
	const edited = "1 01-01 9, 2 01-09 9, 4 01-11 4"
	playAll(t, []scenario{
		{"merge keeps deleted rows", keyed + windowed, []step{backfillThree,
			{edited, "refresh 01-11", "", "1 01-01 1, 2 01-09 9, 3 01-10 3, 4 01-11 4"}}},
		{"replace_window deletes within the window", keyed + replace + windowed, []step{backfillThree,
			{edited, "refresh 01-11", "", "1 01-01 1, 2 01-09 9, 4 01-11 4"}}},
		{"a derived refresh does the same", keyed + replace + derived, []step{backfillThree,
			{edited, "refresh 01-11", "", "1 01-01 1, 2 01-09 9, 4 01-11 4"}}},
		{"full replaces everything", "primary_key: id\npolicy: full\n" + derived, []step{backfillThree,
			{edited, "refresh 01-11", "", edited}}},
		{"append adds a period once it has settled", keyed + "policy: append\n" + windowed, []step{
			{three, "refresh 01-10", "", "1 01-01 1"},
			{"", "refresh 01-12", "", "1 01-01 1, 2 01-09 2"}}},
		{"retention drops old rows", keyed + "retention: 10d\n" + windowed, []step{backfillThree,
			{"", "refresh 01-12", "", "2 01-09 2, 3 01-10 3"}}},
		{"rows without a key keep their numbers while they are the same", "policy: full\nbackfill_sql: SELECT n FROM s ORDER BY id\n", []step{
			{"1 01-01 5, 2 01-01 6", "refresh 01-10", "", "1 5, 2 6"},
			{"2 01-01 5, 1 01-01 6", "refresh 01-11", "", ""},
			{"1 01-01 6, 2 01-01 7", "repair 01-11", "drift:1/1/0", "2 6, 3 7"}}},
		{"the latest entry of a change log wins", keyed + "updated_column: n\n" + windowed, []step{
			{"1 01-01 1, 1 01-09 2", "refresh 01-10", "", "1 01-09 2"},
			{"", "repair 01-10 01-01..01-02", "drift:0/0/0", ""}}},
	})
}

func TestAuditsReportDriftAndOnlyARepairMendsIt(t *testing.T) {
	const drifted = "1 01-01 9, 3 01-10 3, 4 01-02 4"
	playAll(t, []scenario{
		{"whole", keyed + windowed, []step{backfillThree,
			{drifted, "verify 01-10", "drift:1/1/1", ""},
			{"", "repair 01-10", "drift:1/1/1", drifted},
			{"", "verify 01-10", "drift:0/0/0", ""}}},
		{"a range", keyed + windowed, []step{backfillThree,
			{drifted, "repair 01-10 01-02..01-03", "drift:1/0/0", three + ", 4 01-02 4"}}},
		{"rounding is no drift", keyed + "backfill_sql: SELECT id, day, 1 + n * 1e-15 AS x FROM s WHERE {{ window \"day\" }}\n", []step{
			{"1 01-01 0", "refresh 01-10", "", "1 01-01 1"},
			{"1 01-01 1", "repair 01-10", "drift:0/0/0", ""}}},
	})
}

func TestABadResultChangesNothing(t *testing.T) {
	playAll(t, []scenario{
		{"a duplicate key", keyed + windowed, []step{backfillThree, {three + ", 3 01-11 4", "refresh 01-11", "error:duplicate_key", ""}}},
		{"a NULL key", keyed + windowed, []step{backfillThree, {three + ", - 01-11 4", "refresh 01-11", "error:null_key", ""}}},
		{"an emptied window", keyed + replace + windowed, []step{backfillThree, {"1 01-01 1", "refresh 01-11", "error:shrink_guard", ""}}},
		{"part of a month", keyed + "backfill_sql: SELECT 1 AS id, date_trunc('month', day)::DATE AS day FROM s WHERE {{ window \"day\" }} GROUP BY 2\n", []step{
			{three, "refresh 01-10", "", "1 01-01"},
			{"", "refresh 01-11", "error:outside_window", ""}}},
	})
}

func TestAProbeNarrowsARefreshToThePeriodsThatChanged(t *testing.T) {
	h := newHarness(t, keyed+windowed+"probe_lookback: 30d\nprobe_sql: SELECT day, sum(n) FROM s WHERE {{ window \"day\" }} GROUP BY 1\n")
	h.play(backfillThree, step{"1 01-01 9, 2 01-09 2, 3 01-10 3", "refresh 01-10", "", "1 01-01 9, 2 01-09 2, 3 01-10 3"})
	if fetch := h.sent[1].Window; !fetch.Start.Equal(day("01-01")) || !fetch.End.Equal(day("01-02")) {
		t.Errorf("it fetched %v, and only 1 January had changed", fetch)
	}
}
