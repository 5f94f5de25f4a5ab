//go:build cgo

package format

import (
	"database/sql"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	_ "github.com/duckdb/duckdb-go/v2"

	"tideline/internal/table"
)

func openDuckDB(t *testing.T) *sql.DB {
	t.Helper()
	db, err := sql.Open("duckdb", "")
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { db.Close() })
	return db
}

// exported writes a file, and gives the SQL that reads it.
func exported(t *testing.T, f Format, columns []table.Column, rows ...table.Row) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), "rows."+string(f))
	if err := os.WriteFile(path, []byte(written(t, f, columns, Options{}, rows...)), 0o600); err != nil {
		t.Fatal(err)
	}
	return "'" + path + "'"
}

func answer(t *testing.T, db *sql.DB, query string) string {
	t.Helper()
	var text string
	if err := db.QueryRow(query).Scan(&text); err != nil {
		t.Fatalf("%s: %v", query, err)
	}
	return text
}

func TestDuckDBReadsParquetBackToTheSameValues(t *testing.T) {
	integer, text := typeOf(table.Integer), typeOf(table.Text)
	huge, nanos := table.Type{Kind: table.Integer, Bits: 128}, table.Type{Kind: table.Timestamp, Fraction: 9}
	point := table.Type{Kind: table.Struct, Fields: []table.Column{{Name: "x", Type: integer}, {Name: "tags", Type: table.ArrayOf(text)}}}
	db := openDuckDB(t)
	for _, c := range []struct {
		typ     table.Type
		sqlType string
		values  []string // as Tideline writes them
		sql     string   // the same as a list, if DuckDB cannot cast them from text
	}{
		{typeOf(table.Boolean), "BOOLEAN", []string{"true", "false"}, ""},
		{integer, "BIGINT", []string{"0", "-9223372036854775808", "9223372036854775807"}, ""},
		{huge, "DECIMAL(38,0)", []string{"-18446744073709551616", strings.Repeat("9", 38)}, ""},
		{huge, "VARCHAR", []string{"1", "170141183460469231731687303715884105727"}, ""},
		{table.DecimalOf(5, 2), "DECIMAL(5,2)", []string{"-999.99", "0", "12.5"}, ""},
		{table.DecimalOf(38, 18), "DECIMAL(38,18)", []string{"-12345678901234567890.123456789012345678", "0.000000000000000001"}, ""},
		{table.Type{Kind: table.Decimal, Whole: 38, Fraction: 2}, "DECIMAL(38,2)", []string{"1.25"}, ""},
		{table.Type{Kind: table.Decimal, Whole: 38, Fraction: 2}, "VARCHAR", []string{"1.25", strings.Repeat("9", 38)}, ""},
		{typeOf(table.Double), "DOUBLE", []string{"0.1", "NaN", "Infinity", "-Infinity", "5e-324"}, ""},
		{table.Type{Kind: table.Double, Bits: 32}, "FLOAT", []string{"0.1", "3.4028235e38"}, ""},
		{text, "VARCHAR", []string{"", "=1", "naïve\n"}, ""},
		{typeOf(table.Binary), "BLOB", []string{"", "AAH/"}, `''::BLOB, '\x00\x01\xFF'::BLOB`},
		{typeOf(table.UUID), "UUID", []string{"f23e4567-e89b-12d3-a456-426614174000"}, ""},
		{typeOf(table.JSON), "JSON", []string{`{"a":9007199254740993}`, "null"}, ""},
		{typeOf(table.Date), "DATE", []string{"0001-01-01", "2026-01-09", "infinity", "-infinity"}, ""},
		{typeOf(table.Time), "TIME", []string{"00:00:00", "23:59:59.999999"}, ""},
		{typeOf(table.TimeTZ), "VARCHAR", []string{"08:00:00+01:00"}, ""},
		{typeOf(table.Interval), "VARCHAR", []string{"P1M-2DT3H"}, ""},
		{typeOf(table.Timestamp), "TIMESTAMP", []string{"1969-12-31T23:59:59.999999", "9999-01-01T00:00:00", "infinity", "-infinity"}, ""},
		{typeOf(table.TimestampTZ), "TIMESTAMP WITH TIME ZONE", []string{"2026-01-09T08:00:00.123456+01:00"}, ""},
		{nanos, "TIMESTAMP_NS", []string{"2026-01-09T08:00:00.123456789"}, ""},
		{nanos, "TIMESTAMP", []string{"9999-01-09T08:00:00.123456"}, ""},
		{nanos, "VARCHAR", []string{"2026-01-09T08:00:00.123456789012"}, ""},
		{typeOf(table.Unknown), "VARCHAR", nil, ""},
		{table.ArrayOf(integer), "BIGINT[]", []string{"[]", "[null]", "[1,null,3]"}, ""},
		{table.ArrayOf(table.ArrayOf(integer)), "BIGINT[][]", []string{"[[1,2],[],null,[3]]", "[]"}, ""},
		{table.ArrayOf(point), "STRUCT(x BIGINT, tags VARCHAR[])[]", []string{`[{"x":1,"tags":["a","b"]},null,{"x":null,"tags":null}]`},
			`[{x: 1, tags: ['a', 'b']}, NULL, {x: NULL, tags: NULL}]`},
		{table.MapOf(text, table.ArrayOf(huge)), "MAP(VARCHAR, DECIMAL(38,0)[])", []string{`{"a":[1,2],"b":null}`, "{}"},
			`MAP {'a': [1, 2], 'b': NULL}, MAP {}`},
		{table.Type{Kind: table.Struct, Fields: []table.Column{{Type: integer}, {Type: text}}}, "STRUCT(field0 BIGINT, field1 VARCHAR)",
			[]string{`[1,"a"]`}, `{field0: 1, field1: 'a'}`},
	} {
		t.Run(c.typ.String(), func(t *testing.T) {
			rows, literals := []table.Row{table.RowOf(nil)}, []string{"NULL"}
			for _, v := range c.values {
				rows, literals = append(rows, table.RowOf(parse(t, c.typ, v))), append(literals, "'"+v+"'")
			}
			if c.sql != "" {
				literals = []string{"NULL", c.sql}
			}
			file := exported(t, Parquet, []table.Column{{Name: "v", Type: c.typ}}, rows...)
			if got := answer(t, db, "SELECT typeof(v) FROM "+file); got != c.sqlType {
				t.Errorf("the type is %s, want %s", got, c.sqlType)
			}
			got := answer(t, db, "SELECT list(v)::VARCHAR FROM "+file)
			if want := answer(t, db, fmt.Sprintf("SELECT [%s]::%s[]::VARCHAR", strings.Join(literals, ", "), c.sqlType)); got != want {
				t.Errorf("got %s, want %s", got, want)
			}
		})
	}
}

func TestParquetOfNoRowsOrManyRowGroupsIsWhole(t *testing.T) {
	db := openDuckDB(t)
	columns := []table.Column{{Name: "a.b", Type: typeOf(table.Integer)}, {Name: "s", Type: typeOf(table.Text)}, {Name: "f", Type: typeOf(table.Double)}}
	if got := answer(t, db, `SELECT count("a.b") FROM `+exported(t, Parquet, columns)); got != "0" {
		t.Errorf("an empty file has %s rows", got)
	}
	rows := make([]table.Row, 4000)
	for i := range rows {
		rows[i] = table.RowOf(table.AppendInt(nil, int64(i)), fmt.Appendf(nil, "%10000d", i), table.AppendFloat(nil, 1))
	}
	rows[7] = table.RowOf(rows[7].At(0), rows[7].At(1), parse(t, columns[2].Type, "NaN"))
	file := exported(t, Parquet, columns, rows...)
	for query, want := range map[string]string{
		`SELECT count(DISTINCT s) FROM ` + file + ` WHERE "a.b" = trim(s)::BIGINT`: "4000",
		`SELECT "a.b" FROM ` + file + ` WHERE f > 2`:                               "7",
		`SELECT num_row_groups FROM parquet_file_metadata(` + file + `)`:           "8",
	} {
		if got := answer(t, db, query); got != want {
			t.Errorf("%s: got %s, want %s", query, got, want)
		}
	}
}

func TestDuckDBTellsNullFromEmptyTextInCSV(t *testing.T) {
	columns := []table.Column{{Name: "n", Type: typeOf(table.Integer)}, {Name: "s", Type: typeOf(table.Text)}}
	file := exported(t, CSV, columns, table.RowOf(table.AppendInt(nil, -1), table.Value{}), table.RowOf(table.AppendInt(nil, 2), nil))
	if got := answer(t, openDuckDB(t), "SELECT list((n, length(s)))::VARCHAR FROM read_csv("+file+", allow_quoted_nulls = false)"); got != "[(-1, 0), (2, NULL)]" {
		t.Errorf("got %s", got)
	}
}
