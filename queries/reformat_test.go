package queries

import (
	"slices"
	"strings"
	"testing"
	"time"

	"tideline/internal/period"
	"tideline/templates"
)

func compileSQL(t *testing.T, sql string) *Spec {
	t.Helper()
	s, err := Compile(Definition{Name: "t", Policy: "full", BackfillSQL: sql, Vars: templates.Vars{"q": "'", "x": "a", "list": []any{"a", "b", "c"}}})
	if err != nil {
		t.Fatalf("%s: %v", sql, err)
	}
	return s
}

func TestCommentsAndWhiteSpaceNeedNoRebuild(t *testing.T) {
	const inString = `SELECT '{{ template "m" }}'{{ define "m" }}`
	for _, c := range []struct {
		old, edited string
		rebuild     bool
	}{
		{"SELECT a+b FROM t", "-- it's the sum\nSELECT a + b /* of two */\n\tFROM t; -- done", false},
		{"SELECT count(*),x FROM t WHERE x>=-1", "SELECT count( * ), x FROM t WHERE x >= -1", false},
		{"SELECT DATE'2026-01-01'", "SELECT DATE '2026-01-01'", false},
		{`SELECT 1 FROM t WHERE {{ window "d" }}`, "SELECT 1 {{/* why */}}\nFROM t -- by {{ .Vars.x }}\nWHERE {{window  \"d\"}}", false},
		{"SELECT 1 {{ if .Incremental }}, 2{{ end }}", "SELECT 1\n{{- if .Incremental }}\n  , 2 -- more\n{{ end }}", false},
		{`SELECT {{ template "m" }}{{ define "m" }}1+1{{ end }}`, "SELECT {{ template \"m\" }}{{ define \"m\" }}1 + 1 -- two\n{{ end }}", false},

		{"SELECT 'a b'", "SELECT 'a  b'", true},
		{"SELECT '-- a'", "SELECT '-- b'", true},
		{`SELECT 1 AS "a b"`, `SELECT 1 AS "a  b"`, true},
		{"SELECT $$a b$$", "SELECT $$a  b$$", true},
		{"SELECT 'a''b'", "SELECT 'a' 'b'", true},
		{"SELECT x'00'", "SELECT x '00'", true},
		{"SELECT 1 - -1", "SELECT 1 --1", true},
		{"SELECT a ~~ b", "SELECT a ~ ~b", true},
		{"SELECT a b", "SELECT ab", true},
		{"SELECT 1 -- c\n+ 1", "SELECT 1 -- c + 1", true},
		{"SELECT 1 -- c\n{{ print `+1` }}", "SELECT 1 -- c\n{{- print `+1` }}", true},
		{"SELECT t{{ .Vars.x }}", "SELECT t {{ .Vars.x }}", true},
		{"SELECT {{ .Vars.q }}a b{{ .Vars.q }}", "SELECT {{ .Vars.q }}a  b{{ .Vars.q }}", true},
		{`SELECT {{ sqlString "a b" }}`, `SELECT {{ sqlString "a  b" }}`, true},
		{inString + "a b{{ end }}", inString + "a  b{{ end }}", true},
		{inString + "a -- b{{ end }}", inString + "a -- c{{ end }}", true},
		{"SELECT 1 {{ if gt .Now.Year 2090 }}+ 1{{ end }}", "SELECT 1 {{ if gt .Now.Year 2090 }}+ 2{{ end }}", true},
		{"SELECT 1 -- {{ if gt .Now.Year 2090 }}\n+ 1 -- {{ end }}", "SELECT 1 -- {{ if gt .Now.Year 2080 }}\n+ 1 -- {{ end }}", true},
		{"SELECT 1", `SELECT 1 -- {{ ref "other" }}`, true},
	} {
		if got := slices.Contains(compileSQL(t, c.edited).Changes(compileSQL(t, c.old)), "backfill_sql"); got != c.rebuild {
			t.Errorf("from %q to %q: rebuild is %t", c.old, c.edited, got)
		}
	}
}

func TestARenderedLineIsTracedToItsSource(t *testing.T) {
	q := compileSQL(t, `SELECT one,
{{/* two
lines */}}
{{- range .Vars.list }}
  loop_{{ . }},
{{- end }}
{{ if .Incremental }}
  never,
{{ end }}
  é, {{ template "m" }}, after,
  {{ "multi\nline" }}, last
{{- define "m" }}
  macro{{ end }}`).Backfill
	sql, err := q.Render(period.Range{}, time.Time{})
	if err != nil {
		t.Fatal(err)
	}
	for word, want := range map[string]int{"one": 1, "loop_a": 5, "loop_c": 5, "é": 10, "macro": 13, "after": 10, "line": 11, "last": 11} {
		before, _, _ := strings.Cut(sql, word)
		line, column := 1+strings.Count(before, "\n"), 1+len([]rune(before[strings.LastIndex(before, "\n")+1:]))
		if got := q.SourceLine(period.Range{}, time.Time{}, line, column); got != want {
			t.Errorf("%s is traced to line %d, not %d", word, got, want)
		}
	}
	if got := q.SourceLine(period.Range{}, time.Time{}, 99, 1); got != 0 {
		t.Errorf("a line past the end is traced to %d", got)
	}
}

func TestAShellVariableGetsAWarning(t *testing.T) {
	for sql, want := range map[string]bool{
		"FROM ${SCHEMA}.t": true, "SELECT '${ENV:-dev}'": true, "SELECT 1 -- ${SCHEMA}": false, "SELECT '${{ .Vars.x }}', '${1}'": false,
	} {
		warnings := compileSQL(t, sql).Warnings
		if got := len(warnings) == 1 && warnings[0].Code == "shell_variable" && strings.Contains(warnings[0].Message, "vars"); got != want {
			t.Errorf("%s: %v", sql, warnings)
		}
	}
}
