package service

import (
	"slices"
	"time"

	"tideline/internal/period"
	"tideline/queries"
)

// Snapshots lists an API's kept snapshots, oldest first.
func (s *Service) Snapshots(c Caller, name string) ([]Snapshot, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	a, err := s.readable(c, Reader, name)
	if err != nil {
		return nil, err
	}
	return append([]Snapshot{}, a.rec.Snapshots...), nil
}

// snapshot keeps the record's version as the load at its LastAsOf, in place of an earlier load of the same period.
func (r *record) snapshot(spec *queries.Spec, now time.Time) {
	rule := spec.Definition.Snapshots
	if rule == nil {
		return
	}
	r.Snapshots = slices.Clone(r.Snapshots)
	grain, notAPeriod := period.ParseGrain(rule.Every)
	if last := len(r.Snapshots) - 1; notAPeriod == nil && last >= 0 && grain.Between(r.Snapshots[last].AsOf.In(spec.Zone), r.LastAsOf) == 0 {
		r.retire(r.Snapshots[last:], now)
		r.Snapshots = r.Snapshots[:last]
	}
	r.LastSnapshot++
	r.Snapshots = append(r.Snapshots, Snapshot{ID: r.LastSnapshot, Version: r.Version, AsOf: r.LastAsOf, RowCount: r.RowCount})
	r.trimSnapshots(spec, now)
}

// trimSnapshots drops the oldest beyond keep, and says how many.
func (r *record) trimSnapshots(spec *queries.Spec, now time.Time) int {
	surplus := len(r.Snapshots)
	if rule := spec.Definition.Snapshots; rule != nil {
		surplus = max(0, surplus-rule.Keep)
	}
	r.retire(r.Snapshots[:surplus], now)
	r.Snapshots = r.Snapshots[surplus:]
	return surplus
}

func (r *record) retire(dropped []Snapshot, now time.Time) {
	for _, snapshot := range dropped {
		r.Retired = append(slices.Clip(r.Retired), Snapshot{Version: snapshot.Version, AsOf: now})
	}
}

// keptVersions lists the versions that snapshots hold, or held at since.
func (r *record) keptVersions(since time.Time) []uint64 {
	keep := []uint64{r.Version}
	for _, snapshot := range slices.Concat(r.Snapshots, r.retiredSince(since)) {
		keep = append(keep, snapshot.Version)
	}
	return keep
}

func (r *record) retiredSince(since time.Time) []Snapshot {
	return slices.DeleteFunc(slices.Clone(r.Retired), func(s Snapshot) bool { return s.AsOf.Before(since) })
}
