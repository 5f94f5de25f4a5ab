package service

import (
	"context"
	"errors"
	"maps"
	"slices"
	"strings"

	"tideline/cache"
	"tideline/internal/fault"
	"tideline/internal/plan"
)

// damage is what a step found unreadable. A rebuild is the remedy for it, and so
// must neither need the old rows nor share their chunks.
type damage struct {
	rows      bool
	snapshots []uint64 // by id
}

// survey looks for damage before a step that replaces all rows.
func (s *Service) survey(st *step, rec *record) (err error) {
	rebuild := st.request.Kind == plan.Rebuild || (st.request.Kind == plan.Refresh && rec.RebuildPending)
	// A damaged child would otherwise fail the rebuild of the damaged parent that it needs.
	derived := st.request.Kind == plan.Refresh && len(st.spec.Refs) > 0
	if st.damage = (damage{}); rec.Version == 0 || (!rebuild && !derived) {
		return nil
	}
	if st.damage.rows, err = s.damaged(st.task.ctx, rec.Table, rec.Version); err != nil {
		return err
	}
	if st.damage.rows {
		st.request.Kind = plan.Rebuild
	}
	if !rebuild { // snapshots cannot be had again, so none is dropped unasked
		return nil
	}
	known := map[uint64]bool{rec.Version: st.damage.rows}
	for _, snapshot := range rec.Snapshots {
		if _, seen := known[snapshot.Version]; !seen {
			if known[snapshot.Version], err = s.damaged(st.task.ctx, rec.Table, snapshot.Version); err != nil {
				return err
			}
		}
		if known[snapshot.Version] {
			st.damage.snapshots = append(st.damage.snapshots, snapshot.ID)
		}
	}
	return nil
}

func (s *Service) damaged(ctx context.Context, t cache.TableID, number uint64) (bool, error) {
	version, err := s.store.Version(t, number)
	if err == nil {
		defer version.Release()
		err = version.Check(ctx)
	}
	if errors.Is(err, cache.ErrNoVersion) || fault.Is(err, fault.StorageError) {
		return true, nil
	}
	return false, err
}

// nameDamage fails if the published rows of any API are damaged. A backup would find
// so too, but only after its reply had begun, and without knowing whose they are.
func (s *Service) nameDamage(ctx context.Context) error {
	s.mu.Lock()
	published := map[string]*cache.Version{}
	for name, a := range s.apis {
		if version, err := s.open(&a.rec); err == nil {
			defer version.Release()
			published[name] = version
		}
	}
	s.mu.Unlock()
	var names []string
	for _, name := range slices.Sorted(maps.Keys(published)) {
		if err := published[name].Check(ctx); fault.Is(err, fault.StorageError) {
			names = append(names, name)
		} else if err != nil {
			return err
		}
	}
	if len(names) == 0 {
		return nil
	}
	return fault.New(fault.StorageError, "the cached rows of %s are damaged, so no backup was made", strings.Join(names, ", ")).
		WithHint("Rebuild each, parents first (tideline rebuild %s), or restore an earlier backup.", names[0])
}

func (d damage) warnings(rec *record) (warnings []fault.Warning) {
	if d.rows {
		warnings = append(warnings, fault.Warn("damaged_rows_replaced",
			"The %d cached rows were damaged, so the result replaces them unchecked by max_shrink. Any that the backfill SQL no longer returns are only in a backup.", rec.RowCount))
	}
	if len(d.snapshots) > 0 {
		warnings = append(warnings, fault.Warn("damaged_snapshots_dropped", "The snapshots %v were damaged, and are dropped. Only a backup has them.", d.snapshots))
	}
	return warnings
}

func (d damage) without(snapshots []Snapshot) []Snapshot {
	return slices.DeleteFunc(slices.Clone(snapshots), func(s Snapshot) bool { return slices.Contains(d.snapshots, s.ID) })
}
