package faulttest

import (
	"bytes"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"strings"
	"testing"

	"tideline/cache"
)

// getOverHTTP10 sends a request as an old proxy would, and reads the start of the reply.
func getOverHTTP10(t *testing.T, p *server, path string) io.Reader {
	t.Helper()
	conn, err := net.Dial("tcp", strings.TrimPrefix(p.URL, "http://"))
	must(t, err)
	t.Cleanup(func() { conn.Close() })
	must(t, conn.(*net.TCPConn).SetReadBuffer(64<<10))
	_, err = fmt.Fprintf(conn, "GET %s HTTP/1.0\r\nAuthorization: Bearer %s\r\n\r\n", path, adminToken)
	must(t, err)
	status := make([]byte, len("HTTP/1.0 200"))
	if _, err := io.ReadFull(conn, status); err != nil || string(status) != "HTTP/1.0 200" {
		t.Fatalf("%s began with %q, %v", path, status, err)
	}
	return conn
}

func TestAnExportThatIsCutShortOverHTTP10BreaksTheConnection(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	p := s.serve()
	// 26 MB, which no socket's buffers hold.
	p.Publish("t", "policy: full\nprimary_key: id\nbackfill_sql: SELECT range AS id, repeat(md5(range::VARCHAR), 8) AS text FROM range(100000)")
	const export = "/v1/apis/t/export"
	if body, err := io.ReadAll(getOverHTTP10(t, p, export)); err != nil || !bytes.Contains(body, []byte("\n99999,")) {
		t.Fatalf("a sound export gave %d bytes, %v", len(body), err)
	}

	reply := getOverHTTP10(t, p, export)
	p.kill()
	if body, err := io.ReadAll(reply); err == nil {
		t.Errorf("after a kill, %d bytes look whole", len(body))
	}

	p = s.serve()
	s.flipChunkBits(0.7)
	if body, err := io.ReadAll(getOverHTTP10(t, p, export)); err == nil {
		t.Errorf("after a storage error, %d bytes look whole", len(body))
	}
}

func TestTagsAndCursorsFromBeforeARestoreAreNotHonoured(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	s.setGeneration(stride)
	p := s.serve()
	p.Publish("merged", merged(10))
	backup := p.Call("GET /v1/backup", "").Want(http.StatusOK).Body
	s.setGeneration(stride + 1)
	p.Refresh("merged", "")
	const page = "GET /v1/apis/merged/rows?limit=2"
	before := p.Call(page, "").Want(http.StatusOK)
	p.stop()

	must(t, os.RemoveAll(s.data))
	must(t, cache.Restore(s.data, bytes.NewReader(backup)))
	p = s.serve()
	s.setGeneration(stride + 2)
	p.Refresh("merged", "")
	after := p.Call(page, "", "If-None-Match", before.Header.Get("Etag")).Want(http.StatusOK)
	if after.Field("meta.version") != before.Field("meta.version") {
		t.Error("the two versions have different numbers, so this test shows nothing")
	}
	p.Call(page+"&cursor="+before.Field("meta.next"), "").Want(http.StatusGone)
	p.Call(page+"&cursor="+after.Field("meta.next"), "").Want(http.StatusOK)
}
