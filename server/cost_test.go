//go:build cgo

package server_test

import (
	"encoding/csv"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"tideline/costing"
	"tideline/internal/api"
	"tideline/internal/apptest"
	"tideline/internal/config"
)

const salesByDay = `primary_key: day
time_column: day
start: 2026-01-01
backfill_sql: SELECT day, sum(amount) AS total FROM sales WHERE {{ window "day" }} GROUP BY 1
`

func writeSales(s *apptest.Server, rows ...string) {
	s.WriteFile("sales.csv", append([]string{"day,amount"}, rows...)...)
}

// backfillSales registers the API t and loads it at noon on 10 January.
// It has no window checks, so that each run is one query.
func backfillSales(s *apptest.Server, fields string) *apptest.Reply {
	writeSales(s, "2026-01-05,1", "2026-01-06,1", "2026-01-10,1")
	s.Call("PUT /v1/apis/t?run=false", salesByDay+"check_windows: false\n"+fields).Want(201)
	return s.Refresh("t", `{"as_of": "2026-01-10T12:00:00Z"}`)
}

func wantFields(t *testing.T, r *apptest.Reply, pathsAndValues ...string) {
	t.Helper()
	for pair := range slices.Chunk(pathsAndValues, 2) {
		if got := r.Field(pair[0]); got != pair[1] {
			t.Errorf("%s is %s, want %s, in %.1500s", pair[0], got, pair[1], r.Body)
		}
	}
}

func costReport(c apptest.Client, path string) (report costing.Report) {
	c.Call("GET "+path, "").Want(200).Decode(&report)
	return report
}

func warnsOf(r *apptest.Reply, code string) bool {
	return strings.Contains(r.Field("warnings"), `"`+code+`"`)
}

func TestTheReportCountsEveryQueryAndOutlastsHistoryAndDeletion(t *testing.T) {
	s := apptest.Start(t, func(c *config.Config) { c.KeepRuns = 1 })
	s.Call("PUT /v1/apis/idle?run=false", "policy: full\nbackfill_sql: SELECT 1 AS n").Want(201)
	wantFields(t, s.Call("GET /v1/apis/idle/cost", ""), "backfill_cu", "null", "last_saving", "null", "saving", "null", "baseline", "null", "spent_cu", "0")

	var spent float64
	cu := func(r *apptest.Reply) float64 {
		var run api.Run
		r.Decode(&run)
		spent += run.Cost.CU
		return run.Cost.CU
	}
	first := cu(backfillSales(s, "lookback: 2d\nschedule: 0 3 * * *"))
	refresh := s.Refresh("t", `{"as_of": "2026-01-11T12:00:00Z"}`)
	if cu(refresh); !warnsOf(refresh, "not_cheaper") {
		t.Errorf("a CSV file is read whole, yet the warnings are %s", refresh.Field("warnings"))
	}
	writeSales(s, "2026-01-05,1", "2026-01-05,7", "2026-01-06,1", "2026-01-10,1")
	audit := cu(s.Refresh("t", `{"kind": "verify"}`))
	writeSales(s)
	failed := s.Call("POST /v1/apis/t/runs?wait=true", `{"kind": "repair"}`)
	wantFields(t, failed, "status", "failed")
	cu(failed)

	s.Restart()
	r := costReport(s.Client, "/v1/apis/t/cost")
	if r.SpentCU != spent || r.FullRefreshCU != 2*first || r.SavedCU >= 0 || *r.BackfillCU != first || r.Queries != 4 {
		t.Errorf("spent %v with a backfill of %v, but the report is %+v", spent, first, r)
	}
	if r.Baseline.CU != audit || audit == first || r.Baseline.Kind != "verify" || r.Projection.Refreshes != 30 {
		t.Errorf("baseline %+v, projection %+v", r.Baseline, r.Projection)
	}
	wantFields(t, s.Call("GET /v1/apis/t/ledger", ""), "data.1.purpose", "audit", "data.3.purpose", "refresh")
	metrics := string(s.Call("GET /metrics", "").Body)
	for _, line := range []string{
		fmt.Sprintf(`tideline_cu_spent_total{api="t"} %v`, spent), `tideline_drift_rows{api="t"} 1`,
		`tideline_runs_total{api="t",kind="repair",status="failed"} 1`,
	} {
		if !strings.Contains(metrics, line+"\n") {
			t.Errorf("the metrics lack %s", line)
		}
	}

	s.Call("DELETE /v1/apis/t", "").Want(204)
	again := cu(backfillSales(s, "lookback: 2d"))
	if one, all := costReport(s.Client, "/v1/apis/t/cost"), costReport(s.Client, "/v1/cost"); one.SpentCU != again || all.SpentCU != spent {
		t.Errorf("the new API spent %v of %v, want %v of %v", one.SpentCU, all.SpentCU, again, spent)
	}
}

func TestANewPriceLeavesThePastAndTheCSVKeepsTextAsText(t *testing.T) {
	s := apptest.Start(t)
	price := func(w costing.Weights) {
		src := s.Config.Sources["default"]
		src.Weights = w
		s.Config.Sources["default"] = src
		s.Restart()
	}
	price(costing.Weights{Rows: 1, Price: 1e6, Currency: "=1+1"})
	rows := backfillSales(s, "lookback: 2d").Field("cost.rows_scanned")
	price(costing.Weights{Rows: 5, Price: 2e6, Currency: "EUR"})
	s.Refresh("t", `{"kind": "verify"}`)
	wantFields(t, s.Call("GET /v1/cost", ""), "money.0.spent", rows, "money.0.saved", "0", "money.1.currency", "EUR", "full_refresh_cu", rows)

	for _, path := range []string{"/v1/cost", "/v1/apis/t/cost", "/v1/apis/t/ledger"} {
		body := string(s.Call("GET "+path+"?format=csv", "").Want(200).Body)
		records, err := csv.NewReader(strings.NewReader(body)).ReadAll()
		if err != nil || len(records) != 3 || !strings.Contains(body, "'=1+1") || strings.Contains(body, "'-") {
			t.Errorf("%s: %v in\n%s", path, err, body)
		}
	}
}

func TestReportsTakeHalfOpenDates(t *testing.T) {
	s := apptest.Start(t)
	backfillSales(s, "lookback: 2d")
	day, _ := time.Parse(time.DateOnly, costReport(s.Client, "/v1/cost").Days[0].Date)
	today, tomorrow := day.Format(time.DateOnly), day.AddDate(0, 0, 1).Format(time.DateOnly)
	for _, path := range []string{"/v1/cost?", "/v1/apis/t/cost?"} {
		for query, queries := range map[string]int64{"start=" + today + "&end=" + tomorrow: 1, "end=" + today: 0, "start=" + tomorrow: 0} {
			if got := costReport(s.Client, path+query).Queries; got != queries {
				t.Errorf("%s%s has %d queries", path, query, got)
			}
		}
		for _, query := range []string{"start=yesterday", "start=" + today + "&end=" + today, "format=xml"} {
			s.Call("GET "+path+query, "").Want(400)
		}
	}
}

func TestAnAuditRaisesTheAdviceAndApplyingItMovesTheWindow(t *testing.T) {
	s := apptest.Start(t)
	backfillSales(s, "lookback: 2d")
	wantFields(t, s.Call("GET /v1/apis/t/lookback", ""), "current", "2d", "recommended", "null", "sees_beyond_current", "false")
	s.Call("POST /v1/apis/t/lookback", "").Want(400)

	writeSales(s, "2026-01-05,1", "2026-01-05,1", "2026-01-06,1", "2026-01-10,2")
	s.Refresh("t", `{"kind": "verify"}`)
	wantFields(t, s.Call("GET /v1/apis/t/lookback", ""), "recommended", "5d", "sees_beyond_current", "true", "candidates.4.caught", "0.5", "candidates.5.caught", "1")
	wantFields(t, s.Call("GET /v1/apis/t/lookback?target=0.5", ""), "recommended", "0d")
	for _, target := range []string{"0", "1.5", "NaN", "most"} {
		s.Call("GET /v1/apis/t/lookback?target="+target, "").Want(400)
	}
	wantFields(t, s.Call("POST /v1/apis/t/lookback", "").Want(200), "current", "5d")
	wantFields(t, s.Refresh("t", `{"as_of": "2026-01-11T12:00:00Z"}`), "window.start", "2026-01-05T00:00:00Z", "rows.updated", "2")
	wantFields(t, s.Call("GET /v1/apis/t/lookback", ""), "observed_changes", "2")
}

func TestALookbackInPlainSQLCannotBeSet(t *testing.T) {
	s := apptest.Start(t)
	plain := "lookback: 2d\nincremental_sql: SELECT day, sum(amount) AS total FROM sales WHERE day >= CURRENT_DATE - 2 GROUP BY 1"
	backfillSales(s, plain)
	for _, r := range []*apptest.Reply{s.Call("POST /v1/apis/t/lookback", ""), s.Call("POST /v1/compare?lookback=9d", salesByDay+plain)} {
		if hint := r.Want(422).Fault().Hint; !strings.Contains(hint, `{{ window "day" }}`) {
			t.Errorf("the hint is %q", hint)
		}
	}
}

func TestAutoWidensAndRepairsAtOnceButMergeStillDeletesNothing(t *testing.T) {
	for policy, rows := range map[string]string{"merge": "4", "replace_window": "3"} {
		s := apptest.Start(t)
		backfillSales(s, "lookback: auto\npolicy: "+policy)
		writeSales(s, "2026-01-04,1", "2026-01-06,9", "2026-01-10,1")
		s.Refresh("t", `{"kind": "verify"}`)
		wantFields(t, s.Call("GET /v1/apis/t/runs", ""), "data.0.kind", "repair", "data.0.trigger", "auto", "data.0.status", "succeeded")
		wantFields(t, s.Call("GET /v1/apis/t/rows/2026-01-06", ""), "data.total", "9")
		s.Restart()
		wantFields(t, s.Call("GET /v1/apis/t", ""), "row_count", rows, "lookback", "6d")
		wantFields(t, s.Call("GET /v1/apis/t/lookback", ""), "current", "6d", "auto.moves.0.from", "3d", "auto.moves.0.to", "6d")
	}
}

func TestAWiderProbeSeesBeyondTheLookback(t *testing.T) {
	s := apptest.Start(t)
	backfillSales(s, "lookback: 1d\nprobe_lookback: 8d\nprobe_sql: SELECT day, count(*) FROM sales WHERE {{ window \"day\" }} GROUP BY 1")
	writeSales(s, "2026-01-05,1", "2026-01-06,1", "2026-01-06,1", "2026-01-10,1")
	run := s.Refresh("t", `{"as_of": "2026-01-11T12:00:00Z"}`)
	wantFields(t, s.Call("GET /v1/apis/t/lookback", ""), "recommended", "4d", "sees_beyond_current", "true", "warnings", "[]")
	if r := costReport(s.Client, "/v1/apis/t/cost"); r.ProbeCU == 0 || fmt.Sprint(*r.LastIncrementalCU) != run.Field("cost.cu") {
		t.Errorf("%+v", r)
	}
}

func TestCompareFindsRowsThatDifferAndNoOthers(t *testing.T) {
	if testing.Short() {
		t.Skip("slow")
	}
	s := apptest.Start(t)
	writeSales(s, "2026-01-02,1", "2026-01-08,2", "2026-01-09,-3", "2026-01-10,4", "2026-01-10,4")
	const (
		keyed   = "lookback: 2d\nprimary_key: day\n"
		timed   = keyed + "time_column: day\n"
		sums    = "backfill_sql: SELECT day, sum(amount) AS total FROM sales GROUP BY 1\n"
		recent  = "incremental_sql: SELECT sum(amount) AS total, day FROM sales WHERE day >= '2026-01-09' %s GROUP BY 2"
		window  = `incremental_sql: SELECT day, sum(amount) AS total FROM sales WHERE {{ window "day" }} %s GROUP BY 1`
		keyless = "lookback: 0\npolicy: append\ntime_column: day\nbackfill_sql: SELECT * FROM sales\nincremental_sql: SELECT %s * FROM sales WHERE day >= '2026-01-09'"
	)
	for definition, want := range map[string][3]int64{ // missing, extra, changed
		timed + sums:                                                               {},
		timed + sums + fmt.Sprintf(window, ""):                                     {},
		timed + sums + fmt.Sprintf(recent, ""):                                     {},
		keyed + sums + fmt.Sprintf(recent, ""):                                     {},
		fmt.Sprintf(keyless, ""):                                                   {},
		fmt.Sprintf(keyless, "DISTINCT"):                                           {1, 0, 0},
		timed + sums + fmt.Sprintf(window, "AND amount > 0"):                       {1, 0, 0},
		keyed + strings.Replace(sums, "sum(", "max(", 1) + fmt.Sprintf(recent, ""): {0, 0, 1},
		timed + strings.Replace(sums, "GROUP", "WHERE amount > 0 GROUP", 1) + fmt.Sprintf(window, ""):                                    {0, 1, 0},
		timed + `backfill_sql: SELECT day, sum(sum(amount)) OVER (ORDER BY day) AS total FROM sales WHERE {{ window "day" }} GROUP BY 1`: {0, 0, 3},
		timed + "ignore_columns: [r]\nbackfill_sql: SELECT day, random() AS r FROM sales GROUP BY 1":                                     {},
	} {
		var c costing.Comparison
		r := s.Call("POST /v1/compare?as_of=2026-01-10T12:00:00Z", definition).Want(200)
		r.Decode(&c)
		d := c.Lookbacks[0].Differ
		if d == nil || [3]int64{d.Missing, d.Extra, d.Changed} != want || warnsOf(r, "results_differ") != (want != [3]int64{}) {
			t.Errorf("%s\ngave %+v, want %v", definition, d, want)
		}
	}
	wantFields(t, s.Call("GET /v1/apis", ""), "data", "[]")
	if all := costReport(s.Client, "/v1/cost"); all.SpentCU != 0 || *all.CompareCU == 0 {
		t.Errorf("%+v", all)
	}
}

func TestCompareStillMeasuresSQLWhoseRowsWouldFailARun(t *testing.T) {
	s := apptest.Start(t)
	writeSales(s, "2026-01-10,4", "2026-01-10,")
	for key, code := range map[string]string{"day": "duplicate_key", "amount": "null_key"} {
		r := s.Call("POST /v1/compare", "lookback: 1d\nbackfill_sql: FROM sales\nincremental_sql: FROM sales\nprimary_key: "+key).Want(200)
		if wantFields(t, r, "saving", "0", "worth_it", "false"); !warnsOf(r, code) || !warnsOf(r, "not_cheaper") {
			t.Errorf("%s: %s", code, r.Field("warnings"))
		}
	}
	s.Call("POST /v1/compare", salesByDay+"lookback: 1d\nbudget_cu: 1").Want(422)
	s.Call("POST /v1/compare?lookback=3", salesByDay+"lookback: 1d").Want(400)
	wantFields(t, s.Call("POST /v1/compare", "policy: full\nbackfill_sql: FROM sales").Want(200), "saving", "0")
}

func TestOnlyALargeTableThatIsReadWholeIsNamed(t *testing.T) {
	s := apptest.Start(t)
	writeSales(s, "2026-01-10,4")
	if r := s.Call("PUT /v1/apis/small?run=false", salesByDay+"lookback: 1d"); warnsOf(r, "no_pruning") {
		t.Errorf("%s", r.Field("warnings"))
	}
	var rows []string
	for i := range 100_000 {
		rows = append(rows, "2026-01-10,"+strconv.Itoa(i))
	}
	writeSales(s, rows...)
	for _, request := range []string{"PUT /v1/apis/large?run=false", "POST /v1/compare?estimate=true"} {
		if r := s.Call(request, salesByDay+"lookback: 1d"); !warnsOf(r, "no_pruning") || !strings.Contains(r.Field("warnings"), "sales") {
			t.Errorf("%s: %s", request, r.Body)
		}
	}
}

func TestAdviceCountsInTheGrainAndZoneOfTheAPI(t *testing.T) {
	// In Tokyo the coverage stands at 01:30 on 1 April.
	for grain, want := range map[string][2]string{"hour": {"2026-03-31 20:15:00", "5h"}, "month": {"2026-02-10 00:00:00", "2mo"}} {
		s := apptest.Start(t)
		s.WriteFile("events.csv", "ts", "2026-01-01 00:00:00")
		s.Call("PUT /v1/apis/t?run=false", "primary_key: ts\ntime_column: ts\nlookback: 0\ntimezone: Asia/Tokyo\nbackfill_sql: FROM events\ngrain: "+grain).Want(201)
		s.Refresh("t", `{"as_of": "2026-03-31T16:30:00Z"}`)
		s.WriteFile("events.csv", "ts", "2026-01-01 00:00:00", want[0])
		s.Refresh("t", `{"kind": "verify"}`)
		wantFields(t, s.Call("POST /v1/apis/t/lookback", "").Want(200), "current", want[1])
		wantFields(t, s.Refresh("t", ""), "rows.inserted", "1")
	}
}

func TestAQueryWithoutFiguresIsUnknownAndNotFree(t *testing.T) {
	s := apptest.Start(t)
	writeSales(s, "2026-01-10,4")
	s.Call("PUT /v1/apis/t?wait=true", "policy: full\nbackfill_sql: SELECT error('no ' || amount)::INT AS n FROM sales").Want(201)
	wantFields(t, s.Call("GET /v1/apis/t/ledger", ""), "data.0.failed", "true", "data.0.cost.cu", "null")
	wantFields(t, s.Call("GET /v1/apis/t/cost", ""), "unknown_queries", "1", "backfill_cu", "null", "full_refresh_cu", "0")
}
