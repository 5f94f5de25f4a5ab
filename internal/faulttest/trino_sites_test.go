package faulttest

import (
	"encoding/pem"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"tideline/internal/engine/trino/trinotest"
)

func TestEveryRefreshSucceedsBehindAGatewayOverTwoTrinos(t *testing.T) {
	t.Parallel()
	gateway := trinotest.NewGateway(t)
	p := newSite(t).serve("--source", gateway.URL)
	// With no key the order matters, and the zoned timestamp makes the query a subquery.
	p.Publish("nations", `{policy: full, retries: 0,
		backfill_sql: "SELECT name, TIMESTAMP '2026-01-01 UTC' AS at FROM tpch.tiny.nation ORDER BY name DESC"}`)
	for range 5 {
		p.Refresh("nations", "")
	}
	if first := p.Call("GET /v1/apis/nations/rows", "").Field("data.0.name"); first != "VIETNAM" {
		t.Errorf("the first row is %s", first)
	}
	if sent := gateway.Sent(); len(sent[0]) < 4 || len(sent[1]) < 4 {
		t.Errorf("the clusters got %d and %d statements", len(sent[0]), len(sent[1]))
	}
}

func TestANewerTrinosNumbersTextAndRowCountsAreReadRightly(t *testing.T) {
	t.Parallel()
	trino := trinotest.StandIn{Columns: []string{"n number", "s varchar"}, Pages: []trinotest.Page{
		{Stats: `{"processedRows": 5000, "rootStage": {"processedRows": 4900, "subStages": [{"processedRows": 100}]}}`},
		{Stats: `{"processedRows": 100}`, Data: `[["9", "a"], ["10", "b"], ["100.5", "c` + "\xff" + `"], ["2E+3", "d"]]`},
	}}
	p := newSite(t).serve("--source", trino.Start(t))
	p.Publish("amounts", "{primary_key: n, policy: full, budget_cu: 1000, backfill_sql: 'SELECT n, s FROM t'}")
	if got := string(p.Call("GET /v1/apis/amounts/rows?n=gt.50&format=csv&select=n", "").Body); strings.Join(strings.Fields(got), " ") != "n 100.5 2000" {
		t.Errorf("over 50 are %q", got)
	}
	p.Call("GET /v1/apis/amounts/export?format=parquet", "").Want(http.StatusOK)
	p.Publish("total", `{policy: full, backfill_sql: 'SELECT sum(n)::DOUBLE AS total, min(s) FILTER (n = 100.5) AS s FROM {{ ref "amounts" }}'}`)
	wantWords(t, p.export("total"), "2119.5,c\ufffd")
}

func TestARunOutlastsAnOutageAndItsTokenWithOneQuery(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	var outageEnds atomic.Pointer[time.Time]
	trino := trinotest.StandIn{Columns: []string{"n bigint"}, Pages: []trinotest.Page{{Data: "[[1]]"}, {Data: "[[2]]"}}}
	trino.Intercept = func(w http.ResponseWriter, r *http.Request) bool {
		if strings.HasSuffix(r.URL.Path, "/1/1") && outageEnds.CompareAndSwap(nil, new(time.Now().Add(8*time.Second))) {
			s.write("token", "second")
		}
		token, ends := "first", outageEnds.Load()
		if ends != nil {
			token = "second"
		}
		switch {
		case ends != nil && time.Now().Before(*ends):
			w.WriteHeader(http.StatusServiceUnavailable)
		case r.Header.Get("Authorization") != "Bearer "+token || r.Header.Get("X-Trino-Routing-Group") != "etl":
			w.WriteHeader(http.StatusUnauthorized)
		default:
			return false
		}
		return true
	}
	front := httptest.NewTLSServer(http.StripPrefix("/trino", trino))
	defer front.Close()
	must(t, os.WriteFile(filepath.Join(s.dir, "ca.pem"), pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: front.Certificate().Raw}), 0o600))
	s.write("token", "first")
	s.write("tideline.yaml", fmt.Sprintf(`sources: {default: {url: "trino://%s", ca_file: ca.pem, access_token_file: token,
  path_prefix: /trino, headers: {X-Trino-Routing-Group: etl}}}`, front.Listener.Addr()))

	p := s.serve()
	p.Publish("numbers", "{primary_key: n, policy: full, retries: 0, backfill_sql: 'SELECT n FROM t'}")
	if got := strings.Fields(p.export("numbers")); len(got) != 3 || outageEnds.Load() == nil {
		t.Errorf("the rows are %q", got)
	}
}
