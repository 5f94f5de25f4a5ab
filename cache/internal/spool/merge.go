package spool

import (
	"bytes"
	"context"
	"os"
)

// source is one sorted run, on disk or in memory, at its current record.
type source struct {
	record, key, value []byte
	digits             uint64
	order              int // breaks ties, so that the earlier record comes first

	blocks blockReader
	rest   []byte
	data   []byte
	slots  []slot
}

func (s *source) advance() (ok bool, err error) {
	switch {
	case len(s.rest) > 0:
	case len(s.slots) > 0:
		if len(s.slots)%prefetchSlots == 0 {
			prefetch(s.data, s.slots)
		}
		s.rest, s.slots = s.data[s.slots[0].at:][:s.slots[0].size], s.slots[1:]
	case s.blocks.at < s.blocks.end:
		if s.rest, _, err = s.blocks.next(); err != nil {
			return false, err
		}
	default:
		return false, nil
	}
	var size int
	s.key, s.value, size = splitRecord(s.rest)
	s.record, s.rest, s.digits = s.rest[:size], s.rest[size:], digitsAt(s.key, 0)
	return true, nil
}

func (s *source) before(t *source) bool {
	if s.digits != t.digits {
		return s.digits < t.digits
	}
	c := bytes.Compare(s.key, t.key)
	return c < 0 || c == 0 && s.order < t.order
}

// Iter reads a spool's records in order of key.
type Iter struct {
	ctx     context.Context
	heap    []*source
	moves   int
	err     error
	scratch *os.File
}

// Sorted reads all the records so far. The spool must not change until the result is closed.
func (s *Spool) Sorted(ctx context.Context) (*Iter, error) {
	s.filling.sort()
	if err := s.wait(); err != nil {
		return nil, err
	}
	s.spare = &buffer{}
	runs := s.runs
	var scratch *os.File
	for s.fanIn(runs) < len(runs) {
		file, err := create(s.dir, "")
		if err == nil {
			runs, err = s.mergePass(ctx, runs, file)
		}
		scratch.Close() // a nil file ignores this
		scratch = file
		if err != nil {
			scratch.Close()
			return nil, err
		}
	}
	it := merge(ctx, runs, s.filling)
	it.scratch = scratch
	return it, nil
}

// fanIn is how many of the first runs can be read at once in bounded memory.
func (s *Spool) fanIn(runs []run) int {
	memory := 0
	for i, r := range runs {
		memory += r.widest
		if memory > 2*s.limit && i >= 2 {
			return i
		}
	}
	return len(runs)
}

// mergePass rewrites runs as fewer.
func (s *Spool) mergePass(ctx context.Context, runs []run, file *os.File) ([]run, error) {
	var merged []run
	for at := int64(0); len(runs) > 0; {
		n := s.fanIn(runs)
		it, w := merge(ctx, runs[:n], &buffer{}), newRunWriter(file, at, s.guard)
		for it.Next() {
			if err := w.add(it.heap[0].record); err != nil {
				return nil, err
			}
		}
		if it.err != nil {
			return nil, it.err
		}
		written, err := w.finish()
		if err != nil {
			return nil, err
		}
		merged, runs, at = append(merged, written), runs[n:], written.end
	}
	return merged, nil
}

func merge(ctx context.Context, runs []run, last *buffer) *Iter {
	it := &Iter{ctx: ctx}
	join := func(s *source) {
		if ok, err := s.advance(); ok {
			it.heap = append(it.heap, s)
		} else if err != nil {
			it.err = err
		}
	}
	for i, r := range runs {
		join(&source{order: i, blocks: blockReader{file: r.file, at: r.start, end: r.end}})
	}
	join(&source{order: len(runs), data: last.data, slots: last.slots})
	for i := len(it.heap)/2 - 1; i >= 0; i-- {
		it.sink(i)
	}
	return it
}

func (it *Iter) sink(i int) {
	h := it.heap
	for child := 2*i + 1; child < len(h); i, child = child, 2*child+1 {
		if child+1 < len(h) && h[child+1].before(h[child]) {
			child++
		}
		if !h[child].before(h[i]) {
			return
		}
		h[i], h[child] = h[child], h[i]
	}
}

// Next moves to the next record, or reports false at the end or on an error.
func (it *Iter) Next() bool {
	if it.err == nil && it.moves%1024 == 0 {
		it.err = it.ctx.Err()
	}
	if it.err != nil || len(it.heap) == 0 {
		return false
	}
	it.moves++
	if it.moves == 1 {
		return true
	}
	var ok bool
	if ok, it.err = it.heap[0].advance(); !ok {
		last := len(it.heap) - 1
		it.heap[0], it.heap = it.heap[last], it.heap[:last]
	}
	it.sink(0)
	return it.err == nil && len(it.heap) > 0
}

// Key is valid until the next move.
func (it *Iter) Key() []byte { return it.heap[0].key }

// Value is valid until the next move.
func (it *Iter) Value() []byte { return it.heap[0].value }

// Err is what stopped the iteration early, if anything did.
func (it *Iter) Err() error { return it.err }

// Close frees the iterator, and leaves the spool as it was.
func (it *Iter) Close() {
	it.scratch.Close()
	it.heap, it.scratch = nil, nil
}
