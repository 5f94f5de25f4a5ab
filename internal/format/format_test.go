package format

import (
	"bytes"
	"encoding/csv"
	"encoding/json"
	"errors"
	"io"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"pgregory.net/rapid"

	"tideline/internal/table"
)

func typeOf(kind table.Kind) table.Type { return table.Type{Kind: kind} }

func parse(t testing.TB, typ table.Type, text string) table.Value {
	t.Helper()
	v, err := table.Style{}.Parse(typ, text, time.UTC)
	if err != nil {
		t.Fatalf("%s %q: %v", typ, text, err)
	}
	return v
}

func rowsOf(rows ...table.Row) Rows {
	return func(yield func(table.Row) error) error {
		for _, r := range rows {
			if err := yield(r); err != nil {
				return err
			}
		}
		return nil
	}
}

func written(t rapid.TB, f Format, columns []table.Column, opts Options, rows ...table.Row) string {
	t.Helper()
	var out strings.Builder
	if err := Write(&out, f, columns, opts, rowsOf(rows...)); err != nil {
		t.Fatal(err)
	}
	return out.String()
}

func TestEachTextFormatKeepsNullApartFromEmptyText(t *testing.T) {
	columns := []table.Column{{Name: "n", Type: typeOf(table.Integer)}, {Name: "s", Type: typeOf(table.Text)}}
	rows := []table.Row{table.RowOf(table.AppendInt(nil, 1), table.Value{}), table.RowOf(table.AppendInt(nil, -2))}
	for f, want := range map[Format][2]string{
		JSON:   {`[{"n":1,"s":""},{"n":-2,"s":null}]`, `[]`},
		NDJSON: {"{\"n\":1,\"s\":\"\"}\n{\"n\":-2,\"s\":null}\n", ""},
		CSV:    {"n,s\n1,\"\"\n-2,\n", "n,s\n"},
	} {
		if got := [2]string{written(t, f, columns, Options{}, rows...), written(t, f, columns, Options{})}; got != want {
			t.Errorf("%s: got %q, want %q", f, got, want)
		}
	}
}

func TestCSVKeepsFormulasAsTextAndNumbersAsNumbers(t *testing.T) {
	for _, c := range []struct {
		typ                table.Type
		text, guarded, raw string
	}{
		{typeOf(table.Text), "=1+1", "'=1+1", "=1+1"},
		{typeOf(table.Text), "+1", "'+1", "+1"},
		{typeOf(table.Text), "-2+3", "'-2+3", "-2+3"},
		{typeOf(table.Text), "@SUM(A1,A2)", `"'@SUM(A1,A2)"`, `"@SUM(A1,A2)"`},
		{typeOf(table.Text), "  =1", "'  =1", `"  =1"`},
		{typeOf(table.Text), "\t=1", "\"'\t=1\"", "\"\t=1\""},
		{typeOf(table.Text), "＝1", "'＝1", "＝1"},
		{typeOf(table.Text), "a;=1", `"a;=1"`, `"a;=1"`},
		{typeOf(table.Text), `a "b"=c`, `"a ""b""=c"`, `"a ""b""=c"`},
		{typeOf(table.Binary), "+AAA", "'+AAA", "+AAA"},
		{typeOf(table.JSON), "-5", "-5", "-5"},
		{typeOf(table.JSON), "=1", "'=1", "=1"},
		{typeOf(table.Integer), "-5", "-5", "-5"},
		{typeOf(table.Double), "-1.5", "-1.5", "-1.5"},
		{table.DecimalOf(5, 2), "-1.5", "-1.50", "-1.50"},
		{table.ArrayOf(typeOf(table.Text)), `["=1","b"]`, `"[""=1"",""b""]"`, `"[""=1"",""b""]"`},
	} {
		columns, row := []table.Column{{Name: "=c", Type: c.typ}}, table.RowOf(parse(t, c.typ, c.text))
		if got, want := written(t, CSV, columns, Options{}, row), "'=c\n"+c.guarded+"\n"; got != want {
			t.Errorf("got %q, want %q", got, want)
		}
		if got, want := written(t, CSV, columns, Options{Raw: true}, row), "=c\n"+c.raw+"\n"; got != want {
			t.Errorf("raw: got %q, want %q", got, want)
		}
	}
}

func TestOtherReadersGetAnyTextBack(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		// encoding/csv drops a carriage return before a line feed, so there is none here.
		texts := rapid.SliceOfN(rapid.StringOf(rapid.RuneFrom([]rune("a\",\n;= \\é\x00"))), 2, 2).Draw(t, "texts")
		columns := []table.Column{{Name: texts[0], Type: typeOf(table.Text)}}
		row := table.RowOf(table.AppendString(nil, texts[1]))
		records, err := csv.NewReader(strings.NewReader(written(t, CSV, columns, Options{Raw: true}, row))).ReadAll()
		if diff := cmp.Diff([][]string{texts[:1], texts[1:]}, records); err != nil || diff != "" {
			t.Fatal(err, diff)
		}
		var objects []map[string]string
		err = json.Unmarshal([]byte(written(t, JSON, columns, Options{}, row)), &objects)
		if diff := cmp.Diff([]map[string]string{{texts[0]: texts[1]}}, objects); err != nil || diff != "" {
			t.Fatal(err, diff)
		}
	})
}

type brokenWriter struct{ room int }

func (w *brokenWriter) Write(p []byte) (int, error) {
	if w.room -= len(p); w.room < 0 {
		return 0, io.ErrClosedPipe
	}
	return len(p), nil
}

func TestRowsAreWrittenAsTheyComeAndAFailureLeavesNoEnding(t *testing.T) {
	columns := []table.Column{{Name: "s", Type: typeOf(table.Text)}}
	row, failure := table.RowOf(bytes.Repeat([]byte("x"), 1<<20)), errors.New("the disk failed")
	rows := func(yield func(table.Row) error) error {
		for range rowGroupBytes>>20 + 1 {
			if err := yield(row); err != nil {
				return err
			}
		}
		return failure
	}
	for f, ending := range map[Format]string{JSON: "]", Parquet: "PAR1"} {
		var out bytes.Buffer
		err := Write(&out, f, columns, Options{}, rows)
		if !errors.Is(err, failure) || out.Len() < 100 || bytes.HasSuffix(out.Bytes(), []byte(ending)) {
			t.Errorf("%s: %v after %d bytes", f, err, out.Len())
		}
		if err := Write(&brokenWriter{room: 10}, f, columns, Options{}, rows); !errors.Is(err, io.ErrClosedPipe) {
			t.Errorf("%s: a broken writer gave %v", f, err)
		}
	}
}
