package app

import (
	"bufio"
	"errors"
	"io"
	"net"
	"net/http"
	"strings"
	"testing"
	"time"

	"tideline/internal/gather"
)

// serveLimited gives a function that sends text on a new connection.
func serveLimited(t *testing.T, limit int, h http.HandlerFunc) (*limitListener, func(string) net.Conn) {
	inner, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	l := newLimitListener(inner, limit)
	web := &http.Server{Handler: l.admit(h), ConnState: trackState, MaxHeaderBytes: maxHeaderBytes}
	go gather.Serve(web, l) //nolint:errcheck // it ends with Close
	t.Cleanup(func() { web.Close() })
	return l, func(text string) net.Conn {
		conn, err := net.Dial("tcp", l.Addr().String())
		if err == nil {
			t.Cleanup(func() { conn.Close() })
			_, err = io.WriteString(conn, text)
			err = errors.Join(err, conn.SetDeadline(time.Now().Add(time.Minute)))
		}
		if err != nil {
			t.Fatal(err)
		}
		return conn
	}
}

func get(path string) string { return "GET " + path + " HTTP/1.1\r\nHost: x\r\n\r\n" }

// statusOn gives the reply's status and Retry-After, or 0 if the server hung up.
func statusOn(conn net.Conn) (int, string) {
	reply, err := http.ReadResponse(bufio.NewReader(conn), nil)
	if err != nil {
		return 0, ""
	}
	defer reply.Body.Close()
	return reply.StatusCode, reply.Header.Get("Retry-After")
}

func TestRequestsPastTheLimitWaitAndThenGet503(t *testing.T) {
	t.Parallel()
	entered, release := make(chan struct{}), make(chan struct{})
	_, send := serveLimited(t, 1, func(_ http.ResponseWriter, r *http.Request) {
		if r.URL.Path == "/slow" {
			close(entered)
			<-release
		}
	})
	slow := send(get("/slow"))
	<-entered
	if status, after := statusOn(send(get("/"))); status != http.StatusServiceUnavailable || after == "" {
		t.Errorf("past the limit: %d with Retry-After %q", status, after)
	}
	if status, _ := statusOn(send(get("/livez"))); status != http.StatusOK {
		t.Errorf("/livez: %d", status)
	}
	close(release)
	if status, _ := statusOn(slow); status != http.StatusOK {
		t.Errorf("the request in progress was cut off: %d", status)
	}
	if status, _ := statusOn(send(get("/"))); status != http.StatusOK {
		t.Errorf("once there is room: %d", status)
	}
}

func TestOnlyAFewConnectionsAtOnceMaySendLongHeaders(t *testing.T) {
	t.Parallel()
	l, send := serveLimited(t, 100, func(http.ResponseWriter, *http.Request) {})
	long := get("/?" + strings.Repeat("x", 2*shortHeaderBytes))
	var unfinished []net.Conn
	for range longHeaders {
		unfinished = append(unfinished, send(strings.TrimSuffix(long, "\r\n")))
	}
	for l.longHeaders.TryAcquire(1) {
		l.longHeaders.Release(1)
		time.Sleep(time.Millisecond)
	}
	if status, _ := statusOn(send(long)); status != 0 {
		t.Errorf("one more long header got %d", status)
	}
	if status, _ := statusOn(send(get("/"))); status != http.StatusOK {
		t.Errorf("a short one got %d", status)
	}
	unfinished[0].Close()
	for range 2 {
		if status, _ := statusOn(send(long)); status != http.StatusOK {
			t.Errorf("once there is room, a long one got %d", status)
		}
	}
}
