package faulttest

import (
	"context"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"testing"

	"tideline/internal/api"
)

// uninterruptible is one scalar call that would take hours, and never looks at DuckDB's interrupt flag.
const uninterruptible = "levenshtein(repeat('a',1000000),repeat('b',1000000))"

func sqlBody(sql string) string { return fmt.Sprintf(`{"sql": %q}`, sql) }

func fullAPI(sql string) string {
	return fmt.Sprintf("primary_key: id\npolicy: full\nbackfill_sql: %q\n", sql)
}

// processStat gives the fields of /proc/PID/stat from the state on, or nil once the process has ended.
func processStat(pid int) []string {
	stat, _ := os.ReadFile(fmt.Sprintf("/proc/%d/stat", pid))
	fields := strings.Fields(string(stat[strings.LastIndexByte(string(stat), ')')+1:]))
	if len(fields) == 0 || fields[0] == "Z" {
		return nil
	}
	return fields
}

// workerTicks gives each child of the server with the processor time that it has used.
func (p *server) workerTicks() map[int]int {
	const parentField, userTimeField = 1, 11
	ticks := map[int]int{}
	processes, err := os.ReadDir("/proc")
	must(p.t, err)
	for _, entry := range processes {
		pid, _ := strconv.Atoi(entry.Name())
		if stat := processStat(pid); stat != nil && stat[parentField] == strconv.Itoa(p.cmd.Process.Pid) {
			ticks[pid], _ = strconv.Atoi(stat[userTimeField])
		}
	}
	return ticks
}

// stuckWorker calls start, and waits for a worker to have been at work on it for longer than any query's set-up takes.
func (p *server) stuckWorker(start func()) (worker int) {
	p.t.Helper()
	const stuckTicks = 40
	before := p.workerTicks()
	start()
	eventually(p.t, "a worker is stuck", func() bool {
		for pid, ticks := range p.workerTicks() {
			if ticks-before[pid] >= stuckTicks {
				worker = pid
			}
		}
		return worker != 0
	})
	return worker
}

func (p *server) awaitEnd(worker int) {
	p.t.Helper()
	eventually(p.t, "the worker has ended", func() bool { return processStat(worker) == nil })
}

// send makes a request in the background. Its status comes on the channel, or 0 if there was no reply.
func (p *server) send(ctx context.Context, token, request, body string) <-chan int {
	method, path, _ := strings.Cut(request, " ")
	r, err := http.NewRequestWithContext(ctx, method, p.URL+path, strings.NewReader(body))
	must(p.t, err)
	r.Header.Set("Authorization", "Bearer "+token)
	status := make(chan int, 1)
	go func() {
		defer close(status)
		if response, err := p.HTTP.Do(r); err == nil {
			status <- response.StatusCode
			_ = response.Body.Close()
		}
	}()
	return status
}

func (p *server) wantSQLToWork() {
	p.t.Helper()
	wantWords(p.t, string(p.Call("POST /v1/sql", sqlBody("SELECT 6 * 7 AS n")).Want(http.StatusOK).Body), `"n":42`)
}

func TestSQLThatOutgrowsItsMemoryIsRefusedNearTheLimit(t *testing.T) {
	t.Parallel()
	p := newSite(t).serve()
	for _, sql := range []string{"SELECT len(range(600000000)) AS id", "SELECT sum(len(range(i + 200000))) AS id FROM range(2048) t(i)"} {
		wantWords(t, string(p.Call("POST /v1/sql", sqlBody(sql)).Want(http.StatusRequestEntityTooLarge).Body), "too_large", "384 MiB")
	}
	p.register("greedy", fullAPI("SELECT sum(len(range(i + 200000))) AS id FROM range(2048) t(i)"))
	wantWords(t, p.failedRun("greedy", ""), "too_large", "384 MiB")
	p.wantSQLToWork()
	serverMiB := p.peakMiB()
	p.stop()
	// Having waited for its workers, the server reports the greatest peak among them and itself.
	usage, _ := p.cmd.ProcessState.SysUsage().(*syscall.Rusage)
	var own syscall.Rusage // a child's peak starts at its parent's
	must(t, syscall.Getrusage(syscall.RUSAGE_SELF, &own))
	if t.Logf("the server took %d MiB, and the largest process %d", serverMiB, usage.Maxrss>>10); serverMiB > 300 || usage.Maxrss > max(800<<10, own.Maxrss) {
		t.Error("the caps are 300 and 800 MiB")
	}
}

func TestSQLThatIgnoresInterruptsEndsWithItsCallerOrRun(t *testing.T) {
	t.Parallel()
	p := newSite(t).serve()
	reader := p.Call("POST /v1/tokens", `{"name": "careless", "role": "reader"}`).Want(http.StatusCreated).Field("token")

	ctx, hangUp := context.WithCancel(t.Context())
	worker := p.stuckWorker(func() {
		for range 2 {
			p.send(ctx, reader, "POST /v1/sql", sqlBody("SELECT "+uninterruptible))
		}
	})
	p.wantSQLToWork() // one token cannot take all the places
	hangUp()
	p.awaitEnd(worker)

	// The value comes from a row, so that checking the definition does not compute it.
	slow := fullAPI("SELECT levenshtein(repeat('a', 1000000 + i), repeat('b', 1000000)) AS id FROM range(1) t(i)")
	p.register("timed", slow+"timeout: 1s")
	wantWords(t, p.failedRun("timed", ""), "timeout")

	p.register("cancelled", slow)
	var id string
	worker = p.stuckWorker(func() { id = p.start("cancelled") })
	p.Call("POST /v1/runs/"+id+"/cancel", "")
	if run := p.runNow(id, "?wait=true"); run.Status != api.Cancelled || processStat(worker) != nil {
		t.Errorf("the run is %s, and its worker %v", run.Status, processStat(worker))
	}

	p.Publish("parent", fullAPI("SELECT 1 AS id"))
	ctx, hangUp = context.WithCancel(t.Context())
	worker = p.stuckWorker(func() {
		p.send(ctx, adminToken, "PUT /v1/apis/stuck", fullAPI(`SELECT id FROM {{ ref "parent" }}, range(`+uninterruptible+")"))
	})
	p.Publish("other", fullAPI(`SELECT id FROM {{ ref "parent" }}`))
	hangUp()
	p.awaitEnd(worker)
}

func TestAWorkersCrashFailsOneQueryAndNoWorkerOutlivesTheServer(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	var status <-chan int
	stick := func(p *server) int {
		return p.stuckWorker(func() { status = p.send(t.Context(), adminToken, "POST /v1/sql", sqlBody("SELECT "+uninterruptible)) })
	}
	p := s.serve("--shutdown-timeout=1s")
	must(t, syscall.Kill(stick(p), syscall.SIGKILL))
	if got := <-status; got != http.StatusServiceUnavailable {
		t.Errorf("the query whose worker was killed got %d", got)
	}
	p.wantSQLToWork()

	for _, end := range []func(*server){(*server).stop, (*server).kill} {
		stick(p)
		p.register(fmt.Sprint("idle", p.cmd.Process.Pid), fullAPI("SELECT 1 AS id")) // leaves a second worker idle
		workers := p.workerTicks()
		if end(p); len(workers) < 2 {
			t.Errorf("the workers were %v", workers)
		}
		for pid := range workers {
			p.awaitEnd(pid)
		}
		p = s.serve()
	}
}

func TestSpillsLeaveRoomForRefreshes(t *testing.T) {
	t.Parallel()
	d := newSmallDisk(t)
	p := d.serve("--local-memory=64MiB")
	p.Publish("merged", merged(smallRows))
	second := p.Call("POST /v1/tokens", `{"name": "second", "role": "reader"}`).Want(http.StatusCreated).Field("token")
	sort := sqlBody("SELECT md5(i::TEXT) || md5((-i)::TEXT) AS s FROM range(20000000) t(i) ORDER BY s OFFSET 19999999")
	var sorts sync.WaitGroup
	done := make(chan struct{})
	for _, token := range []string{adminToken, second} {
		sorts.Go(func() {
			client := p.Client
			client.Token = token
			wantWords(t, string(client.Call("POST /v1/sql", sort).Body), "storage_error", "min_free")
		})
	}
	go func() { sorts.Wait(); close(done) }()
	for generation, sorting := stride+1, true; sorting; generation++ {
		select {
		case <-done:
			sorting = false
		default:
		}
		d.setGeneration(generation)
		p.Refresh("merged", "")
	}
	if left, _ := filepath.Glob(filepath.Join(d.data, "tmp", "*")); len(left) > 0 {
		t.Errorf("the sorts left %v", left)
	}
}

func TestSQLCannotWriteItsOwnCost(t *testing.T) {
	t.Parallel()
	p := newSite(t).serve()
	forged := `SELECT 1 AS id, write_log('{"fs":"x","path":"x","op":"READ","bytes":"-2000000000000","pos":"0"}', log_type := 'FileSystem', level := 'trace') AS x`
	for request, body := range map[string]string{"PUT /v1/apis/forged": fullAPI(forged), "POST /v1/sql": sqlBody(forged)} {
		wantWords(t, string(p.Call(request, body).Body), "not_read_only", "write_log")
	}
}

func TestSQLAndChildrenShareOneCopyThatFollowsEachPublish(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	copies := func() []string {
		files, _ := filepath.Glob(filepath.Join(s.data, "tmp", "copy-*"))
		return files
	}
	// The row with the id 7 has the amount that the file gives.
	setAmount := func(amount string) { s.write("files/amount.csv", "id,amount", "7,"+amount, "8,x") }
	const total = `SELECT 1 AS id, sum(amount::INT) AS total FROM {{ ref "sales" }} WHERE id <> 8`
	wantTotal := func(p *server, want int) {
		t.Helper()
		wantWords(t, string(p.Call("POST /v1/sql", sqlBody(total)).Want(http.StatusOK).Body), fmt.Sprintf(`"total":%d}`, want))
		wantWords(t, p.export("totals"), fmt.Sprintf("1,%d", want))
	}
	setAmount("1")
	p := s.serve()
	p.Publish("sales", fullAPI("SELECT id, coalesce(amount, '0') AS amount FROM range(30000) r(id) LEFT JOIN amount USING (id)"))
	p.Publish("totals", fullAPI(total))
	wantTotal(p, 1)
	setAmount("2")
	p.Refresh("sales", "")
	wantTotal(p, 2)

	// The child fails on rows that are staged and then abandoned. The next version has the same number.
	setAmount("bad")
	wantWords(t, p.failedRun("sales", ""), "bad")
	wantTotal(p, 2)
	setAmount("3")
	p.Refresh("sales", "")
	wantTotal(p, 3)
	if built := strings.Count(p.logged(), "built a columnar copy"); built != 1 || len(copies()) != 1 {
		t.Errorf("it was built %d times, and the copies are %v", built, copies())
	}

	p.kill()
	if p = s.serve(); len(copies()) != 0 {
		t.Errorf("a start left %v", copies())
	}
	wantTotal(p, 3)
	p.Call("DELETE /v1/apis/totals", "").Want(http.StatusNoContent)
	if p.Call("DELETE /v1/apis/sales", "").Want(http.StatusNoContent); len(copies()) != 0 {
		t.Errorf("a deleted API left %v", copies())
	}
}

func TestSQLShowsAndMatchesBinaryAsItsAPIDoes(t *testing.T) {
	t.Parallel()
	p := newSite(t).serve()
	p.Publish("hashes", fullAPI("SELECT 1 AS id, unhex('49ab') AS hash")+"binary: hex")
	reply := p.Call("POST /v1/sql", sqlBody(`SELECT hash FROM {{ ref "hashes" }} WHERE hash = '0x49ab'`)).Want(http.StatusOK)
	wantWords(t, string(reply.Body), `"hash":"0x49ab"`)
}
