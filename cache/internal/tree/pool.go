package tree

import (
	"slices"
	"sync"
	"sync/atomic"
)

// name identifies a decoded chunk: as stored, or with the deltas up to patched applied.
type name struct{ id, patched ID }

// node is a decoded chunk, with what readers have derived from it. Its bytes
// never change, so a reader may go on using one that has been evicted.
type node struct {
	chunk
	hints hints
	page  *page
	name  name

	used   atomic.Bool
	served atomic.Int32 // rows rendered one by one since the last memo
	// memos has the newest first. A reader that misses one while they move only renders a row itself.
	memos [maxMemos]atomic.Pointer[memo]
	size  int64 // guarded by the pool's mu; 0 unless resident
}

// admission says whether a chunk that had to be loaded is kept.
type admission int

const (
	always admission = iota
	ifFree           // it fits as things are
	ifRoom           // and leaves the readers some room
	never
)

const (
	shardCount = 64
	nodeBytes  = 320 // a node and its places in the map and the queue
	refBytes   = 56
)

// Pool holds decoded chunks within a bound in bytes. A hit takes one shared
// lock out of many. Eviction gives a second chance to what was used.
type Pool struct {
	shards [shardCount]shard
	limit  int64
	bytes  atomic.Int64

	mu    sync.Mutex
	queue []*node
}

type shard struct {
	sync.RWMutex
	nodes map[name]*node
	_     [32]byte // one cache line each
}

// NewPool makes a pool of at most limit bytes.
func NewPool(limit int64) *Pool {
	p := &Pool{limit: limit}
	for i := range p.shards {
		p.shards[i].nodes = map[name]*node{}
	}
	return p
}

// Bytes is the memory that the pool holds.
func (p *Pool) Bytes() int64 { return p.bytes.Load() }

func (p *Pool) get(n name, a admission) *node {
	s := &p.shards[n.id%shardCount]
	s.RLock()
	found := s.nodes[n]
	s.RUnlock()
	if found != nil && a == always && !found.used.Load() {
		found.used.Store(true)
	}
	return found
}

// hasRoom reports whether a bulk reader may add a chunk.
func (p *Pool) hasRoom(size int64) bool { return p.Bytes()+size <= p.limit*3/4 }

// put offers a node, and returns the one to use.
func (p *Pool) put(n *node, a admission) *node {
	size := int64(n.memory() + hintBytes*n.len() + nodeBytes)
	if n.page != nil {
		size += int64(refBytes * n.len())
	}
	if a == never || size > p.limit || a == ifFree && p.Bytes()+size > p.limit || a == ifRoom && !p.hasRoom(size) {
		return n
	}
	if n.page == nil {
		n.hints = hintsOf(&n.chunk)
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	if first := p.get(n.name, a); first != nil {
		return first
	}
	p.makeRoom(size)
	s := &p.shards[n.name.id%shardCount]
	s.Lock()
	s.nodes[n.name] = n
	s.Unlock()
	n.size, p.queue = size, append(p.queue, n)
	p.bytes.Add(size)
	return n
}

func (p *Pool) makeRoom(size int64) {
	for chances := len(p.queue); len(p.queue) > 0 && p.Bytes()+size > p.limit; chances-- {
		oldest := p.queue[0]
		p.queue[0], p.queue = nil, p.queue[1:]
		if oldest.used.Swap(false) && chances > 0 {
			p.queue = append(p.queue, oldest)
		} else {
			p.evict(oldest)
		}
	}
}

func (p *Pool) evict(n *node) {
	s := &p.shards[n.name.id%shardCount]
	s.Lock()
	delete(s.nodes, n.name)
	s.Unlock()
	p.bytes.Add(-n.size)
	n.size = 0
}

// Forget evicts chunks that have been deleted, and the leaves that only dead pages patched.
func (p *Pool) Forget(dead map[ID]bool, live *Marks) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.queue = slices.DeleteFunc(p.queue, func(n *node) bool {
		patched := n.name.patched != 0 && n.name.patched != filterStamp
		gone := dead[n.name.id] || patched && live.Has(n.name.id) && !live.patched[n.name]
		if gone {
			p.evict(n)
		}
		return gone
	})
}
