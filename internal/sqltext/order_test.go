package sqltext

import (
	"strings"
	"testing"
)

func TestKeepOrderLimitsOnlyTheOrderThatEndsTheQuery(t *testing.T) {
	// ^ marks where the limit belongs.
	for _, marked := range []string{
		"SELECT a FROM t order by a DESC^",
		"SELECT a FROM t ORDER BY (a)^ -- LIMIT 1",
		"SELECT * FROM t ORDER BY limit, t.offset DESC, fetch NULLS FIRST^",
		"(SELECT a FROM t LIMIT 3) UNION (SELECT b FROM u) ORDER BY 1^",
		"((SELECT a FROM t ORDER BY a^))",
		"WITH x AS (SELECT 1 a) (SELECT a FROM x ORDER BY a^)",
		"SELECT a FROM t ORDER BY a LIMIT 5",
		"SELECT a FROM t ORDER BY a LIMIT ALL",
		"SELECT a FROM t ORDER BY a OFFSET 5 ROWS",
		"SELECT a FROM t ORDER BY a FETCH NEXT ROW ONLY",
		"SELECT rank() OVER (ORDER BY a)",
		"SELECT * FROM (SELECT a FROM t ORDER BY a)",
		"(SELECT 1) UNION (SELECT a FROM t ORDER BY a)",
		"SELECT 'ORDER BY a'",
		"()", ")", "",
	} {
		want := strings.Replace(marked, "^", " LIMIT ALL", 1)
		if got := KeepOrder(strings.Replace(marked, "^", "", 1)); got != want {
			t.Errorf("got %s, want %s", got, want)
		}
	}
}
