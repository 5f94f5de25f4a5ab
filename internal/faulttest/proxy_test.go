package faulttest

import (
	"context"
	"net"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"tideline/internal/apptest"
)

// behindNginx runs deploy/nginx.conf in front of a server, and gives its URL.
func behindNginx(s *site, upstream string) string {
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
	example := strings.NewReplacer("127.0.0.1:8080", strings.TrimPrefix(upstream, "http://"), "127.0.0.1:8000", address,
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
	admin := apptest.Connect(t, behindNginx(s, p.URL), adminToken)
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
			private := admin.Call("GET /v1/apis/closed/"+path, "").Want(http.StatusOK)
			if state := private.Header.Get("X-Cache"); state != "" {
				t.Errorf("the private %s was a %s", path, state)
			}
			admin.Call("GET /v1/apis/closed/"+path, "", "If-None-Match", private.Header.Get("Etag")).Want(http.StatusNotModified)
			nobody.Call("GET /v1/apis/closed/"+path, "").Want(http.StatusUnauthorized)
		}
	}
	admin.Call("GET /v1/apis", "").Want(http.StatusOK)
	nobody.Call("GET /v1/apis", "").Want(http.StatusUnauthorized)

	p.stop()
	nobody.Call("GET /v1/apis/open/rows", "").Want(http.StatusOK)
}

func TestNginxStopsServingAnAPIThatIsMadePrivate(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	s.setGeneration(stride)
	definition := merged(10)
	upstream, err := url.Parse(s.serve().URL)
	must(t, err)
	// This shortens the minute for which nginx may keep a public reply.
	shortener := httputil.NewSingleHostReverseProxy(upstream)
	shortener.ModifyResponse = func(r *http.Response) error {
		r.Header.Set("Cache-Control", strings.Replace(r.Header.Get("Cache-Control"), "max-age=60", "max-age=1", 1))
		return nil
	}
	between := httptest.NewServer(shortener)
	defer between.Close()
	admin := apptest.Connect(t, behindNginx(s, between.URL), adminToken)
	nobody := admin.As("")
	admin.Publish("t", definition+"\naccess: public")
	paths := []string{"GET /v1/apis/t/rows", "GET /v1/apis/t/rows?format=csv", "GET /v1/apis/t/export"}
	for _, path := range paths {
		nobody.Call(path, "").Want(http.StatusOK)
	}
	admin.Call("PUT /v1/apis/t", definition).Want(http.StatusOK)
	for _, path := range paths {
		eventually(t, path+" is refused", func() bool {
			admin.Call(path, "").Want(http.StatusOK)
			return nobody.Call(path, "").Status == http.StatusUnauthorized
		})
		admin.Call(path, "").Want(http.StatusOK)
		nobody.Call(path, "").Want(http.StatusUnauthorized)
	}
}
