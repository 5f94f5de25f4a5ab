package trino

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"tideline/internal/engine"
	"tideline/internal/engine/enginetest"
	"tideline/internal/engine/trino/trinotest"
	"tideline/internal/fault"
)

func open(t testing.TB, c Config) *Engine {
	t.Helper()
	e, err := Open(c)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { e.Close() })
	return e
}

var values = []enginetest.Value{
	{SQL: "NULL", Type: "unknown", JSON: "null"},
	{SQL: "ARRAY[]", Type: "array(unknown)", JSON: "[]"},
	{SQL: "MAP()", Type: "map(unknown, unknown)", JSON: "{}"},
	{SQL: "CAST('a' AS char(3))", Type: "text", JSON: `"a  "`},
	{SQL: "IPADDRESS '2001:db8::1'", Type: "text", JSON: `"2001:db8::1"`},
	{SQL: "JSON 'null'", Type: "json", JSON: "null"},
	{SQL: "REAL '3.4028235E38'", Type: "double", JSON: "3.4028235e+38"},
	{SQL: "DECIMAL '0.00000000001'", Type: "decimal", JSON: `"0.00000000001"`},
	{SQL: "DATE '-0001-01-01'", Type: "date", JSON: `"-0001-01-01"`},
	{SQL: "DATE '12345-01-01'", Type: "date", JSON: `"12345-01-01"`},
	{SQL: "TIME '08:00:00.123456789012'", Type: "time", JSON: `"08:00:00.123456789012"`},
	{SQL: "TIME '08:00:00.000-01:30'", Type: "timetz", JSON: `"08:00:00-01:30"`},
	{SQL: "TIMESTAMP '1500-01-01 00:00:00.123456789012'", Type: "timestamp", JSON: `"1500-01-01T00:00:00.123456789012"`},
	{SQL: "TIMESTAMP '2026-01-01 00:00:00.123456789012 +05:45'", Type: "timestamptz", JSON: `"2025-12-31T18:15:00.123456789012Z"`},
	{SQL: "INTERVAL '-1 02:00:00.500' DAY TO SECOND", Type: "interval", JSON: `"P-1DT-2H-0.5S"`},
	{SQL: "INTERVAL '-10' MONTH", Type: "interval", JSON: `"P-10M"`},
	{SQL: "ROW(1, NULL)", Type: "row(integer, unknown)", JSON: "[1,null]"},
	{SQL: "MAP(ARRAY[X'00ff'], ARRAY[nan()])", Type: "map(binary, double)", JSON: `{"AP8=":"NaN"}`},
	{SQL: "MAP(ARRAY['null', ''], ARRAY[true, false])", Type: "map(text, boolean)", JSON: `{"":false,"null":true}`},
	{
		SQL:  "ARRAY[MAP(ARRAY[ROW(1, 'a, b')], ARRAY[ROW(NULL, ARRAY[TIMESTAMP '2026-01-01 00:00 Asia/Tokyo'])]), NULL]",
		Type: "array(map(row(integer, text), row(unknown, array(timestamptz))))",
		JSON: `[{"[1,\"a, b\"]":[null,["2025-12-31T15:00:00Z"]]},null]`,
	},
	{SQL: "color('red')", Type: "text", JSON: `"red"`},
	{SQL: "CAST(X'020C010080034400' AS HyperLogLog)", Type: "binary", JSON: `"AgwBAIADRAA="`},
}

func TestTrinoKeepsTheEnginesContract(t *testing.T) {
	t.Parallel()
	schema := trinotest.NewSchema(t)
	schema.Exec(t, fmt.Sprintf(`CREATE TABLE numbers WITH (partitioning = ARRAY['day']) AS
		SELECT n, date_add('day', n %% 10, DATE '2026-01-01') AS day FROM UNNEST(sequence(1, %d)) t(n)`, enginetest.Rows))
	e := open(t, Config{URL: schema.URL})
	enginetest.Run(t, enginetest.Subject{
		Engine: e, Values: values, Figures: trinotest.Figures,
		Writes: []string{"ALTER TABLE numbers EXECUTE optimize", "CALL system.unregister_table('a', 'b')", "EXECUTE IMMEDIATE 'DELETE FROM numbers'"},
	})

	t.Run("an estimate counts rows and sees a filter that skips nothing", func(t *testing.T) {
		for filter, want := range map[string]engine.Scan{
			"day >= DATE '2026-01-09'": {Rows: enginetest.Rows / 5},
			"day IS NOT NULL":          {Rows: enginetest.Rows, Whole: true},
			"n > 5000":                 {Rows: enginetest.Rows, Whole: true},
		} {
			got, err := e.Estimate(t.Context(), enginetest.Query("SELECT sum(n) FROM numbers WHERE "+filter))
			if err != nil || len(got.Scans) != 1 {
				t.Fatalf("%s: %+v, %v", filter, got, err)
			}
			if s := got.Scans[0]; !s.Known || s.Rows != want.Rows || s.Bytes == 0 || s.Whole != want.Whole {
				t.Errorf("%s: %+v", filter, s)
			}
		}
	})
	t.Run("Trino's parser refuses a write that gets past the lexical check", func(t *testing.T) {
		for _, write := range []string{
			"DELETE FROM numbers", "INSERT INTO numbers SELECT * FROM numbers", "UPDATE numbers SET n = 0", "DROP TABLE numbers",
			"CREATE TABLE made AS SELECT 1 AS n", "EXPLAIN ANALYZE DELETE FROM numbers", "EXECUTE IMMEDIATE 'DELETE FROM numbers'",
			"ALTER TABLE numbers EXECUTE optimize", "CALL system.unregister_table('a', 'b')",
		} {
			if _, _, err := e.describe(t.Context(), write, time.UTC); !fault.Is(err, fault.SQLError) || !strings.Contains(err.Error(), "mismatched input") {
				t.Errorf("%s gave %v", write, err)
			}
		}
	})
	t.Run("the loader's handle can write", func(t *testing.T) {
		db, err := OpenDB(Config{URL: schema.URL})
		if err != nil {
			t.Fatal(err)
		}
		defer db.Close()
		if _, err := db.ExecContext(t.Context(), "CREATE TABLE loaded AS SELECT current_timezone() AS zone"); err != nil {
			t.Fatal(err)
		}
		if got := schema.Query(t, "SELECT * FROM loaded"); fmt.Sprint(got) != "[[UTC]]" {
			t.Errorf("got %v", got)
		}
	})
}

func TestUnnamedAndRepeatedColumnsKeepTrinosNames(t *testing.T) {
	t.Parallel()
	r, _ := enginetest.Fetch(t, open(t, Config{URL: trinotest.URL(t)}), enginetest.Query("SELECT 1, now(), 2 AS a, 3 AS a"))
	if got := fmt.Sprint(r.Header); got != "[{_col0 integer} {_col1 timestamptz} {a integer} {a integer}]" {
		t.Errorf("got %s", got)
	}
}

func TestAZoneThatTrinoLacksIsBlamedOnTheTimezone(t *testing.T) {
	t.Parallel()
	zone, err := time.LoadLocation("EST")
	if err != nil {
		t.Fatal(err)
	}
	_, err = open(t, Config{URL: trinotest.URL(t)}).Describe(t.Context(), engine.Query{SQL: "SELECT 1", Zone: zone})
	if f := fault.From(err); f == nil || f.Transient || !strings.Contains(f.Hint, "timezone") {
		t.Errorf("got %#v", f)
	}
}

func TestSQLPastedWithOddSpacesRuns(t *testing.T) {
	t.Parallel()
	r, _ := enginetest.Fetch(t, open(t, Config{URL: trinotest.URL(t)}), enginetest.Query("\ufeffSELECT\u00a0'a\u00a0b'\u200bAS s"))
	if got := string(r.Rows[0].At(0)); got != "a\u00a0b" {
		t.Errorf("got %q", got)
	}
}

func TestLongSQLIsSentInTheBody(t *testing.T) {
	t.Parallel()
	const size = 900_000
	r, _ := enginetest.Fetch(t, open(t, Config{URL: trinotest.URL(t)}), enginetest.Query("SELECT '"+strings.Repeat("?", size)+"' AS s"))
	if got := len(r.Rows[0].At(0)); got != size {
		t.Errorf("got %d bytes", got)
	}
}

func TestSessionPropertiesReachTrino(t *testing.T) {
	t.Parallel()
	e := open(t, Config{URL: trinotest.URL(t), Session: map[string]string{"query_max_memory_per_node": "1kB"}})
	_, err := e.Run(t.Context(), enginetest.Query("SELECT comment, count(*) FROM tpch.tiny.orders GROUP BY 1"), &enginetest.Result{})
	if f := fault.From(err); f == nil || f.Code != fault.SQLError || f.Transient || !strings.Contains(f.Message, "EXCEEDED_LOCAL_MEMORY_LIMIT") {
		t.Errorf("got %#v", f)
	}
}

func TestAQueryKilledOnTrinoIsNotRetried(t *testing.T) {
	t.Parallel()
	q, killed := enginetest.Query("SELECT max(comment) FROM tpch.sf1000.lineitem"), false
	q.Watch = func(s engine.Stats) error {
		if s.CPU > 0 && !killed {
			killed = true
			trinotest.Exec(t, "CALL system.runtime.kill_query('"+s.ID+"', 'too dear')")
		}
		return nil
	}
	stats, err := open(t, Config{URL: trinotest.URL(t)}).Run(t.Context(), q, &enginetest.Result{})
	if f := fault.From(err); f == nil || f.Transient || !strings.Contains(f.Message, "too dear") {
		t.Errorf("got %#v", f)
	}
	if own := trinotest.Figures(t, stats.ID); !stats.Known || stats.Rows != own.Rows {
		t.Errorf("got %+v, but Trino says %+v", stats, own)
	}
}
