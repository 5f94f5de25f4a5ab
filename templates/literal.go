package templates

import (
	"errors"
	"fmt"
	"math"
	"reflect"
	"strings"
	"text/template"
	"time"
)

// Every literal here is valid, and means the same, on Trino and on DuckDB.

const (
	wallLayout    = "2006-01-02 15:04:05.999999"
	dateIntLayout = "20060102"
)

// Ident quotes the name of a column or table.
func Ident(name string) string { return `"` + strings.ReplaceAll(name, `"`, `""`) + `"` }

func quote(text string) string { return "'" + strings.ReplaceAll(text, "'", "''") + "'" }

func dateLiteral(t time.Time) string { return "DATE " + quote(t.Format(time.DateOnly)) }

// instantLiteral is a cast because DuckDB drops the offset of a TIMESTAMP
// literal, and Trino has no TIMESTAMPTZ.
func instantLiteral(t time.Time) string {
	if _, offset := t.Zone(); offset%60 != 0 || offset < -14*3600 || offset > 14*3600 {
		t = t.UTC() // old local mean times have offsets that Trino cannot hold
	}
	return "CAST(" + quote(t.Format(wallLayout+"-07:00")) + " AS TIMESTAMP WITH TIME ZONE)"
}

func (c clock) sqlFunctions() template.FuncMap {
	ofTime := func(write func(time.Time) string) func(any) (string, error) {
		return func(value any) (string, error) {
			t, ok := value.(time.Time) // in its own zone, so that .Start.UTC means what it says
			if _, isNumber := floatOf(value); isNumber {
				return "", errors.New("expected a time such as .Start or a date such as 2026-01-31, not a number")
			} else if ok {
				return write(t), nil
			}
			t, err := c.timeOf(value)
			return write(t), err
		}
	}
	return template.FuncMap{
		"sqlDate":        ofTime(dateLiteral),
		"sqlTimestamp":   ofTime(func(t time.Time) string { return "TIMESTAMP " + quote(t.Format(wallLayout)) }),
		"sqlTimestampTZ": ofTime(instantLiteral),
		"sqlDateInt":     ofTime(func(t time.Time) string { return t.Format(dateIntLayout) }),
		"sqlString":      sqlString,
		"sqlList":        sqlList,
	}
}

// textOf gives a single value as text that SQL can hold.
func textOf(value any) (string, error) {
	if t, ok := value.(time.Time); ok {
		return t.Format(wallLayout), nil
	}
	switch reflect.ValueOf(value).Kind() {
	case reflect.Invalid, reflect.Slice, reflect.Map, reflect.Struct:
		return "", fmt.Errorf("expected one value, not %s", kindOf(value))
	}
	text := fmt.Sprint(value)
	if strings.ContainsRune(text, 0) {
		return "", errors.New("SQL cannot hold a NUL character")
	}
	return text, nil
}

func sqlString(value any) (string, error) {
	if value == nil {
		return "NULL", nil
	}
	text, err := textOf(value)
	return quote(text), err
}

func sqlIdent(value any) (string, error) {
	name, err := textOf(value)
	if err == nil && name == "" {
		err = errors.New("a name cannot be empty")
	}
	return Ident(name), err
}

// sqlList takes a list, or one value as a list of one.
func sqlList(value any) (string, error) {
	list := reflect.ValueOf(value)
	if list.Kind() != reflect.Slice {
		list = reflect.ValueOf([]any{value})
	}
	if list.Len() == 0 {
		return "(SELECT NULL WHERE FALSE)", nil // (NULL) would make NOT IN match nothing
	}
	literals := make([]string, list.Len())
	for i := range literals {
		var err error
		if literals[i], err = literal(list.Index(i).Interface()); err != nil {
			return "", err
		}
	}
	return "(" + strings.Join(literals, ", ") + ")", nil
}

func literal(value any) (string, error) {
	switch v := value.(type) {
	case bool:
		return strings.ToUpper(fmt.Sprint(v)), nil
	case time.Time:
		return instantLiteral(v), nil
	case float64:
		if math.IsNaN(v) || math.IsInf(v, 0) {
			return "", fmt.Errorf("SQL has no literal for %v", v)
		}
		return fmt.Sprint(v), nil
	case int, int64, number:
		return fmt.Sprint(v), nil
	}
	return sqlString(value)
}
