package sqltext

import (
	"slices"
	"strings"
)

// Truncation is one call of date_trunc.
type Truncation struct {
	Unit string // in lower case
	// Column is the name that the call is selected under, casts aside; empty if it is not.
	Column string
	// OfLiteral is true if it rounds a fixed date or time, as the bound of a filter does.
	OfLiteral bool
}

// Truncations lists the calls of date_trunc outside quotes and comments.
func Truncations(sql string) []Truncation {
	var all []token
	for t := range tokens(sql, guess(sql)) {
		if t.kind != blank {
			all = append(all, t)
		}
	}
	var found []Truncation
	for i, t := range all {
		call := all[i:] // date_trunc ( 'unit' , value … )
		if t.kind != word || !t.is("date_trunc") || len(call) < 6 || !call[1].is("(") || call[2].kind != literal {
			continue
		}
		found = append(found, Truncation{
			Unit:      strings.ToLower(strings.Trim(call[2].text, "'")),
			Column:    selectedAs(pastParentheses(call[1:])),
			OfLiteral: strings.HasPrefix(call[5].text, "'"),
		})
	}
	return found
}

// pastParentheses gives what follows the parenthesis that closes the first token.
// It gives up on a long argument, so that nested calls cannot take quadratic time.
func pastParentheses(rest []token) []token {
	const longest = 200
	depth := 0
	for i, t := range rest[:min(len(rest), longest)] {
		if t.is("(") {
			depth++
		} else if t.is(")") {
			depth--
		}
		if depth == 0 {
			return rest[i+1:]
		}
	}
	return nil
}

// selectedAs gives the name that ends a select item of which only casts and that name remain.
func selectedAs(rest []token) string {
	casts := []string{"AS", ")", ":", "DATE", "TIMESTAMP"}
	for i, t := range rest[:max(0, len(rest)-1)] {
		if t.kind != symbol && (rest[i+1].is(",") || rest[i+1].is("FROM")) {
			return strings.Trim(t.text, `"`)
		}
		if !slices.ContainsFunc(casts, t.is) {
			break
		}
	}
	return ""
}
