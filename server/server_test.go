//go:build cgo

package server_test

import (
	"bytes"
	"log/slog"
	"net/netip"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"tideline/cache"
	"tideline/internal/apptest"
	"tideline/internal/config"
	"tideline/internal/fault"
)

func TestABadRequestIsRefusedByNameAndChangesNothing(t *testing.T) {
	s := apptest.Start(t)
	s.Publish("t", oneRow)
	s.Call("PUT /v1/apis/unloaded?run=false", oneRow).Want(201)
	before := s.Call("GET /v1/audit", "").Body
	for _, test := range []struct {
		request, body string
		status        int
		code          fault.Code
		names         string
	}{
		{"GET /v1/api/t/rows", "", 404, fault.NotFound, "Did you mean /v1/apis/t/rows?"},
		{"GET /v1/apis/", "", 404, fault.NotFound, "Did you mean /v1/apis?"},
		{"GET /v1/apis/a%2Fb/rows", "", 404, fault.NotFound, `"a/b"`},
		{"GET /v1/runs/r9-9", "", 404, fault.NotFound, "r9-9"},
		{"POST /v1/apis/t", oneRow, 405, "method_not_allowed", "DELETE or GET or HEAD or PUT"},
		{"GET /v1/apis/unloaded/rows", "", 503, fault.NotReady, "backfill"},
		{"GET /v1/apis?ownr=x", "", 400, fault.BadRequest, `Did you mean "owner"?`},
		{"GET /v1/apis?q=%zz", "", 400, fault.BadRequest, "malformed"},
		{"GET /v1/apis?endorsement=gold", "", 400, fault.BadRequest, "certified"},
		{"GET /v1/apis/t/runs?limit=0", "", 400, fault.BadRequest, "limit"},
		{"GET /v1/apis/t/runs?limit=1&limit=2", "", 400, fault.BadRequest, "twice"},
		{"GET /v1/apis/t/runs?cursor=x", "", 400, fault.BadRequest, "cursor"},
		{"DELETE /v1/apis/t?dry_run=true", "", 400, fault.BadRequest, "no parameters"},
		{"PUT /v1/apis/u?run=nope", oneRow, 400, fault.BadRequest, "run=false"},
		{"PUT /v1/apis/u", "", 422, fault.InvalidDefinition, "empty"},
		{"PUT /v1/apis/Not%20A%20Name", oneRow, 422, fault.InvalidDefinition, "name"},
		{"PUT /v1/apis/u", oneRow + "description: " + strings.Repeat("x", 8<<20), 413, fault.TooLarge, "1 MiB"},
		{"PUT /v1/apis/t", strings.Replace(oneRow, "1", "2", 1), 409, fault.RebuildRequired, "backfill_sql"},
		{"POST /v1/apis/t/runs?wait=maybe", "", 400, fault.BadRequest, "wait"},
		{"POST /v1/apis/t/runs", `{"asof": "2026-01-01"}`, 400, fault.BadRequest, `Did you mean "as_of"?`},
		{"POST /v1/apis/t/runs", `{"force": "yes"}`, 400, fault.BadRequest, "true or false"},
		{"POST /v1/apis/t/runs", `{"as_of": 2026}`, 400, fault.BadRequest, "as_of"},
		{"POST /v1/apis/t/runs", `{} {}`, 400, fault.BadRequest, "not JSON"},
		{"POST /v1/apis/t/runs", `[]`, 400, fault.BadRequest, "not a JSON object"},
		{"POST /v1/sql", `{}`, 400, fault.BadRequest, "no sql"},
		{"POST /v1/sql", `{"sql": "DROP TABLE t"}`, 422, fault.NotReadOnly, ""},
		{"POST /v1/tokens", `{"name": "x", "role": "reader", "apis": "t"}`, 400, fault.BadRequest, "a list"},
	} {
		reply := s.Call(test.request, test.body)
		e := reply.Fault()
		if reply.Status != test.status || e.Code != test.code || e.Hint == "" || !strings.Contains(e.Error(), test.names) {
			t.Errorf("%s gave %d %s", test.request, reply.Status, reply.Body)
		}
		if (reply.Header.Get("Retry-After") != "") != (test.status == 503) || (reply.Header.Get("Allow") != "") != (test.status == 405) {
			t.Errorf("%s gave the headers %v", test.request, reply.Header)
		}
	}
	if after := s.Call("GET /v1/audit", "").Body; !bytes.Equal(before, after) || s.Call("GET /v1/apis/t/runs", "").Field("data.1") != "" {
		t.Errorf("something was changed: %s", after)
	}
}

func TestAKeyMayHoldWhatAPathCannot(t *testing.T) {
	s := apptest.Start(t)
	s.Publish("t", `{"policy": "full", "primary_key": ["a", "b"],
		"backfill_sql": "SELECT * FROM (VALUES ('x/y', '100%'), ('..', 'a+b c'), ('%2F', '')) AS v(a, b)"}`)
	for path, want := range map[string]string{"x%2Fy/100%25": "x/y", "%2E%2E/a+b%20c": "..", "%252F/": "%2F"} {
		if got := s.Call("GET /v1/apis/t/rows/"+path, "").Want(200).Field("data.a"); got != want {
			t.Errorf("%s gave %q", path, got)
		}
	}
}

func TestAnAPIGoesFromRegistrationToDeletion(t *testing.T) {
	s := apptest.StartEvenIfShort(t)
	s.WriteFile("sales.csv", "day,amount", "2026-01-01,1", "2026-01-09,2")
	const sales = "primary_key: day\ntime_column: day\nlookback: 1d\nschedule: '@every 1000h'\nbackfill_sql: SELECT * FROM sales\n"
	created := s.Call("PUT /v1/apis/sales?wait=true", sales+"description: Daily takings").Want(201)
	if created.Field("row_count") != "2" || created.Header.Get("Location") != "/v1/apis/sales" {
		t.Errorf("%v %s", created.Header, created.Body)
	}
	s.Call("PUT /v1/apis/sales", sales+"description: Daily takings\nendorsement: certified").Want(200)
	s.NewToken("ana", "editor").Publish("other", oneRow)
	for query, want := range map[string]string{"endorsement=certified": "sales", "endorsement=none": "other", "owner=ana": "other", "q=TAKINGS": "sales"} {
		if list := s.Call("GET /v1/apis?"+query, ""); list.Field("data.0.name") != want || list.Field("data.1") != "" {
			t.Errorf("%s gave %s", query, list.Body)
		}
	}
	if first := s.Call("GET /v1/apis/sales/definitions", "").Field("data.1.definition"); !strings.Contains(first, "Daily") || strings.Contains(first, "certified") {
		t.Errorf("the first definition is %s", first)
	}
	if s.Call("POST /v1/apis/sales/pause", "").Field("next_run_at") != "null" || s.Call("POST /v1/apis/sales/resume", "").Field("next_run_at") == "null" {
		t.Error("pausing and resuming did not show in next_run_at")
	}

	s.WriteFile("sales.csv", "day,amount", "2026-01-01,5", "2026-01-09,2")
	started := s.Call("POST /v1/apis/sales/runs", `{"kind": "verify"}`).Want(202)
	if run := s.Call("GET "+started.Header.Get("Location")+"?wait", "").Want(200); run.Field("drift.changed") != "1" {
		t.Errorf("the audit gave %s", run.Body)
	}
	if line := s.Call("GET /v1/apis/sales/timeline", ""); line.Field("drift.0.period") != "2026-01-01T00:00:00Z" {
		t.Errorf("the timeline is %s", line.Body)
	}
	s.Refresh("sales", `{"kind": "repair"}`)

	var kinds []string
	for next := "/v1/apis/sales/runs?limit=1"; next != ""; {
		page := s.Call("GET "+next, "").Want(200)
		kinds = append(kinds, page.Field("data.0.kind"))
		next = strings.TrimSuffix(strings.TrimPrefix(page.Header.Get("Link"), "<"), `>; rel="next"`)
	}
	if !slices.Equal(kinds, []string{"repair", "verify", "backfill"}) {
		t.Errorf("the pages of runs gave %v", kinds)
	}
	s.Call("DELETE /v1/apis/sales", "").Want(204)
	s.Call("GET /v1/apis/sales/rows", "").Want(404)
}

func TestABackupRestoresToAServerWithTheSameRowsAndTokens(t *testing.T) {
	s := apptest.Start(t)
	s.Publish("t", oneRow)
	reader := s.NewToken("app", "reader", "t")
	restored := filepath.Join(t.TempDir(), "data")
	if err := cache.Restore(restored, bytes.NewReader(s.Call("GET /v1/backup", "").Want(200).Body)); err != nil {
		t.Fatal(err)
	}
	s.Config.Data = restored
	s.Restart()
	if got := s.As(reader.Token).Call("GET /v1/apis/t/rows", "").Want(200).Field("data"); got != `[{"id":1}]` {
		t.Errorf("the rows are %s", got)
	}
}

func TestCORSLetsInTheConfiguredOriginsAlone(t *testing.T) {
	const allowed = "Access-Control-Allow-Origin"
	s := apptest.Start(t)
	s.Publish("t", oneRow+"access: public")
	preflight := func(origin string) *apptest.Reply {
		return s.As("").Call("OPTIONS /v1/apis/t/rows", "", "Origin", origin, "Access-Control-Request-Method", "GET")
	}
	preflight("https://app.test").Want(403)

	s.Config.CORSOrigins = []string{"https://App.test/"}
	s.Restart()
	preflight("https://other.test").Want(403)
	if h := preflight("https://app.test").Want(204).Header; h.Get(allowed) != "https://app.test" ||
		!strings.Contains(h.Get("Access-Control-Allow-Headers"), "Authorization") || !strings.Contains(h.Get("Access-Control-Allow-Methods"), "GET") {
		t.Errorf("the preflight gave %v", h)
	}
	for origin, want := range map[string]string{"https://app.test": "https://app.test", "https://other.test": "", "": ""} {
		for _, request := range []string{"GET /v1/apis/t/rows", "GET /v1/apis/absent/rows"} {
			if h := s.As("").Call(request, "", "Origin", origin).Header; h.Get(allowed) != want || !strings.Contains(h.Get("Vary"), "Origin") {
				t.Errorf("%s from %q gave %v", request, origin, h)
			}
		}
	}

	s.Config.CORSOrigins = []string{"*"}
	s.Restart()
	if h := s.Call("GET /v1/apis/t/rows", "").Header; h.Get(allowed) != "*" || !strings.Contains(h.Get("Access-Control-Expose-Headers"), "ETag") {
		t.Errorf("any origin gave %v", h)
	}
}

func TestEachTokenAndEachAddressHasItsOwnRate(t *testing.T) {
	s := apptest.Start(t)
	s.Publish("t", oneRow+"access: public")
	one, two := s.NewToken("one", "reader").Token, s.NewToken("two", "reader").Token
	s.Config.TokenRate, s.Config.TokenBurst, s.Config.PublicRate, s.Config.PublicBurst = 0.001, 2, 0.001, 2
	s.Config.TrustedProxies = []netip.Prefix{netip.MustParsePrefix("127.0.0.0/8")}
	s.Restart()
	for _, caller := range []struct{ token, address string }{{"", "192.0.2.1"}, {"", "192.0.2.2"}, {one, "192.0.2.1"}, {two, "192.0.2.1"}} {
		read := func() *apptest.Reply {
			return s.As(caller.token).Call("GET /v1/apis/t/rows", "", "X-Forwarded-For", caller.address)
		}
		read().Want(200)
		read().Want(200)
		if reply := read().Want(429); reply.Fault().Code != fault.RateLimited || len(reply.Header.Get("Retry-After")) < 3 {
			t.Errorf("%v %s", reply.Header, reply.Body)
		}
	}
	s.As("tl_wrong").Call("GET /v1/me", "", "X-Forwarded-For", "192.0.2.1").Want(429)
	s.As("").Call("GET /readyz", "", "X-Forwarded-For", "192.0.2.1").Want(200)
}

func TestMetricsTimeRequestsByRouteAndNotByPath(t *testing.T) {
	s := apptest.Start(t)
	s.Publish("t", oneRow)
	s.Call("GET /v1/apis/t/rows/1", "").Want(200)
	s.Call("GET /v1/apis/t/rows/70707070", "").Want(404)
	s.Call("GET /v1/70707070", "").Want(404)
	metrics := string(s.Call("GET /metrics", "").Want(200).Body)
	for _, want := range []string{
		`{method="GET",route="/v1/apis/{name}/rows/{key}",status="2xx"} 1`,
		`{method="GET",route="/v1/apis/{name}/rows/{key}",status="4xx"} 1`,
		`{method="other",route="unknown",status="4xx"} 1`,
	} {
		if !strings.Contains(metrics, "tideline_http_request_duration_seconds_count"+want) {
			t.Errorf("the metrics lack %s", want)
		}
	}
	if strings.Contains(metrics, "/70707070") {
		t.Error("a path became a label")
	}
}

func TestTheLogHasChangesButNoSecretKeyOrFilter(t *testing.T) {
	s := apptest.Start(t)
	s.Publish("t", oneRow)
	s.Call("GET /v1/apis/t/rows", "").Want(200)
	s.Stop()
	if log := s.Log(); !strings.Contains(log, "method=PUT") || strings.Contains(log, "method=GET") {
		t.Errorf("the log at info is:\n%s", log)
	}

	s = apptest.Start(t, func(c *config.Config) { c.LogLevel, c.LogFormat = slog.LevelDebug, "json" })
	reader := s.NewToken("app", "reader", "t")
	reader.Call("GET /v1/apis/t/rows/private-key?email=eq.private-value", "")
	s.Stop()
	log := s.Log()
	for _, secret := range []string{s.Token, reader.Token, "private-"} {
		if strings.Contains(log, secret) || !strings.Contains(log, `"caller":"app"`) {
			t.Errorf("looking for %q, the log at debug is:\n%s", secret, log)
		}
	}
}
