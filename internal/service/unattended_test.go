//go:build cgo

package service_test

import (
	"context"
	"crypto/hmac"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"tideline/internal/api"
	"tideline/internal/engine"
	"tideline/internal/fault"
	"tideline/internal/service"
)

// failAfterRunning lets the chosen queries deliver their rows, and then fails them.
func (w *world) failAfterRunning(err error, chosen func(q engine.Query) bool) {
	w.sabotage(func(_ context.Context, q engine.Query, run func() (engine.Stats, error)) (engine.Stats, error) {
		stats, failure := run()
		if failure == nil && chosen(q) {
			failure = err
		}
		return stats, failure
	})
}

func always(engine.Query) bool { return true }

func TestOnlyTransientFaultsAreRetriedAndOverTheSameWindow(t *testing.T) {
	w := onDuckDB(t)
	w.exec(createSales, sell(1, 1, 2, 2))
	w.put("t", dailySales+" | retries: 2")
	var tries atomic.Int32
	w.failAfterRunning(errOutage, func(engine.Query) bool { return tries.Add(1) <= 2 })
	run := w.refresh("t", march(2))
	w.wantCounts(run, api.Counts{Read: 2, Inserted: 2})
	same(w, "the attempts", len(run.Queries), 3)
	same(w, "the last attempt's SQL", run.Queries[2].SQL, run.Queries[0].SQL)
	same(w, "the cost", run.Cost.CU, 3*run.Queries[0].Cost.CU)

	w.failAfterRunning(errOutage, always)
	same(w, "the attempts", len(w.fails("t", march(3), fault.SourceUnavailable).Queries), 3)
	w.failAfterRunning(fault.New(fault.SQLError, "division by zero"), always)
	same(w, "the attempts", len(w.fails("t", march(3), fault.SQLError).Queries), 1)
}

const endless = "policy: full | backfill_sql: SELECT sum(hash(a.range, b.range)) AS n FROM range(1000000) a, range(1000000) b"

func TestATimeoutOrACancelStopsTheQueryAndARunBarsEdits(t *testing.T) {
	w := onDuckDB(t)
	w.put("t", endless+" | timeout: 1s")
	same(w, "the attempts", len(w.fails("t", "", fault.Timeout, "timeout").Queries), 1)

	w.put("t", endless)
	run := w.start("t", api.RunRequest{})
	w.eventually("the query started", func() bool { return len(w.get("t").ActiveRun.Queries) == 1 })
	_, err := w.StartRun(boss, "t", api.RunRequest{})
	w.refused(err, fault.RunInProgress, run.ID)
	w.refused(w.putError("t", endless+" | description: edited"), fault.RunInProgress)
	w.refused(w.Delete(boss, "t"), fault.RunInProgress)
	run, err = w.Cancel(w.Context(), boss, run.ID)
	w.ok(err)
	same(w, "the status", run.Status, api.Cancelled)
	same(w, "the query's", run.Queries[0].Status, api.Cancelled)
	w.ok(w.Delete(boss, "t"))
}

func TestARunPastItsBudgetPublishesNothing(t *testing.T) {
	onBothEngines(t, func(w *world) {
		w.exec(createSales, sell(1, 1, 2, 2, 3, 3))
		w.put("t", dailySales+" | budget_cu: 0.5 | batch: 1d")
		run := w.fails("t", march(3), fault.OverBudget, "budget_cu")
		same(w, "the queries sent", len(run.Queries), 1)
		same(w, "the version", w.get("t").Version, 0)
	})
}

func TestABatchResumesWithItsFinishedPiecesAndItsFirstClock(t *testing.T) {
	w := onDuckDB(t)
	w.exec(createSales, sell(1, 1, 4, 4, 7, 7, 10, 10))
	w.put("t", dailySales+" | batch: 3d | retries: 0")
	w.failAfterRunning(errOutage, func(q engine.Query) bool { return strings.Contains(q.SQL, ">= DATE '2026-03-04'") })
	same(w, "the first attempt", fetches(w.fails("t", march(10), fault.SourceUnavailable)), "1-4 4-7")

	stalled, _ := w.stall(">= DATE '2026-03-10'")
	run := w.start("t", api.RunRequest{})
	<-stalled
	same(w, "the progress", *w.get("t").ActiveRun.Progress, api.Progress{Phase: "fetch", PiecesDone: 3, Pieces: 4, Rows: 3})
	_, err := w.Rows(boss, "t")
	w.refused(err, fault.NotReady)
	w.restart()
	same(w, "the second attempt", fetches(w.failed(run, fault.Interrupted)), "4-7 7-10 10-11")

	w.sabotage(nil)
	run = w.refresh("t", march(20))
	same(w, "the third", fetches(run), "10-11")
	same(w, "its as_of", run.AsOf.Day(), 10)
	w.wantCounts(run, api.Counts{Read: 4, Inserted: 4})
	w.wantSource("t", salesByDay)
	report, err := w.Cost(boss, "t", api.Dates{})
	w.ok(err)
	same(w, "the saving of a backfill that was paid for in parts", *report.LastSaving, 0)
}

func TestAnEditOrAFaultInTheDataDiscardsFinishedPieces(t *testing.T) {
	w := onDuckDB(t)
	const batched = orders + " | batch: 10d | retries: 0"
	w.exec(createOrders, someOrders, "INSERT INTO orders VALUES (1, DATE '2026-03-20', 0)")
	w.put("t", batched)
	w.fails("t", march(20), fault.DuplicateKey, "id=1")
	w.exec("DELETE FROM orders WHERE amount = 10")
	w.failAfterRunning(errOutage, func(q engine.Query) bool { return strings.Contains(q.SQL, ">= DATE '2026-03-11'") })
	same(w, "the fetches after the fault", fetches(w.fails("t", march(20), fault.SourceUnavailable)), "1-11 11-21")
	w.sabotage(nil)
	w.put("t", strings.Replace(batched, "SELECT *", "SELECT id, day, -amount AS amount", 1))
	same(w, "the fetches after the edit", fetches(w.refresh("t", march(20))), "1-11 11-21")
}

func (w *world) waitForRuns(name string, count int) api.Run {
	w.Helper()
	w.eventually("the scheduled run ended", func() bool {
		return len(w.history(name)) >= count && w.get(name).ActiveRun == nil
	})
	runs := w.history(name)
	same(w, "the runs", len(runs), count)
	return runs[0]
}

func (w *world) setPaused(name string, paused bool) {
	w.Helper()
	_, err := w.SetPaused(boss, name, paused)
	w.ok(err)
}

func TestMissedTicksBecomeOneRunAndOverdueRowsAreStale(t *testing.T) {
	now := clockAt(march(6))
	w := onDuckDB(t, now.drives)
	w.exec(createSales, sell(2, 1))
	w.put("t", dailySales+" | schedule: 0 6 * * * | timezone: America/New_York")
	w.refresh("t", "")
	same(w, "the next run", w.get("t").NextRunAt.Format(time.RFC3339), "2026-03-07T11:00:00Z")
	same(w, "stale", w.get("t").Stale, false)

	now.set(march(11))
	w.restart()
	same(w, "stale after four missed ticks", w.get("t").Stale, true)
	w.StartScheduler()
	same(w, "the trigger", w.waitForRuns("t", 2).Trigger, api.BySchedule)
	same(w, "the next run, in summer time", w.get("t").NextRunAt.Format(time.RFC3339), "2026-03-12T10:00:00Z")
	same(w, "stale", w.get("t").Stale, false)

	w.setPaused("t", true)
	w.put("witness", "policy: full | backfill_sql: SELECT 1 AS n | schedule: 0 11 * * *")
	now.set(march(14))
	w.setPaused("witness", false)
	w.waitForRuns("witness", 1)
	same(w, "the runs while paused", len(w.history("t")), 2)
	w.setPaused("t", false)
	w.waitForRuns("t", 3)
}

func TestScheduledRunsDoNotOverlapAndASourceHasALimit(t *testing.T) {
	w := onDuckDB(t, func(c *service.Config) {
		source := c.Sources["default"]
		source.MaxQueries = 1
		c.Sources["default"] = source
	})
	w.put("often", "policy: full | backfill_sql: SELECT 1 AS slow | schedule: '@every 1s'")
	w.put("other", "policy: full | backfill_sql: SELECT 2 AS quick")
	stalled, resume := w.stall("slow")
	w.StartScheduler()
	<-stalled
	other := w.start("other", api.RunRequest{})
	w.eventually("two more ticks passed", func() bool { return time.Since(*w.get("often").NextRunAt) > time.Second })
	same(w, "the runs", len(w.history("often")), 1)
	same(w, "the other API's run", w.get("other").ActiveRun.Status, api.Queued)
	resume()
	w.succeeded(other)
	w.eventually("the missed ticks ran", func() bool { return len(w.history("often")) > 1 })
}

func TestScheduledAuditsGoRoundAllHistoryAndRepairIt(t *testing.T) {
	now := clockAt(march(20))
	w := onDuckDB(t, now.drives)
	w.exec(createSales, sell(1, 1, 9, 9, 15, 15, 20, 20))
	w.put("t", dailySales+" | audit: {schedule: '@daily', slice: 7d, repair: true}")
	w.refresh("t", "")
	w.exec(sell(1, 1, 9, 1, 15, 1))
	w.StartScheduler()
	for i, want := range []string{"11-18", "4-11", "1-4", "11-18"} {
		now.set(march(21 + i))
		w.setPaused("t", false)
		run := w.waitForRuns("t", i+2)
		same(w, "the kind", run.Kind, api.Repair)
		same(w, "the slice", fetches(run), want)
	}
	w.wantSource("t", salesByDay)
}

func TestTheWebhookHearsOfFailureRecoveryAndDrift(t *testing.T) {
	events := make(chan string, 10)
	var calls atomic.Int32
	receiver := httptest.NewServer(http.HandlerFunc(func(reply http.ResponseWriter, r *http.Request) {
		if calls.Add(1) == 1 {
			reply.WriteHeader(http.StatusBadGateway)
			return
		}
		body, _ := io.ReadAll(r.Body)
		mac := hmac.New(sha256.New, []byte("shared"))
		mac.Write(body)
		var e struct{ Event, API string }
		if json.Unmarshal(body, &e) != nil || r.Header.Get("X-Tideline-Signature") != "sha256="+hex.EncodeToString(mac.Sum(nil)) {
			e.Event = "unsigned"
		}
		events <- e.API + " " + e.Event
	}))
	t.Cleanup(receiver.Close)
	w := onDuckDB(t, func(c *service.Config) { c.Webhook = service.Webhook{URL: receiver.URL, Secret: "shared"} })
	w.exec(createSales, sell(1, 1))
	w.put("t", dailySales)
	w.refresh("t", march(9))
	w.failAfterRunning(errOutage, always)
	w.fails("t", march(9), fault.SourceUnavailable)
	w.sabotage(nil)
	w.refresh("t", march(9))
	w.run("t", api.RunRequest{Kind: "verify"})
	w.exec(sell(1, 1))
	w.run("t", api.RunRequest{Kind: "verify"})
	same(w, "the events", [3]string{<-events, <-events, <-events}, [3]string{"t failure", "t recovery", "t drift"})
}

func TestHistoryIsPagedAndBoundedButTheLedgerKeepsItsTotal(t *testing.T) {
	w := onDuckDB(t, func(c *service.Config) { c.KeepRuns = 3 })
	w.exec(createSales, sell(1, 1))
	w.put("t", dailySales)
	var runs []api.Run
	spent := 0.0
	for range 6 {
		runs = append(runs, w.refresh("t", march(1)))
		spent += runs[len(runs)-1].Cost.CU
	}
	first, next, err := w.ListRuns(boss, "t", api.Page{Limit: 2})
	w.ok(err)
	rest, last, err := w.ListRuns(boss, "t", api.Page{Limit: 2, Cursor: next})
	w.ok(err)
	same(w, "the pages", [4]string{first[0].ID, first[1].ID, rest[len(rest)-1].ID, last}, [4]string{runs[5].ID, runs[4].ID, runs[3].ID, ""})
	_, err = w.GetRun(boss, runs[2].ID)
	w.refused(err, fault.NotFound)
	report, err := w.Cost(boss, "t", api.Dates{})
	w.ok(err)
	same(w, "the CU spent", report.SpentCU, spent)
}
