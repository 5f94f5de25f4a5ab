package server

import (
	"fmt"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"testing"

	"github.com/gin-gonic/gin"

	"tideline/cache"
	"tideline/internal/read/readtest"
)

// discardedReply keeps a benchmark's time to the handler's own.
type discardedReply struct {
	header http.Header
	status int
}

func (w *discardedReply) Header() http.Header         { return w.header }
func (w *discardedReply) WriteHeader(status int)      { w.status = status }
func (w *discardedReply) Write(p []byte) (int, error) { return len(p), nil }

// BenchmarkRows times the handlers with no network or sign-in, on warm rows of
// about 100 bytes with random keys. Each "bare" is Gin sending the same number of bytes.
func BenchmarkRows(b *testing.B) {
	const count = 200_000
	lines := make([]string, count)
	for i := range lines {
		lines[i] = fmt.Sprintf("%d|2026-01-%02d|%d|%d.25|%016x", i, 1+i%28, i*7919%1000, i*31%9973, uint64(i)*0x9e3779b97f4a7c15)
	}
	r := newRowsRig(b, cache.Layout{
		Columns: readtest.Columns("id:integer", "day:date", "account:integer", "amount:decimal", "hash:text"),
		Key:     []int{0}, Indexes: []cache.Index{{Columns: []int{2}, Covering: true}},
	}, lines...)
	random := rand.New(rand.NewPCG(1, 1))
	run := func(name string, handler http.Handler, paths int, path func() string) {
		b.Run(name, func(b *testing.B) {
			requests := make([]*http.Request, paths)
			for i := range requests {
				requests[i] = httptest.NewRequest(http.MethodGet, "/v1/apis/t/"+path(), nil)
			}
			w := &discardedReply{header: http.Header{}}
			serve := func(i int) {
				clear(w.header)
				if handler.ServeHTTP(w, requests[i%paths]); w.status != http.StatusOK {
					b.Fatalf("status %d", w.status)
				}
			}
			for i := range paths {
				serve(i)
			}
			b.ReportAllocs()
			for i := 0; b.Loop(); i++ {
				serve(i)
			}
		})
	}
	fixed := func(path string) func() string { return func() string { return path } }
	below := func(pattern string, n int) func() string {
		return func() string { return fmt.Sprintf(pattern, random.IntN(n)) }
	}
	for name, path := range map[string]string{"bare row": "rows/1", "bare page": "rows"} {
		body, bare := r.get(path).Body.Bytes(), gin.New()
		bare.GET("/v1/apis/:name/rows", func(c *gin.Context) { c.Data(http.StatusOK, "application/json", body) })
		run(name, bare, 1, fixed("rows"))
	}
	run("row", r.handler, 20_000, below("rows/%d", count))
	run("first page", r.handler, 10, fixed("rows"))
	run("page from a key", r.handler, 10_000, below("rows?id=gte.%d", count))
	run("page from a cursor", r.handler, 10_000, func() string {
		return "rows?cursor=" + r.get(fmt.Sprintf("rows?format=csv&limit=%d", 1+random.IntN(100))).Header().Get("X-Next-Cursor")
	})
	run("page by index", r.handler, 10_000, below("rows?account=eq.%d", 1000))
	run("page descending", r.handler, 10_000, below("rows?account=lte.%d&order=account.desc", 1000))
	run("page of two columns", r.handler, 1000, below("rows?select=id,amount&id=gte.%d", count))
	run("page sorted without an index", r.handler, 1, fixed("rows?order=amount.desc"))
	for _, f := range []string{"csv", "ndjson", "parquet"} {
		run("export "+f, r.handler, 1, fixed("export?format="+f))
	}
}
