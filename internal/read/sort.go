package read

import (
	"bytes"
	"errors"
	"slices"

	"tideline/internal/table"
)

const (
	// spoolBytes is the size of the sorted runs that an export writes to disk.
	spoolBytes = 2 << 20
	// exportSortMemory covers the spool's two buffers, their growth, and the merge of the runs.
	exportSortMemory = 5 * spoolBytes
)

// sortInMemory reads the plan's ranges once for each sortBytes of rows that the sink takes.
func (s *scan) sortInMemory() error {
	for {
		if done, err := s.sortBatch(sortBytes); done || err != nil {
			return err
		}
	}
}

// sortBatch gives the sink the next rows in order, as many as fit in maxBytes. It reports whether they were the last.
func (s *scan) sortBatch(maxBytes int) (done bool, err error) {
	s.top = &top{maxRows: s.wanted, maxBytes: maxBytes}
	if err := s.walkRanges(); err != nil {
		return false, err
	}
	for _, c := range s.top.sorted() {
		if err := s.give(nil, c.key, c.row); err != nil {
			return false, err
		}
		s.after = c.row
	}
	return len(s.top.ceiling) == 0, nil
}

// walkRanges visits the rows of all the plan's ranges that follow s.after.
func (s *scan) walkRanges() error {
	s.afterOrder = nil
	if s.after != nil {
		s.afterOrder = s.appendOrder(nil, s.terms, s.after)
	}
	// The ranges that are likely to sort first are read first, so that the others can stop early.
	prefixes := slices.All(s.plan.prefixes)
	if s.terms[0].descending {
		prefixes = slices.Backward(s.plan.prefixes)
	}
	for _, prefix := range prefixes {
		if err := s.walkRange(prefix); err != nil && !errors.Is(err, errRangeDone) {
			return err
		}
	}
	return nil
}

// sortOnDisk reads the plan's ranges once, and gives the sink their rows through an external sort.
func (s *scan) sortOnDisk() error {
	spool, err := s.layout.version.TempSpool(spoolBytes)
	if err != nil {
		return err
	}
	defer spool.Close() // the file has no name, and nothing in it is needed
	s.top, s.spool = nil, spool
	err = s.walkRanges()
	s.spool = nil
	if err != nil {
		return err
	}
	sorted, err := spool.Sorted(s.ctx)
	if err != nil {
		return err
	}
	defer sorted.Close()
	for sorted.Next() {
		if err := s.give(nil, nil, sorted.Value()); err != nil {
			return err
		}
	}
	return sorted.Err()
}

// addToSpool stores NULL for the columns that were not selected, which saves disk.
func (s *scan) addToSpool(row table.Row) error {
	s.order = s.appendOrder(s.order[:0], s.terms, row)
	if bytes.Compare(s.order, s.afterOrder) <= 0 {
		return nil
	}
	if s.query.selection == nil {
		return s.spool.Add(s.order, row)
	}
	s.record = s.record[:0]
	for column := 0; len(row) > 0; column++ {
		var v table.Value
		v, row = row.Next()
		if !slices.Contains(s.query.selection, column) {
			v = nil
		}
		s.record = s.record.Append(v)
	}
	return s.spool.Add(s.order, s.record)
}
