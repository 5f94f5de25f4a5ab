package sqltext

import (
	"strings"
	"testing"

	"tideline/internal/fault"
)

var both = []Dialect{Trino, DuckDB}

func TestOneQueryKeepsItsPositionsAndLosesItsTail(t *testing.T) {
	for _, c := range []struct {
		query    string
		dialects []Dialect
	}{
		{"SELECT 1", both},
		{"-- drop;\r\n/* ; ) */ select ';', \"a;\"\")\", 'it''s )'", both},
		{"(SELECT 1) UNION ALL (SELECT 2)", both},
		{`SELECT 'a\' LIKE'b\'`, both},
		{"SELEC 1", both},
		{"WITH a AS (SELECT 1) SELECT max(x) copy, truncate(x), (call) FROM a", both},
		{"WITH a (x) AS (SELECT 1), merge AS (SELECT 2) SELECT count(*) update FROM a", both},
		{"SELECT /* data/*.csv */ 1", []Dialect{Trino}},
		{"SELECT /* a /* ; */ ; */ $$;')$$, $a$ $$ ; $a$, a$b$, $1", []Dialect{DuckDB}},
		{"SELECT E'\\';', e'a''\\';', E'a' -- more\n'\\';'", []Dialect{DuckDB}},
		{"SELECT\u00a0$$;$$, 1e5$$;$$", []Dialect{DuckDB}},
	} {
		for _, tail := range []string{"", ";", " ;; -- it's done", "\n/* ; */ ;\n"} {
			for _, d := range c.dialects {
				if got, err := Single(c.query+tail, d); got != c.query || err != nil {
					t.Errorf("Single(%q, %d) = %q, %v", c.query+tail, d, got, err)
				}
			}
			if got := Trim(c.query + tail); got != c.query {
				t.Errorf("Trim(%q) = %q", c.query+tail, got)
			}
		}
	}
}

func TestWhatIsNotOneQueryIsRefusedAtItsLine(t *testing.T) {
	for _, c := range []struct {
		sql  string
		code fault.Code
		line int
	}{
		{"", fault.NotReadOnly, 1},
		{"-- nothing\n;", fault.NotReadOnly, 2},
		{"SELECT 1;\nSELECT 2", fault.NotReadOnly, 2},
		{"SELECT 1 -- x\r; DROP TABLE t", fault.NotReadOnly, 1},
		{"/* SELECT */\n insert INTO t SELECT 1", fault.NotReadOnly, 2},
		{"\ufeff((DELETE FROM t))", fault.NotReadOnly, 1},
		{"EXPLAIN ANALYZE DELETE FROM t", fault.NotReadOnly, 1},
		{"WITH a AS (SELECT 1)\nINSERT INTO t SELECT * FROM a", fault.NotReadOnly, 2},
		{"WITH a AS MATERIALIZED (COPY t TO 'f') SELECT 1", fault.NotReadOnly, 1},
		{"SELECT 1) a, (SELECT 2", fault.NotReadOnly, 1},
		{"SELECT\n'open", fault.SQLError, 2},
		{"SELECT\n\"open", fault.SQLError, 2},
		{"SELECT 1\n\n/* open", fault.SQLError, 3},
		{"SELECT\nmax((1)\nFROM t", fault.SQLError, 2},
	} {
		for _, d := range both {
			_, err := Single(c.sql, d)
			if !fault.Is(err, c.code) || fault.From(err).Details.Line != c.line || fault.From(err).Hint == "" {
				t.Errorf("Single(%q, %d) gave %#v, want %s at line %d", c.sql, d, err, c.code, c.line)
			}
		}
	}
}

func TestWordsAreFoundOutsideQuotesAndComments(t *testing.T) {
	for sql, want := range map[string]bool{
		"SELECT sum(x)over() FROM t":                   true,
		"SELECT /* a/*b */ sum(x) Over () FROM t":      true,
		`SELECT 'over', "over", $$over$$ -- over`:      false,
		"SELECT turnover, over_2, overé /* over */, 1": false,
	} {
		if HasWord(sql, "OVER") != want {
			t.Errorf("HasWord(%q) is not %v", sql, want)
		}
	}
}

func FuzzAnAcceptedQueryCanBeWrapped(f *testing.F) {
	f.Add("SELECT $a$;$a$, E'\\'' /* ) */; -- end")
	f.Fuzz(func(t *testing.T, sql string) {
		for _, d := range both {
			query, err := Single(sql, d)
			if err != nil {
				continue
			}
			wrapped := "SELECT * FROM (" + query + "\n)"
			if got, err := Single(wrapped, d); !strings.HasPrefix(sql, query) || got != wrapped {
				t.Errorf("%q became %q, %v", wrapped, got, err)
			}
		}
	})
}
