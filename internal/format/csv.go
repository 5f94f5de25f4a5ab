package format

import (
	"bytes"
	"encoding/json"
	"slices"
	"unicode"
	"unicode/utf8"

	"tideline/internal/table"
)

// appendRecord adds a line of CSV. NULL is an empty cell and empty text is "",
// which encoding/csv cannot tell apart.
func (e *Encoder) appendRecord(dst []byte, r table.Row) []byte {
	for i := range e.columns {
		if i > 0 {
			dst = append(dst, ',')
		}
		var v table.Value
		v, r = r.Next()
		if v == nil {
			continue
		}
		t, from := &e.columns[i].Type, len(dst)
		dst = e.opts.Style.AppendText(dst, *t, v)
		switch t.Kind {
		case table.Boolean, table.Integer, table.Decimal, table.Double, table.Date, table.Time, table.Timestamp, table.TimestampTZ:
		case table.JSON:
			dst = finishCell(dst, from, !e.opts.Raw && !json.Valid(v))
		default:
			dst = finishCell(dst, from, !e.opts.Raw)
		}
	}
	return append(dst, '\n')
}

// finishCell makes a cell of the text at dst[from:]. With guard, an apostrophe
// keeps a spreadsheet from running it.
func finishCell(dst []byte, from int, guard bool) []byte {
	if guard && isFormula(dst[from:]) {
		dst = slices.Insert(dst, from, '\'')
	}
	if !needsQuotes(dst[from:]) {
		return dst
	}
	end, extra := len(dst), bytes.Count(dst[from:], []byte{'"'})+2
	dst = slices.Grow(dst, extra)[:end+extra]
	to := len(dst) - 1
	dst[to] = '"'
	for i := end - 1; i >= from; i-- {
		to--
		dst[to] = dst[i]
		if dst[i] == '"' {
			to--
			dst[to] = '"'
		}
	}
	dst[from] = '"'
	return dst
}

// isFormula looks past spaces, which some spreadsheets trim, and knows the
// full-width signs, which some fold.
func isFormula(text []byte) bool {
	for len(text) > 0 {
		r, width := utf8.DecodeRune(text)
		switch r {
		case '=', '+', '-', '@', '\t', '\r', '\n', '＝', '＋', '－', '＠':
			return true
		}
		if !unicode.IsSpace(r) && r != 0 && r != '\ufeff' {
			return false
		}
		text = text[width:]
	}
	return false
}

// needsQuotes counts semicolons and tabs too, as some spreadsheets split on them.
func needsQuotes(text []byte) bool {
	if len(text) == 0 || text[0] == ' ' || text[len(text)-1] == ' ' {
		return true
	}
	for _, b := range text {
		if b <= ';' && (b == ',' || b == '"' || b == ';' || b < ' ') {
			return true
		}
	}
	return false
}
