package tree

import (
	"bytes"
	"encoding/binary"
)

// ID names a chunk. None is ever reused, and 0 is none.
type ID uint64

// ref points at a chunk. The chunk has the keys from low up to the next ref's
// low; the first of a list also has all before, and the last all after.
type ref struct {
	low          []byte
	id           ID
	count, bytes int
	// patched is, for a leaf, the last delta chunk written by an edit that
	// changed its range, or 0. With id it names the leaf's content.
	patched ID
}

// page is a level of a manifest. A root is a page whose refs are pages.
type page struct {
	refs   []ref
	deltas [][]ref // oldest first
	hints  hints   // of the refs after the first, once the page is stored
}

// find is the position of the ref whose range has key, in a stored page.
func (p *page) find(key []byte) int {
	from, to := p.hints.narrow(key)
	return from + find(p.refs[from:to+1], key)
}

// find is the position of the ref whose range has key.
func find(refs []ref, key []byte) int {
	from, to := 1, len(refs)
	for from < to {
		if middle := int(uint(from+to) >> 1); bytes.Compare(refs[middle].low, key) <= 0 {
			from = middle + 1
		} else {
			to = middle
		}
	}
	return from - 1
}

func total(refs []ref) (count, size int) {
	for _, r := range refs {
		count, size = count+r.count, size+r.bytes
	}
	return count, size
}

// asChunk gives each ref an entry, whose key is its low and whose value is its run and numbers.
func (p *page) asChunk() *chunk {
	c := &chunk{}
	var value []byte
	for run, refs := range append([][]ref{p.refs}, p.deltas...) {
		for _, r := range refs {
			value = value[:0]
			for _, n := range [...]uint64{uint64(run), uint64(r.id), uint64(r.count), uint64(r.bytes), uint64(r.patched)} {
				value = binary.AppendUvarint(value, n)
			}
			c.add(r.low, value, Visible)
		}
	}
	return c
}

func pageOf(c *chunk) (*page, error) {
	runs := [][]ref{make([]ref, 0, c.len())}
	for i := range c.len() {
		var numbers [5]uint64
		value := c.value(i)
		for j := range numbers {
			var width int
			numbers[j], width = binary.Uvarint(value)
			if width <= 0 {
				return nil, errMalformed
			}
			value = value[width:]
		}
		if i > 0 && numbers[0] == uint64(len(runs)) {
			runs = append(runs, nil)
		}
		last := len(runs) - 1
		if numbers[0] != uint64(last) {
			return nil, errMalformed
		}
		runs[last] = append(runs[last], ref{low: c.key(i), id: ID(numbers[1]), count: int(numbers[2]), bytes: int(numbers[3]), patched: ID(numbers[4])})
	}
	refs := runs[0]
	return &page{refs: refs, deltas: runs[1:], hints: hintsOf(len(refs)-1, func(i int) []byte { return refs[i+1].low })}, nil
}
