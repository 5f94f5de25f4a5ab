package refresh

import "tideline/internal/table"

const (
	aheadRows  = 2048
	aheadBytes = 1 << 20
)

// readAhead gives a result's rows, and tells expect of their keys a batch at a time.
type readAhead struct {
	from   *dedupIterator
	expect func(keys [][]byte) // nil if nothing gains by it

	data       []byte
	keys, rows [][]byte
	at         int
	ended      bool
}

// next gives a row that is valid until its next call, or false at the end or on an error of the result.
func (a *readAhead) next() (key []byte, row table.Row, ok bool) {
	if a.expect == nil {
		ok = a.from.next()
		return a.from.key, a.from.row, ok
	}
	a.at++
	if a.at >= len(a.keys) {
		a.fill()
	}
	if len(a.keys) == 0 {
		return nil, nil, false
	}
	return a.keys[a.at], a.rows[a.at], true
}

func (a *readAhead) fill() {
	a.data, a.keys, a.rows, a.at = a.data[:0], a.keys[:0], a.rows[:0], 0
	for !a.ended && len(a.keys) < aheadRows && len(a.data) < aheadBytes {
		a.ended = !a.from.next()
		if !a.ended {
			a.keys, a.rows = append(a.keys, a.keep(a.from.key)), append(a.rows, a.keep(a.from.row))
		}
	}
	a.expect(a.keys)
}

// keep copies b. Earlier copies stay valid if data moves, since nothing writes where it was.
func (a *readAhead) keep(b []byte) []byte {
	from := len(a.data)
	a.data = append(a.data, b...)
	return a.data[from:len(a.data):len(a.data)]
}
