package server

import (
	"bytes"
	"compress/gzip"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"github.com/getkin/kin-openapi/openapi3"
	"github.com/getkin/kin-openapi/openapi3filter"
	"github.com/getkin/kin-openapi/routers/legacy"
	"github.com/gin-gonic/gin"

	"tideline/cache"
	"tideline/internal/auth"
	"tideline/internal/read"
	"tideline/internal/read/readtest"
	"tideline/internal/table"
)

// rowsRig serves the routes of rows from a real cache, in whatever state a test gives its source.
type rowsRig struct {
	*readtest.Table
	source  *read.Source
	handler http.Handler
	server  *server
}

func newRowsRig(t testing.TB, layout cache.Layout, lines ...string) *rowsRig {
	quietGin()
	r := &rowsRig{Table: readtest.New(t, layout)}
	r.offer(r.Publish(r.Rows(lines...)...))
	s := &server{engine: gin.New(), log: slog.New(slog.DiscardHandler), metrics: newMetrics(), replies: newReplyMemory(0), origins: newOrigins([]string{"https://app.example"})}
	s.engine.UseRawPath = true
	for path, serve := range map[string]func(*gin.Context, *read.Source) error{
		"rows": s.serveRows, "rows/*key": s.serveRow, "export": s.serveExport, "openapi.json": serveAPISpec,
	} {
		s.mount(route{method: http.MethodGet, path: "/v1/apis/:name/" + path, who: anyone,
			handle: func(c *gin.Context, _ auth.Caller) error { return serve(c, r.source) }})
	}
	r.handler, r.server = s.engine, s
	return r
}

// offer starts a new published state.
func (r *rowsRig) offer(v *cache.Version) *read.Source {
	at := time.Date(2026, 1, 9, 8, 0, 0, 0, time.UTC)
	r.source = &read.Source{API: "t", Version: v, Open: r.Open, Zone: time.UTC, Secret: []byte("secret"), RefreshedAt: at, CoveredThrough: at}
	return r.source
}

func (r *rowsRig) call(method, path string, headers ...string) *httptest.ResponseRecorder {
	request := httptest.NewRequest(method, "/v1/apis/t/"+path, nil)
	for i := 0; i < len(headers); i += 2 {
		request.Header.Set(headers[i], headers[i+1])
	}
	w := httptest.NewRecorder()
	r.handler.ServeHTTP(w, request)
	return w
}

func (r *rowsRig) get(path string, headers ...string) *httptest.ResponseRecorder {
	return r.call(http.MethodGet, path, headers...)
}

func filesRig(t *testing.T) *rowsRig {
	return newRowsRig(t, cache.Layout{Columns: readtest.Columns("path:text", "n:integer", "note:text"), Key: []int{0, 1}},
		"|0|NULL", "100%|2|", "a/b?c|-1|=1+1", `é "x"/+|9007199254740993|<b>`)
}

func numberedRig(t *testing.T, count int) *rowsRig {
	lines := make([]string, count)
	for i := range lines {
		lines[i] = fmt.Sprintf("%d|%0100d", i, i)
	}
	return newRowsRig(t, cache.Layout{Columns: readtest.Columns("id:integer", "text:text"), Key: []int{0}}, lines...)
}

func TestRowsComeInEachFormatAsAsked(t *testing.T) {
	r := filesRig(t)
	const meta = `"version":1,"refreshed_at":"2026-01-09T08:00:00Z","covered_through":"2026-01-09T08:00:00Z","sensitivity":"general","stale":false`
	const n, all = `"meta":{"columns":[{"name":"n","type":"integer"}],` + meta,
		`"meta":{"columns":[{"name":"path","type":"text"},{"name":"n","type":"integer"},{"name":"note","type":"text"}],` + meta
	for path, want := range map[string]string{
		"rows?n=eq.2":                                `{"data":[{"path":"100%","n":2,"note":""}],` + all + `,"next":null}}`,
		"rows?n=gt.0&select=n&count=true":            `{"data":[{"n":2},{"n":9007199254740993}],` + n + `,"count":2,"next":null}}`,
		"rows?n=eq.7&select=n":                       `{"data":[],` + n + `,"next":null}}`,
		"rows?n=lt.1&select=n&format=ndjson":         "{\"n\":0}\n{\"n\":-1}",
		"rows?n=lt.9&format=csv":                     "path,n,note\n\"\",0,\n100%,2,\"\"\na/b?c,-1,'=1+1",
		"rows/100%25/2":                              `{"data":{"path":"100%","n":2,"note":""},` + all + `}}`,
		"rows/a%2Fb%3Fc/-1?select=n&ints=string":     `{"data":{"n":"-1"},` + n + `}}`,
		"rows//0?format=csv":                         "path,n,note\n\"\",0,",
		`rows/é%20"x"%2F+/9007199254740993?select=n`: `{"data":{"n":9007199254740993},` + n + `}}`,
		"export?n=lt.0&select=note,n&_raw=true":      "note,n\n=1+1,-1",
		"export?format=ndjson&order=n&limit=1":       `{"path":"a/b?c","n":-1,"note":"=1+1"}`,
	} {
		if w := r.get(path); w.Code != http.StatusOK || w.Body.String() != want+"\n" {
			t.Errorf("%s: got %d %swant %s", path, w.Code, w.Body, want)
		}
	}
	if w := r.get("export?format=parquet", "Accept-Encoding", "gzip"); !bytes.HasSuffix(w.Body.Bytes(), []byte("PAR1")) ||
		w.Header().Get("Content-Disposition") != `attachment; filename="t.parquet"` {
		t.Errorf("Parquet came with %v", w.Header())
	}
}

func TestARefusedReadIsNeverOfferedToACache(t *testing.T) {
	r := filesRig(t)
	r.source.Public = true
	r.source.Snapshots = []read.Snapshot{{ID: 1, Version: 1}}
	for path, want := range map[string]int{
		"rows?n=eq.x": 400, "rows/100%25": 400, "rows/a/b/1": 400, "rows/100%25/x": 400, "rows/100%25/2?n=eq.2": 400, "rows/100%25/3": 404,
		"rows/100%25/2?snapshot=all": 400, "rows/100%25/2?snapshot=2": 404, "export?format=xml": 400, "export?cursor=x": 400,
	} {
		w := r.get(path, "If-None-Match", "*")
		if h := w.Header(); w.Code != want || h.Get("Etag") != "" || strings.Contains(h.Get("Cache-Control"), "public") {
			t.Errorf("%s: got %d %v %s", path, w.Code, h, w.Body)
		}
	}
}

func TestARowThatWasDeletedIsNotFoundButItsSnapshotHasIt(t *testing.T) {
	r := numberedRig(t, 2)
	r.offer(r.Publish()).Snapshots = []read.Snapshot{{ID: 5, Version: 1}}
	for _, path := range []string{"rows/0", "rows/1"} { // one is removed, and the other hidden
		if now, then := r.get(path), r.get(path+"?snapshot=5"); now.Code != 404 || !strings.Contains(then.Body.String(), `"version":1,"snapshot":5`) {
			t.Errorf("%s: got %d, and %s", path, now.Code, then.Body)
		}
	}
}

func TestOnlyAChangeMakesAClientDownloadAgain(t *testing.T) {
	for _, path := range []string{"rows", "rows?format=csv", "rows/0", "export?format=parquet"} {
		r := numberedRig(t, 2)
		etag := r.get(path).Header().Get("Etag")
		expect := func(after, path string, want int) {
			t.Helper()
			w := r.get(path, "If-None-Match", `"other", `+etag)
			if w.Code != want || (want == 304 && (w.Body.Len() > 0 || w.Header().Get("Etag") != etag)) {
				t.Errorf("%s after %s: got %d, want %d", path, after, w.Code, want)
			}
		}
		first := r.source.Version
		r.offer(first).RefreshedAt = time.Now()
		expect("a refresh that changed nothing", path, 304)
		expect("a cache buster", path+map[bool]string{true: "&", false: "?"}[strings.Contains(path, "?")]+"_=1", 304)
		expect("another query", "rows?limit=1", 200)
		r.offer(first).Style.Hex = true
		expect("a new style", path, 200)
		r.offer(first).Failed = true
		expect("going stale", path, 200)
		r.offer(first).Public = true
		expect("a change of access", path, 200)
		r.offer(first).DriftRows = 2
		expect("drift", path, 200)
		if got := r.get(path).Header().Get("X-Drift-Rows"); got != "2" {
			t.Errorf("%s: X-Drift-Rows is %q", path, got)
		}
		r.offer(r.Publish(r.Rows("0|new")...))
		expect("a change", path, 200)
		r.Renew()
		r.offer(r.Publish(r.Rows("0|again")...))
		expect("being deleted and made again", path, 200)
	}
}

func TestOnlyPublicRowsMayBeSharedAndNotPastTheNextRun(t *testing.T) {
	r := numberedRig(t, 1)
	for _, path := range []string{"rows", "rows/0", "export", "openapi.json"} {
		for want, set := range map[string]func(*read.Source){
			"private, no-cache":  func(*read.Source) {},
			"public, max-age=60": func(s *read.Source) { s.Public, s.NextRunAt = true, time.Now().Add(time.Hour) },
			"public, max-age=1":  func(s *read.Source) { s.Public, s.NextRunAt = true, time.Now() },
		} {
			set(r.offer(r.source.Version))
			for _, condition := range []string{"", "*"} {
				if h := r.get(path, "If-None-Match", condition).Header(); h.Get("Cache-Control") != want || h.Get("Vary") != "Origin, Accept-Encoding" {
					t.Errorf("%s: got %v, want %s", path, h, want)
				}
			}
		}
	}
}

func TestLinkLeadsThroughEveryPage(t *testing.T) {
	r := filesRig(t)
	var got string
	for path := `rows?format=csv&%63ursor=&select=n&note=not.in.(">;",x)&limit=1&count=true`; path != ""; {
		w := r.get(path)
		h := w.Header()
		got += strings.TrimPrefix(w.Body.String(), "n\n")
		path = strings.TrimSuffix(strings.TrimPrefix(h.Get("Link"), "</v1/apis/t/"), `>; rel="next"`)
		if w.Code != 200 || strings.ContainsAny(path, `<>",;`) || !strings.HasSuffix(path, h.Get("X-Next-Cursor")) || h.Get("X-Total-Count") != "3" {
			t.Fatalf("got %d %v", w.Code, h)
		}
	}
	if got != "2\n-1\n9007199254740993\n" {
		t.Errorf("got %q", got)
	}
}

func TestGzipIsUsedWhenAcceptedAndHeadHasTheSameHeaders(t *testing.T) {
	r := numberedRig(t, 1000)
	for _, path := range []string{"rows", "export", "openapi.json"} {
		plain := r.get(path).Body.String()
		for accepted, zipped := range map[string]bool{"br, GZIP;q=0.5": true, "*": true, "gzip;q=0.0, *": false, "br": false} {
			w, head := r.get(path, "Accept-Encoding", accepted), r.call(http.MethodHead, path, "Accept-Encoding", accepted)
			var body io.Reader = w.Body
			if zipped {
				var err error
				if body, err = gzip.NewReader(body); err != nil {
					t.Fatalf("%s with %s: %v", path, accepted, err)
				}
			}
			if got, err := io.ReadAll(body); err != nil || string(got) != plain || (w.Header().Get("Content-Encoding") == "gzip") != zipped {
				t.Errorf("%s with %s: %d bytes, %v, %v", path, accepted, len(got), w.Header(), err)
			}
			if head.Body.Len() > 0 || fmt.Sprint(head.Header()) != fmt.Sprint(w.Header()) {
				t.Errorf("HEAD %s: got %v, want %v", path, head.Header(), w.Header())
			}
		}
	}
}

// failingDisk closes the store once a reply has begun.
type failingDisk struct {
	http.ResponseWriter
	store *cache.Store
}

func (w failingDisk) Write(p []byte) (int, error) {
	_ = w.store.Close() // the test fails if the store goes on working
	return w.ResponseWriter.Write(p)
}

func (w failingDisk) Unwrap() http.ResponseWriter { return w.ResponseWriter }

func TestAnExportThatFailsMidwayBreaksTheConnection(t *testing.T) {
	r := numberedRig(t, 10_000)
	s := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, request *http.Request) {
		r.handler.ServeHTTP(failingDisk{w, r.Store}, request)
	}))
	defer s.Close()

	r.offer(r.Restart()) // so that no row is in memory
	request, _ := http.NewRequest(http.MethodGet, s.URL+"/v1/apis/t/export", nil)
	request.Header.Set("Accept-Encoding", "identity")
	response, err := s.Client().Do(request)
	if err != nil {
		t.Fatal(err)
	}
	defer response.Body.Close()
	if body, err := io.ReadAll(response.Body); response.StatusCode != http.StatusOK || err == nil {
		t.Errorf("status %d, and %d bytes look whole", response.StatusCode, len(body))
	}

	if w := r.get("export?format=ndjson&id=gt.9000"); w.Code < 500 || w.Header().Get("Content-Disposition") != "" {
		t.Errorf("a failure before the first row gave %d %v", w.Code, w.Header())
	}
}

// A stuckClient takes a reply's first write, and no more until it is freed.
type stuckClient struct {
	*httptest.ResponseRecorder
	writing chan<- struct{}
	free    <-chan struct{}
}

func (w stuckClient) Write(p []byte) (int, error) {
	select {
	case w.writing <- struct{}{}:
		<-w.free
	case <-w.free:
	}
	return w.ResponseRecorder.Write(p)
}

func TestUnreadRepliesHoldTheirMemoryAndSmallReadsGoOn(t *testing.T) {
	r := numberedRig(t, 10_000)
	for _, path := range []string{"rows?limit=10000", "rows?limit=10000&order=text.desc&format=csv", "export", "export?order=text.desc&format=parquet"} {
		want := r.get(path).Body.String()
		r.server.replies = newReplyMemory(1 << 19)
		r.server.replies.wait = 0
		writing, free, done := make(chan struct{}), make(chan struct{}), make(chan struct{})
		stuck := stuckClient{httptest.NewRecorder(), writing, free}
		go func() {
			defer close(done)
			r.handler.ServeHTTP(stuck, httptest.NewRequest(http.MethodGet, "/v1/apis/t/"+path, nil))
		}()
		<-writing
		if w := r.get(path); w.Code != http.StatusServiceUnavailable || w.Header().Get("Retry-After") == "" || w.Header().Get("Etag") != "" {
			t.Errorf("%s, with no memory left, gave %d %v", path, w.Code, w.Header())
		}
		for _, small := range []string{"rows", "rows/7", "rows?limit=10000&id=lt.50", "rows?order=text.desc"} {
			if w := r.get(small); w.Code != http.StatusOK {
				t.Errorf("%s, beside %s, gave %d", small, path, w.Code)
			}
		}
		close(free)
		if <-done; stuck.Body.String() != want || r.server.replies.used() != 0 {
			t.Errorf("%s gave %d bytes of %d, and left %d reserved", path, stuck.Body.Len(), len(want), r.server.replies.used())
		}
	}
}

func TestAnAPIsOwnSpecIsValidAndDescribesItsReplies(t *testing.T) {
	columns := readtest.Columns("order:integer", "a b:date", "f:double", "d:decimal", "b:binary", "j:json", "at:timestamptz", "wall:timestamp",
		"ok:boolean", "list:array", "map:map", "row:row")
	text := table.Type{Kind: table.Text}
	columns[9].Type, columns[10].Type = table.ArrayOf(columns[2].Type), table.MapOf(text, text)
	columns[11].Type.Fields = readtest.Columns("x:integer")
	r := newRowsRig(t, cache.Layout{Columns: columns, Key: []int{0, 1}}, "2|2026-01-09",
		`1|2026-01-09|NaN|1.5|AAE=|{"a":1}|2026-01-09T08:00:00Z|2026-01-09T08:00:00|true|[1.5,null]|{"k":null}|{"x":1}`)
	spec, err := openapi3.NewLoader().LoadFromData(r.get("openapi.json").Body.Bytes())
	if err != nil {
		t.Fatal(err)
	}
	router, err := legacy.NewRouter(spec) // it validates the document
	if err != nil {
		t.Fatal(err)
	}
	check := func(path string, edit *strings.Replacer) error {
		request, w := httptest.NewRequest(http.MethodGet, "/v1/apis/t/"+path, nil), r.get(path)
		route, values, err := router.FindRoute(request)
		if err != nil {
			return err
		}
		input := &openapi3filter.RequestValidationInput{Request: request, PathParams: values, Route: route,
			Options: &openapi3filter.Options{AuthenticationFunc: openapi3filter.NoopAuthenticationFunc}}
		if err := openapi3filter.ValidateRequest(t.Context(), input); err != nil {
			return err
		}
		return openapi3filter.ValidateResponse(t.Context(), &openapi3filter.ResponseValidationInput{
			RequestValidationInput: input, Status: w.Code, Header: w.Header(), Body: io.NopCloser(strings.NewReader(edit.Replace(w.Body.String()))),
		})
	}
	for _, path := range []string{"rows", "rows?limit=1&count=true&where.order=gt.0", "rows/1/2026-01-09", "rows/3/2026-01-09"} {
		if err := check(path, strings.NewReplacer()); err != nil {
			t.Errorf("%s: %v", path, err)
		}
	}
	for right, wrong := range map[string]string{`"d":"1.5"`: `"d":1.5`, `"order":2`: `"order":null`, `"x":1`: `"x":"1"`, `"NaN"`: `"many"`, `"order":2,`: ""} {
		if check("rows", strings.NewReplacer(right, wrong)) == nil {
			t.Errorf("the spec lets %s pass", wrong)
		}
	}
}
