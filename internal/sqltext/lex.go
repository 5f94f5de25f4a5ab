package sqltext

import (
	"iter"
	"strings"
	"unicode"
	"unicode/utf8"
)

type kind int

const (
	blank    kind = iota // white space or a comment
	word                 // a keyword or a bare name
	literal              // a string, a quoted name or a number
	symbol               // any other character
	unclosed             // a string, quoted name or comment that runs to the end of the text
)

type token struct {
	kind kind
	text string
	at   int
}

func (t token) end() int { return t.at + len(t.text) }

func (t token) is(text string) bool { return strings.EqualFold(t.text, text) }

// tokens yields all of sql but its white space and comments.
func tokens(sql string, d Dialect) iter.Seq[token] {
	return func(yield func(token) bool) {
		for at := 0; at < len(sql); {
			k, size := next(sql[at:], d)
			if size < 0 {
				k, size = unclosed, len(sql)-at
			}
			if k != blank && !yield(token{k, sql[at : at+size], at}) {
				return
			}
			at += size
		}
	}
}

// next measures the token that s begins with; the size is -1 if it never ends.
func next(s string, d Dialect) (kind, int) {
	r, width := utf8.DecodeRuneInString(s)
	switch {
	case isSpace(r):
		return blank, width
	case strings.HasPrefix(s, "--"):
		return blank, span(s, func(r rune) bool { return r != '\n' && r != '\r' })
	case strings.HasPrefix(s, "/*"):
		return blank, commentSize(s, d == DuckDB)
	case r == '\'' || r == '"':
		return literal, quotedSize(s)
	case d == DuckDB && (strings.HasPrefix(s, "E'") || strings.HasPrefix(s, "e'")):
		return literal, escapedSize(s)
	case d == DuckDB && r == '$':
		return dollarQuoted(s)
	case isDigit(r):
		return literal, numberSize(s)
	case isLetter(r):
		return word, span(s, func(r rune) bool { return isLetter(r) || isDigit(r) || r == '$' })
	}
	return symbol, width
}

func commentSize(s string, nests bool) int {
	depth := 1
	for i := 2; i+1 < len(s); i++ {
		switch {
		case s[i:i+2] == "*/":
			depth, i = depth-1, i+1
			if depth == 0 {
				return i + 1
			}
		case nests && s[i:i+2] == "/*":
			depth, i = depth+1, i+1
		}
	}
	return -1
}

// quotedSize stops at a doubled quote too, which then reads as a second literal.
func quotedSize(s string) int {
	if end := strings.IndexByte(s[1:], s[0]); end >= 0 {
		return end + 2
	}
	return -1
}

// escapedSize measures a string after an E, in which a backslash escapes.
func escapedSize(s string) int {
	for i := 2; i < len(s); i++ {
		switch s[i] {
		case '\\':
			i++
		case '\'':
			gap, goesOn := continuation(s[i+1:])
			if !goesOn {
				return i + 1
			}
			i += gap + 1
		}
	}
	return -1
}

// continuation finds the quote that reopens a string: at once, or on a later line.
func continuation(s string) (gap int, found bool) {
	for gap < len(s) {
		if r, width := utf8.DecodeRuneInString(s[gap:]); isSpace(r) {
			gap += width
		} else if strings.HasPrefix(s[gap:], "--") {
			_, size := next(s[gap:], DuckDB)
			gap += size
		} else {
			return gap, r == '\'' && (gap == 0 || strings.ContainsAny(s[:gap], "\r\n"))
		}
	}
	return 0, false
}

// dollarQuoted measures $tag$…$tag$, or else the lone $ of a parameter.
func dollarQuoted(s string) (kind, int) {
	size := 1 + span(s[1:], func(r rune) bool { return isLetter(r) || isDigit(r) })
	if size == len(s) || s[size] != '$' || isDigit(rune(s[1])) {
		return symbol, 1
	}
	tag := s[:size+1]
	if end := strings.Index(s[len(tag):], tag); end >= 0 {
		return literal, end + 2*len(tag)
	}
	return literal, -1
}

func numberSize(s string) int {
	size := span(s, func(r rune) bool { return isDigit(r) || r == '.' || r == '_' })
	if size+1 < len(s) && (s[size] == 'e' || s[size] == 'E') && isDigit(rune(s[size+1])) {
		size += 1 + span(s[size+1:], isDigit)
	}
	return size
}

// span is the length of the longest prefix whose characters all belong.
func span(s string, belongs func(rune) bool) int {
	return len(s) - len(strings.TrimLeftFunc(s, belongs))
}

// isSpace includes the zero-width spaces, which DuckDB skips.
func isSpace(r rune) bool {
	return unicode.IsSpace(r) || ('\u200b' <= r && r <= '\u200f') || r == '\u2060' || r == '\ufeff'
}

func isDigit(r rune) bool { return '0' <= r && r <= '9' }

func isLetter(r rune) bool {
	return r == '_' || unicode.IsLetter(r) || (r >= utf8.RuneSelf && !isSpace(r))
}
