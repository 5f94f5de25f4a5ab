package sqltext

import (
	"slices"
	"strings"
)

// Tokens are a statement's words, names, literals and symbols, in lower case.
// Quoted names keep their quotes, so that none is taken for a keyword.
type Tokens []string

// Tokenize splits sql, and leaves out its comments and white space.
func Tokenize(sql string) Tokens {
	var all Tokens
	for t := range tokens(sql, guess(sql)) {
		all = append(all, strings.ToLower(t.text))
	}
	return all
}

// Count says how many tokens are one of the space-separated words.
func (ts Tokens) Count(words string) int {
	wanted, count := strings.Fields(words), 0
	for _, t := range ts {
		if slices.Contains(wanted, t) {
			count++
		}
	}
	return count
}

// Has reports whether any token is one of the space-separated words.
func (ts Tokens) Has(words string) bool { return ts.Count(words) > 0 }

// Names reports whether a token is the column name, bare or quoted.
func (ts Tokens) Names(column string) bool {
	column = strings.ToLower(column)
	return slices.Contains(ts, column) || slices.Contains(ts, `"`+column+`"`)
}

// longestClause bounds each look at a clause, so that nested ones cannot take quadratic time.
const longestClause = 200

// Over is the definition of one window function's frame.
type Over struct{ Partition, Rest Tokens }

// Overs lists what stands in the parentheses of each OVER, or of the WINDOW clause that it names.
func (ts Tokens) Overs() []Over {
	var found []Over
	for i := 0; i+2 < len(ts); i++ {
		var inside Tokens
		switch {
		case ts[i] == "over" && ts[i+1] == "(":
			inside = ts[i+1:].enclosed()
		case ts[i] == "as" && ts[i+1] == "(" && (ts[i+2] == "partition" || ts[i+2] == "order"):
			inside = ts[i+1:].enclosed()
		default:
			continue
		}
		split := slices.IndexFunc(inside, func(t string) bool { return t == "order" || t == "rows" || t == "range" || t == "groups" })
		if split < 0 {
			split = len(inside)
		}
		found = append(found, Over{Partition: inside[:split], Rest: inside[split:]})
	}
	return found
}

// enclosed gives the tokens inside the parenthesis that ts begins with.
func (ts Tokens) enclosed() Tokens {
	ts, depth := ts[:min(len(ts), longestClause)], 0
	for i, t := range ts {
		depth += nesting(t)
		if depth == 0 {
			return ts[1:i]
		}
	}
	return ts[1:]
}

// SelectedAs lists the expressions that are given the name with AS.
func (ts Tokens) SelectedAs(column string) []Tokens {
	var found []Tokens
	for i := 1; i+2 < len(ts); i++ {
		if ts[i] != "as" || !ts[i+1:i+2].Names(column) || (ts[i+2] != "," && ts[i+2] != "from") {
			continue
		}
		from := i
		for depth := 0; from > 0 && i-from < longestClause; from-- {
			t := ts[from-1]
			depth -= nesting(t)
			if depth < 0 || depth == 0 && (t == "," || t == "select") {
				break
			}
		}
		found = append(found, ts[from:i])
	}
	return found
}

func nesting(token string) int {
	switch token {
	case "(":
		return 1
	case ")":
		return -1
	}
	return 0
}
