package cache

import (
	"sync"

	"tideline/cache/internal/kv"
	"tideline/cache/internal/tree"
)

// chunkSink writes a staging's chunks to Badger in batches.
type chunkSink struct {
	store *Store
	table TableID

	mu      sync.Mutex
	batch   []kv.Op
	bytes   int
	written map[tree.ID]int64 // the size of each chunk
	stored  bool              // some batch has been sent
}

// nextChunk is at or below the id of every chunk yet to be made.
func (s *Store) nextChunk() tree.ID { return tree.ID(s.lastChunk.Load() + 1) }

func (k *chunkSink) NewID() tree.ID { return tree.ID(k.store.lastChunk.Add(1)) }

func (k *chunkSink) Step(step string) error { return k.store.guard.Step(step) }

func (k *chunkSink) Store(id tree.ID, stored []byte) error {
	op := kv.Set(chunkKey(k.table, id), stored)
	k.mu.Lock()
	if k.written == nil {
		k.written = map[tree.ID]int64{}
	}
	k.batch, k.bytes, k.written[id] = append(k.batch, op), k.bytes+op.Size(), int64(op.Size())
	if len(k.batch) < kv.BatchOps && k.bytes < kv.BatchBytes {
		k.mu.Unlock()
		return nil
	}
	return k.sendAndUnlock()
}

func (k *chunkSink) flush() error {
	k.mu.Lock()
	return k.sendAndUnlock()
}

// sendAndUnlock lets the next batch fill while this one is synced.
func (k *chunkSink) sendAndUnlock() error {
	batch, size := k.batch, k.bytes
	k.batch, k.bytes, k.stored = nil, 0, true
	k.mu.Unlock()
	if len(batch) == 0 {
		return nil
	}
	if err := k.Step("chunk write"); err != nil {
		return err
	}
	if err := k.store.guard.RoomForRows(size); err != nil {
		return err
	}
	return k.store.chunks.Write(batch)
}

// undo deletes all that was written.
func (k *chunkSink) undo() error {
	k.batch = nil
	if !k.stored {
		return nil
	}
	return k.store.free(k.table, k.written, tree.NewMarks())
}
