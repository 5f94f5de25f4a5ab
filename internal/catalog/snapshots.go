package catalog

import (
	"slices"
	"time"

	"tideline/internal/period"
	"tideline/queries"
)

// Snapshot is a version that is kept as it was at a load.
type Snapshot struct {
	ID       uint64    `json:"id"`
	Version  uint64    `json:"version"`
	AsOf     time.Time `json:"as_of"`
	RowCount int64     `json:"row_count"`
}

// TakeSnapshot keeps the version as the load at LastAsOf, in place of an earlier load of the same period.
func (p *Published) TakeSnapshot(spec *queries.Spec, now time.Time) {
	rule := spec.Definition.Snapshots
	if rule == nil {
		return
	}
	p.Snapshots = slices.Clone(p.Snapshots)
	grain, notAPeriod := period.ParseGrain(rule.Every)
	if last := len(p.Snapshots) - 1; notAPeriod == nil && last >= 0 && grain.Between(p.Snapshots[last].AsOf.In(spec.Zone), p.LastAsOf) == 0 {
		p.retire(p.Snapshots[last:], now)
		p.Snapshots = p.Snapshots[:last]
	}
	p.LastSnapshot++
	p.Snapshots = append(p.Snapshots, Snapshot{ID: p.LastSnapshot, Version: p.Version, AsOf: p.LastAsOf, RowCount: p.RowCount})
	p.TrimSnapshots(spec, now)
}

// TrimSnapshots drops the oldest beyond keep, and says how many.
func (p *Published) TrimSnapshots(spec *queries.Spec, now time.Time) int {
	surplus := len(p.Snapshots)
	if rule := spec.Definition.Snapshots; rule != nil {
		surplus = max(0, surplus-rule.Keep)
	}
	p.retire(p.Snapshots[:surplus], now)
	p.Snapshots = p.Snapshots[surplus:]
	return surplus
}

func (p *Published) retire(dropped []Snapshot, now time.Time) {
	for _, snapshot := range dropped {
		p.Retired = append(slices.Clip(p.Retired), Snapshot{Version: snapshot.Version, AsOf: now})
	}
}

// RetiredSince lists the dropped snapshots that a cursor may still be reading.
func (p *Published) RetiredSince(since time.Time) []Snapshot {
	return slices.DeleteFunc(slices.Clone(p.Retired), func(s Snapshot) bool { return s.AsOf.Before(since) })
}

// keptVersions lists the current version, and those that snapshots hold or held at since.
func (p *Published) keptVersions(since time.Time) []uint64 {
	keep := []uint64{p.Version}
	for _, snapshot := range slices.Concat(p.Snapshots, p.RetiredSince(since)) {
		keep = append(keep, snapshot.Version)
	}
	return keep
}
