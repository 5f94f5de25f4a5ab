package read

import (
	"bytes"
	"container/heap"
	"slices"

	"tideline/internal/table"
)

// sortBytes bounds the rows that one request holds in order to sort them.
const sortBytes = 16 << 20

// A candidate is a copy of a row with its keys.
type candidate struct {
	order []byte // sorts as the query wants
	key   []byte // the primary key
	row   table.Row
}

func (c candidate) size() int {
	const headers = 96
	return cap(c.order) + headers
}

// top keeps the first rows in order of all that it is offered, within a count and a size.
type top struct {
	maxRows, maxBytes int
	kept              []candidate // a heap, with the last in order at its root
	bytes             int
	// ceiling is the first key in order that was rejected, if any was.
	ceiling []byte
	spare   []byte // the memory of the row that was rejected last
}

// beyond reports whether every key that begins with head would be rejected.
func (t *top) beyond(head []byte) bool {
	return len(t.ceiling) > 0 && bytes.Compare(head, t.ceiling) >= 0
}

func (t *top) offer(order, key []byte, row table.Row) {
	size := len(order) + len(key) + len(row)
	if t.beyond(order) {
		return
	}
	all := t.spare[:0]
	t.spare = nil
	if cap(all) < size || cap(all) > 2*size {
		all = make([]byte, 0, size)
	}
	all = append(append(append(all, order...), key...), row...)
	c := candidate{all[:len(order)], all[len(order) : len(order)+len(key)], all[len(order)+len(key):]}
	t.kept, t.bytes = append(t.kept, c), t.bytes+c.size()
	heap.Fix(t, len(t.kept)-1)
	for len(t.kept) > t.maxRows || (t.bytes > t.maxBytes && len(t.kept) > 1) {
		last := t.kept[0]
		heap.Pop(t)
		t.bytes, t.ceiling, t.spare = t.bytes-last.size(), append(t.ceiling[:0], last.order...), last.order
	}
}

// sorted gives the kept rows in order. Nothing may be offered after it.
func (t *top) sorted() []candidate {
	slices.SortFunc(t.kept, func(a, b candidate) int { return bytes.Compare(a.order, b.order) })
	return t.kept
}

// These are heap.Interface. Rows do not pass through Push and Pop, which would allocate for each.

func (t *top) Len() int           { return len(t.kept) }
func (t *top) Less(i, j int) bool { return bytes.Compare(t.kept[i].order, t.kept[j].order) > 0 }
func (t *top) Swap(i, j int)      { t.kept[i], t.kept[j] = t.kept[j], t.kept[i] }
func (t *top) Push(any)           {}
func (t *top) Pop() any {
	t.kept = slices.Delete(t.kept, len(t.kept)-1, len(t.kept))
	return nil
}
