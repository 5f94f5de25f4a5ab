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

// hintsOf takes n keys in ascending order.
func hintsOf(n int, keyAt func(int) []byte) hints {
	if n == 0 {
		return hints{}
	}
	first := keyAt(0)
	h := hints{prefix: first[:sharedLength(first, keyAt(n-1))], next: make([]uint32, n)}
	for i := range h.next {
		key := keyAt(i)
		h.next[i] = hintOf(key[min(len(h.prefix), len(key)):])
	}
	return h
}

// narrow gives the keys that may equal key. Those before from are less, and those from to on are greater.
func (h *hints) narrow(key []byte) (from, to int) {
	rest, within := bytes.CutPrefix(key, h.prefix)
	if !within {
		if bytes.Compare(key, h.prefix) < 0 {
			return 0, 0
		}
		return len(h.next), len(h.next)
	}
	hint := hintOf(rest)
	from, _ = slices.BinarySearch(h.next, hint)
	for to = from; to < len(h.next) && h.next[to] == hint; {
		to++
	}
	return from, to
}

// lookUp finds the first entry whose key is at least key.
func (n *node) lookUp(key []byte) int {
	if n.hints.next == nil {
		return n.search(key, 0)
	}
	from, to := n.hints.narrow(key)
	return n.searchBetween(key, from, to)
}
