//go:build cgo && unix

package cli

import (
	"bufio"
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"tideline/internal/api"
	"tideline/internal/apptest"
)

// user runs the program in a folder of their own.
type user struct {
	t                  *testing.T
	dir, server, token string
}

func newUser(t *testing.T, server *apptest.Server) user {
	return user{t: t, dir: t.TempDir(), server: server.URL, token: server.Token}
}

func (u user) command(args ...string) *exec.Cmd {
	cmd := exec.CommandContext(u.t.Context(), "tideline", args...)
	cmd.Dir, cmd.Env = u.dir, []string{"TIDELINE_SERVER=" + u.server, "TIDELINE_TOKEN=" + u.token}
	return cmd
}

func (u user) run(status int, args ...string) (stdout, stderr string) {
	u.t.Helper()
	var out, errs bytes.Buffer
	cmd := u.command(args...)
	cmd.Stdout, cmd.Stderr = &out, &errs
	if err := cmd.Run(); cmd.ProcessState.ExitCode() != status {
		u.t.Fatalf("%v ended with %v, not status %d:\n%s%s", args, err, status, &out, &errs)
	}
	return out.String(), errs.String()
}

func (u user) write(name, text string) {
	u.t.Helper()
	if err := os.WriteFile(filepath.Join(u.dir, name), []byte(text), 0o600); err != nil {
		u.t.Fatal(err)
	}
}

// through gives a user whose requests go to handle, which may pass them on to the real server.
func (u user) through(handle func(w http.ResponseWriter, r *http.Request, next http.Handler)) user {
	target, _ := url.Parse(u.server)
	next := httputil.NewSingleHostReverseProxy(target)
	proxy := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { handle(w, r, next) }))
	u.t.Cleanup(proxy.Close)
	u.server = proxy.URL
	return u
}

func TestCtrlCLeavesARunGoingAndCancelStopsIt(t *testing.T) {
	t.Parallel()
	u := newUser(t, apptest.Start(t))
	u.write("slow.yaml", "{policy: full, backfill_sql: 'SELECT max(hash(range)) AS n FROM range(10000000000000)'}")
	apply := u.command("apply", "slow.yaml")
	stderr, _ := apply.StderrPipe()
	if err := apply.Start(); err != nil {
		t.Fatal(err)
	}
	said := ""
	for lines := bufio.NewScanner(stderr); lines.Scan(); said += lines.Text() + "\n" {
		if strings.HasSuffix(lines.Text(), ": fetching") {
			_ = apply.Process.Signal(os.Interrupt)
		}
	}
	if _ = apply.Wait(); apply.ProcessState.ExitCode() != 130 || strings.ContainsAny(said, "\r\x1b") ||
		!strings.Contains(said, "Ctrl-C leaves it running") || !strings.Contains(said, "Stop it with: tideline cancel r1-1") {
		t.Errorf("%v, after:\n%s", apply.ProcessState, said)
	}
	if out, _ := u.run(0, "cancel", "slow"); !strings.Contains(out, "run r1-1 was cancelled") {
		t.Error(out)
	}
	if _, said := u.run(1, "runs", "r1-1", "--wait"); !strings.Contains(said, "cancelled by admin") {
		t.Error(said)
	}
}

func TestARunIsFollowedToItsEndThroughAProxyThatCutsLongRequests(t *testing.T) {
	t.Parallel()
	u := newUser(t, withOrders(t)).through(func(w http.ResponseWriter, r *http.Request, next http.Handler) {
		if r.URL.Query().Has("wait") {
			http.Error(w, "timed out", http.StatusGatewayTimeout)
			return
		}
		next.ServeHTTP(w, r)
	})
	if out, _ := u.run(0, "refresh", "orders"); !strings.Contains(out, "succeeded") {
		t.Error(out)
	}
}

func TestADownloadThatBreaksOffLeavesTheOldFile(t *testing.T) {
	t.Parallel()
	u := newUser(t, withOrders(t)).through(func(w http.ResponseWriter, r *http.Request, next http.Handler) {
		if !strings.HasSuffix(r.URL.Path, "/export") && r.URL.Path != "/v1/backup" {
			next.ServeHTTP(w, r)
			return
		}
		_, _ = io.WriteString(w, "id,day,status,amount\n1,2026-01-09,paid,12.5\n")
		w.(http.Flusher).Flush()
		panic(http.ErrAbortHandler)
	})
	u.write("old.csv", "old")
	for _, args := range []string{"export orders -o old.csv", "export orders new.csv", "backup old.csv", "export orders", "export --format cdm orders lake"} {
		if _, said := u.run(1, strings.Fields(args)...); !strings.Contains(said, "broke off") {
			t.Errorf("%s: %s", args, said)
		}
	}
	var left []string
	_ = filepath.WalkDir(u.dir, func(path string, d os.DirEntry, err error) error {
		if err == nil && !d.IsDir() {
			text, _ := os.ReadFile(path)
			left = append(left, d.Name()+"="+string(text))
		}
		return err
	})
	if !slices.Equal(left, []string{"old.csv=old"}) {
		t.Errorf("left behind: %q", left)
	}
}

func TestAServerThatIsDownOrNotTidelineGetsItsRemedy(t *testing.T) {
	t.Parallel()
	server := apptest.Start(t)
	u := newUser(t, server)
	for want, handle := range map[string]http.HandlerFunc{
		"Another program may have that port":     func(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, "<html>") },
		"check that the server behind it":        func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusBadGateway) },
		"It redirects to https://tideline.test.": http.RedirectHandler("https://tideline.test/", http.StatusMovedPermanently).ServeHTTP,
	} {
		other := u.through(func(w http.ResponseWriter, r *http.Request, _ http.Handler) { handle(w, r) })
		for _, args := range [][]string{{"list"}, {"backup", "copy"}} {
			if _, said := other.run(1, args...); !strings.Contains(said, want) {
				t.Errorf("%v lacks %q: %s", args, want, said)
			}
		}
	}
	server.Stop()
	if _, said := u.run(1, "list"); !strings.Contains(said, "Start one with: tideline serve") {
		t.Error(said)
	}
}

func TestRenderPrintsWhatARunSends(t *testing.T) {
	if testing.Short() {
		t.Skip("slow")
	}
	t.Parallel()
	server := apptest.Start(t)
	server.WriteFile("t.csv", "day,n", "2026-01-02,1")
	u := newUser(t, server)
	const common = "primary_key: day\ntime_column: day\nlookback: 2d\ntimezone: Asia/Tokyo\n"
	for name, c := range map[string]struct{ timeType, rest string }{
		"derived": {"date", "backfill_sql: SELECT * FROM t; -- all"},
		"hourly":  {"timestamp", "grain: hour\nbackfill_sql: SELECT day::timestamp AS day FROM t"},
		"texts":   {"text", "start: 2026-01-01\nbackfill_sql: SELECT day::varchar AS day FROM t"},
		"batched": {"date", "start: 2025-12-29\nbatch: 3d\nbackfill_sql: SELECT * FROM t WHERE {{ window \"day\" }}"},
		"probed":  {"date", "probe_lookback: 9d\nbackfill_sql: SELECT * FROM t WHERE {{ window \"day\" }}\nprobe_sql: SELECT day, count(*) FROM t WHERE {{ window \"day\" }} GROUP BY 1"},
	} {
		u.write(name+".yaml", common+c.rest)
		u.run(0, "apply", name+".yaml", "--no-run")
		for _, asOf := range []string{"2026-01-03T10:00:00Z", "2026-01-09T20:00:00Z"} {
			var run api.Run
			server.Refresh(name, fmt.Sprintf(`{"as_of": %q}`, asOf)).Decode(&run)
			out, _ := u.run(0, "render", name+".yaml", "--json", "--all", "--time-type", c.timeType, "--as-of", asOf, "--covered-through", "2026-01-03T10:00:00Z")
			var rendered struct{ Data []statement }
			if err := json.Unmarshal([]byte(out), &rendered); err != nil {
				t.Fatal(err)
			}
			printed := slices.DeleteFunc(rendered.Data, func(st statement) bool { return string(st.Run) != string(run.Kind) })
			run.Queries = slices.DeleteFunc(run.Queries, func(q api.Query) bool { return q.Purpose == api.Check }) // they follow from the rows
			if name == "probed" && run.Kind == "incremental" {                                                     // the probe's result narrows the fetch
				printed, run.Queries = printed[:1], run.Queries[:1]
			}
			if len(run.Queries) > len(printed) && strings.Contains(run.Queries[len(printed)].SQL, "1 AS reached") {
				run.Queries = run.Queries[:len(printed)] // sent only because the result fell short
			}
			if !slices.EqualFunc(printed, run.Queries, func(st statement, q api.Query) bool { return st.SQL == q.SQL }) {
				t.Errorf("%s, %s: rendered %+v, but sent %+v", name, run.Kind, printed, run.Queries)
			}
		}
	}
}

func TestRowsFollowsCursorsPastTheLargestPage(t *testing.T) {
	t.Parallel()
	server := apptest.Start(t)
	server.Publish("big", "{primary_key: n, policy: full, backfill_sql: 'SELECT 9007199254740993 + range AS n FROM range(20003)'}")
	u := newUser(t, server)
	for args, want := range map[string]int{"--all": 20003, "--limit=10001": 10001, "n=lt.0": 0} {
		out, _ := u.run(0, "rows", "big", args, "--json")
		var page struct{ Data []struct{ N int64 } }
		if err := json.Unmarshal([]byte(out), &page); err != nil || len(page.Data) != want {
			t.Fatalf("%s: %d rows, %v", args, len(page.Data), err)
		}
		out, _ = u.run(0, "rows", "big", args)
		lines := strings.Fields(out)[1:]
		if len(lines) != want {
			t.Fatalf("%s: the table has %d rows", args, len(lines))
		}
		for i, row := range page.Data {
			if n := 9007199254740993 + int64(i); row.N != n || lines[i] != fmt.Sprint(n) {
				t.Fatalf("%s: row %d is %d and %s", args, i, row.N, lines[i])
			}
		}
	}
}
