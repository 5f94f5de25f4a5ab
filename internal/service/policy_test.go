//go:build cgo

package service_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"tideline/internal/api"
	"tideline/internal/fault"
)

const (
	createOrders = "CREATE TABLE orders (id INTEGER, day DATE, amount INTEGER) WITH (partitioning = ARRAY['day'])"
	someOrders   = "INSERT INTO orders VALUES (1, DATE '2026-03-01', 10), (2, DATE '2026-03-19', 20), (3, DATE '2026-03-20', 30), (4, DATE '2026-03-20', 40)"
	orders       = `primary_key: id | time_column: day | policy: replace_window | start: 2026-03-01 | lookback: 2d | backfill_sql: SELECT * FROM orders WHERE {{ window "day" }}`
)

func TestReplaceWindowDeletesAndAMovedRowIsCountedOnce(t *testing.T) {
	onBothEngines(t, func(w *world) {
		w.exec(createOrders, someOrders)
		w.put("t", orders)
		w.refresh("t", march(20))
		w.exec("UPDATE orders SET day = DATE '2026-03-21' WHERE id = 1", "DELETE FROM orders WHERE id = 3")
		w.wantCounts(w.refresh("t", march(21)), api.Counts{Read: 3, Updated: 1, Deleted: 1, Unchanged: 2})
		w.wantSource("t", "SELECT * FROM orders")
		w.wantRows("t?day=lt.2026-03-19", "")
	})
}

func TestAnEmptySourceErasesNothingUnlessForced(t *testing.T) {
	w := onDuckDB(t)
	w.exec(createOrders, someOrders)
	w.put("t", orders)
	w.put("merged", strings.Replace(orders, "replace_window", "merge", 1))
	w.refresh("t", march(20))
	w.refresh("merged", march(20))
	w.exec("DELETE FROM orders WHERE id > 1")
	w.wantWarnings(w.refresh("merged", march(21)).Warnings, "empty_window")
	w.fails("t", march(21), fault.ShrinkGuard, "from 3 rows to 0", "force")
	w.wantRows("t?select=id", "1 2 3 4")
	w.wantCounts(w.run("t", api.RunRequest{AsOf: march(21), Force: true}), api.Counts{Deleted: 3})
	w.wantRows("t?select=id", "1")
}

func TestVerifyFindsWhatCameTooLateAndRepairMendsItsRange(t *testing.T) {
	onBothEngines(t, func(w *world) {
		w.exec(createSales, sell(1, 1, 3, 3, 5, 5, 12, 12, 25, 25))
		w.put("t", dailySales)
		w.refresh("t", march(25))
		w.exec(sell(2, 2), "DELETE FROM sales WHERE amount = 3", "UPDATE sales SET amount = -amount WHERE amount IN (5, 12)")
		before := w.rows("t")
		found := w.run("t", api.RunRequest{Kind: "verify"})
		w.wantDrift(found, 1, 1, 2)
		same(w, "the first period with drift", found.Drift.Periods[0], api.Change{Period: time.Date(2026, 3, 2, 0, 0, 0, 0, time.UTC), Missing: 1})
		same(w, "a sample", string(found.Drift.Samples[2].Cached)+string(found.Drift.Samples[2].Source), `{"day":"2026-03-05","total":5}{"day":"2026-03-05","total":-5}`)
		w.wantRows("t", before)
		same(w, "the drift shown", w.get("t").DriftRows, 4)

		mended := w.run("t", api.RunRequest{Kind: "repair", Start: "2026-03-01", End: "2026-03-11T00:00:01Z"})
		w.wantCounts(mended, api.Counts{Read: 3, Inserted: 1, Updated: 1, Deleted: 1, Unchanged: 1})
		same(w, "the drift left", w.get("t").DriftRows, 1)
		w.run("t", api.RunRequest{Kind: "repair"})
		w.wantSource("t", salesByDay)
		same(w, "the day covered", w.get("t").CoveredThrough.Day(), 25)
	})
}

func TestRoundingAndIgnoredColumnsAreNoDrift(t *testing.T) {
	w := onDuckDB(t)
	w.exec("CREATE TABLE m AS SELECT 1 AS id, 1e6::DOUBLE AS x")
	w.put("t", "primary_key: id | policy: full | ignore_columns: [loaded] | backfill_sql: SELECT id, x, random() AS loaded FROM m")
	w.refresh("t", "")
	w.wantCounts(w.refresh("t", ""), api.Counts{Read: 1, Unchanged: 1})
	w.exec("UPDATE m SET x = x + 1e-4")
	w.wantDrift(w.run("t", api.RunRequest{Kind: "verify"}), 0, 0, 0)
	w.exec("UPDATE m SET x = x + 1e-2")
	w.wantDrift(w.run("t", api.RunRequest{Kind: "verify"}), 0, 0, 1)
}

func TestAppendTakesEachSettledPeriodOnceAndIsAuditedAsAMultiset(t *testing.T) {
	w := onDuckDB(t)
	w.exec(createSales, sell(1, 7, 1, 7, 2, 8, 3, 9))
	w.put("t", `policy: append | time_column: day | start: 2026-03-01 | lookback: 1d | backfill_sql: SELECT * FROM sales WHERE {{ window "day" }}`)
	w.refresh("t", march(3))
	w.wantRows("t", "1,2026-03-01,7 2,2026-03-01,7")
	same(w, "the queries of a run with nothing to add", len(w.refresh("t", march(3)).Queries), 0)
	w.exec(sell(2, 6))
	w.wantCounts(w.refresh("t", march(4)), api.Counts{Read: 2, Inserted: 2})
	w.exec(sell(1, 7), "DELETE FROM sales WHERE amount = 8")
	w.wantDrift(w.run("t", api.RunRequest{Kind: "repair", End: "2026-03-30"}), 1, 1, 0)
	w.refresh("t", march(5))
	w.wantRows("t?select=amount&order=amount", "6 7 7 7 9")
}

func TestFullKeepsTheLastLoadAndIgnoresTheOrderOfRows(t *testing.T) {
	w := onDuckDB(t)
	w.exec(createSales, sell(1, 1, 2, 2, 3, 3, 4, 4, 5, 5, 6, 6))
	w.put("keyed", "policy: full | primary_key: day | backfill_sql: SELECT * FROM sales")
	w.put("numbered", "policy: full | backfill_sql: SELECT * FROM sales ORDER BY random()")
	w.refresh("keyed", "")
	first := w.refresh("numbered", "")
	same(w, "the version", w.refresh("numbered", "").Version, first.Version)
	w.exec("DELETE FROM sales WHERE amount < 3", "UPDATE sales SET amount = 0 WHERE amount = 3", sell(9, 9))
	w.wantCounts(w.refresh("keyed", ""), api.Counts{Read: 5, Inserted: 1, Updated: 1, Deleted: 2, Unchanged: 3})
	w.refresh("numbered", "")
	w.wantRows("numbered?select=amount&order=amount", "0 4 5 6 9")
	w.wantRows("numbered?select=_id", "1 2 3 4 5")
}

func TestInAChangeLogOldEntriesNeitherRollAKeyBackNorReviveIt(t *testing.T) {
	w := onDuckDB(t)
	entry := func(id int, state string, day int) string {
		return fmt.Sprintf("INSERT INTO log VALUES (%d, '%s', '2026-03-%02d 08:00', %t)", id, state, day, state == "gone")
	}
	w.exec("CREATE TABLE log (id INTEGER, state VARCHAR, changed TIMESTAMP, gone BOOLEAN)", entry(1, "open", 1), entry(2, "open", 1), entry(3, "open", 1))
	w.put("t", `primary_key: id | time_column: changed | updated_column: changed | deleted_column: gone | start: 2026-03-01 | lookback: 1d | backfill_sql: SELECT * FROM log WHERE {{ window "changed" }}`)
	w.refresh("t", march(1))
	w.exec(entry(1, "shut", 6), entry(1, "shut", 6), entry(1, "held", 5), entry(2, "gone", 6))
	w.wantCounts(w.refresh("t", march(6)), api.Counts{Read: 7, Updated: 1, Deleted: 1, Unchanged: 1})
	w.restart()
	w.wantDrift(w.run("t", api.RunRequest{Kind: "repair", End: "2026-03-02"}), 0, 0, 0)
	w.wantRows("t?select=id,state", "1,shut 3,open")
	same(w, "the row count", w.get("t").RowCount, 2)
	w.exec(entry(1, "rival", 6))
	w.fails("t", march(7), fault.DuplicateKey, "same value in updated_column")
}

const probed = orders + ` | probe_sql: SELECT day, sum(amount), count(*) FROM orders WHERE {{ window "day" }} GROUP BY 1`

// fetches lists the days of March that a run's fetches began and ended on.
func fetches(run api.Run) string {
	var ranges []string
	for _, q := range run.Queries {
		if q.Purpose == api.Fetch {
			ranges = append(ranges, fmt.Sprintf("%d-%d", q.Window.Start.UTC().Day(), q.Window.End.UTC().Day()))
		}
	}
	return strings.Join(ranges, " ")
}

func TestAProbeFetchesOnlyThePeriodsThatChanged(t *testing.T) {
	onBothEngines(t, func(w *world) {
		w.exec(createOrders, someOrders)
		w.put("t", probed+" | probe_lookback: 1y")
		w.refresh("t", march(20))
		same(w, "the fetches when nothing changed", fetches(w.refresh("t", march(20))), "")
		w.exec("DELETE FROM orders WHERE id = 1", "UPDATE orders SET amount = 0 WHERE id = 2", "INSERT INTO orders VALUES (5, DATE '2026-03-18', 50)")
		same(w, "the fetches", fetches(w.refresh("t", march(20))), "1-2 18-20")
		w.wantSource("t", "SELECT * FROM orders")
	})
}

func TestProbeValuesAreStoredOnlyWithTheirRows(t *testing.T) {
	if testing.Short() {
		t.Skip("slow")
	}
	w := onDuckDB(t)
	w.exec(createOrders, someOrders)
	w.put("t", probed)
	w.refresh("t", march(20))
	w.exec("DELETE FROM orders WHERE id > 2")
	w.fails("t", march(20), fault.ShrinkGuard)
	w.fails("t", march(20), fault.ShrinkGuard)

	// A repair reads a state that the source then leaves, back to the one last probed.
	w.run("t", api.RunRequest{Kind: "repair"})
	w.exec("DELETE FROM orders", someOrders)
	same(w, "the fetches", fetches(w.refresh("t", march(20))), "20-21")
	w.wantSource("t", "SELECT * FROM orders")
}

func TestAProbeThatIsCoarserThanTheGrainMissesNothing(t *testing.T) {
	w := onDuckDB(t)
	w.exec(createOrders, someOrders)
	w.put("t", orders+` | probe_sql: SELECT date_trunc('month', day), sum(amount) FROM orders WHERE {{ window "day" }} GROUP BY 1`)
	w.refresh("t", march(20))
	w.exec("UPDATE orders SET amount = 0 WHERE id = 4")
	w.wantWarnings(w.refresh("t", march(20)).Warnings, "probe_incomplete")
	w.wantSource("t", "SELECT * FROM orders")
}

func TestRetentionDropsOldRowsPastTheGuardAndNoRunBringsThemBack(t *testing.T) {
	w := onDuckDB(t)
	w.exec(createSales, sell(1, 1, 2, 2, 3, 3, 4, 4, 9, 9))
	w.put("t", dailySales+" | retention: 1w")
	w.refresh("t", march(9))
	w.wantRows("t?select=total", "2 3 4 9")
	w.wantCounts(w.refresh("t", march(14)), api.Counts{Read: 1, Deleted: 3, Unchanged: 1})
	repair := w.run("t", api.RunRequest{Kind: "repair", Start: "2026-03-01"})
	w.wantDrift(repair, 0, 0, 0)
	w.wantWarnings(repair.Warnings, "range_not_covered")
	w.wantRows("t?select=total", "9")
	w.refused(w.putError("t", dailySales+" | retention: 2w"), fault.RebuildRequired, "retention")
}
