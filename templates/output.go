package templates

import (
	"errors"
	"strings"
	"unicode/utf8"

	"tideline/internal/sqltext"
)

// maxCharacters is the longest SQL that Trino takes by default.
const maxCharacters = 1_000_000

var errTooLarge = errors.New("the SQL is longer than 1,000,000 characters once rendered")

// output collects the rendered SQL.
type output struct {
	strings.Builder
	characters int
	onWrite    func(piece []byte, offset int) // nil unless lines are being traced
}

func (o *output) Write(piece []byte) (int, error) {
	// "a -{{ n }}" must subtract a negative n, not start a comment.
	negative := len(piece) > 1 && piece[0] == '-' && '0' <= piece[1] && piece[1] <= '9'
	if negative && strings.HasSuffix(o.String(), "-") && endsInCode(o.String()) {
		o.WriteByte(' ')
		o.characters++
	}
	o.characters += utf8.RuneCount(piece)
	if o.characters > maxCharacters {
		return 0, errTooLarge
	}
	if o.onWrite != nil {
		o.onWrite(piece, o.Len())
	}
	return o.Builder.Write(piece)
}

// endsInCode reports whether sql ends outside any string, quoted name or comment.
func endsInCode(sql string) bool {
	const marker = "tideline_end_marker"
	return sqltext.HasWord(sql+" "+marker, marker)
}
