package queries

import (
	"time"

	"tideline/internal/period"
)

// SourceLine gives the line of the field's text that produced a line and column
// of what Render returns, or 0 if there is no such line. Engines report errors
// by rendered line, and users want the line that they wrote.
func (q *SQL) SourceLine(window period.Range, asOf time.Time, line, column int) int {
	p := q.params
	p.Window, p.Now = window, asOf
	return q.template.SourceLine(p, line, column)
}
