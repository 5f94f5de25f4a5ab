package catalog

import (
	"fmt"
	"maps"
	"sync/atomic"
	"time"

	"tideline/cache"
	"tideline/internal/auth"
	"tideline/internal/period"
	"tideline/internal/read"
	"tideline/internal/rowfilter"
	"tideline/queries"
)

// Entry is an API in a View: its record, and what follows from its ancestors. It never changes.
type Entry struct {
	Record
	// Access says who may read the current rows. It can be stricter than what is declared.
	Access *auth.Resource
	// RowFilter applies to the current rows. It can be stricter than what is declared.
	RowFilter rowfilter.Filter
	// DeclaredLevel is the greatest sensitivity that the API or an ancestor declares.
	DeclaredLevel queries.Sensitivity

	spec    func() (*queries.Spec, error) // compiled at first use
	failed  bool                          // its last refresh, or an ancestor's
	staleAt time.Time                     // zero for never
	drift   map[cache.TableID]int64       // in it and its ancestors, so that each counts once
	parents inheritance
	earlier []earlierRows
	// sources are made at first use: one for each number of earlier that a caller may read.
	sources []atomic.Pointer[read.Source]
}

// Spec is the compiled definition. It fails if this release no longer accepts the stored one.
func (e *Entry) Spec() (*queries.Spec, error) { return e.spec() }

// ETag names this revision of this API. The time tells revisions apart that a restore has renumbered.
func (e *Entry) ETag() string {
	return fmt.Sprintf(`"%d-%d-%x"`, e.Table, e.Revision, e.UpdatedAt.UnixMilli())
}

// Stale reports whether a refresh of the API or of an ancestor has failed or is overdue.
func (e *Entry) Stale(now time.Time) bool {
	return e.failed || (!e.staleAt.IsZero() && now.After(e.staleAt))
}

// KnownDrift counts the rows that audits found wrong, and nothing has repaired, in the API and its ancestors.
func (e *Entry) KnownDrift() (rows int64) {
	for n := range maps.Values(e.drift) {
		rows += n
	}
	return rows
}

// inherit takes over what the parents pass on. Their entries in v are complete.
func (e *Entry) inherit(v *View) {
	e.failed, e.staleAt, e.DeclaredLevel = e.Failures > 0, e.OverdueAt, e.Sensitivity
	if text, through := e.Definition.StaleAfter, e.Coverage.Through; text != "" && !through.IsZero() {
		if limit, err := period.ParseDuration(text); err == nil {
			e.staleBy(limit.After(through))
		}
	}
	e.addDrift(e.Table, e.DriftRows)
	for _, ref := range e.Refs {
		parent := v.entries[ref.Name]
		if parent == nil {
			continue
		}
		e.failed, e.DeclaredLevel = e.failed || parent.failed, max(e.DeclaredLevel, parent.DeclaredLevel)
		e.staleBy(parent.staleAt)
		for t, rows := range parent.drift {
			e.addDrift(t, rows)
		}
		e.parents.add(parent, ref.All)
	}
}

func (e *Entry) staleBy(at time.Time) {
	if !at.IsZero() && (e.staleAt.IsZero() || at.Before(e.staleAt)) {
		e.staleAt = at
	}
}

func (e *Entry) addDrift(t cache.TableID, rows int64) {
	if rows == 0 {
		return
	}
	if e.drift == nil {
		e.drift = map[cache.TableID]int64{}
	}
	e.drift[t] = rows
}
