package templates

import (
	"bytes"
	"cmp"
	"encoding/json"
	"fmt"
	"reflect"
	"slices"
	"strconv"
	"text/template"
	"time"
)

// Vars are a definition's variables. Each value is one that JSON can hold, with
// numbers as json.Number so that no digit is lost.
type Vars map[string]any

// UnmarshalJSON keeps numbers as they are written.
func (v *Vars) UnmarshalJSON(data []byte) error {
	decoder := json.NewDecoder(bytes.NewReader(data))
	decoder.UseNumber()
	return decoder.Decode((*map[string]any)(v))
}

// forTemplate gives a deep copy, which a template is free to change.
func (v Vars) forTemplate() dict {
	copied := make(dict, len(v))
	for name, value := range v {
		copied[name] = copyValue(value)
	}
	return copied
}

func copyValue(value any) any {
	switch v := value.(type) {
	case dict:
		return Vars(v).forTemplate()
	case []any:
		list := make([]any, len(v))
		for i := range v {
			list[i] = copyValue(v[i])
		}
		return list
	case []string:
		return slices.Clone(v)
	case json.Number:
		if n, err := strconv.Atoi(string(v)); err == nil {
			return n
		}
		return number(v)
	}
	return value
}

// number is a variable that is no int. It is written with the digits that it
// was given, since 100.0 and 100 divide differently in SQL.
type number string

func (n number) float() float64 {
	f, _ := strconv.ParseFloat(string(n), 64) // too large is infinite
	return f
}

// Format lets printf treat it as a float when asked to.
func (n number) Format(state fmt.State, verb rune) {
	switch verb {
	case 'e', 'E', 'f', 'F', 'g', 'G':
		fmt.Fprintf(state, fmt.FormatString(state, verb), n.float())
	case 'd':
		fmt.Fprintf(state, fmt.FormatString(state, 's'), string(n))
	default:
		fmt.Fprintf(state, fmt.FormatString(state, verb), string(n))
	}
}

// MarshalJSON lets toJson write it as a number.
func (n number) MarshalJSON() ([]byte, error) { return []byte(n), nil }

// comparisons replace Go's own, which would compare a number as text and
// refuse to compare 1 with 1.5.
var comparisons = template.FuncMap{
	"eq": func(a, b any, more ...any) (bool, error) {
		for _, other := range append([]any{b}, more...) {
			if same, err := equal(a, other); same || err != nil {
				return same, err
			}
		}
		return false, nil
	},
	"ne": func(a, b any) (bool, error) { same, err := equal(a, b); return !same, err },
	"lt": func(a, b any) (bool, error) { order, err := compare(a, b); return order < 0, err },
	"le": func(a, b any) (bool, error) { order, err := compare(a, b); return order <= 0, err },
	"gt": func(a, b any) (bool, error) { order, err := compare(a, b); return order > 0, err },
	"ge": func(a, b any) (bool, error) { order, err := compare(a, b); return order >= 0, err },
}

func equal(a, b any) (bool, error) {
	_, isBool := a.(bool)
	if _, alsoBool := b.(bool); a == nil || b == nil || isBool && alsoBool {
		return a == b, nil
	}
	order, err := compare(a, b)
	return order == 0, err
}

func compare(a, b any) (int, error) {
	if x, y := reflect.ValueOf(a), reflect.ValueOf(b); x.CanInt() && y.CanInt() {
		return cmp.Compare(x.Int(), y.Int()), nil
	}
	x, isNumber := floatOf(a)
	if y, ok := floatOf(b); ok && isNumber {
		return cmp.Compare(x, y), nil
	}
	switch x := a.(type) {
	case string:
		if y, ok := b.(string); ok {
			return cmp.Compare(x, y), nil
		}
	case time.Time:
		if y, ok := b.(time.Time); ok {
			return x.Compare(y), nil
		}
	}
	return 0, fmt.Errorf("cannot compare %s with %s", kindOf(a), kindOf(b))
}

func floatOf(value any) (float64, bool) {
	if n, ok := value.(number); ok {
		return n.float(), true
	}
	switch v := reflect.ValueOf(value); {
	case v.CanInt():
		return float64(v.Int()), true
	case v.CanUint():
		return float64(v.Uint()), true
	case v.CanFloat():
		return v.Float(), true
	}
	return 0, false
}

// kindOf names a value's type for an error.
func kindOf(value any) string {
	if _, ok := floatOf(value); ok {
		return "a number"
	}
	switch reflect.ValueOf(value).Kind() {
	case reflect.Invalid:
		return "nothing"
	case reflect.String:
		return "text"
	case reflect.Slice:
		return "a list"
	case reflect.Map:
		return "a map"
	}
	return fmt.Sprintf("a %T", value)
}
