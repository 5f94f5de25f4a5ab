package faulttest

import (
	"crypto/rand"
	"encoding/json"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"

	"tideline/costing"
	"tideline/internal/api"
	"tideline/internal/engine/trino/trinotest"
	"tideline/internal/fault"
)

// wire is a TCP proxy that fails, on every connection, once Trino has sent so many bytes.
type wire struct {
	stall   bool // instead of cutting
	allowed atomic.Int64
}

func (w *wire) mend() { w.allowed.Store(1 << 60) }

func (w *wire) listen(t *testing.T, target string) (address string) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	must(t, err)
	t.Cleanup(func() { listener.Close() })
	w.mend()
	go func() {
		for {
			client, err := listener.Accept()
			if err != nil {
				return
			}
			go w.carry(client, target)
		}
	}()
	return listener.Addr().String()
}

func (w *wire) carry(client net.Conn, target string) {
	defer client.Close()
	trino, err := net.Dial("tcp", target)
	if err != nil {
		return
	}
	defer trino.Close()
	gone := make(chan struct{})
	go func() {
		_, _ = io.Copy(trino, client)
		trino.Close()
		close(gone)
	}()
	for buffer := make([]byte, 4096); ; {
		n, err := trino.Read(buffer)
		if w.allowed.Add(-int64(n)) < 0 {
			if w.stall {
				<-gone
			}
			return
		}
		if _, unsent := client.Write(buffer[:n]); err != nil || unsent != nil {
			return
		}
	}
}

// wantBooked checks that each of the run's queries is in the ledger, and that none
// that was lost passes for free.
func wantBooked(t *testing.T, p *server, run api.Run) {
	t.Helper()
	var ledger struct{ Data []costing.Entry }
	p.Call("GET /v1/apis/"+run.API+"/ledger", "").Want(http.StatusOK).Decode(&ledger)
	var booked costing.Cost
	var entries, failed int
	var spent float64
	for _, entry := range ledger.Data {
		if spent += entry.Cost.CU; entry.Run != run.ID {
			continue
		}
		t.Logf("ledger: failed=%v %+v", entry.Failed, entry.Cost)
		if booked, entries = booked.Add(entry.Cost), entries+1; entry.Failed {
			failed++
		}
	}
	if lost := run.Queries[0].Cost; !lost.Unknown && lost.CU == 0 {
		t.Errorf("the query that was lost is said to have cost nothing")
	}
	if entries != len(run.Queries) || failed == 0 || booked != run.Cost {
		t.Errorf("the ledger has %d entries (%d failed) worth %+v, for %d queries worth %+v", entries, failed, booked, len(run.Queries), run.Cost)
	}
	var report costing.Report
	if p.Call("GET /v1/apis/"+run.API+"/cost", "").Want(http.StatusOK).Decode(&report); report.SpentCU != spent {
		t.Errorf("spent_cu is %v, but the ledger adds up to %v", report.SpentCU, spent)
	}
}

func wantUnavailable(t *testing.T, p *server, run api.Run) {
	t.Helper()
	if run.Status != api.Failed || run.Error.Code != fault.SourceUnavailable || run.Error.Hint == "" {
		t.Fatalf("the run ended as %s with %+v", run.Status, run.Error)
	}
	t.Log(run.Error)
	wantBooked(t, p, run)
}

func wantRetried(t *testing.T, p *server, run api.Run) {
	t.Helper()
	if run.Status != api.Succeeded || len(run.Queries) < 2 {
		t.Fatalf("the run ended as %s after %d queries, with %+v", run.Status, len(run.Queries), run.Error)
	}
	wantBooked(t, p, run)
}

func TestALostConnectionIsRetriedOrFailsCleanly(t *testing.T) {
	t.Parallel()
	trino, err := url.Parse(trinotest.URL(t))
	must(t, err)
	for _, c := range []struct {
		name    string
		stall   bool
		retries int
	}{{"cut and mended", false, 5}, {"cut for good", false, 0}, {"stalled and mended", true, 5}, {"stalled for good", true, 0}} {
		t.Run(c.name, func(t *testing.T) {
			t.Parallel()
			s, w := newSite(t), &wire{stall: c.stall}
			s.write("tideline.yaml", "sources:", "  default:", "    url: trino://test@"+w.listen(t, trino.Host), "    stall_timeout: 4s")
			p := s.serve()
			p.Publish("orders", fmt.Sprintf("{primary_key: orderkey, policy: full, retries: %d, backfill_sql: 'SELECT orderkey, comment FROM tpch.tiny.orders'}", c.retries))
			before := p.export("orders")

			w.allowed.Store(100_000) // well into the rows
			id := p.start("orders")
			if c.retries == 0 {
				wantUnavailable(t, p, p.runNow(id, "?wait=true"))
			} else {
				eventually(t, "the first query fails", func() bool {
					queries := p.runNow(id, "").Queries
					return len(queries) > 0 && queries[0].Status.Ended()
				})
				w.mend()
				wantRetried(t, p, p.runNow(id, "?wait=true"))
			}
			if p.export("orders") != before {
				t.Error("the rows changed")
			}
			w.mend()
			p.Refresh("orders", "")
		})
	}
}

func TestTheConfigFileSignsInToASecureTrino(t *testing.T) {
	t.Parallel()
	dir := trinotest.SecureDir(t)
	const nations = "{primary_key: nationkey, policy: full, backfill_sql: 'SELECT nationkey, name FROM tpch.tiny.nation'}"
	password := readText(t, dir, "secrets", "password")
	s := newSite(t)
	s.write("tideline.yaml", "sources:", "  default:", "    url: "+readText(t, dir, "url"),
		"    password: ${TRINO_PASSWORD}", "    ca_file: "+filepath.Join(dir, "secrets", "ca.pem"))

	s.env = []string{"TRINO_PASSWORD=" + password}
	p := s.serve()
	p.Publish("nations", nations)
	wantWords(t, p.export("nations"), "0,ALGERIA", "24,UNITED STATES")
	p.stop()
	seen := p.logged()

	s.env = []string{"TRINO_PASSWORD=not-" + password}
	p = s.serve()
	why := p.failedRun("nations", "")
	wantWords(t, why, "source_unavailable", "password")
	wantWords(t, p.export("nations"), "0,ALGERIA")
	if strings.Contains(seen+why+p.logged(), password) {
		t.Error("the password is in a log or an error")
	}
}

func readText(t *testing.T, path ...string) string {
	t.Helper()
	text, err := os.ReadFile(filepath.Join(path...))
	must(t, err)
	return strings.TrimSpace(string(text))
}

// cluster is a coordinator and two workers that scripts/trino.sh runs, and that the tests may kill.
type cluster struct {
	t        *testing.T
	dir, url string
}

func needCluster(t *testing.T) *cluster {
	c := &cluster{t: t, dir: os.Getenv("TIDELINE_TEST_CLUSTER")}
	if c.dir == "" {
		t.Skip("takes minutes: set TIDELINE_TEST_CLUSTER to a folder for a cluster of its own")
	}
	c.revive()
	return c
}

func (c *cluster) revive() {
	c.t.Helper()
	if out, err := exec.Command("../../scripts/trino.sh", "--cluster", "--port", "free", "--dir", c.dir).CombinedOutput(); err != nil {
		c.t.Fatalf("starting the cluster: %v\n%s", err, out)
	}
	c.url = readText(c.t, c.dir, "url")
}

// killInMidQuery starts a run, and kills the node once rows are arriving.
func (c *cluster) killInMidQuery(p *server, name, node string) api.Run {
	c.t.Helper()
	pid, err := strconv.Atoi(readText(c.t, c.dir, node+".pid"))
	must(c.t, err)
	id := p.start(name)
	eventually(c.t, "rows arrive", func() bool {
		run := p.runNow(id, "")
		if run.Status.Ended() {
			c.t.Fatalf("the run ended before the kill: %+v", run.Error)
		}
		return run.Progress != nil && run.Progress.Rows > 0
	})
	must(c.t, syscall.Kill(pid, syscall.SIGKILL))
	return p.runNow(id, "?wait=true")
}

// demoRows runs the demo, and gives the export of each API that it leaves.
func demoRows(t *testing.T, flags ...string) map[string]string {
	s := newSite(t)
	s.run(append([]string{"demo", "--exit", "--data", "demo"}, flags...)...)
	s.data = filepath.Join(s.dir, "demo", "data")
	p := s.serve()
	defer p.stop()
	var apis struct{ Data []struct{ Name string } }
	p.Call("GET /v1/apis", "").Want(http.StatusOK).Decode(&apis)
	rows := map[string]string{}
	for _, shown := range apis.Data {
		rows[shown.Name] = p.export(shown.Name)
	}
	return rows
}

func TestClusterGivesTheDemoTheRowsOfOneNodeAndOfDuckDB(t *testing.T) {
	c := needCluster(t)
	schema := "tideline_demo_" + strings.ToLower(rand.Text()[:8])
	oneNode := trinotest.URL(t) + "/iceberg/" + schema
	t.Cleanup(func() { trinotest.Exec(t, "DROP SCHEMA IF EXISTS iceberg."+schema+" CASCADE") })
	want := demoRows(t)
	if len(want) == 0 {
		t.Fatal("the demo left no API")
	}
	for place, source := range map[string]string{"cluster": c.url, "one node": oneNode} {
		t.Run(place, func(t *testing.T) {
			got := demoRows(t, "--source", source)
			for name, rows := range want {
				if t.Logf("%s: %d rows", name, strings.Count(rows, "\n")-1); got[name] != rows {
					t.Errorf("%s has\n%.400s\nand on DuckDB\n%.400s", name, got[name], rows)
				}
			}
		})
	}
}

func TestClusterMayLoseAWorkerOrItsCoordinatorInMidQuery(t *testing.T) {
	c := needCluster(t)
	p := newSite(t).serve("--source", c.url)
	const orders = 1_500_000
	p.register("orders", "{primary_key: orderkey, policy: full, retries: 3, backfill_sql: 'SELECT orderkey, comment FROM tpch.sf1.orders'}")

	run := c.killInMidQuery(p, "orders", "worker1")
	if wantRetried(t, p, run); run.Rows.Inserted != orders {
		t.Errorf("%d rows were stored, not %d", run.Rows.Inserted, orders)
	}
	wantUnavailable(t, p, c.killInMidQuery(p, "orders", "coordinator"))
	page := p.Call("GET /v1/apis/orders/rows?count=true&limit=1", "").Want(http.StatusOK)
	if page.Field("meta.count") != strconv.Itoa(orders) || page.Field("meta.stale") != "true" {
		t.Errorf("with Trino down the rows are %s", page.Body)
	}

	c.revive()
	must(t, json.Unmarshal(p.Refresh("orders", "").Body, &run))
	if run.Rows.Unchanged != orders || run.Rows.Read != orders {
		t.Errorf("the retried run had stored other rows than a clean one reads: %+v", run.Rows)
	}
}
