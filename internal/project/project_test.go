package project

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/rogpeppe/go-internal/txtar"

	"tideline/internal/fault"
	"tideline/internal/period"
)

// inFolder makes the archive's files the working folder.
func inFolder(t *testing.T, archive string) {
	t.Helper()
	t.Chdir(t.TempDir())
	if err := txtar.Write(txtar.Parse([]byte(archive)), "."); err != nil {
		t.Fatal(err)
	}
}

func write(t *testing.T, path, text string) {
	t.Helper()
	if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
}

func mustLoad(t *testing.T, options Options, paths ...string) *Project {
	t.Helper()
	p, err := Load(paths, options)
	if err != nil {
		t.Fatal(err)
	}
	return p
}

func rendered(t *testing.T, f *File) string {
	t.Helper()
	sql, err := f.Spec.Backfill.Render(period.Range{}, time.Time{})
	if err != nil {
		t.Fatal(err)
	}
	return sql
}

func words(text string) string { return strings.Join(strings.Fields(text), " ") }

const shop = `-- outside.sql --
SELECT 'secret'
-- p/orders.yaml --
policy: full
vars: {schema: dev, rate: 1.5, on: false, shops: [a], any: }
backfill_sql_file: sql/orders.sql
-- p/sql/orders.sql --
SELECT {{ template "net" . }},
  second
FROM {{ .Vars.schema }}.orders
-- p/macros/money.tmpl --
Text between macros is left out. {{/* {{ define "old" }}x{{ end }} */}}
{{ define "unused" }}0{{ end }}
{{- define "net" -}}
  {{/* {{ end }} */}}{{ if true }}amount{{ end }}
  * {{ template "rate" . }}
{{- end }}
-- p/macros/rate.tmpl --
{{ define "rate" }}{{ .Vars.rate }} + zero{{ end }}
-- p/marts/total.yaml --
backfill_sql: SELECT {{ template "rate" (dict "Vars" (dict "rate" 2)) }} FROM {{ ref "orders" }}
-- p/.git/config.yaml --
not: a definition
`

func TestFilesMacrosAndVariablesGoIntoTheDefinition(t *testing.T) {
	inFolder(t, shop)
	p := mustLoad(t, Options{Recursive: true, Vars: map[string]string{"schema": "007", "rate": "2.50", "shops": "x,y", "on": "true", "any": "3"}}, "p")
	if len(p.Files) != 2 || p.Files[0].Name != "orders" || p.UnusedVars != nil {
		t.Fatalf("got %+v", p)
	}
	orders := p.Files[0]
	if got := words(rendered(t, orders)); got != "SELECT amount * 2.50 + zero, second FROM 007.orders" {
		t.Errorf("got %s", got)
	}
	if got := orders.Spec.Definition.FieldText()["vars"]; got != `{"on": true, any: 3, rate: 2.50, schema: "007", shops: [x, "y"]}` {
		t.Errorf("got %s", got)
	}
	if body := string(orders.Body); strings.Contains(body, "unused") || strings.Contains(body, "_file") {
		t.Errorf("sent %s", body)
	}
	if got := mustLoad(t, Options{}, "p").Files; len(got) != 1 {
		t.Errorf("without Recursive, got %d files", len(got))
	}
	if got := words(rendered(t, mustLoad(t, Options{Root: "p"}, "p/marts/total.yaml").Files[0])); !strings.HasPrefix(got, "SELECT 2 + zero") {
		t.Errorf("got %s", got)
	}
	if e := mustLoad(t, Options{Vars: map[string]string{"shema": "x"}}, "p").UnusedVars; e == nil || !strings.Contains(e.Hint, "schema?") {
		t.Errorf("got %v", e)
	}
	if _, err := Load([]string{"p"}, Options{Vars: map[string]string{"rate": "1 OR 1"}}); err == nil || !strings.HasPrefix(err.Error(), "p/orders.yaml:2: vars: rate is a number") {
		t.Errorf("got %v", err)
	}
}

func TestAnErrorNamesTheFileAndLineThatCausedIt(t *testing.T) {
	include := func(name string) string { return "policy: full\nbackfill_sql_file: " + name }
	for _, c := range []struct{ path, text, want string }{
		{"p/sql/orders.sql", "SELECT\n{{ windo }}", `p/sql/orders.sql:2: backfill_sql, line 2: there is no function "windo"`},
		{"p/sql/orders.sql", "SELECT\n\n{{ template \"nett\" }}", `p/sql/orders.sql:3: the template "nett" is not defined` + "\nDid you mean net?"},
		{"p/sql/orders.sql", "SELECT 1\n-- caf\xe9", "p/sql/orders.sql:2: this is not text"},
		{"p/sql/orders.sql", " \n", "p/orders.yaml:3: backfill_sql_file: p/sql/orders.sql is empty"},
		{"p/macros/rate.tmpl", "\n{{ define \"rate\" }}\n{{ .Vars.rat }}{{ end }}", `p/macros/rate.tmpl:3: in backfill_sql of orders: there is no variable "rat"`},
		{"p/macros/rate.tmpl", "\n{{ define \"rate\" }}\n{{ nope }}{{ end }}", `p/macros/rate.tmpl:3: in backfill_sql of orders: there is no function "nope"`},
		{"p/macros/rate.tmpl", "\n{{ define \"rate\" }}\n{{ template \"gone\" }}{{ end }}", `p/macros/rate.tmpl:3: the template "gone" is not defined`},
		{"p/macros/rate.tmpl", "{{ define \"rate\" }}\n{{ template \"net\" . }}{{ end }}", `p/macros/rate.tmpl:2: in backfill_sql of orders: the template "net" includes itself`},
		{"p/macros/rate.tmpl", "{{ define \"rate\" }}\n{{ if }}{{ end }}{{ end }}", "p/macros/rate.tmpl:2: missing value for if"},
		{"p/macros/rate.tmpl", "\n{{ define \"net\" }}1{{ end }}", `p/macros/rate.tmpl:2: the macro "net" is also defined at p/macros/money.tmpl:3`},
		{"p/orders.yaml", include("../outside.sql"), "p/orders.yaml:2: backfill_sql_file: outside.sql is outside the applied folder"},
		{"p/orders.yaml", include(`..\outside.sql`), "is outside the applied folder"},
		{"p/orders.yaml", include("/outside.sql"), "is a full path"},
		{"p/orders.yaml", include("link.sql"), "must not lead outside the applied folder"},
		{"p/orders.yaml", include("up/outside.sql"), "must not lead outside the applied folder"},
		{"p/orders.yaml", include("sql"), "p/sql is not a plain file"},
		{"p/orders.yaml", include("gone.sql"), "p/orders.yaml:2: backfill_sql_file: cannot read p/gone.sql"},
		{"p/orders.yaml", include("[a.sql]"), "expected the name of one file"},
		{"p/orders.yaml", include("a.sql\nbackfill_sql: SELECT 1"), "backfill_sql is given too, on line 3"},
	} {
		t.Run("", func(t *testing.T) {
			inFolder(t, shop)
			for link, target := range map[string]string{"p/link.sql": "../outside.sql", "p/up": ".."} {
				if err := os.Symlink(target, link); err != nil {
					t.Skip(err)
				}
			}
			write(t, c.path, c.text)
			if _, err := Load([]string{"p"}, Options{}); err == nil || !strings.Contains(filepath.ToSlash(err.Error()), c.want) {
				t.Errorf("with %q in %s, got %v\nwant %s", c.text, c.path, err, c.want)
			}
		})
	}
}

func TestAnEnginesErrorIsTracedThroughMacros(t *testing.T) {
	inFolder(t, shop)
	f := mustLoad(t, Options{}, "p").Files[0]
	for word, want := range map[string]string{"amount": "p/macros/money.tmpl:4", "zero": "p/macros/rate.tmpl:1", "second": "p/sql/orders.sql:2"} {
		before, _, _ := strings.Cut(rendered(t, f), word)
		e := fault.New(fault.SQLError, "no such column").WithField("backfill_sql")
		e.Details.Line, e.Details.Column = 1+strings.Count(before, "\n"), len(before)-strings.LastIndex(before, "\n")
		if d := f.Locate(e).Details; fmt.Sprintf("%s:%d", filepath.ToSlash(d.File), d.FileLine) != want {
			t.Errorf("%s is at %s:%d, not %s", word, d.File, d.FileLine, want)
		}
	}
}

func TestFilesSavedOnWindowsGiveTheSameDefinition(t *testing.T) {
	inFolder(t, shop)
	want := string(mustLoad(t, Options{}, "p").Files[0].Body)
	for path, encode := range map[string]func(string) string{
		"p/sql/orders.sql":    func(text string) string { return "\xff\xfe" + strings.Join(strings.Split(text, ""), "\x00") + "\x00" },
		"p/macros/money.tmpl": func(text string) string { return "\ufeff" + text },
	} {
		text, err := os.ReadFile(path)
		if err != nil {
			t.Fatal(err)
		}
		write(t, path, encode(strings.ReplaceAll(string(text), "\n", "\r\n")))
	}
	if got := string(mustLoad(t, Options{}, "p").Files[0].Body); got != want {
		t.Errorf("got\n%s\nwant\n%s", got, want)
	}
}
