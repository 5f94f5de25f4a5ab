//go:build cgo && unix

package service_test

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"strconv"
	"sync/atomic"
	"syscall"
	"testing"

	"tideline/cache"
	"tideline/internal/api"
	"tideline/internal/fault"
	"tideline/internal/service"
)

// tripwire counts durable steps once armed, and trips at one of them.
type tripwire struct {
	left    atomic.Int64
	tripped atomic.Bool
	trip    func() error
}

func (t *tripwire) guards(c *service.Config) {
	c.Fault = func(string) error {
		if t.left.Add(-1) != 0 {
			return nil
		}
		t.tripped.Store(true)
		return t.trip()
	}
}

// The parent's values, and so the child's, tell which day's refresh they come from.
func (w *world) datedChain() {
	w.Helper()
	w.put("t", `primary_key: id | time_column: day | policy: replace_window | indexes: [[v]] | start: 2026-03-01 | lookback: 1mo | batch: 2w | `+
		`backfill_sql: SELECT * FROM (SELECT range + {{ .Now.Day }} AS id, DATE '2026-03-01' AS day, {{ .Now.Day }} AS v FROM range(600)) WHERE {{ window "day" }}`)
	w.put("sum", child("SELECT sum(v) AS v FROM <t>"))
	w.refresh("t", march(15))
}

// wholeDay checks that the chain's rows, index and coverage are all of one day, and gives it.
func (w *world) wholeDay() int {
	w.Helper()
	day := w.get("t").CoveredThrough.Day()
	result, err := w.SQL(w.Context(), boss, api.SQLRequest{SQL: `SELECT min(id) AS first, count(*) AS n, min(v) AS low, max(v) AS high FROM {{ ref "t" }}`})
	w.ok(err)
	same(w, "the parent's rows", string(result.Data[0]), fmt.Sprintf(`{"first":%d,"n":600,"low":%[1]d,"high":%[1]d}`, day))
	w.wantRows(fmt.Sprintf("t?v=lt.%d", day), "")
	w.wantRows("sum?select=v", strconv.Itoa(600*day))
	same(w, "the day that the child covers", w.get("sum").CoveredThrough.Day(), day)
	return day
}

// nextDay refreshes the chain as of the day after day, and reports whether that succeeded.
func (w *world) nextDay(day int) bool {
	w.Helper()
	run, err := w.StartRun(boss, "t", api.RunRequest{AsOf: march(day + 1)})
	return err == nil && w.wait(run).Status == api.Succeeded
}

func TestARefreshThatFailsAtAnyStepLeavesTheOldVersionOrTheNewOneWhole(t *testing.T) {
	if testing.Short() {
		t.Skip("slow")
	}
	t.Parallel()
	for step := int64(1); ; step++ {
		wire := &tripwire{trip: func() error { return errors.New("injected") }}
		ok := t.Run(fmt.Sprint("step ", step), func(t *testing.T) {
			w := duckWorld(t, t.TempDir(), wire.guards)
			w.datedChain()
			wire.left.Store(step)
			want := 15
			if w.nextDay(15) {
				want = 16
			}
			wire.left.Store(0)
			same(w, "the day", w.wholeDay(), want)
			w.restart()
			same(w, "the day after a restart", w.wholeDay(), want)
			same(w, "whether the next refresh works", w.nextDay(want), true)
			same(w, "the day after it", w.wholeDay(), want+1)
		})
		if !ok || !wire.tripped.Load() {
			if step < 10 {
				t.Errorf("only %d steps were tried", step)
			}
			return
		}
	}
}

const killHome, killStep = "TIDELINE_TEST_KILL_HOME", "TIDELINE_TEST_KILL_STEP"

func TestAChainKilledAtAnyStepComesBackAllOldOrAllNew(t *testing.T) {
	if testing.Short() {
		t.Skip("slow")
	}
	if home := os.Getenv(killHome); home != "" {
		// This is the process that gets killed.
		wire := &tripwire{trip: func() error { _ = syscall.Kill(os.Getpid(), syscall.SIGKILL); select {} }}
		w := duckWorld(t, home, wire.guards)
		w.datedChain()
		step, _ := strconv.ParseInt(os.Getenv(killStep), 10, 64)
		wire.left.Store(step)
		same(w, "whether the refresh works", w.nextDay(15), true)
		return
	}
	t.Parallel()
	for step, killed := 1, true; killed; step++ {
		home := t.TempDir()
		victim := exec.CommandContext(t.Context(), os.Args[0], "-test.run=^"+t.Name()+"$")
		victim.Env = append(os.Environ(), killHome+"="+home, killStep+"="+strconv.Itoa(step))
		output, err := victim.CombinedOutput()
		if killed = victim.ProcessState.Sys().(syscall.WaitStatus).Signaled(); !killed && (err != nil || step < 10) {
			t.Fatalf("step %d: %v\n%s", step, err, output)
		}
		t.Run(fmt.Sprint("step ", step), func(t *testing.T) {
			w := duckWorld(t, home)
			day, last := w.wholeDay(), w.history("t")[0]
			same(w, "the day", day == 16, !killed)
			if killed && step > 1 {
				w.refused(last.Error, fault.Interrupted)
			}
			same(w, "whether the next refresh works", w.nextDay(day), true)
			same(w, "the day after it", w.wholeDay(), day+1)
		})
	}
}

func TestABackupTakenDuringARefreshRestoresToAWholeVersion(t *testing.T) {
	if testing.Short() {
		t.Skip("slow")
	}
	w := onDuckDB(t)
	w.datedChain()
	made, err := w.CreateToken(boss, api.TokenRequest{Name: "app", Role: api.Reader})
	w.ok(err)
	var backups []*bytes.Buffer
	for day := 15; day < 18; day++ {
		run := w.start("t", api.RunRequest{AsOf: march(day + 1)})
		for taken := 0; taken < 3; taken++ {
			backups = append(backups, &bytes.Buffer{})
			w.ok(w.Backup(w.Context(), boss, backups[len(backups)-1]))
			w.eventually("the run moved on", func() bool {
				active := w.get("t").ActiveRun
				return active == nil || len(active.Queries) > taken || w.get("sum").ActiveRun != nil
			})
		}
		w.succeeded(run)
	}
	for _, backup := range backups {
		home := t.TempDir()
		w.ok(cache.Restore(home+"/data", backup))
		restored := duckWorld(t, home)
		day := restored.wholeDay()
		same(restored, "whether the next refresh works", restored.nextDay(day), true)
		_, err := restored.Authenticate(made.Secret)
		restored.ok(err)
	}
}
