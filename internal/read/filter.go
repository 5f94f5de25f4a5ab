package read

import (
	"bytes"
	"encoding/json"
	"slices"
	"strings"
	"time"

	"tideline/internal/fault"
	"tideline/internal/table"
)

type operator uint8

const (
	opEq operator = iota
	opNeq
	opGt
	opGte
	opLt
	opLte
	opIn
	opLike
	opIs
)

var (
	operators = map[string]operator{
		"eq": opEq, "neq": opNeq, "gt": opGt, "gte": opGte, "lt": opLt, "lte": opLte, "in": opIn, "like": opLike, "is": opIs,
	}
	opposites = [...]operator{opEq: opNeq, opNeq: opEq, opGt: opLte, opGte: opLt, opLt: opGte, opLte: opGt}
)

// A filter is a condition on one column. As in SQL, NULL passes none but "is".
type filter struct {
	column  int
	typ     table.Type
	op      operator
	negated bool // only for in, like and is; the others have opposites
	// values has one value, or in's list in order, or the pieces between like's stars.
	values []table.Value
}

func (f *filter) match(v table.Value) bool {
	switch {
	case f.op == opIs:
		return table.Identical(v, f.values[0]) != f.negated
	case v == nil:
		return f.negated && len(f.values) == 0 // even NULL is not in an empty list
	case f.op == opLike:
		return matchPattern(f.values, v) != f.negated
	case f.op == opIn:
		_, found := slices.BinarySearchFunc(f.values, v, f.compare)
		return found != f.negated
	}
	switch c := f.compare(v, f.values[0]); f.op {
	case opEq:
		return c == 0
	case opNeq:
		return c != 0
	case opGt:
		return c > 0
	case opGte:
		return c >= 0
	case opLt:
		return c < 0
	default:
		return c <= 0
	}
}

func (f *filter) compare(a, b table.Value) int { return table.Compare(f.typ, a, b) }

// matchPattern takes each piece at its first place, so it never has to go back.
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

// A reader turns the text of a request into values of one column.
type reader struct {
	column table.Column
	style  table.Style
	zone   *time.Location
}

func (r reader) value(text string) (table.Value, error) {
	v, err := r.style.Parse(r.column.Type, text, r.zone)
	if err == nil {
		return v, nil
	}
	bad := r.bad("%q is not a value of the %s column %q", short(text), r.column.Type.Kind, r.column.Name).
		WithHint("Give %s.", strings.TrimPrefix(err.Error(), "expected "))
	if strings.EqualFold(text, "null") {
		bad.Hint += " To find NULLs, filter with is.null."
	}
	return nil, bad
}

func (r reader) bad(message string, args ...any) *fault.Error {
	return fault.New(fault.BadValue, message, args...).WithField(r.column.Name)
}

func (r reader) filter(position int, text string) (filter, error) {
	rest, negated := strings.CutPrefix(text, "not.")
	word, operand, dotted := strings.Cut(rest, ".")
	op, known := operators[word]
	if !known || !dotted {
		name := FilterParameter(r.column.Name)
		return filter{}, badParameter(r.column.Name, "the filter %s=%s does not begin with an operator", name, short(text)).
			WithHint("Write %s=eq.VALUE. The operators are eq, neq, gt, gte, lt, lte, in, like and is, and not. may come before any.", name)
	}
	f := filter{column: position, typ: r.column.Type, op: op, negated: negated}
	var err error
	switch op {
	case opIn:
		f.values, err = r.list(operand)
		slices.SortFunc(f.values, f.compare)
		f.values = slices.CompactFunc(f.values, func(a, b table.Value) bool { return f.compare(a, b) == 0 })
	case opLike:
		f.values, err = r.pattern(operand)
	case opIs:
		f.values = []table.Value{nil}
		if truth := strings.EqualFold(operand, "true"); f.typ.Kind == table.Boolean && (truth || strings.EqualFold(operand, "false")) {
			f.values[0] = table.AppendBool(nil, truth)
		} else if !strings.EqualFold(operand, "null") {
			err = r.bad("is.%s is not a filter on %q", short(operand), r.column.Name).WithHint("Write is.null or not.is.null, or compare with eq.")
		}
	default:
		if f.values = make([]table.Value, 1); negated {
			f.op, f.negated = opposites[op], false
		}
		f.values[0], err = r.value(operand)
	}
	return f, err
}

func (r reader) list(operand string) ([]table.Value, error) {
	malformed := func() error {
		return r.bad("in.%s on %q is not a list", short(operand), r.column.Name).
			WithHint(`Write in.(a,b,"c,d"). Within quotes, a quote is \" and a backslash is \\.`)
	}
	list, opened := strings.CutPrefix(operand, "(")
	list, closed := strings.CutSuffix(list, ")")
	if !opened || !closed {
		return nil, malformed()
	}
	var values []table.Value
	for more := list != ""; more; {
		if len(values) == maxInValues {
			return nil, fault.New(fault.TooLarge, "the in list on %q has more than 1,000 values", r.column.Name).
				WithField(r.column.Name).WithHint("Split it over several requests.")
		}
		var next item
		if len(r.column.Type.Fields) > 0 && !strings.HasPrefix(list, `"`) {
			next.text, list, more, closed = nextJSON(list)
		} else {
			next, list, more, closed = nextItem(list)
		}
		if !closed || next.tail != "" {
			return nil, malformed()
		}
		if kind := r.column.Type.Kind; !next.quoted && kind != table.Text && kind != table.Binary {
			next.text = strings.TrimSpace(next.text)
		}
		v, err := r.value(next.text)
		if err != nil {
			return nil, err
		}
		values = append(values, v)
	}
	return values, nil
}

// nextJSON is nextItem for an array, map or row, whose commas are its own.
func nextJSON(list string) (first, rest string, more, closed bool) {
	decoder := json.NewDecoder(strings.NewReader(list))
	var raw json.RawMessage
	if decoder.Decode(&raw) != nil {
		return "", "", false, false
	}
	tail, rest, more := strings.Cut(list[decoder.InputOffset():], ",")
	return string(raw), rest, more, strings.TrimSpace(tail) == ""
}

// pattern splits at each star that has no backslash before it.
func (r reader) pattern(operand string) ([]table.Value, error) {
	switch r.column.Type.Kind {
	case table.Text, table.UUID, table.JSON, table.TimeTZ, table.Interval, table.Unknown:
	default:
		return nil, r.bad("like needs text, and %q is of type %s", r.column.Name, r.column.Type.Kind).WithHint("Give a range with gte and lt.")
	}
	pieces := []table.Value{{}}
	for i := 0; i < len(operand); i++ {
		last := len(pieces) - 1
		if operand[i] == '*' {
			if last == 0 || len(pieces[last]) > 0 {
				pieces = append(pieces, table.Value{})
			}
			continue
		}
		if operand[i] == '\\' && i+1 < len(operand) && (operand[i+1] == '*' || operand[i+1] == '\\') {
			i++
		}
		pieces[last] = append(pieces[last], operand[i])
	}
	return pieces, nil
}
