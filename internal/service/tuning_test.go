//go:build cgo

package service_test

import (
	"fmt"
	"math"
	"path/filepath"
	"slices"
	"strconv"
	"testing"
	"time"

	"tideline/costing"
	"tideline/internal/api"
	"tideline/internal/auth"
	"tideline/internal/engine/duckdb"
	"tideline/internal/period"
	"tideline/internal/service"
	"tideline/queries"
)

var accountant = auth.Caller{Name: "accountant", Role: api.Admin}

// A lateness gives, in SQL, the days after its own day d on which a row arrives.
// u is a seeded draw from 0 to 1, and shift is the day halfway through the runs.
type lateness struct{ name, days string }

var (
	noLateness = lateness{"none", "0"}
	fixedDelay = lateness{"fixed", "CASE WHEN u < 0.2 THEN 5 ELSE 0 END"}
	longTail   = lateness{"tail", "CASE WHEN u < 0.05 THEN least(21, ceil(-3 * ln(u / 0.05 + 1e-9))) ELSE 0 END"}
	midShift   = lateness{"shift", "CASE WHEN u >= 0.2 THEN 0 WHEN d < shift THEN 2 ELSE 7 END"}
)

// lateSource is a table of events, partitioned by day, whose rows the SQL sees only once they have arrived.
type lateSource struct {
	testing.TB
	*service.Service
	first time.Time // the day of the backfill
}

func newLateSource(t testing.TB, late lateness, seed, history, days int) lateSource {
	t.Helper()
	folder := t.TempDir()
	s := lateSource{TB: t, first: time.Date(2025, 6, 1, 0, 0, 0, 0, time.UTC)}
	// Volume grows by a tenth in 100 days, and weekends have a fifth less.
	err := duckdb.Exec(t.Context(), fmt.Sprintf(`COPY (
		SELECT DATE '2025-06-01' + d::INT AS day, n %% 4 AS shop, (hash(n, d) %% 1000)::INT AS amount, day + (%s)::INT AS arrived
		FROM (SELECT d, n, %d AS shift, (hash(d * 1000003 + n * 101 + %d) %% 1000000) / 1e6 AS u FROM range(-%d, %d) a(d), range(1500) b(n))
		WHERE n < (1000 + d) * CASE WHEN isodow(day) > 5 THEN 0.8 ELSE 1 END
	) TO '%s' (FORMAT parquet, PARTITION_BY day)`, late.days, days/2, seed, history, days+1, filepath.Join(folder, "events")))
	if err != nil {
		t.Fatal(err)
	}
	source, err := duckdb.Open(duckdb.Config{Path: folder, Threads: 1})
	if err != nil {
		t.Fatal(err)
	}
	s.Service, err = service.Open(service.Config{DataDir: t.TempDir(),
		Sources: map[string]service.Source{"default": {Engine: source, Weights: costing.DefaultWeights()}}})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = s.Close(); _ = source.Close() })
	return s
}

func lateDefinition(name, lookback string) queries.Definition {
	return queries.Definition{Name: name, PrimaryKey: []string{"day", "shop"}, TimeColumn: "day", Lookback: lookback,
		BackfillSQL: `SELECT day, shop, count(*) AS events, sum(amount) AS total FROM events
			WHERE {{ window "day" }} AND arrived <= {{ sqlDate .Now }} GROUP BY 1, 2`}
}

// autoFromZero stands for lookback: auto with min_lookback: 0.
const autoFromZero = "auto_from_0"

func (s lateSource) register(name, lookback string) {
	s.Helper()
	def := lateDefinition(name, lookback)
	if lookback == autoFromZero {
		def.Lookback, def.MinLookback = "auto", "0"
	}
	if _, _, err := s.Put(s.Context(), accountant, def, api.PutOptions{NoRun: true}); err != nil {
		s.Fatal(err)
	}
	s.run(name, "refresh", 0)
}

func (s lateSource) asOf(day int) string {
	return s.first.AddDate(0, 0, day).Add(23 * time.Hour).Format(time.RFC3339)
}

func (s lateSource) run(name, kind string, day int) api.Run {
	s.Helper()
	run, err := s.StartRun(accountant, name, api.RunRequest{Kind: kind, AsOf: s.asOf(day)})
	if err == nil {
		run, err = s.WaitRun(s.Context(), accountant, run.ID)
	}
	if err != nil || run.Status != api.Succeeded {
		s.Fatalf("%s of %s on day %d: %v %v", kind, name, day, err, run.Error)
	}
	return run
}

func (s lateSource) advice(name string) costing.Advice {
	s.Helper()
	advice, err := s.Advice(accountant, name, 1)
	if err != nil {
		s.Fatal(err)
	}
	return advice
}

// A row that arrives n days late is first seen from the coverage of the day before, so it needs n-1.
func TestTheAdviceFindsKnownLatenessAndPricesIt(t *testing.T) {
	if testing.Short() {
		t.Skip("slow")
	}
	const days = 16
	for late, need := range map[lateness]int{noLateness: 0, fixedDelay: 4, longTail: 20, midShift: 6} {
		t.Run(late.name, func(t *testing.T) {
			t.Parallel()
			s := newLateSource(t, late, 1, 30, days+1)
			s.register("t", "2d")
			for day := 1; day <= days; day++ {
				s.run("t", "refresh", day)
				s.run("t", "repair", day)
			}
			advice, err := s.ApplyLookback(t.Context(), accountant, "t", "", 1)
			if err != nil {
				t.Fatal(err)
			}
			lookback, _ := period.ParseDuration(advice.Current)
			if got := int(lookback.Approx().Hours() / 24); got < need || got > need+1 {
				t.Errorf("the advice is %s, and the true need %d days", advice.Current, need)
			}
			i := slices.IndexFunc(advice.Candidates, func(c costing.Candidate) bool { return c.Lookback == advice.Current })
			next := s.run("t", "refresh", days+1)
			estimated, measured := *advice.Candidates[i].EstimatedCU, next.Cost.CU-next.CheckCU
			t.Logf("advice %s for a need of %dd; estimate off by %.1f%%", advice.Current, need, 100*(estimated/measured-1))
			if math.Abs(estimated/measured-1) > 0.15 {
				t.Errorf("estimated %v CU, measured %v", estimated, measured)
			}
		})
	}
}

func TestAutoFindsADelayByItselfAndEndsWithNoWrongRows(t *testing.T) {
	if testing.Short() {
		t.Skip("slow")
	}
	const days = 25
	s := newLateSource(t, fixedDelay, 1, 40, days)
	s.register("t", "auto")
	for day := 1; day <= days; day++ {
		s.run("t", "refresh", day)
	}
	advice := s.advice("t")
	if auto := advice.Auto; auto.AuditCU == 0 || auto.AuditCU > auto.AuditBudgetCU || len(auto.Moves) < 2 {
		t.Errorf("%+v", auto)
	}
	if drift := s.run("t", "verify", days).Drift; drift.Rows() > 0 {
		t.Errorf("at %s the cache has drifted: %+v", advice.Current, drift)
	}
}

func TestCompareMeasuresWhatRunsThenCost(t *testing.T) {
	s := newLateSource(t, noLateness, 1, 30, 1)
	c, err := s.Compare(t.Context(), accountant, lateDefinition("t", "3d"), api.CompareOptions{Lookbacks: []string{"1d", "3 days", "4w"}, AsOf: s.asOf(0)})
	if err != nil {
		t.Fatal(err)
	}
	if len(c.Lookbacks) != 3 || !*c.WorthIt || len(c.Warnings) > 0 || *c.Lookbacks[1].Saving <= *c.Saving || *c.Lookbacks[2].Saving > 0.1 {
		t.Errorf("%+v", c)
	}
	s.register("t", "3d")
	for range 3 {
		if run := s.run("t", "refresh", 0); run.Cost.CU != *c.IncrementalCU || len(run.Warnings) > 0 {
			t.Errorf("the comparison said %v CU, and the run cost %v, with %v", *c.IncrementalCU, run.Cost.CU, run.Warnings)
		}
	}
}

// BenchmarkLookbacks plays 120 daily refreshes on 90 days of history. Its figures
// are counts, not times: run it with -benchtime 1x.
func BenchmarkLookbacks(b *testing.B) {
	const history, days = 90, 120
	for _, late := range []lateness{noLateness, fixedDelay, longTail, midShift} {
		b.Run(late.name, func(b *testing.B) {
			for _, lookback := range []string{"1d", "3d", "7d", "30d", "auto", autoFromZero} {
				b.Run(lookback, func(b *testing.B) {
					s := newLateSource(b, late, 1, history, days)
					for i := 0; b.Loop(); i++ {
						name := "t" + strconv.Itoa(i)
						s.register(name, lookback)
						for day := 1; day <= days; day++ {
							s.run(name, "refresh", day)
						}
						report, err := s.Cost(accountant, name, api.Dates{})
						if err != nil {
							b.Fatal(err)
						}
						if auto := s.advice(name).Auto; auto != nil {
							for _, m := range slices.Backward(auto.Moves) {
								b.Logf("%s %s: %s", m.At.Format(time.DateOnly), m.To, m.Reason)
							}
						}
						b.ReportMetric(report.SpentCU, "CU")
						b.ReportMetric(report.AuditCU, "audit-CU")
						b.ReportMetric(float64(s.run(name, "verify", days).Drift.Rows()), "wrong-rows")
					}
				})
			}
		})
	}
}

func TestTheWarningsThatPagesShowAskNothingOfTheSource(t *testing.T) {
	counting := &countingEngine{}
	w := onDuckDB(t, func(c *service.Config) {
		counting.Engine = c.Sources["default"].Engine
		c.Sources = map[string]service.Source{"default": {Engine: counting}}
	})
	w.exec(createSales, sell(1, 1, 10, 1))
	w.put("t", dailySales)
	w.refresh("t", march(10))
	w.exec(sell(1, 5))
	w.run("t", api.RunRequest{Kind: "repair", AsOf: march(10)})

	before := counting.calls.Load()
	warnings, err := w.LookbackWarnings(boss, "t")
	w.ok(err)
	same(w, "there is a warning of the late change", len(warnings) > 0, true)
	same(w, "the calls to the source", counting.calls.Load(), before)
}
