package service

import (
	"context"
	"errors"
	"time"

	"tideline/cache"
)

func (s *Service) tidyLoop() {
	tick := time.NewTicker(min(time.Minute, max(s.config.KeepVersions, 100*time.Millisecond)))
	defer tick.Stop()
	for {
		select {
		case <-s.ctx.Done():
			return
		case <-tick.C:
		}
		if err := s.Tidy(s.ctx); err != nil && s.ctx.Err() == nil {
			s.log.Warn("old versions could not be freed", "error", err)
		}
	}
}

// Tidy frees the versions that no cursor or snapshot can reach any more. The
// service does so by itself about once a minute.
func (s *Service) Tidy(ctx context.Context) error {
	s.log.Debug("clean-up started")
	defer s.log.Debug("clean-up ended")
	since := s.now().Add(-s.config.KeepVersions)
	s.mu.Lock()
	keep := map[cache.TableID][]uint64{}
	for _, a := range s.apis {
		if _, untidy := s.untidy[a.rec.Table]; untidy && a.rec.Version > 0 {
			keep[a.rec.Table] = a.rec.keptVersions(since)
		}
	}
	s.mu.Unlock()
	var failures []error
	for id, versions := range keep {
		if err := s.store.Collect(ctx, id, versions, since); err != nil {
			failures = append(failures, err)
			continue
		}
		s.mu.Lock()
		if s.untidy[id].Before(since) {
			delete(s.untidy, id)
		}
		s.mu.Unlock()
	}
	return errors.Join(append(failures, s.store.Tidy(ctx))...)
}

// discardSpools removes the pieces of backfills that are neither running nor to be resumed.
func (s *Service) discardSpools() {
	s.mu.Lock()
	defer s.mu.Unlock()
	wanted := map[string]bool{}
	for id, st := range s.steps {
		wanted[id] = !st.recorded
	}
	for _, a := range s.apis {
		if resume := a.rec.Resume; resume != nil {
			wanted[resume.Spool] = true
		}
	}
	if err := s.store.DiscardSpools(func(name string) bool { return wanted[name] }); err != nil {
		s.log.Warn("finished pieces could not be removed", "error", err)
	}
}
