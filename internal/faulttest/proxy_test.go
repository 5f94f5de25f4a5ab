package faulttest

import (
	"context"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"tideline/internal/apptest"
)

// behindNginx runs deploy/nginx.conf in front of a server, and gives its URL.
func behindNginx(s *site, p *server) string {
	t := s.t
	nginx, err := exec.LookPath("nginx")
	if err != nil {
		if os.Getenv("CI") != "" {
			t.Fatal("CI is set, and nginx is not on PATH")
		}
		t.Skip("needs nginx on PATH")
	}
	free, err := net.Listen("tcp", "127.0.0.1:0")
	must(t, err)
	address := free.Addr().String()
	must(t, free.Close())
	example := strings.NewReplacer("127.0.0.1:8080", strings.TrimPrefix(p.URL, "http://"), "127.0.0.1:8000", address,
		"/var/cache/nginx/tideline", filepath.Join(s.dir, "cache")).Replace(readText(t, "../../deploy/nginx.conf"))
	lines := []string{"daemon off; pid nginx.pid; error_log stderr; events {}", "http { access_log off;"}
	for _, kind := range []string{"client_body", "proxy", "fastcgi", "uwsgi", "scgi"} {
		lines = append(lines, kind+"_temp_path temp;")
	}
	if os.Getuid() == 0 { // or its workers could not enter the test's folder
		lines[0] += " user root;"
	}
	s.write("nginx.conf", append(lines, example, "}")...)

	ctx, stop := context.WithCancel(context.Background())
	cmd := exec.CommandContext(ctx, nginx, "-p", s.dir, "-e", "stderr", "-c", "nginx.conf")
	cmd.Stderr, cmd.Cancel = t.Output(), func() error { return cmd.Process.Signal(syscall.SIGTERM) }
	must(t, cmd.Start())
	t.Cleanup(func() { stop(); _ = cmd.Wait() })
	eventually(t, "nginx listens", func() bool {
		conn, err := net.Dial("tcp", address)
		return err == nil && conn.Close() == nil
	})
	return "http://" + address
}

func TestNginxCachesPublicRowsAndNeverPrivateOnes(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	s.setGeneration(stride)
	p := s.serve("--trusted-proxies=127.0.0.1")
	admin := apptest.Connect(t, behindNginx(s, p), adminToken)
	nobody := admin.As("")
	admin.Publish("open", merged(10)+"\naccess: public")
	admin.Publish("closed", merged(10))

	for _, path := range []string{"rows", "rows/3", "rows?value=gte.4&format=csv", "export?format=csv"} {
		first := nobody.Call("GET /v1/apis/open/"+path, "").Want(http.StatusOK)
		eventually(t, path+" comes from the cache", func() bool {
			again := nobody.Call("GET /v1/apis/open/"+path, "").Want(http.StatusOK)
			return again.Header.Get("X-Cache") == "HIT" && string(again.Body) == string(first.Body)
		})
		for range 2 {
			if state := admin.Call("GET /v1/apis/closed/"+path, "").Want(http.StatusOK).Header.Get("X-Cache"); state != "MISS" {
				t.Errorf("the private %s was a %s", path, state)
			}
			nobody.Call("GET /v1/apis/closed/"+path, "").Want(http.StatusUnauthorized)
		}
	}
	admin.Call("GET /v1/apis", "").Want(http.StatusOK)
	nobody.Call("GET /v1/apis", "").Want(http.StatusUnauthorized)

	p.stop()
	nobody.Call("GET /v1/apis/open/rows", "").Want(http.StatusOK)
}
