package service_test

import (
	"context"
	"math"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"tideline/costing"
	"tideline/internal/api"
	"tideline/internal/auth"
	"tideline/internal/engine"
	"tideline/internal/engine/trino"
	"tideline/internal/engine/trino/trinotest"
	"tideline/internal/fault"
	"tideline/internal/service"
	"tideline/internal/table"
	"tideline/queries"
)

// meddler is a real engine whose next result can be lost on the way, and which
// tells when a query has begun to scan.
type meddler struct {
	engine.Engine
	loseNext atomic.Bool
	scanning chan struct{}
}

type lostSink struct{ engine.Sink }

func (lostSink) Row(table.Row) error {
	return &fault.Error{Code: fault.SourceUnavailable, Message: "the connection was lost", Transient: true}
}

func (m *meddler) Run(ctx context.Context, q engine.Query, sink engine.Sink) (engine.Stats, error) {
	if m.loseNext.Swap(false) {
		sink = lostSink{sink}
	}
	q.Watch = func(stats engine.Stats) error {
		if stats.Rows > 0 {
			select {
			case m.scanning <- struct{}{}:
			default:
			}
		}
		return nil
	}
	return m.Engine.Run(ctx, q, sink)
}

func TestOnTrinoTheLedgerEqualsTrinosOwnFigures(t *testing.T) {
	schema, admin := trinotest.NewSchema(t), auth.Caller{Name: "admin", Role: api.Admin}
	schema.Exec(t, `CREATE TABLE sales WITH (partitioning = ARRAY['day']) AS
		SELECT date_add('day', orderkey % 12, DATE '2026-01-01') AS day, date_add('day', orderkey % 12, DATE '2026-01-01') AS booked, totalprice AS amount
		FROM tpch.tiny.orders`)
	cluster, err := trino.Open(trino.Config{URL: schema.URL})
	if err != nil {
		t.Fatal(err)
	}
	defer cluster.Close()
	source := &meddler{Engine: cluster, scanning: make(chan struct{})}
	s, err := service.Open(service.Config{DataDir: t.TempDir(), RetryDelay: time.Millisecond,
		Sources: map[string]service.Source{"default": {Engine: source, Weights: costing.DefaultWeights()}}})
	if err != nil {
		t.Fatal(err)
	}
	defer s.Close()

	const good = `SELECT day, count(amount) AS n FROM sales WHERE {{ window "day" }} GROUP BY 1`
	def := queries.Definition{Name: "t", PrimaryKey: []string{"day"}, TimeColumn: "day", Lookback: "2d", BackfillSQL: good}
	run := func(incremental string, want api.Status) api.Run {
		t.Helper()
		def.IncrementalSQL = incremental
		_, _, err := s.Put(t.Context(), admin, def, api.PutOptions{NoRun: true})
		var run api.Run
		if err == nil {
			run, err = s.StartRun(admin, "t", api.RunRequest{AsOf: "2026-01-12T12:00:00Z"})
		}
		if err == nil && want == api.Cancelled {
			select {
			case <-source.scanning:
			case <-time.After(3 * time.Minute):
				t.Error("the query never began to scan")
			}
			run, err = s.Cancel(t.Context(), admin, run.ID)
		} else if err == nil {
			run, err = s.WaitRun(t.Context(), admin, run.ID)
		}
		if err != nil || run.Status != want {
			t.Fatalf("the run %s, with %v %v", run.Status, err, run.Error)
		}
		return run
	}
	backfill, first, second := run(good, api.Succeeded), run(good, api.Succeeded), run(good, api.Succeeded)
	if first.Cost.CU != second.Cost.CU || first.Cost.CU == 0 {
		t.Errorf("one query cost %v CU and then %v", first.Cost.CU, second.Cost.CU)
	}
	source.loseNext.Store(true)
	if retried := run(good, api.Succeeded); len(retried.Queries) != 2 {
		t.Errorf("the retried run has %d queries", len(retried.Queries))
	}
	run(strings.Replace(good, "count(amount)", "1 / (count(amount) - count(booked))", 1), api.Failed)
	run(strings.Replace(good, "FROM sales", "FROM sales, (SELECT count(comment) AS c FROM tpch.sf1000.orders)", 1)+", c HAVING c > 0", api.Cancelled)

	entries, _, err := s.Ledger(admin, "t", api.Page{})
	if err != nil {
		t.Fatal(err)
	}
	var theirs float64
	for _, e := range entries {
		stats := trinotest.Figures(t, e.EngineID)
		theirs += float64(stats.Rows + stats.Bytes)
		t.Logf("%s failed=%v: ledger %+v, Trino %+v", e.Run, e.Failed, e.Cost, stats)
	}
	report, err := s.Cost(admin, "t", api.Dates{})
	if err != nil || len(entries) != 8 || report.CheckCU == 0 || report.SpentCU != theirs || report.UnknownQueries > 0 || report.FailedCU == 0 {
		t.Errorf("Trino counts %v CU for %d queries; the report is %+v (%v)", theirs, len(entries), report, err)
	}
	if report.FullRefreshCU != 4*(backfill.Cost.CU-backfill.CheckCU) {
		t.Errorf("four refreshes at %v CU are not %v", backfill.Cost.CU, report.FullRefreshCU)
	}

	for column, saving := range map[string]float64{"day": 0.75, "date_add('day', CAST(amount AS bigint) * 0, booked)": 0} {
		def.IncrementalSQL = strings.Replace(good, `"day"`, `"`+column+`"`, 1)
		c, err := s.Compare(t.Context(), admin, def, api.CompareOptions{Estimate: true, AsOf: "2026-01-12T12:00:00Z"})
		if err != nil {
			t.Fatal(err)
		}
		if unpruned := slices.ContainsFunc(c.Warnings, func(w fault.Warning) bool { return w.Code == "no_pruning" }); unpruned != (saving == 0) {
			t.Errorf("filtered on %s: %+v", column, c.Warnings)
		}
		if saving > 0 && (c.Saving == nil || math.Abs(*c.Saving-saving) > 0.05) {
			t.Errorf("3 days of 12: %s", c.Verdict)
		}
	}
	if all, err := s.TotalCost(admin, api.Dates{}); err != nil || *all.CompareCU != 0 {
		t.Errorf("estimates cost %v CU (%v)", *all.CompareCU, err)
	}
}
