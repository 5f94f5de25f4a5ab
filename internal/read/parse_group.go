package read

import (
	"strings"

	"tideline/internal/table"
)

// A groupParser reads the value of _or, such as (a.eq.1,b.is.null,and(c.gt.2,c.lt.9)).
type groupParser struct {
	schema
	parameter  string
	rest       string // what is not read yet
	conditions int
}

func parseGroup(s schema, parameter, text string) ([]Condition, error) {
	p := &groupParser{schema: s, parameter: parameter, rest: text}
	group, err := p.group(1)
	if err == nil && strings.TrimSpace(p.rest) != "" {
		err = p.expected("nothing after the last parenthesis")
	}
	return group, err
}

func (p *groupParser) expected(what string) error {
	found := "the end"
	if p.rest != "" {
		found = `"` + short(p.rest) + `"`
	}
	return badParameter(p.parameter, "%s needs %s, but has %s", p.parameter, what, found).
		WithHint(`Write %s=(a.eq.1,b.is.null,and(c.gt.2,c.lt.9)). Put a value that has a comma or a parenthesis in double quotes. %s`, p.parameter, operatorsHint)
}

// accept reads the token if it comes next, after any spaces.
func (p *groupParser) accept(token string) bool {
	rest, found := strings.CutPrefix(strings.TrimLeft(p.rest, " "), token)
	if found {
		p.rest = rest
	}
	return found
}

func (p *groupParser) group(depth int) ([]Condition, error) {
	if depth > MaxNesting {
		return nil, tooDeep(p.parameter)
	}
	if !p.accept("(") {
		return nil, p.expected("an opening parenthesis")
	}
	var group []Condition
	for more := true; more; more = p.accept(",") {
		p.conditions++
		if p.conditions > maxConditions {
			return nil, tooManyConditions(p.parameter)
		}
		c, err := p.condition(depth)
		if err != nil {
			return nil, err
		}
		group = append(group, c)
	}
	if !p.accept(")") {
		return nil, p.expected("a comma or a closing parenthesis")
	}
	return group, nil
}

func tooDeep(parameter string) error {
	return badParameter(parameter, "%s has groups more than %d deep", parameter, MaxNesting).
		WithHint("Flatten them: or(a,or(b,c)) is or(a,b,c).")
}

func (p *groupParser) condition(depth int) (c Condition, err error) {
	p.rest = strings.TrimLeft(p.rest, " ")
	word, _, _ := strings.Cut(p.rest[:min(len(p.rest), len("not.and("))], "(")
	if inner, isGroup := groupParameters[word]; isGroup && strings.HasPrefix(p.rest, word+"(") {
		p.rest = p.rest[len(word):]
		inner.Group, err = p.group(depth + 1)
		return inner, err
	}
	column, err := p.column()
	if err != nil {
		return c, err
	}
	c, operand, ok := cutOperator(p.rest)
	if !ok {
		return c, p.expected("an operator after " + column.Name)
	}
	c.Column, p.rest = column.Name, operand
	if c.Op != In {
		value, err := p.value(column)
		c.Values = []string{value}
		return c, err
	}
	if !p.accept("(") {
		return c, p.expected("a list in parentheses after in.")
	}
	for more := !strings.HasPrefix(p.rest, ")"); more; more = p.accept(",") {
		value, err := p.value(column)
		if err != nil {
			return c, err
		}
		c.Values = append(c.Values, value)
	}
	if !p.accept(")") {
		return c, p.expected("a comma or a closing parenthesis")
	}
	return c, nil
}

// column reads a name and the dot after it. An unquoted name ends at the first
// dot that an operator follows, so it may hold other dots.
func (p *groupParser) column() (table.Column, error) {
	name, rest, quoted, closed := cutQuoted(p.rest)
	if !quoted {
		for i := 0; i < len(p.rest) && p.rest[i] != ',' && !closed; i++ {
			if p.rest[i] == '.' {
				name, rest = p.rest[:i], p.rest[i:]
				_, _, closed = cutOperator(rest[1:min(len(rest), len(".not.ilike."))])
			}
		}
	}
	if !closed || !strings.HasPrefix(rest, ".") {
		return table.Column{}, p.expected("a condition such as a.eq.1")
	}
	at, err := p.find(name, p.parameter)
	if err != nil {
		return table.Column{}, err
	}
	p.rest = rest[1:]
	return p.columns[at], nil
}

// value reads up to the next comma or closing parenthesis. Those within quotes,
// paired parentheses or a nested column's JSON do not end it.
func (p *groupParser) value(column table.Column) (string, error) {
	if text, rest, quoted, closed := cutQuoted(p.rest); quoted {
		if !closed {
			return "", p.expected("a closing quote")
		}
		p.rest = rest
		return text, nil
	}
	if len(column.Type.Fields) > 0 {
		if text, rest, ok := cutJSON(p.rest); ok {
			p.rest = rest
			return text, nil
		}
	}
	end, depth := 0, 0
	for ; end < len(p.rest) && (depth > 0 || (p.rest[end] != ',' && p.rest[end] != ')')); end++ {
		switch p.rest[end] {
		case '(':
			depth++
		case ')':
			depth--
		}
	}
	value := item{text: p.rest[:end]}
	p.rest = p.rest[end:]
	return value.valueOf(column), nil
}
