package queries

import (
	"bytes"
	"encoding/json"
	"errors"
	"maps"
	"slices"
	"time"

	"tideline/internal/fault"
	"tideline/internal/table"
)

// BindJSON reads the values of SQL that declares no parameters, where used are
// the names that the SQL has. A value's type is that of its JSON, or is stated
// as {"type": "date", "value": "2026-01-31"}. Errors are those of Bind.
func BindJSON(used []string, given map[string]json.RawMessage) ([]Argument, error) {
	for _, name := range slices.Sorted(maps.Keys(given)) {
		if !slices.Contains(used, name) {
			hint := `Remove it, or write {{ param "name" }} in the SQL.`
			if fault.Nearest(name, used) != "" {
				hint = fault.Suggest(name, used)
			}
			return nil, badParam(fault.BadRequest, name, hint, "the SQL does not use it")
		}
	}
	arguments := make([]Argument, len(used))
	for i, name := range used {
		raw, ok := given[name]
		if !ok {
			return nil, badParam(fault.BadRequest, name, "Give its value under params.", "it is missing")
		}
		if repeatedName(used[:i+1]) != "" {
			return nil, badParam(fault.BadRequest, name, "Rename one of them.", "two parameters differ only in letter case")
		}
		var err error
		if arguments[i], err = bindJSON(name, bytes.TrimSpace(raw)); err != nil {
			return nil, badParam(fault.BadValue, name,
				`Give a string, a number, true, false, null or a list of one of them, or state the type: {"type": "date", "value": "2026-01-31"}.`, "%v", err)
		}
	}
	return arguments, nil
}

func bindJSON(name string, raw json.RawMessage) (Argument, error) {
	typed := struct {
		Type  string
		Value json.RawMessage
	}{Value: raw}
	if bytes.HasPrefix(raw, []byte("{")) {
		typed.Value = nil
		if json.Unmarshal(raw, &typed) != nil || typed.Type == "" || typed.Value == nil {
			return Argument{}, errors.New("an object needs a type and a value")
		}
	}
	p := ParamSpec{Name: name, List: bytes.HasPrefix(typed.Value, []byte("[")), zone: time.UTC}
	isNull := string(typed.Value) == "null"
	if typed.Type == "" {
		items := []json.RawMessage{typed.Value}
		if p.List {
			items = nil
			_ = json.Unmarshal(typed.Value, &items) // parseJSON reports it
		}
		if len(items) == 0 {
			return Argument{}, errors.New("an empty list needs a stated type")
		}
		if isNull { // SQL gives it whatever type it needs
			p.Type = table.Type{Kind: table.Unknown}
		} else if typed.Type = inferType(items); typed.Type == "" {
			return Argument{}, errors.New("the list has values of different types")
		}
	}
	if typed.Type != "" {
		if err := p.setType(typed.Type); err != nil {
			return Argument{}, err
		}
	}
	if isNull {
		return p.argument(nil), nil
	}
	values, err := p.parseJSON(typed.Value, true)
	return p.argument(values), err
}

// inferType gives the type that holds all of the JSON values, or "" if they are not of one kind.
func inferType(items []json.RawMessage) string {
	numbers := []string{"integer", "decimal", "double"} // each holds those before it
	var common string
	for _, item := range items {
		kind := "text"
		switch {
		case string(item) == "true" || string(item) == "false":
			kind = "boolean"
		case !jsonNumber.Match(item):
		case bytes.ContainsAny(item, "eE"):
			kind = "double"
		case bytes.Contains(item, []byte(".")) || json.Unmarshal(item, new(int64)) != nil:
			kind = "decimal"
		default:
			kind = "integer"
		}
		switch a, b := slices.Index(numbers, common), slices.Index(numbers, kind); {
		case a >= 0 && b >= 0:
			common = numbers[max(a, b)]
		case common != "" && common != kind:
			return ""
		default:
			common = kind
		}
	}
	return common
}
