//go:build cgo

package service_test

import (
	"strings"
	"testing"

	"tideline/internal/api"
	"tideline/internal/engine/trino/trinotest"
	"tideline/internal/fault"
)

func TestOnTrinoTheCacheEqualsAFullRefreshAndTheCostIsTrinosOwn(t *testing.T) {
	w := onTrino(t)
	w.exec(createSales, "INSERT INTO sales SELECT date_add('day', n % 20, DATE '2026-03-01'), n FROM UNNEST(sequence(1, 4000)) t(n)")
	w.put("t", dailySales)
	backfill := w.refresh("t", march(20))
	w.exec(sell(19, 7, 21, 9), "UPDATE sales SET amount = amount + 1 WHERE day = DATE '2026-03-18'")
	incremental := w.refresh("t", march(21))
	w.wantCounts(incremental, api.Counts{Read: 4, Inserted: 1, Updated: 2, Unchanged: 1})
	w.wantSource("t", salesByDay)
	for _, run := range []api.Run{backfill, incremental} {
		byPurpose := map[api.Purpose]float64{}
		for _, q := range run.Queries {
			theirs := trinotest.Figures(t, q.EngineID)
			byPurpose[q.Purpose] += float64(theirs.Bytes + theirs.Rows)
		}
		same(w, "the CU of the "+string(run.Kind), run.Cost.CU, byPurpose[api.Fetch]+byPurpose[api.Check])
		same(w, "the CU of its checks", run.CheckCU, byPurpose[api.Check])
	}
	if part, whole := incremental.Cost.CU-incremental.CheckCU, backfill.Cost.CU-backfill.CheckCU; part <= 0 || part > whole/2 {
		t.Errorf("4 days cost %v CU and 20 cost %v", part, whole)
	}
}

func TestTwoPlainSQLsMergeByKeyAndSurviveARestart(t *testing.T) {
	w := onDuckDB(t)
	w.exec(createSales, sell(1, 4, 14, 5, 15, 6))
	w.put("t", "primary_key: day | lookback: 2d | backfill_sql: "+salesByDay+"; | incremental_sql: SELECT day, sum(amount) AS total FROM sales WHERE day > DATE '2026-03-13' GROUP BY 1 -- new")
	_, err := w.Rows(boss, "t")
	w.refused(err, fault.NotReady, "refresh")
	same(w, "the first run", w.refresh("t", march(15)).Kind, api.Backfill)
	w.exec(sell(1, 100, 15, 1, 16, 8))
	run := w.refresh("t", march(16))
	w.wantCounts(run, api.Counts{Read: 3, Inserted: 1, Updated: 1, Unchanged: 1})
	w.wantWarnings(run.Warnings, "as_of_ignored")
	w.restart()
	w.wantRows("t", "2026-03-01,4 2026-03-14,5 2026-03-15,7 2026-03-16,8")
	same(w, "the version after a refresh that changes nothing", w.refresh("t", march(16)).Version, run.Version)
}

func TestAnOutageWidensTheWindow(t *testing.T) {
	onBothEngines(t, func(w *world) {
		w.exec(createSales, sell(2, 1, 6, 2))
		w.put("t", dailySales)
		w.wantWindow(w.refresh("t", march(6)), "2026-03-01T00:00:00Z", "2026-03-07T00:00:00Z")
		w.exec(sell(4, 3, 6, 4, 11, 5, 25, 6))
		w.wantWindow(w.refresh("t", march(25)), "2026-03-04T00:00:00Z", "2026-03-26T00:00:00Z")
		w.wantSource("t", salesByDay)
	})
}

func TestTheOpenDayIsReadAgainWithNoLookback(t *testing.T) {
	w := onDuckDB(t)
	w.exec(createSales, sell(3, 1))
	w.put("t", strings.Replace(dailySales, "2d", "0", 1))
	w.refresh("t", "2026-03-03T23:59:00Z")
	w.exec(sell(3, 1, 4, 1))
	w.refresh("t", "2026-03-05T00:00:00Z")
	w.wantSource("t", salesByDay)
}

func TestARunRefusesAClockOrRangeThatMakesNoSense(t *testing.T) {
	w := onDuckDB(t)
	w.exec(createSales, sell(3, 1))
	w.put("t", dailySales)
	_, err := w.StartRun(boss, "t", api.RunRequest{Kind: "verify"})
	w.refused(err, fault.NotReady)
	w.refresh("t", march(5))
	for word, request := range map[string]api.RunRequest{
		"before the last": {AsOf: march(4)},
		"future":          {AsOf: "2999-01-01"},
		"not a time":      {AsOf: "yesterday"},
		`"verify"`:        {Kind: "verfy"},
		"takes no start":  {Start: "2026-03-01"},
		"not before end":  {Kind: "repair", Start: "2026-03-04", End: "2026-03-04"},
	} {
		_, err := w.StartRun(boss, "t", request)
		w.refused(err, fault.BadRequest, word)
	}
	same(w, "the runs recorded", len(w.history("t")), 1)
}

func TestTheBackfillClosesTheGapOfPlainSQLOrSaysThatItCouldNot(t *testing.T) {
	w := onDuckDB(t)
	const recent = "SELECT day, sum(amount) AS total FROM sales WHERE day > (SELECT max(day) FROM sales) - "
	w.exec(createSales, sell(1, 1, 2, 2))
	w.put("t", "primary_key: day | time_column: day | lookback: 1d | backfill_sql: "+recent+"10 GROUP BY 1 | incremental_sql: "+recent+"2 GROUP BY 1")
	w.refresh("t", march(2))
	w.exec(sell(2, 1, 4, 4, 8, 8))
	w.wantWarnings(w.refresh("t", march(8)).Warnings, "as_of_ignored gap_closed_by_backfill")
	w.wantSource("t", salesByDay)

	w.exec(sell(10, 1, 25, 5, 30, 6))
	w.wantWarnings(w.refresh("t", march(30)).Warnings, "as_of_ignored gap_closed_by_backfill gap_not_closed")
	const kept = "2026-03-01,1 2026-03-02,3 2026-03-04,4 2026-03-08,8 2026-03-25,5 2026-03-30,6"
	w.wantRows("t", kept)

	// The SQL no longer reaches the old rows, which is no reason to think them gone.
	w.wantDrift(w.run("t", api.RunRequest{Kind: "repair"}), 0, 0, 0)
	w.failed(w.start("t", api.RunRequest{Kind: "rebuild"}), fault.ShrinkGuard, "4 rows", "force")
	w.wantRows("t", kept)
	w.run("t", api.RunRequest{Kind: "rebuild", Force: true})
	w.wantRows("t", "2026-03-25,5 2026-03-30,6")
}

func TestADerivedIncrementalKeepsARunningTotalWhole(t *testing.T) {
	onBothEngines(t, func(w *world) {
		const running = "SELECT day, sum(sum(amount)) OVER (ORDER BY day) AS so_far FROM sales GROUP BY day"
		w.exec(createSales, sell(1, 1, 7, 10))
		w.put("t", "primary_key: day | time_column: day | lookback: 1d | backfill_sql: "+running+" ORDER BY 1;")
		w.refresh("t", march(7))
		w.exec(sell(8, 100))
		w.wantCounts(w.refresh("t", march(8)), api.Counts{Read: 2, Inserted: 1, Unchanged: 1})
		w.wantSource("t", running)
	})
}

func TestADerivedIncrementalDeletesAtTheEdgeOfItsWindow(t *testing.T) {
	w := onDuckDB(t)
	w.exec(createSales, sell(1, 1, 8, 2, 9, 3, 10, 4))
	w.put("t", "primary_key: day | time_column: day | lookback: 2d | policy: replace_window | backfill_sql: "+salesByDay)
	w.refresh("t", march(10))
	w.exec("DELETE FROM sales WHERE amount = 2")
	w.refresh("t", march(10))
	w.wantSource("t", salesByDay)
}

func TestColumnsMatchByNameAndFamily(t *testing.T) {
	onBothEngines(t, func(w *world) {
		const backfill = "primary_key: ID | lookback: 1d | backfill_sql: SELECT 1 AS id, CAST(1.5 AS DECIMAL(4,2)) AS price, CAST('a' AS VARCHAR(3)) AS tag | incremental_sql: "
		w.put("t", backfill+`SELECT CAST('bcde' AS VARCHAR) AS "TAG", CAST(1.125 AS DECIMAL(9,3)) AS price, CAST(1 AS BIGINT) AS "Id"`)
		w.refresh("t", "")
		w.wantRows("t", "1,1.50,a")
		w.refresh("t", "")
		w.wantRows("t", "1,1.125,bcde")
		err := w.putError("other", backfill+"SELECT 1 AS id, 'free' AS price, 2 AS colour")
		w.refused(err, fault.SchemaMismatch)
		d := fault.From(err).Details
		same(w, "missing, extra and retyped", [3]string{d.Missing[0], d.Extra[0], d.Retyped[0]}, [3]string{"tag", "colour", "price"})
		_, err = w.Get(boss, "other")
		w.refused(err, fault.NotFound)
	})
}

func TestABadResultChangesNothing(t *testing.T) {
	w := onDuckDB(t)
	w.exec("CREATE TABLE items (id VARCHAR, note VARCHAR)", "INSERT INTO items VALUES ('a', 'old'), ('b', 'old')")
	w.put("t", "primary_key: id | lookback: 9d | backfill_sql: SELECT * FROM items | incremental_sql: SELECT * FROM items")
	w.refresh("t", march(1))
	for _, bad := range []struct {
		change string
		code   fault.Code
		word   string
	}{
		{"INSERT INTO items VALUES (NULL, 'orphan')", fault.NullKey, "orphan"},
		{"INSERT INTO items VALUES ('twin', 'x'), ('twin', 'x')", fault.DuplicateKey, "id=twin"},
		{"INSERT INTO items VALUES (repeat('k', 4097), 'x')", fault.TooLarge, "4 KiB"},
		{"INSERT INTO items VALUES ('big', repeat('x', 4200000))", fault.TooLarge, "4 MiB"},
		{"ALTER TABLE items ADD COLUMN weight INTEGER", fault.SchemaMismatch, "weight"},
		{"DROP TABLE items", fault.SQLError, "items"},
	} {
		w.exec("DELETE FROM items", "INSERT INTO items (id, note) VALUES ('a', 'new')", bad.change)
		same(w, "whether the cost is unknown", w.fails("t", march(2), bad.code, bad.word).Cost.Unknown, false)
		w.wantRows("t", "a,old b,old")
		shown := w.get("t")
		same(w, "the day covered", shown.CoveredThrough.Day(), 1)
		same(w, "stale", shown.Stale, true)
	}
}

func TestHalfAMonthNeverOverwritesAWholeOne(t *testing.T) {
	onBothEngines(t, func(w *world) {
		const monthly = `primary_key: month | time_column: month | start: 2026-03-01 | lookback: 2d | backfill_sql: SELECT CAST(date_trunc('month', day) AS DATE) AS month, sum(amount) AS total FROM sales WHERE {{ window "day" }} GROUP BY 1`
		w.exec(createSales, sell(2, 50, 17, 2))
		w.put("t", monthly)
		w.refresh("t", march(17))
		w.fails("t", march(18), fault.OutsideWindow, "grain")
		w.wantRows("t", "2026-03-01,52")
		w.put("t", monthly+" | grain: month", false)
		w.wantWindow(w.refresh("t", march(18)), "2026-03-01T00:00:00Z", "2026-04-01T00:00:00Z")
		w.wantRows("t", "2026-03-01,52")
	})
}

func TestRowsFromTheFutureWaitForTheirWindow(t *testing.T) {
	w := onDuckDB(t)
	w.exec(createSales, sell(2, 1, 9, 2))
	w.put("t", "primary_key: day | time_column: day | lookback: 0 | backfill_sql: SELECT * FROM sales WHERE day >= {{ sqlDate .Start }}")
	w.wantWarnings(w.refresh("t", march(3)).Warnings, "future_rows")
	w.wantRows("t", "2026-03-02,1")
	w.wantWarnings(w.refresh("t", march(9)).Warnings, "")
	w.wantRows("t", "2026-03-02,1 2026-03-09,2")
}

func TestDaysFollowTheZoneAcrossAChangeOfClocks(t *testing.T) {
	onBothEngines(t, func(w *world) {
		at := func(instant string) string { return "(CAST('" + instant + "+00:00' AS TIMESTAMP WITH TIME ZONE))" }
		w.exec("CREATE TABLE hits (seen TIMESTAMP(6) WITH TIME ZONE)", "INSERT INTO hits VALUES "+at("2026-03-28 22:59:59")+", "+at("2026-03-28 23:00:00"))
		w.put("t", `primary_key: day | time_column: day | timezone: Europe/Berlin | policy: replace_window | start: 2026-03-27 | lookback: 0 | backfill_sql: SELECT CAST(seen AT TIME ZONE 'Europe/Berlin' AS DATE) AS day, count(*) AS n FROM hits WHERE {{ window "seen" }} GROUP BY 1`)
		w.refresh("t", "2026-03-29T21:00:00Z")
		w.exec("INSERT INTO hits VALUES " + at("2026-03-29 21:59:59") + ", " + at("2026-03-29 22:00:00"))
		w.wantWindow(w.refresh("t", march(30)), "2026-03-28T23:00:00Z", "2026-03-30T22:00:00Z")
		w.wantRows("t", "2026-03-28,1 2026-03-29,2 2026-03-30,1")
	})
}

func TestAWallTimeInTheRepeatedHourIsNeverMissed(t *testing.T) {
	onBothEngines(t, func(w *world) {
		w.exec("CREATE TABLE hits (id INTEGER, seen TIMESTAMP(6))", "INSERT INTO hits VALUES (1, TIMESTAMP '2025-11-02 01:10:00')")
		w.put("t", `primary_key: id | time_column: seen | grain: hour | timezone: America/New_York | policy: replace_window | lookback: 0 | backfill_sql: SELECT * FROM hits WHERE {{ window "seen" }}`)
		w.refresh("t", "2025-11-02T05:30:00Z")
		w.refresh("t", "2025-11-02T06:20:00Z")
		w.exec("INSERT INTO hits VALUES (2, TIMESTAMP '2025-11-02 01:40:00')")
		w.refresh("t", "2025-11-02T07:30:00Z")
		w.wantRows("t?select=id", "1 2")
	})
}

func TestTimeColumnsOfTextAndIntegers(t *testing.T) {
	onBothEngines(t, func(w *world) {
		w.exec("CREATE TABLE log (id INTEGER, iso VARCHAR, ymd INTEGER, secs BIGINT, ms BIGINT)",
			"INSERT INTO log VALUES (1, '2026-03-01', 20260301, 1772323200, 1772323200000), (2, '2026-03-09 23:59:59', 20260309, 1773100799, 1773100799999), (3, '2026-03-10T00:00:00', 20260310, 1773100800, 1773100800000)")
		formats := map[string]string{"iso": "", "ymd": "", "secs": " | time_format: seconds", "ms": " | time_format: millis"}
		for column, format := range formats {
			w.put(column, "primary_key: id | lookback: 1d | backfill_sql: SELECT * FROM log | time_column: "+column+format)
			w.refresh(column, march(11))
			w.wantCounts(w.refresh(column, march(11)), api.Counts{Read: 1, Unchanged: 1})
		}
	})
}

func TestTextThatDoesNotSortAsItsTimeIsStillRefreshed(t *testing.T) {
	onBothEngines(t, func(w *world) {
		w.exec("CREATE TABLE log (id INTEGER, month VARCHAR, zoned VARCHAR, v INTEGER)",
			"INSERT INTO log VALUES (1, '2026-02', '2026-03-09T02:00:00Z', 0), (2, '2026-03', '2026-03-08T23:00:00-08:00', 0), (3, '2026-03', '2026-03-10T02:00:00Z', 0)")
		const derived = "primary_key: id | policy: replace_window | lookback: 0 | timezone: America/New_York | backfill_sql: SELECT * FROM log | time_column: "
		w.put("month", derived+"month | grain: month")
		w.put("zoned", derived+"zoned")
		w.refresh("month", march(9))
		w.refresh("zoned", march(9))
		w.exec("UPDATE log SET v = 1")
		for _, name := range []string{"month", "zoned"} {
			w.refresh(name, march(9))
			w.wantRows(name+"?select=v", "0 1 1")
		}
	})
}
