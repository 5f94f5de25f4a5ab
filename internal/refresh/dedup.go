package refresh

import (
	"bytes"

	"tideline/cache"
	"tideline/internal/fault"
	"tideline/internal/table"
)

// dedupIterator gives one row for each key of a sorted result.
type dedupIterator struct {
	shape   *Shape
	field   string
	batched bool // the result is that of several queries
	// pieceOf, if set, numbers the query that a row came from. Where each query may
	// return its own latest entry of a key, that of the last one wins.
	pieceOf func(table.Row) int
	sorted  *cache.SortedIter
	more    bool // sorted is on a row that has not been taken

	key []byte
	row table.Row
	err error
}

func (w *dedupIterator) next() bool {
	if !w.more {
		w.err = w.sorted.Err()
		return false
	}
	w.key, w.row = append(w.key[:0], w.sorted.Key()...), append(w.row[:0], w.sorted.Value()...)
	tied := false
	for w.more = w.sorted.Next(); w.more && bytes.Equal(w.sorted.Key(), w.key); w.more = w.sorted.Next() {
		if w.batched && w.shape.timeless(w.row) && w.shape.compare(w.row, w.sorted.Value(), 0) <= rounding {
			continue // no piece holds such a row, so each may have returned it
		}
		if w.shape.updated == absent && w.pieceOf != nil {
			if mine, other := w.pieceOf(w.row), w.pieceOf(w.sorted.Value()); mine != other {
				if other > mine {
					w.row = append(w.row[:0], w.sorted.Value()...)
				}
				continue
			}
		}
		if w.shape.updated == absent {
			w.err = w.duplicate("Add the columns that tell them apart to primary_key, or set updated_column so that the latest wins.")
			return false
		}
		switch other, order := table.Row(w.sorted.Value()), w.shape.newer(w.sorted.Value(), w.row); {
		case order > 0:
			w.row, tied = append(w.row[:0], other...), false
		case order == 0:
			// An entry that was delivered twice needs no deciding.
			tied = tied || w.shape.compare(w.row, other, 0) > ignorable
		}
	}
	if tied {
		w.err = w.duplicate("They differ, but have the same value in updated_column. Use a column that always grows, such as a sequence number.")
	}
	return !tied
}

func (w *dedupIterator) duplicate(remedy string) error {
	key := w.shape.keyText(w.row)
	err := fault.New(fault.DuplicateKey, "%s returned more than one row with the key %s", w.field, key).
		WithField("primary_key").WithHint("Nothing was changed. %s", remedy)
	err.Details.Key = key
	return err
}
