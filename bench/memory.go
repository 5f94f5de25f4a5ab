package main

import (
	"bufio"
	"fmt"
	"log"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"time"
)

// memoryAfterReads is the target for a server with default settings: its chunk cache and 384 MiB.
const memoryAfterReads = (512 + 384) << 20

// childrenMemory is what the process's children have resident now, in bytes.
func (d *daemon) childrenMemory() (bytes float64) {
	for _, list := range must(filepath.Glob(fmt.Sprintf("/proc/%d/task/*/children", d.pid))) {
		pids, _ := os.ReadFile(list) // the thread may have ended, and so may a child
		for pid := range strings.FieldsSeq(string(pids)) {
			var size, resident float64
			if statm, err := os.ReadFile("/proc/" + pid + "/statm"); err == nil {
				must(fmt.Sscan(string(statm), &size, &resident))
			}
			bytes += resident * float64(os.Getpagesize())
		}
	}
	return bytes
}

// totalMemory is the server's peak, with the children that it has now.
func (d *daemon) totalMemory() samples { return samples{d.peakMemory() + d.childrenMemory()} }

// measureUnread has 200 clients with no token ask for large pages and exports of 1.6 KB rows, and read only the headers.
func measureUnread(b *bench) {
	const clients, width = 200, 50
	rows := b.rows / 10
	s := b.serve(b.folder(), "duckdb:"+b.folder())
	s.backfill(apiName, fmt.Sprintf(`{primary_key: id, policy: full, access: public, backfill_sql: "
		SELECT id, array_to_string(list_transform(range(%d), lambda i: md5(concat(id, '-', i))), '') AS filler FROM range(%d) AS r(id)"}`, width, rows), rows)

	paths := []string{"rows?limit=10000", "rows?limit=10000&format=csv", "export?format=parquet", "export?format=ndjson", "export?format=csv&order=filler"}
	statuses := make(chan int, clients)
	for i := range clients {
		conn := must(net.Dial("tcp", s.address))
		b.cleanup(func() { conn.Close() })
		check(conn.SetDeadline(time.Now().Add(2 * time.Minute)))
		must(fmt.Fprintf(conn, "GET /v1/apis/%s/%s HTTP/1.1\r\nHost: bench\r\n\r\n", apiName, paths[i%len(paths)]))
		go func() {
			status := 0
			if reply, err := http.ReadResponse(bufio.NewReader(conn), nil); err == nil { //nolint:bodyclose // closing would read it
				status = reply.StatusCode
			}
			statuses <- status
		}()
	}
	counts := map[int]int{}
	for range clients {
		counts[<-statuses]++
	}
	if log.Printf("statuses: %v", counts); counts[http.StatusOK] == 0 || counts[http.StatusOK]+counts[http.StatusServiceUnavailable] != clients {
		failf("each client should get 200 or 503, and some 200")
	}
	s.get(rowsPath + "/7")
	report("peak memory under 200 unread pages and exports, against the limit", mebibytes, s.totalMemory(), samples{1 << 30}, atMost(1))
}

// measureReadMemory takes the memory figure of "reads" alone: the same requests fill the cache, with no peers.
func measureReadMemory(b *bench) {
	r, keys := b.serveEvents(b.warehouse(b.csv()), "indexes: [[account]]"), b.keys()
	r.warm()
	for _, l := range []load{r.load(rowPath, keys), r.load(pagePath, keys), r.load(cursorPath, b.choices(r.walk(100))), r.load(accountPath, b.accounts())} {
		alternate(b.rounds, b.peak(l))
	}
	r.reportMemory()
}

func (r reading) reportMemory() {
	report("peak memory after these reads, against the chunk cache plus 384 MiB", mebibytes, r.totalMemory(), samples{memoryAfterReads}, atMost(1))
}
