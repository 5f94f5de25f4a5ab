package read

import (
	"encoding/json"
	"fmt"
	"net/url"
	"strings"
	"testing"
	"time"

	"tideline/cache"
	"tideline/internal/fault"
	"tideline/internal/read/readtest"
	"tideline/internal/table"
)

func sourceOf(tb *readtest.Table, v *cache.Version, snapshots ...Snapshot) *Source {
	return &Source{API: "items", Version: v, Snapshots: snapshots, Open: tb.Open, Zone: time.UTC, Secret: []byte("secret")}
}

func items(t testing.TB) (*readtest.Table, *Source) {
	columns := readtest.Columns("shop:text", "id:integer", "price:double", "tag:text", "order:boolean", "a,b:date", "path:array")
	columns[6].Type = table.ArrayOf(table.Type{Kind: table.Integer})
	tb := readtest.New(t, cache.Layout{Columns: columns, Key: []int{0, 1}, Indexes: []cache.Index{{Columns: []int{2}, Covering: true}}})
	return tb, sourceOf(tb, tb.Publish(tb.Rows(
		"a|1|7|x*|true|2026-01-01|[1,2]", `a|2|NULL|y,"z"|false|2026-01-02|[3]`, "a|3|5|NULL|NULL|NULL|NULL", "b|4|-0|x%|true|2026-01-01|[]", "b|5|NaN||true",
	)...))
}

// readPage gives a page's rows with their cells separated by bars.
func readPage(t testing.TB, parse func(string) (*Query, error), query string) ([]string, Page, error) {
	q, err := parse(query)
	if err != nil {
		return nil, Page{}, err
	}
	defer q.Close()
	var lines []string
	page, err := q.Read(t.Context(), func(r table.Row) error {
		var cells []string
		for i, c := range q.Columns() {
			cells = append(cells, table.Style{}.Text(c.Type, r.At(i)))
		}
		lines = append(lines, strings.Join(cells, "|"))
		return nil
	})
	return lines, page, err
}

// readAll follows the cursors to the end, and gives the rows separated by spaces.
func readAll(t testing.TB, s *Source, query string) string {
	t.Helper()
	var all []string
	for cursor := ""; ; {
		lines, page, err := readPage(t, s.Page, query+"&cursor="+cursor)
		if err != nil {
			t.Fatalf("%s: %v", query, err)
		}
		if all, cursor = append(all, lines...), page.Next; cursor == "" {
			return strings.Join(all, " ")
		}
		if len(all) > 100_000 {
			t.Fatalf("%s: the pages do not end", query)
		}
	}
}

func TestFiltersAndNamesAreReadAsTheyAreWritten(t *testing.T) {
	_, s := items(t)
	for query, want := range map[string]string{
		`tag=in.(x%25,"y,\"z\"")`:       "2 4",
		`tag=in.("y,""z""", "")`:        "2 5",
		`tag=in.()`:                     "",
		`tag=not.in.()`:                 "1 2 3 4 5",
		`id=in.(5, 1,1)`:                "1 5",
		`tag=eq.`:                       "5",
		`tag=like.x\*`:                  "1",
		`tag=like.*%25`:                 "4",
		`tag=like.x_`:                   "",
		`price=eq.0`:                    "4",
		`price=gt.Infinity`:             "5",
		`where.order=not.is.true`:       "2 3",
		`where.shop=eq.b&PRICE=lt.1`:    "4",
		`path=eq.[1,2]`:                 "1",
		`path=in.([1,2], [],"[3]")`:     "1 2 4",
		`a,b=gt.2026-01-01`:             "2",
		`order="a,b".desc,+id.DESC`:     "2 4 1 5 3",
		`order=order,price.desc,order&`: "2 5 1 4 3",
	} {
		if got := readAll(t, s, "select=id&limit=2&"+query); got != want {
			t.Errorf("%s: got %q, want %q", query, got, want)
		}
	}
	if got := readAll(t, s, `id=eq.2&select="a,b",id,*,id`); got != `2026-01-02|2|a|NULL|y,"z"|false|[3]` {
		t.Errorf("select gave %s", got)
	}
}

func TestABadRequestIsNamedAndItsRemedyGiven(t *testing.T) {
	_, s := items(t)
	for _, c := range []struct {
		query       string
		code        fault.Code
		field, says string
	}{
		{"prise=eq.5", fault.UnknownColumn, "prise", `"price"`},
		{"limt=5", fault.UnknownColumn, "limt", `"limit"`},
		{"offset=5", fault.UnknownColumn, "offset", "cursor"},
		{"select=id,prise", fault.UnknownColumn, "select", `"price"`},
		{"select=_snapshot", fault.UnknownColumn, "select", "snapshot=all"},
		{"order=prise.desc", fault.UnknownColumn, "order", `"price"`},
		{"order=eq.true", fault.UnknownColumn, "order", "where.order=eq.true"},
		{"order=price.down", fault.BadRequest, "order", "price.desc"},
		{`order="price`, fault.BadRequest, "order", "not closed"},
		{"price=5", fault.BadRequest, "price", "price=eq.VALUE"},
		{"price=not.not.eq.5", fault.BadRequest, "price", "operator"},
		{"price=eq.cheap", fault.BadValue, "price", `"cheap"`},
		{"price=eq.null", fault.BadValue, "price", "is.null"},
		{"price=is.5", fault.BadValue, "price", "is.null"},
		{"price=like.5*", fault.BadValue, "price", "text"},
		{"id=in.1,2", fault.BadValue, "id", "in.(a,b"},
		{`tag=in.("a"b)`, fault.BadValue, "tag", "not a list"},
		{"path=in.([1)", fault.BadValue, "path", "not a list"},
		{"id=in.(1" + strings.Repeat(",1", 1000) + ")", fault.TooLarge, "id", "1,000"},
		{strings.Repeat("id=neq.1&", 1001), fault.BadRequest, "id", "1000 filters"},
		{"tag=eq.100%", fault.BadRequest, "tag", "%25"},
		{"limit=0", fault.BadRequest, "limit", "10000"},
		{"limit=10001", fault.BadRequest, "limit", "10000"},
		{"limit=1&limit=2", fault.BadRequest, "limit", "twice"},
		{"count=maybe", fault.BadRequest, "count", "true or false"},
		{"ints=text", fault.BadRequest, "ints", "string"},
		{"format=parquet", fault.BadRequest, "format", "ndjson"},
		{"_later=eq.1", fault.BadRequest, "_later", "where._later"},
		{"cursor=nonsense", fault.BadRequest, "cursor", "meta.next"},
		{"snapshot=yesterday", fault.BadRequest, "snapshot", "date"},
		{"snapshot=all", fault.NotFound, "snapshot", "snapshots:"},
	} {
		_, err := s.Page(c.query)
		if e := fault.From(err); e == nil || e.Code != c.code || e.Details.Field != c.field || !strings.Contains(e.Error(), c.says) {
			t.Errorf("%.40s: got %#v", c.query, e)
		}
	}
	if _, err := s.Page("id=in.(1" + strings.Repeat(",1", 999) + ")&limit=10000"); err != nil {
		t.Errorf("a request at the limits: %v", err)
	}
}

func TestTimesInFiltersAreOfTheAPIsZone(t *testing.T) {
	tb := readtest.New(t, cache.Layout{Columns: readtest.Columns("at:timestamptz"), Key: []int{0}})
	s := sourceOf(tb, tb.Publish(tb.Rows("2026-01-08T22:59:59Z", "2026-01-08T23:00:00Z")...))
	s.Zone = time.FixedZone("east", 3600)
	for _, query := range []string{"at=gte.2026-01-09", "at=eq.2026-01-09T01:00:00+02:00"} {
		if got := readAll(t, s, query); got != "2026-01-08T23:00:00Z" {
			t.Errorf("%s: got %s", query, got)
		}
	}
}

func FuzzNoQueryIsAnInternalError(f *testing.F) {
	_, s := items(f)
	for _, seed := range []string{
		`tag=in.(x,"y,\"z\"")&order=price.desc,id`, "tag=not.like.x*\\*&count=true&limit=1", `path=in.([1],[2])&select="a,b"`,
		"shop=eq.a&id=gt.1&id=lte.3&ints=string", "where.order=is.true&snapshot=2026-01-01", "price=not.is.null&cursor=AQ",
	} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, query string) {
		q, err := s.Page(query)
		if err != nil {
			if e := fault.From(err); e.Code == fault.Internal || e.Hint == "" {
				t.Fatalf("got %#v", e)
			}
			return
		}
		defer q.Close()
		body, _, err := q.AppendPage(t.Context(), nil, false)
		if err != nil || (q.Format() == "json" && !json.Valid(body)) {
			t.Fatalf("got %s, %v", body, err)
		}
	})
}

func FuzzAnyTextCanBeFoundByEachFilter(f *testing.F) {
	for _, seed := range []string{"", `a"b\`, "a,b)", " *", "\x00\x01\xff", "not.eq."} {
		f.Add(seed)
	}
	r := reader{column: readtest.Columns("s:text")[0]}
	f.Fuzz(func(t *testing.T, text string) {
		quoted := strings.NewReplacer(`\`, `\\`, `"`, `\"`).Replace(text)
		literal := strings.NewReplacer(`\`, `\\`, `*`, `\*`).Replace(text)
		for _, written := range []string{"eq." + text, fmt.Sprintf(`in.(other,"%s")`, quoted), "like." + literal} {
			var p params
			if err := p.parse("s="+url.QueryEscape(written), pageRoute); err != nil {
				t.Fatal(err)
			}
			f, err := r.filter(0, p.conditions[0].text)
			if err != nil || !f.match(table.AppendString(nil, text)) || f.match(table.AppendString(nil, text+"!")) {
				t.Fatalf("%q: %v", written, err)
			}
		}
	})
}
