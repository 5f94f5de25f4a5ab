package sqltext

import "strings"

// Canonical returns a text that is equal for two statements if they differ only
// in comments, final semicolons and white space outside strings. It is for
// comparing, and is not valid SQL.
func Canonical(sql string) string {
	sql = Trim(sql)
	var out strings.Builder
	var last token
	for t := range tokens(sql, guess(sql)) {
		if last.text != "" && (last.end() < t.at || !joins(last, t)) {
			out.WriteByte(' ')
		}
		out.WriteString(t.text)
		last = t
	}
	return out.String()
}

// joins reports whether two tokens mean something else when nothing stands
// between them, as in <=, ->, X'00', 1e-3 and a doubled quote.
func joins(a, b token) bool {
	const operators = "<>=!|:~&*/^@#%"
	switch {
	case a.kind == symbol && b.kind == symbol:
		return strings.Contains(operators, a.text) && strings.Contains(operators, b.text) || a.text+b.text == "->"
	case a.kind == word:
		return b.kind == literal && len(a.text) == 1
	}
	return a.kind == literal && (b.kind == literal || b.kind == word && isDigit(rune(a.text[0])))
}

// InComment reports whether the character at a byte offset lies between tokens.
func InComment(sql string, offset int) bool {
	for t := range tokens(sql, guess(sql)) {
		if t.end() > offset {
			return t.at > offset
		}
	}
	return true
}
