package read

import (
	"fmt"

	"tideline/internal/format"
)

const (
	// MaxPageBytes is about the size of the largest body of a page, which ends one row after pageBytes.
	MaxPageBytes = pageBytes + 1<<20
	// MaxPageMemory is the most that a page holds: its sorted rows and its body.
	MaxPageMemory = sortBytes + MaxPageBytes
)

// NeedsMemoryError means that a page outgrew the limit given to LimitMemory.
type NeedsMemoryError struct {
	Bytes int // an estimate of what would do; at least twice the limit, or else MaxPageMemory
}

func (e *NeedsMemoryError) Error() string {
	return fmt.Sprintf("the page needs about %d bytes", e.Bytes)
}

// LimitMemory makes AppendPage fail with a *NeedsMemoryError once it holds more
// than that many bytes. The caller can then reserve more and call it again.
func (q *Query) LimitMemory(bytes int) {
	q.memoryLimit = bytes
	if bytes >= MaxPageMemory {
		q.memoryLimit = 0
	}
}

// checkMemory compares a page's body and sorted rows with the limit.
func (p *pager) checkMemory() error {
	sorted := 0
	if p.top != nil {
		sorted = p.top.bytes
	}
	if limit := p.query.memoryLimit; limit == 0 || sorted+len(p.body) <= limit {
		return nil
	}
	return p.needs(sorted + min(pageBytes, len(p.body)/(p.taken+1)*p.limit))
}

// checkSortMemory compares the rows that are held for sorting with the limit.
func (s *scan) checkSortMemory() error {
	if limit := s.query.memoryLimit; limit == 0 || s.top.bytes <= limit {
		return nil
	}
	return s.needs(3 * min(sortBytes, s.top.bytes/len(s.top.kept)*s.wanted)) // the body is about twice the rows
}

func (s *scan) needs(estimate int) error {
	return &NeedsMemoryError{Bytes: min(MaxPageMemory, max(estimate+estimate/4, 2*s.query.memoryLimit))}
}

// ExportMemory is the most that WriteExport holds, apart from single large rows.
func (q *Query) ExportMemory() int {
	bytes := format.WriterMemory(q.Format())
	for _, l := range q.view.layouts {
		pl := q.plannerFor(l)
		if best, _ := pl.choose(); !best.streams() {
			return bytes + exportSortMemory
		}
	}
	return bytes
}
