package catalog

import (
	"cmp"
	"slices"
	"sync/atomic"

	"tideline/internal/auth"
	"tideline/internal/read"
	"tideline/queries"
	"tideline/templates"
)

// Restriction is the access that rows were loaded under. When a definition
// changes its meaning, the new access was not chosen for the old rows, so they
// are served under the stricter of the two.
type Restriction struct {
	Public      bool                `json:"public,omitempty"`
	Sensitivity queries.Sensitivity `json:"sensitivity"`
	// FromRefs says that the sensitivity is that of another API, so the owner cannot lift it.
	FromRefs bool `json:"from_refs,omitempty"`
	// Until is nil while the restriction covers the current rows.
	Until *Until `json:"until,omitempty"`
}

// Until is the last version, and the last run, that a restriction covers.
type Until struct {
	Version uint64 `json:"version"`
	Run     uint64 `json:"run"`
}

// stricterThan reports whether the restriction shuts out anyone whom that access lets in.
func (r Restriction) stricterThan(public bool, level queries.Sensitivity) bool {
	return (public && !r.Public) || r.Sensitivity > level
}

// supersedes reports whether a newer restriction makes an older one needless. One
// that covers the current rows may yet be lifted, so it supersedes none that has ended.
func (r Restriction) supersedes(old Restriction) bool {
	return r.Public == old.Public && r.Sensitivity == old.Sensitivity && r.FromRefs == old.FromRefs && (r.Until != nil || old.Until == nil)
}

// restrict adds a restriction, unless it shuts out nobody.
func (r *Record) restrict(added Restriction) {
	if added.stricterThan(true, queries.General) {
		r.Restrictions = append(slices.DeleteFunc(slices.Clone(r.Restrictions), added.supersedes), added)
	}
}

// inheritance is the access that an API's parents pass on.
type inheritance struct {
	level queries.Sensitivity
	// restricted is the greatest sensitivity that holds only until an ancestor's rows are replaced.
	restricted queries.Sensitivity
	sensitive  []*auth.Resource
}

func (in *inheritance) add(parent *Entry, withSnapshots bool) {
	in.restricted = max(in.restricted, parent.parents.restricted)
	for _, r := range parent.Restrictions {
		if r.Until == nil || (withSnapshots && parent.hasSnapshotThrough(r.Until.Version)) {
			in.restricted = max(in.restricted, r.Sensitivity)
		}
	}
	access := parent.Access
	if withSnapshots {
		access = parent.accessThrough(parent.withSnapshots())
	}
	if in.level = max(in.level, access.Sensitivity); access.Sensitivity > queries.General {
		in.sensitive = append(in.sensitive, access)
	}
}

func (e *Entry) hasSnapshotThrough(version uint64) bool {
	return len(e.Snapshots) > 0 && e.Snapshots[0].Version <= version
}

// updateRestrictions works out e's restrictions after a change, and reports whether they differ.
func (e *Entry) updateRestrictions(old *Entry, before *View, c *change) bool {
	// A parent's old rows have gone, but what was computed from them is still here.
	if old.parents.restricted > e.parents.restricted {
		e.restrict(Restriction{Public: true, Sensitivity: old.parents.restricted, FromRefs: true})
	}
	var dropped inheritance
	for _, ref := range old.Refs {
		if !slices.Contains(e.Refs, ref) {
			dropped.add(before.entries[ref.Name], ref.All)
		}
	}
	e.restrict(Restriction{Public: true, Sensitivity: dropped.level, FromRefs: true})
	if c.newMeaning {
		e.restrict(Restriction{Public: old.Public, Sensitivity: old.Sensitivity})
	}
	if c.spec != nil && !e.NeedsBackfill() {
		// The rows are kept as those of this definition, so a change of access alone is meant for them.
		accessAlone := !c.newMeaning && !old.RebuildPending && (old.Public != e.Public || old.Sensitivity != e.Sensitivity)
		e.Restrictions = slices.DeleteFunc(slices.Clone(e.Restrictions), func(r Restriction) bool {
			return r.Until == nil && !r.FromRefs && (accessAlone || !r.stricterThan(e.Public, e.Sensitivity))
		})
	}
	// With no rows there is only the history of runs to cover.
	if c.replaced || e.Version == 0 {
		until := &Until{Run: e.Runs}
		if c.replaced {
			// If the version is the old one, the new definition gives the very same rows.
			until.Version = e.Version - 1
			if e.LastRun != old.LastRun {
				until.Run--
			}
		}
		for _, r := range e.Restrictions {
			if r.Until == nil {
				r.Until = until
				e.restrict(r)
			}
		}
	}
	return !slices.Equal(e.Restrictions, old.Restrictions)
}

// earlierRows are the versions and runs that fewer callers may read than the current rows.
type earlierRows struct {
	Until
	access *auth.Resource
}

// setAccess combines what is declared, what is inherited and the restrictions.
func (e *Entry) setAccess() {
	level := max(e.Sensitivity, e.parents.level)
	access := auth.Resource{Name: e.Name, Owner: e.Owner, Public: e.Public, Sensitivity: level, SensitiveParents: e.parents.sensitive}
	e.RowFilter = e.currentFilter()
	access.RowFiltered = len(e.RowFilter)+len(e.olderFilters()) > 0
	narrow := func(r Restriction) {
		access.Sensitivity = max(access.Sensitivity, r.Sensitivity)
		access.Public = access.Public && r.Public && access.Sensitivity == queries.General
		access.OwnerExcluded = access.OwnerExcluded || (r.FromRefs && r.Sensitivity > level)
	}
	narrow(Restriction{Public: true})
	var ended []Restriction
	for _, r := range e.Restrictions {
		if r.Until == nil {
			narrow(r)
		} else {
			ended = append(ended, r)
		}
	}
	e.Access = new(access)
	slices.SortStableFunc(ended, func(a, b Restriction) int {
		return cmp.Or(cmp.Compare(b.Until.Version, a.Until.Version), cmp.Compare(b.Until.Run, a.Until.Run))
	})
	for _, r := range ended {
		if r.stricterThan(access.Public, access.Sensitivity) || (r.FromRefs && r.Sensitivity > level) {
			narrow(r)
			e.earlier = append(e.earlier, earlierRows{Until: *r.Until, access: new(access)})
		}
	}
	e.sources = make([]atomic.Pointer[read.Source], len(e.earlier)+1)
}

// withSnapshots counts the first of e.earlier, which is newest first, that still have a snapshot.
func (e *Entry) withSnapshots() (n int) {
	for n < len(e.earlier) && e.hasSnapshotThrough(e.earlier[n].Version) {
		n++
	}
	return n
}

// readableEarlier counts those of them that the caller may read.
func (e *Entry) readableEarlier(c auth.Caller) int {
	n := e.withSnapshots()
	for n > 0 && !auth.Allowed(c, auth.ReadRows, e.earlier[n-1].access) {
		n--
	}
	return n
}

// accessThrough says who may read the current rows and the first n of e.earlier.
func (e *Entry) accessThrough(n int) *auth.Resource {
	if n == 0 {
		return e.Access
	}
	return e.earlier[n-1].access
}

// firstVersion is the oldest that is open to a reader of the first n of e.earlier.
func (e *Entry) firstVersion(n int) uint64 {
	if n == len(e.earlier) {
		return 0
	}
	return e.earlier[n].Version + 1
}

// SnapshotsFor lists the snapshots that a caller who may read the current rows may read too.
func (e *Entry) SnapshotsFor(c auth.Caller) []Snapshot {
	first := e.firstVersion(e.readableEarlier(c))
	return slices.DeleteFunc(slices.Clone(e.Snapshots), func(s Snapshot) bool { return s.Version < first })
}

// MayReadRun reports whether the caller may see the values that a run met, in its error or its samples.
func (e *Entry) MayReadRun(c auth.Caller, number uint64) bool {
	return auth.Allowed(c, auth.ReadRows, e.Access) && !slices.ContainsFunc(e.earlier, func(rows earlierRows) bool {
		return number <= rows.Run && !auth.Allowed(c, auth.ReadRows, rows.access)
	})
}

// AccessHeldBack reports whether the current rows are served more strictly than is declared.
func (e *Entry) AccessHeldBack() bool {
	return e.Access.Sensitivity > e.DeclaredLevel || (e.Public && !e.Access.Public)
}

// Sensitivity is the greatest of what the caller reads through refs.
func (v *View) Sensitivity(c auth.Caller, refs []templates.Ref) (level queries.Sensitivity) {
	for _, ref := range refs {
		if e := v.entries[ref.Name]; e != nil && ref.All {
			level = max(level, e.accessThrough(e.readableEarlier(c)).Sensitivity)
		} else if e != nil {
			level = max(level, e.Access.Sensitivity)
		}
	}
	return level
}
