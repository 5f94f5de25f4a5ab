package read

import (
	"fmt"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"

	"tideline/internal/fault"
	"tideline/internal/format"
)

// The limits on a request.
const (
	DefaultLimit = 100
	MaxLimit     = 10_000
	maxInValues  = 1000
	maxFilters   = 1000
)

// A route is a way to read rows. Each takes its own parameters.
type route struct {
	name       string
	parameters []string
	formats    []format.Format // the first is the default
	filters    bool
}

var (
	pageRoute = &route{
		name:       "a page",
		parameters: []string{"select", "order", "limit", "cursor", "count", "format", "snapshot", "ints", "_raw"},
		formats:    []format.Format{format.JSON, format.CSV, format.NDJSON},
		filters:    true,
	}
	rowRoute = &route{
		name:       "one row",
		parameters: []string{"select", "format", "snapshot", "ints", "_raw"},
		formats:    pageRoute.formats,
	}
	exportRoute = &route{
		name:       "an export",
		parameters: []string{"select", "order", "limit", "format", "snapshot", "ints", "_raw"},
		formats:    []format.Format{format.CSV, format.NDJSON, format.Parquet},
		filters:    true,
	}
)

// FilterParameter is the name under which a column is filtered.
func FilterParameter(column string) string {
	if reserved(column) || strings.HasPrefix(column, wherePrefix) || column == "" {
		return wherePrefix + column
	}
	return column
}

const wherePrefix = "where."

// reserved reports whether the name is, or may become, a parameter's. The two
// columns that Tideline adds never will.
func reserved(name string) bool {
	return slices.Contains(pageRoute.parameters, name) || (strings.HasPrefix(name, "_") && name != "_id" && name != snapshotColumn)
}

// params is a query string taken apart, before any column is known.
type params struct {
	conditions  []condition
	selection   string
	order       string
	cursor      string
	snapshot    string
	format      format.Format
	limit       int // 0 if not given
	count       bool
	intsAsWords bool
	raw         bool
}

// A condition is a filter as it was written.
type condition struct{ column, text string }

func (p *params) parse(query string, r *route) error {
	p.format = r.formats[0]
	var seen uint
	for query != "" {
		var pair string
		if pair, query, _ = strings.Cut(query, "&"); pair == "" {
			continue
		}
		name, value, err := decodePair(pair)
		if err != nil {
			return err
		}
		at := slices.Index(r.parameters, name)
		switch {
		case at < 0:
			err = p.addCondition(name, value, r)
		case seen&(1<<at) != 0:
			err = badParameter(name, "%s is given twice", name).WithHint("Give it once; a list is separated by commas.")
		default:
			seen |= 1 << at
			err = p.set(name, value, r)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func decodePair(pair string) (name, value string, err error) {
	rawName, rawValue, _ := strings.Cut(pair, "=")
	if name, err = url.QueryUnescape(rawName); err == nil {
		value, err = url.QueryUnescape(rawValue)
	}
	if err != nil {
		return "", "", badParameter(rawName, "%q is not properly percent-encoded", short(pair)).WithHint("Write a percent sign as %%25.")
	}
	return name, value, nil
}

func (p *params) addCondition(name, value string, r *route) error {
	column, explicit := strings.CutPrefix(name, wherePrefix)
	switch {
	case !r.filters:
		return badParameter(name, "%s takes no parameter %q", r.name, short(name)).
			WithHint("It takes %s. To filter, ask for /rows without a key.", strings.Join(r.parameters, ", "))
	case !explicit && reserved(name):
		return badParameter(name, "%s takes no parameter %q", r.name, short(name)).
			WithHint("It takes %s. To filter on a column of that name, write where.%s=.", strings.Join(r.parameters, ", "), short(name))
	case len(p.conditions) == maxFilters:
		return badParameter(name, "a request may have %d filters at most", maxFilters).WithHint("Put many values in one list: not.in.(a,b).")
	}
	p.conditions = append(p.conditions, condition{column, value})
	return nil
}

func (p *params) set(name, value string, r *route) error {
	var err error
	expected := "true or false"
	valid := true
	switch name {
	case "select":
		p.selection = value
	case "order":
		p.order = value
	case "cursor":
		p.cursor = value
	case "snapshot":
		p.snapshot = value
	case "limit":
		p.limit, err = strconv.Atoi(value)
		if valid, expected = p.limit > 0, "a whole number from 1"; r == pageRoute {
			valid, expected = valid && p.limit <= MaxLimit, "a whole number from 1 to 10000; follow meta.next or use /export for more rows"
		}
	case "count":
		p.count, err = strconv.ParseBool(value)
	case "_raw":
		p.raw, err = strconv.ParseBool(value)
	case "ints":
		p.intsAsWords = value == "string"
		valid, expected = p.intsAsWords || value == "number", "string or number"
	case "format":
		p.format = format.Format(value)
		if valid = slices.Contains(r.formats, p.format); !valid {
			expected = fmt.Sprintf("%s, %s or %s for %s", r.formats[0], r.formats[1], r.formats[2], r.name)
		}
	}
	if valid && err == nil {
		return nil
	}
	return badParameter(name, "%s cannot be %q", name, short(value)).WithHint("Give %s.%s", expected, filterHint(name, value))
}

// filterHint helps one who meant to filter on a column that has a parameter's name.
func filterHint(name, value string) string {
	word, _, dotted := strings.Cut(strings.TrimPrefix(value, "not."), ".")
	if _, known := operators[word]; !dotted || !known {
		return ""
	}
	return " To filter on a column named " + name + ", write where." + name + "=" + short(value) + "."
}

func badParameter(name, message string, args ...any) *fault.Error {
	return fault.New(fault.BadRequest, message, args...).WithField(short(name))
}

// short keeps a message from repeating a long input whole.
func short(text string) string {
	const longest = 100
	if len(text) <= longest {
		return text
	}
	end := longest
	for end > 0 && !utf8.RuneStart(text[end]) {
		end--
	}
	return text[:end] + "…"
}

// An item is one entry of a list.
type item struct {
	text   string
	quoted bool
	tail   string // what follows the closing quote
}

// nextItem splits off a list's first item, and reports whether a comma follows it.
// Within double quotes, a quote is \" or "" and a backslash is \\.
func nextItem(list string) (first item, rest string, more, closed bool) {
	body, quoted := strings.CutPrefix(strings.TrimLeft(list, " "), `"`)
	if !quoted {
		first.text, rest, more = strings.Cut(list, ",")
		return first, rest, more, true
	}
	var text strings.Builder
	for i := 0; i < len(body); i++ {
		b := body[i]
		if i+1 < len(body) && ((b == '\\' && body[i+1] == '\\') || ((b == '\\' || b == '"') && body[i+1] == '"')) {
			i++
		} else if b == '"' {
			first.tail, rest, more = strings.Cut(body[i+1:], ",")
			return item{text.String(), true, strings.TrimSpace(first.tail)}, rest, more, true
		}
		text.WriteByte(body[i])
	}
	return first, "", false, false
}
