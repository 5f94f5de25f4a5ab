package simulation

import (
	"cmp"
	"context"
	"maps"
	"math"
	"math/rand/v2"
	"regexp"
	"slices"
	"strings"
	"time"

	"tideline/internal/engine"
	"tideline/internal/table"
)

// The histories of shapes draw the SQL itself. Each shape is real SQL, and a Go
// function that computes the same. Days are counted from 1970.

// fact is a row of the table facts(id, k, day, ref, n).
type fact struct{ id, k, day, ref, n int64 }

// answer is a row of a shape's result, whose columns are k, day and n.
type answer struct {
	day, n int64
	null   bool // n is NULL
}

type answers map[int64]answer

// How the facts of a shape relate to those of other days.
const (
	unrelated = iota
	referring // ref is the id of a fact up to maxReach days older
	lasting   // a key goes on for up to maxReach days
	recurring // a key comes back after any time
	summed    // every n counts for later days
)

const maxReach = 7

type shape struct {
	name string
	// sql has W for the window on day, and W(x) for that on x.day.
	sql      string
	compute  func([]fact) answers
	relation int
	// dependent says that the SQL depends on its window, and curable that a margin mends it.
	dependent, curable bool
	untimed, moves     bool
	extra              string // more of the definition
}

// The key of a row for each day and group.
func dayKey(day, group int64) int64 { return day*100 + group }

func each(row func(fact) (int64, answer)) func([]fact) answers {
	return func(facts []fact) answers {
		out := answers{}
		for _, f := range facts {
			k, a := row(f)
			out[k] = a
		}
		return out
	}
}

// fold combines the facts of each key, in the order of day and id.
func fold(key func(fact) int64, combine func(answer, fact) answer) func([]fact) answers {
	return func(facts []fact) answers {
		out := answers{}
		for _, f := range facts {
			if a, seen := out[key(f)]; seen {
				out[key(f)] = combine(a, f)
			} else {
				out[key(f)] = answer{day: f.day, n: f.n}
			}
		}
		return out
	}
}

func byKey(f fact) int64              { return f.k }
func add(a answer, f fact) answer     { return answer{day: a.day, n: a.n + f.n} }
func replace(_ answer, f fact) answer { return answer{day: f.day, n: f.n} }

var (
	asTheyAre = each(func(f fact) (int64, answer) { return f.id, answer{day: f.day, n: f.n} })
	byDay     = fold(func(f fact) int64 { return dayKey(f.day, 0) }, add)
)

func join(inner bool) func([]fact) answers {
	return func(facts []fact) answers {
		others, out := asTheyAre(facts), answers{}
		for _, f := range facts {
			if other, found := others[f.ref]; found || !inner {
				out[f.id] = answer{day: f.day, n: other.n, null: !found}
			}
		}
		return out
	}
}

func trailing(days int64) func([]fact) answers {
	return func(facts []fact) answers {
		daily, out := byDay(facts), answers{}
		for k, a := range daily {
			sum := answer{day: a.day}
			for _, b := range daily {
				if b.day <= a.day && a.day-b.day <= days {
					sum.n += b.n
				}
			}
			out[k] = sum
		}
		return out
	}
}

func topTwo(facts []fact) answers {
	out, taken := answers{}, map[int64]int{}
	for _, f := range slices.SortedFunc(slices.Values(facts), func(a, b fact) int { return cmp.Or(cmp.Compare(b.n, a.n), cmp.Compare(a.id, b.id)) }) {
		if taken[f.day]++; taken[f.day] <= 2 {
			out[f.id] = answer{day: f.day, n: f.n}
		}
	}
	return out
}

const (
	dayNumber = "(day - DATE '1970-01-01') * 100"
	sum       = "CAST(sum(n) AS BIGINT)"
)

var shapes = []shape{
	{name: "rows that move", sql: "SELECT id AS k, day, n FROM facts WHERE W", compute: asTheyAre, moves: true},
	{name: "bookings", sql: "SELECT id AS k, day, n FROM facts WHERE W", compute: asTheyAre, moves: true, extra: "lookahead: all\n"},
	{name: "daily totals", sql: "SELECT " + dayNumber + " AS k, day, " + sum + " AS n FROM facts WHERE W GROUP BY day", compute: byDay, extra: "primary_key: [k, day]\n"},
	{name: "top two a day", compute: topTwo,
		sql: "SELECT k, day, n FROM (SELECT id AS k, day, n, row_number() OVER (PARTITION BY day ORDER BY n DESC, id) AS place FROM facts WHERE W) WHERE place <= 2"},
	{name: "latest state", relation: recurring, compute: fold(byKey, replace),
		sql: "SELECT k, max(day) AS day, max_by(n, (day, id)) AS n FROM facts WHERE W GROUP BY k"},
	{name: "latest state by rank", relation: recurring, compute: fold(byKey, replace),
		sql: "SELECT k, day, n FROM (SELECT *, row_number() OVER (PARTITION BY k ORDER BY day DESC, id DESC) AS place FROM facts WHERE W) WHERE place = 1"},
	{name: "a dimension", compute: each(func(f fact) (int64, answer) { return f.id, answer{day: f.day, n: f.n * (1 + f.id%2)} }),
		sql: "SELECT id AS k, day, n * rate AS n FROM facts JOIN (VALUES (0, 1), (1, 2)) rates(odd, rate) ON odd = id % 2 WHERE W"},

	{name: "a join", dependent: true, curable: true, relation: referring, compute: join(false),
		sql: "SELECT p.id AS k, p.day, o.n FROM facts p LEFT JOIN facts o ON o.id = p.ref AND W(o) WHERE W(p)"},
	{name: "an inner join", dependent: true, curable: true, relation: referring, compute: join(true),
		sql: "SELECT p.id AS k, p.day, o.n FROM facts p JOIN facts o ON o.id = p.ref AND W(o) WHERE W(p)"},
	{name: "sessions", dependent: true, curable: true, relation: lasting, compute: fold(byKey, add),
		sql: "SELECT k, min(day) AS day, " + sum + " AS n FROM facts WHERE W(facts) GROUP BY k"},
	{name: "a moving total", dependent: true, curable: true, relation: summed, compute: trailing(maxReach - 1), extra: "primary_key: [k, day]\n",
		sql: "SELECT " + dayNumber + " AS k, day, CAST(sum(sum(n)) OVER (ORDER BY day RANGE INTERVAL 6 DAY PRECEDING) AS BIGINT) AS n FROM facts WHERE W GROUP BY day"},
	{name: "a running total", dependent: true, relation: summed, compute: trailing(math.MaxInt32), extra: "primary_key: [k, day]\n",
		sql: "SELECT " + dayNumber + " AS k, day, CAST(sum(sum(n)) OVER (ORDER BY day) AS BIGINT) AS n FROM facts WHERE W GROUP BY day"},
	{name: "a lifetime total", dependent: true, relation: recurring, compute: fold(byKey, func(a answer, f fact) answer { return answer{day: f.day, n: a.n + f.n} }),
		sql: "SELECT k, max(day) AS day, " + sum + " AS n FROM facts WHERE W(facts) GROUP BY k"},
	{name: "a total with no period", dependent: true, untimed: true, relation: recurring,
		compute: func(facts []fact) answers {
			out := answers{}
			for _, f := range facts {
				out[f.k] = answer{n: out[f.k].n + f.n}
			}
			return out
		},
		sql: "SELECT k, DATE '1970-01-01' AS day, " + sum + " AS n FROM facts WHERE W(facts) GROUP BY k"},
	{name: "the first row of each key", dependent: true, relation: recurring, compute: fold(byKey, func(a answer, _ fact) answer { return a }),
		sql: "SELECT k, day, n FROM (SELECT *, row_number() OVER (PARTITION BY k ORDER BY day, id) AS place FROM facts WHERE W) WHERE place = 1"},
}

func shapeNamed(name string) shape {
	return shapes[slices.IndexFunc(shapes, func(s shape) bool { return s.name == name })]
}

var windowMark = regexp.MustCompile(`\bW\b(?:\((\w+)\))?`)

func (s shape) template() string {
	return strings.ReplaceAll(windowMark.ReplaceAllString(s.sql, `{{ window "$1.day" }}`), `".day"`, `"day"`)
}

// warehouse is the source of one history, and an engine for its one shape. It
// reads the windows out of the SQL that it is sent.
type warehouse struct {
	shape
	random *rand.Rand
	facts  []fact // by day and id
	lastID int64
	// related says that new facts may bear on those of other days.
	related bool
	// prunes says that a query costs only the facts in its window.
	prunes bool
	// writing, if set, is called before each query. noisy makes n differ from query to query.
	writing func()
	noisy   bool
}

func dateOf(day int64) time.Time { return time.Unix(day*24*60*60, 0).UTC() }

// insert adds a fact on that day.
func (w *warehouse) insert(day int64) {
	w.lastID++
	r, f := w.random, fact{id: w.lastID, k: w.lastID, day: day, ref: w.lastID, n: 1 + w.random.Int64N(9)}
	reach := map[int]int64{referring: maxReach, lasting: maxReach / 2, recurring: math.MaxInt32}[w.relation]
	var near []fact
	for _, other := range w.facts {
		// Only a key's first fact is continued, so that no session outlasts the margin.
		if other.day <= day && day-other.day <= reach && (w.related || other.day == day) && (w.relation != lasting || other.id == other.k) {
			near = append(near, other)
		}
	}
	switch {
	case w.relation == summed && !w.related:
		f.n = 0
	case reach > 0 && len(near) > 0 && oneIn(r, 2):
		other := pick(r, near...)
		f.k, f.ref = other.k, other.id
	}
	w.facts = append(w.facts, f)
	w.sort()
}

func (w *warehouse) sort() {
	slices.SortFunc(w.facts, func(a, b fact) int { return cmp.Or(cmp.Compare(a.day, b.day), cmp.Compare(a.id, b.id)) })
}

// revise edits, deletes or moves a fact of the days from one to another, or adds one there.
func (w *warehouse) revise(from, to int64) {
	r := w.random
	day := from + r.Int64N(to-from+1)
	i := slices.IndexFunc(w.facts, func(f fact) bool { return f.day == day })
	switch draw := r.IntN(6); {
	case i < 0 || draw > 2 || w.relation == summed && !w.related:
		w.insert(day)
	case draw == 0 && w.relation != recurring: // to erase a key's latest entry is beyond the guarantee
		w.facts = slices.Delete(w.facts, i, i+1)
	case draw == 1 && w.moves:
		w.facts[i].day = from + r.Int64N(to-from+1)
		w.sort()
	default:
		w.facts[i].n = 1 + r.Int64N(9)
	}
}

var bounds = regexp.MustCompile(`\((?:[\w.]+ >= DATE '([\d-]+)')?(?: AND )?(?:[\w.]+ < DATE '([\d-]+)')?\)|\(TRUE\)`)

// read gives the facts in the windows of a query.
func (w *warehouse) read(sql string) []fact {
	windows := map[[2]int64]bool{}
	for _, match := range bounds.FindAllStringSubmatch(sql, -1) {
		window := [2]int64{math.MinInt64, math.MaxInt64}
		for i, text := range match[1:] {
			if t, err := time.Parse(time.DateOnly, text); err == nil {
				window[i] = t.Unix() / (24 * 60 * 60)
			}
		}
		if match[0] != "()" {
			windows[window] = true
		}
	}
	list := slices.Collect(maps.Keys(windows))
	return slices.DeleteFunc(slices.Clone(w.facts), func(f fact) bool {
		return !slices.ContainsFunc(list, func(window [2]int64) bool { return window[0] <= f.day && f.day < window[1] })
	})
}

var (
	integerType   = table.Type{Kind: table.Integer}
	dateType      = table.Type{Kind: table.Date}
	answerColumns = []table.Column{{Name: "k", Type: integerType}, {Name: "day", Type: dateType}, {Name: "n", Type: integerType}}
)

func (w *warehouse) Describe(context.Context, engine.Query) ([]table.Column, error) {
	return answerColumns, nil
}

func (w *warehouse) Run(_ context.Context, q engine.Query, sink engine.Sink) (engine.Stats, error) {
	if w.writing != nil {
		w.writing()
	}
	facts := w.read(q.SQL)
	stats := engine.Stats{Known: true, Rows: int64(len(w.facts))}
	if w.prunes {
		stats.Rows = int64(len(facts))
	}
	err := sink.Columns(answerColumns)
	result := w.compute(facts)
	for _, k := range slices.Sorted(maps.Keys(result)) {
		a := result[k]
		if w.noisy {
			a.n += w.random.Int64N(1000)
		}
		n := table.AppendInt(nil, a.n)
		if a.null {
			n = nil
		}
		if err == nil {
			err = sink.Row(table.RowOf(table.AppendInt(nil, k), table.AppendDate(nil, dateOf(a.day)), n))
		}
	}
	return stats, err
}

func (w *warehouse) Estimate(context.Context, engine.Query) (engine.Estimate, error) {
	return engine.Estimate{}, nil
}

func (w *warehouse) Close() error { return nil }

// table offers the facts to a real engine.
func (w *warehouse) table() engine.Table {
	columns := []table.Column{{Name: "id", Type: integerType}, answerColumns[0], answerColumns[1], {Name: "ref", Type: integerType}, answerColumns[2]}
	return engine.Table{Name: "facts", Columns: columns, Rows: func(_ context.Context, yield func(table.Row) error) error {
		for _, f := range w.facts {
			row := table.RowOf(table.AppendInt(nil, f.id), table.AppendInt(nil, f.k), table.AppendDate(nil, dateOf(f.day)), table.AppendInt(nil, f.ref), table.AppendInt(nil, f.n))
			if err := yield(row); err != nil {
				return err
			}
		}
		return nil
	}}
}
