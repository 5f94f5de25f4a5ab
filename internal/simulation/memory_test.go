package simulation

import (
	"bytes"
	"cmp"
	"context"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"tideline/internal/engine"
	"tideline/internal/table"
)

// memory is an engine for the little SQL that the simulation writes and that
// Tideline puts in and around it. It knows only the text that it is sent, and
// panics at any that it cannot read.
type memory struct {
	table engine.Table
	// lastReading takes a repeated wall time for its second time round, as DuckDB does; Trino takes the first.
	lastReading bool
}

type relation struct {
	columns []table.Column
	rows    []table.Row
}

func (m memory) Describe(_ context.Context, q engine.Query) ([]table.Column, error) {
	return m.evaluate(q, nil).columns, nil
}

func (m memory) Run(ctx context.Context, q engine.Query, sink engine.Sink) (engine.Stats, error) {
	var rows []table.Row
	err := m.table.Rows(ctx, func(row table.Row) error { rows = append(rows, row); return nil })
	result := m.evaluate(q, rows)
	if err == nil {
		err = sink.Columns(result.columns)
	}
	for _, row := range result.rows {
		if err == nil {
			err = sink.Row(row)
		}
	}
	return engine.Stats{Known: true, Rows: int64(len(result.rows))}, err
}

func (memory) Estimate(context.Context, engine.Query) (engine.Estimate, error) {
	return engine.Estimate{}, nil
}

func (memory) Close() error { return nil }

var token = regexp.MustCompile(`'[^']*'|"[^"]*"|[<>]=|-?\w+|\S`)

func (m memory) evaluate(q engine.Query, rows []table.Row) relation {
	p := &parser{memory: m, clock: calendar{zone: q.Zone}, sql: q.SQL, rest: token.FindAllString(q.SQL, -1), rows: rows}
	result := p.query()
	p.expect("")
	return result
}

type parser struct {
	memory
	clock calendar
	sql   string
	rest  []string
	rows  []table.Row
}

func (p *parser) take() string {
	word := p.rest[0]
	p.rest = p.rest[1:]
	return strings.Trim(word, `'"`)
}

// accept takes the words if they come next. No words stand for the end.
func (p *parser) accept(phrase string) bool {
	words := strings.Fields(phrase)
	if len(p.rest) < len(words) || !slices.Equal(p.rest[:len(words)], words) {
		return false
	}
	p.rest = p.rest[len(words):]
	return phrase != "" || len(p.rest) == 0
}

func (p *parser) expect(phrase string) {
	if !p.accept(phrase) {
		panic("expected " + strconv.Quote(phrase) + " before " + strings.Join(p.rest, " ") + " in " + p.sql)
	}
}

// item is one of a select list.
type item struct{ function, column, name string }

func (p *parser) query() relation {
	p.expect("SELECT")
	var items []item
	for more := true; more; more = p.accept(",") {
		it := item{column: p.take()}
		if p.accept("(") {
			it.function, it.column = it.column, p.take()
			p.expect(")")
		}
		if it.name = it.function + it.column; p.accept("AS") {
			it.name = p.take()
		}
		items = append(items, it)
	}
	from := relation{p.table.Columns, slices.Clone(p.rows)}
	if !p.accept("FROM events") {
		p.expect("FROM (")
		from = p.query()
		p.expect(") AS tideline")
	}
	p.expect("WHERE")
	holds := p.condition(from.columns)
	from.rows = slices.DeleteFunc(from.rows, func(row table.Row) bool { return !holds(row) })
	grouped := p.accept("GROUP BY 1 , 2") || p.accept("GROUP BY 1")
	if p.accept("LIMIT 1") {
		from.rows = from.rows[:min(1, len(from.rows))]
	}
	if items[0].name == "*" {
		return from
	}
	return project(from, items, grouped)
}

// project computes the items for each row, or for each group of those that are not functions.
func project(from relation, items []item, grouped bool) (out relation) {
	positions := make([]int, len(items))
	for i, it := range items {
		column := table.Column{Name: it.name, Type: table.Type{Kind: table.Integer}}
		if positions[i] = table.Find(from.columns, it.column); positions[i] >= 0 {
			column.Type = from.columns[positions[i]].Type
		}
		out.columns = append(out.columns, column)
	}
	var results [][]table.Value
	groups := map[string]int{}
	for _, row := range from.rows {
		values, key := make([]table.Value, len(items)), table.Row{}
		for i, it := range items {
			if values[i] = table.AppendInt(nil, 1); positions[i] >= 0 {
				values[i] = row.At(positions[i])
			}
			if it.function == "" {
				key = key.Append(values[i])
			}
		}
		group, found := groups[string(key)]
		if !grouped || !found {
			groups[string(key)], results = len(results), append(results, values)
			continue
		}
		for i, it := range items {
			a, _ := results[group][i].Int()
			b, _ := values[i].Int()
			if it.function == "max" {
				results[group][i] = table.AppendInt(nil, max(a, b))
			} else if it.function != "" {
				results[group][i] = table.AppendInt(nil, a+b)
			}
		}
	}
	for _, values := range results {
		out.rows = append(out.rows, table.RowOf(values...))
	}
	return out
}

type predicate func(table.Row) bool

func (p *parser) condition(columns []table.Column) predicate {
	left := p.conjunction(columns)
	if !p.accept("OR") {
		return left
	}
	right := p.condition(columns)
	return func(row table.Row) bool { return left(row) || right(row) }
}

func (p *parser) conjunction(columns []table.Column) predicate {
	left := p.term(columns)
	if !p.accept("AND") {
		return left
	}
	right := p.conjunction(columns)
	return func(row table.Row) bool { return left(row) && right(row) }
}

func (p *parser) term(columns []table.Column) predicate {
	if p.accept("TRUE") {
		return func(table.Row) bool { return true }
	}
	if p.accept("(") {
		inner := p.condition(columns)
		p.expect(")")
		return inner
	}
	if p.accept("CAST (") {
		return p.membership(p.column(columns))
	}
	if p.accept("length (") {
		i := p.column(columns)
		p.expect(") >")
		longer := p.literal(table.Integer)
		return func(row table.Row) bool { return longer(table.AppendInt(nil, int64(len(row.At(i))))) > 0 }
	}
	i := p.column(columns)
	if p.accept("IS NULL") {
		return func(row table.Row) bool { return row.At(i) == nil }
	}
	kind := columns[i].Type.Kind
	if kind == table.Boolean {
		return func(row table.Row) bool { return row.At(i).Bool() }
	}
	orders := map[string][]int{"<": {-1}, "<=": {-1, 0}, "=": {0}, ">=": {0, 1}, ">": {1}}[p.take()]
	compare := p.literal(kind)
	return func(row table.Row) bool { return slices.Contains(orders, compare(row.At(i))) }
}

func (p *parser) column(columns []table.Column) int {
	i := table.Find(columns, p.take())
	if i < 0 {
		panic("no such column before " + strings.Join(p.rest, " ") + " in " + p.sql)
	}
	return i
}

// membership reads the rest of CAST(column AS VARCHAR) IN (…), for a column of text.
func (p *parser) membership(column int) predicate {
	p.expect("AS VARCHAR )")
	wanted := !p.accept("NOT")
	p.expect("IN (")
	var list []string
	for more := true; more; more = p.accept(",") {
		list = append(list, p.take())
	}
	p.expect(")")
	return func(row table.Row) bool { return slices.Contains(list, string(row.At(column))) == wanted }
}

// literal reads one, and gives how a value of the kind compares with it.
func (p *parser) literal(kind table.Kind) func(table.Value) int {
	switch kind {
	case table.Text:
		text := []byte(p.take())
		return func(v table.Value) int { return bytes.Compare(v, text) }
	case table.Integer:
		bound, err := strconv.ParseInt(p.take(), 10, 64)
		must(err)
		return func(v table.Value) int { n, _ := v.Int(); return cmp.Compare(n, bound) }
	default:
	}
	layout, zoned := time.DateOnly, p.accept("CAST (")
	if zoned {
		layout = time.DateTime + "-07:00"
	} else if !p.accept("DATE") {
		layout = time.DateTime
		p.expect("TIMESTAMP")
	}
	text := p.take()
	if !zoned {
		text = strings.TrimSuffix(text, "+00:00")
	}
	bound, err := time.Parse(layout, text)
	must(err)
	if zoned {
		p.expect("AS TIMESTAMP WITH TIME ZONE )")
	} else if kind == table.TimestampTZ {
		bound = p.reading(bound)
	}
	return func(v table.Value) int {
		seconds, _ := v.Int()
		if kind == table.Date {
			seconds *= 24 * 60 * 60
		}
		t := time.Unix(seconds, 0).UTC()
		if zoned && kind != table.TimestampTZ {
			t = p.reading(t)
		}
		return t.Compare(bound)
	}
}

func (p *parser) reading(wall time.Time) time.Time {
	first, last := p.clock.readings(wall)
	if p.lastReading {
		return last
	}
	return first
}
