//go:build cgo

package console_test

import (
	"net/http"
	"net/url"
	"testing"

	"tideline/internal/apptest"
)

const totalsSQL = "SELECT shop, sum(amount) AS total FROM {{ ref \"sales\" }}\nWHERE day >= {{ param \"from\" }} AND shop IN {{ param \"shops\" }} GROUP BY 1 ORDER BY 2 DESC"

func withShops(t *testing.T, fields string) *apptest.Server {
	s := apptest.Start(t)
	s.WriteFile("sales.csv", "id,day,shop,amount", "1,2026-01-01,north,1", "2,2026-01-05,north,20", "3,2026-01-05,<b>south,300")
	s.Publish("sales", "primary_key: id\npolicy: full\nbackfill_sql: FROM sales\n"+fields)
	return s
}

func TestAnEndpointIsWrittenTriedAndPublishedInABrowser(t *testing.T) {
	s := withShops(t, "")
	b := signInByLink(t, s)
	b.press(`nav a[href="/console/endpoints"]`)
	b.press(`a[href="/console/new-endpoint"]`)
	b.fill("#sql", totalsSQL+", nope")
	b.fill("#other", "params:\n  from: date\n  shops: {type: string, list: true}")
	b.press("[value=try]")
	b.sees("#other-help", "Write type: text.")
	b.fill("#other", "params:\n  from: date\n  shops: {type: text, list: true}")
	b.press("[value=try]")
	b.sees("#sql-help", "2 │ WHERE")
	b.fill("#sql", totalsSQL)
	b.press("[value=try]")
	b.sees(`[id="value.from-help"]`, "missing")
	b.fill(`[id="value.from"]`, "2026-01-02")
	b.fill(`[id="value.shops"]`, "north\n<b>south\n")
	b.press("[value=try]")
	b.sees("#result", "<b>south")
	b.sees("#result", "20")

	b.fill("#name", "totals")
	b.press("[value=publish]")
	b.sees("[role=status]", "Published totals.")
	b.fill(`[id="value.from"]`, "2026-01-01")
	b.fill(`[id="value.shops"]`, "north")
	b.press("#call")
	b.sees("#result", "21")
	b.sees(".copyable", "/v1/endpoints/totals/rows?from=2026-01-01&shops=north")

	// The edit form gives back the same definition.
	b.press(`a[href$="/edit"]`)
	b.press("[value=publish]")
	b.sees("[role=status]", "Published totals.")
	if got := s.Call("GET /v1/endpoints/totals", "").Field("revision"); got != "1" {
		t.Errorf("the revision is %s", got)
	}
}

func TestTheEndpointPagesKeepToEachCallersRights(t *testing.T) {
	s := withShops(t, "row_filter: {shop: shop}")
	const total = `sql: SELECT sum(amount) AS total FROM {{ ref "sales" }}`
	etag := s.Call("PUT /v1/endpoints/total", total).Want(http.StatusCreated).Header.Get("ETag")
	north := signIn(t, s, s.TokenFrom(`{"name": "north", "role": "reader", "endpoints": ["total"], "claims": {"shop": "north"}}`).Token)
	north.do("GET /console/endpoints", "").want(t, http.StatusOK, "total").lacks(t, "New endpoint")
	north.do("GET /console/endpoints/total", "").want(t, http.StatusOK, ">21<").lacks(t, "321", "sales")
	form := url.Values{"sql": {`FROM {{ ref "sales" }}`}, "etag": {etag}, "name": {"total"}}.Encode()
	for _, request := range []string{"GET /console/new-endpoint", "GET /console/endpoints/total/edit", "POST /console/endpoints/total"} {
		north.do(request, "action=delete").want(t, http.StatusForbidden)
	}
	north.do("POST /console/new-endpoint", form+"&action=try").want(t, http.StatusForbidden).lacks(t, "south")

	// A form never replaces a definition that its user has not seen.
	admin := signIn(t, s, s.Token)
	s.Call("PUT /v1/endpoints/total", total+"\ndescription: newer").Want(http.StatusOK)
	admin.do("POST /console/new-endpoint", form+"&action=publish").want(t, http.StatusBadRequest, "already an endpoint")
	admin.do("POST /console/endpoints/total/edit", form+"&action=publish").want(t, http.StatusPreconditionFailed, "Nothing was published")
	admin.do("POST /console/endpoints/total", "action=delete").want(t, http.StatusSeeOther)
	s.Call("GET /v1/endpoints/total", "").Want(http.StatusNotFound)
}

func TestARefusalAboutAnEndpointOrAClaimHasItsRemedyOnThePage(t *testing.T) {
	s := withShops(t, "row_filter: {shop: shop}")
	s.Call("PUT /v1/endpoints/total", `sql: SELECT sum(amount) AS total FROM {{ ref "sales" }}`).Want(http.StatusCreated)
	admin := signIn(t, s, s.Token)
	admin.do("GET /console/endpoints/total", "").want(t, http.StatusOK, "curl '"+s.URL+"/v1/endpoints/total/rows' -H")
	admin.do("GET /console/apis/sales/lineage", "").want(t, http.StatusOK, `href="/console/endpoints/total"`)
	admin.do("POST /console/apis/sales/settings", "action=delete&confirm=sales").
		want(t, http.StatusConflict, "Open the endpoint total").lacks(t, "tideline endpoint")

	editor := signIn(t, s, s.TokenFrom(`{"name": "erin", "role": "editor"}`).Token)
	for _, request := range []string{"GET /console/endpoints/total/edit", "POST /console/endpoints/total"} {
		editor.do(request, "action=delete").want(t, http.StatusForbidden, "/console/endpoints/total?action=takeover").lacks(t, "tideline endpoint")
	}
	editor.follow(editor.do("POST /console/endpoints/total?action=takeover", "")).want(t, http.StatusOK, "You now own total.")

	reader := signIn(t, s, s.TokenFrom(`{"name": "unclaimed", "role": "reader", "apis": ["sales"]}`).Token)
	reader.do("GET /console/apis/sales", "").want(t, http.StatusForbidden, "Sign in with another token")
}

func TestTryingSQLOnAnAPIWithNoRowsLeadsToThatAPI(t *testing.T) {
	s := apptest.Start(t)
	s.Call("PUT /v1/apis/unloaded?run=false", daily).Want(http.StatusCreated)
	admin := signIn(t, s, s.Token)
	sql := url.QueryEscape(`FROM {{ ref "unloaded" }}`)
	for request, form := range map[string]string{"POST /console/new-endpoint": "action=try&sql=", "POST /console/new": "action=preview&mode=full&backfill_sql="} {
		refusal := admin.do(request, form+sql).lacks(t, "tideline refresh")
		admin.do(refusal.link(t, "See the APIs with no rows"), "").want(t, http.StatusOK, "unloaded")
	}
}

func TestAProjectsDefinitionsSayThatADeploymentUndoesAnEdit(t *testing.T) {
	s := withShops(t, "")
	s.Call("POST /v1/apply", `{"project": "shop", "definitions": [
		{"definition": {"name": "own", "primary_key": ["id"], "row_filter": {"shop": "tenant"}, "backfill_sql": "FROM {{ ref \"sales\" }}"}},
		{"definition": {"kind": "endpoint", "name": "all", "sql": "FROM {{ ref \"sales\" }}"}}]}`).Want(http.StatusOK)
	admin := signIn(t, s, s.Token)
	for _, path := range []string{"/console/apis/own", "/console/endpoints/all"} {
		admin.do("GET "+path, "").want(t, http.StatusOK, "Project shop")
		admin.do("GET "+path+"/edit", "").want(t, http.StatusOK, "will undo your edit")
	}
	admin.do("GET /console/apis/own/settings", "").want(t, http.StatusOK, "claim <code>tenant</code>")
	admin.do("GET /console/apis/sales/edit", "").want(t, http.StatusOK).lacks(t, "will undo your edit")
}
