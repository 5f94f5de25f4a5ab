//go:build cgo

package console_test

import (
	"net/http"
	"strings"
	"testing"

	"tideline/internal/apptest"
	"tideline/internal/config"
	"tideline/internal/engine/trino/trinotest"
)

func TestOnTrinoAQueryIsPreviewedComparedPublishedFollowedAndCancelled(t *testing.T) {
	schema := trinotest.NewSchema(t)
	schema.Exec(t, `CREATE TABLE sales WITH (partitioning = ARRAY['day']) AS
		SELECT date_add('day', -(n % 12), current_date) AS day, n AS amount FROM UNNEST(sequence(1, 1200)) AS t(n)`)
	s := apptest.Start(t, func(c *config.Config) { c.Sources[config.DefaultSource] = config.NewSource(schema.URL) })
	b := signInByLink(t, s)
	b.press(`a[href="/console/new"]`)

	const sql = "SELECT day,\n  sum(amount) AS total\nFROM sales WHERE {{ window \"day\" }} GROUP BY day"
	b.fill("#backfill_sql", strings.Replace(sql, "amount", "amuont", 1))
	b.press("[value=preview]")
	b.sees("#backfill_sql-help pre", "2 │   sum(amuont)")
	if help := b.value(`document.getElementById("backfill_sql-help").innerText`); commandOrRoute.MatchString(help) {
		t.Errorf("the error sends the user to the command line: %s", help)
	}
	b.fill("#backfill_sql", sql)
	b.press("[value=preview]")
	b.sees("#step-sql", "12 rows · cost")
	b.click("[name=primary_key][value=day]")
	b.fill("#time_column", "day")
	b.click("[name=mode][value=derived]")
	b.fill("#lookback", "1d")
	b.press("[value=compare]")
	b.until(`parseFloat(` + element("#comparison .hero dd") + `.innerText) > 70`) // 2 days of 12
	b.fill("#name", "sales")
	b.press("[value=publish]")
	b.sees(".foot", "Rows 1 to 12 of 12")
	b.sees("[role=status]", "Published sales")

	s.Call("PUT /v1/apis/slow?run=false", "policy: full\nbackfill_sql: SELECT max(comment) AS c FROM tpch.sf1000.lineitem").Want(http.StatusCreated)
	b.open(s.URL + "/console/apis/slow/runs")
	b.press("[value=refresh]")
	b.sees("[data-progress]", "Reading the source")
	b.sees("#query-0", "Running")
	b.press("[value=cancel]")
	b.sees("#outcome", "Cancelled")
	b.sees("#query-0", "Cancelled")
}
