package tree

import (
	"encoding/binary"
	"hash/maphash"
)

// A filter is a Bloom filter of a stored leaf's keys, so that a merge need not
// decompress the leaf to learn that a key is new. It lives only in the pool,
// under the leaf's id and this stamp.
const filterStamp = ^ID(0)

// keysAWord gives about one false match in a hundred.
const keysAWord = 5

var filterSeed = maphash.MakeSeed()

// filterBits gives the word of a filter that stands for a key, and the key's bits in it.
func filterBits(filter, key []byte) (word []byte, bits uint64) {
	h := maphash.Bytes(filterSeed, key)
	at := (h >> 32) * uint64(len(filter)/8) >> 32
	return filter[8*at:], 1<<(h&63) | 1<<(h>>6&63) | 1<<(h>>12&63) | 1<<(h>>18&63) | 1<<(h>>24&63)
}

// learn keeps a filter of the leaf that has c's first n entries, if that evicts nothing.
func (p *Pool) learn(id ID, c *chunk, n int) {
	filter := make([]byte, 8*(n/keysAWord+1))
	for i := range n {
		word, bits := filterBits(filter, c.key(i))
		binary.LittleEndian.PutUint64(word, binary.LittleEndian.Uint64(word)|bits)
	}
	p.put(&node{name: name{id, filterStamp}, chunk: chunk{data: filter}}, ifFree)
}

// lacks reports whether the stored leaf is known not to have the key.
func (p *Pool) lacks(id ID, key []byte) bool {
	filter := p.get(name{id, filterStamp}, always)
	if filter == nil {
		return false
	}
	word, bits := filterBits(filter.data, key)
	return binary.LittleEndian.Uint64(word)&bits != bits
}
