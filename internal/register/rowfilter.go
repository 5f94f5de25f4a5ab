package register

import (
	"slices"

	"tideline/internal/catalog"
	"tideline/internal/fault"
)

// rowFilterWarnings tell of rows that a registration leaves outside a row filter, or
// inside an old one. before is nil for a new API.
func (r Request) rowFilterWarnings(view *catalog.View, before, e *catalog.Entry) (warnings []fault.Warning) {
	declaresFilter := func(e *catalog.Entry) bool { return len(e.Definition.RowFilter) > 0 }
	if e.FilterHeldBack() {
		warnings = append(warnings, fault.Warn("old_access_kept",
			"The cached rows were loaded under another row_filter, which also applies until a rebuild has replaced them."))
	}
	if !declaresFilter(e) {
		filtered := slices.DeleteFunc(view.Ancestors(e.Refs), func(a *catalog.Entry) bool { return !a.Access.RowFiltered })
		if len(filtered) > 0 {
			warnings = append(warnings, fault.Warn("row_filter_not_inherited",
				"%s has no row_filter, so each of its readers sees what it takes from every customer's rows of %s.", e.Name, r.namesOf(filtered)))
		}
		return warnings
	}
	if unfiltered := slices.DeleteFunc(view.Chain(e.Name), declaresFilter); len(unfiltered) > 0 && (before == nil || !declaresFilter(before)) {
		warnings = append(warnings, fault.Warn("row_filter_not_inherited",
			"A row_filter does not pass on to the APIs that are built on %s. These have none, and still show every customer's rows: %s.", e.Name, r.namesOf(unfiltered)))
	}
	return warnings
}
