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
		`tag=in.(x%25,"y,\"z\"")`:        "2 4",
		`tag=in.("y,""z""", "")`:         "2 5",
		`tag=in.()`:                      "",
		`tag=not.in.()`:                  "1 2 3 4 5",
		`id=in.(5, 1,1)`:                 "1 5",
		`tag=eq.`:                        "5",
		`tag=like.x\*`:                   "1",
		`tag=like.*%25`:                  "4",
		`tag=like.x_`:                    "",
		`price=eq.0`:                     "4",
		`price=gt.Infinity`:              "5",
		`where.order=not.is.true`:        "2 3",
		`where.shop=eq.b&PRICE=lt.1`:     "4",
		`path=eq.[1,2]`:                  "1",
		`path=in.([1,2], [],"[3]")`:      "1 2 4",
		`a,b=gt.2026-01-01`:              "2",
		`order="a,b".desc,+id.DESC`:      "2 4 1 5 3",
		`order=order,price.desc,order&`:  "2 5 1 4 3",
		`tag=ilike.X*`:                   "1 4",
		`tag=not.ilike.*Z"`:              "1 4 5",
		`order=price.nullsfirst&_=1&_=2`: "2 4 3 1 5",
		`order="a,b".desc.NullsFirst`:    "3 5 2 1 4",
		`order=price.desc.nullslast`:     "5 1 3 4 2",

		`_or=(id.eq.1, price.is.null,and(id.gt.3,id.lt.5))`: "1 2 4",
		`or=(tag.eq."y,\"z\"",tag.in.(x%25,""))`:            "2 4 5",
		`_or=("a,b".eq.2026-01-02,path.eq.[1,2])`:           "1 2",
		`_or=(path.in.([1,2],[]),tag.eq.f(x,y))`:            "1 4",
		`_or=(id.lt.3,id.gt.4)&_or=(id.eq.2,shop.not.eq.a)`: "2 5",
		`not.or=(price.gt.6,id.eq.3)`:                       "4",
		`_and=(id.gt.1,not.and(shop.eq.b,id.eq.4))`:         "2 3 5",
		`_or=(id.in.(),tag.eq.)`:                            "5",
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
		{"order=price.nullsfirst.desc", fault.BadRequest, "order", ".nullsfirst"},
		{"_or=(id.eq.1,prise.eq.1)", fault.UnknownColumn, "_or", `"price"`},
		{"_or=(id.eq.one)", fault.BadValue, "id", `"one"`},
		{"_or=id.eq.1,id.eq.2", fault.BadRequest, "_or", "opening parenthesis"},
		{"_or=()", fault.BadRequest, "_or", "a condition"},
		{"or=(id.equals.1)", fault.BadRequest, "or", "operators are"},
		{"_or=(id.eq.1", fault.BadRequest, "_or", "closing parenthesis"},
		{"_or=(id.eq.1))", fault.BadRequest, "_or", "nothing after"},
		{`_or=(tag.eq."a)`, fault.BadRequest, "_or", "closing quote"},
		{"_or=(" + strings.Repeat("and(", 8) + "id.eq.1" + strings.Repeat(")", 9), fault.BadRequest, "_or", "8 deep"},
		{"_or=(id.eq.1" + strings.Repeat(",id.eq.1", 1000) + ")", fault.BadRequest, "_or", "1000 filters"},
		{"id=ilike.1*", fault.BadValue, "id", "text"},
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

func TestATypedRequestReadsAndPagesAsItsQueryStringDoes(t *testing.T) {
	_, s := items(t)
	r := Request{
		Where: []Condition{{Op: Or, Group: []Condition{
			{Column: "tag", Op: In, Values: []string{`y,"z"`, "x*"}}, {Column: "shop", Not: true, Values: []string{"a"}},
		}}},
		Select: []string{"id"}, Order: []Order{{Column: "price", Descending: true, NullsFirst: true}}, Options: Options{Limit: 3},
	}
	typed := func(string) (*Query, error) { return s.PageOf(r) }
	first, page, err := readPage(t, typed, "")
	r.Cursor = page.Next
	second, _, _ := readPage(t, typed, "")
	if got := strings.Join(append(first, second...), " "); err != nil || got != "2 5 1 4" {
		t.Errorf("got %s, %v", got, err)
	}
	r.Order = nil
	if _, err := s.PageOf(r); !fault.Is(err, fault.BadRequest) {
		t.Errorf("the cursor served another order: %v", err)
	}
	if _, err := s.PageOf(Request{Options: Options{Limit: MaxLimit + 1}}); !fault.Is(err, fault.BadRequest) {
		t.Errorf("a limit past the maximum: %v", err)
	}
}

func TestAColumnNamedOrKeepsItsFilter(t *testing.T) {
	tb := readtest.New(t, cache.Layout{Columns: readtest.Columns("or:integer", "a.b:integer", "_or:integer"), Key: []int{0}})
	s := sourceOf(tb, tb.Publish(tb.Rows("1|1|1", "2|2|2", "3|3|3")...))
	for query, want := range map[string]string{"or=eq.2": "2", "where._or=eq.3": "3", "_or=(or.eq.1,a.b.eq.3)": "1 3"} {
		if got := readAll(t, s, "select=or&"+query); got != want {
			t.Errorf("%s: got %s", query, got)
		}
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
		`_or=(id.in.(1,2),not.and(tag.ilike."a,*",path.eq.[1]),"a,b".is.null)&order=price.desc.nullsfirst`,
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
	_, s := items(f)
	f.Fuzz(func(t *testing.T, text string) {
		quoted := strings.NewReplacer(`\`, `\\`, `"`, `\"`).Replace(text)
		literal := strings.NewReplacer(`\`, `\\`, `*`, `\*`).Replace(text)
		inGroup := func(test string) string { return "_or=" + url.QueryEscape("(id.eq.0,tag."+test+")") }
		list := fmt.Sprintf(`in.(other,"%s")`, quoted)
		for _, query := range []string{
			"tag=" + url.QueryEscape("eq."+text), "tag=" + url.QueryEscape(list), "tag=" + url.QueryEscape("like."+literal),
			"tag=" + url.QueryEscape("ilike."+literal), inGroup(`eq."` + quoted + `"`), inGroup(list),
		} {
			q, err := s.Page(query)
			if err != nil {
				t.Fatalf("%s: %v", query, err)
			}
			row := func(tag string) table.Row { return table.RowOf(nil, nil, nil, table.AppendString(nil, tag)) }
			if !passes(q.filters, row(text)) || passes(q.filters, row(text+"!")) {
				t.Fatalf("%s does not find just %q", query, text)
			}
		}
	})
}
