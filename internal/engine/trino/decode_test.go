package trino

import (
	"bytes"
	"database/sql"
	"encoding/json"
	"strings"
	"testing"
	"time"

	"tideline/internal/engine/enginetest"
	"tideline/internal/engine/trino/trinotest"
	"tideline/internal/table"
)

// FuzzRowsAreReadAsEncodingJSONReadsThem holds the scanner to the standard library.
func FuzzRowsAreReadAsEncodingJSONReadsThem(f *testing.F) {
	f.Add("a\\", `"],[`, true)
	f.Add("", "\u2028😀\x00<\\\"", false)
	f.Fuzz(func(t *testing.T, a, b string, indented bool) {
		a, b = strings.ToValidUTF8(a, "?"), strings.ToValidUTF8(b, "?")
		reply := struct {
			ID    string              `json:"id"`
			Decoy map[string][]string `json:"columns"`
			Data  [][]*string         `json:"data"`
			Next  string              `json:"nextUri"`
		}{a, map[string][]string{"data": {b}}, [][]*string{{&a, nil}, {&b, &a}}, b}
		body, _ := json.Marshal(reply)
		if indented {
			body, _ = json.MarshalIndent(reply, "", "\t")
		}
		rest, data := cutData(body)
		var p page
		if err := json.Unmarshal(rest, &p); err != nil || p.ID != a || p.NextURI != b {
			t.Fatalf("what is left is %s: %v", rest, err)
		}
		text := column{Signature: signature{name: "varchar"}}
		var got table.Row
		keep := func(r table.Row) error {
			got = append(got, r...)
			return nil
		}
		d := newDecoder([]column{text, text})
		x, y := table.AppendString(nil, a), table.AppendString(nil, b)
		if err := d.rows(data, keep); err != nil || !bytes.Equal(got, table.RowOf(x, nil, y, x)) {
			t.Fatalf("%s gave %q, %v", data, got, err)
		}
		for size := range min(len(data), 200) {
			if d.rows(data[:size], keep) == nil {
				t.Fatalf("%s passed for a whole page", data[:size])
			}
		}
	})
}

// BenchmarkRunAgainstTheDriver reports Run's time as a share of only draining the same query through the driver.
func BenchmarkRunAgainstTheDriver(b *testing.B) {
	const query = "SELECT orderkey, custkey, orderstatus, totalprice, orderdate, clerk, comment FROM tpch.sf1.orders LIMIT 500000"
	e := open(b, Config{URL: trinotest.URL(b)})
	db, err := sql.Open("trino", strings.Replace(trinotest.URL(b), "trino://", "http://", 1))
	if err != nil {
		b.Fatal(err)
	}
	defer db.Close()
	var ours, theirs time.Duration
	for b.Loop() {
		began := time.Now()
		sink := &counter{}
		if _, err := e.Run(b.Context(), enginetest.Query(query), sink); err != nil {
			b.Fatal(err)
		}
		between := time.Now()
		rows, err := db.QueryContext(b.Context(), query)
		if err != nil {
			b.Fatal(err)
		}
		for rows.Next() {
			sink.rows--
		}
		if rows.Err() != nil || sink.rows != 0 {
			b.Fatalf("the counts differ by %d: %v", sink.rows, rows.Err())
		}
		ours, theirs = ours+between.Sub(began), theirs+time.Since(between)
	}
	b.ReportMetric(float64(ours)/float64(theirs), "run/drain")
}
