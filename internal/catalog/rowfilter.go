package catalog

import (
	"context"
	"slices"

	"tideline/internal/auth"
	"tideline/internal/fault"
	"tideline/internal/read"
	"tideline/internal/rowfilter"
)

// KeptFilter is the row filter that rows were loaded under. As with a Restriction,
// a new definition's filter was not chosen for the old rows, so both apply to them.
type KeptFilter struct {
	Filter rowfilter.Filter `json:"filter"`
	// Through is the last version that it covers, or 0 while it covers the current rows.
	Through uint64 `json:"through,omitempty"`
}

func (k KeptFilter) coversCurrentRows() bool { return k.Through == 0 }

func (k KeptFilter) equal(other KeptFilter) bool {
	return k.Through == other.Through && slices.Equal(k.Filter, other.Filter)
}

func (d *Declared) declaredFilter() rowfilter.Filter { return rowfilter.Of(d.Definition.RowFilter) }

// updateKeptFilters works out e's kept filters after a change, and reports whether they differ.
func (e *Entry) updateKeptFilters(old *Entry, c *change) bool {
	if len(e.KeptFilters) == 0 && !c.newMeaning {
		return false
	}
	kept, was, now := slices.Clone(e.KeptFilters), old.declaredFilter(), e.declaredFilter()
	if loadedUnder := (KeptFilter{Filter: was}); c.newMeaning && old.Version > 0 && len(was) > 0 && !slices.ContainsFunc(kept, loadedUnder.equal) {
		kept = append(kept, loadedUnder)
	}
	if c.spec != nil && !e.NeedsBackfill() {
		// The rows are kept as those of this definition, so a change of the filter alone is meant for them.
		filterAlone := !c.newMeaning && !old.RebuildPending && !slices.Equal(was, now)
		kept = slices.DeleteFunc(kept, func(k KeptFilter) bool { return k.coversCurrentRows() && (filterAlone || now.Includes(k.Filter)) })
	}
	if c.replaced {
		kept = endFilters(kept, e.Version-1)
	}
	e.KeptFilters = kept
	return !slices.EqualFunc(kept, old.KeptFilters, KeptFilter.equal)
}

// endFilters makes the filters of the current rows end at a version. Each replaces any equal one that ended earlier.
func endFilters(kept []KeptFilter, through uint64) (ended []KeptFilter) {
	for _, k := range kept {
		if k.coversCurrentRows() {
			k.Through = through
		}
		ended = slices.DeleteFunc(ended, func(earlier KeptFilter) bool {
			return earlier.Through <= k.Through && slices.Equal(earlier.Filter, k.Filter)
		})
		if k.Through > 0 { // else the rebuild gave the very rows of the first version, and nothing is older
			ended = append(ended, k)
		}
	}
	return ended
}

func (r *Record) currentFilter() rowfilter.Filter {
	filter := r.declaredFilter()
	for _, k := range r.KeptFilters {
		if k.coversCurrentRows() {
			filter = filter.And(k.Filter)
		}
	}
	return filter
}

// olderFilters are the kept filters that still narrow a snapshot.
func (e *Entry) olderFilters() (older []read.OlderFilter) {
	for _, k := range e.KeptFilters {
		if !k.coversCurrentRows() && e.hasSnapshotThrough(k.Through) && !e.RowFilter.Includes(k.Filter) {
			older = append(older, read.OlderFilter(k))
		}
	}
	return older
}

// FilterHeldBack reports whether the current rows are filtered more strictly than is declared.
func (e *Entry) FilterHeldBack() bool { return len(e.RowFilter) > len(e.Definition.RowFilter) }

// ShowsAllRows reports whether no row filter stands between the API and a caller who may read it.
func (e *Entry) ShowsAllRows(c auth.Caller) bool {
	return !e.Access.RowFiltered || auth.Allowed(c, auth.ReadAllRows, e.Access)
}

// CountOwnRows counts the rows that a row filter leaves a caller: the latest, or those
// of the snapshot with that id. A caller whose claims are refused has none.
func (c *Catalog) CountOwnRows(e *Entry, caller auth.Caller, snapshot uint64) (count int64, err error) {
	src, err := c.Rows(e, caller)
	if err == nil {
		defer src.Release()
		count, err = src.CountRows(context.Background(), snapshot) // it has a page's time limit
	}
	if fault.Is(err, fault.Forbidden) || fault.Is(err, fault.BadValue) {
		return 0, nil
	}
	return count, err
}
