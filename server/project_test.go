//go:build cgo

package server_test

import (
	"net/http"
	"strings"
	"testing"

	"tideline/internal/apptest"
)

func TestAPutWithAnOldETagIsRefused(t *testing.T) {
	t.Parallel()
	s := apptest.Start(t)
	s.Publish("one", oneRow)
	put := func(description, tag string) *apptest.Reply {
		return s.Call("PUT /v1/apis/one?run=false", oneRow+"description: "+description, "If-Match", tag)
	}
	first := s.Call("GET /v1/apis/one", "").Header.Get("ETag")
	s.Refresh("one", "") // a run is no change of the definition
	second := put("second", first).Want(http.StatusOK).Header.Get("ETag")
	if got := s.Call("GET /v1/apis/one", "").Header.Get("ETag"); got != second || second == first {
		t.Errorf("the tags are %s, then %s from PUT and %s from GET", first, second, got)
	}
	if code := put("lost", first).Want(http.StatusPreconditionFailed).Fault().Code; code != "definition_changed" {
		t.Errorf("got %s", code)
	}
	put("third", first+", "+second).Want(http.StatusOK)
	put("fourth", "*").Want(http.StatusOK)
	s.Call("DELETE /v1/apis/one", "").Want(http.StatusNoContent)
	put("new", "*").Want(http.StatusPreconditionFailed)
	s.Publish("one", oneRow)
	put("another API of that name", first).Want(http.StatusPreconditionFailed)
}

func TestABadProjectRequestNamesItsFault(t *testing.T) {
	t.Parallel()
	s := apptest.Start(t)
	const one = `{"name": "a", "definition": {"policy": "full", "backfill_sql": "SELECT 1 AS n"}}`
	for body, want := range map[string]string{
		``:                                      "no definitions",
		`{"project": "p", "prune": true}`:       "no definitions",
		`{"definitions": [], "prune": true}`:    "prune needs a project",
		`{"definitions": [], "project": "A b"}`: "cannot be a project's name",
		`{"definitions": [], "check": true}`:    "check has no effect",
		`{"definitions": [{"name": "a", "backfill_sql": "SELECT 1"}]}`:                                       "definitions cannot be",
		`{"definitions": [{"name": "a", "definition": "{policy: full, backfill_sql: 'FROM ${SCHEMA}.t'}"}]}`: "under vars",
		`{"definitions": [{"name": "a"}]}`:                                                                   "a: the definition is empty",
		`{"definitions": [` + one + `, {"definition": "lookbak: 1d"}]}`:                                      "definitions[1]: line 1",
		`{"definitions": [` + one + `, ` + one + `]}`:                                                        "two definitions are named",
		`{"definitions": [{"name": "a", "definition": {"backfill_sql_file": "a.sql"}}]}`:                     "the server reads no files",
	} {
		if got := s.Call("POST /v1/apply", body).Fault(); !strings.Contains(got.Error(), want) {
			t.Errorf("%s: got %v, want %s", body, got.Error(), want)
		}
	}
	// A project may be larger than one definition.
	long := `{"name": "NAME", "definition": {"policy": "full", "description": "` + strings.Repeat("x", 600_000) + `", "backfill_sql": "SELECT 1 AS n"}}`
	both := strings.Replace(long, "NAME", "a", 1) + "," + strings.Replace(long, "NAME", "b", 1)
	s.Call("POST /v1/apply", `{"definitions": [`+both+`]}`).Want(http.StatusOK)
}
