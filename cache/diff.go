package cache

import (
	"context"

	"tideline/cache/internal/tree"
	"tideline/internal/table"
)

// RowsID is equal for two versions of a table only if their rows are. Number will
// not do for that: a version that is abandoned leaves its number to the next.
func (v *Version) RowsID() uint64 { return uint64(v.trees[0].Root()) }

// Diff yields what turns from, an older or newer version of the same table, into
// v: each primary key with its row in v, or nil if that is hidden or absent. Keys
// come once each, in no fixed order, and a few may not have changed. The work
// follows the size of the difference. Both versions must stay pinned.
func (v *Version) Diff(ctx context.Context, from *Version, yield func(key []byte, row table.Row) error) error {
	return v.trees[0].Diff(ctx, from.trees[0], func(key, value []byte, state tree.State) error {
		if state != tree.Visible {
			return yield(key, nil)
		}
		return yield(key, table.Row(table.NotNull(value)))
	})
}
