//go:build cgo

package console_test

import (
	"errors"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"tideline/costing"
	"tideline/internal/apptest"
	"tideline/internal/config"
	"tideline/internal/display"
	"tideline/internal/engine/duckdb"
	"tideline/internal/service"
	"tideline/server"
)

func proxyTo(s *apptest.Server) *httputil.ReverseProxy {
	origin, _ := url.Parse(s.URL)
	return &httputil.ReverseProxy{Rewrite: func(r *httputil.ProxyRequest) {
		r.SetURL(origin)
		r.SetXForwarded()
		r.Out.Host = r.In.Host
	}}
}

func TestBehindTLSTheCookieIsSecureAndIsNotTheToken(t *testing.T) {
	s := apptest.Start(t)
	s.Publish("t", daily)
	var cookie atomic.Pointer[http.Cookie]
	forward := proxyTo(s)
	forward.ModifyResponse = func(r *http.Response) error {
		for _, c := range r.Cookies() {
			cookie.Store(c)
		}
		return nil
	}
	proxy := httptest.NewTLSServer(forward)
	t.Cleanup(proxy.Close)
	b := openBrowser(t, trusting(proxy.Certificate()))

	// Signing in on the way to a download ends at the page that offers it.
	b.open(proxy.URL + "/console/apis/t/export?format=csv")
	b.fill("#token", s.Token)
	b.press("#login button")
	b.sees("main", "curl '"+proxy.URL+"/v1/apis/t/rows'")
	if c := cookie.Load(); !c.Secure || !c.HttpOnly || !strings.HasPrefix(c.Name, "__Host-") || len(c.Value) >= len(s.Token) {
		t.Errorf("the cookie is %+v", c)
	}
	b.press("#logout button")
	b.open(proxy.URL)
	b.sees("h1", "Sign in")
}

func TestADraftOutlivesALinkAndALostNetworkUntilItIsPublished(t *testing.T) {
	s := apptest.Start(t)
	var offline atomic.Bool
	forward := proxyTo(s)
	network := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if offline.Load() {
			panic(http.ErrAbortHandler)
		}
		forward.ServeHTTP(w, r)
	}))
	t.Cleanup(network.Close)
	s.URL = network.URL
	b := signInByLink(t, s)
	b.open(s.URL + "/console/new")
	b.fill("#backfill_sql", "SELECT 1 AS id")
	b.press("[value=describe]")
	b.click("[name=primary_key][value=id]")
	b.fill("#name", "drafted")
	const restored = `backfill_sql.value === "SELECT 1 AS id" && document.querySelector("[value=id]:checked") && editor.elements.name.value === "drafted"`
	back := func() {
		b.value("setTimeout(() => history.back())")
		b.until(restored)
	}
	b.press(".brand")
	back()

	offline.Store(true)
	b.value(element("[value=preview]") + ".click()") // chromedp cannot click in a page that Back has restored
	b.until(`location.protocol === "chrome-error:"`)
	offline.Store(false)
	back()

	b.value(element("[value=publish]") + ".click()")
	b.sees(".grid", "id")
	b.sees("[role=status]", "Published drafted")
	b.open(s.URL + "/console/new")
	if b.value("sessionStorage.length + backfill_sql.value") != "0" {
		t.Error("the draft outlived its publication")
	}
	b.fill("#backfill_sql", "SELECT 2")
	b.value("setTimeout(() => location.reload())")
	b.sees("#draft", "draft")
	b.press("[data-discard]")
	b.until(`backfill_sql.value === ""`)

	// The box scrolls to an error that is far down, below a template block that renders to nothing.
	b.fill("#backfill_sql", "{{ if false }}\na\nb\n{{ end }}SELECT\n"+strings.Repeat("1,\n", 80)+"nonsense")
	b.press("[value=preview]")
	b.sees("#backfill_sql-help pre", "85 │ nonsense")
	b.until("backfill_sql.scrollTop > backfill_sql.scrollHeight / 2")
}

func TestTheListOfQueriesFollowsARunWithoutAReload(t *testing.T) {
	s := apptest.Start(t, func(c *config.Config) {
		source := c.Sources[config.DefaultSource]
		source.MaxQueries = 1
		c.Sources[config.DefaultSource] = source
	})
	b := signInByLink(t, s)
	// The run waits behind another for the source's only slot, so it has no query when its page is drawn.
	s.Call("PUT /v1/apis/t?run=false", endless).Want(http.StatusCreated)
	s.Call("PUT /v1/apis/ahead", endless).Want(http.StatusCreated)
	b.open(s.URL + "/console/apis/ahead")
	b.sees("[data-progress]", "Reading the source")
	b.open(s.URL + "/console/apis/t/runs")
	b.press("[value=refresh]")
	b.until(`queries.children.length === 0 && (window.stayed = true)`)
	s.Call("POST /v1/runs/"+s.Call("GET /v1/apis/ahead", "").Field("active_run.id")+"/cancel", "").Want(http.StatusOK)
	b.sees("#query-0", "Running")
	b.sees("#outcome", "Running")
	b.until("window.stayed")
}

// serveWith runs the real service and routes with settings that no operator has, such as the clock.
func serveWith(t *testing.T, change func(*service.Config)) *apptest.Server {
	t.Helper()
	s := &apptest.Server{Files: t.TempDir()}
	local := duckdb.Config{DataDir: t.TempDir(), TempDir: t.TempDir()}
	files := local
	files.Path = s.Files
	engine, err := duckdb.Open(files)
	if err != nil {
		t.Fatal(err)
	}
	settings := service.Config{DataDir: local.DataDir, Local: local, Logger: slog.New(slog.DiscardHandler),
		Sources: map[string]service.Source{"default": {Engine: engine, Kind: "duckdb", Weights: costing.DefaultWeights()}}}
	change(&settings)
	svc, err := service.Open(settings)
	if err != nil {
		t.Fatal(err)
	}
	svc.SetAdminToken("the-admin-token")
	listening := httptest.NewServer(server.New(svc, server.Options{}))
	t.Cleanup(func() {
		listening.Close()
		if err := errors.Join(svc.Close(), engine.Close()); err != nil {
			t.Error(err)
		}
	})
	s.Client = apptest.Connect(t, listening.URL, "the-admin-token")
	return s
}

func TestTheCumulativeChartFollowsTheLedgerOverSeveralDays(t *testing.T) {
	var days atomic.Int64
	start := time.Date(2026, time.March, 1, 12, 0, 0, 0, time.UTC)
	s := serveWith(t, func(c *service.Config) { c.Now = func() time.Time { return start.AddDate(0, 0, int(days.Load())) } })
	s.WriteFile("history.csv", slices.Insert(slices.Repeat([]string{"1"}, 1000), 0, "id")...)
	s.WriteFile("recent.csv", "id", "1")
	s.Publish("t", "primary_key: id\nlookback: 1d\nbackfill_sql: SELECT DISTINCT id FROM history\nincremental_sql: SELECT DISTINCT id FROM recent")
	for _, day := range []int64{1, 2, 3, 4, 5, 10} {
		days.Store(day)
		s.Refresh("t", "")
	}
	var report costing.Report
	s.Call("GET /v1/apis/t/cost", "").Decode(&report)

	b := signInByLink(t, s)
	b.open(s.URL + "/console/apis/t/cost")
	const chart = `svg[aria-label^=Cumulative]`
	if xs := b.value(`[...` + element(chart+" .main") + `.points].map(p => Math.round(p.x))`); xs != "0,10,20,30,40,50,100" {
		t.Errorf("the days are at %s", xs)
	}
	text := b.value(element(chart) + ".closest('figure').textContent")
	for _, want := range []string{"Day (UTC)", "1 Mar", "11 Mar", display.Units(&report.SpentCU), display.Units(&report.FullRefreshCU)} {
		if !strings.Contains(text, want) {
			t.Errorf("the chart lacks %q: %s", want, text)
		}
	}
}

func TestAQueryThatIsTooSlowToPreviewCanBeGivenAKey(t *testing.T) {
	s := serveWith(t, func(c *service.Config) { c.SQLTimeout = 100 * time.Millisecond })
	admin := signIn(t, s, s.Token)
	const form = "backfill_sql=SELECT+sum(range+%25+7)+AS+slow+FROM+range(1000000000000000)&mode=full"
	admin.do("POST /console/new", form+"&action=describe").want(t, http.StatusOK, `name="primary_key" value="slow"`)
	admin.do("POST /console/new", form+"&action=preview").want(t, http.StatusBadRequest, `name="primary_key" value="slow"`, "Only a preview has this limit")
}
