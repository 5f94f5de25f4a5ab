package cache

import (
	"tideline/cache/internal/disk"
	"tideline/cache/internal/tree"
	"tideline/internal/table"
)

// Range is the part of a version that an Iter visits.
type Range struct {
	// Index is 0 for the primary key, and i+1 for Layout.Indexes[i].
	Index int
	// From and To bound the keys, half-open. Nil is unbounded.
	From, To []byte
	Reverse  bool
	// Hidden includes the hidden rows.
	Hidden bool
	// Bulk marks a one-off scan, which does not evict the readers' chunks.
	Bulk bool
}

// Iter walks a range in order. The bytes that it returns must not be changed,
// and are valid until its next move. Check Err at the end.
type Iter struct {
	keys  tree.Cursor
	parts int // of a key, before the primary key
	// rows finds the rows of an index that does not hold them.
	rows     *tree.Cursor
	resolved bool
	scratch  []byte
}

// Iter returns an iterator that stands before the range's first entry. The
// version must stay pinned, and the range's bounds unchanged, while it is used.
func (v *Version) Iter(r Range) *Iter {
	it := &Iter{}
	it.open(v, r)
	return it
}

// open is apart from Iter so that Iter inlines, and an Iter can live on its caller's stack.
func (it *Iter) open(v *Version, r Range) {
	it.keys = v.trees[r.Index].Cursor(tree.Span{From: r.From, To: r.To, Reverse: r.Reverse, Hidden: r.Hidden, Bulk: r.Bulk})
	if r.Index == 0 {
		return
	}
	index := v.layout.Indexes[r.Index-1]
	it.parts = len(index.Columns)
	if !index.Covering {
		it.rows = new(v.trees[0].Cursor(tree.Span{Hidden: true, Bulk: r.Bulk}))
	}
}

// Next moves one entry on, or reports false at the end or on an error.
func (it *Iter) Next() bool {
	it.resolved = false
	return it.keys.Next()
}

// Seek moves on to the first entry whose key is at least key, or in reverse at
// maxRows key. It stays put if the current entry is one, and may be the first move.
func (it *Iter) Seek(key []byte) bool {
	it.resolved = false
	return it.keys.Seek(key)
}

// Key is the entry's key in the index being walked.
func (it *Iter) Key() []byte { return it.keys.Key() }

// PrimaryKey is the end of Key, after the index's own columns.
func (it *Iter) PrimaryKey() []byte {
	key := it.keys.Key()
	for range it.parts {
		key = key[table.PartSize(key):]
	}
	return key
}

// Hidden reports whether the row is a remembered delete.
func (it *Iter) Hidden() bool { return it.keys.Hidden() }

// Row is the entry's row. If it cannot be read it is nil, the walk ends, and Err says why.
func (it *Iter) Row() table.Row {
	if c := it.atRow(); c != nil {
		return c.Value()
	}
	return nil
}

// Rendered is the row as r writes it. It fails as Row does.
func (it *Iter) Rendered(r *Renderer) []byte {
	c := it.atRow()
	if c == nil {
		return nil
	}
	if kept := tree.Rendered(c, r.ID, r.Append); kept != nil {
		return kept
	}
	it.scratch = r.Append(it.scratch[:0], c.Value())
	return it.scratch
}

// Skim moves over up to maxRows rows that r has written side by side, from the
// current one on, and returns them if they are under room bytes. It stops on a
// row that it has not returned, which may be the current one.
func (it *Iter) Skim(r *Renderer, maxRows, room int) (rendered []byte, rows int) {
	if it.rows != nil {
		return nil, 0
	}
	return it.keys.Skim(r.ID, maxRows, room)
}

func (it *Iter) atRow() *tree.Cursor {
	if it.rows == nil {
		return &it.keys
	}
	if !it.resolved && !it.resolve() {
		return nil
	}
	return it.rows
}

func (it *Iter) resolve() bool {
	it.resolved = it.rows.Find(it.PrimaryKey())
	if it.resolved {
		return true
	}
	err := it.rows.Err()
	if err == nil {
		err = disk.Damaged("an index names a row that is missing")
	}
	it.keys.Stop(err)
	return false
}

// Err is what ended the walk early, if anything did.
func (it *Iter) Err() error { return it.keys.Err() }

// Close ends the walk. Err still answers.
func (it *Iter) Close() { it.keys.Stop(nil) }
