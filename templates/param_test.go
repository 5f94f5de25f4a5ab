package templates

import (
	"slices"
	"strings"
	"testing"

	"tideline/internal/fault"
)

func TestAParamRendersAsAPlaceholder(t *testing.T) {
	template, err := ParseWithParams("sql", `{{ define "is" }}= {{ . }}{{ end }}SELECT {{ param "b" }}, a {{ template "is" (param "a") }} -- or {{ param "b" }}`)
	if err != nil {
		t.Fatal(err)
	}
	if sql, err := template.Render(Params{}); err != nil || sql != "SELECT $b, a = $a -- or $b" || !slices.Equal(template.ParamNames(), []string{"a", "b"}) {
		t.Errorf("got %q with %v, %v", sql, template.ParamNames(), err)
	}
}

func TestAParamIsRefusedWhereItWouldNotBeAValue(t *testing.T) {
	for text, want := range map[string]string{
		`LIKE '%{{ param "q" }}%'`:                "inside quotes",
		`ORDER BY "{{ param "q" }}"`:              "inside quotes",
		`{{ if param "q" }}a{{ end }}`:            "IS NULL OR",
		`{{ if eq (param "q") "x" }}a{{ end }}`:   "IS NULL OR",
		`{{ range (param "q") }}{{ . }}{{ end }}`: "IS NULL OR",
		`{{ param (print "q") }}`:                 "double quotes",
		`{{ "q" | param }}`:                       "double quotes",
		`{{ param "q; DROP" }}`:                   "cannot be the name",
	} {
		template, err := ParseWithParams("sql", text)
		if err == nil {
			_, err = template.Render(Params{})
		}
		if !fault.Is(err, fault.TemplateError) || !strings.Contains(err.Error(), want) {
			t.Errorf("%s gave %v", text, err)
		}
	}
	if _, err := Parse("backfill_sql", `{{ param "q" }}`); err == nil || !strings.Contains(err.Error(), "endpoint") {
		t.Errorf("in an API's SQL it gave %v", err)
	}
}
