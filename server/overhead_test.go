package server

import (
	"net/http"
	"net/http/httptest"
	"testing"

	"github.com/gin-gonic/gin"

	"tideline/internal/auth"
	"tideline/internal/service"
)

// BenchmarkOverhead is what sign-in, limits and metrics add to a bare Gin handler, without a network.
func BenchmarkOverhead(b *testing.B) {
	svc, err := service.Open(service.Config{DataDir: b.TempDir()})
	if err != nil {
		b.Fatal(err)
	}
	defer svc.Close()
	svc.SetAdminToken("tl_abcdefghijklmnopqrstuvwxyz")
	s := newServer(svc, Options{PublicRate: 1e9})
	s.engine.GET("/bare/:name", func(*gin.Context) {})
	s.mount(route{http.MethodGet, "/ours/:name", rowReader, nil, func(*gin.Context, auth.Caller) error { return nil }})
	for _, bench := range []struct{ name, path, authorization string }{
		{"bare", "/bare/t", ""}, {"token", "/ours/t", "Bearer tl_abcdefghijklmnopqrstuvwxyz"}, {"public", "/ours/t", ""},
	} {
		b.Run(bench.name, func(b *testing.B) {
			w, r := httptest.NewRecorder(), httptest.NewRequest(http.MethodGet, bench.path, nil)
			r.Header.Set("Authorization", bench.authorization)
			b.ReportAllocs()
			for b.Loop() {
				s.engine.ServeHTTP(w, r)
			}
			if w.Code != http.StatusOK {
				b.Fatal(w.Body)
			}
		})
	}
}
