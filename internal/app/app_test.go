//go:build cgo

package app_test

import (
	"context"
	"errors"
	"io"
	"log/slog"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"tideline/internal/app"
	"tideline/internal/apptest"
	"tideline/internal/config"
	"tideline/internal/fault"
)

const (
	oneRow  = "policy: full\nprimary_key: id\nbackfill_sql: SELECT 1 AS id\n"
	endless = "policy: full\nprimary_key: id\nbackfill_sql: SELECT max(hash(range)) AS id FROM range(1000000000000000)\n"
)

func oneThread(c *config.Config) {
	s := c.Sources[config.DefaultSource]
	s.Threads = 1
	c.Sources[config.DefaultSource] = s
}

// startWaiting asks for an endless run with ?wait=true. It gives the run's id once
// that is running, and a channel for the reply's body or the client's error.
func startWaiting(ctx context.Context, t *testing.T, s *apptest.Server) (string, <-chan string) {
	t.Helper()
	s.Call("PUT /v1/apis/slow?run=false", endless).Want(201)
	r, _ := http.NewRequestWithContext(ctx, http.MethodPost, s.URL+"/v1/apis/slow/runs?wait=true", nil)
	r.Header.Set("Authorization", "Bearer "+s.Token)
	answer := make(chan string, 1)
	go func() {
		response, err := s.HTTP.Do(r)
		if err != nil {
			answer <- err.Error()
			return
		}
		defer response.Body.Close()
		body, _ := io.ReadAll(response.Body)
		answer <- string(body)
	}()
	for deadline := time.Now().Add(time.Minute); time.Now().Before(deadline); time.Sleep(10 * time.Millisecond) {
		if api := s.Call("GET /v1/apis/slow", ""); api.Field("active_run.status") == "running" {
			return api.Field("active_run.id"), answer
		}
	}
	t.Fatal("the run never began")
	return "", nil
}

func TestWaitingForARunOutlivesTheTimeouts(t *testing.T) {
	const timeout = 2 * time.Second
	s := apptest.Start(t, oneThread, func(c *config.Config) { c.ReadTimeout, c.WriteTimeout = timeout, timeout })
	id, answer := startWaiting(t.Context(), t, s)
	time.Sleep(timeout + timeout/10)
	s.Call("POST /v1/apis/slow/runs", "").Want(409)
	s.Call("POST /v1/runs/"+id+"/cancel", "").Want(200)
	if got := <-answer; !strings.Contains(got, `"status":"cancelled"`) {
		t.Errorf("the waiting client got %s", got)
	}
}

func TestAClientThatLeavesDoesNotCancelItsRun(t *testing.T) {
	s := apptest.Start(t, oneThread)
	ctx, leave := context.WithCancel(t.Context())
	id, _ := startWaiting(ctx, t, s)
	leave()
	for deadline := time.Now().Add(time.Minute); !strings.Contains(s.Log(), "status=499"); time.Sleep(10 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatal("the server never noticed")
		}
	}
	if run := s.Call("POST /v1/runs/"+id+"/cancel", ""); !strings.Contains(run.Field("error.message"), "cancelled by admin") {
		t.Errorf("the run had ended otherwise: %s", run.Body)
	}
}

func TestShutdownAnswersThoseWhoWaitAndKeepsTheRows(t *testing.T) {
	s := apptest.Start(t, oneThread)
	s.Publish("t", oneRow)
	token := s.Token
	id, answer := startWaiting(t.Context(), t, s)
	s.Restart()
	if got := <-answer; !strings.Contains(got, `"code":"interrupted"`) {
		t.Errorf("the waiting client got %s", got)
	}
	if code := s.As(token).Call("GET /v1/runs/"+id, "").Want(200).Field("error.code"); code != "interrupted" {
		t.Errorf("the run's error is %q", code)
	}
	s.Call("GET /v1/apis/t/rows/1", "").Want(200)
}

func TestShutdownCutsOffAClientThatStalls(t *testing.T) {
	s := apptest.Start(t, func(c *config.Config) { c.ShutdownTimeout, c.ReadTimeout = 50*time.Millisecond, time.Hour })
	conn, err := net.Dial("tcp", strings.TrimPrefix(s.URL, "http://"))
	if err != nil {
		t.Fatal(err)
	}
	defer conn.Close()
	_, err = io.WriteString(conn, "PUT /v1/apis/t HTTP/1.1\r\nHost: x\r\nAuthorization: Bearer "+s.Token+"\r\nExpect: 100-continue\r\nContent-Length: 9\r\n\r\n")
	if _, asked := conn.Read(make([]byte, 100)); err != nil || asked != nil {
		t.Fatal(err, asked)
	}
	if s.Stop(); !strings.Contains(s.Log(), "cutting off") {
		t.Errorf("the log is:\n%s", s.Log())
	}
}

func TestASecondServerIsRefusedAndLeavesTheFirstsFilesAlone(t *testing.T) {
	s := apptest.Start(t)
	spill := filepath.Join(s.Config.Data, "tmp", "spill")
	if err := os.WriteFile(spill, nil, 0o600); err != nil {
		t.Fatal(err)
	}
	if _, err := app.Open(s.Config, slog.New(slog.DiscardHandler)); err == nil || !strings.Contains(err.Error(), s.Config.Data) {
		t.Errorf("the second server gave %v", err)
	}
	if _, err := os.Stat(spill); err != nil {
		t.Errorf("while the first is running: %v", err)
	}
	s.Restart()
	if _, err := os.Stat(spill); !errors.Is(err, os.ErrNotExist) {
		t.Errorf("after a restart: %v", err)
	}
}

func TestASourceThatIsDownStopsNeitherTheStartNorReads(t *testing.T) {
	down, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	defer down.Close()
	go func() {
		for conn, err := down.Accept(); err == nil; conn, err = down.Accept() {
			conn.Close()
		}
	}()
	s := apptest.Start(t)
	s.Publish("t", oneRow)
	s.Config.Sources[config.DefaultSource] = config.NewSource("trino://me:hunter2@" + down.Addr().String())
	s.Restart()
	s.Call("GET /readyz", "").Want(200)
	s.Call("GET /v1/apis/t/rows/1", "").Want(200)
	reply := s.Call("PUT /v1/apis/u", oneRow).Want(503)
	if reply.Fault().Code != fault.SourceUnavailable || reply.Header.Get("Retry-After") == "" || strings.Contains(string(reply.Body)+s.Log(), "hunter2") {
		t.Errorf("%v %s", reply.Header, reply.Body)
	}
}

func TestASourceCannotReadTheAdminToken(t *testing.T) {
	s := apptest.Start(t)
	sql := "backfill_sql: SELECT content FROM read_text('" + s.Config.TokenFile() + "')"
	if reply := s.Call("POST /v1/preview", sql).Want(422); strings.Contains(string(reply.Body), s.Token) {
		t.Errorf("the reply is %s", reply.Body)
	}
}
