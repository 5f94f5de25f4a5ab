//go:build cgo

package service_test

import (
	"strings"
	"testing"

	"tideline/internal/api"
	"tideline/internal/fault"
	"tideline/queries"
)

func TestABadDefinitionIsRefusedByName(t *testing.T) {
	onBothEngines(t, func(w *world) {
		const keyed = "lookback: 1d | primary_key: id | "
		const one = " | backfill_sql: SELECT 1 AS id, 2.5e0 AS x, DATE '2026-03-01' AS d | incremental_sql: SELECT 1 AS id, 2.5e0 AS x, DATE '2026-03-01' AS d"
		for _, bad := range []struct {
			fields      string
			code        fault.Code
			field, word string
		}{
			{"lookback: 1d | primary_key: iid" + one, fault.InvalidDefinition, "primary_key", `mean "id"`},
			{keyed + "time_column: x" + one, fault.InvalidDefinition, "time_column", "not a time"},
			{keyed + "time_column: d | grain: hour" + one, fault.InvalidDefinition, "time_column", "holds days"},
			{keyed + "deleted_column: d" + one, fault.InvalidDefinition, "deleted_column", "boolean"},
			{keyed + "indexes: [[y]]" + one, fault.InvalidDefinition, "indexes", `"y"`},
			{keyed + "source: defualt" + one, fault.InvalidDefinition, "source", `mean "default"`},
			{keyed + "backfill_sql: SELECT 1 AS id | incremental_sql: SELECT id FROM nowhere", fault.SQLError, "incremental_sql", "nowhere"},
			{keyed + "backfill_sql: DROP TABLE x | incremental_sql: SELECT 1 AS id", fault.NotReadOnly, "backfill_sql", ""},
			{"policy: full | backfill_sql: SELECT 1 AS _id", fault.InvalidDefinition, "primary_key", "_id"},
			{`policy: full | backfill_sql: SELECT {{ env "USER" }} AS id`, fault.TemplateError, "backfill_sql", "env"},
		} {
			err := w.putError("t", bad.fields)
			w.refused(err, bad.code, bad.word)
			same(w, "the field of "+err.Error(), fault.From(err).Details.Field, bad.field)
		}
		all, err := w.List(boss, api.Filter{})
		w.ok(err)
		same(w, "the APIs registered", len(all), 0)
	})
}

func TestValuesAndVariablesLoseNothing(t *testing.T) {
	onBothEngines(t, func(w *world) {
		w.put("t", `policy: full | primary_key: id | vars: {who: "d'Arc'); --"} | backfill_sql: SELECT -9007199254740993 AS id, CAST('0.10000000000000000000000000000000000001' AS DECIMAL(38,38)) AS tiny, CAST('-Infinity' AS DOUBLE) AS low, TIMESTAMP '2026-03-08 02:30:00.000001' AS wall, ARRAY[1, NULL] AS list, {{ sqlString .Vars.who }} AS who`)
		w.refresh("t", "")
		w.restart()
		w.wantRows("t", "-9007199254740993,0.10000000000000000000000000000000000001,-Infinity,2026-03-08T02:30:00.000001,[1,null],d'Arc'); --")
		same(w, "unchanged", w.refresh("t", "").Rows.Unchanged, 1)
	})
}

func TestAChangeOfMeaningNeedsARebuildWhileOldRowsServe(t *testing.T) {
	w := onDuckDB(t)
	w.exec(createSales, sell(2, 5))
	w.put("t", dailySales)
	cost := w.refresh("t", march(3)).Cost.CU
	w.put("t", strings.Replace(dailySales, "2d", "5 days", 1)+" | description: more patient")
	doubled := strings.Replace(dailySales, "sum(amount) AS total", "'x' || sum(amount) AS label", 1)
	err := w.putError("t", doubled)
	w.refused(err, fault.RebuildRequired, "backfill_sql")
	same(w, "the cost quoted", *fault.From(err).Details.BackfillCU, cost)
	w.refused(w.putError("t", doubled, false), fault.RebuildRequired, `lacks "total"`)
	w.refused(w.putError("t", strings.Replace(dailySales, "primary_key: day", "primary_key: total", 1), false), fault.RebuildRequired, "key")

	w.put("t", doubled, true)
	w.restart()
	w.wantRows("t", "2026-03-02,5")
	_, err = w.StartRun(boss, "t", api.RunRequest{Kind: "repair"})
	w.refused(err, fault.RebuildRequired)
	same(w, "the next refresh", w.refresh("t", march(4)).Kind, api.Backfill)
	w.wantRows("t", "2026-03-02,x5")

	revisions, _, err := w.Revisions(boss, "t", api.Page{})
	w.ok(err)
	same(w, "the definitions kept", len(revisions), 3)
	same(w, "the second one's lookback", revisions[1].Definition.Lookback, "5d")
	log, _, err := w.AuditLog(boss, api.Page{})
	w.ok(err)
	same(w, "the second change", log[1].By+" "+log[1].Action+" "+log[1].Detail, "boss update description, lookback")
}

func TestAColumnOrAnIndexIsAddedWithoutAQuery(t *testing.T) {
	w := onDuckDB(t)
	w.exec(createSales, sell(1, 9, 8, 5))
	w.put("t", dailySales)
	w.refresh("t", march(8))
	w.put("t", strings.Replace(dailySales, "day, sum", "day, count(*) AS n, sum", 1)+" | indexes: [[total]]", false)
	w.wantRows("t?order=total", "2026-03-08,5,NULL 2026-03-01,9,NULL")
	same(w, "the runs", len(w.history("t")), 1)
	w.refresh("t", march(9))
	w.wantRows("t?order=total", "2026-03-08,5,1 2026-03-01,9,NULL")
	w.run("t", api.RunRequest{Kind: "repair"})
	w.wantRows("t", "2026-03-01,9,1 2026-03-08,5,1")
}

func TestALookbackThatPlainSQLCannotFollowIsWarnedOf(t *testing.T) {
	w := onDuckDB(t)
	const plain = "primary_key: id | backfill_sql: SELECT 1 AS id | incremental_sql: SELECT 1 AS id | lookback: "
	w.wantWarnings(w.put("t", plain+"1d").Warnings, "")
	w.wantWarnings(w.put("t", plain+"4d").Warnings, "lookback_not_in_sql")
}

func TestRegistrationStartsTheBackfillAndADeletedNameStartsAfresh(t *testing.T) {
	w := onDuckDB(t)
	var ids []string
	for _, value := range []string{"1", "2"} {
		shown, created, err := w.Put(w.Context(), boss, queries.Definition{Name: "t", Policy: "full", BackfillSQL: "SELECT " + value + " AS v"}, api.PutOptions{})
		w.ok(err)
		same(w, "created", created, true)
		ids = append(ids, w.succeeded(*shown.ActiveRun).ID)
		w.wantRows("t", "1,"+value)
		same(w, "the runs", len(w.history("t")), 1)
		w.ok(w.Delete(boss, "t"))
		_, err = w.Rows(boss, "t")
		w.refused(err, fault.NotFound)
	}
	_, err := w.GetRun(boss, ids[0])
	w.refused(err, fault.NotFound)
}

func TestAPreviewShowsTheFirstRowsOfAnUnfinishedDefinition(t *testing.T) {
	w := onDuckDB(t)
	result, err := w.Preview(w.Context(), boss, queries.Definition{Lookback: "soon", BackfillSQL: "SELECT range AS n FROM range(500) ORDER BY n DESC;"})
	w.ok(err)
	same(w, "the rows", len(result.Data), 100)
	same(w, "the first", string(result.Data[0]), `{"n":499}`)
	same(w, "truncated", result.Meta.Truncated, true)

	w.exec(createSales, sell(1, 1))
	scanned, err := w.Preview(w.Context(), boss, queries.Definition{BackfillSQL: salesByDay})
	w.ok(err)
	report, err := w.TotalCost(boss, api.Dates{})
	w.ok(err)
	same(w, "whether it cost anything", scanned.Meta.Cost.CU > 0, true)
	same(w, "the CU booked", *report.CompareCU, result.Meta.Cost.CU+scanned.Meta.Cost.CU)
}

func TestAListIsSearchedByLabelToo(t *testing.T) {
	w := onDuckDB(t)
	w.put("a", "policy: full | backfill_sql: SELECT 1 AS n | labels: [finance]")
	w.put("b", "policy: full | backfill_sql: SELECT 1 AS n")
	found, err := w.List(boss, api.Filter{Text: "Finance"})
	w.ok(err)
	same(w, "the APIs found", len(found), 1)
}

func TestKeptRowsFollowANewStartGrainOrPolicy(t *testing.T) {
	w := onDuckDB(t)
	w.exec(createSales, sell(2, 2, 11, 11, 12, 12))
	late := strings.Replace(dailySales, "2026-03-01", "2026-03-11", 1)
	for _, name := range []string{"start", "grain", "policy"} {
		w.put(name, late)
		w.refresh(name, march(12))
	}
	w.exec(sell(9, 9, 12, 1))

	w.put("start", dailySales, false)
	w.wantDrift(w.run("start", api.RunRequest{Kind: "repair"}), 2, 0, 1)
	w.put("grain", late+" | grain: week", false)
	w.wantWindow(w.refresh("grain", march(13)), "2026-03-09T00:00:00Z", "2026-03-16T00:00:00Z")
	w.put("policy", late+" | policy: append", false)
	w.refresh("policy", march(20))
	w.wantRows("policy?select=total", "11 13")
}
