package runner

import (
	"slices"

	"tideline/internal/auth"
	"tideline/internal/catalog"
)

// Members lists the APIs that a run of root publishes together: root first, and each after its parents.
//
// They are root and its descendants. If root awaits a backfill, so may another
// parent of a descendant that serves rows, as when two parents rename a column
// together with their child. That child fits neither parent's old rows, so the
// other parent joins the chain, if the caller could have run it. by is zero for the scheduler.
func Members(view *catalog.View, root string, by auth.Caller) []*catalog.Entry {
	members, roots := view.Chain(root), []string{root}
	if len(members) == 0 || !members[0].NeedsBackfill() {
		return members
	}
	first := members[0]
	mayJoin := func(e *catalog.Entry) bool {
		return auth.Allowed(by, auth.Operate, e.Access) || (by.Role == "" && !e.Paused)
	}
	above := view.Ancestors(first.Refs)
	for i := 1; i < len(members); i++ {
		child := members[i]
		if child.Version == 0 {
			continue
		}
		ancestors := view.Ancestors(child.Refs)
		j := slices.IndexFunc(ancestors, func(other *catalog.Entry) bool {
			together := other.NeedsBackfill() && (child.RebuildPending || (first.RebuildPending && other.RebuildPending))
			return together && !slices.Contains(members, other) && !slices.Contains(above, other) && mayJoin(other)
		})
		if j >= 0 {
			roots = append(roots, ancestors[j].Name)
			members, i = view.Chain(roots...), 0 // the new members have descendants and ancestors too
		}
	}
	return members
}
