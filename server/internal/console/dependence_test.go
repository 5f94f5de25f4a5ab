//go:build cgo

package console_test

import (
	"net/http"
	"net/url"
	"testing"

	"tideline/internal/apptest"
)

func TestARefusedRunShowsItsRowBothWaysAndTheRemedy(t *testing.T) {
	s := apptest.Start(t)
	s.Call("PUT /v1/apis/t?run=false", `primary_key: visit
time_column: began
lookback: 1d
backfill_sql: |
  SELECT visit, min(day) AS began, count(*) AS views
  FROM (VALUES ('<b>', DATE '2026-01-08'), ('<b>', DATE '2026-01-09')) v(visit, day) WHERE {{ window "day" }} GROUP BY 1
`).Want(http.StatusCreated)
	s.Refresh("t", `{"as_of": "2026-01-10"}`)
	s.Call("POST /v1/apis/t/runs?wait=true", `{"as_of": "2026-01-11"}`)
	run := s.Call("GET /v1/apis/t/runs", "").Field("data.0.id")
	admin := signIn(t, s, s.Token)
	page := admin.do("GET /console/runs/"+run, "").
		want(t, http.StatusOK, "One row, two windows", `"views": 1`, `"views": 2`, "margin: 1d", "Edit the definition")
	admin.do("GET /", "").want(t, http.StatusOK, "needs an edit").lacks(t, "refresh clears it")

	editor := admin.do(page.link(t, "Edit the definition"), "").want(t, http.StatusOK, "margin: 1d was enough", `name="margin"`)
	form := url.Values{"action": {"publish"}, "mode": {"derived"}, "primary_key": {"visit"}, "time_column": {"began"},
		"lookback": {"1d"}, "margin": {"1d"}, "backfill_sql": {s.Call("GET /v1/apis/t", "").Field("definition.backfill_sql")}}
	admin.do("POST /console/apis/t/edit", form.Encode()+"&"+editor.field(t, "etag")).want(t, http.StatusSeeOther)
	admin.run(s, "POST /console/apis/t/runs", "action=refresh").want(t, http.StatusOK, "Fresh").lacks(t, "Window-dependent")
}
