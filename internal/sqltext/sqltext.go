// Package sqltext tells SQL's strings, quoted names and comments from the rest,
// which is enough to find where a statement ends and whether it is a query. It
// is no parser: it knows no grammar, and leaves syntax errors to the engines.
package sqltext

import (
	"slices"
	"strings"
	"unicode/utf8"

	"tideline/internal/fault"
)

// Dialect is a set of rules for strings and comments.
type Dialect int

// The dialects. DuckDB adds dollar quotes, strings with escapes, and comments that nest.
const (
	Trino Dialect = iota
	DuckDB
)

var (
	// writes can also stand inside or after a WITH clause.
	writes = strings.Fields("ALTER CALL COPY CREATE DELETE DROP INSERT MERGE TRUNCATE UPDATE")
	// commands begin the other statements that are not queries.
	commands = strings.Fields(`ABORT ANALYSE ANALYZE ATTACH BEGIN CHECKPOINT COMMENT COMMIT CONNECT DEALLOCATE
		DENY DESC DESCRIBE DETACH DISCONNECT END EXECUTE EXPLAIN EXPORT FORCE GRANT IMPORT INSTALL LOAD PRAGMA
		PREPARE REFRESH RESET REVOKE ROLLBACK SET SHOW START USE VACUUM`)
	bodies = strings.Fields("SELECT FROM VALUES TABLE PIVOT UNPIVOT")
)

// Single returns the one query in sql, less the semicolons and comments after
// it, with every position unchanged. The result can be put in parentheses.
//
// It fails with not_read_only for no statement, several, one that is not a
// query, or a parenthesis that would close a wrapper; and with sql_error for a
// quote, comment or parenthesis that is left open. A first word that is unknown
// passes, so that a typo gets the engine's syntax error.
func Single(sql string, d Dialect) (string, error) {
	var open []int // the positions of the parentheses that are not closed yet
	var verbs verbFinder
	end, ended := 0, false
	for t := range tokens(sql, d) {
		switch {
		case t.is(";") && end > 0:
			ended = true
			continue
		case t.is(";"):
			return "", refuse(sql, t.at, "the SQL has no query before its first semicolon")
		case ended:
			return "", refuse(sql, t.at, "the SQL has more than one statement")
		case t.kind == unclosed:
			return "", leftOpen(sql, t.at, openedBy(t))
		case t.is("("):
			open = append(open, t.at)
		case t.is(")") && len(open) == 0:
			return "", refuse(sql, t.at, "the SQL closes a parenthesis that it never opened")
		case t.is(")"):
			open = open[:len(open)-1]
		}
		if verbs.forbids(t, len(open)) {
			return "", refuse(sql, t.at, strings.ToUpper(t.text)+" is not a query")
		}
		end = t.end()
	}
	switch {
	case end == 0:
		return "", refuse(sql, 0, "the SQL has no query")
	case len(open) > 0:
		return "", leftOpen(sql, open[len(open)-1], "parenthesis")
	}
	return sql[:end], nil
}

// PlainSpaces turns the no-break and zero-width spaces of pasted SQL, and a
// byte order mark, into spaces. Strings, lines and columns stay as they are.
func PlainSpaces(sql string, d Dialect) string {
	var out strings.Builder
	end := 0
	plain := func(r rune) rune {
		if isSpace(r) && r != '\n' && r != '\r' {
			return ' '
		}
		return r
	}
	for t := range tokens(sql, d) {
		out.WriteString(strings.Map(plain, sql[end:t.at]))
		out.WriteString(t.text)
		end = t.end()
	}
	return out.String() + sql[end:]
}

// verbFinder looks at the places where a statement's verb can stand.
type verbFinder struct {
	begun        bool
	with         bool // a WITH has been seen
	leading      bool // inside the WITH clause that opens the statement
	last, before token
}

func (f *verbFinder) forbids(t token, depth int) bool {
	last, before := f.last, f.before
	f.last, f.before = t, last
	if t.kind != word {
		f.begun = f.begun || !t.is("(")
		return false
	}
	f.with = f.with || t.is("WITH")
	switch {
	case !f.begun:
		f.begun, f.leading = true, f.with && depth == 0
		return slices.ContainsFunc(writes, t.is) || slices.ContainsFunc(commands, t.is)
	case f.leading && depth == 0 && last.is(")"):
		f.leading = !slices.ContainsFunc(bodies, t.is)
		return slices.ContainsFunc(writes, t.is)
	case f.with && last.is("(") && (before.is("AS") || before.is("MATERIALIZED")):
		return slices.ContainsFunc(writes, t.is)
	case depth == 0 && slices.ContainsFunc(bodies, t.is):
		f.leading = false
	}
	return false
}

// Trim strips the semicolons, comments and white space that end sql.
func Trim(sql string) string {
	end := 0
	for t := range tokens(sql, guess(sql)) {
		if !t.is(";") {
			end = t.end()
		}
	}
	return sql[:end]
}

// HasWord reports whether sql has the word, in any letter case, outside its
// strings, quoted names and comments.
func HasWord(sql, name string) bool {
	for t := range tokens(sql, guess(sql)) {
		if t.kind == word && t.is(name) {
			return true
		}
	}
	return false
}

// guess prefers DuckDB's rules, which differ on valid Trino SQL only where they leave a comment open.
func guess(sql string) Dialect {
	for t := range tokens(sql, DuckDB) {
		if t.kind == unclosed {
			return Trino
		}
	}
	return DuckDB
}

// Position gives the line and column, both from 1, of a byte offset in sql.
func Position(sql string, offset int) (line, column int) {
	before := sql[:max(0, min(offset, len(sql)))]
	return 1 + strings.Count(before, "\n"), 1 + utf8.RuneCountInString(before[strings.LastIndexByte(before, '\n')+1:])
}

func openedBy(t token) string {
	switch t.text[0] {
	case '/':
		return "comment"
	case '"':
		return "quoted name"
	}
	return "string"
}

func refuse(sql string, at int, why string) error {
	return located(fault.NotReadOnly, sql, at, why).WithHint("Give exactly one query, such as SELECT or WITH … SELECT. Tideline only reads.")
}

func leftOpen(sql string, at int, what string) error {
	return located(fault.SQLError, sql, at, "this "+what+" is never closed").WithHint("Close the %s, or remove it.", what)
}

func located(code fault.Code, sql string, at int, why string) *fault.Error {
	line, column := Position(sql, at)
	e := fault.New(code, "line %d:%d: %s", line, column, why)
	e.Details.Line, e.Details.Column = line, column
	return e
}
