package spool

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"math/bits"
	"slices"
)

// A record is its key's length, its value's length, the key and the value.
func appendRecord(dst, key, value []byte) []byte {
	dst = binary.AppendUvarint(binary.AppendUvarint(dst, uint64(len(key))), uint64(len(value)))
	return append(append(dst, key...), value...)
}

// splitRecord reads the first record of bytes that are known to be sound.
func splitRecord(b []byte) (key, value []byte, size int) {
	keyLen, valueLen, at := uint64(b[0]), uint64(b[1]), 2
	if keyLen|valueLen >= 0x80 {
		var n int
		keyLen, at = binary.Uvarint(b)
		valueLen, n = binary.Uvarint(b[at:])
		at += n
	}
	middle := at + int(keyLen)
	size = middle + int(valueLen)
	return b[at:middle:middle], b[middle:size:size], size
}

// slot stands for a record while sorting, with eight bytes of its key at hand.
type slot struct {
	digits   uint64
	at, size uint32
}

const slotBytes = 2 * 16 // a slot and its place in the scratch list

// buffer is the records that have not been written yet.
type buffer struct {
	data           []byte
	slots, scratch []slot
}

func (b *buffer) add(key, value []byte) {
	at := len(b.data)
	if need := len(key) + len(value) + 2*binary.MaxVarintLen32; cap(b.data)-at < need {
		b.data = slices.Grow(b.data, max(need, at)) // append alone grows by a quarter, and copies five times as much
	}
	if len(b.slots) == cap(b.slots) {
		b.slots = slices.Grow(b.slots, len(b.slots))
	}
	b.data = appendRecord(b.data, key, value)
	b.slots = append(b.slots, slot{digits: digitsAt(key, 0), at: uint32(at), size: uint32(len(b.data) - at)})
}

func (b *buffer) bytes() int { return len(b.data) + slotBytes*len(b.slots) }

func (b *buffer) reset() { b.data, b.slots = b.data[:0], b.slots[:0] }

func (b *buffer) key(s slot) []byte {
	key, _, _ := splitRecord(b.data[s.at:])
	return key
}

// prefetchSlots is how many records prefetch takes at a time.
const prefetchSlots = 32

// prefetch loads the first records into the CPU's cache. Sorted records lie all
// over the buffer, and these loads overlap where copying each in turn would wait.
//
//go:noinline
func prefetch(data []byte, slots []slot) (unused byte) {
	for _, s := range slots[:min(len(slots), prefetchSlots)] {
		unused += data[s.at] + data[s.at+s.size/2] + data[s.at+s.size-1]
	}
	return unused
}

// digitsAt is the eight bytes of key from depth on, padded with zeros.
func digitsAt(key []byte, depth int) uint64 {
	if len(key) >= depth+8 {
		return binary.BigEndian.Uint64(key[depth:])
	}
	var padded [8]byte
	copy(padded[:], key[min(depth, len(key)):])
	return binary.BigEndian.Uint64(padded[:])
}

// sort orders the slots by key, and equal keys by arrival.
func (b *buffer) sort() {
	b.scratch = slices.Grow(b.scratch[:0], len(b.slots))
	b.sortFrom(b.slots, 0)
}

// sortFrom sorts slots whose keys agree before depth and whose digits are
// those at depth. It leaves the digits as it found them.
func (b *buffer) sortFrom(slots []slot, depth int) {
	const fewSlots = 48
	if len(slots) <= fewSlots {
		slices.SortFunc(slots, b.compare)
		return
	}
	unsorted, varies := radixSort(slots, b.scratch[:len(slots)])
	if !varies {
		b.sortEqualDigits(slots, depth)
		return
	}
	for len(slots) > 0 {
		n := 1
		for n < len(slots) && slots[n].digits>>unsorted == slots[0].digits>>unsorted {
			n++
		}
		if n > 1 {
			b.sortFrom(slots[:n], depth)
		}
		slots = slots[n:]
	}
}

// sortEqualDigits is sortFrom for slots whose digits are all the same.
func (b *buffer) sortEqualDigits(slots []slot, depth int) {
	digits, longer := slots[0].digits, false
	for i, s := range slots {
		key := b.key(s)
		slots[i].digits = digitsAt(key, depth+8)
		longer = longer || len(key) > depth+8
	}
	if longer {
		b.sortFrom(slots, depth+8)
	} else {
		slices.SortFunc(slots, b.compare)
	}
	for i := range slots {
		slots[i].digits = digits
	}
}

func (b *buffer) compare(x, y slot) int {
	if x.digits != y.digits {
		return cmp.Compare(x.digits, y.digits)
	}
	return cmp.Or(bytes.Compare(b.key(x), b.key(y)), cmp.Compare(x.at, y.at))
}

// radixSort orders slots by the highest bits in which their digits vary: enough to
// tell most of them apart. It says how many lower bits it has left unsorted.
func radixSort(slots, scratch []slot) (unsorted int, varies bool) {
	var varying uint64
	for _, s := range slots {
		varying |= s.digits ^ slots[0].digits
	}
	const spareBits = 4
	top, passes := bits.Len64(varying), (bits.Len(uint(len(slots)))+spareBits+7)/8
	unsorted = max(0, top-8*passes)
	from, to := slots, scratch
	for shift := uint(unsorted); shift < uint(top); shift += 8 {
		if byte(varying>>shift) == 0 {
			continue
		}
		var next [256]uint32
		for _, s := range from {
			next[byte(s.digits>>shift)]++
		}
		var sum uint32
		for i, n := range next {
			next[i], sum = sum, sum+n
		}
		for _, s := range from {
			digit := byte(s.digits >> shift)
			to[next[digit]] = s
			next[digit]++
		}
		from, to = to, from
	}
	if &from[0] != &slots[0] {
		copy(slots, from)
	}
	return unsorted, varying != 0
}
