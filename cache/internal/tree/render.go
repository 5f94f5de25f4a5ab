package tree

// Render appends a value as a reader wants it.
type Render[V ~[]byte] func(dst []byte, value V) []byte

// memo is all of a leaf's values, rendered one way.
type memo struct {
	id     string
	data   []byte
	bounds []uint32
}

func (m *memo) at(i int) []byte {
	end := m.bounds[i+1]
	return m.data[m.bounds[i]:end:end]
}

func (m *memo) memory() int64 { return int64(cap(m.data) + 4*cap(m.bounds) + len(m.id)) }

const maxMemos = 3

// Rendered returns the cursor's value from its leaf's memo with that id, or nil
// if there is none. It makes the memo once rendering row by row has cost as much.
func Rendered[V ~[]byte](c *Cursor, id string, render Render[V]) []byte {
	if c.memo == nil || c.memo.id != id {
		if c.memo = c.leaf.findMemo(id); c.memo == nil {
			if c.bulk || !c.leaf.earnsMemo() {
				return nil
			}
			c.memo = renderAll(&c.leaf.chunk, id, render)
			c.tree.pool.attach(c.leaf, c.memo)
		}
	}
	return c.memo.at(c.at)
}

func (n *node) findMemo(id string) *memo {
	if memos := n.memos.Load(); memos != nil {
		for _, m := range *memos {
			if m.id == id {
				return m
			}
		}
	}
	return nil
}

// earnsMemo counts one row rendered alone, and reports whether the leaf should now have a memo.
func (n *node) earnsMemo() bool {
	served := n.served.Add(1)
	return int(served) > n.len() && n.served.CompareAndSwap(served, 0)
}

func renderAll[V ~[]byte](c *chunk, id string, render Render[V]) *memo {
	m := &memo{id: id, bounds: make([]uint32, c.len()+1)}
	buffer := buffers.Get().(*[]byte)
	out := (*buffer)[:0]
	for i := range c.len() {
		out = render(out, c.value(i))
		m.bounds[i+1] = uint32(len(out))
	}
	m.data = append(make([]byte, 0, len(out)), out...)
	*buffer = out
	buffers.Put(buffer)
	return m
}

// attach gives a resident leaf a memo, in place of its oldest if it has enough.
func (p *Pool) attach(n *node, m *memo) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if n.size == 0 || n.findMemo(m.id) != nil {
		return
	}
	memos, growth := []*memo{m}, m.memory()
	if old := n.memos.Load(); old != nil {
		if memos = append(memos, *old...); len(memos) > maxMemos {
			growth -= memos[maxMemos].memory()
			memos[maxMemos], memos = nil, memos[:maxMemos]
		}
	}
	if p.makeRoom(growth); n.size != 0 {
		n.memos.Store(&memos)
		n.size += growth
		p.bytes.Add(growth)
	}
}
