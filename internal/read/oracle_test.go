//go:build cgo

package read

import (
	"database/sql"
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"testing"

	_ "github.com/duckdb/duckdb-go/v2"

	"tideline/cache"
	"tideline/internal/read/readtest"
	"tideline/internal/table"
)

// A domain is a column with few values, so that ties and matches are common.
type domain struct {
	name    string
	kind    table.Kind
	sqlType string
	values  []string
}

var domains = []domain{
	{"n", table.Integer, "BIGINT", []string{"-9223372036854775808", "-256", "-1", "0", "1", "2", "255", "256", "9223372036854775807"}},
	{"s", table.Text, "VARCHAR", []string{"", "\x01", "a", "a\x01", "a b", "ab", "abab", "b", "B", "é", "É", `a,"`, "a*"}},
	{"d", table.Decimal, "DECIMAL(10,3)", []string{"-10", "-1.5", "-1.25", "0", "0.001", "1.0", "1.00", "10"}},
	{"f", table.Double, "DOUBLE", []string{"-Infinity", "-1.5", "-0.0", "0", "0.1", "Infinity", "NaN"}},
	{"b", table.Boolean, "BOOLEAN", []string{"true", "false"}},
	{"day", table.Date, "DATE", []string{"1969-12-31", "1970-01-01", "2026-01-09", "2026-01-10"}},
	{"t", table.Timestamp, "TIMESTAMP", []string{"1969-12-31T23:59:59.5", "2026-01-09T08:00:00", "2026-01-09T08:00:00.000001"}},
	{"id", table.Integer, "BIGINT", []string{"0", "3", "40", "300", "700"}}, // rows get a number of their own
}

var idColumn = len(domains) - 1

type generator struct{ *rand.Rand }

func pick[T any](g generator, from ...T) T { return from[g.IntN(len(from))] }

func (g generator) columns(most int) []int { return g.Perm(len(domains))[:1+g.IntN(most)] }

// literal is a value that DuckDB takes as the column's type.
func (d domain) literal(v string) string { return "'" + v + "'::" + d.sqlType }

func (g generator) layout() cache.Layout {
	l := cache.Layout{Key: g.columns(3)}
	if g.IntN(3) > 0 && !slices.Contains(l.Key, idColumn) {
		l.Key = append(l.Key, idColumn)
	}
	for _, d := range domains {
		typ := table.Type{Kind: d.kind}
		if d.kind == table.Decimal {
			typ = table.DecimalOf(10, 3)
		}
		l.Columns = append(l.Columns, table.Column{Name: d.name, Type: typ})
	}
	return l
}

// change edits, drops and adds rows, and keeps one for each key.
func (g generator) change(tb *readtest.Table, lines []string, added int) []string {
	lines = slices.DeleteFunc(slices.Clone(lines), func(string) bool { return g.IntN(10) == 0 })
	for range added {
		cells := make([]string, len(domains))
		for i, d := range domains {
			if cells[i] = pick(g, d.values...); g.IntN(5) == 0 && !slices.Contains(tb.Layout.Key, i) {
				cells[i] = "NULL"
			}
		}
		cells[idColumn] = strconv.Itoa(g.IntN(1000))
		lines = slices.Insert(lines, 0, strings.Join(cells, "|"))
	}
	keys, ids := map[string]bool{}, map[string]bool{}
	return slices.DeleteFunc(lines, func(line string) bool {
		row := tb.Rows(line)[0]
		key, id := string(table.AppendRowKey(nil, tb.Layout.Columns, tb.Layout.Key, row)), string(row.At(idColumn))
		seen := keys[key] || ids[id]
		keys[key], ids[id] = true, true
		return seen
	})
}

func (g generator) filter(d domain) (written, sql string) {
	v := pick(g, d.values...)
	switch op := pick(g, "eq", "eq", "neq", "gt", "gte", "lt", "lte", "in", "in", "is", "like"); {
	case op == "in":
		var quoted, literals []string
		for range 1 + g.IntN(4) {
			v := pick(g, d.values...)
			quoted, literals = append(quoted, `"`+strings.ReplaceAll(v, `"`, `\"`)+`"`), append(literals, d.literal(v))
		}
		written, sql = "in.("+strings.Join(quoted, ",")+")", "IN ("+strings.Join(literals, ",")+")"
	case op == "like" && d.kind == table.Text:
		pattern := pick(g, "a*", "a\x01*", "*b", "a*b", "*", "ab", "*a*b*", "ab*ab", "é*", "")
		if op = pick(g, "like", "ilike"); op == "ilike" {
			pattern = pick(g, pattern, strings.ToUpper(pattern))
		}
		written, sql = op+"."+pattern, op+" '"+strings.ReplaceAll(pattern, "*", "%")+"'"
	case op == "like" || op == "is":
		written, sql = "is.null", "IS NULL"
	default:
		written, sql = op+"."+v, map[string]string{"eq": "=", "neq": "<>", "gt": ">", "gte": ">=", "lt": "<", "lte": "<="}[op]+d.literal(v)
	}
	if g.IntN(5) == 0 {
		return "not." + written, "NOT (" + d.name + " " + sql + ")"
	}
	return written, d.name + " " + sql
}

// group draws the value of _or or _and.
func (g generator) group(word string, depth int) (written, sql string) {
	var members, clauses []string
	d := pick(g, domains...)
	for range 1 + g.IntN(3) {
		if depth < 3 && g.IntN(4) == 0 {
			inner, not := pick(g, "and", "or"), pick(g, "", "", "not.")
			written, sql := g.group(inner, depth+1)
			members, clauses = append(members, not+inner+written), append(clauses, strings.TrimSuffix(not, ".")+sql)
			continue
		}
		if g.IntN(3) > 0 {
			d = pick(g, domains...)
		}
		written, sql := g.filter(d)
		if head, found := strings.CutSuffix(written, `a,"`); found {
			written = head + `"a,\""`
		}
		members, clauses = append(members, d.name+"."+written), append(clauses, sql)
	}
	return "(" + strings.Join(members, ",") + ")", "(" + strings.Join(clauses, " "+word+" ") + ")"
}

// query leans toward the columns of the key or of an index, in their order.
func (g generator) query(l cache.Layout, latest int) (written, sql string) {
	leaning := l.Key
	if g.IntN(3) > 0 {
		leaning = slices.Concat(pick(g, l.Indexes...).Columns, l.Key)
	}
	column := func(i int) domain {
		if i < len(leaning) && g.IntN(5) > 0 {
			return domains[leaning[i]]
		}
		return pick(g, domains...)
	}
	params, where, order := url.Values{}, []string{"load = " + strconv.Itoa(latest)}, []string{"load"}
	if g.IntN(5) == 0 {
		params.Set("snapshot", allSnapshots)
		where[0] = "true"
	}
	filtered := g.IntN(4)
	for i := range filtered {
		d := column(i - g.IntN(2)*min(i, 1))
		written, sql := g.filter(d)
		params.Add(d.name, written)
		where = append(where, sql)
	}
	if g.IntN(3) == 0 {
		written, sql := g.group("or", 1)
		params.Add("_or", written)
		where = append(where, sql)
	}
	var terms []string
	for i, first := 0, g.IntN(filtered+1); i < g.IntN(5); i++ {
		name, direction, nulls := column(first+i).name, pick(g, "asc", "desc"), pick(g, "last", "first")
		terms, order = append(terms, name+"."+direction+".nulls"+nulls), append(order, name+" "+direction+" NULLS "+nulls)
	}
	params.Set("order", strings.Join(terms, ","))
	for _, at := range l.Key {
		order = append(order, domains[at].name)
	}
	return params.Encode(), fmt.Sprintf("SELECT coalesce(string_agg(id::VARCHAR, ' ' ORDER BY %s), ''), count(*) FROM t WHERE %s",
		strings.Join(order, ", "), strings.Join(where, " AND "))
}

func load(t *testing.T, db *sql.DB, loads [][]string) {
	definitions, tuples := []string{"load INT"}, []string{}
	for _, d := range domains {
		definitions = append(definitions, d.name+" "+d.sqlType)
	}
	for i, lines := range loads {
		for _, line := range lines {
			tuples = append(tuples, strings.ReplaceAll(fmt.Sprintf("(%d,'%s')", i, strings.ReplaceAll(line, "|", "','")), "'NULL'", "NULL"))
		}
	}
	if _, err := db.Exec("CREATE OR REPLACE TABLE t (" + strings.Join(definitions, ",") + "); INSERT INTO t VALUES " + strings.Join(tuples, ",")); err != nil {
		t.Fatal(err)
	}
}

// idsInJSON follows the pages as a client would.
func idsInJSON(t *testing.T, s *Source, query string) string {
	var ids []string
	for cursor := ""; ; {
		q, err := s.Page(query + "&cursor=" + cursor)
		if err != nil {
			t.Fatalf("%s: %v", query, err)
		}
		body, _, err := q.AppendPage(t.Context(), nil, false)
		q.Close()
		var page struct {
			Data []struct{ ID int }
			Meta struct{ Next string }
		}
		if err != nil || json.Unmarshal(body, &page) != nil {
			t.Fatalf("%s: %v: %s", query, err, body)
		}
		for _, row := range page.Data {
			ids = append(ids, strconv.Itoa(row.ID))
		}
		if cursor = page.Meta.Next; cursor == "" || len(ids) > 10_000 {
			return strings.Join(ids, " ")
		}
	}
}

func TestRandomQueriesAgreeWithDuckDBWithAndWithoutIndexes(t *testing.T) {
	if testing.Short() {
		t.Skip("slow")
	}
	db, err := sql.Open("duckdb", "?threads=1")
	if err != nil {
		t.Fatal(err)
	}
	defer db.Close()
	tb := readtest.New(t, cache.Layout{})
	for seed := range uint64(30) {
		g := generator{rand.New(rand.NewPCG(seed, 0))}
		tb.Layout = g.layout()
		history := [][]string{g.change(tb, nil, pick(g, 5, 100, 1000))}
		history = append(history, g.change(tb, history[0], pick(g, 0, 30)))
		tb.Renew()
		plain := loads(tb, nil, history...)
		plainID := tb.ID
		plain.Open = func(n uint64) (*cache.Version, error) { return tb.Store.Version(plainID, n) }
		for range 3 {
			tb.Layout.Indexes = append(tb.Layout.Indexes, cache.Index{Columns: g.columns(3), Covering: g.IntN(3) > 0})
		}
		tb.Renew()
		sources := map[string]*Source{"plain": plain, "indexed": loads(tb, nil, history...)}
		load(t, db, history)

		for range 60 {
			query, statement := g.query(tb.Layout, len(history)-1)
			var want string
			var count int64
			if err := db.QueryRow(statement).Scan(&want, &count); err != nil {
				t.Fatalf("%s: %v", statement, err)
			}
			limit := "&limit=" + strconv.Itoa(1+g.IntN(3)+int(count)/pick(g, 1, 3, 20))
			for name, s := range sources {
				exported, _, err := readPage(t, s.Export, query+"&select=id")
				_, page, countErr := readPage(t, s.Page, query+limit+"&count=true")
				if paged := idsInJSON(t, s, query+limit); paged != want || strings.Join(exported, " ") != want || page.Count != count {
					t.Fatalf("seed %d, %s, key %v, indexes %v\n%s\n%s\nwant     %s\npaged    %s\nexported %v %v\ncounted %d, want %d %v",
						seed, name, tb.Layout.Key, tb.Layout.Indexes, query+limit, statement, want, paged, exported, err, page.Count, count, countErr)
				}
			}
		}
	}
}

// aggregate draws a request, and SQL that gives its rows as lines of CSV.
func (g generator) aggregate() (written, sql string) {
	groups := [][2]string{
		{"n", "n"}, {"b", "b"}, {"d", "d"}, {"day", "day"}, {"day.week()", "(day - (isodow(day) - 1)::INT)"},
		{"t.month()", "make_date(year(t), month(t), 1)"}, {"day.year()", "make_date(year(day), 1, 1)"},
	}
	functions := [][2]string{
		{"count()", "count(*)"}, {"s.count()", "count(s)"}, {"f.count_distinct()", "count(DISTINCT f)"}, {"n.sum()", "sum(n)"},
		{"d.sum()", "sum(d)"}, {"d.min()", "min(d)"}, {"day.max()", "max(day)"}, {"id.sum()", "sum(id)"},
	}
	var selected, outputs, cells, order []string
	grouped := g.IntN(3)
	for i := range grouped + 1 + g.IntN(2) {
		o, name := pick(g, functions...), "o"+strconv.Itoa(i)
		if i < grouped {
			o, order = pick(g, groups...), append(order, name+" NULLS LAST")
		}
		selected, outputs = append(selected, name+":"+o[0]), append(outputs, o[1]+" AS "+name)
		cells = append(cells, "coalesce("+name+"::VARCHAR, '')")
	}
	params, where := url.Values{"select": {strings.Join(selected, ",")}, "format": {"csv"}, "limit": {"10000"}}, []string{"true"}
	for range g.IntN(3) {
		d := pick(g, domains...)
		name := d.name
		written, sql := g.filter(d)
		if g.IntN(2) == 0 {
			name = "_or"
			written, sql = g.group("or", 1)
		}
		params.Add(name, written)
		where = append(where, sql)
	}
	first := "o" + strconv.Itoa(g.IntN(len(outputs)))
	direction, nulls := pick(g, "asc", "desc"), pick(g, "first", "last")
	params.Set("order", first+"."+direction+".nulls"+nulls)
	order = slices.Insert(order, 0, first+" "+direction+" NULLS "+nulls)
	return params.Encode(), fmt.Sprintf("SELECT coalesce(string_agg(concat_ws(',', %s) || chr(10), '' ORDER BY %s), '') FROM (SELECT %s FROM t WHERE %s GROUP BY ALL)",
		strings.Join(cells, ", "), strings.Join(order, ", "), strings.Join(outputs, ", "), strings.Join(where, " AND "))
}

func TestRandomAggregatesAgreeWithDuckDB(t *testing.T) {
	db, err := sql.Open("duckdb", "?threads=1")
	if err != nil {
		t.Fatal(err)
	}
	defer db.Close()
	tb := readtest.New(t, cache.Layout{})
	for seed := range uint64(3) {
		g := generator{rand.New(rand.NewPCG(seed, 1))}
		tb.Layout = g.layout()
		tb.Layout.Key = []int{idColumn}
		lines := g.change(tb, nil, 300)
		tb.Renew()
		s := loads(tb, nil, lines)
		load(t, db, [][]string{lines})
		for range 20 {
			query, statement := g.aggregate()
			var want string
			if err := db.QueryRow(statement).Scan(&want); err != nil {
				t.Fatalf("%s: %v", statement, err)
			}
			body, err := aggregate(t, s, query)
			if _, got, _ := strings.Cut(body, "\n"); got != want || err != nil {
				t.Fatalf("seed %d\n%s\n%s\nwant\n%sgot %v\n%s", seed, query, statement, want, err, got)
			}
		}
	}
}
