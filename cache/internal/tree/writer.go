package tree

import (
	"runtime"
	"sync"
	"sync/atomic"

	"tideline/cache/internal/pace"
)

// Sink stores chunks. Its methods are called from several goroutines at once.
type Sink interface {
	// NewID names a chunk.
	NewID() ID
	// Store takes a copy of a chunk, which need not be readable yet.
	Store(id ID, stored []byte) error
	// Step may fail a step before it is taken.
	Step(step string) error
}

var buffers = sync.Pool{New: func() any { return new([]byte) }}

// Writer compresses and stores chunks, in the background as far as readers can spare the cores.
type Writer struct {
	sink    Sink
	jobs    chan job
	workers sync.WaitGroup
	queued  atomic.Int32 // jobs that the workers have not finished
	stored  []byte       // for the jobs that write does itself
	failure atomic.Pointer[error]
}

type job struct {
	id  ID
	raw *[]byte
}

// NewWriter returns a writer, whose Wait must be called in the end.
func NewWriter(sink Sink) *Writer { return &Writer{sink: sink} }

// write queues the first n entries of c as a new chunk.
func (w *Writer) write(c *chunk, n int) ID {
	j := job{id: w.sink.NewID(), raw: buffers.Get().(*[]byte)}
	*j.raw = c.encode((*j.raw)[:0], n)
	if !pace.MayHelp(int(w.queued.Load())) {
		w.stored = w.do(j, w.stored)
		return j.id
	}
	if w.jobs == nil {
		jobs := make(chan job, 16)
		w.jobs = jobs
		// One more than compress at once, since one is often waiting for the disk.
		for range min(runtime.GOMAXPROCS(0), 4) + 1 {
			w.workers.Go(func() { w.work(jobs) })
		}
	}
	w.queued.Add(1)
	w.jobs <- j
	return j.id
}

func (w *Writer) work(jobs <-chan job) {
	var stored []byte
	for j := range jobs {
		stored = w.do(j, stored)
		w.queued.Add(-1)
	}
}

// do compresses into buffer, and returns it for the next job.
func (w *Writer) do(j job, buffer []byte) []byte {
	if w.err() == nil {
		buffer = encoder().EncodeAll(*j.raw, buffer[:0])
		w.fail(w.sink.Store(j.id, buffer))
	}
	buffers.Put(j.raw)
	return buffer
}

// fail keeps the first error. Nothing is stored after it.
func (w *Writer) fail(err error) {
	if err != nil {
		first := err
		w.failure.CompareAndSwap(nil, &first)
	}
}

func (w *Writer) err() error {
	if err := w.failure.Load(); err != nil {
		return *err
	}
	return nil
}

// Wait returns once the sink has every chunk so far.
func (w *Writer) Wait() error {
	if w.jobs != nil {
		close(w.jobs)
		w.workers.Wait()
		w.jobs = nil
	}
	return w.err()
}

// The usual size of a chunk. One may be half as large again, so that a few new
// entries do not split off a tiny one.
const (
	chunkBytes   = 16 << 10
	chunkEntries = 512
)

// cutter cuts a sorted stream of entries into chunks.
type cutter struct {
	w    *Writer
	open chunk
	refs []ref
	last []byte // the key before the open chunk, if known
	// filters, if set, learns the keys of each chunk.
	filters *Pool
}

func (c *cutter) add(key, value []byte, state State) {
	c.open.add(key, value, state)
	for len(c.open.data) >= chunkBytes*3/2 || c.open.len() >= chunkEntries*3/2 {
		n := 1
		for n < chunkEntries && c.open.bounds[2*n] < chunkBytes {
			n++
		}
		c.cut(n)
	}
}

// tiny reports whether the open chunk is too small to stand alone.
func (c *cutter) tiny() bool {
	return c.open.len() > 0 && c.open.len() < chunkEntries/4 && len(c.open.data) < chunkBytes/4
}

func (c *cutter) cut(n int) {
	low := c.open.key(0)
	if len(c.last) > 0 { // the shortest prefix that is past the last key will do
		low = low[:sharedLength(c.last, low)+1]
	}
	id := c.w.write(&c.open, n)
	if c.filters != nil {
		c.filters.learn(id, &c.open, n)
	}
	c.refs = append(c.refs, ref{low: append([]byte{}, low...), id: id, count: n, bytes: int(c.open.bounds[2*n])})
	c.last = append(c.last[:0], c.open.key(n-1)...)
	c.open.dropFirst(n)
}

// flush ends the open chunk. What follows need not be next to it.
func (c *cutter) flush() {
	if c.open.len() > 0 {
		c.cut(c.open.len())
	}
	c.last = c.last[:0]
}
