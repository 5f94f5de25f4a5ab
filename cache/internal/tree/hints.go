package tree

import (
	"bytes"
	"encoding/binary"
	"slices"
)

const hintBytes = 4

// hints is a few bytes of each of a chunk's keys, side by side. Keys lie among
// their rows, so a search through the keys themselves misses the CPU's cache at every step.
type hints struct {
	prefix []byte // common to all the keys
	next   []uint32
}

func sharedLength(a, b []byte) int {
	n := 0
	for n < len(a) && n < len(b) && a[n] == b[n] {
		n++
	}
	return n
}

func hintOf(rest []byte) uint32 {
	if len(rest) >= hintBytes {
		return binary.BigEndian.Uint32(rest)
	}
	var padded [hintBytes]byte
	copy(padded[:], rest)
	return binary.BigEndian.Uint32(padded[:])
}

func hintsOf(c *chunk) hints {
	if c.len() == 0 {
		return hints{}
	}
	first := c.key(0)
	h := hints{prefix: first[:sharedLength(first, c.key(c.len()-1))], next: make([]uint32, c.len())}
	for i := range h.next {
		key := c.key(i)
		h.next[i] = hintOf(key[min(len(h.prefix), len(key)):])
	}
	return h
}

// lookUp finds the first entry whose key is at least key.
func (n *node) lookUp(key []byte) int {
	h := &n.hints
	if h.next == nil {
		return n.search(key, 0)
	}
	rest, within := bytes.CutPrefix(key, h.prefix)
	if !within {
		if bytes.Compare(key, h.prefix) < 0 {
			return 0
		}
		return n.len()
	}
	hint := hintOf(rest)
	from, _ := slices.BinarySearch(h.next, hint)
	to := from
	for to < len(h.next) && h.next[to] == hint {
		to++
	}
	return n.searchBetween(key, from, to)
}
