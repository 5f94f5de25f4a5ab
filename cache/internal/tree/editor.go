package tree

import (
	"bytes"
	"slices"
)

const (
	pageLeaves = 128
	// A page's changes are folded into its leaves once they are this fraction of the leaves that they touch.
	foldFraction = 3
	// So few leaves cost no more to rewrite than a delta run costs to keep.
	fewLeaves       = 2
	maxDeltaRuns    = 6
	maxDeltaBytes   = 4 << 20
	maxPendingBytes = 1 << 20
)

// Editor makes a new tree from an old one and changes in ascending order of key.
//
// It works a page at a time. Thinly spread changes become a delta run. Dense
// ones are folded, with the page's deltas, into new copies of the leaves that they touch.
type Editor struct {
	old     *Tree
	w       *Writer
	root    *page
	changed bool
	pages   []ref // of the new tree

	pageAt  int
	page    *page // nil until it has a change
	pending chunk // its changes, while it is not being folded

	folding bool
	out     cutter
	leafAt  int
	leaf    *node // nil until it has a change
	at      int
}

// Edit starts a new tree.
func (t *Tree) Edit(w *Writer) (*Editor, error) {
	root, err := t.page(t.root, always)
	return &Editor{old: t, w: w, root: root, out: cutter{w: w}}, err
}

// ExpectFinders has the pool learn the keys of the new leaves, for a tree that a Finder will search.
func (e *Editor) ExpectFinders() { e.out.filters = e.old.pool }

// Add sets or deletes a key, which must be past all before it. It copies its arguments.
func (e *Editor) Add(key, value []byte, state State) error {
	for e.pageAt+1 < len(e.root.refs) && bytes.Compare(key, e.root.refs[e.pageAt+1].low) >= 0 {
		e.endPage()
	}
	if e.page == nil {
		e.beginPage()
	}
	if err := e.w.err(); err != nil {
		return err
	}
	if e.folding {
		e.fold(key, value, state)
	} else if e.pending.add(key, value, state); len(e.pending.data) >= maxPendingBytes {
		e.beginFold()
	}
	return e.w.err()
}

// Finish returns the new tree, which can be read once the writer's chunks can.
func (e *Editor) Finish() (*Tree, error) {
	if !e.changed {
		return e.old, nil
	}
	for e.endPage(); e.pageAt < len(e.root.refs); {
		e.endPage()
	}
	var root ID
	if len(e.pages) > 0 {
		root = e.writePage(&page{refs: e.pages}).id
	}
	return New(root, e.old.source, e.old.pool), e.w.err()
}

func (e *Editor) beginPage() {
	e.changed = true
	if len(e.root.refs) == 0 {
		e.page, e.folding = emptyPage, true
		return
	}
	var err error
	e.page, err = e.old.page(e.root.refs[e.pageAt].id, always)
	e.w.fail(err)
}

func (e *Editor) endPage() {
	switch {
	case e.w.err() != nil:
	case e.page == nil:
		e.pages = append(e.pages, e.root.refs[e.pageAt])
	case e.folding:
		e.endFold()
	default:
		if touched := e.touched(); e.worthFolding(touched) {
			e.beginFold()
			e.endFold()
		} else {
			e.addDelta(touched)
		}
	}
	e.pending.dropFirst(e.pending.len())
	e.page, e.folding, e.leafAt, e.leaf = nil, false, 0, nil
	e.pageAt++
}

// touched says which of the page's leaves have pending changes.
func (e *Editor) touched() []bool {
	leaves := e.page.refs
	touched := make([]bool, len(leaves))
	for at := 0; at < e.pending.len(); {
		i := find(leaves, e.pending.key(at))
		touched[i] = true
		if i+1 == len(leaves) {
			break
		}
		at = e.pending.search(leaves[i+1].low, at+1)
	}
	return touched
}

func (e *Editor) worthFolding(touched []bool) bool {
	count, size := e.pending.len(), len(e.pending.data)
	for _, run := range e.page.deltas {
		c, s := total(run)
		count, size = count+c, size+s
	}
	var leaves, leafCount, leafSize int
	for i, r := range e.page.refs {
		if touched[i] || r.patched != 0 {
			leaves, leafCount, leafSize = leaves+1, leafCount+r.count, leafSize+r.bytes
		}
	}
	return leaves <= fewLeaves || size > maxDeltaBytes || count*foldFraction >= leafCount || size*foldFraction >= leafSize
}

// addDelta writes the pending changes as a run. If that makes too many, it
// takes in the newest runs, for as long as they are no larger than it has become.
func (e *Editor) addDelta(touched []bool) {
	runs, changes := e.page.deltas, &e.pending
	if len(runs) >= maxDeltaRuns {
		kept, merged := len(runs), changes.len()
		for ; kept > 0; kept-- {
			count, _ := total(runs[kept-1])
			if kept < len(runs) && count > merged {
				break
			}
			merged += count
		}
		older, err := e.old.changes(runs[kept:], nil, nil)
		if err != nil {
			e.w.fail(err)
			return
		}
		runs, changes = runs[:kept], overlay(older, changes, false)
	}
	delta := cutter{w: e.w}
	for i := range changes.len() {
		delta.add(changes.key(i), changes.value(i), changes.state(i))
	}
	delta.flush()
	run := delta.refs
	next := &page{refs: slices.Clone(e.page.refs), deltas: append(slices.Clone(runs), run)}
	for i := range next.refs {
		if touched[i] {
			next.refs[i].patched = run[len(run)-1].id
		}
	}
	e.pages = append(e.pages, e.writePage(next))
}

func (e *Editor) beginFold() {
	e.w.fail(e.w.sink.Step("compaction"))
	e.folding = true
	for i := range e.pending.len() {
		e.fold(e.pending.key(i), e.pending.value(i), e.pending.state(i))
	}
}

func (e *Editor) fold(key, value []byte, state State) {
	if leaves := e.page.refs; len(leaves) > 0 {
		for e.leafAt+1 < len(leaves) && bytes.Compare(key, leaves[e.leafAt+1].low) >= 0 {
			e.endLeaf()
		}
		for e.openLeaf(); e.at < e.leaf.len(); e.at++ {
			order := bytes.Compare(e.leaf.key(e.at), key)
			if order > 0 {
				break
			} else if order < 0 {
				e.copyEntry()
			}
		}
	}
	if state != Deleted {
		e.out.add(key, value, state)
		e.cutPages()
	}
}

func (e *Editor) openLeaf() {
	if e.leaf != nil {
		return
	}
	var err error
	if e.leaf, err = e.old.leaf(e.page, e.leafAt, never); err != nil {
		e.w.fail(err)
		e.leaf = &node{}
	}
	e.at = 0
}

func (e *Editor) copyEntry() { e.out.add(e.leaf.key(e.at), e.leaf.value(e.at), e.leaf.state(e.at)) }

// endLeaf shares the leaf with the old tree if it can, and else copies what is left of it.
func (e *Editor) endLeaf() {
	if r := e.page.refs[e.leafAt]; e.leaf == nil && r.patched == 0 && !e.out.tiny() {
		e.out.flush()
		e.out.refs = append(e.out.refs, r)
	} else {
		for e.openLeaf(); e.at < e.leaf.len(); e.at++ {
			e.copyEntry()
		}
	}
	e.leaf = nil
	e.leafAt++
}

func (e *Editor) endFold() {
	for e.leafAt < len(e.page.refs) {
		e.endLeaf()
	}
	e.out.flush()
	if e.cutPages(); len(e.out.refs) > 0 {
		e.pages = append(e.pages, e.writePage(&page{refs: e.out.refs}))
	}
	e.out.refs = nil
}

func (e *Editor) cutPages() {
	for len(e.out.refs) >= pageLeaves*3/2 {
		e.pages = append(e.pages, e.writePage(&page{refs: e.out.refs[:pageLeaves]}))
		e.out.refs = e.out.refs[pageLeaves:]
	}
}

func (e *Editor) writePage(p *page) ref {
	c := p.asChunk()
	return ref{low: bytes.Clone(p.refs[0].low), id: e.w.write(c, c.len())}
}
