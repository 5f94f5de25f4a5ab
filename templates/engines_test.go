package templates

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"tideline/internal/engine"
	"tideline/internal/engine/duckdb"
	"tideline/internal/engine/trino"
	"tideline/internal/engine/trino/trinotest"
	"tideline/internal/period"
	"tideline/internal/table"
)

// firstColumn collects a result's first column as text.
type firstColumn struct {
	of     table.Type
	values []string
}

func (f *firstColumn) Columns(columns []table.Column) error { f.of = columns[0].Type; return nil }

func (f *firstColumn) Row(row table.Row) error {
	f.values = append(f.values, string(table.Style{}.AppendText(nil, f.of, row.At(0))))
	return nil
}

func TestLiteralsMeanTheSameOnTrino(t *testing.T) {
	e, err := trino.Open(trino.Config{URL: trinotest.URL(t)})
	if err != nil {
		t.Fatal(err)
	}
	checkLiterals(t, e)
}

func TestLiteralsMeanTheSameOnDuckDB(t *testing.T) {
	if !duckdb.Available {
		t.Skip("this build has no DuckDB")
	}
	e, err := duckdb.Open(duckdb.Config{Path: t.TempDir(), DataDir: t.TempDir(), TempDir: t.TempDir()})
	if err != nil {
		t.Fatal(err)
	}
	checkLiterals(t, e)
}

func checkLiterals(t *testing.T, e engine.Engine) {
	defer e.Close()
	days, hours := sampleParams(t), sampleParams(t) // in Paris; the days are 6 to 10 January
	hours.Grain, hours.Window.Start, hours.Window.End = period.Hour, time.Date(2026, 1, 6, 7, 0, 0, 0, time.UTC), time.Date(2026, 1, 7, 10, 0, 0, 0, time.UTC)
	repeated := hours // the second time that the clocks show 02:00
	repeated.Window.Start, repeated.Window.End = time.Date(2026, 10, 25, 1, 0, 0, 0, time.UTC), time.Date(2026, 10, 25, 2, 0, 0, 0, time.UTC)
	first := repeated
	first.Window.Start, first.Window.End = repeated.Window.Start.Add(-time.Hour), repeated.Window.Start
	utc := hours
	utc.Zone = time.UTC
	all := days
	all.Window = period.Range{}

	const instant, wall = "CAST('%s' AS TIMESTAMP WITH TIME ZONE)", "TIMESTAMP '%s'"
	for _, c := range []struct {
		name      string
		p         Params
		condition string
		literal   string
		in, out   []string
	}{
		{"days of dates", days, `{{ window "x" }}`, "DATE '%s'", []string{"2026-01-06", "2026-01-10"}, []string{"2026-01-05", "2026-01-11"}},
		{"days of instants", days, `{{ window "x" }}`, instant,
			[]string{"2026-01-05 23:00:00+00:00", "2026-01-10 22:59:59+00:00"}, []string{"2026-01-05 22:59:59+00:00", "2026-01-10 23:00:00+00:00"}},
		{"days of text", days, `{{ window "x" "text" }}`, "'%s'",
			[]string{"2026-01-06", "2026-01-06 00:00:00", "2026-01-10T23:59:59"}, []string{"2026-01-05T23:59:59", "2026-01-11"}},
		{"hours of wall times", hours, `{{ window "x" }}`, wall,
			[]string{"2026-01-06 08:00:00", "2026-01-07 10:59:59"}, []string{"2026-01-06 07:59:59", "2026-01-07 11:00:00"}},
		{"hours of nanoseconds in UTC", utc, `{{ window "x" }}`, "CAST('%s' AS TIMESTAMP(9))",
			[]string{"2026-01-06 07:00:00", "2026-01-07 09:59:59.999999999"}, []string{"2026-01-06 06:59:59.999999999", "2026-01-07 10:00:00"}},
		{"hours of instants in UTC", utc, `{{ window "x" }}`, instant,
			[]string{"2026-01-06 08:00:00+01:00", "2026-01-07 09:59:59+00:00"}, []string{"2026-01-06 07:59:59+01:00", "2026-01-07 10:00:00+00:00"}},
		{"hours of text", hours, `{{ window "x" "text" }}`, "'%s'",
			[]string{"2026-01-06 08:00", "2026-01-06T08:00:00", "2026-01-06 23:00:00", "2026-01-07T10:59:59.9", "2026-01-07 10:59:59", "2026-01-06", "2026-01-07"},
			[]string{"2026-01-06 07:59:59", "2026-01-06T07:59:59", "2026-01-07 11:00", "2026-01-07T11:00:00", "2026-01-05", "2026-01-08"}},
		{"hours of whole days", hours, `{{ window "x" "yyyymmdd" }}`, "%s", []string{"20260106", "20260107"}, []string{"20260105", "20260108"}},
		{"a repeated hour", repeated, `{{ window "x" }}`, instant,
			[]string{"2026-10-25 01:00:00+00:00", "2026-10-25 02:59:59+01:00"}, []string{"2026-10-25 02:30:00+02:00", "2026-10-25 02:00:00+00:00"}},
		{"a repeated hour of text", first, `{{ window "x" "text" }}`, "'%s'", []string{"2026-10-25 02:30"}, []string{"2026-10-25 01:59", "2026-10-25 03:00"}},
		{"an instant", days, `x = {{ sqlTimestampTZ .Now.UTC }} AND x = {{ sqlTimestampTZ .Now }}`, instant,
			[]string{"2026-01-09 23:30:00+00:00"}, []string{"2026-01-09 23:30:00+01:00"}},
		{"a wall time", days, `x = {{ sqlTimestamp .Now }}`, wall, []string{"2026-01-10 00:30:00"}, []string{"2026-01-09 23:30:00"}},
		{"all history", all, `{{ window "x" }} AND x >= {{ sqlDate .Start }} AND CAST(x AS TIMESTAMP) >= {{ sqlTimestampTZ .Start }} AND x < {{ sqlTimestamp .End }}`,
			"CAST('%s' AS TIMESTAMP(9))", []string{"1800-01-01 00:00:00", "2100-01-01 00:00:00"}, nil},
		{"quotes and backslashes", days, `{{ sqlIdent "x" }} IN {{ sqlList (list .Vars.who "\\") }}`, "'%s'", []string{"O''Hara'' --", `\`}, []string{"O"}},
		{"an empty list of text", days, `x NOT IN {{ sqlList list }} OR x IN {{ sqlList list }} AND FALSE`, "'%s'", []string{"a"}, nil},
		{"an empty list of dates", days, `x IN {{ sqlList list }}`, "DATE '%s'", nil, []string{"2026-01-01"}},
		{"a negative number", days, `x = 1 -{{ .Vars.n }}`, "%s", []string{"6"}, []string{"1"}},
	} {
		t.Run(c.name, func(t *testing.T) {
			var rows, want []string
			for i, value := range slices.Concat(c.in, c.out) {
				rows = append(rows, fmt.Sprintf("(%d, %s)", i, fmt.Sprintf(c.literal, value)))
				if i < len(c.in) {
					want = append(want, fmt.Sprint(i))
				}
			}
			sql, err := render("SELECT n FROM (VALUES "+strings.Join(rows, ", ")+") AS t (n, x) WHERE "+c.condition, c.p)
			if err != nil {
				t.Fatal(err)
			}
			var got firstColumn
			if _, err := e.Run(t.Context(), engine.Query{SQL: sql, Zone: c.p.Zone}, &got); err != nil {
				t.Fatalf("%s\n%v", sql, err)
			}
			if slices.Sort(want); !slices.Equal(slices.Sorted(slices.Values(got.values)), want) {
				t.Errorf("%s\ngives %v, want %v", sql, got.values, want)
			}
		})
	}
}

func TestWindowsPruneIcebergPartitions(t *testing.T) {
	schema := trinotest.NewSchema(t)
	schema.Exec(t, `CREATE TABLE hits WITH (partitioning = ARRAY['hour(seen)', 'iso']) AS
		SELECT CAST(at AS TIMESTAMP(6) WITH TIME ZONE) AS seen, to_iso8601(at) AS iso
		FROM UNNEST(sequence(TIMESTAMP '2026-01-06 00:00:00', TIMESTAMP '2026-01-06 11:00:00', INTERVAL '1' HOUR)) AS t (at)`)
	e, err := trino.Open(trino.Config{URL: schema.URL})
	if err != nil {
		t.Fatal(err)
	}
	defer e.Close()
	window := period.Range{Start: time.Date(2026, 1, 6, 3, 0, 0, 0, time.UTC), End: time.Date(2026, 1, 6, 5, 0, 0, 0, time.UTC)}
	for column, form := range map[string]string{"seen": "", "iso": "text"} {
		var got firstColumn
		sql := "SELECT seen FROM hits WHERE " + Predicate(column, window, period.Hour, form)
		stats, err := e.Run(t.Context(), engine.Query{SQL: sql, Zone: time.UTC}, &got)
		if err != nil || len(got.values) != 2 || stats.Rows != 2 {
			t.Errorf("%s gives %v and scans %d of 12 rows: %v", sql, got.values, stats.Rows, err)
		}
	}
}
