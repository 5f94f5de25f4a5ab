//go:build cgo

package service_test

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"tideline/internal/api"
	"tideline/internal/fault"
	"tideline/internal/service"
	"tideline/queries"
)

func TestReadsWaitForNoCommit(t *testing.T) {
	var gate atomic.Pointer[chan struct{}]
	entered := make(chan struct{})
	w := onDuckDB(t, func(c *service.Config) {
		c.Fault = func(step string) error {
			if step != "commit" {
				return nil
			}
			if g := gate.Swap(nil); g != nil {
				close(entered)
				<-*g
			}
			return nil
		}
	})
	w.put("slow", harmlessSQL)
	w.put("t", harmlessSQL)
	run := w.refresh("t", "") // and not read since
	open, paused := make(chan struct{}), make(chan error)
	gate.Store(&open)
	go func() { _, err := w.SetPaused(boss, "slow", true); paused <- err }()
	<-entered

	w.wantRows("t", "1,calm")
	same(w, "paused before its commit", w.get("slow").Paused, false)
	same(w, "the history", w.history("t")[0].ID, run.ID)
	_, err := w.SQL(t.Context(), boss, api.SQLRequest{SQL: `SELECT * FROM {{ ref "t" }}`})
	w.ok(err)
	close(open)
	w.ok(<-paused)
}

func TestAPanicWhilePublishingFailsOnlyThatRun(t *testing.T) {
	var commits atomic.Int32
	w := onDuckDB(t, func(c *service.Config) {
		c.Fault = func(step string) error {
			if step == "commit" && commits.Add(-1) == 0 {
				panic("planted")
			}
			return nil
		}
	})
	w.put("t", harmlessSQL)
	commits.Store(4) // the run is queued, its query starts and ends, and it is published
	w.fails("t", "", fault.Internal, "planted")
	w.refresh("t", "")
	w.wantRows("t", "1,calm")
}

func TestAPreviewThatWaitsForASlotSaysSo(t *testing.T) {
	w := onDuckDB(t, func(c *service.Config) {
		source := c.Sources["default"]
		source.MaxQueries = 1
		c.Sources["default"], c.SQLTimeout = source, 50*time.Millisecond
	})
	w.put("t", harmlessSQL)
	stalled, resume := w.stall("calm")
	defer resume()
	w.start("t", api.RunRequest{})
	<-stalled
	_, err := w.Preview(t.Context(), boss, queries.Definition{BackfillSQL: "SELECT 1 AS n"})
	w.refused(err, fault.Timeout, "waited", "slot")
}

func TestACallerWhoLeavesIsNoFaultOfTheServer(t *testing.T) {
	w := onDuckDB(t)
	ctx, leave := context.WithCancel(t.Context())
	time.AfterFunc(50*time.Millisecond, leave)
	_, err := w.SQL(ctx, boss, api.SQLRequest{SQL: "SELECT count(*) FROM range(1000000000000)"})
	same(w, "the cause is kept", errors.Is(fault.From(err).Within("sql"), context.Canceled), true)
}

const (
	parentOfIDs  = "policy: full | primary_key: id | backfill_sql: SELECT id FROM ids"
	fragileChild = `primary_key: k | backfill_sql: SELECT 1 AS k, id FROM {{ ref "t" }}` // fails on two ids
)

func TestAChildsFailureIsClearedWhenItsParentIsMended(t *testing.T) {
	w := onDuckDB(t)
	w.exec("CREATE TABLE ids AS SELECT 1 AS id")
	w.put("t", parentOfIDs)
	w.put("child", fragileChild)
	w.refresh("t", "")
	w.exec("INSERT INTO ids VALUES (2)")
	w.fails("t", "", fault.ChainFailed)
	w.exec("DELETE FROM ids WHERE id = 2")
	w.refresh("t", "")
	child := w.get("child")
	same(w, "the child's last run", child.LastRun.Status, api.Succeeded)
	same(w, "stale", child.Stale, false)
}

func TestWithContinueAFailedChildHoldsBackOnlyItsOwnDescendants(t *testing.T) {
	w := onDuckDB(t)
	w.exec("CREATE TABLE ids AS SELECT 1 AS id")
	w.put("t", "on_child_failure: continue | "+parentOfIDs)
	w.put("child", fragileChild)
	w.put("sibling", `primary_key: id | backfill_sql: SELECT id FROM {{ ref "t" }}`)
	w.put("both", `primary_key: id | backfill_sql: SELECT s.id FROM {{ ref "sibling" }} s, {{ ref "child" }} c`)
	w.refresh("t", "")
	w.exec("INSERT INTO ids VALUES (2)")
	w.wantWarnings(w.refresh("t", "").Warnings, "child_failed")
	for name, want := range map[string]string{"t": "1 2", "sibling": "1 2", "child": "1,1", "both": "1"} {
		w.wantRows(name, want)
		same(w, name+" is stale", w.get(name).Stale, name == "child" || name == "both")
	}
	w.refused(w.get("child").LastRun.Error, fault.DuplicateKey)

	// Set further down, it covers only the failures below it.
	w.put("t", parentOfIDs)
	w.put("sibling", `on_child_failure: continue | primary_key: id | backfill_sql: SELECT id FROM {{ ref "t" }}`)
	w.fails("t", "", fault.ChainFailed, "child")
	w.put("child", strings.Replace(fragileChild, `"t"`, `"sibling"`, 1), true)
	w.exec("INSERT INTO ids VALUES (3)")
	w.refresh("t", "")
	w.wantRows("sibling", "1 2 3")

	w.exec("DELETE FROM ids WHERE id < 3")
	w.run("t", api.RunRequest{Force: true})
	w.wantRows("both", "3")
	same(w, "stale", w.get("both").Stale, false)
}

func TestAChildIsSkippedOnlyIfItsRowsCannotHaveChanged(t *testing.T) {
	w := onDuckDB(t)
	w.put("t", harmlessSQL)
	runs := map[string]int{"id": 1, "current_date": 3, "now()::DATE": 3, "'now()'": 1, `'{{ .End.Format "2006-01-02" }}'`: 2}
	names := map[string]string{}
	for expression := range runs {
		names[expression] = fmt.Sprint("child", len(names))
		w.put(names[expression], `primary_key: id | backfill_sql: SELECT id, `+expression+` AS x FROM {{ ref "t" }}`)
	}
	for _, day := range []int{1, 1, 2} {
		w.refresh("t", march(day))
	}
	for expression, want := range runs {
		same(w, "the runs of "+expression, len(w.history(names[expression])), want)
	}
}

func TestAChildShowsItsAncestorsStalenessAndDriftOnce(t *testing.T) {
	now := clockAt(march(5))
	w := onDuckDB(t, now.drives)
	w.exec(createSales, sell(1, 1))
	w.put("t", "stale_after: 2d | "+dailySales)
	w.put("middle", `primary_key: day | backfill_sql: SELECT day FROM {{ ref "t" }}`)
	w.put("leaf", `primary_key: day | backfill_sql: SELECT day FROM {{ ref "t" }} JOIN {{ ref "middle" }} USING (day)`)
	w.refresh("t", "")
	w.exec(sell(1, 1))
	w.run("t", api.RunRequest{Kind: "verify"})
	src, err := w.Rows(boss, "leaf")
	w.ok(err)
	defer src.Release()
	same(w, "the drift", [2]int64{w.get("leaf").DriftRows, src.DriftRows}, [2]int64{1, 1})
	for day, want := range map[int]bool{7: false, 8: true} {
		now.set(march(day))
		same(w, "stale", [2]bool{w.get("t").Stale, w.get("leaf").Stale}, [2]bool{want, want})
	}
	w.run("t", api.RunRequest{Kind: "repair"})
	same(w, "the drift after a repair", w.get("leaf").DriftRows, 0)
}
