package faulttest

import (
	"bufio"
	"fmt"
	"io"
	"net"
	"net/http"
	"strings"
	"sync"
	"testing"
	"time"
)

func (p *server) dial() net.Conn {
	conn, err := net.Dial("tcp", strings.TrimPrefix(p.URL, "http://"))
	must(p.t, err)
	p.t.Cleanup(func() { conn.Close() })
	must(p.t, conn.SetDeadline(time.Now().Add(waitLimit)))
	return conn
}

func TestUnreadRepliesAreBoundedAndSmallReadsGoOn(t *testing.T) {
	t.Parallel()
	const clients, capMiB = 200, 700
	s := newSite(t)
	p := s.serve()
	p.Publish("wide", `{primary_key: id, policy: full, access: public, backfill_sql: "
  SELECT id, string_agg(md5(concat(id, '-', part)), '') AS filler FROM range(20000) AS r(id), range(50) AS s(part) GROUP BY id"}`)

	paths := []string{"rows?limit=10000", "rows?limit=10000&order=filler", "export?format=parquet", "export?format=csv&order=filler", "export?format=ndjson"}
	var conns []net.Conn
	var waiting sync.WaitGroup
	statuses := make([]int, clients)
	for i := range clients {
		conn := p.dial()
		conns = append(conns, conn)
		waiting.Go(func() {
			fmt.Fprintf(conn, "GET /v1/apis/wide/%s HTTP/1.1\r\nHost: x\r\n\r\n", paths[i%len(paths)])
			reply, err := http.ReadResponse(bufio.NewReader(conn), nil) //nolint:bodyclose // closing would read it
			if err != nil {
				t.Errorf("client %d: %v", i, err)
				return
			}
			if statuses[i] = reply.StatusCode; reply.StatusCode != http.StatusOK {
				body, _ := io.ReadAll(reply.Body)
				wantWords(t, fmt.Sprint(reply.StatusCode, " ", reply.Header, string(body)), "503 ", "Retry-After", "overloaded")
			}
		})
	}
	waiting.Wait()
	counts := map[int]int{}
	for _, status := range statuses {
		counts[status]++
	}
	p.As("").Call("GET /v1/apis/wide/rows/7", "").Want(http.StatusOK)
	p.As("").Call("GET /v1/apis/wide/rows", "").Want(http.StatusOK)
	peak := p.peakMiB()
	if t.Logf("the replies were %v, in %d MiB", counts, peak); peak > capMiB || counts[http.StatusOK] == 0 || counts[http.StatusServiceUnavailable] == 0 {
		t.Errorf("some should be served and some refused, within %d MiB", capMiB)
	}

	for _, conn := range conns {
		conn.Close()
	}
	eventually(t, "the memory is given back", func() bool {
		return strings.Contains(string(p.Call("GET /metrics", "").Body), "\ntideline_reply_memory_bytes 0\n")
	})
	p.As("").Call("GET /v1/apis/wide/rows?limit=10000", "").Want(http.StatusOK)
}

func TestIdleConnectionsLeaveRoomForFilesAndForOtherClients(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	s.openFiles = 1024
	s.setGeneration(stride)
	p := s.serve()
	p.Publish("merged", merged(1000))
	for range s.openFiles + 10 {
		p.dial()
	}
	p.HTTP.CloseIdleConnections()
	s.setGeneration(stride + 1)
	if p.Refresh("merged", ""); p.generation("merged", 1000, stride) != stride+1 {
		t.Error("the run did not store its rows")
	}
	p.Call("GET /readyz", "").Want(http.StatusOK)
	if log := p.logged(); strings.Contains(log, "too many open files") {
		t.Error("the server ran out of file descriptors")
	}
	p.kill()

	s.env = []string{"TIDELINE_MAX_CONNECTIONS=1000"}
	wantWords(t, s.refusal(), "max_connections", "1024 open files", "ulimit -n")
}
