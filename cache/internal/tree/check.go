package tree

import (
	"context"
	"maps"
	"slices"

	"tideline/cache/internal/disk"
)

func missing(id ID) error { return disk.Damaged("chunk %x is missing", id) }

// Check asks the source for each of the tree's chunks.
func (t *Tree) Check(ctx context.Context) error {
	marks := NewMarks()
	if err := t.Mark(ctx, marks); err != nil {
		return err
	}
	delete(marks.ids, 0) // the empty tree's root
	for _, id := range slices.Sorted(maps.Keys(marks.ids)) {
		if found, err := t.source(id, func([]byte) {}); err != nil {
			return err
		} else if !found {
			return missing(id)
		}
		if err := ctx.Err(); err != nil {
			return err
		}
	}
	return nil
}
