package tree

import (
	"bytes"
	"context"
	"slices"
)

// Diff yields what turns from into t: each key with its value and state in t,
// which is Deleted if t lacks it. Keys come once each, in no fixed order. A key
// that did not change may come too.
//
// The work follows the difference. A page that both trees use is skipped, a page
// that differs only in its delta runs gives just those, and of the other pages
// only the leaves that are not shared are read.
func (t *Tree) Diff(ctx context.Context, from *Tree, yield func(key, value []byte, state State) error) error {
	older, err := from.pagesNotIn(t)
	if err != nil {
		return err
	}
	newer, err := t.pagesNotIn(from)
	if err != nil {
		return err
	}
	var rewritten []*page
	for _, p := range newer {
		i := slices.IndexFunc(older, p.sameLeaves)
		if i < 0 {
			rewritten = append(rewritten, p)
			continue
		}
		if err := ctx.Err(); err != nil {
			return err
		}
		if err := t.diffDeltas(from, older[i], p, yield); err != nil {
			return err
		}
		older = slices.Delete(older, i, i+1)
	}
	return diffLeaves(ctx, from.leavesNotIn(older, rewritten), t.leavesNotIn(rewritten, older), yield)
}

func (t *Tree) pagesNotIn(other *Tree) ([]*page, error) {
	root, err := t.page(t.root, always)
	if err != nil {
		return nil, err
	}
	otherRoot, err := other.page(other.root, always)
	if err != nil {
		return nil, err
	}
	shared := map[ID]bool{}
	for _, r := range otherRoot.refs {
		shared[r.id] = true
	}
	var pages []*page
	for _, r := range root.refs {
		if !shared[r.id] {
			p, err := t.page(r.id, ifRoom)
			if err != nil {
				return nil, err
			}
			pages = append(pages, p)
		}
	}
	return pages, nil
}

func (p *page) sameLeaves(other *page) bool {
	return slices.EqualFunc(p.refs, other.refs, func(a, b ref) bool { return a.id == b.id })
}

// diffDeltas compares two pages that have the same leaves, by the runs that they do not share.
func (t *Tree) diffDeltas(from *Tree, older, newer *page, yield func(key, value []byte, state State) error) error {
	shared := 0
	for shared < min(len(older.deltas), len(newer.deltas)) && older.deltas[shared][0].id == newer.deltas[shared][0].id {
		shared++
	}
	undone, err := from.changes(older.deltas[shared:], nil, nil)
	if err != nil {
		return err
	}
	done, err := t.changes(newer.deltas[shared:], nil, nil)
	if err != nil {
		return err
	}
	for i := range done.len() {
		key := done.key(i)
		if at := undone.search(key, 0); !undone.has(at, key) || !sameEntry(undone, at, done, i) {
			if err := yield(key, done.value(i), done.state(i)); err != nil {
				return err
			}
		}
	}
	for i := range undone.len() {
		key := undone.key(i)
		if done.has(done.search(key, 0), key) {
			continue
		}
		c := t.Cursor(Span{Hidden: true, Bulk: true})
		if c.Find(key) {
			err = yield(key, c.Value(), c.leaf.state(c.at))
		} else if err = c.Err(); err == nil {
			err = yield(key, nil, Deleted)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func sameEntry(a *chunk, i int, b *chunk, j int) bool {
	return a.state(i) == b.state(j) && bytes.Equal(a.value(i), b.value(j))
}

// A leafWalk visits the entries of some of a tree's leaves, in order.
type leafWalk struct {
	tree   *Tree
	leaves []leafAt // those not yet entered
	leaf   *chunk
	at     int
}

type leafAt struct {
	page *page
	i    int
}

func (t *Tree) leavesNotIn(pages, others []*page) *leafWalk {
	shared := map[name]bool{}
	for _, p := range others {
		for _, r := range p.refs {
			shared[name{r.id, r.patched}] = true
		}
	}
	w := &leafWalk{tree: t, leaf: &chunk{}}
	for _, p := range pages {
		for i, r := range p.refs {
			if !shared[name{r.id, r.patched}] {
				w.leaves = append(w.leaves, leafAt{p, i})
			}
		}
	}
	return w
}

// more enters leaves until the walk stands on an entry, and reports false at its end.
func (w *leafWalk) more(ctx context.Context) (bool, error) {
	for ; w.at == w.leaf.len() && len(w.leaves) > 0; w.leaves = w.leaves[1:] {
		if err := ctx.Err(); err != nil {
			return false, err
		}
		n, err := w.tree.leaf(w.leaves[0].page, w.leaves[0].i, never)
		if err != nil {
			return false, err
		}
		w.leaf, w.at = &n.chunk, 0
	}
	return w.at < w.leaf.len(), nil
}

func diffLeaves(ctx context.Context, older, newer *leafWalk, yield func(key, value []byte, state State) error) error {
	for {
		inOlder, err := older.more(ctx)
		if err != nil {
			return err
		}
		inNewer, err := newer.more(ctx)
		if err != nil || (!inOlder && !inNewer) {
			return err
		}
		order := -1
		if !inOlder {
			order = 1
		} else if inNewer {
			order = bytes.Compare(older.leaf.key(older.at), newer.leaf.key(newer.at))
		}
		if order < 0 {
			err = yield(older.leaf.key(older.at), nil, Deleted)
		} else if order > 0 || !sameEntry(older.leaf, older.at, newer.leaf, newer.at) {
			err = yield(newer.leaf.key(newer.at), newer.leaf.value(newer.at), newer.leaf.state(newer.at))
		}
		if err != nil {
			return err
		}
		if order <= 0 {
			older.at++
		}
		if order >= 0 {
			newer.at++
		}
	}
}
