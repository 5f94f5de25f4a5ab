package tree

// Finder looks keys up for a merge. Unlike a cursor it asks the delta runs and
// then the stored leaf, since applying deltas to a leaf for one key costs more
// than the lookup. It evicts no leaf. One goroutine uses it at a time.
type Finder struct {
	tree       *Tree
	root, page *page
	pageID     ID
	// held is the last chunk that was asked of each of the page's runs, and then the last leaf.
	held [maxDeltaRuns + 1]*node
	// A leaf that the pool has no room for is decoded into spare, over the one before.
	spare node
	raw   []byte
}

// Finder returns a finder, which is quickest for ascending keys.
func (t *Tree) Finder() *Finder { return &Finder{tree: t} }

// Find gives a key's entry, whose state is Deleted if there is none. The value is valid until the next call.
func (f *Finder) Find(key []byte) (value []byte, state State, err error) {
	if f.tree.root == 0 {
		return nil, Deleted, nil
	}
	if err := f.enterPage(key); err != nil {
		return nil, Deleted, err
	}
	r := &f.page.refs[f.page.find(key)]
	for i := len(f.page.deltas) - 1; i >= 0 && r.patched != 0; i-- {
		run, held := f.page.deltas[i], &f.held[i%maxDeltaRuns]
		if id := run[find(run, key)].id; *held == nil || (*held).name.id != id {
			if *held, err = f.tree.load(id, false, always); err != nil {
				return nil, Deleted, err
			}
		}
		if at := (*held).lookUp(key); (*held).has(at, key) {
			return (*held).value(at), (*held).state(at), nil
		}
	}
	held := &f.held[maxDeltaRuns]
	if *held == nil || (*held).name.id != r.id {
		if f.tree.pool.lacks(r.id, key) {
			return nil, Deleted, nil
		}
		if *held, err = f.leaf(r); err != nil {
			return nil, Deleted, err
		}
	}
	if at := (*held).lookUp(key); (*held).has(at, key) {
		return (*held).value(at), (*held).state(at), nil
	}
	return nil, Deleted, nil
}

func (f *Finder) enterPage(key []byte) (err error) {
	if f.root == nil {
		if f.root, err = f.tree.page(f.tree.root, always); err != nil {
			return err
		}
	}
	if id := f.root.refs[f.root.find(key)].id; f.page == nil || id != f.pageID {
		f.pageID = id
		f.page, err = f.tree.page(id, always)
	}
	return err
}

// leaf gives a leaf with or without its deltas, which is the same for a key that they lack.
func (f *Finder) leaf(r *ref) (*node, error) {
	pool := f.tree.pool
	for _, n := range [...]name{{id: r.id}, {r.id, r.patched}} {
		if found := pool.get(n, ifRoom); found != nil {
			return found, nil
		}
	}
	if pool.hasRoom(2 * int64(r.bytes)) { // with all that a node adds, and to spare
		return f.tree.load(r.id, false, ifRoom)
	}
	f.spare.name.id = r.id
	err := f.tree.read(r.id, func(stored []byte) (err error) {
		f.raw, err = f.spare.unpack(stored, f.raw[:0])
		return err
	})
	if err != nil {
		return nil, err
	}
	if pool.get(name{r.id, filterStamp}, never) == nil {
		pool.learn(r.id, &f.spare.chunk, f.spare.len())
	}
	return &f.spare, nil
}
