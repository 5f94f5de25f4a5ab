package refresh

import (
	"bytes"

	"tideline/cache"
	"tideline/internal/fault"
	"tideline/internal/table"
)

const (
	addToKey    = "Add the columns that tell them apart to primary_key, or set updated_column so that the latest wins."
	breakTheTie = "They differ, but have the same value in updated_column. Use a column that always grows, such as a sequence number."
)

// dedupIterator gives one row for each key of a sorted result.
type dedupIterator struct {
	shape   *Shape
	field   string
	batched bool // the result is that of several queries
	// dropNullTime leaves out a row with no time if its key has another row, where that would fail the run.
	dropNullTime bool
	// supersedes, if set, reports whether a row takes the place of an earlier one with its key.
	supersedes func(key []byte, earlier, row table.Row) bool
	sorted     *cache.SortedIter
	more       bool // sorted is on a row that has not been taken

	key     []byte
	row     table.Row
	dropped int64 // rows with no time
	err     error
}

func (r *run) dedup(sorted *cache.SortedIter) *dedupIterator {
	w := &dedupIterator{shape: r.shape, field: r.Plan.SQL.Field, batched: len(r.pieces) > 1, sorted: sorted, more: sorted.Next(),
		dropNullTime: len(r.pieces) > 0 && r.Plan.ReadsNullTime(r.pieces[0])}
	// Such SQL gives a key once in each piece. Whether the last is right, a check will tell.
	traits := r.Plan.SQL.Traits
	if r.Plan.Cuts(r.pieces) && (traits.PicksLatest || traits.Combines && r.Spec.CheckWindows) || r.Plan.Watch && r.Spec.KeysSpanPeriods() {
		w.supersedes = r.inLaterPiece
	}
	return w
}

// inLaterPiece reports whether row comes from a later piece than earlier. It notes the first and the last such key.
func (r *run) inLaterPiece(key []byte, earlier, row table.Row) bool {
	s := split{earlier: r.shape.timeOf(earlier), later: r.shape.timeOf(row)}
	if r.pieces.index(s.later) <= r.pieces.index(s.earlier) {
		return false
	}
	if !s.earlier.IsZero() {
		s.key = bytes.Clone(key)
		r.splits = append(r.splits[:min(len(r.splits), 1)], s)
	}
	return true
}

func (w *dedupIterator) next() bool {
	for w.more && w.err == nil {
		if w.takeKey() {
			return true
		}
	}
	if w.err == nil {
		w.err = w.sorted.Err()
	}
	return false
}

// takeKey reads the rows of one key, and reports whether one of them is to be kept.
func (w *dedupIterator) takeKey() bool {
	w.key, w.row = append(w.key[:0], w.sorted.Key()...), append(w.row[:0], w.sorted.Value()...)
	tied, ambiguous := false, false // ambiguous: w.row has no time, and neither has another of its key
	for w.more = w.sorted.Next(); w.more && bytes.Equal(w.sorted.Key(), w.key); w.more = w.sorted.Next() {
		other, order := table.Row(w.sorted.Value()), 0
		if w.shape.updated != absent {
			order = w.shape.newer(other, w.row)
		}
		switch {
		case order < 0:
		case w.batched && w.shape.timeless(w.row) && w.shape.compare(w.row, other, 0) <= rounding:
			// No piece holds such a row, so each may have returned it.
		case order == 0 && w.shape.updated != absent && w.shape.compare(w.row, other, 0) <= ignorable:
			// An entry that was delivered twice needs no deciding.
		case order == 0 && w.dropNullTime && w.shape.timeless(other):
			w.dropped++
			ambiguous = w.shape.timeless(w.row)
		case order == 0 && w.dropNullTime && w.shape.timeless(w.row):
			w.dropped++
			fallthrough
		case order > 0, w.shape.updated == absent && w.supersedes != nil && w.supersedes(w.key, w.row, other):
			w.row, tied, ambiguous = append(w.row[:0], other...), false, false
		case w.shape.updated == absent:
			w.err = w.shape.duplicate(w.field, w.row, addToKey)
			return false
		default:
			tied = true
		}
	}
	if tied {
		w.err = w.shape.duplicate(w.field, w.row, breakTheTie)
	} else if ambiguous {
		w.dropped++
	}
	return !tied && !ambiguous
}

func (s *Shape) duplicate(field string, row table.Row, remedy string) error {
	key := s.keyText(row)
	err := fault.New(fault.DuplicateKey, "%s returned more than one row with the key %s", field, key).
		WithField("primary_key").WithHint("Nothing was changed. %s", remedy)
	err.Details.Key = key
	return err
}
