//go:build cgo

package server_test

import (
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/url"
	"strings"
	"testing"

	"github.com/getkin/kin-openapi/openapi3"
	"github.com/getkin/kin-openapi/openapi3filter"
	"github.com/getkin/kin-openapi/routers/legacy"

	"tideline/internal/apptest"
	"tideline/internal/fault"
)

const (
	salesAPI      = "primary_key: id\npolicy: full\nbackfill_sql: SELECT * FROM sales\n"
	totalEndpoint = "sql: SELECT sum(amount) AS total FROM {{ ref \"sales\" }}\n"
)

func withSales(t *testing.T) *apptest.Server {
	s := apptest.Start(t)
	s.WriteFile("sales.csv", "id,day,shop,amount", "1,2026-01-01,a,1", "2,2026-01-05,a,2", "3,2026-01-05,o'b,4")
	s.Publish("sales", salesAPI)
	return s
}

// wantData checks a reply's rows, as the server wrote them.
func wantData(t *testing.T, reply *apptest.Reply, want string) {
	t.Helper()
	var body struct{ Data json.RawMessage }
	if reply.Want(http.StatusOK).Decode(&body); strings.Join(strings.Fields(string(body.Data)), "") != strings.ReplaceAll(want, " ", "") {
		t.Errorf("got %s, want %s", body.Data, want)
	}
}

const everyType = `params:
  t: {type: text, default: "x", one_of: [x, "'; DROP TABLE t; --", "$i {{ param \"i\" }}"]}
  i: {type: integer, min: -9223372036854775808}
  d: {type: decimal, default: 1.5, max: 1e30}
  f: {type: double, optional: true}
  b: {type: boolean, default: false}
  day: {type: date, default: 2026-01-31}
  at: {type: timestamp, optional: true}
  days: {type: date, list: true, default: [2026-01-01]}
sql: >
  SELECT {{ param "t" }} AS t, {{ param "i" }} AS i, {{ param "d" }} AS d, {{ param "f" }} AS f, {{ param "b" }} AS b,
  {{ param "day" }} AS day, {{ param "at" }} AS at, count(*) AS n FROM {{ ref "sales" }} WHERE sales_day IN {{ param "days" }}`

func TestAnEndpointsValuesKeepTheirTypesAndMatchItsOwnSpec(t *testing.T) {
	t.Parallel()
	s := withSales(t)
	s.Call("PUT /v1/endpoints/e", strings.Replace(everyType, "WHERE sales_day", "s WHERE s.day", 1)).Want(http.StatusCreated)
	spec, err := openapi3.NewLoader().LoadFromData(s.Call("GET /v1/endpoints/e/openapi.json", "").Want(http.StatusOK).Body)
	if err != nil {
		t.Fatal(err)
	}
	router, err := legacy.NewRouter(spec) // it validates the document
	if err != nil {
		t.Fatal(err)
	}
	check := func(query string, reply *apptest.Reply) error {
		request := httptest.NewRequest(http.MethodGet, "/v1/endpoints/e/rows?"+query, nil)
		route, _, err := router.FindRoute(request)
		if err != nil {
			t.Fatal(err)
		}
		input := &openapi3filter.RequestValidationInput{Request: request, Route: route,
			Options: &openapi3filter.Options{AuthenticationFunc: openapi3filter.NoopAuthenticationFunc}}
		if err := openapi3filter.ValidateRequest(t.Context(), input); err != nil {
			return err
		}
		output := &openapi3filter.ResponseValidationInput{RequestValidationInput: input, Status: reply.Status, Header: reply.Header}
		return openapi3filter.ValidateResponse(t.Context(), output.SetBodyBytes(reply.Body))
	}
	for query, want := range map[string]string{
		"i=1": `[{"t":"x","i":1,"d":"1.5","f":null,"b":false,"day":"2026-01-31","at":null,"n":1}]`,
		"i=9007199254740993&d=-12345678901234567890.000000000000000001&f=1e-7&b=true&day=0001-01-01&at=2026-01-01T01:00:00.000001%2B01:00&days=2026-01-05&days=2027-01-01&t=" +
			url.QueryEscape("'; DROP TABLE t; --"): `[{"t":"'; DROP TABLE t; --","i":9007199254740993,"d":"-12345678901234567890.000000000000000001",` +
			`"f":1e-07,"b":true,"day":"0001-01-01","at":"2026-01-01T00:00:00.000001","n":2}]`,
		"i=0&_=7&t=" + url.QueryEscape(`$i {{ param "i" }}`): `[{"t":"$i {{ param \"i\" }}","i":0,"d":"1.5","f":null,"b":false,"day":"2026-01-31","at":null,"n":1}]`,
	} {
		reply := s.Call("GET /v1/endpoints/e/rows?"+query, "")
		if wantData(t, reply, want); check(query, reply) != nil {
			t.Errorf("%s: %v", query, check(query, reply))
		}
	}
	for query, field := range map[string]string{"": "i", "i=x": "i", "i=1&t=y": "t", "i=1&format=xml": "format"} {
		reply := s.Call("GET /v1/endpoints/e/rows?"+query, "").Want(http.StatusBadRequest)
		if reply.Fault().Details.Field != field || check(query, reply) == nil {
			t.Errorf("%q gave %s, and the spec says %v", query, reply.Body, check(query, reply))
		}
	}
	for query, field := range map[string]string{"i=1&limit=5": "limit", "i=%zz": "i", "i=1;t=x": "i"} {
		if got := s.Call("GET /v1/endpoints/e/rows?"+query, "").Want(http.StatusBadRequest).Fault(); got.Details.Field != field {
			t.Errorf("%q gave %+v", query, got)
		}
	}
}

func TestAnEndpointsTagAndRowsFollowItsRefsItsSQLAndTheFormat(t *testing.T) {
	t.Parallel()
	s := withSales(t)
	const call = "GET /v1/endpoints/total/rows"
	s.Call("PUT /v1/endpoints/total", totalEndpoint).Want(http.StatusCreated)
	tag := s.Call(call, "").Header.Get("ETag")
	changed := func(want string) {
		t.Helper()
		reply := s.Call(call, "", "If-None-Match", tag)
		wantData(t, reply, want)
		tag = reply.Header.Get("ETag")
		s.Call(call, "", "If-None-Match", tag).Want(http.StatusNotModified)
	}
	s.Refresh("sales", "")
	s.Call("PUT /v1/endpoints/total", totalEndpoint).Want(http.StatusOK)
	s.Restart()
	s.Call(call, "", "If-None-Match", tag).Want(http.StatusNotModified)
	for query, want := range map[string]string{"format=csv": "total 7", "format=ndjson&ints=string": `{"total":"7"}`} {
		if got := s.Call(call+"?"+query, "", "If-None-Match", tag).Want(http.StatusOK).Body; strings.Join(strings.Fields(string(got)), " ") != want {
			t.Errorf("%s gave %q", query, got)
		}
	}

	s.WriteFile("sales.csv", "id,day,shop,amount", "1,2026-01-01,a,10", "2,2026-01-05,a,2")
	s.Refresh("sales", "")
	changed(`[{"total":12}]`)
	s.Call("PUT /v1/endpoints/total", strings.Replace(totalEndpoint, "sum", "max", 1)).Want(http.StatusOK)
	changed(`[{"total":10}]`)
	s.Call("PUT /v1/endpoints/total", strings.Replace(totalEndpoint, "sum", "max", 1)+"access: public").Want(http.StatusOK)
	changed(`[{"total":10}]`)

	s.Call("PUT /v1/endpoints/chance", "sql: SELECT uuid() AS id").Want(http.StatusCreated)
	first := s.Call("GET /v1/endpoints/chance/rows", "")
	if again := s.Call("GET /v1/endpoints/chance/rows", "", "If-None-Match", first.Header.Get("ETag")); again.Want(http.StatusOK).Field("data.0.id") == first.Field("data.0.id") {
		t.Error("a random result was cached")
	}
	s.Call("PUT /v1/endpoints/many", "sql: FROM range(10001)").Want(http.StatusCreated)
	s.Call("GET /v1/endpoints/many/rows", "").Want(http.StatusRequestEntityTooLarge)
}

func TestAnEndpointsRightsFollowItsRefsAndItsOwnerAtEveryRequest(t *testing.T) {
	t.Parallel()
	s := withSales(t)
	ann, ben := s.NewToken("ann", "editor"), s.NewToken("ben", "editor")
	app := s.TokenFrom(`{"name": "app", "role": "reader", "endpoints": ["total"], "claims": {"shop": "a"}}`)
	namesake := s.NewToken("namesake", "reader", "total", "sales") // grants of APIs, not of the endpoint
	ann.Call("PUT /v1/endpoints/total", totalEndpoint+"access: public").Want(http.StatusCreated)
	// want has the total that each caller gets, or its status: nobody, namesake, app, ben and the admin.
	want := func(step, want string) {
		t.Helper()
		var got []string
		for _, caller := range []apptest.Client{s.As(""), namesake, app, ben, s.Client} {
			if reply := caller.Call("GET /v1/endpoints/total/rows", ""); reply.Status == http.StatusOK {
				got = append(got, reply.Field("data.0.total"))
			} else {
				got = append(got, fmt.Sprint(reply.Status))
			}
		}
		if strings.Join(got, " ") != want {
			t.Errorf("%s: got %s, want %s", step, got, want)
		}
	}
	redefine := func(fields string) { s.Call("PUT /v1/apis/sales", salesAPI+fields).Want(http.StatusOK) }
	want("public", "7 7 7 7 7")
	redefine("row_filter: {shop: shop}")
	want("filtered", "401 403 3 7 7")
	ann.Call("PUT /v1/endpoints/total", totalEndpoint+"access: public").Want(http.StatusUnprocessableEntity)
	redefine("row_filter: {amount: shop}")
	if e := app.Call("GET /v1/endpoints/total/rows", "").Want(http.StatusBadRequest).Fault(); strings.Contains(e.Error(), "sales") {
		t.Errorf("a claim of the wrong type tells the caller of the ref: %v", e)
	}
	redefine("sensitivity: confidential")
	guest := s.TokenFrom(`{"name": "guest", "role": "editor", "endpoints": ["total"]}`)
	sql := guest.Call("GET /v1/endpoints/total", "").Want(http.StatusOK).Field("definition.sql")
	refusal := guest.Call("POST /v1/endpoints/total/takeover", "").Want(http.StatusForbidden).Fault()
	if strings.Contains(sql+refusal.Error(), "sales") {
		t.Errorf("an editor who may only call the endpoint is told of its ref: %s, %v", sql, refusal)
	}
	want("the owner has no grant", "401 403 403 403 403")

	s.Call("DELETE /v1/tokens/ann", "").Want(http.StatusNoContent)
	s.NewToken("ann", "editor", "sales")
	want("the owner has a grant", "401 403 7 403 7")
	if reply := app.Call("GET /v1/endpoints/total/rows", ""); reply.Field("meta.sensitivity") != "confidential" || !strings.Contains(reply.Header.Get("Cache-Control"), "private") {
		t.Errorf("got %s with %v", reply.Body, reply.Header)
	}
	ben.Call("PUT /v1/endpoints/mine", totalEndpoint).Want(http.StatusForbidden)

	// An editor who may call it but not read its ref is held to the filter, and cannot become its owner.
	redefine("sensitivity: confidential\nrow_filter: {shop: shop}")
	s.Call("DELETE /v1/tokens/ben", "").Want(http.StatusNoContent)
	ben = s.TokenFrom(`{"name": "ben", "role": "editor", "endpoints": ["total"]}`)
	want("an editor with no claim", "401 403 3 403 7")
	ben.Call("POST /v1/endpoints/total/takeover", "").Want(http.StatusForbidden)

	s.Call("DELETE /v1/tokens/ann", "").Want(http.StatusNoContent)
	want("the owner is revoked", "401 403 403 403 403")
	if got := s.Call("GET /v1/endpoints/total", "").Field("warnings.0.code"); got != "owner_lacks_grant" {
		t.Errorf("the warning is %s", got)
	}
	s.Call("POST /v1/endpoints/total/takeover", "").Want(http.StatusOK)
	want("taken over", "401 403 3 403 7")
}

func TestAnEndpointsCallerLearnsNothingOfItsSQLOrItsRefs(t *testing.T) {
	t.Parallel()
	s := withSales(t)
	s.Call("PUT /v1/apis/payroll?run=false", oneRow).Want(http.StatusCreated)
	s.Call("PUT /v1/endpoints/unloaded", `sql: FROM {{ ref "payroll" }}`).Want(http.StatusCreated)
	s.Call("PUT /v1/endpoints/failing", `sql: SELECT CAST(shop AS integer) AS n FROM {{ ref "sales" }} WHERE id = 3`).Want(http.StatusCreated)
	app := s.TokenFrom(`{"name": "app", "role": "reader", "endpoints": ["unloaded", "failing"]}`)
	for _, path := range []string{"", "/failing", "/failing/openapi.json", "/failing/rows", "/unloaded/rows"} {
		if body := string(app.Call("GET /v1/endpoints"+path, "").Body); strings.Contains(body, "o'b") || strings.Contains(body, "sales") || strings.Contains(body, "payroll") {
			t.Errorf("%s gave %s", path, body)
		}
	}
	if got := s.Call("GET /v1/endpoints/failing/rows", "").Fault(); got.Code != fault.SQLError || !strings.Contains(got.Message, "o'b") {
		t.Errorf("the owner got %+v", got)
	}
	if got := app.Call("GET /v1/endpoints/unloaded/rows", "").Fault(); got.Code != fault.NotReady {
		t.Errorf("got %+v", got)
	}
	if private, absent := s.As("").Call("GET /v1/endpoints/failing/rows?x=1", ""), s.As("").Call("GET /v1/endpoints/none/rows", ""); string(private.Body) != string(absent.Body) {
		t.Errorf("a stranger got %s and %s", private.Body, absent.Body)
	}
}

func TestAWrongOrOutdatedEndpointIsRefusedAndChangesNothing(t *testing.T) {
	t.Parallel()
	s := withSales(t)
	first := s.Call("PUT /v1/endpoints/total", totalEndpoint).Want(http.StatusCreated).Header.Get("ETag")
	for definition, want := range map[string]fault.Code{
		`sql: FROM {{ ref "sale" }}`:         fault.InvalidDefinition,
		`sql: FROM {{ ref "sales" "all" }}`:  fault.InvalidDefinition,
		`sql: DELETE FROM {{ ref "sales" }}`: fault.NotReadOnly,
		"sql: SELECT 1 AS a, 2 AS a":         fault.SchemaMismatch,
		`{params: {ids: {type: text, list: true}}, sql: 'FROM {{ ref "sales" }} WHERE day IN {{ param "ids" }}'}`: fault.SQLError,
		"sql: FROM sales": fault.SQLError,
		`{params: {q: text}, sql: "SELECT '{{ param \"q\" }}'"}`: fault.TemplateError,
	} {
		if got := s.Call("PUT /v1/endpoints/total", definition).Fault(); got.Code != want {
			t.Errorf("%s gave %+v", definition, got)
		}
	}
	wrongLine := "sql: |\n  {{/* a\n  comment */}}SELECT 1 AS n,\n  nope FROM {{ ref \"sales\" }}"
	if got := s.Call("PUT /v1/endpoints/total", wrongLine).Fault().Details; got.Field != "sql" || got.TemplateLine != 3 {
		t.Errorf("got %+v", got)
	}
	s.Call("PUT /v1/endpoints/total", totalEndpoint+"description: new", "If-Match", first).Want(http.StatusOK)
	s.Call("PUT /v1/endpoints/total", totalEndpoint, "If-Match", first).Want(http.StatusPreconditionFailed)
	s.Call("PUT /v1/apis/total", "kind: endpoint\n"+totalEndpoint).Want(http.StatusUnprocessableEntity)
	if got := s.Call("GET /v1/endpoints/total", "").Field("revision"); got != "2" {
		t.Errorf("the revision is %s", got)
	}
	s.Call("DELETE /v1/endpoints/total", "").Want(http.StatusNoContent)
	s.Restart()
	s.Call("GET /v1/endpoints/total/rows", "").Want(http.StatusNotFound)
	if log := s.Call("GET /v1/audit", ""); log.Field("data.0.action") != "delete_endpoint" || log.Field("data.1.detail") != "description" {
		t.Errorf("the audit log is %s", log.Body)
	}
}

func TestAnAPICannotBeDeletedOrChangedFromUnderAnEndpoint(t *testing.T) {
	t.Parallel()
	s := withSales(t)
	s.Publish("child", `{primary_key: id, backfill_sql: 'FROM {{ ref "sales" }}'}`)
	s.Call("PUT /v1/endpoints/all", `sql: SELECT *, amount * 2 AS twice FROM {{ ref "child" }}`).Want(http.StatusCreated)
	for request, body := range map[string]string{
		"DELETE /v1/apis/child":           "",
		"PUT /v1/apis/sales?rebuild=true": strings.Replace(salesAPI, "*", "id, shop", 1),
	} {
		if got := s.Call(request, body).Want(http.StatusConflict).Fault(); got.Code != fault.HasDependents || fmt.Sprint(got.Details.Dependents) != "[all]" {
			t.Errorf("%s gave %+v", request, got)
		}
	}
	s.Call("PUT /v1/apis/child?rebuild=true&wait=true", `{primary_key: id, backfill_sql: 'SELECT id, amount FROM {{ ref "sales" }}'}`).Want(http.StatusOK)
	if got := s.Call("GET /v1/endpoints/all", "").Field("columns.2.name"); got != "twice" {
		t.Errorf("the third column is %s", got)
	}
}

func TestSQLTakesBoundValues(t *testing.T) {
	t.Parallel()
	s := withSales(t)
	post := func(where, params string) *apptest.Reply {
		return s.Call("POST /v1/sql", fmt.Sprintf(`{"sql": %q, "params": %s}`, `SELECT id FROM {{ ref "sales" }} WHERE `+strings.ReplaceAll(where, "?", `{{ param "p" }}`)+" ORDER BY 1", params))
	}
	for _, c := range []struct{ where, value, want string }{
		{"shop = ?", `"o'b"`, `[{"id":3}]`},
		{"shop = ?", `"' OR 1=1 --"`, `[]`},
		{"day < ?", `"2026-01-02"`, `[{"id":1}]`},
		{"day + 1 = ? + 1", `{"type": "date", "value": "2026-01-01"}`, `[{"id":1}]`},
		{"day IN ?", `{"type": "date", "value": ["2026-01-01"]}`, `[{"id":1}]`},
		{"amount > ?", `3.5`, `[{"id":3}]`},
		{"id IN ?", `[1, 3]`, `[{"id":1},{"id":3}]`},
		{"id IN ?", `{"type": "integer", "value": []}`, `[]`},
		{"id = 2 AND (? IS NULL OR amount = ?)", `null`, `[{"id":2}]`},
	} {
		if reply := post(c.where, `{"p": `+c.value+`}`); reply.Status != http.StatusOK {
			t.Errorf("%s with %s gave %s", c.where, c.value, reply.Body)
		} else {
			wantData(t, reply, c.want)
		}
	}
	for params, field := range map[string]string{`{}`: "p", `{"p": 1, "q": 2}`: "q", `{"p": [[1]]}`: "p", `[1]`: "params"} {
		if got := post("id = ?", params).Want(http.StatusBadRequest).Fault(); got.Details.Field != field {
			t.Errorf("%s gave %+v", params, got)
		}
	}
}
