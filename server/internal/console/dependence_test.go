//go:build cgo

package console_test

import (
	"net/http"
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
	signIn(t, s, s.Token).do("GET /console/runs/"+run, "").
		want(t, http.StatusOK, "One row, two windows", `"views": 1`, `"views": 2`, "margin: 1d", "Edit the definition")
}
