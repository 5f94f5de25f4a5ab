package service

import (
	"errors"

	"tideline/cache"
	"tideline/internal/fault"
	"tideline/internal/read"
	"tideline/queries"
)

// view is one published state of an API, shared by its readers.
type view struct {
	audience *audience
	source   *read.Source // holds a pin on its version
}

func (a *api) dropView() {
	if v := a.view.Swap(nil); v != nil {
		v.source.Release()
	}
}

// Rows gives the API's published rows. The caller must Release them.
func (s *Service) Rows(c Caller, name string) (*read.Source, error) {
	if found, ok := s.byName.Load(name); ok {
		a := found.(*api)
		if v := a.view.Load(); v != nil && v.audience.admits(c) {
			v.source.Version.Retain()
			if a.view.Load() == v {
				return v.source, nil
			}
			v.source.Release()
		}
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.rows(c, name)
}

// rows is Rows with s.mu held.
func (s *Service) rows(c Caller, name string) (*read.Source, error) {
	a, err := s.visible(c, name)
	if err != nil {
		return nil, err
	}
	return s.published(a)
}

// published pins a's current rows. s.mu is held.
func (s *Service) published(a *api) (*read.Source, error) {
	v := a.view.Load()
	if v == nil {
		spec, err := a.spec()
		if err != nil {
			return nil, err
		}
		version, err := s.open(&a.rec)
		if err != nil {
			return nil, err
		}
		v = &view{audience: s.audience(&a.rec), source: s.sourceFor(&a.rec, spec, version)}
		a.view.Store(v)
	}
	v.source.Version.Retain()
	return v.source, nil
}

// open pins rec's version.
func (s *Service) open(rec *record) (*cache.Version, error) {
	if rec.Version == 0 {
		hint := "Start one with: tideline refresh " + rec.Name
		if last := rec.LastRun; last != nil && last.Error != nil {
			hint = "The last attempt failed with " + string(last.Error.Code) + ". " + hint
		}
		return nil, fault.New(fault.NotReady, "%s has no rows yet: its backfill has not finished", rec.Name).WithHint("%s", hint)
	}
	version, err := s.store.Version(rec.Table, rec.Version)
	if errors.Is(err, cache.ErrNoVersion) {
		err = fault.New(fault.StorageError, "version %d is missing from the data folder", rec.Version).
			WithHint("Rebuild the API, or restore a backup.")
	}
	if err != nil {
		return nil, fault.From(err).Within(rec.Name)
	}
	return version, nil
}

// sourceFor offers a version to the read path. s.mu is held.
func (s *Service) sourceFor(rec *record, spec *queries.Spec, version *cache.Version) *read.Source {
	id := rec.Table
	src := &read.Source{
		API: rec.Name, Description: rec.Definition.Description, Version: version, Style: spec.Style, Zone: spec.Zone,
		Secret: s.secret, Public: s.audience(rec).public, Sensitivity: s.sensitivity(rec).String(),
		RefreshedAt: rec.RefreshedAt, CoveredThrough: rec.Coverage.Through,
		Open: func(number uint64) (*cache.Version, error) { return s.store.Version(id, number) },
	}
	src.Failed, src.OverdueAt = s.staleness(rec)
	if !rec.Paused {
		src.NextRunAt = rec.NextRunAt
	}
	for _, snapshot := range rec.Snapshots {
		src.Snapshots = append(src.Snapshots, read.Snapshot(snapshot))
	}
	return src
}
