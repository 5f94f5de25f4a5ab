package cache

import (
	"bytes"
	"context"
	"slices"

	"tideline/cache/internal/spool"
	"tideline/cache/internal/tree"
	"tideline/internal/fault"
	"tideline/internal/table"
)

// maxIndexedBytes bounds a row's values in one index's columns, since manifests hold keys.
const maxIndexedBytes = 32 << 10

// indexEdit gathers the changes to one index. They come in the order of the
// primary key, so they are sorted before they are applied.
type indexEdit struct {
	Index
	columns []table.Column
	old     *tree.Tree
	// late is set for an index that the base lacks. It is built from the finished rows.
	late    bool
	changes *spool.Spool // each value is a state and then, if covering, the row

	key, oldKey, value []byte
}

func (st *Staging) openIndexes() (err error) {
	s := st.store
	for _, index := range st.layout.Indexes {
		x := &indexEdit{Index: index, columns: st.layout.Columns, old: tree.New(0, st.table.source, s.pool)}
		if st.base != nil {
			at := slices.IndexFunc(st.base.layout.Indexes, index.equal)
			x.late = at < 0
			if !x.late {
				x.old = st.base.trees[at+1]
			}
		}
		share := spool.BufferBytes / min(len(st.layout.Indexes), 8)
		if x.changes, err = spool.Open(s.spools(), "", 0, share, s.guard); err != nil {
			return err
		}
		st.indexes = append(st.indexes, x)
	}
	return nil
}

func (x *indexEdit) change(primary []byte, now, was *Entry) error {
	x.key = x.key[:0]
	if now != nil {
		x.key = table.AppendRowKey(x.key, x.columns, x.Columns, now.Row)
		if len(x.key) > maxIndexedBytes {
			return fault.New(fault.TooLarge, "a row has more than %d KiB in the columns of the index on %q", maxIndexedBytes>>10, x.columns[x.Columns[0]].Name).
				WithHint("Remove that index, or index a shorter column.")
		}
		x.key = append(x.key, primary...)
	}
	if was != nil {
		x.oldKey = append(table.AppendRowKey(x.oldKey[:0], x.columns, x.Columns, was.Row), primary...)
		if now == nil || !bytes.Equal(x.key, x.oldKey) {
			if err := x.changes.Add(x.oldKey, []byte{byte(tree.Deleted)}); err != nil || now == nil {
				return err
			}
		} else if !x.Covering && now.Hidden == was.Hidden {
			return nil
		}
	}
	x.value = append(x.value[:0], byte(now.state()))
	if x.Covering {
		x.value = append(x.value, now.Row...)
	}
	return x.changes.Add(x.key, x.value)
}

func (st *Staging) fillLateIndexes(ctx context.Context, rows *tree.Tree) error {
	late := slices.DeleteFunc(slices.Clone(st.indexes), func(x *indexEdit) bool { return !x.late })
	if len(late) == 0 {
		return nil
	}
	if err := st.flush(); err != nil {
		return err
	}
	c := rows.Cursor(tree.Span{Hidden: true, Bulk: true})
	for ctx.Err() == nil && c.Next() {
		for _, x := range late {
			if err := x.change(c.Key(), &Entry{Row: c.Value(), Hidden: c.Hidden()}, nil); err != nil {
				return err
			}
		}
	}
	c.Stop(ctx.Err())
	return c.Err()
}

func (x *indexEdit) finish(ctx context.Context, w *tree.Writer) (*tree.Tree, error) {
	defer x.changes.Close()
	editor, err := x.old.Edit(w)
	if err != nil {
		return nil, err
	}
	sorted, err := x.changes.Sorted(ctx)
	if err != nil {
		return nil, err
	}
	defer sorted.Close()
	for sorted.Next() {
		value := sorted.Value()
		if err := editor.Add(sorted.Key(), value[1:], tree.State(value[0])); err != nil {
			return nil, err
		}
	}
	if err := sorted.Err(); err != nil {
		return nil, err
	}
	return editor.Finish()
}
