package read

import (
	"bytes"
	"math"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"

	"tideline/internal/fault"
	"tideline/internal/table"
)

var opposites = [...]Operator{Eq: Neq, Neq: Eq, Gt: Lte, Gte: Lt, Lt: Gte, Lte: Gt, And: Or, Or: And}

// A filter is a Condition with its column found and its values parsed. As in SQL,
// NULL passes no test but Is.
type filter struct {
	column  int // groupColumn for And and Or
	typ     table.Type
	op      Operator
	negated bool // only for In, Like, ILike and Is; the others have opposites
	// values has one value, or In's list in order, or the pieces between Like's stars.
	values []table.Value
	group  []filter
	// ofRowFilter marks a rule of the row filter.
	ofRowFilter bool
}

// groupColumn sorts groups after the filters on single columns.
const groupColumn = math.MaxInt

// matchRow tests a row of the view.
func (f *filter) matchRow(row table.Row) bool {
	if f.column != groupColumn {
		return f.match(row.At(f.column))
	}
	decisive := f.op == Or
	for i := range f.group {
		if f.group[i].matchRow(row) == decisive {
			return decisive
		}
	}
	return !decisive
}

// match tests a value of the filter's column.
func (f *filter) match(v table.Value) bool {
	switch {
	case f.op == Is:
		return table.Identical(v, f.values[0]) != f.negated
	case v == nil:
		return f.negated && len(f.values) == 0 // as in SQL, NULL passes NOT IN ()
	case f.op == Like:
		return matchPattern(f.values, v) != f.negated
	case f.op == ILike:
		var buffer [128]byte
		return matchPattern(f.values, appendLower(buffer[:0], v)) != f.negated
	case f.op == In:
		_, found := slices.BinarySearchFunc(f.values, v, f.compare)
		return found != f.negated
	}
	switch c := f.compare(v, f.values[0]); f.op {
	case Eq:
		return c == 0
	case Neq:
		return c != 0
	case Gt:
		return c > 0
	case Gte:
		return c >= 0
	case Lt:
		return c < 0
	default:
		return c <= 0
	}
}

func (f *filter) compare(a, b table.Value) int { return table.Compare(f.typ, a, b) }

// matchPattern matches each piece at its first occurrence, so it never backtracks.
func matchPattern(pieces []table.Value, text []byte) bool {
	text, ok := bytes.CutPrefix(text, pieces[0])
	if !ok || len(pieces) == 1 {
		return ok && len(text) == 0
	}
	for _, piece := range pieces[1 : len(pieces)-1] {
		if _, text, ok = bytes.Cut(text, piece); !ok {
			return false
		}
	}
	return bytes.HasSuffix(text, pieces[len(pieces)-1])
}

// appendLower lowers each letter by itself, as DuckDB's ILIKE does.
func appendLower(dst, text []byte) []byte {
	for len(text) > 0 {
		r, size := utf8.DecodeRune(text)
		dst, text = utf8.AppendRune(dst, unicode.ToLower(r)), text[size:]
	}
	return dst
}

// countTests is how many columns the filters test, counting repeats.
func countTests(filters []filter) int {
	n := 0
	for i := range filters {
		n += max(1, countTests(filters[i].group))
	}
	return n
}

// addFilters compiles conditions that a row must all pass.
func (q *Query) addFilters(where []Condition) error {
	for _, c := range where {
		f, err := q.compileCondition(c, 0)
		if err != nil {
			return err
		}
		q.filters = appendFlattened(q.filters, And, f)
	}
	if countTests(q.filters) > maxConditions {
		return tooManyConditions("_or")
	}
	return nil
}

// appendFlattened adds f to a group of the operator op. A group of the same kind
// adds its members, which lets an index serve the conditions of an and(...).
func appendFlattened(group []filter, op Operator, f filter) []filter {
	if f.op == op {
		return append(group, f.group...)
	}
	return append(group, f)
}

func (q *Query) compileCondition(c Condition, depth int) (filter, error) {
	if c.Op != And && c.Op != Or {
		at, err := q.schema().find(c.Column, c.Column)
		if err != nil {
			return filter{}, err
		}
		return q.compileTest(at, c)
	}
	if depth == MaxNesting {
		return filter{}, tooDeep("_or")
	}
	// De Morgan's laws hold with NULLs too, so a negation moves down to the tests.
	f := filter{column: groupColumn, op: c.Op}
	if c.Not {
		f.op = opposites[c.Op]
	}
	for _, member := range c.Group {
		member.Not = member.Not != c.Not
		compiled, err := q.compileCondition(member, depth+1)
		if err != nil {
			return f, err
		}
		f.group = appendFlattened(f.group, f.op, compiled)
	}
	return f.simplified(), nil
}

// simplified turns a group into a test of one column where it can, since an index
// can serve only that: or(a.eq.1,a.eq.2) becomes a=in.(1,2).
func (f filter) simplified() filter {
	if len(f.group) == 1 {
		return f.group[0]
	}
	if f.op != Or || len(f.group) == 0 {
		return f
	}
	list := filter{column: f.group[0].column, typ: f.group[0].typ, op: In}
	for _, member := range f.group {
		if member.column != list.column || member.negated || (member.op != Eq && member.op != In) {
			return f
		}
		list.values = append(list.values, member.values...)
	}
	list.sortValues()
	return list
}

func (f *filter) sortValues() {
	slices.SortFunc(f.values, f.compare)
	f.values = slices.CompactFunc(f.values, func(a, b table.Value) bool { return f.compare(a, b) == 0 })
}

// compileTest compiles a condition on the column at that position.
func (q *Query) compileTest(at int, c Condition) (f filter, err error) {
	column := q.view.columns[at]
	f = filter{column: at, typ: column.Type, op: c.Op, negated: c.Not}
	switch {
	case c.Op == In && len(c.Values) > maxInValues:
		return f, listTooLong(column)
	case c.Op != In && len(c.Values) != 1:
		return f, badValue(column, "the filter on %q has %d values", column.Name, len(c.Values)).WithHint("Give one, or use in.")
	case c.Op == Like || c.Op == ILike:
		f.values, err = parsePattern(column, c.Values[0], c.Op == ILike)
		return f, err
	case c.Op == Is:
		f.values, err = parseIs(column, c.Values[0])
		return f, err
	case c.Op != In && c.Not:
		f.op, f.negated = opposites[c.Op], false
	}
	f.values = make([]table.Value, len(c.Values))
	for i, text := range c.Values {
		if f.values[i], err = q.parseValue(column, text); err != nil {
			return f, err
		}
	}
	if len(f.values) > 1 {
		f.sortValues()
	}
	return f, nil
}

func (q *Query) parseValue(column table.Column, text string) (table.Value, error) {
	v, err := q.source.Style.Parse(column.Type, text, q.source.Zone)
	if err == nil {
		return v, nil
	}
	bad := badValue(column, "%q is not a value of the %s column %q", short(text), column.Type.Kind, column.Name).
		WithHint("Give %s.", strings.TrimPrefix(err.Error(), "expected "))
	if strings.EqualFold(text, "null") {
		bad.Hint += " To find NULLs, filter with is.null."
	}
	return nil, bad
}

func badValue(column table.Column, message string, args ...any) *fault.Error {
	return fault.New(fault.BadValue, message, args...).WithField(column.Name)
}

func listTooLong(column table.Column) error {
	return fault.New(fault.TooLarge, "the in list on %q has more than 1,000 values", column.Name).
		WithField(column.Name).WithHint("Split it over several requests.")
}

func parseIs(column table.Column, word string) ([]table.Value, error) {
	isTrue := strings.EqualFold(word, "true")
	switch {
	case strings.EqualFold(word, "null"):
		return []table.Value{nil}, nil
	case column.Type.Kind == table.Boolean && (isTrue || strings.EqualFold(word, "false")):
		return []table.Value{table.AppendBool(nil, isTrue)}, nil
	}
	return nil, badValue(column, "is.%s is not a filter on %q", short(word), column.Name).WithHint("Write is.null or not.is.null, or compare with eq.")
}

// heldAsText reports whether a kind's values are stored as the text that replies show.
func heldAsText(kind table.Kind) bool {
	switch kind {
	case table.Text, table.UUID, table.JSON, table.TimeTZ, table.Interval, table.Unknown:
		return true
	}
	return false
}

// parsePattern splits a pattern at each star that has no backslash before it.
func parsePattern(column table.Column, pattern string, anyCase bool) ([]table.Value, error) {
	if !heldAsText(column.Type.Kind) {
		return nil, badValue(column, "like and ilike need text, and %q is of type %s", column.Name, column.Type.Kind).WithHint("Give a range with gte and lt.")
	}
	if anyCase {
		pattern = string(appendLower(nil, []byte(pattern)))
	}
	pieces := []table.Value{{}}
	for i := 0; i < len(pattern); i++ {
		last := len(pieces) - 1
		if pattern[i] == '*' {
			if last == 0 || len(pieces[last]) > 0 {
				pieces = append(pieces, table.Value{})
			}
			continue
		}
		if pattern[i] == '\\' && i+1 < len(pattern) && (pattern[i+1] == '*' || pattern[i+1] == '\\') {
			i++
		}
		pieces[last] = append(pieces[last], pattern[i])
	}
	return pieces, nil
}
