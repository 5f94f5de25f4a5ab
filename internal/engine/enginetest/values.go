package enginetest

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"tideline/internal/engine"
	"tideline/internal/table"
)

// Value is an expression with what it must become.
type Value struct {
	SQL  string
	Type string // as table.Type prints it
	JSON string // as a client gets it
}

var shared = []Value{
	{"true", "boolean", "true"},
	{"CAST(-128 AS tinyint)", "integer", "-128"},
	{"CAST('9223372036854775807' AS bigint)", "integer", "9223372036854775807"},
	{"CAST('-9223372036854775808' AS bigint)", "integer", "-9223372036854775808"},
	{"CAST(NULL AS bigint)", "integer", "null"},
	{"CAST('12.5' AS decimal(10, 2))", "decimal", `"12.50"`},
	{"CAST('-1234567890123456789012345678.0123456789' AS decimal(38, 10))", "decimal", `"-1234567890123456789012345678.0123456789"`},
	{"CAST('0.1' AS real)", "double", "0.1"},
	{"CAST('0.30000000000000004' AS double)", "double", "0.30000000000000004"},
	{"CAST('1.7976931348623157e308' AS double)", "double", "1.7976931348623157e+308"},
	{"CAST('NaN' AS double)", "double", `"NaN"`},
	{"CAST('-Infinity' AS real)", "double", `"-Infinity"`},
	{"''", "text", `""`},
	{"'null'", "text", `"null"`},
	{"CAST(NULL AS varchar)", "text", "null"},
	{`'é😀 "it''s" ],\' || chr(10) || chr(0) || '\'`, "text", `"é😀 \"it's\" ],\\\n\u0000\\"`},
	{"from_hex('00ff10')", "binary", `"AP8Q"`},
	{"from_hex('')", "binary", `""`},
	{"CAST('12151FD2-7586-11E9-8F9E-2A86E4085A59' AS uuid)", "uuid", `"12151fd2-7586-11e9-8f9e-2a86e4085a59"`},
	{`JSON '{"a": [12345678901234567890, null]}'`, "json", `{"a":[12345678901234567890,null]}`},
	{"DATE '0001-01-01'", "date", `"0001-01-01"`},
	{"DATE '9999-12-31'", "date", `"9999-12-31"`},
	{"TIME '23:59:59.000001'", "time", `"23:59:59.000001"`},
	{"TIMESTAMP '1969-12-31 23:59:59.999999'", "timestamp", `"1969-12-31T23:59:59.999999"`},
	{"INTERVAL '14' MONTH", "interval", `"P1Y2M"`},
	{"INTERVAL '2' DAY + INTERVAL '3' HOUR", "interval", `"P2DT3H"`},
	{"INTERVAL '-90' MINUTE", "interval", `"PT-1H-30M"`},
	{"INTERVAL '0' SECOND", "interval", `"PT0S"`},
	{"ARRAY[ARRAY[1, NULL], NULL, CAST(ARRAY[] AS integer ARRAY)]", "array(array(integer))", "[[1,null],null,[]]"},
	{"ARRAY['', NULL, 'a']", "array(text)", `["",null,"a"]`},
	{"MAP(ARRAY[10, 9], ARRAY[DATE '2026-01-09', NULL])", "map(integer, date)", `{"9":null,"10":"2026-01-09"}`},
	{"MAP(ARRAY[ARRAY['a, b']], ARRAY[1])", "map(array(text), integer)", `{"[\"a, b\"]":1}`},
	{"CAST(ROW(1.5, from_hex('00')) AS ROW(z decimal(4, 2), a varbinary))", "row(z decimal, a binary)", `{"z":"1.50","a":"AA=="}`},
}

func (s Subject) types(t *testing.T) {
	s.check(t, time.UTC, shared)
	if len(s.Values) > 0 {
		s.check(t, time.UTC, s.Values)
	}
}

func (s Subject) zones(t *testing.T) {
	newYork, err := time.LoadLocation("America/New_York")
	if err != nil {
		t.Fatal(err)
	}
	// On this day New York's clocks show 01:30 twice.
	const midnight = "CAST(TIMESTAMP '2025-11-02 00:00:00' AS timestamp with time zone)"
	const first, second = "(" + midnight + " + INTERVAL '90' MINUTE)", "(" + midnight + " + INTERVAL '150' MINUTE)"
	s.check(t, newYork, []Value{
		{first, "timestamptz", `"2025-11-02T05:30:00Z"`},
		{second, "timestamptz", `"2025-11-02T06:30:00Z"`},
		{"ARRAY[" + second + ", NULL]", "array(timestamptz)", `["2025-11-02T06:30:00Z",null]`},
		{
			"MAP(ARRAY[" + first + ", " + second + "], ARRAY[1, 2])", "map(timestamptz, integer)",
			`{"2025-11-02T05:30:00Z":1,"2025-11-02T06:30:00Z":2}`,
		},
		{"CAST(ROW(" + second + ") AS ROW(t timestamp with time zone))", "row(t timestamptz)", `{"t":"2025-11-02T06:30:00Z"}`},
		{"CAST(NULL AS ROW(t timestamp with time zone))", "row(t timestamptz)", "null"},
		{"TIMESTAMP '2026-03-08 02:30:00'", "timestamp", `"2026-03-08T02:30:00"`}, // a time that New York skips
		{"DATE '2026-03-08'", "date", `"2026-03-08"`},
	})
	s.check(t, time.UTC, []Value{{first, "timestamptz", `"2025-11-02T01:30:00Z"`}})
}

// check selects all the values at once, and holds Describe to what Run gives.
func (s Subject) check(t *testing.T, zone *time.Location, values []Value) {
	t.Helper()
	list := make([]string, len(values))
	for i, v := range values {
		list[i] = fmt.Sprintf("%s AS v%d", v.SQL, i)
	}
	q := engine.Query{SQL: "SELECT " + strings.Join(list, ",\n"), Zone: zone}
	r, _ := Fetch(t, s.Engine, q)
	if len(r.Rows) != 1 || len(r.Header) != len(values) {
		t.Fatalf("got %d rows of %d columns", len(r.Rows), len(r.Header))
	}
	for i, v := range values {
		if kind, got := r.Header[i].Type.String(), r.JSON(0, i); kind != v.Type || got != v.JSON {
			t.Errorf("%s is the %s %s, want the %s %s", v.SQL, kind, got, v.Type, v.JSON)
		}
	}
	if described, err := s.Engine.Describe(t.Context(), q); err != nil || !table.SameColumns(described, r.Header) {
		t.Errorf("Describe gave %v, %v, but Run gave %v", described, err, r.Header)
	}
}
