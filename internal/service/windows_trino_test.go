package service_test

import (
	"slices"
	"strings"
	"testing"

	"tideline/costing"
	"tideline/internal/api"
	"tideline/internal/auth"
	"tideline/internal/engine/trino"
	"tideline/internal/engine/trino/trinotest"
	"tideline/internal/fault"
	"tideline/internal/service"
	"tideline/queries"
)

func TestOnTrinoAJoinAcrossDaysIsRefusedAndAMarginCuresIt(t *testing.T) {
	must := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	schema, admin := trinotest.NewSchema(t), auth.Caller{Name: "admin", Role: api.Admin}
	schema.Exec(t,
		`CREATE TABLE orders WITH (partitioning = ARRAY['day']) AS SELECT * FROM (VALUES (1, DATE '2026-01-07', 'ann'), (2, DATE '2026-01-05', 'bob')) v(id, day, buyer)`,
		`CREATE TABLE parcels WITH (partitioning = ARRAY['day']) AS SELECT * FROM (VALUES (50, 1, DATE '2026-01-08'), (51, 2, DATE '2026-01-11')) v(id, order_id, day)`)
	cluster, err := trino.Open(trino.Config{URL: schema.URL})
	must(err)
	defer cluster.Close()
	s, err := service.Open(service.Config{DataDir: t.TempDir(), Sources: map[string]service.Source{"default": {Engine: cluster, Weights: costing.DefaultWeights()}}})
	must(err)
	defer s.Close()
	def := queries.Definition{Name: "t", PrimaryKey: []string{"id"}, TimeColumn: "day", Lookback: "2d",
		BackfillSQL: `SELECT p.id, p.day, o.buyer FROM parcels p LEFT JOIN orders o ON o.id = p.order_id AND {{ window "o.day" }} WHERE {{ window "p.day" }}`}
	run := func(request api.RunRequest) api.Run {
		t.Helper()
		run, err := s.StartRun(admin, "t", request)
		must(err)
		run, err = s.WaitRun(t.Context(), admin, run.ID)
		must(err)
		return run
	}
	_, _, err = s.Put(t.Context(), admin, def, api.PutOptions{NoRun: true})
	must(err)
	backfill := run(api.RunRequest{AsOf: "2026-01-10T08:00:00Z"})
	if backfill.CheckCU == 0 || !slices.ContainsFunc(backfill.Warnings, func(w fault.Warning) bool { return w.Code == string(fault.WindowDependent) }) {
		t.Fatalf("the backfill: %v %v", backfill.Error, backfill.Warnings)
	}
	next := api.RunRequest{AsOf: "2026-01-11T08:00:00Z"}
	if why := run(next).Error; why == nil || why.Code != fault.WindowDependent || why.Details.Dependence.Margin != "1d" || !strings.Contains(why.Message, `"buyer":"ann"`) {
		t.Fatalf("the refresh: %v", why)
	}
	def.Margin = "7d"
	_, _, err = s.Put(t.Context(), admin, def, api.PutOptions{NoRun: true})
	must(err)
	if cured := run(next); cured.Error != nil || cured.Rows != (api.Counts{Read: 2, Inserted: 1, Unchanged: 1}) {
		t.Fatalf("with a margin: %v %+v", cured.Error, cured.Rows)
	}
	if verify := run(api.RunRequest{Kind: "verify"}); verify.Error != nil || verify.Drift.Rows() > 0 || verify.Rows.Read != 2 {
		t.Errorf("against a full refresh: %v %+v", verify.Error, verify.Drift)
	}
}
